"""The history from which delayed signals are read, as in native/delays.c."""

from __future__ import annotations

import math
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any

from . import Failure, rounding

_NODES = (0.0, 0.25, 0.75, 1.0)
_TEST_NODE = 0.471
"""Off the middle, so that no symmetry hides an error."""
_MAX_SPLITS = 24
"""How often a step may be halved, to fit cubics to it."""
_START = itemgetter(0)


def _cubic(values: Sequence[float], a: float) -> float:
    return values[0] + sum(
        (value - values[0]) * math.prod((a - b) / (node - b) for b in _NODES if b != node)
        for node, value in zip(_NODES[1:], values[1:], strict=True)
    )


class History:
    """Each signal as a chain of cubics, and the jumps in it, which come out as time events."""

    least_jump = 0.1
    """The inputs jump a little at every communication point. Without an event, only a jump of this
    share of a signal's range comes out as one."""

    def __init__(self, count: int) -> None:
        self.before = [0.0] * count
        """What each delay gives until its signal comes."""
        self.delays: list[float] = []
        """In seconds. Empty until the run has begun."""
        self._rows: list[Any] = []
        """Each one's start and end, and each signal's values at the nodes."""
        self._jumps: list[list[float]] = [[] for _ in range(count)]
        """The times of those that have not come out yet."""
        self._passed = [-math.inf] * count
        self._ranges = [[0.0, 0.0]] * count

    def begin(self, time: float, delays: Sequence[float]) -> None:
        for delay in delays:
            if not 0 < delay < math.inf:
                raise Failure(f"A delay is {delay:g} s. Make it positive.")
        self.delays = list(delays)
        self._rows = [[-1e300, time, [[value] * 4 for value in self.before]]]
        self._ranges = [[value, value] for value in self.before]

    def values(self, time: float) -> list[float]:
        found = []
        for n, delay in enumerate(self.delays):
            then = max(time - delay, self._passed[n])
            row = bisect_right(self._rows, then, key=_START)
            if self._jumps[n]:
                row = min(row, bisect_left(self._rows, self._jumps[n][0], key=_START))
            start, end, signals = self._rows[max(row - 1, 0)]
            found.append(_cubic(signals[n], min(max((then - start) / (end - start), 0), 1)))
        return found or self.before

    def next_jump(self) -> float:
        pending = zip(self._jumps, self.delays, strict=False)
        return min((jumps[0] + delay for jumps, delay in pending if jumps), default=math.inf)

    def pass_jumps(self, now: float) -> bool:
        """Whether any was due."""
        is_due = self.next_jump() <= now
        for n, delay in enumerate(self.delays):
            while self._jumps[n] and self._jumps[n][0] + delay <= now:
                self._passed[n], *self._jumps[n] = self._jumps[n]
        return is_due

    def record(
        self,
        signals: Callable[[float], Sequence[float]],
        start: float,
        end: float,
        tolerance: float,
        is_event: bool,
    ) -> None:
        """Append a step, which `is_event` if it begins with one."""
        oldest = min([start - max(self.delays), *(jumps[0] for jumps in self._jumps if jumps)])
        if self._rows[old := len(self._rows) // 2][0] < oldest:
            del self._rows[:old]
        pending = [(start, end, 0)] * (end > start)
        while pending:
            a, b, splits = pending.pop()
            times = (a, *(a + node * (b - a) for node in _NODES[1:3]), b)
            values = list(map(list, zip(*map(signals, times), strict=True)))
            both = zip(self._ranges, values, strict=True)
            self._ranges = [[min(*old, *new), max(*old, *new)] for old, new in both]
            sizes = [max(high, -low) for low, high in self._ranges]
            # A signal that is all rounding would never fit, so the share of the step counts too.
            allowed = max(tolerance, 1e-12 * 2**splits)
            tests = zip(values, signals(a + _TEST_NODE * (b - a)), sizes, strict=True)
            misses = any(abs(_cubic(v, _TEST_NODE) - x) > allowed * size for v, x, size in tests)
            if misses and splits < _MAX_SPLITS and b - a > 2e3 * rounding(b):
                pending += [((a + b) / 2, b, splits + 1), (a, (a + b) / 2, splits + 1)]
                continue
            for n, (low, high) in enumerate(self._ranges):
                least = 0 if is_event and a == start else self.least_jump * (high - low)
                if abs(values[n][0] - self._rows[-1][2][n][3]) > least + tolerance * sizes[n]:
                    self._jumps[n] = [*self._jumps[n], a]
            self._rows.append([a, b, values])

    def saved(self) -> list[Any]:
        """No entry of these lists is ever changed in place."""
        lists = (self.before, self.delays, self._rows, self._jumps, self._passed, self._ranges)
        return list(map(list, lists))

    def restore(self, saved: Sequence[Any]) -> None:
        self.before, self.delays, self._rows, self._jumps, self._passed, self._ranges = map(
            list, saved
        )
