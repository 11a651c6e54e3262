"""The shipped physics scenarios: their own checks, their ledgers, and separately written ODEs."""

import functools

import pytest

import cobond
from support import handwritten

SCENARIOS = (
    *("self_heating", "thermal_runaway", "wall", "thermal_ladder", "thermocouple"),
    *("analogy", "cart_modes", "cart_swing", "cart_balance", "arm_poses"),
    *("dc_motor", "duty_cycle", "hydraulic_lift"),
)

run = functools.cache(cobond.run)


@pytest.mark.parametrize("name", SCENARIOS)
def test_a_scenario_passes_its_checks_and_its_ledger_closes(name):
    result = run(name)
    assert result.checks
    assert [str(check) for check in result.checks if not check.passed] == []
    assert result.summary["energy"]["closure"] < 1e-4


def test_the_balanced_cart_agrees_with_a_separate_simulation():
    result = run("cart_balance")
    for samples in (25, 100):
        found = [result[name][2 * samples] for name in ("cart.x", "cart.theta")]
        assert found == pytest.approx(handwritten.cart_balance(samples), abs=5e-6)


def test_the_arm_in_mid_move_agrees_with_a_separate_simulation():
    result = run("arm_poses")
    names = ("arm.theta1", "arm.theta2", "shoulder_copper.T", "elbow_copper.T")
    angles, temperatures = handwritten.arm_poses(4.5)
    assert [result[name][450] for name in names] == pytest.approx(
        [*angles, *temperatures], abs=3e-5
    )


def test_the_duty_cycle_agrees_with_a_separate_simulation():
    times = [120, 1500, 3420, 3600]
    found = run("duty_cycle")["housing.T"][[time // 5 for time in times]]
    assert found == pytest.approx(handwritten.duty_cycle_temperatures(times), abs=4e-4)
