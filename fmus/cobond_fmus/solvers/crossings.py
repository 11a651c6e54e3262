"""The first instant in a solver's step at which a switch flips, even if it flips back."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

from scipy.optimize import brentq

EventIndicators: TypeAlias = Callable[[float], list[float]]
"""For each switch, how far it is from flipping: positive until it does, and never zero."""

_SHARES = (0.309, 0.637)
"""Where a span is sampled: unevenly, so that no symmetry or period hides a crossing."""
_CAUTION = 8.0
"""How much further than its samples a margin is feared to stray from its chord."""
_PATIENCE = 150


class Scan(NamedTuple):
    time: float
    """No switch flips before it."""
    flips: bool


def first_crossing(
    event_indicators: EventIndicators, start: float, end: float, resolution: float
) -> Scan:
    """Stops short of `end` at a flip, or where the margins vary too fast for so long a step."""
    time, first = start, event_indicators(start)
    pending = [(end, event_indicators(end))]
    splits = 0
    while pending:
        later, last = pending[-1]
        if splits >= _PATIENCE and time - start > 1e-4 * (end - start):
            return Scan(time, False)
        if later - time > resolution and splits < 4 * _PATIENCE:
            inner = [(t := time + share * (later - time), event_indicators(t)) for share in _SHARES]
            if not all(map(_is_plain, first, inner[0][1], inner[1][1], last)):
                pending += reversed(inner)
                splits += 1
                continue
        if flipped := [switch for switch, margin in enumerate(last) if margin < 0]:
            return Scan(
                min(_locate(event_indicators, n, time, later, resolution) for n in flipped), True
            )
        time, first = pending.pop()
    return Scan(end, False)


def _is_plain(first: float, second: float, third: float, last: float) -> bool:
    """Whether a margin surely stays positive, or surely crosses zero just once."""
    change = last - first
    stray = max(abs(second - first - _SHARES[0] * change), abs(third - first - _SHARES[1] * change))
    return (min(second, third, last) > 0 and _CAUTION * stray <= (first + last) / 2) or (
        last < 0 and _CAUTION * stray <= -change / 2
    )


def _locate(
    event_indicators: EventIndicators, switch: int, start: float, end: float, resolution: float
) -> float:
    """An instant just past the flip."""

    def margin(time: float) -> float:
        return event_indicators(time)[switch]

    if margin(start) < 0:
        return start
    time = float(brentq(margin, start, end, xtol=resolution, maxiter=200, disp=False))
    while time < end and margin(time) > 0:
        time += resolution
        resolution *= 2
    return min(time, end)
