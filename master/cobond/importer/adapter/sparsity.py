"""Where a solver's Jacobian may differ from zero, and how to measure it in few calls."""

from __future__ import annotations

import functools
from itertools import count
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cobond_fmus.export.native.sparsity import factor_pattern

Rows = tuple[frozenset[int], ...]
"""For each state, the states on which its derivative depends."""

_DENSE_SHARE = 0.25
"""With more of its entries than this, a matrix has factors that are all but full."""


class Sparsity(NamedTuple):
    """`order`, `rows` and `columns` are those of the native runtime's `CbPattern`."""

    order: NDArray[np.int32]
    rows: NDArray[np.int32]
    columns: NDArray[np.int32]
    is_fill: NDArray[np.int32]
    """For each entry: only the factors have it, and not the Jacobian."""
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
    pattern = factor_pattern(rows) if sum(map(len, rows)) < _DENSE_SHARE * n * n else None
    if pattern is None:
        each = np.arange(n, dtype=np.int32)
        spans = np.column_stack([n * each, n * each + each, n * each + n])
        return Sparsity(each, spans, np.tile(each, n), np.zeros(n * n, np.int32), each)
    bounds, first = [], 0
    for i, columns in enumerate(pattern.columns):
        bounds.append((first, first + columns.index(i), first := first + len(columns)))
    entries = [(j, j not in rows[i]) for i, columns in enumerate(pattern.columns) for j in columns]
    arrays = (pattern.order, bounds, *zip(*entries, strict=True), _colours(rows))
    return Sparsity(*(np.array(values, np.int32) for values in arrays))
