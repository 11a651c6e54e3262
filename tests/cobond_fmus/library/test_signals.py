"""The signal blocks as FMUs of both kinds. Rows and edges lie on exact binary fractions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import cobond

pytestmark = pytest.mark.parametrize("backend", ["native", "python"])


def run(backend, model, parameters, **formulas):
    scenario = cobond.Scenario().add("block", model, parameters=parameters)
    for name, formula in formulas.items():
        scenario.drive(f"block.{name}", formula=formula)
    return cobond.run(
        scenario, stop_time=2.0, output_interval=1 / 16, tolerance=1e-7, backend=backend
    )


@pytest.mark.parametrize(
    ("model", "parameters", "formulas", "expected"),
    [
        ("Step", {"height": 2, "offset": 1, "t0": 0.5}, {}, lambda t: 1 + 2 * (t >= 0.5)),
        ("Step", {}, {}, np.ones_like),
        ("Ramp", {"height": 2, "t0": 0.5}, {}, lambda t: np.clip(2 * t - 1, 0, 2)),
        ("Sine", {"f": 0.5, "phase": "90 deg"}, {}, lambda t: np.cos(np.pi * t)),
        (
            "Pulse",
            {"t0": 0.25, "period": 0.5, "width": 0.25},
            {},
            lambda t: (t - 0.25) % 0.5 < 0.125,
        ),
        ("Pulse", {"t0": 0.25, "period": 0.1, "width": 1}, {}, lambda t: t >= 0.25),
        ("Gain", {"k": -3}, {"u": "t"}, lambda t: -3 * t),
        ("Sum", {"k2": -1}, {"u1": "t", "u2": "t * t"}, lambda t: t - t * t),
        ("Limiter", {}, {"u": "3 * (t - 1)"}, lambda t: np.clip(3 * (t - 1), -1, 1)),
        (
            "Lookup",
            {"xs": [0.5, 1, 1.5], "ys": [1, 3, 2]},
            {"u": "t"},
            lambda t: np.interp(t, [0.5, 1, 1.5], [1, 3, 2]),
        ),
        ("SampleHold", {"period": 0.25}, {"u": "1 + t"}, lambda t: 1 + np.floor(4 * t) / 4),
        (
            "PID",
            {"Kp": 2, "Ki": 3, "Kd": 0.5, "Tf": 0.1},
            {"setpoint": "1", "measurement": "t"},
            lambda t: 2 * (1 - t) + 3 * (t - t * t / 2) - 0.5 * (1 - np.exp(-10 * t)),
        ),
    ],
)
def test_a_block_gives_its_signal(backend, model, parameters, formulas, expected):
    result = run(backend, model, parameters, **formulas)
    assert_allclose(result["block.y"], expected(result.time), atol=1e-5)


def test_a_sampled_controller_follows_its_difference_equation(backend):
    parameters = {"Kp": 2, "Ki": 3, "Kd": 0.5, "period": 0.25}
    result = run(backend, "SampledPID", parameters, setpoint="3", measurement="1 + t")
    n = np.floor(4 * result.time)
    integral = 3 * 0.25 * (2 * n - 0.25 * n * (n - 1) / 2)
    assert_allclose(result["block.y"], 2 * (2 - n / 4) + integral - 0.5 * (n > 0), atol=1e-6)


@pytest.mark.parametrize("model", ["PID", "SampledPID"])
@pytest.mark.parametrize(("Ki", "settled"), [(10, 1 - 2 + 10 * 2 * 0.1), (0, 0)])
def test_the_integral_does_not_wind_up_at_a_limit(backend, model, Ki, settled):
    result = run(backend, model, {"Ki": Ki, "Tt": 0.1, "y_max": 1}, setpoint="2")
    assert_allclose(result["block.y"], 1)
    assert result["block.integral"][-1] == pytest.approx(settled, abs=1e-5)


@pytest.mark.parametrize("start", [0.25, 0.3125, 0.375, 0.5, 1000.8125])
@pytest.mark.parametrize("width", [0.25, 1])
def test_a_pulse_train_is_the_same_wherever_the_run_starts(backend, start, width):
    parameters = {"t0": 0.25, "period": 0.5, "width": width}
    scenario = cobond.Scenario().add("block", "Pulse", parameters=parameters)
    span = {"start_time": start, "stop_time": start + 1, "output_interval": 1 / 32}
    result = cobond.run(scenario, backend=backend, **span)
    assert result["block.y"].tolist() == ((result.time - 0.25) % 0.5 < width / 2).tolist()
