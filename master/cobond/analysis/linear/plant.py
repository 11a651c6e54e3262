"""A whole system at a frozen time, and its slopes there.

The members that have equations are one model, which is differentiated exactly. Each other FMU gives
slopes of its own, and the chain rule joins them along the links.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from cobond.analysis.linear.boxes import Box
from cobond.analysis.reference.equations import FlatSystem
from cobond.analysis.reference.signals import SignalPropagation
from cobond.scenario.names import elements
from cobond.system import Link, Signal, System
from cobond_fmus.solvers import Failure
from cobond_fmus.solvers.duals import seeded, slope_matrix
from cobond_fmus.solvers.integrator import Vector


@dataclass(frozen=True, eq=False)
class Clock:
    period: float
    offset: float
    targets: list[int]
    values: list[float]
    """What a tick would give its targets."""
    slopes: Vector


@dataclass(frozen=True)
class Slopes:
    """The columns of each matrix are the plant's `names`, then `inputs`."""

    inputs: list[str]
    rates: Vector
    outputs: Vector
    clocks: list[Clock]
    infinite: list[str]
    """The rates and outputs that have an infinite slope, for which the matrices hold zero."""


def cut_links(system: System, cut: Signal | None) -> list[Link]:
    """Those that opening a loop at this input or output breaks."""
    into = [link for link in system.links if link.target == cut]
    return into or [link for link in system.links if any(s == cut for s, _ in link.terms)]


class Plant:
    """Its `point` holds the states of the equations, those of each box, and then the discretes."""

    def __init__(
        self, system: System, flat: FlatSystem, boxes: dict[str, Box], time: float, y: Vector
    ) -> None:
        self.system, self.flat, self.boxes, self.time, self.y = system, flat, boxes, time, y
        self._members = {member.name: member for member in system.members}
        self._discretes = slice(len(flat.model.parameters), flat.first_switch)
        self.names = [state.name for state in flat.model.states]
        self.names += [name for box in boxes.values() for name in box.names]
        self.count = len(self.names)
        """Of the continuous states."""
        self.names += [variable.name for variable in flat.model.discretes]
        self.peaks = abs(self.point)
        self._signals = SignalPropagation(replace(system, drives=()), flat, boxes)
        self._propagate()

    @property
    def point(self) -> Vector:
        boxes = (box.x for box in self.boxes.values())
        return np.concatenate([self.y, *boxes, self.flat.knowns[self._discretes]])

    def _propagate(self) -> None:
        self._signals.propagate(self.time, self.y, at_event=True)

    def move_to(self, point: Vector) -> None:
        """No switch moves."""
        self.y, first = point[: len(self.y)].copy(), len(self.y)
        for box in self.boxes.values():
            box.load(point[first : (first := first + len(box.x))].copy())
        self.flat.knowns[self._discretes] = point[first:].tolist()
        self._propagate()

    def handle_events(self) -> str:
        """Let the switches follow, and their events fire. Returns the cause of the last, if any."""
        cause = ""
        for _ in range(len(self.boxes) + 1):
            if (settled := self.flat.handle_events(self.time, self.y)) is not None:
                self.y, cause = settled, self.flat.last_flipped
            for name, box in self.boxes.items():
                cause = f"an event of {name}" if box.handle_events() else cause
            if not cause:
                break
            self._propagate()
        return cause

    def get(self, signal: Signal) -> float:
        return self._signals.get(signal)

    def set(self, signal: Signal, value: float) -> None:
        """A parameter, or an input that nothing feeds."""
        flat = self.flat
        if signal.member in self.boxes:
            self.boxes[signal.member].set(signal, value)
        elif (place := flat.place(signal)) < len(flat.held):
            flat.held[place] = value
        else:
            flat.knowns[place - len(flat.held) - len(self.y)] = value
        self._propagate()

    def rates(self) -> Vector:
        boxes = (box.rates() for box in self.boxes.values())
        return np.concatenate([self.flat.rates(self.time, self.y), *boxes])

    def watched(self) -> NDArray[np.bool_]:
        """For each entry of the point, whether an event depends on it."""
        flat, own = self.flat, np.zeros(len(self.y), bool)
        if switches := [event[0] for event in flat.program.fast["EVENTS"]]:
            own |= flat.differentiate("indicators", self.time, self.y)[switches, : len(own)].any(0)
        boxes = (box.watched() for box in self.boxes.values())
        return np.concatenate([own, *boxes, np.zeros(len(self.names) - self.count, bool)])

    def label(self, signal: Signal) -> str:
        member = self._members[signal.member]
        return list(elements(member, member.fmu.variables[signal.variable]))[signal.element].name

    def _opened(self, broken: Sequence[Link]) -> FlatSystem:
        """The equations at this same point, without these links among them."""
        if not any(link in self.flat.links for link in broken):
            return self.flat
        links = tuple(link for link in self.system.links if link not in broken)
        flat = FlatSystem(replace(self.system, links=links, drives=()))
        flat.knowns = self.flat.knowns.copy()
        values = dict(zip(self.flat.names, self.flat.values(self.time, self.y), strict=True))
        flat.held = [values[variable.name] for variable in flat.model.inputs]
        return flat

    def slopes(self, outputs: Sequence[Signal] = (), cut: Signal | None = None) -> Slopes:
        """With a `cut`, the only input is what enters there, and the output what comes back."""
        broken = cut_links(self.system, cut)
        flat, size = self._opened(broken), len(self.names)
        inside = set(flat.links)
        links = [link for link in self.system.links if link not in inside]
        inputs = [variable.name for variable in flat.model.inputs]
        inputs += [self.label(signal) for box in self.boxes.values() for signal in box.inputs]
        wanted = list(dict.fromkeys([*outputs, *(s for link in links for s, _ in link.terms)]))
        rates, signals, clocks = self._parts(flat, wanted, size + len(inputs))
        names = [*(f"der({name})" for name in self.names[: self.count]), *map(self.label, wanted)]
        rows = (*rates, *(signals[signal] for signal in wanted))
        infinite = [name for name, row in zip(names, rows, strict=True) if not _is_finite(row)]

        # Each part's input follows the point and the inputs of all parts, and what is outside.
        places = {name: place for place, name in enumerate(inputs)}
        fed = {self.label(link.target) for link in links}
        outside = [self.label(cut)] if cut else [name for name in inputs if name not in fed]
        follows = np.zeros((len(inputs), size + len(inputs) + len(outside)))
        for number, name in enumerate(() if cut else outside):
            follows[places[name], size + len(inputs) + number] = 1.0
        returned = signals.get(cut, np.zeros(0)) if cut else np.zeros(0)
        for link in links:
            if link.target == cut:
                returned = sum((gain * signals[s] for s, gain in link.terms), np.zeros(1))
            if (place := places.get(self.label(link.target))) is None:
                continue
            for source, gain in ((cut, 1.0),) if link.target == cut else link.terms:
                if source is None or source == cut:
                    follows[place, -1] += gain
                else:
                    follows[place, : size + len(inputs)] += gain * _finite(signals[source])
        among = slice(size, size + len(inputs))
        through = _solved(follows[:, among], np.delete(follows, among, axis=1))
        chain = np.vstack([np.eye(size, size + len(outside)), through])
        chosen = [returned] if cut else [signals[signal] for signal in outputs]
        return Slopes(
            outside,
            _finite(rates) @ chain,
            _finite(np.reshape(chosen, (len(chosen), len(chain)))) @ chain,
            [replace(clock, slopes=_finite(clock.slopes) @ chain) for clock in clocks],
            infinite + [self.names[c.targets[0]] for c in clocks if not _is_finite(c.slopes)],
        )

    def _parts(
        self, flat: FlatSystem, wanted: Sequence[Signal], width: int
    ) -> tuple[Vector, dict[Signal, Vector], list[Clock]]:
        """The slopes of rates, signals and clocks within each part, by the point and all inputs."""
        time, y, size, first = self.time, self.y, len(self.names), self._discretes.start
        discretes, held = flat.knowns[self._discretes], flat.inputs(time)
        seeds = seeded([*y, *discretes, *held])
        columns = [*range(len(y)), *range(self.count, size + len(held))]
        knowns: list[object] = list(map(np.float64, flat.knowns))
        knowns[self._discretes] = seeds[len(y) : len(y) + len(discretes)]
        arguments = (seeds[: len(y)], seeds[len(y) + len(discretes) :], knowns)

        def slopes(function: str) -> Vector:
            results = flat.on_duals(function, np.float64(time), *arguments)
            matrix = np.zeros((len(results), width))
            matrix[:, columns] = slope_matrix(results, len(seeds))
            return matrix

        # In the order of `flat.values`.
        given = [*range(size, size + len(held)), *range(len(y))]
        given += [*[-1] * first, *range(self.count, size)]
        calculated, signals = np.zeros((1, width)), {}  # The last row is the time's.
        if any(map(flat.holds, wanted)):
            calculated = np.vstack([slopes("outputs"), calculated])
        for signal in filter(flat.holds, wanted):
            if (place := flat.place(signal)) < len(given):
                signals[signal] = (np.arange(width) == given[place]).astype(float)
            else:
                signals[signal] = calculated[place - len(given)]
        rates, state, input = [slopes("rates")], len(y), size + len(held)
        for name, box in self.boxes.items():
            own = [signal for signal in wanted if signal.member == name]
            matrix = np.zeros((len(box.x) + len(own), width))
            columns_of_box = [*range(state, state + len(box.x))]
            columns_of_box += range(input, input + len(box.inputs))
            matrix[:, columns_of_box] = box.slopes(own)
            rates.append(matrix[: len(box.x)])
            signals.update(zip(own, matrix[len(box.x) :], strict=True))
            state, input = state + len(box.x), input + len(box.inputs)
        timings = flat.call("timings", time, y, flat.knowns) if flat.model.clocks else []
        clocks = [
            Clock(
                *(timings[2 * n], timings[2 * n + 1]),
                [index if is_state else self.count + index - first for is_state, index in targets],
                flat.call(function, time, y, flat.knowns),
                slopes(function),
            )
            for n, (function, targets) in enumerate(flat.program.fast["CLOCKS"])
        ]
        return np.vstack(rates), signals, clocks


def _is_finite(matrix: Vector) -> bool:
    return bool(np.isfinite(matrix).all())


def _finite(matrix: Vector) -> Vector:
    return np.nan_to_num(matrix, posinf=0.0, neginf=0.0)


def _solved(loop: Vector, given: Vector) -> Vector:
    """The `u` of `u = loop @ u + given`. Substitution keeps zeros exact, unless there is a loop."""
    found = given
    with np.errstate(all="ignore"):
        for _ in range(int(loop.any(axis=1).sum()) + 1):
            found, before = loop @ found + given, found
            if np.array_equal(found, before):
                return found
    try:
        return np.linalg.solve(np.eye(len(loop)) - loop, given).astype(float)
    except np.linalg.LinAlgError:
        raise Failure("an algebraic loop has a gain of 1 here. Put a state into it.") from None
