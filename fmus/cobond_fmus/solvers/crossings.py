"""Event location: the first zero crossing in a solver's step, even one that is soon reversed."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

from scipy.optimize import brentq

EventIndicators: TypeAlias = Callable[[float], list[float]]
"""The event indicators at a time: each positive until its switch flips, and never zero."""

NODES = (0.309, 0.637)
"""Where a span is sampled: unevenly, so that no symmetry or period hides a crossing."""
_SAFETY = 8.0
"""An indicator is assumed to deviate from its chord by at most this many times what is sampled."""
_MAX_SPLITS = 150
"""After this many subdivisions of a step, a shorter step is cheaper than more of them."""


class Scan(NamedTuple):
    time: float
    """No switch flips before it."""
    flips: bool
    is_kink: bool = False
    """Whether the step ends there on a kink, which is no event."""
    must_repeat: bool = False
    """Whether so much of the step lay beyond a kink that its interpolant cannot be trusted."""


def first_crossing(
    indicators: EventIndicators, start: float, end: float, resolution: float
) -> Scan:
    """Stops short of `end` at a flip, or where the indicators vary too fast for the step."""
    time, first = start, indicators(start)
    pending = [(end, indicators(end))]
    splits = 0
    while pending:
        later, last = pending[-1]
        if splits >= _MAX_SPLITS and time - start > 1e-4 * (end - start):
            return Scan(time, False)
        if later - time > resolution and splits < 4 * _MAX_SPLITS:
            inner = [(t := time + node * (later - time), indicators(t)) for node in NODES]
            if not all(map(is_resolved, first, inner[0][1], inner[1][1], last)):
                pending += reversed(inner)
                splits += 1
                continue
        if flipped := [switch for switch, indicator in enumerate(last) if indicator < 0]:
            return Scan(min(_locate(indicators, n, time, later, resolution) for n in flipped), True)
        time, first = pending.pop()
    return Scan(end, False)


def is_resolved(first: float, second: float, third: float, last: float) -> bool:
    """Whether an indicator surely stays positive, or surely crosses zero just once."""
    change = last - first
    deviation = max(abs(second - first - NODES[0] * change), abs(third - first - NODES[1] * change))
    return (min(second, third, last) > 0 and _SAFETY * deviation <= (first + last) / 2) or (
        last < 0 and _SAFETY * deviation <= -change / 2
    )


def _locate(
    indicators: EventIndicators, switch: int, start: float, end: float, resolution: float
) -> float:
    """An instant just past the flip."""

    def indicator(time: float) -> float:
        return indicators(time)[switch]

    if indicator(start) < 0:
        return start
    time = float(brentq(indicator, start, end, xtol=resolution, maxiter=200, disp=False))
    while time < end and indicator(time) > 0:
        time += resolution
        resolution *= 2
    return min(time, end)
