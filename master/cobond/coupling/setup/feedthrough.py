"""Settling outputs that depend directly on inputs: in dependency order, and loops by iteration."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from cobond.coupling.setup.assembler import Assembler, Operations, references_of
from cobond.coupling.setup.capabilities import FeedThrough
from cobond.coupling.setup.wiring import WiredInput, WiredOutput, slots_of
from cobond.engine import plan as ops
from cobond.engine.memory import Buffer
from cobond_fmus.graphs import cycles_in_order, post_order

Needs = Mapping[WiredOutput, Sequence[WiredInput]]


def _graph(needs: Needs) -> dict[WiredOutput, list[WiredOutput]]:
    return {
        output: [origin for input in inputs for origin in input.origins if origin in needs]
        for output, inputs in needs.items()
    }


def find_loops(needs: Needs) -> list[list[WiredOutput]]:
    graph = _graph(needs)
    return [c for c in cycles_in_order(graph) if len(c) > 1 or c[0] in graph[c[0]]]


class FeedthroughOrder:
    """Writes the operations that bring the outputs in `needs` up to date."""

    def __init__(
        self, assembler: Assembler, needs: Needs, loops: list[ops.Loop], at_start: bool = False
    ) -> None:
        self._assembler, self._needs, self._at_start = assembler, needs, at_start
        self._graph = _graph(needs)
        self.operations: list[ops.Operation] = []
        self.already_set: set[WiredInput] = set()
        self.in_loops: set[WiredOutput] = set()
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

    def _levels(self) -> Iterable[list[list[WiredOutput]]]:
        """Outputs that need only earlier levels, so that each member is called once a level."""
        depth: dict[WiredOutput, int] = {}
        levels: dict[int, list[list[WiredOutput]]] = {}
        for cycle in cycles_in_order(self._graph):
            needed = (depth.get(other, -1) for node in cycle for other in self._graph[node])
            level = 1 + max(needed, default=-1)
            depth.update(dict.fromkeys(cycle, level))
            levels.setdefault(level, []).append(cycle)
        return (levels[level] for level in sorted(levels))

    def _loop(self, cycle: list[WiredOutput]) -> ops.Loop:
        # By name, so that the order of the members changes no rounding.
        labels, members = self._assembler.wiring.labels, set(cycle)
        cycle = sorted(cycle, key=lambda output: labels[output.slots[0]])
        inside = {node: [n for n in self._graph[node] if n in members] for node in cycle}
        order = next(post_order(inside, cycle))
        place = {node: number for number, node in enumerate(order)}
        # Only what is used before it is computed has to be guessed.
        torn = {n: None for node in order for n in inside[node] if place[n] >= place[node]}
        first = len(self._assembler.operations)
        each = tuple((n.slots, self._assembler.add(self._update([n], set()))) for n in order)
        return ops.Loop(slots_of(torn), self._assembler.since(first), each)

    def _update(self, outputs: list[WiredOutput], already_set: set[WiredInput]) -> Operations:
        assembler, roles = self._assembler, self._assembler.wiring.roles
        corrected: dict[int, list[WiredOutput]] = {}
        direct = []
        for output in outputs:
            if roles[output.member].feed_through is FeedThrough.DERIVATIVE and not self._at_start:
                corrected.setdefault(output.member, []).append(output)
            else:
                direct.append(output)
        inputs = [input for input in self._needed(outputs) if input not in already_set]
        yield from assembler.sum(inputs, Buffer.VALUE, Buffer.VALUE)
        yield from assembler.set((f for f in inputs if f.member not in corrected), Buffer.VALUE)
        yield from assembler.get(direct)
        for member, unknowns in corrected.items():
            knowns = [
                input
                for input in self._needed(unknowns)
                if input.variable.is_continuous and input.variable.type == "Float64"
            ]
            yield ops.CorrectOutputs(
                member,
                *(references_of(unknowns), slots_of(unknowns)),
                *(references_of(knowns), slots_of(knowns)),
            )
        already_set.update(inputs)

    def _needed(self, outputs: list[WiredOutput]) -> list[WiredInput]:
        return list(dict.fromkeys(input for output in outputs for input in self._needs[output]))
