"""Collects a plan's operations, and writes the ones that address variables."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import accumulate

from cobond.coupling import plan as ops
from cobond.coupling.memory import Plane
from cobond.coupling.wiring import Feed, Reading, Wiring, slots_of

Operations = Iterator[ops.Operation]


def references_of(items: Iterable[Reading | Feed]) -> tuple[int, ...]:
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

    def since(self, first: int) -> ops.Program:
        return ops.Program(first, len(self.operations))

    def _by_call(
        self, items: Iterable[Reading | Feed]
    ) -> Iterator[tuple[int, int, tuple[int, ...], tuple[int, ...]]]:
        groups: dict[tuple[int, str], list[Reading | Feed]] = {}
        for item in items:
            kind = item.variable.type
            if kind == "Enumeration":
                kind = "Int64" if self.wiring.roles[item.member].member.fmu.fmi == 3 else "Int32"
            groups.setdefault((item.member, kind), []).append(item)
        for (member, kind), group in groups.items():
            yield member, ops.TYPES.index(kind), references_of(group), slots_of(group)

    def get(self, readings: Iterable[Reading]) -> Operations:
        for member, kind, references, slots in self._by_call(readings):
            yield ops.Get(member, kind, Plane.VALUE, references, slots)

    def set(self, feeds: Iterable[Feed], plane: Plane) -> Operations:
        for member, kind, references, slots in self._by_call(feeds):
            yield ops.Set(member, kind, plane, references, slots)

    def sum(
        self, feeds: Iterable[Feed], source: Plane, target: Plane, planes: int = 1
    ) -> Operations:
        feeds = list(feeds)
        sums = [each for feed in feeds for each in feed.sums]
        terms = [term for _, terms in sums for term in terms]
        is_plain = all(len(terms) == 1 for _, terms in sums)
        if sums:
            yield ops.Linear(
                source,
                target,
                planes,
                slots_of(feeds),
                () if is_plain else tuple(accumulate(len(terms) for _, terms in sums)),
                tuple(slot for slot, _ in terms),
                (*(gain for _, gain in terms), *(offset for offset, _ in sums)),
            )

    def echo(self) -> Operations:
        """Copy the recorded inputs to their signals."""
        echoes = self.wiring.echoes
        if echoes:
            inputs = set(echoes.values())
            feeds = [f for f in self.wiring.all_feeds() if not inputs.isdisjoint(f.slots)]
            yield from self.sum(feeds, Plane.VALUE, Plane.VALUE)
            count = len(echoes)
            ends, weights = (), (1.0,) * count + (0.0,) * count
            yield ops.Linear(
                Plane.VALUE, Plane.VALUE, 1, tuple(echoes), ends, tuple(echoes.values()), weights
            )
