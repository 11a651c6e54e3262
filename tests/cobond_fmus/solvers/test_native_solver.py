"""The solvers inside native FMUs, against closed forms and SciPy.

The times at which an FMU asks for its inputs count its work.
"""

import math

import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.optimize import brentq

from cobond_fmus import library
from support import native_models as models
from support.native import Instance


@pytest.mark.parametrize("size", [1e-10, 1, 1e7])
@pytest.mark.parametrize("tolerance", [1e-6, 1e-9, 1e-12])
def test_error_follows_the_tolerance_at_any_scale(size, tolerance):
    fmu = Instance(models.Oscillator).start({"x": size, "w": 3}, tolerance=tolerance)
    fmu.step(4)
    assert 1e-3 * tolerance < abs(fmu["x"] / size - math.cos(12)) < 20 * tolerance


def test_a_short_step_is_one_internal_step():
    fmu = Instance(models.Lag, curves={"u": math.cos}).start({"x": 2})
    fmu.trace(np.arange(1, 101) / 100)
    assert len(fmu.asked) == 6 * 100
    assert fmu["u"] == math.cos(1)
    assert fmu["x"] == pytest.approx((math.cos(1) + math.sin(1)) / 2 + 1.5 / math.e, rel=1e-10)


def test_fmi_2_inputs_follow_their_derivatives_for_one_step():
    fmu = Instance(models.Difference, 2).start({"a": 1})
    fmu.fmu.setRealInputDerivatives([fmu.references["a"]] * 3, [1, 2, 3], [2, 6, 24])
    assert fmu.trace([2, 3], "a", "x") == [pytest.approx([49, 30]), pytest.approx([49, 79])]


def test_states_leave_zero_at_high_order():
    fmu = Instance(models.Chain, curves={"u": lambda t: 1}).start()
    fmu.step(2)
    assert fmu["x6"] == pytest.approx(64 / 720, rel=1e-7)
    assert len(fmu.asked) < 4000


def test_a_rate_of_pure_rounding_does_not_stall():
    curves = {"a": lambda t: 293.15 + t * 0.3 - t * 0.1, "b": lambda t: 293.15 + t * 0.2}
    fmu = Instance(models.Difference, curves=curves).start(tolerance=1e-12)
    fmu.trace(range(1, 101))
    assert abs(fmu["x"]) < 1e-11
    assert len(fmu.asked) < 3000


@pytest.mark.parametrize("start", [0, 1e5])
def test_an_unannounced_jump_of_an_input_is_crossed(start):
    curves = {"u": lambda t: float(t > start + 0.3)}
    fmu = Instance(models.Lag, curves=curves).start(time=start)
    fmu.step(start + 1)
    assert fmu["x"] == pytest.approx(1 - math.exp(-0.7), rel=1e-7)


def tight(rates, start, times):
    return solve_ivp(rates, (0, times[-1]), start, "LSODA", times, rtol=1e-13, atol=1e-22).y.T


@pytest.mark.parametrize(("tolerance", "work"), [(1e-6, 4_000), (1e-10, 25_000)])
def test_robertson(tolerance, work):
    def rates(t, y):
        made, lost = 0.04 * y[0] - 1e4 * y[1] * y[2], 3e7 * y[1] ** 2
        return -made, made - lost, lost

    times = 10.0 ** np.arange(-2, 10)
    expected = tight(rates, [1, 0, 0], times)
    fmu = Instance(models.Robertson, curves={"u": lambda t: 0}).start(tolerance=tolerance)
    error = abs(fmu.trace(times, "a", "b", "c") - expected) / expected.max(axis=0)
    assert error.max() < 5 * tolerance
    assert len(fmu.asked) < work


@pytest.mark.parametrize(("tolerance", "work"), [(1e-6, 8_000), (1e-10, 50_000)])
def test_van_der_pol_changes_solver_to_and_fro(tolerance, work):
    times = [500, 1000, 2000]
    expected = tight(lambda t, y: (y[1], 1000 * (1 - y[0] ** 2) * y[1] - y[0]), [2, 0], times)
    fmu = Instance(models.VanDerPol, curves={"u": lambda t: 0}).start(tolerance=tolerance)
    assert abs(fmu.trace(times, "x") - expected[:, :1]).max() < 30 * tolerance
    assert len(fmu.asked) < work
    assert sum("implicit" in line for line in fmu.log) >= 3
    assert sum("explicit" in line for line in fmu.log) >= 2


@pytest.mark.parametrize("tolerance", [1e-6, 1e-10])
def test_an_hour_of_a_5_ms_and_a_10_minute_lag(tolerance):
    times = np.arange(10, 3601, 10)
    fmu = Instance(models.FastAndSlow, curves={"u": lambda t: 1}).start(tolerance=tolerance)
    expected = 1 - 600 * np.exp(-times / 600) / (600 - 5e-3)
    assert abs(np.ravel(fmu.trace(times, "slow")) - expected).max() < tolerance
    assert len(fmu.asked) < 8_000  # An explicit method needs 1.2 million.


@pytest.mark.parametrize("tau", [1e-2, 1e-5, 1e-12])
def test_a_stiff_state_follows_its_input_to_the_tolerance(tau):
    fmu = Instance(models.Lag, curves={"u": math.cos}).start({"tau": tau}, tolerance=1e-9)
    times = np.arange(1, 21)
    expected = (np.cos(times) + tau * np.sin(times)) / (1 + tau**2)
    assert abs(np.ravel(fmu.trace(times, "x")) - expected).max() < 2e-8
    assert len(fmu.asked) < 10_000


def test_held_inputs_of_a_stiff_model_are_followed_exactly():
    fmu = Instance(models.Lag).start({"tau": 1e-7})
    for n in range(1, 50):
        fmu.set({"u": 1 + math.sin(n) / 1000})
        fmu.step(n)
        assert fmu["x"] == pytest.approx(fmu["u"], rel=5e-8)


def test_the_explicit_solver_returns_when_a_parameter_ends_the_stiffness():
    fmu = Instance(models.Lag, curves={"u": math.cos}).start({"tau": 1e-6})
    fmu.step(1)
    assert "implicit" in fmu.log[-1]
    fmu.set({"tau": 10})
    fmu.trace(np.arange(101, 120) / 100)
    assert "explicit" in fmu.log[-1]


def test_a_time_constant_below_the_resolution_of_time_is_no_obstacle():
    fmu = Instance(models.Lag, curves={"u": math.cos}).start({"tau": 100}, time=1e5)
    fmu.step(1e5 + 50)
    fmu.set({"tau": 1e-14})
    assert fmu.trace([1e5 + 51], "x") == [[pytest.approx(math.cos(1e5 + 51), rel=1e-7)]]


def test_a_solution_that_blows_up_is_an_error():
    fmu = Instance(models.Blowup).start()
    with fmu.refuses("x is", "without bound"):
        fmu.step(2)
    assert fmu["time"] == pytest.approx(1, abs=1e-6)


@pytest.mark.parametrize(("u", "culprit"), [(-1, "der(x)"), (math.nan, "u")])
def test_what_is_not_finite_is_named(u, culprit):
    fmu = Instance(models.Blowup).start({"u": u})
    with fmu.refuses(f" {culprit} is not finite"):
        fmu.step(0.1)


def test_implicit_equations_are_solved_to_rounding():
    fmu = Instance(models.Diode).start()
    for u in (0, 100, 1e-9, -3, 5, 0):
        fmu.set({"u": u})

        def diode(v, u=u):
            return 1e-12 * math.expm1(v / 0.025) + math.sin(v) / 1e9 - (u - v) / 1e3

        assert fmu["v"] == pytest.approx(brentq(diode, -9, 2, xtol=1e-30), rel=1e-12, abs=1e-20)
        assert fmu["z"] * abs(fmu["z"]) + fmu["z"] ** 5 == pytest.approx(u, rel=1e-13, abs=1e-60)


def test_an_equation_without_a_solution_is_named_and_can_be_tried_again():
    fmu = Instance(models.Diode).start({"floor": -5})
    with fmu.refuses("no solution was found for w"):
        fmu["w"]
    fmu.set({"floor": math.e - 1})
    assert fmu["w"] == pytest.approx(1)


def test_meters_balance_the_energy():
    fmu = Instance(library.Winding, curves={"supply.u": math.sin, "emf.u": math.cos}).start()
    fmu.step(2)
    inflows = [fmu[f"cobond.inflow.{port}"] for port in ("supply", "emf", "heat")]
    assert fmu["cobond.stored"] == pytest.approx(0.01 * fmu["i"] ** 2 / 2)
    assert sum(inflows) == pytest.approx(fmu["cobond.stored"], abs=1e-7 * abs(inflows[2]))


def test_a_model_without_states_integrates_its_meters():
    curves = {"electrical.i": lambda t: t**2, "shaft.w": lambda t: t}
    fmu = Instance(library.DCConverter, curves=curves).start({"K": 3})
    fmu.step(2)
    assert fmu["cobond.inflow.electrical"] == pytest.approx(3 * 2**4 / 4)
    assert len(fmu.asked) == 3


@pytest.mark.parametrize(("tolerance", "phase"), [(1e-10, 1e-10), (1e-14, 1e-12), (1e-20, 1e-12)])
def test_a_brief_peak_does_not_loosen_the_rest_of_the_run(tolerance, phase):
    fmu = Instance(models.VanDerPol).start(tolerance=tolerance)
    fmu.step(2000)
    published, speed, period = 1.706167732170483, 0.893e-3, 1614
    assert abs(fmu["x"] - published) / speed / period < phase


@pytest.mark.parametrize("tolerance", [1e-8, 1e-11, 1e-14])
@pytest.mark.parametrize("start", [0.25, 1000])
def test_a_state_leaves_zero_as_a_fractional_power_of_an_input(start, tolerance):
    curves = {"u": lambda t: max(t - start, 0) ** 1.5}
    fmu = Instance(models.Chain, curves=curves).start(tolerance=tolerance)
    fmu.step(start + 1)
    assert (fmu["x1"], fmu["x2"]) == pytest.approx((0.4, 0.4 / 3.5), rel=10 * tolerance + 1e-11)
    assert len(fmu.asked) < 200_000
