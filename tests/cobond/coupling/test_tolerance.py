"""The promise: a whole run's error is at most the tolerance."""

import numpy as np
import pytest

import cobond
from support import stickler, systems

TOLERANCES = (1e-3, 1e-5, 1e-7)


@pytest.mark.parametrize("name", list(cobond.examples()))
def test_every_shipped_scenario_holds_its_tolerance(name):
    first = cobond.compare(name, tolerance=TOLERANCES[0])
    assert first.error <= TOLERANCES[0]
    for tolerance in TOLERANCES[1:]:
        result = cobond.run(name, tolerance=tolerance)
        errors = {each: systems.error(result[each], first.expected[each]) for each in result}
        assert max(errors.values()) <= tolerance, errors


@pytest.mark.parametrize("tolerance", TOLERANCES)
@pytest.mark.parametrize("cut", ["two_masses", "two_masses_motion"])
def test_errors_do_not_pile_up_over_fifty_undamped_periods(cut, tolerance):
    result = cobond.run(cut, tolerance=tolerance, stop_time=50, output_interval=0.07)
    exact = stickler.two_masses_exact(result.time).T
    for name, values in zip(("left.x", "left.v", "right.x", "right.v"), exact, strict=True):
        assert systems.error(result[name], values) <= tolerance


@pytest.mark.parametrize("tolerance", TOLERANCES)
def test_a_lightly_damped_chain_holds_it_for_a_hundred_seconds(tolerance):
    chain = systems.chain(np.ones(5), [100.0] * 5, [0.01] * 5, [0, 0, 0, 0, 1.0], 100.0)
    assert chain.error(cobond.run(chain.scenario, tolerance=tolerance)) <= tolerance


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("make", [systems.random_chain, systems.random_tank, systems.random_heat])
def test_random_systems_hold_it(make, seed):
    system = make(np.random.default_rng(seed))
    for tolerance in TOLERANCES:
        result = cobond.run(system.scenario, tolerance=tolerance)
        assert system.error(result) <= tolerance
        assert not [warning for warning in result.warnings if "jumps" in warning]


def test_a_fast_signal_ten_orders_below_a_slow_one_is_followed_as_closely():
    large = systems.chain(np.ones(2), [1.0, 2.0], [0.01] * 2, [0, 1e5], 3.0)
    small = systems.chain(np.ones(2), [1e3, 2e3], [0.1] * 2, [0, 1e-5], 3.0, "s", large.scenario)
    result = cobond.run(large.scenario, tolerance=1e-6)
    assert max(large.error(result), small.error(result)) <= 1e-6


def test_motor_cart_reaches_a_millionth_in_2500_steps():
    comparison = cobond.compare("motor_cart", tolerance=1e-4)
    assert comparison.error <= 1e-6
    assert comparison.result.steps <= 2500
    on_python = cobond.run(
        "motor_cart", tolerance=1e-4, global_error="off", backend="python", engine="fmpy"
    )
    assert max(systems.error(on_python[n], comparison.expected[n]) for n in on_python) <= 1e-6


def test_the_output_interval_changes_neither_the_steps_nor_the_rows_accuracy():
    coarse, fine = (cobond.run("two_masses", output_interval=each) for each in (0.25, 1 / 1024))
    assert coarse.steps == fine.steps
    assert np.array_equal(coarse.rows, fine.rows[::256])
    assert systems.error(fine["right.v"], stickler.two_masses_exact(fine.time)[:, 3]) <= 1e-6


def test_a_system_at_rest_takes_the_longest_steps():
    rest = systems.chain(np.ones(2), [1.0, 2.0], [0.1] * 2, [0, 0], 10.0)
    result = cobond.run(rest.scenario, max_step=1.0)
    assert result.steps < 50
    assert not result.rows[:, 1:].any()


def test_a_narrow_pulse_after_a_quiet_spell_is_not_stepped_over():
    scenario = systems.blank(10.0)
    scenario.add("area", systems.model("Integrator"))
    scenario.drive("area.u", formula="exp(-((t - 7.123) / 0.005) ** 2)")
    area = cobond.run(scenario, tolerance=1e-6)["area.x"][-1]
    assert area == pytest.approx(0.005 * np.sqrt(np.pi), rel=1e-5)


def test_rounding_noise_in_a_signal_that_has_hardly_moved_does_not_hold_the_run_up():
    scenario = systems.blank(0.01)
    scenario.add("arm", "TwoLinkArm", start={"theta1": "90 deg", "theta2": "-90 deg"})
    assert cobond.run(scenario, tolerance=1e-8, timeout=60).steps < 5000


def test_a_least_step_that_costs_the_tolerance_is_reported():
    result = cobond.run("two_masses", tolerance=1e-8, min_step=0.01)
    assert result.steps <= 101
    assert any("master.min_step" in warning for warning in result.warnings)
