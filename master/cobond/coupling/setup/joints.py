"""Connected model-exchange FMUs that one solver integrates together, as one system.

They stay members like any other. The master still initialises them, iterates their events and reads
their signals, but within a step the solver passes their continuous signals on, with no prediction.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count
from typing import TYPE_CHECKING

from cobond.coupling.parts import Parts
from cobond.coupling.schemes import Jacobi
from cobond.coupling.setup.assembler import references_of
from cobond.coupling.setup.strategy import Strategy
from cobond.coupling.setup.wiring import WiredInput, WiredOutput, Wiring, slots_of
from cobond.messages import listed
from cobond.system import Settings
from cobond_fmus.graphs import cycles_in_order

if TYPE_CHECKING:
    from cobond.importer.adapter.solver import CompiledSolver


@dataclass(frozen=True)
class Joint:
    members: tuple[int, ...]
    levels: dict[WiredInput, int]
    """The inputs that the solver sets. Each depends directly only on those of lower levels."""

    def solver(self, wiring: Wiring) -> CompiledSolver:
        """Each level takes one call a member to read, and one to set."""
        from cobond.importer.adapter.solver import CompiledSolver, Transfer

        transfers, numbers = [], count()
        element_of: dict[int, int] = {}
        for level in sorted(set(self.levels.values())):
            inputs = [input for input in self.levels if self.levels[input] == level]
            unread = (o for i in inputs for o in i.origins if o.slots[0] not in element_of)
            for items in (list(dict.fromkeys(unread)), inputs):
                for member in dict.fromkeys(item.member for item in items):
                    own = [item for item in items if item.member == member]
                    sums = tuple(
                        (offset, tuple((element_of[slot], gain) for slot, gain in terms))
                        for item in own
                        for offset, terms in (item.sums if isinstance(item, WiredInput) else ())
                    )
                    element_of.update(zip(slots_of(own), numbers, strict=False))
                    sizes, name = tuple(len(item.slots) for item in own), wiring.roles[member].name
                    transfers.append(Transfer(name, references_of(own), sizes, sums))
        return CompiledSolver(transfers)


def _is_smooth(wiring: Wiring, item: WiredInput | WiredOutput) -> bool:
    role, variable = wiring.roles[item.member], item.variable
    is_real = variable.is_continuous and variable.type == "Float64" and bool(item.slots)
    return is_real and role.is_compiled and role.period is None


def _levels(wiring: Wiring) -> dict[WiredInput, int]:
    """Of the inputs that a solver can set. Those in algebraic loops are left to the master."""
    unknown = {*wiring.sources, *wiring.held.values()}
    inputs = {
        input: None
        for input in wiring.all_inputs()
        if input.origins
        and _is_smooth(wiring, input)
        and all(_is_smooth(wiring, origin) for origin in input.origins)
        and not any(slot in unknown for _, terms in input.sums for slot, _ in terms)
    }
    needs = {
        input: [each for origin in input.origins for each in wiring.needs(origin) if each in inputs]
        for input in inputs
    }
    levels: dict[WiredInput, int] = {}
    for input, *others in cycles_in_order(needs):
        if not others and input not in needs[input]:
            levels[input] = 1 + max((levels.get(each, -1) for each in needs[input]), default=-1)
    return levels


def find_joints(wiring: Wiring, settings: Settings, parts: Parts) -> Iterator[Joint]:
    """There are none where the user has chosen how to couple the FMUs."""
    is_free = settings.scheme == "auto" and settings.degree is None and settings.step is None
    if not is_free or replace(parts, observers=()) != Parts():
        return
    levels = _levels(wiring)
    neighbours: dict[int, list[int]] = {}
    for input in levels:
        for origin in input.origins:
            neighbours.setdefault(input.member, []).append(origin.member)
            neighbours.setdefault(origin.member, []).append(input.member)
    for members in cycles_in_order(neighbours):
        inputs = (input for member in sorted(members) for input in wiring.inputs[member].values())
        yield Joint(
            tuple(sorted(members)), {each: levels[each] for each in inputs if each in levels}
        )


def with_joints(strategy: Strategy, wiring: Wiring, joints: Sequence[Joint]) -> Strategy:
    """The first of a joint's members to step needs the inputs of all, so they share its stage."""
    if not joints:
        return strategy
    stage_of = {member: number for number, stage in enumerate(strategy.stages) for member in stage}
    for joint in joints:
        stage_of.update(dict.fromkeys(joint.members, min(map(stage_of.__getitem__, joint.members))))
    stages = tuple(
        tuple(sorted(member for member in stage_of if stage_of[member] == number))
        for number in sorted(set(stage_of.values()))
    )
    together = "; ".join(
        f"one solver integrates {listed(wiring.roles[m].name for m in joint.members)} together"
        for joint in joints
    )
    linked = (i for i in wiring.all_inputs() if i.origins and i.variable.is_continuous)
    if wiring.joined.issuperset(linked):
        return Strategy(Jacobi(), together, (tuple(sorted(stage_of)),), strategy.lags)
    return replace(strategy, stages=stages, reason=f"{together}; {strategy.reason}")
