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
