"""The instants at which a formula or a table jumps or bends."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import lru_cache
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from cobond.coupling.intervals import enclose, grain
from cobond.coupling.sources import OPERATIONS, Breakpoint, Formula, Table

_BRANCHING = frozenset(
    ("less", "less_equal", "equal", "and", "or", "not", "where", "min", "max", "abs", "sign")
) | {"floor", "modulo", "atan2", "tan", "asin", "acos"}

_MAX_BLUR = 1e-11
"""How far rounding may be taken to have moved a breakpoint, as a share of its time or of 1 s."""
_SHORTEST = 1e-30
"""Floats crowd around zero; a span this short counts as an instant."""
_PATIENCE = 1000
"""Spans tried in vain before the search coarsens."""


def next_breakpoint(source: Formula | Table, after: float, until: float) -> Breakpoint | None:
    """The first breakpoint with `after < time <= until`, both being finite."""
    if isinstance(source, Table):
        found = _of_table(source, after)
    else:
        found = _of_formula(source, after, until)
    for point in found:
        if point.time > after:
            return point if point.time <= until else None
    return None


def _roundest(time: float, blur: float) -> float:
    """The number with the fewest digits that rounding could have turned into `time`."""
    if abs(time) <= blur:
        return 0.0
    for digits in range(14):
        rounded = float(f"{time:.{digits}e}")
        if abs(rounded - time) <= blur:
            return rounded
    return time


@lru_cache(maxsize=256)
def _searchable(formula: Formula) -> Formula | None:
    """The formula with `sqrt(x ** 2)` as `abs(x)`, or None if nothing in it can branch."""
    code: list[tuple[str, float]] = []
    for instruction in formula.code:
        code.append(instruction)
        if code[-3:] == [("number", 2), ("power", 0), ("sqrt", 0)]:
            code[-3:] = [("abs", 0)]
    names = {name for name, _ in code}
    return Formula(formula.text, tuple(code)) if "time" in names and names & _BRANCHING else None


def _of_formula(source: Formula, after: float, until: float) -> Iterator[Breakpoint]:
    formula = _searchable(source)
    if formula is None:
        return
    # A change just outside the range may have its round time inside.
    margin = 2 * _MAX_BLUR * max(abs(after), 1.0)
    end = until + 2 * _MAX_BLUR * max(abs(until), 1.0)
    resume = -math.inf
    for before, later in _changes(
        formula, [(after + margin, end), (after - margin, after + margin)]
    ):
        if later <= resume:
            continue
        blur = max(min(4 * grain(formula, before), _MAX_BLUR * max(abs(before), 1.0)), _SHORTEST)
        time = _roundest(later, blur)
        resume = max(later, time) + blur
        before, later = min(before, time), max(later, time)
        # `sign` passes through zero, and rounding flickers: such changes are one breakpoint.
        if not enclose(formula, later, resume, ends_only=True).smooth:
            later = resume
        across = enclose(formula, before, later, ends_only=True)
        if across.smooth:
            continue
        slopes = [abs(enclose(formula, side, side).slope[0]) for side in (before, later)]
        drift = 4 * sum(filter(math.isfinite, slopes)) * (later - before + blur)
        jumps = not abs(across.last - across.first) <= drift + 4 * math.ulp(across.first)
        yield Breakpoint(time, before, later, jumps)


def _is_instant(start: float, end: float) -> bool:
    return end - start <= _SHORTEST or math.nextafter(start, end) == end


def _changes(formula: Formula, spans: list[tuple[float, float]]) -> Iterator[tuple[float, float]]:
    """Neighbouring times between which a branch changes, in order. `spans` has the first last."""
    reach = spans[0][1] - spans[-1][0]
    coarse, tried, cleared = 0.0, 0, 0.0
    while spans:
        start, end = spans.pop()
        tried += 1
        if tried % _PATIENCE == 0:
            # No bounds settle `sin(t)**2 + cos(t)**2 > 2 - 1`. Judging ever longer spans by their
            # ends bounds the work, and happens to no formula whose sides cross or keep apart.
            coarse = max(16 * coarse, 1e-12 * reach) if coarse < 1e-4 * reach else reach
        instant = _is_instant(start, end)
        if enclose(formula, start, end, instant or end - start <= coarse).smooth:
            cleared = end - start
        elif instant:
            yield start, end
        elif end - start <= 4 * max(cleared, _MAX_BLUR) and (cut := _cut(formula, start, end)):
            parts = ((cut[1], end), cut, (start, cut[0]))
            spans += [part for part in parts if part[0] < part[1]]
        else:
            middle = start + (end - start) / 2
            spans += [(middle, end), (start, middle)]


def _cut(formula: Formula, start: float, end: float) -> tuple[float, float] | None:
    """An instant at which some branch changes. Plain values find it far sooner than bounds do."""
    branches = _branches(formula, start)
    if branches == _branches(formula, end):
        return None
    while not _is_instant(start, end):
        middle = start + (end - start) / 2
        if _branches(formula, middle) == branches:
            start = middle
        else:
            end = middle
    return start, end


def _branches(formula: Formula, time: float) -> list[float]:
    stack: list[float] = []
    branches: list[float] = []
    for name, argument in formula.code:
        if name in ("number", "time"):
            stack.append(time if name == "time" else argument)
            continue
        count, function = OPERATIONS[name]
        try:
            result = function(*stack[-count:])
            if name in ("less", "less_equal", "floor", "sign"):
                branches.append(result)
            elif name in ("min", "max"):
                branches.append(stack[-2] < stack[-1])
            elif name == "abs":
                branches.append(stack[-1] < 0)
            elif name == "modulo":
                branches.append(math.floor(stack[-2] / stack[-1]))
        except (ArithmeticError, ValueError):
            result = math.nan
        stack[-count:] = [result]
    return branches


_KNOTS: WeakKeyDictionary[Table, tuple[NDArray[np.float64], NDArray[np.bool_]]] = (
    WeakKeyDictionary()
)


def _knots(table: Table) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """The times at which a table changes course, and whether it jumps at each."""
    is_new = np.diff(table.times) > 0
    times = table.times[np.append(True, is_new)]
    leaving = table.values[np.append(is_new, True)]
    arriving = table.values[np.append(True, is_new)]
    slopes = doubts = np.zeros(len(times) - 1)
    if table.held:
        arriving = np.append(arriving[0], leaving[:-1])
    else:
        widths = np.diff(times)
        slopes = (arriving[1:] - leaving[:-1]) / widths
        # Rows on one straight line differ in slope by the rounding of their numbers.
        sizes = abs(arriving[1:]) + abs(leaving[:-1])
        sizes += abs(slopes) * (abs(times[1:]) + abs(times[:-1]))
        doubts = np.finfo(float).eps * sizes / widths
    if table.repeats:
        times, leaving, arriving = times[:-1], leaving[:-1], np.roll(arriving[1:], 1)
        bends = abs(slopes - np.roll(slopes, 1)) > doubts + np.roll(doubts, 1)
    else:
        slopes, doubts = np.pad(slopes, 1), np.pad(doubts, 1)
        bends = abs(np.diff(slopes)) > doubts[1:] + doubts[:-1]
    jumps = leaving != arriving
    return times[jumps | bends], jumps[jumps | bends]


def _of_table(table: Table, after: float) -> Iterator[Breakpoint]:
    if table not in _KNOTS:
        _KNOTS[table] = _knots(table)
    times, jumps = _KNOTS[table]
    if not table.repeats:
        row = int(times.searchsorted(after, side="right"))
        if row < len(times):
            time = float(times[row])
            yield Breakpoint(time, math.nextafter(time, -math.inf), time, bool(jumps[row]))
        return
    first, last = float(table.times[0]), float(table.times[-1])
    period = last - first
    turn = math.floor((after - first) / period)
    # From one knot earlier, whose round time may lie after `after`.
    count = turn * len(times) + int(times.searchsorted(after - turn * period, side="right")) - 1
    while len(times):
        turn, row = divmod(count, len(times))
        time = float(times[row]) + turn * period
        blur = 4 * math.ulp(max(abs(time), abs(first), abs(last)))
        yield Breakpoint(_roundest(time, blur), time - blur, time + blur, bool(jumps[row]))
        count += 1
