"""A system's equations flattened into one model, with its values applied and its inputs driven."""

from __future__ import annotations

import math
from dataclasses import replace

from cobond.analysis.reference.inputs import SourcePieces
from cobond.errors import InputError
from cobond.system import Link, Signal, System
from cobond_fmus.errors import BuildError, ModelError
from cobond_fmus.export.loading import resolve
from cobond_fmus.export.python.source import python_source
from cobond_fmus.language.model import Model
from cobond_fmus.recipe import Assembly, Wire
from cobond_fmus.solvers.equations import Equations
from cobond_fmus.solvers.integrator import Vector
from cobond_fmus.solvers.program import Program


class FlatSystem(Equations):
    """The members that have equations. Inputs that nothing drives or wires stay in `held`."""

    tolerance = 1e-12

    def __init__(self, system: System) -> None:
        self._system = system
        self._members = {member.name: member for member in system.members if member.has_equations}
        self.links = [link for link in system.links if self.holds(link.target, *_sources(link))]
        try:
            self.model = model = self._flattened()
            program = Program(python_source(model), f"<equations of {system.name}>")
        except (ModelError, BuildError) as error:
            raise InputError(str(error)) from None
        super().__init__(program, self._inputs_at)

        self.held = [float(variable.start or 0.0) for variable in model.inputs]
        drives = [drive for drive in system.drives if self.holds(drive.target)]
        settings = system.settings
        self._drives = SourcePieces(
            [d.source for d in drives], settings.start_time, settings.stop_time
        )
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
        return settled

    def values(self, time: float, y: Vector) -> list[float]:
        given = [*self.inputs(time), *y.tolist(), *self.knowns[: self.first_switch]]
        return [*given, *self.call("outputs", time, y, self.knowns), time]

    def row(self, time: float, y: Vector) -> list[float]:
        values = self.values(time, y)
        return [values[place] for place in self.columns]


def _sources(link: Link) -> list[Signal]:
    return [source for source, _ in link.terms]
