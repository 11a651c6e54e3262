"""Integrators, event location and Newton's method: in Python here, and in C under `native/`.

The master and every Python FMU run on these modules. An FMU carries a copy under a name of its own,
so they import each other relatively, and nothing else but the standard library, NumPy and SciPy.
"""

import math


def rounding(time: float) -> float:
    """Times that differ by no more than this are one instant, computed in two ways."""
    return 8 * math.ulp(time)


def usable_tolerance(tolerance: float) -> float:
    """Below this range rounding decides, and above it the error estimates mean nothing."""
    return min(max(tolerance, 1e-14), 1e-3)


class Failure(Exception):
    """The simulation cannot go on, for a reason that the message gives in full."""
