"""Collects a plan's operations, and writes the ones that address variables."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import accumulate

from cobond.coupling.setup.wiring import WiredInput, WiredOutput, Wiring, slots_of
from cobond.engine import plan as ops
from cobond.engine.memory import Buffer

Operations = Iterator[ops.Operation]


def references_of(items: Iterable[WiredOutput | WiredInput]) -> tuple[int, ...]:
    return tuple(item.variable.reference for item in items)


class Assembler:
    def __init__(self, wiring: Wiring) -> None:
        self.wiring = wiring
        self.operations: list[ops.Operation] = []

    def add(self, *parts: Iterable[ops.Operation]) -> ops.Program:
        """Append operations, leaving out those that have no slots to work on."""
        first = len(self.operations)
        for part in parts:
            self.operations += [
                op
                for op in part
                if isinstance(op, ops.Rows | ops.Condition) or getattr(op, "slots", True)
            ]
        return self.since(first)

    def aim(self, index: int, target: int) -> None:
        """Give a forward jump its target, now that this is known."""
        op = self.operations[index]
        assert isinstance(op, ops.Jump | ops.BeginEvent)
        self.operations[index] = op._replace(target=target)

    def since(self, first: int) -> ops.Program:
        return ops.Program(first, len(self.operations))

    def _by_call(
        self, items: Iterable[WiredOutput | WiredInput]
    ) -> Iterator[tuple[int, int, tuple[int, ...], tuple[int, ...]]]:
        groups: dict[tuple[int, str], list[WiredOutput | WiredInput]] = {}
        for item in items:
            kind = item.variable.type
            if kind == "Enumeration":
                kind = "Int64" if self.wiring.roles[item.member].member.fmu.fmi == 3 else "Int32"
            groups.setdefault((item.member, kind), []).append(item)
        for (member, kind), group in groups.items():
            yield member, ops.TYPES.index(kind), references_of(group), slots_of(group)

    def get(self, outputs: Iterable[WiredOutput]) -> Operations:
        for member, kind, references, slots in self._by_call(outputs):
            yield ops.Get(member, kind, Buffer.VALUE, references, slots)

    def set(self, inputs: Iterable[WiredInput], buffer: Buffer) -> Operations:
        for member, kind, references, slots in self._by_call(inputs):
            yield ops.Set(member, kind, buffer, references, slots)

    def sum(
        self, inputs: Iterable[WiredInput], source: Buffer, target: Buffer, buffers: int = 1
    ) -> Operations:
        inputs = list(inputs)
        sums = [each for input in inputs for each in input.sums]
        terms = [term for _, terms in sums for term in terms]
        is_plain = all(len(terms) == 1 for _, terms in sums)
        if sums:
            yield ops.Linear(
                source,
                target,
                buffers,
                slots_of(inputs),
                () if is_plain else tuple(accumulate(len(terms) for _, terms in sums)),
                tuple(slot for slot, _ in terms),
                (*(gain for _, gain in terms), *(offset for offset, _ in sums)),
            )
        for input in inputs:
            # An enumeration takes only its items, whatever feeds it.
            items: dict[float, float] = {number: number for _, number in input.variable.items}
            for slot in input.slots if items or input.maps else ():
                table = {**items, **input.maps.get(slot, {})}
                pairs = tuple(float(number) for pair in table.items() for number in pair)
                yield ops.Lookup(target, len(table), bool(items), (slot,), pairs)

    def record_inputs(self) -> Operations:
        """Copy the recorded inputs to their signals."""
        recorded_inputs = self.wiring.recorded_inputs
        if recorded_inputs:
            recorded = set(recorded_inputs.values())
            inputs = [f for f in self.wiring.all_inputs() if not recorded.isdisjoint(f.slots)]
            yield from self.sum(inputs, Buffer.VALUE, Buffer.VALUE)
            count = len(recorded_inputs)
            ends, weights = (), (1.0,) * count + (0.0,) * count
            yield ops.Linear(
                Buffer.VALUE,
                Buffer.VALUE,
                1,
                tuple(recorded_inputs),
                ends,
                tuple(recorded_inputs.values()),
                weights,
            )
