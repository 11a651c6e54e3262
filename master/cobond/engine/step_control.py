"""The PI step-size controller. The kernel's `control_step` does the same arithmetic."""

from __future__ import annotations

SAFETY = 0.8
"""Steps aim at this share of the longest that would pass (Hairer, Nørsett and Wanner, II.4)."""
INTEGRAL_GAIN = 0.3
PROPORTIONAL_GAIN = 0.4
"""Gustafsson's gains, each divided by the order (Söderlind's PI.3.4)."""
MIN_FACTOR = 0.2
MAX_FACTOR = 2.5
"""How far one step may shrink or grow. SciPy's least factor; multistep methods need a low most."""


def step_ratio(error: float, tolerance: float, order: float) -> float:
    """A step's length as a share of the longest that would have met the tolerance."""
    return max((error / tolerance) ** (1 / order), SAFETY / MAX_FACTOR ** (1 / INTEGRAL_GAIN))


def growth(ratio: float, last_ratio: float) -> float:
    """The factor on an accepted step, from its ratio and that of the one before."""
    factor: float = (SAFETY / ratio) ** INTEGRAL_GAIN * (last_ratio / ratio) ** PROPORTIONAL_GAIN
    return min(max(factor, MIN_FACTOR), MAX_FACTOR)
