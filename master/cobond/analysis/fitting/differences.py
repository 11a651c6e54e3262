"""The simulated values as a function of the coordinates, and its slopes by differences.

Step control makes that function rough, by up to the tolerance. So each difference is sized by its
effect and not by its parameter: it moves the signals by the square root of the tolerance, which is
far above the roughness, and far below their range.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from cobond.analysis.fitting.runs import Runs
from cobond.analysis.fitting.unknowns import Unknown
from cobond.errors import SimulationError
from cobond.results.rows import Array

_FIRST_STEP, _LONGEST_STEP = 3e-3, 0.1
_MOST_EFFECT = 0.02
_MISFIT = 10
"""A difference is taken again if its effect is this many times too large or too small."""


class Model:
    def __init__(self, runs: Runs, unknowns: Sequence[Unknown], ranges: Array) -> None:
        """`ranges` has that of its signal for each measured value."""
        self.runs, self.unknowns, self._ranges = runs, unknowns, ranges
        self.low = np.array([each.coordinate(each.low) for each in unknowns])
        self.high = np.array([each.coordinate(each.high) for each in unknowns])
        longest = [_LONGEST_STEP if each.has_scale else 1e9 for each in unknowns]
        self._longest = np.minimum(longest, (self.high - self.low) / 8)
        self._steps = np.minimum(_FIRST_STEP, self._longest)
        self._known: dict[tuple[float, bytes], Array | None] = {}
        """The newest runs, by their tolerance and point."""

    def settings(self, x: Array) -> dict[str, float | str]:
        pairs = zip(self.unknowns, x.tolist(), strict=True)
        return {each.name: each.written(each.value(coordinate)) for each, coordinate in pairs}

    def at(self, *points: Array) -> list[Array | None]:
        """None for a point out of bounds, or where a run fails."""
        keys = [(self.runs.tolerance, x.tobytes()) for x in points]
        new = {
            key: self.settings(x)
            for key, x in zip(keys, points, strict=True)
            if key not in self._known and (self.low <= x).all() and (x <= self.high).all()
        }
        self._known.update(zip(new, self.runs(list(new.values())), strict=True))
        found = [self._known.get(key) for key in keys]
        for key in list(self._known)[: -4 * len(self.unknowns) - 8]:
            del self._known[key]
        return found

    def known(self, x: Array) -> Array:
        """At a point that has been run with success."""
        if (found := self.at(x)[0]) is None:
            raise SimulationError(f"a run that had finished fails now: {self.runs.failures[-1]}")
        return found

    def tighten(self, x: Array, factor: float) -> bool:
        """Divide the tolerance of the runs, unless that at `x` then fails."""
        before = self.runs.tolerance
        self.runs.tolerance = before / factor
        if self.at(x)[0] is None:
            self.runs.tolerance = before
        return self.runs.tolerance != before

    @property
    def has_weak_effects(self) -> bool:
        return bool((self._steps >= self._longest).any())

    def _columns(self, x: Array, steps: Array, is_central: bool) -> Array:
        """One-sided where the other side cannot be run, and zero where neither can."""
        here, moves = self.known(x), np.diag(steps)
        above = self.at(*(x + moves))
        needed = [n for n, found in enumerate(above) if is_central or found is None]
        below = dict(zip(needed, self.at(*(x - moves[needed])), strict=True))
        columns = []
        for n, (high, step) in enumerate(zip(above, steps, strict=True)):
            low = below.get(n)
            width = step * max((high is not None) + (low is not None), 1)
            columns.append(
                ((here if high is None else high) - (here if low is None else low)) / width
            )
        return np.column_stack(columns)

    def slopes(self, x: Array) -> Array:
        wanted = min(math.sqrt(self.runs.tolerance), _MOST_EFFECT)
        for _ in range(6):
            slopes = self._columns(x, self._steps, is_central=False)
            effects = abs(slopes / self._ranges[:, None]).max(axis=0) * self._steps
            best = self._steps * np.clip(wanted / np.maximum(effects, 1e-300), 1e-3, 1e3)
            best = np.clip(best, 1e-12 * np.maximum(abs(x), 1), self._longest)
            is_off = abs(np.log(best / self._steps)) > math.log(_MISFIT)
            if not is_off.any():
                break
            self._steps = np.where(is_off, best, self._steps)
        return slopes

    def central_slopes(self, x: Array, factor: float = 1.0) -> Array:
        return self._columns(x, factor * self._steps, is_central=True)
