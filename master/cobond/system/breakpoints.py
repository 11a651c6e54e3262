"""The instants at which a formula or a table jumps or bends."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import lru_cache
from typing import TypeAlias
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from cobond.system.branches import SHORTEST_SPAN, Branches, is_instant
from cobond.system.intervals import Enclosure, Interval, enclose, resolution_and_slope
from cobond.system.sources import Breakpoint, Formula, Table

_BRANCHING = frozenset(
    ("less", "less_equal", "equal", "and", "or", "not", "where", "min", "max", "abs", "sign")
) | {"floor", "modulo", "atan2", "tan", "asin", "acos"}

_MAX_ROUNDING = 1e-11
"""How far rounding may be taken to have moved a breakpoint, as a share of its time or of 1 s."""
_SPANS_PER_COARSENING = 1000
"""After each this many spans, the search gives up on short ones, so that it always ends."""
_MAX_GUESSES = 8
"""Cheap guesses from sampled values, before the search falls back to bisecting on bounds."""


def next_breakpoint(
    source: Formula | Table, after: float | Breakpoint, until: float, jumps_only: bool = False
) -> Breakpoint | None:
    """The first breakpoint with `after < time <= until`, both being finite.

    Pass the previous breakpoint as `after`, not its time, to avoid searching for it again.
    """
    time = after.time if isinstance(after, Breakpoint) else after
    if isinstance(source, Table):
        found = _of_table(source, time, jumps_only)
    elif search := _search_of(source):
        # A change just outside the range may be rounded to a time inside it.
        start = after.until if isinstance(after, Breakpoint) else time - 2 * _max_rounding(time)
        found = search.breakpoints(start, until + 2 * _max_rounding(until))
    else:
        return None
    for point in found:
        if point.time > until:
            break
        if point.time > time and (point.jumps or not jumps_only):
            return point
    return None


def _max_rounding(time: float) -> float:
    return _MAX_ROUNDING * max(abs(time), 1.0)


def _shortest_decimal(time: float, rounding: float) -> float:
    """The number with the fewest digits that rounding could have turned into `time`."""
    if abs(time) <= rounding:
        return 0.0
    for digits in range(14):
        rounded = float(f"{time:.{digits}e}")
        if abs(rounded - time) <= rounding:
            return rounded
    return time


@lru_cache(maxsize=256)
def _search_of(formula: Formula) -> _Search | None:
    """None if the formula cannot branch. `sqrt(x ** 2)` is read as `abs(x)`, which has a kink."""
    code: list[tuple[str, float]] = []
    for instruction in formula.code:
        code.append(instruction)
        if code[-3:] == [("number", 2), ("power", 0), ("sqrt", 0)]:
            code[-3:] = [("abs", 0)]
    names = {name for name, _ in code}
    is_searched = "time" in names and names & _BRANCHING
    return _Search(Formula(formula.text, tuple(code))) if is_searched else None


class _Search:
    """Sampled values guess where a breakpoint is; interval bounds prove where there is none."""

    def __init__(self, formula: Formula) -> None:
        self._formula, self._branches = formula, Branches(formula)

    def breakpoints(self, start: float, end: float) -> Iterator[Breakpoint]:
        formula, until = self._formula, -math.inf
        for before, later, across in self._changes(start, end):
            if later <= until:
                continue
            resolution, slope = resolution_and_slope(formula, before)
            rounding = max(min(4 * resolution, _max_rounding(before)), SHORTEST_SPAN)
            time = _shortest_decimal(later, rounding)
            instant, until = (before, later), max(later, time) + rounding
            before, later = min(before, time), max(later, time)
            # `sign` passes through zero, and rounding flickers: such changes are one breakpoint.
            if not (beyond := enclose(formula, later, until, True)).smooth:
                later, beyond = until, enclose(formula, until, until)
            if (before, later) != instant:
                across = enclose(formula, before, later, True)
            if across.smooth:
                continue
            slopes = (abs(slope), max(map(abs, beyond.slope)))
            drift = 4 * sum(filter(math.isfinite, slopes)) * (later - before + rounding)
            jumps = not abs(across.last - across.first) <= drift + 4 * math.ulp(across.first)
            yield Breakpoint(time, before, later, jumps, until)

    def _changes(self, first: float, last: float) -> Iterator[tuple[float, float, Enclosure]]:
        """Neighbouring times between which the formula is not smooth, in order."""
        spans, reach = [(first, last)] if first < last else [], last - first
        coarse, tried, cleared, guesses = 0.0, 0, 0.0, _MAX_GUESSES
        while spans:
            start, end = spans.pop()
            if guesses and not spans:
                change = self._branches.first_change(start, end)
                guesses = guesses - 1 if change else 0
                spans = _split(start, change, end) if change else [(start, end)]
                start, end = spans.pop()
            tried += 1
            if tried % _SPANS_PER_COARSENING == 0:
                # Bounds can never decide `sin(t)**2 + cos(t)**2 > 2 - 1`, so spans up to `coarse`
                # are judged by their ends alone. Only comparisons of equal sides get here.
                coarse = max(16 * coarse, 1e-12 * reach) if coarse < 1e-4 * reach else reach
            instant, is_narrow = (
                is_instant(start, end),
                end - start <= 4 * max(cleared, _MAX_ROUNDING),
            )
            bounds = enclose(self._formula, start, end, instant or end - start <= coarse)
            if bounds.smooth:
                cleared = end - start
            elif instant:
                yield start, end, bounds
            elif is_narrow and (change := self._branches.some_change(start, end)):
                spans += _split(start, change, end)
            else:
                middle = start + (end - start) / 2
                spans += [(middle, end), (start, middle)]


def _split(start: float, change: Interval, end: float) -> list[Interval]:
    """The spans before, of and after `change`, reversed to be popped from a stack."""
    return [part for part in ((change[1], end), change, (start, change[0])) if part[0] < part[1]]


_Knots: TypeAlias = tuple[NDArray[np.float64], NDArray[np.bool_]]
_KNOTS: WeakKeyDictionary[Table, dict[bool, _Knots]] = WeakKeyDictionary()


def _knots(table: Table) -> dict[bool, _Knots]:
    """A table's breakpoint times, and whether it jumps at each, for either `jumps_only`."""
    times, arriving, leaving = table.limits()
    slopes = errors = np.zeros(len(times) - 1)
    if table.held:
        arriving = np.append(arriving[0], leaving[:-1])
    else:
        widths = np.diff(times)
        slopes = (arriving[1:] - leaving[:-1]) / widths
        # Rows on one straight line differ in slope by the rounding of their numbers.
        sizes = abs(arriving[1:]) + abs(leaving[:-1])
        sizes += abs(slopes) * (abs(times[1:]) + abs(times[:-1]))
        errors = np.finfo(float).eps * sizes / widths
    if table.repeats:
        times, leaving, arriving = times[:-1], leaving[:-1], np.roll(arriving[1:], 1)
        bends = abs(slopes - np.roll(slopes, 1)) > errors + np.roll(errors, 1)
    else:
        slopes, errors = np.pad(slopes, 1), np.pad(errors, 1)
        bends = abs(np.diff(slopes)) > errors[1:] + errors[:-1]
    jumps = leaving != arriving
    return {False: (times[jumps | bends], jumps[jumps | bends]), True: (times[jumps], jumps[jumps])}


def _of_table(table: Table, after: float, jumps_only: bool) -> Iterator[Breakpoint]:
    if (knots := _KNOTS.get(table)) is None:
        knots = _KNOTS[table] = _knots(table)
    times, jumps = knots[jumps_only]
    if not table.repeats:
        row = int(times.searchsorted(after, side="right"))
        if row < len(times):
            time = float(times[row])
            yield Breakpoint(time, math.nextafter(time, -math.inf), time, bool(jumps[row]))
        return
    first, last = float(table.times[0]), float(table.times[-1])
    period = last - first
    turn = math.floor((after - first) / period)
    # From one knot earlier, whose rounded time may lie after `after`.
    count = turn * len(times) + int(times.searchsorted(after - turn * period, side="right")) - 1
    while len(times):
        turn, row = divmod(count, len(times))
        time = float(times[row]) + turn * period
        rounding = 4 * math.ulp(max(abs(time), abs(first), abs(last)))
        yield Breakpoint(
            _shortest_decimal(time, rounding), time - rounding, time + rounding, bool(jumps[row])
        )
        count += 1
