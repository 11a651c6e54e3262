"""A system's equations flattened into one model, with its values applied and its inputs driven."""

from __future__ import annotations

import math
from array import array
from collections.abc import Collection
from dataclasses import replace

from cobond.analysis.reference.flattening import Flattening
from cobond.analysis.reference.pieces import SourcePieces
from cobond.errors import InputError
from cobond.system import Signal, System
from cobond_fmus.errors import BuildError, ModelError
from cobond_fmus.export.loading import resolve
from cobond_fmus.export.python.source import python_source
from cobond_fmus.solvers.equations import Equations
from cobond_fmus.solvers.integrator import Vector
from cobond_fmus.solvers.program import Program


class FlatSystem(Equations):
    """The members that have equations. Inputs that nothing drives or wires stay in `held`."""

    tolerance = 1e-12

    def __init__(self, system: System, probed: Collection[Signal] = ()) -> None:
        self._system = system
        self._flattening = flattening = Flattening(system)
        self.links, self.holds = flattening.links, flattening.holds
        try:
            model = resolve(flattening.assembly(system.name, probed))
            self.model = model = replace(model.with_starts(flattening.values()), meters=())
            program = Program(python_source(model), f"<equations of {system.name}>")
        except (ModelError, BuildError) as error:
            raise InputError(str(error)) from None
        super().__init__(program, self._inputs_at)
        if self.history:
            self.history.least_jump = 0.0  # Its inputs are exact.

        self.event_times = array("d")
        self.held = [float(variable.start or 0.0) for variable in model.inputs]
        drives = [drive for drive in system.drives if self.holds(drive.target)]
        self._drives = SourcePieces(drives, system.settings)
        groups = (model.inputs, model.states, model.parameters, model.discretes, model.outputs)
        names = [variable.name for group in groups for variable in group]
        names += [f"der({state.name})" for state in model.states]
        self.names = [*names, "time"]
        """Of the `values`."""
        self._places = {name: place for place, name in enumerate(self.names)}
        places, first = [self.place(d.target) for d in drives], len(model.inputs + model.states)
        self._driven = {n: place for n, place in enumerate(places) if place < first}
        self._tuned = {n: place - first for n, place in enumerate(places) if place >= first}
        """For each drive of a parameter, its place among the `knowns`."""
        self.columns = [self.place(c.signal) for c in system.columns if self.holds(c.signal)]

    def refuse_delays(self, use: str) -> None:
        if self.history:
            raise InputError(
                f"{self._system.name}: {use} cannot have a delay. Replace it by a "
                "TransferFunction with its Padé approximation."
            )

    def place(self, signal: Signal) -> int:
        """Where a signal is among the `values`. The inputs come first."""
        name = self._flattening.name(signal)
        if name not in self._places:
            raise InputError(
                f"{self._system.name}: {name} belongs to an FMU and not to its equations, so the "
                "reference does not have it. Remove it from the scenario."
            )
        return self._places[name]

    def _inputs_at(self, time: float) -> list[float]:
        inputs = self.held.copy()
        for n, place in self._driven.items():
            inputs[place] = self._drives.pieces[n](float(time))
        return inputs

    def start(self, time: float) -> Vector:
        return self.begin(time, self.start_values())

    def handle_events(self, time: float, y: Vector) -> Vector | None:
        # A clock that ticks at a breakpoint samples the input as it was, like any other update.
        self.next_time = math.inf
        settled = super().handle_events(time, y)
        if self._drives.pass_to(time):
            self.knowns = self.knowns.copy()
            for n, place in self._tuned.items():
                self.knowns[place] = self._drives.pieces[n](float(time))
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
