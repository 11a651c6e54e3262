"""A slow member beside a fast one steps less often, unasked, and only where that is right."""

import numpy as np
import pytest
from scipy.integrate import odeint

import cobond
from cobond.coupling.events import slow
from cobond_fmus import Component, Input, Output, Parameter, State, der, sin, time
from cobond_fmus.language import model_of
from cobond_fmus.language.symbolic.averaging import takes_means
from support import systems

OMEGA, STOP = 100 * np.pi, 60.0


class Coil(Component):
    k = Parameter(1.0, "1/s")
    amplitude = Input(40.0, "1")
    T = Input(0.0, "1")
    i = State(0.0, "1")
    P = Output("1")

    _R = 1 + 0.004 * T
    equations = (der(i) == 100 * k * (amplitude * sin(OMEGA * k * time) - _R * i), P == _R * i**2)


class Lag(Component):
    gain = Parameter(0.01, "1/s")
    decay = Parameter(0.01, "1/s")
    u = Input(0.0, "1")
    x = State(0.0, "1")

    equations = (der(x) == gain * u - decay * x,)


@pytest.fixture(autouse=True)
def _short_strides(monkeypatch):
    """So that runs of 100,000 steps count as long."""
    monkeypatch.setattr(slow, "_FIRST_STRIDE", 1024)
    monkeypatch.setattr(slow, "FIRST_SEARCH", 4096)


def heater(amplitude="40"):
    scenario = systems.blank(STOP, 700).add("coil", Coil).add("body", Lag)
    scenario = scenario.connect("coil.P", "body.u").connect("body.x", "coil.T")
    return scenario.drive("coil.amplitude", formula=amplitude)


def solution(times, amplitude):
    def rates(y, t):
        i, heat = y
        drop = (1 + 0.004 * heat) * i
        return 100 * (amplitude(t) * np.sin(OMEGA * t) - drop), 0.01 * (drop * i - heat)

    return odeint(rates, [0, 0], times, rtol=1e-7, atol=1e-7, mxstep=10**6).T


def test_a_body_beside_a_coil_steps_rarely_and_follows_a_jump_of_the_heat():
    result = cobond.run(heater("where(t < 30, 40, 20)"), tolerance=1e-2)
    assert "enough for body" in result.summary["scheme_reason"]
    assert result.outcome.do_steps < 1.02 * (result.steps + result.outcome.rejected_steps)
    current, heat = solution(result.time, lambda t: 40 if t < 30 else 20)
    error = max(systems.error(result["coil.i"], current), systems.error(result["body.x"], heat))
    assert error / 3 <= result.error_estimate <= 1e-2
    assert (error <= 1e-2, result.tolerance_met) == (True, True)


@pytest.mark.parametrize("decay", [50.0, 0.0])
def test_a_member_that_comes_to_follow_the_ripple_steps_with_the_others(decay):
    # The probe rests while slow members are sought. Its input's mean then stays near zero.
    scenario = heater().add("late", Coil).add("probe", Lag).connect("late.i", "probe.u")
    scenario.drive("late.amplitude", formula="where(t < 20, 0, 40)")
    scenario = scenario.changed({"probe.gain": 1.0, "probe.decay": decay})
    comparison = cobond.compare(scenario, tolerance=1e-2, stop_time=30)
    assert comparison.result.system.refinement.slow == ("body",)
    assert (comparison.error <= 1e-2, comparison.result.tolerance_met) == (True, True)


def test_ripple_above_the_tolerance_brings_back_the_usual_steps():
    comparison = cobond.compare(heater(), tolerance=1e-4, stop_time=30)
    assert comparison.result.passes > 3
    assert comparison.result.system.refinement.slow == ()
    assert (comparison.error <= 1e-4, comparison.result.tolerance_met) == (True, True)
    assert not any("body" in w and "step more often" in w for w in comparison.result.warnings)


def test_the_interpreter_steps_a_slow_member_as_the_kernel_does(monkeypatch):
    monkeypatch.setattr(slow, "_FIRST_STRIDE", 64)
    monkeypatch.setattr(slow, "_LEAST_STRIDE", 1)
    monkeypatch.setattr(slow, "FIRST_SEARCH", 64)
    options = {"tolerance": 2e-2, "stop_time": 0.7, "output_interval": 0.01}
    runs = [cobond.run(heater(), engine=engine, **options) for engine in ("kernel", "fmpy")]
    assert "enough for body" in runs[0].summary["scheme_reason"]
    assert np.array_equal(runs[0].rows, runs[1].rows)


@pytest.mark.parametrize(
    ("rate", "expected"),
    [
        (lambda u, x, k: k * (2 * u - x**4), True),
        (lambda u, x, k: k * u**2, False),
        (lambda u, x, k: k * abs(u), False),
        (lambda u, x, k: k * u * sin(x), False),
        (lambda u, x, k: k * u * sin(k * time), False),
    ],
)
@pytest.mark.parametrize("size", [2, 200])
def test_only_inputs_that_add_to_the_rates_can_be_averaged(rate, expected, size):
    class Cells(Component):
        k = Parameter(1.0, "1/s")
        u = Input(0.0, "1", size=size)
        x = State(0.0, "1", size=size)
        equations = (der(x[0]) == k * u[0], der(x[1:]) == rate(u[1:], x[1:], k))

    assert takes_means(model_of(Cells, loops=True)) == expected
