"""Chaos, states that no FMU reads, high degrees, and loops that must not start from zero."""

import numpy as np
import pytest
from scipy.integrate import solve_ivp

import cobond
from support import hard, stickler, systems


def built(stop_time, rows=200, **components):
    scenario = systems.blank(stop_time, rows=rows)
    for name, model in components.items():
        scenario.add(name, f"{hard.__file__}:{model.__name__}")
    return scenario


def test_chaos_is_reported_with_the_time_up_to_which_the_tolerance_holds():
    scenario = built(50.0, 1000, a=hard.LorenzX, b=hard.LorenzYZ)
    scenario.connect("a.x", "b.x")
    scenario.connect("b.y", "a.y")
    result = cobond.run(scenario, tolerance=1e-3)
    horizon = result.summary["tolerance_holds_until"]
    assert result.summary["tolerance_met"] is False
    assert "chaos" in result.warnings[0]
    assert 20 < horizon < 45
    assert result.summary["step_attempts"] < 10**6

    def rates(t, y):
        return [10 * (y[1] - y[0]), y[0] * (28 - y[2]) - y[1], y[0] * y[1] - 8 / 3 * y[2]]

    # Beyond this, the reference's own error has grown to the tolerance.
    times = result.time[result.time < min(horizon, 30)]
    exact = solve_ivp(rates, (0, 30), [1, 1, 1], "DOP853", times, rtol=3e-14, atol=1e-14).y
    assert systems.error(result["a.x"][: len(times)], exact[0]) < 1e-3


@pytest.mark.parametrize("engine", ["kernel", "fmpy"])
def test_a_fast_state_that_no_fmu_reads_makes_the_steps_end_on_the_rows(engine):
    result = cobond.run(built(1.0, 200, bell=hard.Ringing), tolerance=1e-6, engine=engine)
    assert systems.error(result["bell.x"], np.cos(2000 * result.time)) < 1e-6
    assert result.steps < 200 + 20


def test_a_checked_signal_is_followed_between_the_rows():
    """Every row falls on a whole period, where x is 1."""
    scenario = built(1.0, 10, bell=hard.Ringing)
    scenario = scenario.changed({"components.bell.parameters": {"w": 200 * np.pi}})
    scenario.data["checks"] = [{"signal": "bell.x", "min": -0.99}]
    result = cobond.run(scenario, tolerance=1e-6)
    assert result["bell.x"] == pytest.approx(1.0, abs=1e-5)
    assert result.checks[0].passed is False


def test_degrees_above_three_take_fewer_steps_for_the_same_tolerance():
    free, cubic = (
        cobond.run("two_masses", tolerance=1e-8, stop_time=10, degree=each) for each in ("auto", 3)
    )
    exact = stickler.two_masses_exact(free.time)[:, 3]
    assert max(systems.error(run["right.v"], exact) for run in (free, cubic)) < 1e-8
    assert 2 * free.steps < cubic.steps


def test_a_loop_starts_from_its_inputs_start_values():
    scenario = built(1.0, cell=hard.Cell, load=hard.ConstantPower)
    scenario.connect("cell.u", "load.u")
    scenario.connect("load.i", "cell.i")
    result = cobond.run(scenario, tolerance=1e-8)
    exact = 200 + np.sqrt(200**2 - 0.2 * 1e5 * np.exp(-result.time))
    assert systems.error(result["cell.u"], exact) < 1e-8


def test_a_root_at_zero_is_not_taken_for_lasting_noise():
    result = cobond.run("quarter_car_b_root", tolerance=1e-7)
    assert (result.summary["tolerance_met"], result.warnings) == (True, [])


def test_a_recorded_zero_that_is_only_rounding_does_not_miss_the_tolerance():
    scenario = built(1.0, balance=hard.Balance)
    scenario.drive("balance.u", formula="sin(9 * t)")
    result = cobond.run(scenario, tolerance=1e-6)
    assert 0 < np.ptp(result["balance.residual"]) < 1e-15
    assert (result.summary["tolerance_met"], result.summary["passes"]) == (True, 2)
