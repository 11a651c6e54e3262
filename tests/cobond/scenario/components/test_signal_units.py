"""Units pass through the blocks that declare none."""

import re
import tomllib

import numpy as np
import pytest

import cobond
from cobond_fmus import Component, Input, Output


class Dial(Component):
    shown = Input(50.0, "km/h")
    speed = Output("km/h")
    equations = (speed == shown,)


def cruise(**parameters):
    """The speed approaches the setpoint as 1 - exp(-t)."""
    scenario = cobond.Scenario({"experiment": {"stop_time": 1}})
    scenario.add("car", "Mass").add("driver", "PID", parameters=parameters)
    return scenario.connect("car.v", "driver.measurement").connect("driver.y", "car.flange.F")


def final_speed(scenario):
    return cobond.run(scenario)["car.v"][-1]


REACHED = pytest.approx(50 / 3.6 * (1 - np.exp(-1)), rel=1e-3)


def test_a_setpoint_is_converted_to_the_unit_of_the_measurement(tmp_path):
    table = tmp_path / "cycle.csv"
    table.write_text("time [s],speed [km/h]\n0,50\n60,50\n")
    assert final_speed(cruise().drive("driver.setpoint", table=table)) == REACHED
    assert final_speed(cruise().drive("driver.setpoint", "50 km/h")) == REACHED
    assert final_speed(cruise().drive("driver.setpoint", formula="50", unit="km/h")) == REACHED
    stepped = cruise().add("step", "Step", parameters={"height": "50 km/h"})
    assert final_speed(stepped.connect("step.y", "driver.setpoint")) == REACHED


def test_a_table_that_its_gain_converts_is_not_converted_again(tmp_path):
    table = tmp_path / "cycle.csv"
    table.write_text("time [s],speed [km/h]\n0,50\n60,50\n")
    keys = {"table": table, "unit": "km/h", "gain": 1 / 3.6}
    assert final_speed(cruise().drive("driver.setpoint", **keys)) == REACHED


def test_a_limit_takes_the_unit_of_the_input_that_is_fed():
    assert final_speed(cruise(y_max="0.002 kN").drive("driver.setpoint", 50)) == pytest.approx(2)


def test_unlike_units_are_not_compared_and_the_advice_converts_them():
    with pytest.raises(cobond.InputError, match="are added or compared, but get") as refusal:
        cobond.run(cruise().add("dial", Dial).connect("dial.speed", "driver.setpoint"))
    advised = tomllib.loads("signal = " + re.search(r"{.*}", str(refusal.value))[0])["signal"]
    scenario = cruise().add("dial", Dial)
    scenario.data["connections"]["signals"].append(advised)
    assert final_speed(scenario) == REACHED


def test_a_signal_is_converted_as_it_leaves_a_block():
    scenario = cobond.Scenario().add("dial", Dial).add("belt", "VelocitySource")
    scenario.add("limit", "Limiter", parameters={"y_max": "10 m/s"})
    scenario.connect("dial.speed", "limit.u").connect("limit.y", "belt.v")
    assert cobond.run(scenario, stop_time=1)["belt.flange.v"] == pytest.approx(10)


def doubts(result):
    return [text for text in result.warnings if " from dial.speed" in text]


def test_a_sum_refuses_two_scales_and_converts_a_value():
    scenario = cruise().add("error", "Sum", parameters={"k2": -1}).connect("car.v", "error.u2")
    result = cobond.run(scenario.drive("error.u1", "36 km/h"))
    assert result["error.y"] == pytest.approx(10)
    scenario = cruise().add("error", "Sum", parameters={"k2": -1}).connect("car.v", "error.u2")
    with pytest.raises(cobond.InputError, match="are added or compared, but get"):
        cobond.run(scenario.add("dial", Dial).connect("dial.speed", "error.u1"))


@pytest.mark.parametrize("target", ["driver.setpoint", "belt.v"])
@pytest.mark.parametrize(("block", "k", "u"), [("Gain", "k", "u"), ("Sum", "k1", "u1")])
def test_a_factor_that_does_not_convert_gives_a_warning_and_keeps_its_numbers(block, k, u, target):
    for factor, count in ((-1, 1), (2, 1), (0.278, 0)):
        scenario = cruise().add("dial", Dial).add("belt", "VelocitySource")
        scenario.add("scale", block, parameters={k: factor}).connect("dial.speed", f"scale.{u}")
        result = cobond.run(scenario.connect("scale.y", target), record=[target])
        assert result[target] == pytest.approx(50 * factor)
        assert len(doubts(result)) == count


class ToMetres(Component):
    u, y = Input(0.0), Output()
    equations = (y == u / 3.6,)


def test_a_conversion_in_a_users_block_is_neither_repeated_nor_refused():
    scenario = cruise().add("dial", Dial).add("convert", ToMetres).add("belt", "VelocitySource")
    scenario.connect("dial.speed", "convert.u").connect("convert.y", "driver.setpoint")
    result = cobond.run(scenario.connect("convert.y", "belt.v"))
    assert result["car.v"][-1] == REACHED
    assert result["belt.flange.v"] == pytest.approx(50 / 3.6)
    assert not doubts(result)


def test_one_source_may_serve_loops_in_different_units():
    scenario = cruise().add("dial", Dial).add("other", "PID").add("step", "Step")
    scenario.connect("step.y", "driver.setpoint").connect("step.y", "other.setpoint")
    result = cobond.run(scenario.connect("dial.speed", "other.measurement"))
    assert result["car.v"][-1] == pytest.approx(1 - np.exp(-1), rel=1e-3)
    assert result["other.y"] == pytest.approx(-49)


def test_a_voltage_may_stand_for_a_speed(tmp_path):
    scenario = cruise().add("knob", "Capacitor", start={"u": 50 / 3.6})
    result = cobond.run(scenario.connect("knob.u", "driver.setpoint"))
    assert result["car.v"][-1] == REACHED
    assert any("m/s from car.v and V from knob.u" in text for text in result.warnings)
    (table := tmp_path / "knob.csv").write_text(f"time [s],knob [V]\n0,{50 / 3.6}\n9,{50 / 3.6}\n")
    assert final_speed(cruise().drive("driver.setpoint", table=table)) == REACHED
