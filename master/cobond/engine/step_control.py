"""The built-in step control, on the registers. `native/kernel_control.h` does the same arithmetic.

A step's ratio is its length as a share of the longest that would have met the tolerance. It has one
for the coupling error, and one for the error of rows that are interpolated within it.
"""

from __future__ import annotations

import math
from typing import Any

from cobond.engine.memory import Register

R = Register

SAFETY = 0.8
"""Steps aim at this share of the longest that would pass (Hairer, Nørsett and Wanner, II.4)."""
MIN_FACTOR = 0.2
MAX_FACTOR = 2.5
"""How far one step may shrink or grow. SciPy's least factor; multistep methods need a low most."""
MAX_START_FACTOR = 10
"""How far a step may grow while they climb from a restart, as CVODE's may."""
LEAST_RATIO = 0.04
"""At this ratio a step grows as fast as it may."""
MAX_RETRIES = 3
"""If a step is rejected more often, Python looks for noise."""
ROUGH_RATIO = 0.25
"""A step with a lower ratio is held down by something other than its error, so it is not rough."""
_INTERPOLATION_SHARES = (1.0, 1 / 8, 1 / 16, 1 / 24, 1 / 33, 1 / 43)
"""By the number of points: the error of interpolating within a step, over that of predicting it."""


def step_ratio(error: float, tolerance: float, order: float) -> float:
    share = error / tolerance
    return max(math.sqrt(math.sqrt(share)) if order == 4 else share ** (1 / order), LEAST_RATIO)


def growth(ratio: float, last_ratio: float) -> float:
    """The factor on an accepted step: Gustafsson's PI controller, with gains of 0.3 and 0.4."""
    integral, proportional = SAFETY / ratio, last_ratio / ratio
    both = integral * proportional
    return min(max((both * both * both * proportional) ** 0.1, MIN_FACTOR), MAX_FACTOR)


def prediction_error(r: Any, full_points: int) -> tuple[float, float]:
    """The pending step's error, and the power of the step with which that grows."""
    degree = min(r[R.DEGREE], r[R.POINTS] - 1)
    error, order = r[R.ERROR0 + int(degree)], degree + 1
    if extra := r[R.EXTRA_DEGREE]:
        return r[R.ERROR4 + int(extra) - 1], order + extra
    if r[R.POINTS] < full_points:
        # These few steps count by the error that they leave in the states, one order higher.
        power = (order + 1) / order * full_points / (full_points + 1)
        return error**power, order * power
    return error, order


def spread_error(r: Any) -> Any:
    """An input taken as its mean misses its change over the step, however well predicted."""
    return r[R.SPREAD] * r[R.SPREAD] / 3


def ratios(r: Any, full_points: int) -> tuple[float, float]:
    if r[R.END] <= r[R.RESTART] + r[R.UNJUDGED]:
        return LEAST_RATIO, LEAST_RATIO
    tolerance, points = r[R.TOLERANCE], r[R.POINTS] + r[R.EXTRA_DEGREE]
    error, order = prediction_error(r, full_points)
    ratio = step_ratio(error, tolerance, order)
    if r[R.SPREAD] > 0:
        ratio = max(ratio, step_ratio(spread_error(r), tolerance, 2))
    row_error = r[R.ROW_ERROR] * _INTERPOLATION_SHARES[int(points) - 1]
    return ratio, step_ratio(row_error, tolerance, points)


def _next_row(r: Any) -> Any:
    row = r[R.START] + r[R.ROW] * r[R.INTERVAL]
    return row + r[R.INTERVAL] if row - r[R.TIME] <= 4 * r[R.SHORTEST] else row


def passes(r: Any, ratio: float, row_ratio: float) -> bool:
    return ratio <= 1 and (row_ratio <= 1 or _next_row(r) >= r[R.END] - 4 * r[R.SHORTEST])


def is_rough(r: Any, ratio: float) -> bool:
    """A cubic predicted the step little better than a parabola: a sign of noise or instability."""
    return bool(r[R.POINTS] == 4 and ratio > ROUGH_RATIO and 2 * r[R.ERROR3] > r[R.ERROR2])


def bounded(r: Any, step: float) -> float:
    return float(min(max(step, r[R.MIN_STEP]), r[R.MAX_STEP]))


def resize(r: Any, ratio: float, row_ratio: float, has_passed: bool, full_points: int) -> None:
    """Choose the length of the next attempt."""
    step, points, is_starting = r[R.STEP], r[R.POINTS], not r[R.LAST_RATIO]
    r[R.ROW_STEP] = step * SAFETY / row_ratio
    if ratio > 1:
        r[R.NEXT_STEP] = bounded(r, step * max(SAFETY / ratio, MIN_FACTOR * (points > 1)))
        r[R.LAST_RATIO] = SAFETY if is_starting and points > 1 else r[R.LAST_RATIO]
    if points == 1 and r[R.STEPS]:
        r[R.FIRST_STEP] = step * min(SAFETY / ratio, MAX_START_FACTOR)
    if not has_passed:
        return
    # Points that lie close together understate the error of the longer steps to come.
    factor = min(SAFETY / (2 * ratio), MAX_START_FACTOR)
    if is_starting and (points < full_points or factor >= MAX_FACTOR):
        factor = max(factor, MAX_FACTOR)
    else:
        factor = max(factor, 1.0) if is_starting else growth(ratio, r[R.LAST_RATIO])
        r[R.LAST_RATIO] = ratio
    # A step that was cut short to land somewhere says nothing against a longer one.
    r[R.NEXT_STEP] = bounded(r, step * factor if factor < 1 else max(step * factor, r[R.NEXT_STEP]))


def best_degree(r: Any) -> float:
    errors = r[R.ERROR0 : R.ERROR0 + int(r[R.POINTS])].tolist()
    return 3.0 if errors[-1] == min(errors) else float(errors.index(min(errors)))


def choose_extra_degree(r: Any) -> None:
    """Each degree above 3 is less stable, and so has to halve the error to be worth it."""
    has_fourth = r[R.DEGREE] == 3 and r[R.MORE_POINTS] >= 1 and 2 * r[R.ERROR4] < r[R.ERROR3]
    has_fifth = has_fourth and r[R.MORE_POINTS] >= 2 and 2 * r[R.ERROR5] < r[R.ERROR4]
    r[R.EXTRA_DEGREE] = float(has_fourth + has_fifth)


def restart(r: Any) -> None:
    """Size the first step after an event."""
    # Held inputs err by the square of the step, where the usual error is its fifth power.
    r[R.NEXT_STEP] = bounded(r, r[R.FIRST_STEP] or r[R.NEXT_STEP] * r[R.TOLERANCE] ** 0.375)
    r[R.LAST_RATIO] = r[R.ROW_STEP] = 0.0


def end_before(time: float, size: float, limit: float) -> float:
    """The end of a step of about this size that leaves no sliver before `limit`."""
    remaining = limit - time
    if 2 * size < remaining:
        return time + size
    return limit if 1.05 * size >= remaining else time + remaining / 2


def next_end(r: Any, limit: float) -> float:
    """Steps end on the rows where the coupling allows longer ones than interpolation does."""
    time, size = r[R.TIME], r[R.NEXT_STEP]
    if r[R.POINTS] > 1:
        size = min(size, max(MAX_START_FACTOR * r[R.AGE1], r[R.MIN_STEP]))
    if size > (row_step := max(r[R.ROW_STEP], r[R.MIN_STEP])):
        row = _next_row(r)
        if row - time < row_step:
            size = row_step
        elif row < limit - 4 * r[R.SHORTEST]:
            limit = row
    return end_before(time, size, limit)
