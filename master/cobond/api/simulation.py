"""A system stepped by the caller, with a controller or an agent in the loop."""

from __future__ import annotations

import copy
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any, Literal, Unpack

import numpy as np

from cobond.api.running import MasterOptions, prepare
from cobond.api.states import File, check_saving, write_state
from cobond.coupling.master import Master
from cobond.errors import InputError, SimulationError
from cobond.messages import at, listed
from cobond.process.interrupts import reraising_interrupts
from cobond.results import summary
from cobond.results.checks import judge
from cobond.results.envelope import sparse_rows_warnings
from cobond.results.result import Result
from cobond.results.rows import Array
from cobond.scenario.build import Source
from cobond.scenario.components.clocks import clock_setting
from cobond.scenario.components.members import tied_states
from cobond.scenario.definition import plain
from cobond.scenario.names import Named, Names
from cobond.scenario.units import seconds
from cobond.scenario.values import check_requirements, is_numeric, shape_of, value_for
from cobond.system import Member, Signal

_NO_ESTIMATE = "A Simulation cannot rerun, so it has no estimate of its error."


@dataclass(frozen=True, eq=False, repr=False)
class _RowChain:
    """A block of rows and all those before it. Snapshots share what they have in common."""

    block: Array
    earlier: _RowChain | None


@dataclass(frozen=True, eq=False, repr=False)
class Snapshot:
    """A simulation at one instant. It can be restored any number of times."""

    time: float
    _owner: Simulation
    _state: Any
    _clock: Fraction
    _rows: _RowChain | None


class Simulation:
    """Use it in a `with` block, which frees the FMUs. The options are those of `run`.

    It makes one pass, so its tolerance is only aimed at, and its result has no estimate.
    """

    def __init__(
        self,
        scenario: Source,
        *,
        from_state: File | None = None,
        save_state: File | None = None,
        **options: Unpack[MasterOptions],
    ) -> None:
        if (asked := options.get("global_error")) in ("control", "estimate"):
            raise InputError(f"global_error = {asked}: {_NO_ESTIMATE} Use cobond.run.")
        self._job = prepare(scenario, options, from_state=from_state, save_state=save_state)
        system, self._state_file = self._job.system, save_state
        self._names = Names(system.members)
        self._linked = {link.target for link in system.links}
        self._has_python = any(m.fmu.is_python or m.fmu.clocks for m in system.members)
        self._rows: _RowChain | None = None
        # Counted in decimals, so that ten steps of 0.1 end at 1.
        self._clock = Fraction(
            f"{system.first_time:.15g}" if from_state else repr(system.first_time)
        )
        self._master = Master(system, self._keep, self._job.parts, is_open_ended=True).__enter__()
        self._is_open = True
        self._failure: tuple[Literal["failed", "interrupted"], str] | None = None

    def _keep(self, rows: Array) -> None:
        # A snapshot is taken before the newest row is delivered, so no row ever comes twice.
        self._rows = _RowChain(rows.copy(), self._rows)

    def _running(self) -> Master:
        if not self._is_open:
            raise InputError("this simulation is closed. Use it inside its `with` block.")
        return self._master

    def _find(self, name: str) -> list[Named]:
        found = self._names.find(name)
        if not found or not is_numeric(found[0].variable):
            raise InputError(f"{name} holds no number, and only numbers pass during a run.")
        return found

    def __enter__(self) -> Simulation:
        return self

    def __exit__(self, *error: object) -> None:
        if error[0]:
            self._state_file = None
        self.close()

    def close(self) -> None:
        if not self._is_open:
            return
        try:
            if self._state_file is not None and self._failure is None:
                self.save_state(self._state_file)
        finally:
            self._is_open = False
            self._master.__exit__(None, None, None)

    @property
    def time(self) -> float:
        return self._master.time

    @property
    def finished(self) -> bool:
        """It has reached the stop time, been ended by `stop_when` or an FMU, or failed."""
        is_at_stop = self.time >= self._job.system.settings.stop_time
        return is_at_stop or self._master.has_ended or self._failure is not None

    def advance(self, duration: float | str) -> float:
        """Go on by `duration`, in seconds or with a unit. Returns the time reached."""
        master, stop = self._running(), self._job.system.settings.stop_time
        with at("advance"):
            length = seconds(plain(duration))
            if length < 0:
                raise InputError(f"cannot go back by {-length:g} s. Restore a snapshot instead.")
            clock = self._clock + Fraction(repr(length))
            until = stop if abs(float(clock) - stop) <= 1e-9 * length else float(clock)
            if until > stop:
                raise InputError(
                    f"{until:g} s is past the stop time, {stop:g} s. Pass a later stop_time."
                )
        try:
            with reraising_interrupts() if self._has_python else nullcontext():
                master.advance(until)
        except (SimulationError, KeyboardInterrupt) as error:
            self._failure = ("failed", str(error))
            if isinstance(error, KeyboardInterrupt):
                self._failure = ("interrupted", f"Interrupted at t = {self.time:.9g} s.")
            self.close()
            raise
        self._clock = clock
        return self.time

    def get(self, name: str | Sequence[str]) -> Any:
        """A variable's value now, in its own unit, or a list of them for a list of names.

        An array comes as a NumPy array.
        """
        if not isinstance(name, str):
            return [self.get(each) for each in name]
        if (found := self._names.find(name)) and not is_numeric(found[0].variable):
            texts = [self._running().read(named.signal) for named in found]
            return texts if found[0].variable.shape and not name.endswith("]") else texts[0]
        found = self._find(name)
        values = [self._running().get(named.signal) for named in found]
        if not found[0].variable.shape or name.endswith("]"):
            return values[0]
        member, rest = self._names.split(name)
        return np.reshape(values, shape_of(member.fmu.variables[rest], member.fmu, member.values))

    def set(self, name: str | Mapping[str, Any], value: Any = None) -> None:
        """Change an input, a tunable parameter or a state, or all those of a dict in one event.

        A value replaces a formula or table. If one is refused, none is set.
        """
        if isinstance(name, Mapping) == (value is not None) or not isinstance(name, str | Mapping):
            raise InputError("set takes a name and a value, or one dict of names and values.")
        changes: dict[Signal, Any] = {}
        for each, given in (name if isinstance(name, Mapping) else {name: value}).items():
            with at(f"set {each}"):
                found = self._find(each)
                member, variable = self._names.members[found[0].signal.member], found[0].variable
                for named in found:
                    self._check_changeable(member, named)
                if variable.clock:
                    changes[found[0].signal] = clock_setting(found[0], plain(given))
                    continue
                shape = shape_of(variable, member.fmu, member.values) if len(found) > 1 else (1,)
                values: Any = value_for(variable, shape or (len(found),), plain(given))
            changes.update(zip((named.signal for named in found), values, strict=True))
        for owner in {signal.member for signal in changes}:
            fmu = self._names.members[owner].fmu
            rules = fmu.extensions.requirements
            related = {Signal(owner, each) for rule in rules for each in rule.variables}
            if not related.isdisjoint(changes):
                now = {s.variable: changes.get(s, self._running().get(s)) for s in related}
                with at(f"set {name if isinstance(name, str) else listed(name)}"):
                    check_requirements(fmu, now)
        self._running().set(changes)

    def _check_changeable(self, member: Member, named: Named) -> None:
        variable = named.variable
        if named.signal in self._linked:
            raise InputError("this input is connected, so a value cannot take effect.")
        if variable.causality == "input":
            return
        if variable.causality == "parameter" and variable.variability == "tunable":
            return
        is_own = member.has_equations and member.interface == "co-simulation"
        is_discrete = is_own and variable.settable and variable.variability == "discrete"
        if not (variable.is_state or is_discrete):
            raise InputError(
                "only inputs, tunable parameters and states change during a run. "
                "Give a start value with Simulation(..., set={...})."
            )
        if variable.name in tied_states(member.fmu):
            raise InputError("a constraint ties this state to others. Give it as a start value.")
        if not (is_own or (member.interface == "model-exchange" and member.step is None)):
            raise InputError(
                "FMI lets only model exchange set a state. Give the component "
                'interface = "model-exchange" and no step of its own, or restore a snapshot.'
            )

    def snapshot(self) -> Snapshot:
        state = self._running().snapshot()
        return Snapshot(self.time, self, state, self._clock, self._rows)

    def restore(self, snapshot: Snapshot) -> None:
        """Return to a snapshot. The rows of `result` return with it."""
        if not isinstance(snapshot, Snapshot) or snapshot._owner is not self:
            raise InputError("restore takes a snapshot of this same simulation.")
        self._running().restore(snapshot._state)
        self._clock, self._rows = snapshot._clock, snapshot._rows

    def save_state(self, file: File) -> Path:
        """Write the present state to a file, which `from_state` takes in any process."""
        master = self._running()
        check_saving(self._job.system, file)
        return write_state(master.save_state(), file)

    @property
    def result(self) -> Result:
        """The rows so far. The newest comes only on closing, as `set` could still change it."""
        if self._is_open:
            self._master.flush()
        system, outcome = self._job.system, copy.deepcopy(self._master.outcome)
        if self._failure:
            outcome.status, outcome.message = self._failure
        blocks, link = [], self._rows
        while link is not None:
            blocks.append(link.block)
            link = link.earlier
        rows = np.concatenate([np.empty((0, 1 + len(system.columns))), *reversed(blocks)])
        outcome.warnings += sparse_rows_warnings(system, rows, outcome)
        whole = summary.before_run(self._job.scenario, system)
        whole |= summary.after_run(system, outcome, len(rows))
        whole.update(no_estimate_reason=_NO_ESTIMATE, notes=[*whole["notes"], _NO_ESTIMATE])
        result = Result(system, rows, outcome, whole)
        if self.finished and not self._is_open:
            judge(self._job.checks, result)
        return result
