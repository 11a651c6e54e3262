"""Whether two curves differ in a row only because one of them jumps before the other."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cobond.coupling.outcome import Outcome
from cobond.results.rows import Array, release
from cobond.system import Member, System

_ROWS_PER_BLOCK = 2**16
_ABRUPT = 4.0
"""A jump is more than this many times the change from row to row beside it."""
_SMOOTH_GROWTH = 3.0
"""A parabola's change from row to row is at most this many times the larger of the next two."""
_LAST_SHARE = 0.01
"""A jump in this last share of the rows may be shifted past the end. An earlier one is missing."""
_NEAR = 0.1
"""In output intervals: two events this close to each other are taken for one and the same."""


@dataclass(frozen=True, eq=False)
class EventTimes:
    """What is known of the times at which the signals of a run or a reference can jump."""

    times: Array
    """In rising order."""
    complete_until: float = math.inf
    """Up to this time, no signal jumps at any other."""
    step: float = 0.0
    """A fixed communication step, by which a jump can follow the event that causes it."""

    def within(self, start: float, end: float) -> Array:
        return self.times[slice(*self.times.searchsorted((start, end), side="right"))]


UNKNOWN = EventTimes(np.empty(0), -math.inf)


def _hides_events(member: Member) -> bool:
    interface = member.fmu.co_simulation if member.interface == "co-simulation" else None
    reports = interface is None or interface.event_mode or member.fmu.extensions.event_time
    return member.step is not None or member.is_step_code or not reports


def events_of(system: System, outcome: Outcome) -> EventTimes:
    times = np.array(outcome.event_times, float)
    until = math.inf if len(times) == outcome.events else float(times[-1])
    is_hidden = any(map(_hides_events, system.members))
    return EventTimes(times, -math.inf if is_hidden else until, system.settings.step or 0.0)


class Curve(NamedTuple):
    times: Array
    values: Array
    events: EventTimes


class ShiftedJump(NamedTuple):
    first: int
    stop: int
    """The rows `first:stop` lie after the jump in one curve, and before it in the other."""
    shift: float
    """In seconds. Positive if the run is later than the reference."""
    unexplained: float = 0.0
    """The part of the curves' difference in these rows that the shift does not account for."""


def row_blocks(count: int, *read: Array, size: int = _ROWS_PER_BLOCK) -> Iterator[slice]:
    """So that no array in memory is as long as the run, not even those that are `read` from files.

    A search starts at a small `size`.
    """
    start = 0
    while start < count:
        for values in read if start >= _ROWS_PER_BLOCK else ():
            release(values)
        size = min(size, _ROWS_PER_BLOCK)
        yield slice(start, min(start + size, count))
        start, size = start + size, 4 * size


def shifted_jump(run: Curve, reference: Curve, row: int) -> ShiftedJump | None:
    """The jump on whose wrong side the row lies, if there is one."""
    if row == 0:
        return None
    return _between_events(run, reference, row) or _between_jumps(run, reference, row)


def _instant(times: Array, row: int) -> float:
    """A row's time, plus the rounding within which it still shows the values after an event."""
    start, end = float(times[0]), float(times[-1])
    return float(times[row]) + 1e-12 * (end - start) + 8 * math.ulp(max(abs(start), abs(end)))


def _event_shift(run: Curve, reference: Curve, row: int) -> float | None:
    """The shift of an event that one curve has just before the row, and the other just after."""
    times = run.times
    now, near = _instant(times, row), _NEAR * float(times[row] - times[row - 1])
    for sign, early, late in (
        (1, reference.events, run.events),
        (-1, run.events, reference.events),
    ):
        if len(before := early.within(now - near, now)) and len(
            after := late.within(now, now + near)
        ):
            first, last = float(before[-1]), float(after[0])
            shift = last - first
            # Events that both have on the same side of the row, such as ticks, do not count.
            is_shared = len(late.within(first - shift, now)) or len(early.within(now, last + shift))
            if shift <= near and not is_shared:
                return sign * shift
    return None


def _between_events(run: Curve, reference: Curve, row: int) -> ShiftedJump | None:
    """By the events alone, for a jump that rows do not show: a small one, or one of many."""
    if not (len(run.events.times) and len(reference.events.times)):
        return None
    if (shift := _event_shift(run, reference, row)) is None:
        return None
    beside = (each for each in (row - 1, row + 1) if 0 < each < len(run.times))
    if all(_event_shift(run, reference, each) is None for each in beside):
        return ShiftedJump(row, row + 1, shift)
    # No row beside it vouches for the values, so the late curve must hold the early one's last.
    early, late = (reference, run) if shift > 0 else (run, reference)
    return ShiftedJump(row, row + 1, shift, abs(float(late.values[row] - early.values[row - 1])))


def _rows_to_edge(values: Array, reference: Array) -> int:
    """After how many rows the gap abruptly closes: 0 if it widens first; all if it does neither."""
    for rows in row_blocks(len(values) - 1, values, reference, size=512):
        gaps = np.abs(values[rows.start : rows.stop + 1] - reference[rows.start : rows.stop + 1])
        closes = gaps[:-1] > _ABRUPT * gaps[1:]
        is_edge = closes | (gaps[1:] > _ABRUPT * gaps[:-1])
        if is_edge[place := int(is_edge.argmax())]:
            return int(rows.start + place + 1) if closes[place] else 0
    return len(values)


def _roughness(values: Array, count: int) -> tuple[float, float]:
    """Of the first `count` changes between rows: the largest, and the most by which one is larger
    than a smooth curve through the rows after it would make it."""
    largest = excess = 0.0
    for rows in row_blocks(min(count, len(values) - 1), values):
        size, changes = rows.stop - rows.start, np.abs(np.diff(values[rows.start : rows.stop + 3]))
        changes = np.append(changes, [changes[-1]] * 2)
        smooth = _SMOOTH_GROWTH * np.maximum(changes[1 : size + 1], changes[2 : size + 2])
        largest = max(largest, float(changes[:size].max()))
        excess = max(excess, float((changes[:size] - smooth).max()))
    return largest, excess


def _between_jumps(run: Curve, reference: Curve, row: int) -> ShiftedJump | None:
    """By the rows: a jump of one curve opens the gap, and a jump of the other closes it.

    Where the same curve does both, as with a missing or an extra pulse, nothing is shifted.
    The heights are judged by the rows on either side, like any other values.
    """
    ours, theirs, count = run.values, reference.values, len(run.times)
    # Most rows fail here: between two jumps, the gap is far wider than a change from row to row.
    gap = abs(ours[row] - theirs[row])
    if row + 1 < count and all(gap <= abs(each[row + 1] - each[row]) for each in (ours, theirs)):
        return None
    first = row + 1 - _rows_to_edge(ours[row::-1], theirs[row::-1])
    if not 0 < first <= row:
        return None
    steps = [abs(float(each[first] - each[first - 1])) for each in (ours, theirs)]
    if not abs(ours[first] - theirs[first]) > _ABRUPT * min(steps):
        return None
    stop = row + _rows_to_edge(ours[row:], theirs[row:])
    if stop == row or (stop == count and first < (1 - _LAST_SHARE) * (count - 1)):
        return None
    is_late = steps[0] < steps[1]
    early, late = (reference, run) if is_late else (run, reference)
    height = min(abs(float(ours[each] - theirs[each])) for each in (first, stop - 1))
    after = _roughness(early.values[first:], stop - first)
    before = _roughness(late.values[stop - 1 :: -1], stop - first)
    if not height > _ABRUPT * max(after[0], before[0]):
        return None
    if (shift := _jump_shift(early, late, first, stop)) is None:
        return None
    return ShiftedJump(first, stop, shift if is_late else -shift, max(after[1], before[1]))


def _distance_to_jump(own: Array, others: Array, time: float) -> float | None:
    """From a row to the event of a jump, given both curves' events in that output interval."""
    if len(own) > len(others) > 0:
        # The shifted event is the one that the other curve lacks here, not a tick that both have.
        places = others.searchsorted(own)
        sides = others[np.maximum(places - 1, 0)], others[np.minimum(places, len(others) - 1)]
        return abs(float(own[np.abs(own - sides).min(axis=0).argmax()]) - time)
    return float(np.abs(own - time).min()) if len(own) else None


def _jump_shift(early: Curve, late: Curve, first: int, stop: int) -> float | None:
    """The time from the early curve's jump to the late one's. None if events show that there is no
    jump, but only a change that is too fast for the rows."""
    times, last = early.times, min(stop, len(early.times) - 1)
    opening = _instant(times, first - 1), _instant(times, first)
    closing = _instant(times, stop - 1), _instant(times, last)
    begin, end = float(times[first]), float(times[stop - 1])
    ticks = early.events.within(*closing)
    lead = _distance_to_jump(early.events.within(*opening), late.events.within(*opening), begin)
    lag = _distance_to_jump(late.events.within(*closing), ticks, end)
    if lead is None and lag is None:
        if max(early.events.complete_until, late.events.complete_until) >= times[last]:
            return None
        return end - begin + (opening[1] - opening[0])
    # A jump without a known event lies as close to these rows as it can. But one that is late
    # for a tick on the row waits for the next tick.
    if lag is None and lead is not None and lead <= opening[1] - begin and len(ticks):
        lag = float(ticks[0]) - end
    if lag is None:
        lag = min(late.events.step, closing[1] - closing[0])
    return (lead or 0.0) + end - begin + lag
