"""A system's equations flattened into one model, with its values applied and its inputs driven."""

from __future__ import annotations

import math
from array import array
from collections.abc import Callable, Sequence
from dataclasses import replace

from cobond.errors import InputError
from cobond.system import Drive, Settings, Signal, System
from cobond.system.breakpoints import next_breakpoint
from cobond.system.sources import Breakpoint, Formula, Table
from cobond_fmus.errors import BuildError, ModelError
from cobond_fmus.export.loading import resolve
from cobond_fmus.export.python.source import python_source
from cobond_fmus.language.model import Model
from cobond_fmus.recipe import Assembly, Wire
from cobond_fmus.solvers import Failure
from cobond_fmus.solvers.equations import Equations
from cobond_fmus.solvers.integrator import Vector, rounding
from cobond_fmus.solvers.program import Program

_NEVER = Breakpoint(math.inf, math.inf, math.inf, jumps=False)


def _piece(source: Formula | Table, start: float, end: float) -> Callable[[float], float]:
    """The source between two breakpoints, held beyond them."""

    def evaluated(time: float) -> float:
        value = source(min(max(time, start), end))
        if math.isnan(value):
            raise Failure(f"The input {source.text} has no value at t = {time:.9g} s.")
        return value

    if isinstance(source, Formula) or not 0 < end - start < math.inf:
        return evaluated
    first, last = source(start), source(end)
    slope = (last - first) / (end - start)

    def line(time: float) -> float:
        return first if time <= start else last if time >= end else first + slope * (time - start)

    # A line is much faster than searching the table. But test it: a finely sampled curve may bend
    # at every row, each time too little to make a breakpoint.
    inner = start + 0.3 * (end - start)
    noise = rounding(max(abs(first), abs(last))) + abs(slope) * rounding(max(abs(start), abs(end)))
    return line if abs(line(inner) - source(inner)) <= noise else evaluated


class SourcePieces:
    """For each source, the smooth piece that applies until its next breakpoint."""

    def __init__(self, drives: Sequence[Drive], settings: Settings) -> None:
        self._sources = sources = [drive.source for drive in drives]
        start, self._stop = settings.start_time, settings.stop_time + rounding(settings.stop_time)
        before = math.nextafter(start - rounding(start), -math.inf)
        self._next = [self._find(source, before) for source in sources]
        self.pieces = [
            _piece(source, -math.inf, point.before)
            for source, point in zip(sources, self._next, strict=True)
        ]
        self.next_time = -math.inf
        self.pass_to(start)

    def _find(self, source: Formula | Table, after: float | Breakpoint) -> Breakpoint:
        return next_breakpoint(source, after, self._stop) or _NEVER

    def pass_to(self, time: float) -> bool:
        """Move past each breakpoint up to `time`. True if there was one."""
        now = time + rounding(time)
        if self.next_time > now:
            return False
        for n, source in enumerate(self._sources):
            while (passed := self._next[n]).time <= now:
                self._next[n] = self._find(source, passed)
                self.pieces[n] = _piece(source, passed.after, self._next[n].before)
        self.next_time = min((point.time for point in self._next), default=math.inf)
        return True


class FlatSystem(Equations):
    """The members that have equations. Inputs that nothing drives or wires stay in `held`."""

    tolerance = 1e-12

    def __init__(self, system: System) -> None:
        self._system = system
        self._members = {member.name: member for member in system.members if member.has_equations}
        self.links = [k for k in system.links if self.holds(k.target, *(s for s, _ in k.terms))]
        try:
            self.model = model = self._flattened()
            program = Program(python_source(model), f"<equations of {system.name}>")
        except (ModelError, BuildError) as error:
            raise InputError(str(error)) from None
        super().__init__(program, self._inputs_at)

        self.event_times = array("d")
        self.held = [float(variable.start or 0.0) for variable in model.inputs]
        drives = [drive for drive in system.drives if self.holds(drive.target)]
        self._drives = SourcePieces(drives, system.settings)
        groups = (model.inputs, model.states, model.parameters, model.discretes, model.outputs)
        names = [variable.name for group in groups for variable in group]
        names += [f"der({state.name})" for state in model.states]
        self._places = {name: place for place, name in enumerate([*names, "time"])}
        self._driven = [self.place(drive.target) for drive in drives]
        self.columns = [self.place(c.signal) for c in system.columns if self.holds(c.signal)]

    def holds(self, *signals: Signal) -> bool:
        return all(signal.member in self._members for signal in signals)

    def _name(self, signal: Signal) -> str:
        label = self._members[signal.member].label
        if signal.variable.startswith("der("):
            return f"der({label(signal.variable[4:-1])})"
        return "time" if signal.variable == "time" else label(signal.variable)

    def place(self, signal: Signal) -> int:
        """Where a signal is among the `values`. The inputs come first."""
        name = self._name(signal)
        if name not in self._places:
            raise InputError(
                f"{self._system.name}: {name} belongs to an FMU and not to its equations, so the "
                "reference does not have it. Remove it from the scenario."
            )
        return self._places[name]

    def _flattened(self) -> Model:
        parts = tuple(
            ("" if isinstance(member.recipe, Assembly) else name, member.recipe)
            for name, member in self._members.items()
            if member.recipe is not None
        )
        wires = tuple(
            Wire(
                self._name(link.target),
                tuple((self._name(source), gain) for source, gain in link.terms),
                link.offset,
            )
            for link in self.links
        )
        model = resolve(Assembly(self._system.name, parts, wires))
        given = {
            member.label(name): value
            for member in self._members.values()
            for name, value in member.values.items()
        }
        return replace(model.with_starts(given), meters=())

    def _inputs_at(self, time: float) -> list[float]:
        inputs = self.held.copy()
        for place, piece in zip(self._driven, self._drives.pieces, strict=True):
            inputs[place] = piece(float(time))
        return inputs

    def start(self, time: float) -> Vector:
        return self.begin(time, self.start_values())

    def handle_events(self, time: float, y: Vector) -> Vector | None:
        # A clock that ticks at a breakpoint samples the input as it was, like any other update.
        self.next_time = math.inf
        settled = super().handle_events(time, y)
        if self._drives.pass_to(time):
            y = y if settled is None else settled
            settled = super().handle_events(time, y)
            settled = y if settled is None else settled
        self.next_time = min(self.next_time, self._drives.next_time)
        if settled is not None:
            self.event_times.append(time)
        return settled

    def values(self, time: float, y: Vector) -> list[float]:
        given = [*self.inputs(time), *y.tolist(), *self.knowns[: self.first_switch]]
        return [*given, *self.call("outputs", time, y, self.knowns), time]

    def row(self, time: float, y: Vector) -> list[float]:
        values = self.values(time, y)
        return [values[place] for place in self.columns]
