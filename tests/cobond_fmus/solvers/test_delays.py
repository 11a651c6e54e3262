"""Delays, against the method of steps."""

import math

import numpy as np
import pytest
from fmpy.validation import validate_fmu
from numpy.testing import assert_allclose

import cobond
from cobond_fmus import Component, Parameter, State, delay, der
from support.both import scenario_of, solutions
from support.native import Instance, built

both = pytest.mark.parametrize("backend", ["native", "python"])


def steps(t):
    """The solution of x' = -x(t - 1), with x = 1 up to t = 0."""
    return sum((-1) ** k * np.maximum(t - k + 1, 0) ** k / math.factorial(k) for k in range(12))


@both
def test_a_delay_equation_a_stiff_lag_a_wave_and_an_echo(tmp_path, backend):
    body = """
T = Parameter(1.0, "s")
x, lag, wave, echo, area = State(1.0), State(1.0), Output(), Output(), State(0.0)
equations = (
    der(x) == -delay(x, T),
    wave == delay(sin(time / T) + lag, 0.3 * T, before=7),
    der(lag) == 300 * (x - lag) + der(x),
    echo == where(time >= 0.25 * T, 1, 0) + delay(echo, 1.5 * T) / 2,
    der(area) == echo,
)"""
    scenario = scenario_of(tmp_path, body)
    for found in solutions(scenario, backend, stop_time=4.0, output_interval=0.2):
        t = np.linspace(0, 4, 21)
        assert_allclose(found["part.x"], steps(t), atol=1e-6)
        wave = np.where(t < 0.3, 7, np.sin(t - 0.3) + steps(t - 0.3))
        assert_allclose(found["part.wave"], wave, atol=2e-6)
        area = sum(np.maximum(t - 0.25 - 1.5 * k, 0) / 2**k for k in range(3))
        assert_allclose(found["part.area"], area, atol=1e-7)


@both
def test_a_delay_in_an_fmu_of_its_own_closes_a_loop_and_passes_a_jump_on(backend):
    scenario = cobond.Scenario().add("dead", "Delay", parameters={"y0": 1}).add("late", "Delay")
    lists = {"numerator": [-1], "denominator": [1, 0]}
    scenario.add("plant", "TransferFunction", parameters=lists, start={"x": -1})
    scenario.connect("plant.y", "dead.u").connect("dead.y", "plant.u")
    scenario.drive("late.u", formula="cos(t) + (t >= 1.1)")
    result = cobond.run(scenario, backend=backend, stop_time=6, output_interval=0.3, tolerance=1e-6)
    t = result.time
    assert_allclose(result["plant.y"], steps(t), atol=3e-6)
    assert_allclose(result["late.y"], (np.cos(t - 1) + (t > 2.0999)) * (t >= 1), atol=3e-6)
    with pytest.raises(cobond.InputError, match="cannot have a delay"):
        cobond.linearise(scenario, stop_time=1)


class Feedback(Component):
    T = Parameter(1.0, "s")
    x = State(1.0)
    equations = (der(x) == -delay(x, T),)


@pytest.mark.parametrize("fmi", [2, 3])
def test_a_saved_state_carries_the_history_to_another_instance(fmi):
    assert validate_fmu(str(built(Feedback, fmi))) == []
    first, second = Instance(Feedback, fmi).start(), Instance(Feedback, fmi).start()
    first.step(2.5)
    suffix = "FMUState" if fmi == 3 else "FMUstate"
    data = getattr(first.fmu, f"serialize{suffix}")(getattr(first.fmu, f"get{suffix}")())
    load = second.fmu.deserializeFMUState if fmi == 3 else second.fmu.deSerializeFMUstate
    getattr(second.fmu, f"set{suffix}")(load(data))
    second.time = 2.5
    for fmu in (first, second):
        fmu.step(9.0)
    assert first["x"] == second["x"] == pytest.approx(steps(9.0), abs=1e-7)
