"""Values computed from parameters, discrete modes, and events at the start."""

import math

import numpy as np
import pytest
from fmpy.validation import validate_fmu
from numpy.testing import assert_allclose

import cobond
from cobond_fmus import Component, Discrete, ModelError, Parameter, State, der, time, where
from support.both import scenario_of, solutions
from support.native import Instance, built

both = pytest.mark.parametrize("backend", ["native", "python"])

TANK = """
side = Parameter(2.0, "m")
level = Parameter(50.0, "cm")
rate = Parameter(1.0, "m^2/s")
area = Parameter(side**2, "m^2", max=100)
tau = Parameter(area / rate, "s")
V = State(area * level, "l")
first = Discrete(2 * level, "m")
late = Output("1")
equations = (tau * der(V) == -V, late == where(time >= tau / 2, 1, 0))"""


@both
def test_parameters_and_start_values_follow_the_parameters_given(tmp_path, backend):
    scenario = scenario_of(tmp_path, TANK, parameters={"side": 3.0})
    for found in solutions(scenario, backend, stop_time=9.0, output_interval=1.0):
        assert_allclose(found["part.V"], 4500 * np.exp(-np.arange(10) / 9), rtol=1e-6)
        assert found["part.first"][0] == 1
        assert list(found["part.late"]) == [0] * 5 + [1] * 5


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"parameters": {"area": 1}}, "area is calculated"),
        ({"start": {"V": 1}}, "V is calculated"),
        ({"parameters": {"side": 11}}, r"side\*\*2 <= "),
    ],
)
def test_what_is_computed_cannot_be_set_and_keeps_its_limits(tmp_path, given, words):
    with pytest.raises(cobond.InputError, match=words):
        cobond.run(scenario_of(tmp_path, TANK, **given), stop_time=1)


class Decay(Component):
    k = Parameter(1.0, "1")
    x = State(2 * k)
    equations = (der(x) == -x,)


@pytest.mark.parametrize("fmi", [2, 3])
def test_a_computed_start_is_valid_fmi_and_ignores_later_tuning(fmi):
    assert validate_fmu(str(built(Decay, fmi))) == []
    fmu = Instance(Decay, fmi)
    with fmu.refuses("computed from parameters"):
        fmu.set({"x": 1})
    fmu.start({"k": 3}).set({"k": 5})
    assert fmu["x"] == 6


def test_a_value_must_be_constant_and_in_its_unit():
    with pytest.raises(ModelError, match=r"in the value of late.*can change"):

        class Changing(Component):
            late = Parameter(2 * time, "s")

    with pytest.raises(ModelError, match="in the value of area: the units disagree"):

        class Wrong(Component):
            side = Parameter(1.0, "m")
            area = Parameter(2 * side, "m^2")


@both
def test_modes_are_compared_for_equality(tmp_path, backend):
    body = """
mode, entered, x = Discrete(0.0), Discrete(0.0), State(0.0)
equations = (der(x) == where(mode == 0, 1, where((mode != 2) & (x > -9), -2, 0)),)
events = (
    When((mode == 0) & (x > 1), after(mode) == 1),
    When((x < -1) & (mode == 1), after(mode) == 2),
    When(mode == 2, after(entered) == time),
)"""
    for found in solutions(scenario_of(tmp_path, body), backend, stop_time=3.0):
        assert [found["part.x"][-1], found["part.entered"][-1]] == pytest.approx([-1, 2])


def test_what_is_continuous_cannot_be_compared_for_equality():
    with pytest.raises(ModelError, match="Only discretes"):
        where(State(0.0) == Discrete(0.0), 1, 0)


ROOM = """
T, on = State(15.0), Discrete(0.0)
equations = (50 * der(T) == 50 * on - (T - 5),)
events = (When(T < 19, after(on) == 1{}), When(T > 21, after(on) == 0),
    When(T < 30, after(on) == on))
"""


@both
def test_a_cold_room_is_heated_from_the_start_or_else_gets_a_warning(tmp_path, backend):
    scenario = scenario_of(tmp_path, ROOM.format(", at_start=True"))
    result, reference = solutions(scenario, backend, stop_time=5.0)
    for found in (result, reference):
        assert found["part.T"][-1] == pytest.approx(55 - 40 * math.exp(-0.1))
    assert result.summary["warnings"] == []

    result = cobond.run(scenario_of(tmp_path, ROOM.format("")), backend=backend, stop_time=5.0)
    (warning,) = result.summary["warnings"]
    assert "`T < 19` was true from the start" in warning
    assert result["part.on"].max() == 0
