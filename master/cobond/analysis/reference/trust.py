"""A reference, and the tests that it must pass before a run's error is measured against it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from cobond.errors import Error, SimulationError
from cobond.messages import listed
from cobond.results.error import Deviation, deviation, scale_of
from cobond.results.jumps import UNKNOWN, EventTimes, events_of
from cobond.results.result import Result, Signals
from cobond.results.rows import blocks
from cobond.system import Member

_SUSPECT_ERROR = 0.01
_SUSPECT_TOLERANCES = 10
"""An error above either is worth a refined run, to see whether the coupling causes it."""
_PERSISTENCE = 3
"""A gap that is this many times what refining changes is not the coupling's. Refining removes
about nine tenths of that, and in chaos the gap and the change are alike."""
_MAX_SOLVER_ERROR = 0.1
"""Up to this, such a gap is put down to an FMU's own solver. Euler's errs by some percent."""
_ROUNDING = 1e-12
"""In a signal's unit. A smaller gap says nothing, even in a signal that should be zero."""


@dataclass(frozen=True)
class Reference:
    """What a run is compared with."""

    kind: str
    signals: Signals
    """At the times of the run's rows."""
    events: EventTimes = UNKNOWN
    warnings: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()

    def deviations(self, run: Result) -> dict[str, Deviation]:
        events = events_of(run.system, run.outcome)
        return {
            name: deviation(
                run.time, run[name], self.signals[name], events=events, reference_events=self.events
            )
            for name in self.signals
        }


Solver: TypeAlias = Callable[[Result], Reference]
"""Gives the reference of a finished run, or raises an `Error` that says why there is none."""


def _require_finite(signals: Signals) -> None:
    for block in blocks(signals.rows):
        for row, column in np.argwhere(~np.isfinite(block))[:1]:
            raise SimulationError(
                f"{signals.names[column - 1]} is not finite in it at t = {block[row, 0]:.9g} s."
            )


def _distance(one: Reference, other: Reference, name: str) -> float:
    """The error of a signal, on the larger of its two scales, as neither is known to be right."""
    ours, theirs = one.signals[name], other.signals[name]
    found = deviation(
        one.signals.time,
        ours,
        theirs,
        events=one.events,
        reference_events=other.events,
        scale=max((scale_of(each) for each in (ours, theirs) if each.any()), default=None),
    )
    return found.error if found.absolute > _ROUNDING else 0.0


def _lasting_gaps(run: Result, exchange: Reference, refined: Solver) -> dict[str, float]:
    """By signal, how far co-simulation stays from model exchange however fine its steps."""
    own = Reference("run", run, events_of(run.system, run.outcome))
    suspect = min(_SUSPECT_ERROR, _SUSPECT_TOLERANCES * (run.system.settings.tolerance or 1.0))
    gaps = {name: gap for name in run if (gap := _distance(own, exchange, name)) > suspect}
    # Refining leaves a member's own step as it is, and the error that comes from it.
    if gaps and all(member.step is None for member in run.system.members):
        with suppress(Error):
            finer = refined(run)
            _require_finite(finer.signals)
            gaps = {name: _distance(finer, exchange, name) for name in gaps}
            return {
                n: gap for n, gap in gaps.items() if gap > _PERSISTENCE * _distance(own, finer, n)
            }
    # Without a finer run, the one sure sign is an output that stands still while the run's moves.
    stateless = {m.name for m in run.system.members if _offers_both(m) and _has_no_states(m)}
    return {
        name: gaps[name]
        for name, signal, *_ in run.columns
        if name in gaps and signal.member in stateless and not np.ptp(exchange.signals[name])
    }


def _offers_both(member: Member) -> bool:
    """The run and the reference use two interfaces of somebody else's FMU, which may differ."""
    return not member.has_equations and member.interface == "co-simulation"


def _has_no_states(member: Member) -> bool:
    fmu = member.fmu
    return not fmu.state_count and not any(each.is_state for each in fmu.variables.values())


def _compare_interfaces(run: Result, exchange: Reference, refined: Solver) -> Reference:
    """Refuse model exchange that is a stub, or another model than the one that co-simulates."""
    members = list(filter(_offers_both, run.system.members))
    if not members or not (gaps := _lasting_gaps(run, exchange, refined)):
        return exchange
    name = max(gaps, key=gaps.__getitem__)
    finding = f"{name} stays {gaps[name]:.2g} of its range away from co-simulation"
    names = listed(member.name for member in members)
    if gaps[name] <= _MAX_SOLVER_ERROR and np.ptp(exchange.signals[name]):
        warning = (
            f"In the reference, {finding}. Smaller steps do not remove that part of the error, "
            f"so look to the solver inside {names}, or to model exchange that differs."
        )
        return replace(exchange, warnings=(warning,))
    if stateless := listed(member.name for member in members if _has_no_states(member)):
        raise SimulationError(f"{finding}. The model exchange of {stateless} declares no states.")
    raise SimulationError(
        f"{finding}, even at smaller steps. Either the two interfaces of {names} hold different "
        "models, or co-simulation errs by that much."
    )


def first_trusted(solvers: Mapping[str, Solver], refined: Solver, run: Result) -> Reference:
    """The first reference that can be solved and trusted, with the faults of those before it."""
    faults: list[str] = []
    for kind, solve in solvers.items():
        try:
            reference = solve(run)
            _require_finite(reference.signals)
            if kind == "model-exchange":
                reference = _compare_interfaces(run, reference, refined)
        except Error as error:
            faults.append(f"the reference {kind} cannot be used: {error}")
            continue
        replaced = (f"Compared with the reference {kind}, as {fault}" for fault in faults)
        return replace(reference, warnings=(*replaced, *reference.warnings))
    if "refined" not in solvers:
        faults.append("Name no reference, or choose refined.")
    raise SimulationError("\n".join(faults))
