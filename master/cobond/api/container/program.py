"""The slots, variables and operations by which the container steps a system."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import product
from typing import Any, NamedTuple

from cobond.coupling.probing.adjusting import solver_tolerance
from cobond.coupling.setup.startup import Startup
from cobond.coupling.setup.wiring import WiredInput, WiredOutput, size_of, slots_of
from cobond.importer.description import Description, Variable
from cobond.scenario.values import shape_of
from cobond.system import Member, Refinement, Signal
from cobond_fmus.graphs import cycles_in_order


class Operation(NamedTuple):
    kind: str
    target: int
    period: int = 1


class Transferred(NamedTuple):
    """A variable of a member, whose elements lie in consecutive slots."""

    member: int
    variable: Variable
    first: int
    size: int
    is_given: bool = False


class Exposed(NamedTuple):
    """A variable of the container."""

    name: str
    variable: Variable
    slot: int
    transferred: int | None
    """None for an output."""


class Sum(NamedTuple):
    slot: int
    offset: float
    terms: Sequence[tuple[int, float]]
    mappings: Mapping[float, float]


class Program:
    """`sources` has an FMU for each of the wiring's formulas and tables, with the output y."""

    def __init__(self, startup: Startup, sources: Mapping[int, Description]) -> None:
        self._wiring = wiring = startup.wiring
        settings = startup.settings
        assert settings.step
        self.step, self.settings = settings.step, settings
        self.members = [role.member for role in wiring.roles]
        self.periods = [round((role.period or self.step) / self.step) for role in wiring.roles]
        self.tolerances = [solver_tolerance(role, settings, Refinement()) for role in wiring.roles]
        self.values: list[Any] = [0.0] * len(wiring.labels)
        """Each slot's first number or text."""
        for slot, guess in wiring.first_guesses():
            self.values[slot] = guess
        self.variables: list[Transferred] = []
        self.sums: list[Sum] = []
        self.loops: list[tuple[int, tuple[int, ...]]] = []
        self.exposed: list[Exposed] = []
        self.start_times: dict[int, int] = {}
        self._numbers: dict[object, int] = {}
        self._sources = []
        for slot, fmu in sources.items():
            number = len(self.members)
            self.members.append(Member(f"{wiring.labels[slot]}.source", fmu))
            self.periods.append(1)
            self.tolerances.append(None)
            self.variables.append(Transferred(number, fmu.variables["y"], slot, 1))
            self._sources.append(Operation("GET", len(self.variables) - 1))
        for number in range(len(wiring.roles)):
            self._add_settables(number)
        self._add_outputs()
        self.lists = self._operations(startup.strategy.stages)

    def _new_variable(self, number: int, variable: Variable, value: Any, is_given: bool) -> int:
        size = size_of(self.members[number], variable)
        values = list(value) if isinstance(value, tuple) else [value]
        self.variables.append(Transferred(number, variable, len(self.values), size, is_given))
        self.values += values * size if len(values) == 1 else (values + [0] * size)[:size]
        return len(self.variables) - 1

    def _add_settables(self, number: int) -> None:
        member, fed = self.members[number], self._wiring.fed(number)
        extensions, values = member.fmu.extensions, dict(member.values)
        if extensions.tolerance and (tolerance := self.tolerances[number]):
            values[extensions.tolerance] = tolerance
        if extensions.start_time:
            values[extensions.start_time] = 0.0
        for name, variable in member.fmu.variables.items():
            is_open = variable.causality in ("input", "parameter") and name not in fed
            is_open &= not (variable.is_internal or variable.alias_of or variable.type == "Binary")
            value = values.get(name, variable.start)
            if value is None or not (is_open or name in values):
                continue
            index = self._new_variable(number, variable, value, name in values)
            if name == extensions.start_time:
                self.start_times[number] = index
            if is_open:
                ranges = (range(1, n + 1) for n in shape_of(variable, member.fmu, member.values))
                for slot, place in enumerate(product(*ranges), self.variables[index].first):
                    label = member.label(name) + f"[{','.join(map(str, place))}]" * bool(place)
                    self.exposed.append(Exposed(label, variable, slot, index))

    def _text(self, signal: Signal) -> int:
        """The number of the transferred variable."""
        key = signal.member, signal.variable
        if key not in self._numbers:
            number, variable = self._wiring.index[signal.member], self._wiring.variable(signal)
            start = self.members[number].values.get(variable.name, variable.start) or ""
            self._numbers[key] = self._new_variable(number, variable, start, False)
        return self._numbers[key]

    def _text_slot(self, signal: Signal) -> int:
        return self.variables[self._text(signal)].first + signal.element

    def _add_outputs(self) -> None:
        wiring, system = self._wiring, self._wiring.system
        settable = {each.name for each in self.exposed}
        for column in (*system.columns, *system.texts):
            variable = wiring.variable(column.signal)
            if column.name not in settable and variable.type != "Binary":
                slot = self._text_slot if variable.type == "String" else wiring.slot
                self.exposed.append(Exposed(column.name, variable, slot(column.signal), None))

    def _moved(self, kind: str, items: Iterable[WiredInput | WiredOutput]) -> Iterator[Operation]:
        for item in (each for each in items if each.slots):
            if item not in self._numbers:
                self._numbers[item] = len(self.variables)
                place = item.slots[0], len(item.slots)
                self.variables.append(Transferred(item.member, item.variable, *place))
            yield Operation(kind, self._numbers[item], self.periods[item.member])

    def _sum(self, kind: str, new: Sum, period: int = 1) -> Operation:
        if (key := (kind, new.slot)) not in self._numbers:
            self._numbers[key] = len(self.sums)
            self.sums.append(new)
        return Operation(kind, self._numbers[key], period)

    def _summed(self, inputs: Iterable[WiredInput]) -> Iterator[Operation]:
        for input in inputs:
            for slot, (offset, terms) in zip(input.slots, input.sums, strict=True):
                new = Sum(slot, offset, terms, input.maps.get(slot, {}))
                yield self._sum("SUM", new, self.periods[input.member])

    def _fed(self, inputs: Iterable[WiredInput]) -> list[Operation]:
        inputs = list(inputs)
        return [*self._summed(inputs), *self._moved("SET", inputs)]

    def _settled(self, needs: Mapping[WiredOutput, Sequence[WiredInput]]) -> Iterator[Operation]:
        """Bring these outputs up to date, each after those that it follows."""
        graph = {o: [g for i in own for g in i.origins if g in needs] for o, own in needs.items()}
        for group in cycles_in_order(graph):
            body = [op for o in group for op in (*self._fed(needs[o]), *self._moved("GET", [o]))]
            if len(group) > 1 or group[0] in graph[group[0]]:
                yield Operation("LOOP", len(self.loops))
                self.loops.append((len(body), slots_of(group)))
            yield from body

    def _texts_passed(self) -> Iterator[Operation]:
        for target, ((origin, _),), _ in self._wiring.string_links:
            yield Operation("GET", self._text(origin))
            copy = Sum(self._text_slot(target), 0.0, [(self._text_slot(origin), 1.0)], {})
            yield self._sum("COPY", copy)
            yield Operation("SET", self._text(target))

    def _recorded_inputs(self) -> Iterator[Operation]:
        signals = {slot: signal for signal, slot in self._wiring.recorded_inputs.items()}
        for input in self._wiring.all_inputs():
            for slot, (offset, terms) in zip(input.slots, input.sums, strict=True):
                if slot in signals:
                    new = Sum(signals[slot], offset, terms, input.maps.get(slot, {}))
                    yield self._sum("SUM", new)

    def _operations(self, stages: Sequence[Sequence[int]]) -> dict[str, list[Operation]]:
        wiring, outputs = self._wiring, list(self._wiring.all_outputs())
        slow = [m for m, role in enumerate(wiring.roles) if role.period]
        prompt = {o: wiring.needs(o) for o in outputs if wiring.can_settle(o) and wiring.needs(o)}
        texts = (
            c.signal for c in wiring.system.texts if wiring.variable(c.signal).type == "String"
        )
        concluding = [
            *self._sources,
            *self._settled(prompt),
            *self._summed(i for m in slow for i in wiring.inputs[m].values()),
            *self._recorded_inputs(),
            *(Operation("GET", self._text(signal)) for signal in texts),
        ]
        stepping, late = [*self._texts_passed()], list[Operation]()
        for stage in (*stages, slow):
            inputs = [input for member in stage for input in wiring.inputs[member].values()]
            stepping += self._moved("SET", inputs) if stage is slow else self._fed(inputs)
            stepping += (Operation("STEP", member, self.periods[member]) for member in stage)
            own = [o for m in stage for o in wiring.outputs[m].values() if o not in prompt]
            # A later stage sees only the continuous outputs of an earlier one.
            stepping += self._moved("GET", (o for o in own if o.variable.is_continuous))
            late += self._moved("GET", (o for o in own if not o.variable.is_continuous))
        stepping += (Operation("STEP", m) for m in range(len(wiring.roles), len(self.members)))
        first = {o: wiring.needs(o, at_start=True) for o in outputs if o.users}
        # Some FMUs of FMI 1 start up only when they are read.
        starting = [
            *self._moved("GET", (o for o in outputs if self.members[o.member].fmu.fmi == 1))
        ]
        starting += [*self._sources, *self._texts_passed(), *self._settled(first)]
        is_output = (o for o in outputs if o.variable.causality == "output" or o.variable.is_state)
        return {
            "starting": [*starting, *self._fed(wiring.all_inputs())],
            "glancing": [*self._moved("GET", is_output), *self._recorded_inputs()],
            "beginning": [*self._moved("GET", outputs), *concluding],
            "stepping": [*stepping, *late, *concluding],
        }
