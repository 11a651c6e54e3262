"""Which slot holds each signal and input, and what depends on what."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from cobond.coupling.memory import padded
from cobond.coupling.roles import Role, Settling
from cobond.coupling.sources import Formula, Table
from cobond.importer.description import Port, Variable
from cobond.scenario.system import Link, Member, Signal, System

_TEXT = ("String", "Binary")


@dataclass(eq=False)
class Reading:
    """A variable that is read from a member."""

    member: int
    variable: Variable
    slots: tuple[int, ...] = ()
    users: list[Feed] = field(default_factory=list)


@dataclass(eq=False)
class Feed:
    """An input that the master sets, with the sum that gives each of its elements."""

    member: int
    variable: Variable
    slots: tuple[int, ...] = ()
    sums: list[tuple[float, tuple[tuple[int, float], ...]]] = field(default_factory=list)
    """Each element's offset, and its terms as (slot, gain)."""
    origins: list[Reading] = field(default_factory=list)

    def due(self, values: NDArray[np.float64]) -> list[float]:
        """What its elements should be, given every slot's value."""
        return [
            float(offset + sum(gain * values[slot] for slot, gain in terms))
            for offset, terms in self.sums
        ]


def size_of(member: Member, variable: Variable) -> int:
    def length(dimension: int | str) -> int:
        if isinstance(dimension, int):
            return dimension
        value = member.values.get(dimension, member.fmu.variables[dimension].start)
        assert isinstance(value, int | float)
        return int(value)

    return math.prod(map(length, variable.shape))


def _kept_values(member: Member, variable: Variable) -> list[float]:
    """What an input's elements hold where nothing is connected to them."""
    value = member.values.get(variable.name, variable.start) or 0.0
    values = [float(v) for v in value] if isinstance(value, tuple) else [float(value)]
    size = size_of(member, variable)
    return (values * size if len(values) == 1 else values + [0.0] * size)[:size]


class Wiring:
    """Slots hold the continuous signals, the discrete ones, padding, the inputs, then scratch."""

    def __init__(self, system: System, roles: tuple[Role, ...]) -> None:
        self.system, self.roles = system, roles
        self.index = {member.name: number for number, member in enumerate(system.members)}
        self.relays = [link for link in system.links if self.variable(link.target).type in _TEXT]
        links = [link for link in system.links if self.variable(link.target).type not in _TEXT]
        self.readings: list[dict[str, Reading]] = [{} for _ in roles]
        self.feeds: list[dict[str, Feed]] = [{} for _ in roles]
        self.labels: list[str] = []
        self.sources: dict[int, Formula | Table] = {}
        self.echoes: dict[int, int] = {}
        """A signal for each linked input that is recorded, with that input's slot."""
        self._signals: dict[Signal, int] = {}
        self._place_signals(links)
        self.signals = len(self.labels)
        self.labels += [""] * (padded(self.signals) - self.signals)
        self._place_feeds(links)

    def variable(self, signal: Signal) -> Variable:
        return self.system.members[self.index[signal.member]].fmu.variables[signal.variable]

    def slot(self, signal: Signal) -> int:
        return self._signals[signal]

    def find(self, signal: Signal) -> int | None:
        """Its slot, if the master follows it."""
        return self._signals.get(signal)

    def label(self, signal: Signal) -> str:
        label = self.system.members[self.index[signal.member]].label(signal.variable)
        return f"{label}[{signal.element + 1}]" if self.variable(signal).shape else label

    def new_slot(self, label: str) -> int:
        self.labels.append(label)
        return len(self.labels) - 1

    def _watched(self, links: list[Link]) -> Iterator[Signal]:
        for member in self.system.members:
            for variable in member.fmu.variables.values():
                is_result = variable.causality == "output" or variable.is_state
                if is_result and variable.is_continuous and not variable.is_internal:
                    yield Signal(member.name, variable.name)
        yield from (signal for link in links for signal, _ in link.terms)
        yield from (column.signal for column in self.system.columns)
        yield from self.system.stop_when.signals if self.system.stop_when else ()
        yield from (drive.target for drive in self.system.drives)

    def _place_signals(self, links: list[Link]) -> None:
        driven = {drive.target: drive.source for drive in self.system.drives}
        fed = {(s.member, s.variable) for s in (*driven, *(link.target for link in links))}
        watched = dict.fromkeys(self._watched(links))
        for is_continuous in (True, False):
            self.continuous = len(self.labels)
            for signal in watched:
                variable, number = self.variable(signal), self.index[signal.member]
                if variable.is_continuous != is_continuous or signal in self._signals:
                    continue
                if (signal.member, signal.variable) in fed:
                    slot = self._signals[signal] = self.new_slot(self.label(signal))
                    if signal in driven:
                        self.sources[slot] = driven[signal]
                    continue
                slots = []
                for element in range(size_of(self.system.members[number], variable)):
                    each = Signal(signal.member, signal.variable, element)
                    slots.append(self._signals.setdefault(each, self.new_slot(self.label(each))))
                self.readings[number][variable.name] = Reading(number, variable, tuple(slots))

    def _feed(self, target: Signal) -> Feed:
        number = self.index[target.member]
        if target.variable not in self.feeds[number]:
            feed = self.feeds[number][target.variable] = Feed(number, self.variable(target))
            for element, value in enumerate(_kept_values(self.roles[number].member, feed.variable)):
                signal = Signal(target.member, target.variable, element)
                feed.slots += (self.new_slot(self.label(signal)),)
                feed.sums.append((value, ()))
                if signal in self._signals and self._signals[signal] not in self.sources:
                    self.echoes[self._signals[signal]] = feed.slots[-1]
        return self.feeds[number][target.variable]

    def _place_feeds(self, links: list[Link]) -> None:
        # Side by side, a member's inputs can be set without being copied.
        targets = [drive.target for drive in self.system.drives] + [link.target for link in links]
        for target in sorted(targets, key=lambda signal: self.index[signal.member]):
            self._feed(target)
        for drive in self.system.drives:
            terms = ((self.slot(drive.target), 1.0),)
            self._feed(drive.target).sums[drive.target.element] = (0.0, terms)
        for link in links:
            feed = self._feed(link.target)
            # A sum's rounding must not depend on the order in which the scenario lists its terms.
            ordered = sorted(link.terms)
            feed.sums[link.target.element] = (
                link.offset,
                tuple((self.slot(signal), gain) for signal, gain in ordered),
            )
            for signal, _ in ordered:
                origin = self.readings[self.index[signal.member]][signal.variable]
                feed.origins.append(origin)
                origin.users.append(feed)

    def sides(self, member: int, port: Port) -> tuple[str, str]:
        """The names of a port's variables: the one that the master feeds, if any, comes first."""
        is_fed = port.shared in self.feeds[member]
        return (port.shared, port.summed) if is_fed else (port.summed, port.shared)

    def all_readings(self) -> Iterator[Reading]:
        return (reading for readings in self.readings for reading in readings.values())

    def all_feeds(self) -> Iterator[Feed]:
        return (feed for feeds in self.feeds for feed in feeds.values())

    def needs(self, reading: Reading, at_start: bool = False) -> list[Feed]:
        """The inputs on which it depends directly, or may."""
        variable, feeds = reading.variable, self.feeds[reading.member]
        names = variable.starts_from if at_start else variable.feeds_from
        return list(feeds.values()) if names is None else [feeds[n] for n in names if n in feeds]

    def feeding_through(self, member: int) -> set[Feed]:
        """A member's inputs that act directly on an output, or may."""
        return {
            feed
            for reading in self.readings[member].values()
            if reading.variable.causality == "output"
            for feed in self.needs(reading)
        }

    def can_settle(self, reading: Reading) -> bool:
        role = self.roles[reading.member]
        if role.settling is not Settling.DERIVATIVE:
            return role.settling is not Settling.NONE and role.period is None
        variables = [reading.variable, *(feed.variable for feed in self.needs(reading))]
        return (
            role.period is None
            and reading.variable.causality == "output"
            and reading.variable.type == "Float64"
            and reading.variable.is_continuous
            and any(v.is_continuous and v.type == "Float64" for v in variables[1:])
        )


def slots_of(items: Iterable[Reading | Feed]) -> tuple[int, ...]:
    return tuple(slot for item in items for slot in item.slots)
