"""Changes at given times, held against closed forms."""

import numpy as np
import pytest

import cobond
from cobond.scenario.build import build_system

PUSHED = {
    "experiment": {"stop_time": 3, "output_interval": 0.1},
    "components": {"mass": {"model": "Mass"}},
    "inputs": {"mass.flange.F": 1},
}
LOOP = {
    "experiment": {"stop_time": 3, "output_interval": 0.1},
    "components": {
        "mass": {"model": "Mass", "start": {"v": 1}},
        "drag": {"model": "Gain", "parameters": {"k": -1}},
    },
    "connections": {
        "signals": [
            ["mass.flange.v", "drag.u"],
            {"from": "drag.y", "to": "mass.flange.F", "gain": 1},
        ]
    },
}


def test_an_input_and_a_parameter_change_and_go_back():
    entries = [
        {"time": 2, "release": ["mass.flange.F"], "set": {"mass": {"m": "500 g"}}},
        {"time": "1000 ms", "set": {"mass.flange.F": "-3 N"}},
    ]
    found = cobond.compare(PUSHED | {"at": entries}, reference="equations")
    expected = np.interp(found.result.time, [0, 1, 2, 3], [0, 1, -2, 0])
    np.testing.assert_allclose(found.result["mass.v"], expected, atol=1e-6)
    np.testing.assert_allclose(found.expected["mass.v"], expected, atol=1e-10)


def test_the_model_exchange_reference_follows_a_parameter():
    found = cobond.compare(
        PUSHED | {"at": [{"time": 1, "bias": {"mass.m": "-500 g"}}]}, reference="model-exchange"
    )
    expected = np.interp(found.result.time, [0, 1, 3], [0, 1, 5])
    np.testing.assert_allclose(found.expected["mass.v"], expected, atol=1e-10)


def test_a_change_at_the_start_is_the_first_value():
    result = cobond.run(PUSHED | {"at": [{"time": 0, "set": {"mass.m": 4}}]})
    np.testing.assert_allclose(result["mass.v"], result.time / 4, atol=1e-9)


def test_a_stuck_sensor_is_followed_by_the_run_and_by_its_reference():
    entries = [{"time": 1, "set": {"drag.u": 0.2}}, {"time": 2, "release": ["drag.u"]}]
    found = cobond.compare(LOOP | {"at": entries}, tolerance=1e-5)
    time = found.result.time
    stuck = np.exp(-np.minimum(time, 1)) - 0.2 * np.clip(time - 1, 0, 1)
    expected = stuck * np.exp(-np.maximum(time - 2, 0))
    np.testing.assert_allclose(found.result["mass.v"], expected, atol=2e-5)
    assert found.reference == "equations"
    assert found.error < 1e-5


def test_an_override_adds_no_lag_to_a_plain_run():
    late = {"at": [{"time": 2, "set": {"drag.u": 0}}]}
    free, stuck = (cobond.run(LOOP | more, step=0.1, plain=True) for more in ({}, late))
    np.testing.assert_array_equal(stuck["mass.v"][:21], free["mass.v"][:21])
    assert stuck["mass.v"][-1] == stuck["mass.v"][-5]
    assert list(stuck) == list(free)


@pytest.mark.parametrize(
    ("entry", "more", "message"),
    [
        ({}, {}, r"at\[1\]: nothing happens"),
        ({"set": {"mass.v": 1}}, {}, "mass.v is not an input"),
        ({"set": {"mass.m": -1}}, {}, "must be above 0"),
        ({"set": {"mass.m": "1 m"}}, {}, "does not convert"),
        ({"release": ["mass.m"]}, {}, "released before it is set"),
        ({"set": {"mass.m": 2}}, {"inputs": {"mass.m": {"formula": "1 + t"}}}, "follows a formula"),
        (
            {"set": {"mass.flange.F": 2}},
            {
                "components": {"mass": {"model": "Mass"}, "spring": {"model": "Spring"}},
                "connections": {"bonds": [["mass.flange", "spring.b"]]},
                "inputs": {},
            },
            "is in a bond",
        ),
    ],
)
def test_what_cannot_change_is_refused(entry, more, message):
    with pytest.raises(cobond.InputError, match=message):
        build_system(PUSHED | more | {"at": [{"time": 1, **entry}]})


def test_a_parameter_that_only_jumps_costs_few_more_steps():
    unchanged = cobond.run("motor_cart", tolerance=1e-6, global_error="off")
    data = {"extends": "motor_cart", "at": [{"time": 1, "set": {"cart.k": 41}}]}
    changed = cobond.compare(data, tolerance=1e-6, global_error="off")
    assert changed.result.steps < 1.3 * unchanged.steps
    assert changed.error < 1e-6
