"""The measure of error that comparisons, checks, baselines and estimates share.

A row's error is |value − reference| over the reference's scale. A row on the wrong side of a jump
counts instead by the jump's shift over the length of the run, if that is less.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from cobond.results.jumps import UNKNOWN, Curve, EventTimes, ShiftedJump, row_blocks, shifted_jump
from cobond.results.rows import Array


@dataclass(frozen=True)
class Deviation:
    error: float
    """That of the worst row. Infinite where a value is not finite."""
    absolute: float
    """`error` times the reference's scale, so in the signal's unit."""
    time: float
    """Of the worst row."""
    shift: float | None = None
    """If the worst row counts by the shift of a jump: by how many seconds that is late."""


def scale_of(reference: Array) -> float:
    """The reference's range, but at least 1e-3 of its magnitude; 1 where it is all zero."""
    low, high = math.inf, -math.inf
    for rows in row_blocks(len(reference), reference):
        least, most = float(reference[rows].min()), float(reference[rows].max())
        if math.isnan(least):
            return least
        low, high = min(least, low), max(most, high)
    return max(high - low, 1e-3 * max(abs(low), abs(high))) or 1.0


def _gaps(values: Array, reference: Array, rows: slice) -> Array:
    return np.abs(values[rows] - reference[rows])


def _as_deviation(jump: ShiftedJump, times: Array, row: int, scale: float) -> Deviation:
    share, time = abs(jump.shift) / float(times[-1] - times[0]), float(times[row])
    if jump.unexplained > share * scale:
        return Deviation(jump.unexplained / scale, jump.unexplained, time)
    return Deviation(share, share * scale, time, jump.shift)


@np.errstate(invalid="ignore", over="ignore")
def deviation(
    times: Array,
    values: Array,
    reference: Array,
    *,
    events: EventTimes = UNKNOWN,
    reference_events: EventTimes = UNKNOWN,
    scale: float | None = None,
) -> Deviation:
    """`scale` takes the place of the reference's own."""
    peaks = []
    for rows in row_blocks(len(times), values, reference):
        gaps = _gaps(values, reference, rows)
        if not math.isfinite(peak := float(gaps.max())):
            return Deviation(math.inf, math.inf, float(times[rows][np.isfinite(gaps).argmin()]))
        peaks.append((peak, rows))
    scale = scale or scale_of(reference)
    curves = Curve(times, values, events), Curve(times, reference, reference_events)
    worst = Deviation(0.0, 0.0, float(times[0]))
    # From the largest gap down: as a rule that one is at no jump, and settles the matter.
    for peak, rows in sorted(peaks, key=lambda each: -each[0]):
        if peak <= worst.absolute:
            break
        gaps = gaps if len(peaks) == 1 else _gaps(values, reference, rows)
        while (gap := float(gaps[place := int(gaps.argmax())])) > worst.absolute:
            row = rows.start + place
            found = Deviation(gap / scale, gap, float(times[row]))
            if jump := shifted_jump(*curves, row):
                found = min(found, _as_deviation(jump, times, row, scale), key=lambda d: d.error)
                gaps[max(jump.first - rows.start, 0) : jump.stop - rows.start] = 0.0
            worst = max(worst, found, key=lambda each: each.absolute)
    return worst


@np.errstate(invalid="ignore", over="ignore")
def first_excess(
    times: Array,
    values: Array,
    reference: Array,
    limit: float,
    *,
    events: EventTimes = UNKNOWN,
    reference_events: EventTimes = UNKNOWN,
    scale: float | None = None,
) -> float | None:
    """The time of the first row whose error exceeds `limit`, or is not finite."""
    scale = scale or scale_of(reference)
    scale = scale if math.isfinite(scale) else 1.0
    curves = Curve(times, values, events), Curve(times, reference, reference_events)
    cleared = 0
    for rows in row_blocks(len(times), values, reference):
        gaps = _gaps(values, reference, rows)
        suspects = rows.start + np.flatnonzero(~(gaps / scale <= limit))
        while len(suspects := suspects[suspects.searchsorted(cleared) :]):
            row = int(suspects[0])
            jump = shifted_jump(*curves, row) if math.isfinite(gaps[row - rows.start]) else None
            if jump is None or not _as_deviation(jump, times, row, scale).error <= limit:
                return float(times[row])
            cleared = jump.stop
    return None
