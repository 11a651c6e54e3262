import math

import pytest

from cobond_fmus import ModelError
from cobond_fmus.library.kinematics import forward_kinematics, inverse_kinematics

ARM = {"L1": 0.3, "L2": 0.2}


@pytest.mark.parametrize(
    ("degrees", "elbow", "hand"),
    [
        ((0, 0), (0.3, 0), (0.5, 0)),
        ((0, 90), (0.3, 0), (0.3, 0.2)),
        ((90, -90), (0, 0.3), (0.2, 0.3)),
        ((30, 60), (0.2598, 0.15), (0.2598, 0.35)),
        ((180, 180), (-0.3, 0), (-0.1, 0)),
    ],
)
def test_poses_are_found_both_ways(degrees, elbow, hand):
    angles = tuple(map(math.radians, degrees))
    pose = forward_kinematics(*angles, **ARM)
    assert (*pose.elbow, *pose.hand) == pytest.approx((*elbow, *hand), abs=1e-5)
    found = inverse_kinematics(*pose.hand, **ARM, elbow_up=angles[1] < 0)
    errors = [math.remainder(a - b, math.tau) for a, b in zip(found, angles, strict=True)]
    assert errors == pytest.approx([0, 0], abs=1e-7)


@pytest.mark.parametrize("point", [(0.5001, 0), (0, 0.0999), (math.nan, 0)])
def test_a_point_out_of_reach_is_refused(point):
    with pytest.raises(ModelError, match=r"out of reach.*between 0\.1 and 0\.5 m"):
        inverse_kinematics(*point, **ARM)


def test_a_link_without_length_is_refused():
    with pytest.raises(ModelError, match="above zero"):
        inverse_kinematics(0.3, 0, L1=0.3, L2=0)
