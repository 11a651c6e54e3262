"""Where a solver's Jacobian may differ from zero, and how to measure it in few calls."""

from __future__ import annotations

import functools
from itertools import count
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Rows = tuple[frozenset[int], ...]
"""For each state, the states on which its derivative depends."""

_DENSE_SHARE = 0.25
"""With more of its entries than this, a matrix has factors that are all but full."""


class Sparsity(NamedTuple):
    slopes: NDArray[np.int32]
    """Rows of the native runtime's `CbSlopes`."""
    colours: NDArray[np.int32]
    """For each state. Those of one colour share no row, so one call finds all their columns."""


def _colours(rows: Rows) -> list[int]:
    """Greedily (Curtis, Powell and Reid)."""
    rows_of: list[list[int]] = [[] for _ in rows]
    for i, row in enumerate(rows):
        for j in row:
            rows_of[j].append(i)
    taken: list[set[int]] = [set() for _ in rows]
    colours = []
    for own in rows_of:
        excluded = set().union(*(taken[i] for i in own))
        colours.append(next(colour for colour in count() if colour not in excluded))
        for i in own:
            taken[i].add(colours[-1])
    return colours


@functools.lru_cache(maxsize=8)
def sparsity_of(rows: Rows) -> Sparsity:
    n = len(rows)
    if sum(map(len, rows)) < _DENSE_SHARE * n * n:
        slopes = [(1, i, 0, j, 0) for i, row in enumerate(rows) for j in sorted(row)]
        colours = _colours(rows)
    else:
        slopes, colours = [(n, i, 0, 0, 1) for i in range(n)], list(range(n))
    return Sparsity(np.array(slopes, np.int32), np.array(colours, np.int32))
