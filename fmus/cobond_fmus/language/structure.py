"""Which equation gives which unknown, and in what order.

SciPy has both algorithms, but importing it would double the time of a cold build. Neither
recurses, since an assembly may chain thousands of equations.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from cobond_fmus.errors import ModelError
from cobond_fmus.graphs import cycles_in_order


class Unbalanced(ModelError):
    """Some equations are too many, or some unknowns have too few."""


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
        texts = quoted([equations[index] for index in sorted(surplus)])
        contested = sorted({unknown for index in surplus for unknown in uses[index]})
        if contested:
            names = _some([unknowns[index] for index in contested])
            faults.append(f"{texts} are too many equations for {names}")
        else:
            faults.append(f"there is nothing left to solve for in {texts}")
    if missing:
        names = _some([unknowns[index] for index in sorted(missing)])
        free = len(unknowns) - len(equation_of)
        faults.append(
            f"no equation gives {names}"
            if free == len(missing)
            else f"there are too few equations for {names}"
        )
    raise Unbalanced(", and ".join(faults))


def _some(entries: Sequence[str], most: int = 10) -> str:
    more = f" and {len(entries) - most} more" if len(entries) > most else ""
    return ", ".join(entries[:most]) + more


def quoted(equations: Sequence[str]) -> str:
    return _some([f"`{text}`" for text in dict.fromkeys(equations)])


def choose_inputs(uses: Sequence[Sequence[int]], choices: Sequence[Sequence[int]]) -> list[int]:
    """One unknown of each choice to be given, the first where the equations can spare it."""
    equation_of: dict[int, int] = {}
    rows = list(uses)
    for equation in range(len(rows)):
        _augment(equation, rows, equation_of)
    for choice in choices:
        rows.append(choice[:1])
        if _augment(len(rows) - 1, rows, equation_of):
            rows[-1] = choice[1:]
            if _augment(len(rows) - 1, rows, equation_of):
                # An earlier choice may have to give way.
                rows[len(uses) :] = choices[: len(rows) - len(uses)]
                _augment(len(rows) - 1, rows, equation_of)
    chosen = {equation: unknown for unknown, equation in equation_of.items()}
    return [chosen.get(n, choice[0]) for n, choice in enumerate(choices, len(uses))]


def differentiations(
    orders: Sequence[Mapping[int, int]], lowest: Sequence[int]
) -> tuple[list[int], list[int]]:
    """How often to differentiate each equation, and each variable's highest derivative then.

    This is Pantelides' algorithm. `orders` gives the highest derivative of each variable in each
    equation. It ends only if equations and variables can be matched, their orders aside.
    """
    counts, highest = [0] * len(orders), list(lowest)
    readers: list[list[int]] = [[] for _ in highest]
    for equation, row in enumerate(orders):
        for variable in row:
            readers[variable].append(equation)

    def unknowns_in(n: int) -> list[int]:
        return [x for x, order in orders[n].items() if order + counts[n] == highest[x]]

    uses = list(map(unknowns_in, range(len(orders))))
    equation_of: dict[int, int] = {}
    for equation in range(len(orders)):
        while surplus := _augment(equation, uses, equation_of):
            contested = {variable for n in surplus for variable in uses[n]}
            for n in surplus:
                counts[n] += 1
            for variable in contested:
                highest[variable] += 1
            for n in surplus.union(*(readers[variable] for variable in contested)):
                uses[n] = unknowns_in(n)
    return counts, highest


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
