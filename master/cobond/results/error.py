"""The measure of error that comparisons, checks and baselines share."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from cobond.results.rows import Array


@dataclass(frozen=True)
class Deviation:
    error: float
    """`absolute` divided by the reference's scale. Infinite where a value is not finite."""
    absolute: float
    """The largest |value − reference|, in the signal's unit."""
    time: float
    """When it is largest."""


def scale_of(reference: Array) -> float:
    """The reference's range, but at least 1e-3 of its magnitude; 1 where it is all zero."""
    low, high = float(reference.min()), float(reference.max())
    return max(high - low, 1e-3 * max(abs(low), abs(high))) or 1.0


def deviation(times: Array, values: Array, reference: Array) -> Deviation:
    with np.errstate(invalid="ignore", over="ignore"):
        gaps = np.abs(values - reference)
    row = int(gaps.argmax())  # A NaN counts as the greatest.
    if not math.isfinite(gaps[row]):
        return Deviation(math.inf, math.inf, float(times[row]))
    return Deviation(float(gaps[row]) / scale_of(reference), float(gaps[row]), float(times[row]))
