import json
import math

import numpy as np
import pytest

import cobond
from cobond.analysis.modes import linearise
from cobond.scenario import build_system

CART = {"M": 1.5, "m": 0.5, "l": 0.5, "I2": 0.0, "k": 39.24, "b": 0.0, "g": 9.81}


def scenario(stop_time=1.0):
    return cobond.Scenario({"experiment": {"stop_time": stop_time}})


def self_heating(current):
    heated = scenario(10.0).add("winding", "Winding", parameters={"L": 1e-3})
    heated.add("node", "ThermalNode", parameters={"C_th": 10.0, "R_th": 5 / 6})
    return heated.bond("winding.heat", "node.heat").drive("winding.supply.u", current)


@pytest.mark.parametrize(("at", "theta"), [("start", 0.0), ("steady", 1.0)])
def test_the_cart_and_pendulum_have_their_two_modes(at, theta):
    swing = scenario().add("cart", "CartPendulum", parameters=CART, start={"theta": theta})
    modes = linearise(build_system(swing), at).modes
    assert [mode.angular_frequency**2 for mode in modes] == pytest.approx([13.08, 39.24], rel=1e-9)
    ratios = [mode.shape["cart.x"] / mode.shape["cart.theta"] for mode in modes]
    assert ratios == pytest.approx([0.25, -0.25], rel=1e-9)
    assert [mode.damping for mode in modes] == pytest.approx([0, 0], abs=1e-9)


def test_a_mass_on_a_spring_has_the_textbook_matrices():
    swing = scenario().add("mass", "Mass", parameters={"m": 2})
    swing.add("link", "SpringDamper", parameters={"k": 50, "d": 4}).bond("mass.flange", "link.b")
    linear = linearise(build_system(swing))
    assert (linear.states, linear.inputs) == (("mass.x", "mass.v", "link.s"), ("link.a.v",))
    assert linear.A.tolist() == [[0, 1, 0], [0, -2, -25], [0, 1, 0]]
    assert linear.B.tolist() == [[0], [2], [-1]]
    rows = [linear.outputs.index(name) for name in ("link.F", "mass.x")]
    assert np.hstack([linear.C, linear.D])[rows].tolist() == [[0, 4, 50, -4], [1, 0, 0, 0]]
    still, swinging = linear.modes
    assert (still.time_constant, swinging.time_constant) == (math.inf, pytest.approx(1))
    assert (swinging.damping, swinging.frequency) == pytest.approx([0.2, 24**0.5 / math.tau])
    assert json.loads(json.dumps(linear.as_dict(), allow_nan=False))["A"] == linear.A.tolist()


def test_a_warm_winding_is_linearised_where_it_settles():
    linear = linearise(build_system(self_heating(12.0)), "steady")
    assert linear.point == pytest.approx({"winding.i": 5, "node.T": 343.15}, rel=1e-10)
    assert np.allclose(linear.A, [[-2400, -40], [2.4, -0.1]], rtol=1e-9)


def test_the_steady_state_keeps_the_heat_of_an_insulated_pair():
    pair = scenario().add("a", "HeatCapacity", parameters={"m": 3}, start={"T": 400})
    pair.add("b", "HeatCapacity", parameters={"m": 1}, start={"T": 300}).add("wall", "Wall")
    pair.bond("a.heat", "wall.a").bond("b.heat", "wall.b")
    point = linearise(build_system(pair), "steady").point
    assert point == pytest.approx({"a.T": 375, "b.T": 375}, rel=1e-9)


def test_a_position_may_run_on_at_a_steady_speed():
    falling = scenario().add("mass", "Mass", parameters={"m": 2, "g": 10}).add("drag", "Damper")
    linear = linearise(build_system(falling.bond("mass.flange", "drag.b")), "steady")
    assert linear.point["mass.v"] == pytest.approx(-20, rel=1e-10)


def test_a_system_that_never_settles_says_so():
    falling = scenario().add("mass", "Mass", parameters={"g": 10})
    with pytest.raises(cobond.SimulationError, match=r"no steady state.*mass\.v"):
        linearise(build_system(falling), "steady")
