"""Which equation gives which unknown, and in what order.

SciPy has both algorithms, but importing it would double the time of a cold build. Neither
recurses, since an assembly may chain thousands of equations.
"""

from __future__ import annotations

from collections.abc import Sequence

from cobond_fmus.errors import ModelError
from cobond_fmus.graphs import cycles_in_order


def match(
    unknowns: Sequence[str], equations: Sequence[str], uses: Sequence[Sequence[int]]
) -> list[int]:
    """For each unknown, the equation that gives it. `uses` lists the unknowns in each equation."""
    giver: dict[int, int] = {}
    surplus: set[int] = set()
    for equation in range(len(equations)):
        surplus |= _augment(equation, uses, giver)
    missing = _undetermined(len(unknowns), uses, giver)
    if not surplus and not missing:
        return [giver[unknown] for unknown in range(len(unknowns))]

    faults = []
    if surplus:
        quoted = ", ".join(f"`{equations[index]}`" for index in sorted(surplus))
        contested = sorted({unknown for index in surplus for unknown in uses[index]})
        if contested:
            names = ", ".join(unknowns[index] for index in contested)
            faults.append(f"{quoted} are too many equations for {names}")
        else:
            faults.append(f"there is nothing left to solve for in {quoted}")
    if missing:
        names = ", ".join(unknowns[index] for index in sorted(missing))
        free = len(unknowns) - len(giver)
        faults.append(
            f"no equation gives {names}"
            if free == len(missing)
            else f"there are too few equations for {names}"
        )
    raise ModelError(", and ".join(faults))


def _augment(start: int, uses: Sequence[Sequence[int]], giver: dict[int, int]) -> set[int]:
    """Find `start` an unknown, moving others along. Failing that, return its rivals."""
    reached_by: dict[int, tuple[int, int] | None] = {start: None}
    queue = [start]
    for equation in queue:
        for unknown in uses[equation]:
            if unknown not in giver:
                step: tuple[int, int] | None = (equation, unknown)
                while step:
                    giver[step[1]] = step[0]
                    step = reached_by[step[0]]
                return set()
            if giver[unknown] not in reached_by:
                reached_by[giver[unknown]] = (equation, unknown)
                queue.append(giver[unknown])
    return set(queue)


def _undetermined(count: int, uses: Sequence[Sequence[int]], giver: dict[int, int]) -> set[int]:
    """The unknowns without an equation, and those that could have been left without instead."""
    found = set(range(count)) - set(giver)
    while more := {u for u, e in giver.items() if u not in found and found.intersection(uses[e])}:
        found |= more
    return found


def sort_blocks(needs: Sequence[Sequence[int]]) -> list[list[int]]:
    """Groups of nodes that need each other, each after all that it needs."""
    return [sorted(group) for group in cycles_in_order(dict(enumerate(needs)))]
