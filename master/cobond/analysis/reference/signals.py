"""Black boxes, and passing values between them and the equations in dependency order."""

from __future__ import annotations

from collections import deque
from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import numpy as np
from scipy.optimize import root

from cobond.analysis.reference.equations import FlatSystem
from cobond.analysis.reference.pieces import SourcePieces
from cobond.importer.description import Variable
from cobond.importer.instances.base import InstanceOptions, as_signal
from cobond.importer.instances.exchange import BY_FMI_VERSION
from cobond.importer.instances.hybrid import HybridFmu
from cobond.system import Link, Member, Signal, System
from cobond_fmus.language.structure import sort_blocks
from cobond_fmus.solvers import Failure
from cobond_fmus.solvers.integrator import Vector


class BlackBox(HybridFmu):
    """A member without equations, through model exchange. It keeps its own last log messages."""

    def __init__(self, member: Member, start: float) -> None:
        self.member, fmu = member, member.fmu
        self.messages: deque[str] = deque(maxlen=5)
        self._arrays: dict[str, list[Any]] = {}
        assert fmu.model_exchange is not None
        make = BY_FMI_VERSION[fmu.fmi]
        super().__init__(
            make(
                member.name, fmu, fmu.model_exchange, InstanceOptions(process=member.process), self
            ),
            start,
        )
        self.wants_event = True  # Initialisation ends with an event iteration.

    def note(self, member: str, call: str) -> None:
        pass

    def log(self, member: str, status: int, message: str) -> None:
        self.messages.append(message)

    def _elements(self, variable: Variable) -> list[Any]:
        count = self.instance.size(variable)
        return list(self.instance.get(variable.type, [variable.reference], count))

    def get(self, signal: Signal) -> float:
        value = self._elements(self.member.fmu.variables[signal.variable])[signal.element]
        return as_signal(self.member.label(signal.variable), value)

    def set(self, signal: Signal, value: float) -> None:
        variable = self.member.fmu.variables[signal.variable]
        if variable.name not in self._arrays:
            self._arrays[variable.name] = self._elements(variable)
        values = self._arrays[variable.name]
        values[signal.element] = variable.converted(value)
        self.instance.write(variable, tuple(values))


class Box(Protocol):
    """What passing values on needs of a member without equations."""

    member: Member
    wants_event: bool

    def get(self, signal: Signal) -> float: ...

    def set(self, signal: Signal, value: float) -> None: ...


class SignalPropagation:
    def __init__(self, system: System, flat: FlatSystem, boxes: Mapping[str, Box]) -> None:
        self._flat, self._boxes = flat, boxes
        self._members = {member.name: member for member in system.members}
        drives = [drive for drive in system.drives if not flat.holds(drive.target)]
        self._driven = [drive.target for drive in drives]
        self.drives = SourcePieces(drives, system.settings)
        self._maps: dict[Signal, dict[float, float]] = {t: dict(pairs) for t, pairs in system.maps}
        self._groups = self._ordered(system.links)
        self._written: dict[Signal, float] = {}
        self._time, self._y = 0.0, np.empty(0)
        self._flat_values: list[float] = []
        self._at_event = False
        self.stale: set[Signal] = set()
        """Discrete inputs whose source has changed since the last event."""

    def _ordered(self, links: Sequence[Link]) -> list[tuple[list[Link], bool]]:
        """The links that the flattening did not take, in groups, and whether each is a loop."""
        feeding: dict[str, list[int]] = {name: [] for name in self._members}
        for n, link in enumerate(links):
            feeding[link.target.member].append(n)
        needs = [
            [
                n
                for source, _ in link.terms
                for n in feeding[source.member]
                if self._feeds(links[n].target, source)
            ]
            for link in links
        ]
        inside = set(self._flat.links)
        return [
            (outside, len(group) > 1 or group[0] in needs[group[0]])
            for group in sort_blocks(needs)
            if (outside := [links[n] for n in group if links[n] not in inside])
        ]

    def _feeds(self, target: Signal, source: Signal) -> bool:
        inputs = self._members[source.member].fmu.variables[source.variable].feeds_from
        return inputs is None or target.variable in (*inputs, source.variable)

    def get(self, signal: Signal) -> float:
        if signal.member in self._boxes:
            return self._boxes[signal.member].get(signal)
        self._flat_values = self._flat_values or self._flat.values(self._time, self._y)
        return self._flat_values[self._flat.place(signal)]

    def _set(self, signal: Signal, value: float) -> None:
        if self._written.get(signal) == value:
            return
        if box := self._boxes.get(signal.member):
            if self._at_event:
                box.wants_event = True
            elif not box.member.fmu.variables[signal.variable].is_continuous:
                self.stale.add(signal)
                return
            box.set(signal, value)
        else:
            self._flat.held[self._flat.place(signal)] = value
            self._flat_values = []
        self._written[signal] = value

    def _value_of(self, link: Link) -> float:
        value = link.offset + sum(gain * self.get(source) for source, gain in link.terms)
        return self._maps[link.target].get(value, value) if link.target in self._maps else value

    def propagate(self, time: float, y: Vector, at_event: bool = False) -> bool:
        """`y` holds the equations' states. True if any input changed."""
        self._time, self._y, self._at_event = time, y, at_event
        self._flat_values, self.stale = [], set()
        before = self._written.copy()
        for target, piece in zip(self._driven, self.drives.pieces, strict=True):
            self._set(target, piece(float(time)))
        for links, is_loop in self._groups:
            if is_loop:
                self._solve(links)
            else:
                self._set(links[0].target, self._value_of(links[0]))
        return before != self._written

    def _solve(self, links: list[Link]) -> None:
        def residuals(values: Vector) -> Vector:
            for link, value in zip(links, values.tolist(), strict=True):
                self._set(link.target, value)
            return np.array([self._value_of(link) for link in links] - values)

        def is_solved(values: Vector, share: float) -> bool:
            sizes = abs(values) + 1e-3 * abs(values).max()
            return bool((abs(residuals(values)) <= share * sizes).all())

        values = np.array([self._written.get(link.target, 0.0) for link in links])
        # Setting other values would ask every box for another update, so the event would never end.
        if self._at_event and is_solved(values, 1e-10):
            return
        # Try substitution first: FMUs that declare no dependencies may only seem to form a loop.
        swept = values
        for _ in range(len(links) + 1):
            if not (gaps := residuals(swept)).any():
                return
            swept = np.array([self._value_of(link) for link in links])
            if not np.isfinite(gaps).all():
                break
        if is_solved(values, 1e-13):
            return
        if not is_solved(root(residuals, values, method="hybr", tol=1e-14).x, 1e-10):
            names = ", ".join(f"{link.target.member}.{link.target.variable}" for link in links)
            raise Failure(
                f"No solution was found at t = {self._time:.9g} s for the algebraic loop through "
                f"{names}. Put a state into the loop."
            )
