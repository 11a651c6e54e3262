import json
import math

import numpy as np
import pytest

import cobond
from cobond import linearise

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
    modes = linearise(swing, at=at).modes
    assert [mode.angular_frequency**2 for mode in modes] == pytest.approx([13.08, 39.24], rel=1e-9)
    ratios = [mode.shape["cart.x"] / mode.shape["cart.theta"] for mode in modes]
    assert ratios == pytest.approx([0.25, -0.25], rel=1e-9)
    assert [mode.damping for mode in modes] == pytest.approx([0, 0], abs=1e-9)


def test_a_mass_on_a_spring_has_the_textbook_matrices():
    swing = scenario().add("mass", "Mass", parameters={"m": 2})
    swing.add("link", "SpringDamper", parameters={"k": 50, "d": 4}).bond("mass.flange", "link.b")
    linear = linearise(swing)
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
    linear = linearise(self_heating(12.0), at="steady")
    assert linear.point == pytest.approx({"winding.i": 5, "node.T": 343.15}, rel=1e-10)
    assert np.allclose(linear.A, [[-2400, -40], [2.4, -0.1]], rtol=1e-9)


def test_the_steady_state_keeps_the_heat_of_an_insulated_pair():
    pair = scenario().add("a", "HeatCapacity", parameters={"m": 3}, start={"T": 400})
    pair.add("b", "HeatCapacity", parameters={"m": 1}, start={"T": 300}).add("wall", "Wall")
    pair.bond("a.heat", "wall.a").bond("b.heat", "wall.b")
    point = linearise(pair, at="steady").point
    assert point == pytest.approx({"a.T": 375, "b.T": 375}, rel=1e-9)


def test_a_position_may_run_on_at_a_steady_speed():
    falling = scenario().add("mass", "Mass", parameters={"m": 2, "g": 10}).add("drag", "Damper")
    linear = linearise(falling.bond("mass.flange", "drag.b"), at="steady")
    assert linear.point["mass.v"] == pytest.approx(-20, rel=1e-10)


def test_a_system_that_never_settles_says_so():
    falling = scenario().add("mass", "Mass", parameters={"g": 10})
    with pytest.raises(cobond.SimulationError, match=r"no steady state.*mass\.v"):
        linearise(falling, at="steady")


def sampled_heater(*periods, **controller):
    """dT/dt = Phi - (T - 293.15), with Phi from a controller that sees T through some holds."""
    loop = scenario(0.3).add("node", "ThermalNode", parameters={"C_th": 1, "R_th": 1})
    loop.add("pid", "SampledPID", parameters={"period": 0.1, **controller})
    loop.drive("pid.setpoint", 300).connect("pid.y", "node.heat.Phi")
    source = "node.T"
    for n, (period, t0) in enumerate(periods):
        loop.add(f"hold{n}", "SampleHold", parameters={"period": period, "t0": t0})
        loop.connect(source, f"hold{n}.u")
        source = f"hold{n}.y"
    return loop.connect(source, "pid.measurement")


def factors(linear, period):
    """What each mode is multiplied by in a period."""
    return np.sort_complex(np.exp(linear.eigenvalues * period))


@pytest.mark.parametrize("gain", [2, 15, 30])
def test_a_sampled_loop_is_closed_and_may_be_unstable(gain):
    linear = linearise(sampled_heater(Kp=gain))
    a = math.exp(-0.1)
    assert factors(linear, 0.1) == pytest.approx([a - gain * (1 - a)], rel=1e-12)
    assert (linear.modes[-1].damping < 0) == (gain == 30)
    assert linear.A.tolist() == [[-1]]
    assert "open" in linear.warnings[0]


@pytest.mark.parametrize(
    ("hold", "age"), [((0.1, 0), 0.1), ((0.1, 0.07), 0.03), ((0.025, 0), 0.025)]
)
def test_a_second_clock_delays_the_loop_by_the_age_of_its_sample(hold, age):
    a, early = math.exp(-0.1), math.exp(age - 0.1)
    expected = np.linalg.eigvals([[a, 1 - a], [-8 * early, -8 * (1 - early)]])
    found = factors(linearise(sampled_heater(hold, Kp=8)), 0.1)
    assert found == pytest.approx(np.sort_complex(expected), rel=1e-9)


def test_a_sampled_integral_brings_the_steady_state_to_its_setpoint():
    linear = linearise(sampled_heater(Kp=2, Ki=3), at="steady")
    assert linear.point["node.T"] == pytest.approx(300, rel=1e-11)
    a = math.exp(-0.1)
    expected = np.linalg.eigvals([[a - 2 * (1 - a), 1 - a], [-0.3, 1]])
    assert factors(linear, 0.1) == pytest.approx(np.sort_complex(expected), rel=1e-9)


def test_clocks_outside_any_loop_leave_the_modes_alone():
    pushed = scenario().add("node", "ThermalNode", parameters={"C_th": 1e-3, "R_th": 1})
    pushed.add("pulse", "Pulse").connect("pulse.y", "node.heat.Phi")
    linear = linearise(pushed.add("log", "SampleHold").connect("node.T", "log.u"))
    assert (linear.eigenvalues.tolist(), linear.warnings) == ([-1000], ())


def test_clocks_that_never_repeat_together_are_refused():
    with pytest.raises(cobond.SimulationError, match="simple ratio"):
        linearise(sampled_heater((0.1 * math.pi, 0)))


def test_a_system_without_states_has_no_modes():
    for at in ("start", "steady"):
        assert linearise(scenario().add("gain", "Gain"), at=at).modes == ()
