"""An equation model as an FMU sees it: numbered variables, and steps."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from cobond_fmus.solvers import usable_tolerance
from cobond_fmus.solvers.equations import Equations
from cobond_fmus.solvers.integrator import Integrator
from cobond_fmus.solvers.program import Program


class Instance:
    """A `Behaviour`. `roles` names each variable's role and its place among those of that role."""

    def __init__(self, program: Program, metadata: Mapping[str, Any]) -> None:
        self._roles: Sequence[tuple[str, int]] = metadata["roles"]
        self._no_event, self._no_next_event = metadata["no_event"], metadata["no_next_event"]
        self._parameters = len(program.fast["PARAMETERS"])
        self._meters = program.fast["METERS"]
        self._inputs: list[float] = list(program.fast["INPUTS"])
        self._slopes = [0.0] * (3 * len(self._inputs))
        self._cubics: list[tuple[float, ...]] = []
        self._origin = 0.0
        self._equations = Equations(program, self._inputs_at)
        self._integrator = Integrator(0.0, self._equations.start_values(), metadata["tolerance"])
        self._shows_setup = metadata["fmi"] == 3
        self._event_time = self._no_event
        self._switches_outdated = True

    def _inputs_at(self, time: float) -> Sequence[float]:
        if not self._cubics:
            return self._inputs
        s = time - self._origin
        return [u + s * (a + s * (b + s * c)) for u, a, b, c in self._cubics]

    def set_up(self, start_time: float | None, tolerance: float | None) -> None:
        if start_time is not None:
            self._integrator.start = self._integrator.time = start_time
        if tolerance is not None:
            self._integrator.tolerance = usable_tolerance(tolerance)

    def set(self, reference: int, value: float) -> None:
        role, index = self._roles[reference]
        self._switches_outdated = True
        if role == "input":
            self._inputs[index] = value
        elif role == "slope":
            self._slopes[index] = value
        elif role == "state":
            self._integrator.y = self._integrator.y.copy()
            self._integrator.y[index] = value
        else:
            self._equations.knowns[index + self._parameters * (role == "discrete")] = value

    def values(self) -> list[float]:
        equations, integrator = self._equations, self._integrator
        if equations.ticked == -math.inf:  # The run has not begun.
            integrator.y = equations.with_computed_starts(integrator.time, integrator.y)
            equations.start_delays(integrator.time, integrator.y)
        time, y, knowns = integrator.time, integrator.y, equations.knowns
        if self._switches_outdated:
            knowns = equations.with_consistent_switches(time, y, knowns)
        states, count = y.tolist(), equations.states
        values = [time, *knowns[: self._parameters], *self._inputs, *states[:count]]
        values += knowns[self._parameters : equations.first_switch]
        equations.fault = None
        values += equations.call("outputs", time, y, knowns)
        if self._meters:
            stores = equations.call("energies", time, y, knowns)
            values += [stores[n] if stored else states[count + n] for stored, n in self._meters]
        if equations.has_events:
            values += [self._event_time, min(equations.next_time, self._no_next_event)]
            values += [float(n in equations.missed) for n in equations.program.fast["NOT_AT_START"]]
        values += self._slopes
        values += [integrator.tolerance, integrator.start] * self._shows_setup
        if equations.kinks.timed:
            values.append(min(equations.kinks.next_time(time, y), self._no_next_event))
        return values

    @property
    def fault(self) -> Exception | None:
        return self._equations.fault

    def begin(self) -> None:
        self._integrator.y = self._equations.begin(self._integrator.time, self._integrator.y)
        self._switches_outdated = False

    def step(self, time: float, size: float) -> None:
        integrator, slopes = self._integrator, self._slopes
        integrator.time = self._origin = time
        if any(slopes):
            triples = zip(self._inputs, slopes[::3], slopes[1::3], slopes[2::3], strict=True)
            self._cubics = [(u, a, b / 2, c / 6) for u, a, b, c in triples]
        try:
            if history := self._equations.history:
                record = partial(self._equations.record, tolerance=integrator.tolerance)
                integrator.advance(self._equations, time + size, record, min(history.delays))
            else:
                integrator.advance(self._equations, time + size)
            self._inputs = list(self._inputs_at(time + size))
        finally:
            self._cubics, self._slopes = [], [0.0] * len(slopes)
        first = integrator.first_event
        self._event_time = self._no_event if math.isnan(first) else first
        self._switches_outdated = False

    def save(self) -> list[Any]:
        equations = self._equations
        history = equations.history.saved() if equations.history else []
        return [
            vars(self._integrator).copy(),
            [self._inputs.copy(), self._slopes.copy(), self._event_time, self._switches_outdated],
            [
                equations.knowns.copy(),
                equations.roots.copy(),
                equations.rebounds,
                equations.shifts.copy(),
                equations.missed,
            ],
            [equations.next_time, equations.ticked, equations.last_event, history],
        ]

    def restore(self, saved: list[Any]) -> None:
        equations = self._equations
        integrator, (inputs, slopes, self._event_time, self._switches_outdated), lists, times = (
            saved
        )
        # Arrays come back from serialisation as lists.
        vars(self._integrator).update(
            {key: np.array(v, float) if type(v) is list else v for key, v in integrator.items()}
        )
        self._inputs, self._slopes = inputs.copy(), slopes.copy()
        equations.knowns, equations.roots, equations.rebounds = map(list, lists[:3])
        equations.shifts, equations.missed = map(list, lists[3:])
        equations.next_time, equations.ticked, equations.last_event, history = times
        if equations.history:
            equations.history.restore(history)
