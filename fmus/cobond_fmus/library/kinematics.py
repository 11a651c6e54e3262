"""The geometry of `TwoLinkArm`, for planning its moves. Lengths in metres, angles in radians."""

import math
from typing import NamedTuple

from cobond_fmus.errors import ModelError

# A pose with the arm straight or folded must not be refused for its rounding.
_ROUNDING = 1e-12


class ArmPose(NamedTuple):
    elbow: tuple[float, float]
    hand: tuple[float, float]


def forward_kinematics(theta1: float, theta2: float, *, L1: float, L2: float) -> ArmPose:
    """Where the elbow and the hand are. theta2 is measured from the first link."""
    _check_lengths(L1, L2)
    x, y = L1 * math.cos(theta1), L1 * math.sin(theta1)
    return ArmPose((x, y), (x + L2 * math.cos(theta1 + theta2), y + L2 * math.sin(theta1 + theta2)))


def inverse_kinematics(
    x: float, y: float, *, L1: float, L2: float, elbow_up: bool = False
) -> tuple[float, float]:
    """The angles (theta1, theta2) that put the hand at (x, y); theta2 <= 0 if `elbow_up`."""
    _check_lengths(L1, L2)
    distance, near, far = math.hypot(x, y), abs(L1 - L2), L1 + L2
    if not near - _ROUNDING * far <= distance <= far + _ROUNDING * far:
        raise ModelError(
            f"The point ({x:g}, {y:g}) is out of reach, {distance:g} m from the base. "
            f"Choose one between {near:g} and {far:g} m from it."
        )
    bend = math.acos(max(-1.0, min(1.0, (distance**2 - L1**2 - L2**2) / (2 * L1 * L2))))
    theta2 = -bend if elbow_up else bend
    theta1 = math.atan2(y, x) - math.atan2(L2 * math.sin(theta2), L1 + L2 * math.cos(theta2))
    return math.remainder(theta1, math.tau), theta2


def _check_lengths(L1: float, L2: float) -> None:
    if not (0 < L1 < math.inf and 0 < L2 < math.inf):
        raise ModelError(f"The links are {L1:g} and {L2:g} m long. Give lengths above zero.")
