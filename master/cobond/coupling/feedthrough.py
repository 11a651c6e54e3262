"""Settling outputs that depend directly on inputs: in dependency order, and loops by iteration."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from cobond.coupling import plan as ops
from cobond.coupling.assembler import Assembler, Operations, references_of
from cobond.coupling.memory import Plane
from cobond.coupling.roles import Settling
from cobond.coupling.wiring import Feed, Reading, slots_of
from cobond_fmus.graphs import cycles_in_order, post_order

Needs = Mapping[Reading, Sequence[Feed]]


def _graph(needs: Needs) -> dict[Reading, list[Reading]]:
    return {
        reading: [origin for feed in feeds for origin in feed.origins if origin in needs]
        for reading, feeds in needs.items()
    }


def find_loops(needs: Needs) -> list[list[Reading]]:
    graph = _graph(needs)
    return [c for c in cycles_in_order(graph) if len(c) > 1 or c[0] in graph[c[0]]]


class Settler:
    """Writes the operations that bring the outputs in `needs` up to date."""

    def __init__(
        self, assembler: Assembler, needs: Needs, loops: list[ops.Loop], at_start: bool = False
    ) -> None:
        self._assembler, self._needs, self._at_start = assembler, needs, at_start
        self._graph = _graph(needs)
        self.operations: list[ops.Operation] = []
        self.already_set: set[Feed] = set()
        self.in_loops: set[Reading] = set()
        for level in self._levels():
            plain = []
            for cycle in level:
                if len(cycle) > 1 or cycle[0] in self._graph[cycle[0]]:
                    self.in_loops.update(cycle)
                    self.operations.append(ops.Solve(len(loops)))
                    loops.append(self._loop(cycle))
                else:
                    plain += cycle
            self.operations += self._update(plain, self.already_set)

    def _levels(self) -> Iterable[list[list[Reading]]]:
        """Outputs that need only earlier levels, so that each member is called once a level."""
        depth: dict[Reading, int] = {}
        levels: dict[int, list[list[Reading]]] = {}
        for cycle in cycles_in_order(self._graph):
            needed = (depth.get(other, -1) for node in cycle for other in self._graph[node])
            level = 1 + max(needed, default=-1)
            depth.update(dict.fromkeys(cycle, level))
            levels.setdefault(level, []).append(cycle)
        return (levels[level] for level in sorted(levels))

    def _loop(self, cycle: list[Reading]) -> ops.Loop:
        # By name, so that the order of the members changes no rounding.
        labels, members = self._assembler.wiring.labels, set(cycle)
        cycle = sorted(cycle, key=lambda reading: labels[reading.slots[0]])
        inside = {node: [n for n in self._graph[node] if n in members] for node in cycle}
        order = next(post_order(inside, cycle))
        place = {node: number for number, node in enumerate(order)}
        # Only what is used before it is computed has to be guessed.
        torn = {n: None for node in order for n in inside[node] if place[n] >= place[node]}
        evaluate = self._assembler.add(*(self._update([node], set()) for node in order))
        return ops.Loop(slots_of(torn), evaluate)

    def _update(self, readings: list[Reading], already_set: set[Feed]) -> Operations:
        assembler, roles = self._assembler, self._assembler.wiring.roles
        corrected: dict[int, list[Reading]] = {}
        direct = []
        for reading in readings:
            if roles[reading.member].settling is Settling.DERIVATIVE and not self._at_start:
                corrected.setdefault(reading.member, []).append(reading)
            else:
                direct.append(reading)
        feeds = [feed for feed in self._needed(readings) if feed not in already_set]
        yield from assembler.sum(feeds, Plane.VALUE, Plane.VALUE)
        yield from assembler.set((f for f in feeds if f.member not in corrected), Plane.VALUE)
        yield from assembler.get(direct)
        for member, outputs in corrected.items():
            inputs = [
                feed
                for feed in self._needed(outputs)
                if feed.variable.is_continuous and feed.variable.type == "Float64"
            ]
            yield ops.Correct(
                member,
                *(references_of(outputs), slots_of(outputs)),
                *(references_of(inputs), slots_of(inputs)),
            )
        already_set.update(feeds)

    def _needed(self, readings: list[Reading]) -> list[Feed]:
        return list(dict.fromkeys(feed for reading in readings for feed in self._needs[reading]))
