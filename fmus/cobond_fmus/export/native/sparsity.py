"""The order in which the stiff solver eliminates the states, and where that leaves entries."""

from __future__ import annotations

import heapq
from collections.abc import Collection, Sequence
from dataclasses import dataclass

_MOST_ENTRIES = 2_000_000
"""Each is a number in the FMU's source, which beyond this takes too long to compile."""


@dataclass(frozen=True)
class Pattern:
    """Where the LU factors of a matrix may differ from zero, if its pivots are on the diagonal."""

    order: list[int]
    """The rows, in the order of their elimination."""
    columns: list[list[int]]
    """For each row, the columns of its entries, in that order too."""


def factor_pattern(entries: Sequence[Collection[int]]) -> Pattern | None:
    """From the columns of each row's entries. None if the factors would be too large.

    The order is by minimum degree on the symmetric pattern (Tinney and Walker): the next row is
    one with the fewest neighbours left, and eliminating it joins these to each other. Of equals,
    the one that has waited longest goes first. So a chain is eliminated from both ends by turns,
    and the processor can work on both at once.
    """
    neighbours = [set(row) - {i} for i, row in enumerate(entries)]
    for i, row in enumerate(entries):
        for j in row:
            if j != i:
                neighbours[j].add(i)
    queue = sorted((len(others), 0, i) for i, others in enumerate(neighbours))
    position: dict[int, int] = {}
    columns: list[list[int]] = [[] for _ in entries]
    count = 0
    while queue:
        degree, _, i = heapq.heappop(queue)
        if i in position or degree != len(neighbours[i]):
            continue
        position[i] = len(position)
        count += 2 * degree + 1
        # The neighbours are about to be joined, which makes degree² entries more.
        if count + degree**2 > _MOST_ENTRIES:
            return None
        for j in neighbours[i]:
            columns[j].append(i)
            neighbours[j] |= neighbours[i]
            neighbours[j] -= {i, j}
            heapq.heappush(queue, (len(neighbours[j]), len(position), j))
    for i, later in enumerate(neighbours):
        columns[i] += [i, *sorted(later, key=position.__getitem__)]
    return Pattern(list(position), columns)
