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
    equation_of: dict[int, int] = {}
    surplus: set[int] = set()
    for equation in range(len(equations)):
        surplus |= _augment(equation, uses, equation_of)
    missing = _undetermined(len(unknowns), uses, equation_of)
    if not surplus and not missing:
        return [equation_of[unknown] for unknown in range(len(unknowns))]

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
        free = len(unknowns) - len(equation_of)
        faults.append(
            f"no equation gives {names}"
            if free == len(missing)
            else f"there are too few equations for {names}"
        )
    raise ModelError(", and ".join(faults))


def _augment(start: int, uses: Sequence[Sequence[int]], equation_of: dict[int, int]) -> set[int]:
    """Match `start` by an augmenting path. If there is none, return the surplus equations."""
    reached_by: dict[int, tuple[int, int] | None] = {start: None}
    queue = [start]
    for equation in queue:
        for unknown in uses[equation]:
            if unknown not in equation_of:
                step: tuple[int, int] | None = (equation, unknown)
                while step:
                    equation_of[step[1]] = step[0]
                    step = reached_by[step[0]]
                return set()
            if equation_of[unknown] not in reached_by:
                reached_by[equation_of[unknown]] = (equation, unknown)
                queue.append(equation_of[unknown])
    return set(queue)


def _undetermined(
    count: int, uses: Sequence[Sequence[int]], equation_of: dict[int, int]
) -> set[int]:
    """The unknowns without an equation, and those that could have been left without instead."""
    found = set(range(count)) - set(equation_of)
    while more := {
        u for u, e in equation_of.items() if u not in found and found.intersection(uses[e])
    }:
        found |= more
    return found


def sort_blocks(needs: Sequence[Sequence[int]]) -> list[list[int]]:
    """The strongly connected components, each after all that it needs."""
    return [sorted(group) for group in cycles_in_order(dict(enumerate(needs)))]
