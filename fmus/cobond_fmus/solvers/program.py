"""A model's generated source, made ready to run on floats and on dual numbers."""

from __future__ import annotations

import linecache
import math
from bisect import bisect_right
from typing import Any

import numpy as np

from . import Failure, duals
from .duals import Number, chain, plain
from .newton import find_root, with_slopes
from .splines import spline, spline_on_duals

_ON_FLOATS: dict[str, Any] = {
    **{name: getattr(math, name) for name in duals.FUNCTIONS if hasattr(math, name)},
    "sign": lambda x: 1.0 if x > 0 else -1.0 if x < 0 else x,
    # Python's own would pass a NaN on only as the first argument.
    "min": lambda *numbers: math.nan if any(map(math.isnan, numbers)) else min(numbers),
    "max": lambda *numbers: math.nan if any(map(math.isnan, numbers)) else max(numbers),
    "plain": float,
    "spline": spline,
}


class Program:
    """`export/python/source.py` says what the source defines. A program holds no state."""

    def __init__(self, source: str, file_name: str) -> None:
        # Tracebacks then show the equation that failed, with or without a file.
        linecache.cache[file_name] = (len(source), None, source.splitlines(True), file_name)
        code = compile(source, file_name, "exec")
        shared = {"inf": math.inf, "nan": math.nan}
        self.fast = {**_ON_FLOATS, **shared, "lookup": self._lookup, "solve": self._solve}
        self.dual: dict[str, Any] = {
            **duals.FUNCTIONS,
            **shared,
            "lookup": self._lookup_dual,
            "spline": spline_on_duals,
            "solve": self._solve_dual,
        }
        exec(code, self.fast)
        exec(code, self.dual)
        self._tables = self.fast["TABLES"]
        self._blocks = self.fast["IMPLICIT"]

    def _lookup_slope(self, table: float, x: Number) -> float:
        xs, ys = self._tables[int(table)]
        row = bisect_right(xs, plain(x))
        if not 0 < row < len(xs):
            return 0.0
        return float((ys[row] - ys[row - 1]) / (xs[row] - xs[row - 1]))

    def _lookup(self, table: float, x: float) -> float:
        if math.isnan(x):
            return x
        xs, ys = self._tables[int(table)]
        row = max(bisect_right(xs, x) - 1, 0)
        slope = self._lookup_slope(table, x)
        return float(ys[row] + slope * (x - xs[row]) if slope else ys[row])

    def _lookup_dual(self, table: float, x: Number) -> Number:
        return chain(np.float64(self._lookup(table, plain(x))), (self._lookup_slope(table, x), x))

    def _solve(self, block: int, roots: list[list[float]], *arguments: float) -> list[float]:
        names, guess = self._blocks[block]
        root = find_root(self.dual[f"residual_{block}"], arguments, roots[block], guess)
        if root is None:
            last = ", ".join(f"{value:.6g}" for value in roots[block])
            raise Failure(
                f"No solution was found for {', '.join(names)}, last {last}. "
                "Check that their equations have one at this point."
            )
        roots[block] = root
        return root

    def _solve_dual(self, block: int, roots: list[list[float]], *arguments: Number) -> list[Number]:
        try:
            root = self._solve(block, roots, *map(plain, arguments))
        except Failure:
            return [np.float64(math.nan)] * len(roots[block])
        return with_slopes(self.dual[f"residual_{block}"], root, arguments)
