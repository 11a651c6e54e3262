"""The kinds of reference: a monolithic solution, a finer run, or a measurement.

A new kind is a function that returns a `Solver`, an entry in `MEANINGS`, and a branch in
`choose_reference`.
"""

from __future__ import annotations

import dataclasses
import functools
import os
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from cobond.analysis.reference.monolithic import reference_kind, solve_with_events
from cobond.analysis.reference.trust import Reference, Solver, first_trusted
from cobond.api.passes import Passes, refined
from cobond.api.running import Job
from cobond.coupling.outcome import Outcome
from cobond.errors import InputError, SimulationError
from cobond.messages import suggest
from cobond.process.call import call_in_worker
from cobond.results.estimate import Pass
from cobond.results.jumps import EventTimes, events_of
from cobond.results.recorder import Recorder
from cobond.results.result import Result, Signals
from cobond.scenario.definition import plain
from cobond.scenario.text import locate, working_folder
from cobond.system import Settings, System

ReferenceSpec: TypeAlias = "str | os.PathLike[str] | Mapping[str, Any]"
MEANINGS = {
    "equations": "the monolithic solution of the same equations",
    "model-exchange": "the FMUs' own derivatives under one solver",
    "refined": "a rerun with smaller steps, which gives only an estimate",
    "measured": "the measured table",
}
_MIN_TOLERANCE = 1e-12
"""Below this, rounding errors keep a run from meeting its tolerance."""


@dataclass(frozen=True)
class Wanted:
    """The reference asked for. Stored sweeps resume by a hash of its `repr`, so its names stay."""

    source: str | Path | None
    """A kind or a file; None for the best kind that the system allows."""
    keys: dict[str, Any]
    """How the file is read."""


def parse_reference(reference: ReferenceSpec | None) -> Wanted:
    """Text in braces is an inline table of TOML."""
    if isinstance(reference, str) and reference.lstrip().startswith("{"):
        try:
            reference = tomllib.loads(f"keys = {reference}")["keys"]
        except (ValueError, RecursionError) as error:
            raise InputError(
                f'the reference cannot be read: {error}. Write {{ table = "FILE", decimal = "," }}.'
            ) from None
    if not isinstance(reference, Mapping):
        return Wanted(None if reference is None else os.fspath(reference), {})
    keys = plain(reference)
    if not isinstance(file := keys.pop("table", None), str):
        raise InputError('the reference names no file. Add table = "FILE".')
    return Wanted(file, keys)


def _monolithic(job: Job, system: System, kind: str) -> Solver:
    def solve(run: Result) -> Reference:
        times = np.array(run.time)
        if job.protected:
            found = call_in_worker("the reference", job.timeout, solve_with_events, system, times)
        else:
            found = solve_with_events(system, times)
        signals = Signals(system.columns, np.column_stack([times, found[0]]))
        return Reference(kind, signals, EventTimes(found[1]))

    return solve


def _finer(system: System) -> Settings:
    settings = system.settings
    if settings.tolerance is not None:
        if settings.tolerance < 10 * _MIN_TOLERANCE:
            raise InputError(f"a tolerance of {settings.tolerance:g} is too tight to refine.")
        return dataclasses.replace(
            settings,
            tolerance=max(settings.tolerance / 100, _MIN_TOLERANCE),
            min_step=settings.min_step and settings.min_step / 10,
            max_step=settings.max_step and settings.max_step / 10,
        )
    assert settings.step is not None
    interfaces = (member.fmu.co_simulation for member in system.members if member.step is None)
    grids = [o.internal_step for o in interfaces if o and o.internal_step and not o.variable_step]
    for divisor in (10, 8, 5, 4, 3, 2):
        counts = [settings.step / divisor / grid for grid in grids]
        if all(count > 0.5 and abs(count - round(count)) < 1e-6 for count in counts):
            return dataclasses.replace(settings, step=settings.step / divisor)
    raise InputError(
        f"the step of {settings.step:g} s cannot be refined, as an FMU's own step is fixed. "
        "Use a multiple of it, or compare with a measured table."
    )


def rerun(job: Job, system: System) -> Result:
    """A variant of the job's system, to its stop time whatever its `stop_when`.

    It is one pass, unless the system's `global_error` names more.
    """
    system = dataclasses.replace(system, stop_when=None, global_error=system.global_error or "off")
    with Recorder(job.scenario, system) as recorder:
        try:
            result = Passes(system, recorder, None, job.protected, job.timeout).run()
        except InputError as error:  # Such as a scheme that these FMUs cannot serve.
            rows = np.empty((0, 1 + len(system.columns)))
            result = recorder.result(system, rows, Outcome("failed", str(error)))
    if result.status == "interrupted":
        raise KeyboardInterrupt
    return result


def _finer_than(run: Result, system: System) -> System:
    """Finer than the pass that gave the run's rows, which may be far below its tolerance."""
    finer, factor = _finer(system), run.system.refinement.tolerance
    system = dataclasses.replace(system, global_error="off")
    if finer.tolerance is None or system.settings.tolerance is None:
        return dataclasses.replace(system, settings=finer)
    used = system.settings.tolerance * factor
    if used < 2 * _MIN_TOLERANCE:
        raise SimulationError(f"the run's last pass, at {used:g}, is too tight to refine.")
    target = max(finer.tolerance * factor, _MIN_TOLERANCE) / system.settings.tolerance
    finer = dataclasses.replace(finer, tolerance=system.settings.tolerance)
    last = Pass(run, run.outcome, factor)
    return refined(dataclasses.replace(system, settings=finer), target, last)


def _refined(job: Job) -> Solver:
    @functools.cache
    def solve(run: Result) -> Reference:
        finer, count = _finer_than(run, job.system), len(run.time)
        # The run may have ended early; the rerun follows it to the same instant.
        stop = float(run.time[-1]) if count > 1 else finer.settings.stop_time
        settings = dataclasses.replace(finer.settings, stop_time=stop)
        again = rerun(job, dataclasses.replace(finer, settings=settings))
        if again.status != "done" or len(again.rows) < count:
            raise SimulationError(f"the refined run did not finish: {again.outcome.message}")
        signals = Signals(again.columns, again.rows[:count])
        return Reference("refined", signals, events_of(again.system, again.outcome))

    return solve


def _monolithic_solvers(job: Job, wanted: object) -> dict[str, Solver]:
    """Those that are wanted and that the system allows, the best first."""
    system = job.system
    if system.resumption:
        return {}
    black_boxes = tuple(dataclasses.replace(member, recipe=None) for member in system.members)
    closed = dataclasses.replace(system, members=black_boxes)
    solvers: dict[str, Solver] = {}
    for each in (closed,) if wanted == "model-exchange" else (system, closed):
        if (kind := reference_kind(each)) and wanted in (None, kind):
            solvers.setdefault(kind, _monolithic(job, each, kind))
    return solvers


def choose_reference(job: Job, asked: Wanted) -> Solver:
    """Refuses at once what cannot be had. Whether it can be trusted shows only after the run."""
    system, wanted = job.system, asked.source
    if not system.columns:
        raise InputError("nothing is recorded, so nothing can be compared. Set experiment.record.")
    solvers, finer = _monolithic_solvers(job, wanted), _refined(job)
    if wanted in ("equations", "model-exchange") and not solvers:
        fault = f"not every component offers {wanted}, as that reference needs"
        if system.gliding_parameters:
            fault = f"the reference {wanted} cannot follow a parameter that changes smoothly"
        if system.clocked_signals:
            fault = f"the reference {wanted} cannot tick an FMU's clocks"
        if system.resumption:
            fault = f"the reference {wanted} cannot begin at a saved state"
        raise InputError(f"{fault}. Name no reference, or choose refined.")
    if wanted in (None, "refined"):
        if not solvers:
            _finer(system)  # Raises if the run cannot be refined.
        solvers["refined"] = finer
    if solvers:
        return functools.partial(first_trusted, solvers, finer)
    assert wanted is not None
    written = os.fspath(wanted)
    if not Path(written).suffix and not os.path.lexists(written):
        kinds = suggest(written, ("equations", "model-exchange", "refined"))
        raise InputError(f"the reference {written} is neither a kind nor a file. {kinds}")
    # Not at the top: reading tables is slow to import, and few comparisons need it.
    from cobond.analysis.reference.measured import measured_reference

    return measured_reference(system, locate(written, working_folder()), asked.keys)
