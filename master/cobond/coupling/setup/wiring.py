"""Which slot holds each signal and input, and what depends on what."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from cobond.coupling.setup.capabilities import FeedThrough, Role, is_real_parameter
from cobond.engine.memory import padded
from cobond.importer.description import Port, Variable
from cobond.system import Link, Member, Signal, System
from cobond.system.sources import Formula, Table

_TEXT = ("String", "Binary")
_EXACT = ("Float64", "Float32", "Boolean", "Int8", "UInt8", "Int16", "UInt16", "Int32", "UInt32")
"""The types whose every value a signal can hold."""


@dataclass(eq=False)
class WiredOutput:
    """An output, state or recorded variable that the master reads from a member."""

    member: int
    variable: Variable
    slots: tuple[int, ...] = ()
    users: list[WiredInput] = field(default_factory=list)


@dataclass(eq=False)
class WiredInput:
    """An input that the master sets, with the sum that gives each of its elements."""

    member: int
    variable: Variable
    slots: tuple[int, ...] = ()
    sums: list[tuple[float, tuple[tuple[int, float], ...]]] = field(default_factory=list)
    """Each element's offset, and its terms as (slot, gain)."""
    origins: list[WiredOutput] = field(default_factory=list)
    maps: dict[int, dict[float, float]] = field(default_factory=dict)
    """By slot, the values that replace certain results of its sum."""

    @property
    def limits(self) -> tuple[float, ...]:
        """Its least and greatest value, or nothing if it declares neither."""
        low, high = self.variable.minimum, self.variable.maximum
        if low is None and high is None:
            return ()
        return -math.inf if low is None else low, math.inf if high is None else high

    def due(self, values: NDArray[np.float64]) -> list[float]:
        """What its elements should be, given every slot's value."""
        sums = [
            float(offset + sum(gain * values[slot] for slot, gain in terms))
            for offset, terms in self.sums
        ]
        return [self.maps.get(j, {}).get(x, x) for j, x in zip(self.slots, sums, strict=True)]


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
        plain = [link for link in system.links if not self.is_clocked(link.target)]
        self.string_links = [link for link in plain if self.variable(link.target).type in _TEXT]
        links = [link for link in plain if self.variable(link.target).type not in _TEXT]
        self._drives = [drive for drive in system.drives if not self.is_clocked(drive.target)]
        self.held: dict[Signal, int] = {}
        """The slots of clocked variables. The plan only reads them (events/clocked.py)."""
        self.outputs: list[dict[str, WiredOutput]] = [{} for _ in roles]
        self.inputs: list[dict[str, WiredInput]] = [{} for _ in roles]
        self.labels: list[str] = []
        self.sources: dict[int, Formula | Table] = {}
        self.recorded_inputs: dict[int, int] = {}
        """A signal for each linked input that is recorded, with that input's slot."""
        self.joined: set[WiredInput] = set()
        """The inputs that a solver shared by several members sets within a step (joints.py)."""
        self._signals: dict[Signal, int] = {}
        self._place_signals(links)
        self.signals = len(self.labels)
        self.labels += [""] * (padded(self.signals) - self.signals)
        self._owners = {slot: self.index[signal.member] for signal, slot in self._signals.items()}
        self._place_inputs(links)
        self._parameters = [
            [name for name, input in inputs.items() if input.variable.causality == "parameter"]
            for inputs in self.inputs
        ]

    def variable(self, signal: Signal) -> Variable:
        return self.system.members[self.index[signal.member]].fmu.variables[signal.variable]

    def is_clocked(self, signal: Signal) -> bool:
        member = self.system.members[self.index[signal.member]]
        return member.is_clocked(member.fmu.variables[signal.variable])

    def slot(self, signal: Signal) -> int:
        return self._signals[signal]

    def find(self, signal: Signal) -> int | None:
        """Its slot, if the master follows it."""
        return self._signals.get(signal)

    def label(self, signal: Signal) -> str:
        label = self.system.members[self.index[signal.member]].label(signal.variable)
        return f"{label}[{signal.element + 1}]" if self.variable(signal).shape else label

    def owner(self, slot: int) -> int:
        """The member that a signal belongs to."""
        return self._owners[slot]

    def new_slot(self, label: str) -> int:
        self.labels.append(label)
        return len(self.labels) - 1

    def _watched(self) -> Iterator[Signal]:
        for member in self.system.members:
            for variable in member.fmu.variables.values():
                is_result = variable.causality == "output" or variable.is_state
                # An output's jump shows where an event lies that its FMU does not announce.
                shows_events = variable.type in _EXACT and not member.fmu.extensions.get_after_set
                is_telling = variable.is_continuous or (
                    shows_events and not self.system.settings.step
                )
                if is_result and is_telling and not variable.is_internal:
                    yield Signal(member.name, variable.main_name)
        links = (link for link in self.system.links if self.variable(link.target).type not in _TEXT)
        yield from (signal for link in links for signal, _ in link.terms)
        yield from (column.signal for column in self.system.columns)
        yield from self.system.stop_when.signals if self.system.stop_when else ()
        yield from (drive.target for drive in self._drives)

    def _place_signals(self, links: list[Link]) -> None:
        driven = {drive.target: drive.source for drive in self._drives}
        fed = {(s.member, s.variable) for s in (*driven, *(link.target for link in links))}
        watched = dict.fromkeys(self._watched())
        for is_continuous in (True, False):
            self.continuous = len(self.labels)
            for signal in watched:
                variable, number = self.variable(signal), self.index[signal.member]
                if self.system.members[number].is_clocked(variable):
                    if not is_continuous:
                        self._signals[signal] = self.held[signal] = self.new_slot(
                            self.label(signal)
                        )
                    continue
                is_smooth = variable.is_continuous or (
                    signal in driven and is_real_parameter(variable)
                )
                if is_smooth != is_continuous or signal in self._signals:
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
                self.outputs[number][variable.name] = WiredOutput(number, variable, tuple(slots))

    def _input(self, target: Signal) -> WiredInput:
        number = self.index[target.member]
        if target.variable not in self.inputs[number]:
            input = self.inputs[number][target.variable] = WiredInput(number, self.variable(target))
            for element, value in enumerate(
                _kept_values(self.roles[number].member, input.variable)
            ):
                signal = Signal(target.member, target.variable, element)
                input.slots += (self.new_slot(self.label(signal)),)
                input.sums.append((value, ()))
                if signal in self._signals and self._signals[signal] not in self.sources:
                    self.recorded_inputs[self._signals[signal]] = input.slots[-1]
        return self.inputs[number][target.variable]

    def _place_inputs(self, links: list[Link]) -> None:
        # Side by side, a member's inputs can be set without being copied.
        targets = [drive.target for drive in self._drives] + [link.target for link in links]
        for target in sorted(targets, key=lambda signal: self.index[signal.member]):
            self._input(target)
        for drive in self._drives:
            terms = ((self.slot(drive.target), 1.0),)
            self._input(drive.target).sums[drive.target.element] = (0.0, terms)
        for link in links:
            input = self._input(link.target)
            # A sum's rounding must not depend on the order in which the scenario lists its terms.
            ordered = sorted(link.terms)
            input.sums[link.target.element] = (
                link.offset,
                tuple((self.slot(signal), gain) for signal, gain in ordered),
            )
            for signal in (signal for signal, _ in ordered if signal not in self.held):
                origin = self.outputs[self.index[signal.member]][signal.variable]
                input.origins.append(origin)
                origin.users.append(input)
        for target, pairs in self.system.maps:
            input = self._input(target)
            input.maps[input.slots[target.element]] = {old: float(new) for old, new in pairs}

    def first_guesses(self) -> Iterator[tuple[int, float]]:
        """The signals' values at which the inputs that they alone feed keep their start values."""
        for input in self.all_inputs():
            starts = _kept_values(self.roles[input.member].member, input.variable)
            for start, (offset, terms) in zip(starts, input.sums, strict=True):
                if start and len(terms) == 1 and terms[0][1]:
                    yield terms[0][0], (start - offset) / terms[0][1]

    def fed(self, member: int) -> set[str]:
        """The names of a member's variables that the master sets during the run."""
        targets = (link.target for link in self.string_links)
        own = self.roles[member].member
        return {
            *(name for name in own.values if own.is_clocked(own.fmu.variables[name])),
            *self.inputs[member],
            *(t.variable for t in targets if self.index[t.member] == member),
        }

    def sides(self, member: int, port: Port) -> tuple[str, str]:
        """The names of a port's variables: the one that the master feeds, if any, comes first."""
        is_fed = port.shared in self.inputs[member]
        return (port.shared, port.summed) if is_fed else (port.summed, port.shared)

    def all_outputs(self) -> Iterator[WiredOutput]:
        return (output for outputs in self.outputs for output in outputs.values())

    def all_inputs(self) -> Iterator[WiredInput]:
        return (input for inputs in self.inputs for input in inputs.values())

    def needs(self, output: WiredOutput, at_start: bool = False) -> list[WiredInput]:
        """The inputs on which it depends directly, or may."""
        variable, inputs = output.variable, self.inputs[output.member]
        names = variable.starts_from if at_start else variable.feeds_from
        if names is None:
            return list(inputs.values())
        # FMUs do not list the parameters on which an output depends.
        is_calculated = not (
            variable.is_state or variable.settable or variable.variability == "constant"
        )
        parameters = self._parameters[output.member] if is_calculated else ()
        return [inputs[name] for name in (*names, *parameters) if name in inputs]

    def feeding_through(self, member: int) -> set[WiredInput]:
        """A member's inputs that act directly on an output, or may."""
        return {
            input
            for output in self.outputs[member].values()
            if output.variable.causality == "output"
            for input in self.needs(output)
        }

    def can_settle(self, output: WiredOutput) -> bool:
        role = self.roles[output.member]
        if role.feed_through is not FeedThrough.DERIVATIVE:
            return role.feed_through is not FeedThrough.NONE and role.period is None
        variables = [output.variable, *(input.variable for input in self.needs(output))]
        return (
            role.period is None
            and output.variable.causality == "output"
            and output.variable.type == "Float64"
            and output.variable.is_continuous
            and any(v.is_continuous and v.type == "Float64" for v in variables[1:])
        )


def slots_of(items: Iterable[WiredOutput | WiredInput]) -> tuple[int, ...]:
    return tuple(slot for item in items for slot in item.slots)
