"""Kinks: where the argument of abs, sign, minimum, maximum or a table passes a knot.

A step ends at each, or it could span a whole pulse and show no error. That is no event.
"""

from __future__ import annotations

import math
import sys
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from .crossings import NODES, Scan, first_crossing, is_resolved

_BLUR = 16 * sys.float_info.epsilon
"""A timed kink that is this close, relative to the time, has been passed."""


@dataclass(frozen=True)
class Kinks:
    watched: Sequence[Sequence[float]]
    """The knots of each kink whose times the solver has to find."""
    timed: Sequence[Sequence[float]]
    """The knots of each kink whose argument is a straight line in time."""
    values: Callable[[float, Any], list[float]]
    """At a time and states: each argument, then the rates of the timed ones."""
    noise: Callable[[float, Any, Any, float], list[float]]
    """How far each argument can be moved by errors of a tolerance, in states of given sizes."""

    def next_time(self, time: float, y: Any) -> float:
        """When a timed kink next passes a knot."""
        values = self.values(time, y)[len(self.watched) :] if self.timed else []
        times = []
        for knots, z, rate in zip(self.timed, values, values[len(self.timed) :], strict=False):
            blur = _BLUR * (abs(rate * time) + abs(z))
            row = bisect_right(knots, z + blur) if rate > 0 else bisect_left(knots, z - blur) - 1
            if rate and 0 <= row < len(knots):
                times.append(time + (knots[row] - z) / rate)
        return min((later for later in times if later > time), default=math.inf)

    def first_passed(
        self,
        values: Callable[[float], list[float]],
        noise: Callable[[], list[float]],
        start: float,
        end: float,
        resolution: float,
    ) -> Scan | None:
        """Where a step, along which the arguments are `values`, first passes a knot.

        None if it stays so clear of all that it needs no search.
        """
        values = cache(values)
        times = [start, *(start + node * (end - start) for node in NODES), end]
        paths = list(zip(*map(values, times), strict=True))
        # Each knot next to an argument, with the side of it that the argument starts on.
        bounds = []
        for n, (knots, path) in enumerate(zip(self.watched, paths, strict=False)):
            row = bisect_right(knots, path[0])
            sides = [(row - 1, 1.0), (row, -1.0)]
            bounds += [(n, knots[r], side) for r, side in sides if 0 <= r < len(knots)]

        def margins(time: float) -> list[float]:
            return [_margin(side * (values(time)[n] - knot)) for n, knot, side in bounds]

        def is_clear() -> bool:
            ends_inside = min(margins(end), default=1.0) > 0
            return ends_inside and all(map(is_resolved, *map(margins, times)))

        if not is_clear():
            # An argument that rests on a knot crosses it at random, and that means nothing.
            sizes = noise()
            bounds = [b for b in bounds if max(paths[b[0]]) - min(paths[b[0]]) > 2 * sizes[b[0]]]
            if not is_clear():
                return first_crossing(margins, start, end, resolution)
        return None


def _margin(distance: float) -> float:
    return (distance or 1e-300) if math.isfinite(distance) else 1.0
