"""The quarter car: ECCO as it is classically run, and the default control beside it."""

import functools

import numpy as np
import pytest
from scipy.integrate import solve_ivp

import cobond
from cobond.coupling.control import Ecco
from support import systems


def force(y, is_root):
    speed = y[1] - y[3]
    damping = 900 * np.sign(speed) * np.sqrt(abs(speed)) if is_root else 1000 * speed
    return 15_000 * (y[0] - y[2]) + damping


@functools.cache
def exact(is_root):
    def rates(t, y):
        tension = force(y, is_root)
        return [y[1], -tension / 400, y[3], (tension - 150_000 * (y[2] - 0.1)) / 40]

    span = (0, 2 if is_root else 4)
    return solve_ivp(rates, span, [0] * 4, "DOP853", dense_output=True, rtol=1e-11, atol=1e-13).sol


class Power:
    def __init__(self, speed):
        self.speed, self.points = speed, []

    def observe(self, run):
        self.points.append((run.time, run["suspension.F"] * run[self.speed]))


def power_error(name, **options):
    """The time mean of the absolute error in the bond's power, and the number of steps."""
    is_root, at_wheel = name.endswith("root"), name.startswith("b")
    power = Power("wheel.v" if at_wheel else "chassis.v")
    result = cobond.run(f"quarter_car_{name}", observers=[power], **options)
    times, powers = np.array(power.points).T
    y = exact(is_root)(times)
    errors = abs(powers - force(y, is_root) * y[3 if at_wheel else 1])
    return errors[1:] @ np.diff(times) / times[-1], result.steps


@pytest.mark.parametrize(
    ("name", "ecco_tolerance", "expected", "tolerance", "gain"),
    [
        ("a", 2.8e-6, 0.39, 1e-6, 1000),
        ("b", 9.1e-7, 1.08, 1e-6, 1000),
        ("a_root", 7.5e-6, 0.58, 2.5e-3, 30),
        ("b_root", 2.4e-5, 4.43, 2.5e-3, 30),
    ],
)
def test_prediction_beats_ecco_in_no_more_steps(name, ecco_tolerance, expected, tolerance, gain):
    control = Ecco(ecco_tolerance, energy_scale=750.0)
    ecco, ecco_steps = power_error(name, control=control, min_step=1e-4, max_step=1e-2)
    assert ecco_steps == pytest.approx(2000 if "root" in name else 4000, rel=0.1)
    assert ecco == pytest.approx(expected, rel=0.2)
    ours, our_steps = power_error(name, tolerance=tolerance, global_error="off")
    assert our_steps <= ecco_steps
    assert ours <= ecco / gain


def test_a_scenario_can_ask_for_ecco():
    error, steps = power_error("a", control="ecco", tolerance=1e-5)
    assert error < 0.92 * 4000 / steps  # What held inputs give in as many equal steps.


def test_held_inputs_under_a_tolerance_take_no_more_steps_than_their_order_needs():
    scenario = systems.blank(30.0)
    scenario.add("a", systems.model("Integrator"), start={"x": 1.0})
    scenario.add("b", systems.model("Integrator"))
    scenario.connect("a.x", "b.u")
    scenario.connect("b.x", "a.u", gain=-1)
    result = cobond.run(scenario, tolerance=1e-2, degree=0, global_error="off")
    assert systems.error(result["a.x"], np.cos(result.time)) < 1e-2
    # Euler's method errs by step * time / 2 in the amplitude, and so needs 22,500 steps.
    assert result.steps < 4 * 22_500
