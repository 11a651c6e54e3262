"""Relations between parameters, and ports that cannot be turned round."""

import pytest

import cobond
from cobond_fmus import Component, Input, ModelError, Output, Parameter, constant, sqrt


class Ring(Component):
    outer = Parameter(0.1, "m")
    inner = Parameter(20.0, "mm")
    e = Parameter(1.0)
    wall = Output("m")
    equations = (wall == outer - inner,)
    requires = (~(sqrt(inner**2) + constant(1, "cm") > outer) & (-e < 0),)


def run(model=None, **keys):
    return cobond.run(cobond.Scenario().add("part", model, **keys), stop_time=0.1)


@pytest.mark.parametrize(
    ("model", "parameters", "words"),
    [
        ("Limiter", {"y_min": 2}, "Limiter requires y_min <= y_max, but y_min = 2 and y_max = 1"),
        ("PID", {"y_min": 1, "y_max": 0}, "PID requires y_min <= y_max"),
        ("SampledPID", {"Ki": 1, "y_max": 1, "period": 0.5}, r"SampledPID requires \(Tt >= period"),
        ("EndStop", {"s_min": "20 cm"}, "EndStop requires s_min <= s_max, but s_min = 0.2 m and"),
        ("RotationalEndStop", {"phi_max": -1}, "RotationalEndStop requires phi_min <= phi_max"),
    ],
)
def test_the_library_refuses_limits_in_the_wrong_order(model, parameters, words):
    with pytest.raises(cobond.InputError, match=f"components.part: {words}"):
        run(model, parameters=parameters)


@pytest.mark.parametrize(("backend", "fmi"), [("native", 3), ("python", 2)])
def test_a_requirement_travels_in_the_fmu_and_minds_the_units(tmp_path, backend, fmi):
    fmu = cobond.build(Ring, tmp_path, backend=backend, fmi=fmi)
    assert run(fmu=fmu, parameters={"inner": 89})["part.wall"][0] == pytest.approx(0.011)
    for parameters in ({"inner": 91}, {"e": 0}):
        with pytest.raises(cobond.InputError, match="Ring requires"):
            run(fmu=fmu, parameters=parameters)


def test_a_requirement_holds_in_a_group_during_a_run_too():
    scenario = cobond.Scenario({"groups": {"both": ["*"]}}).add("a", "Limiter").add("b", "Gain")
    with cobond.Simulation(scenario, stop_time=1) as simulation:
        simulation.set("a.y_max", 5)
        simulation.set("a.y_min", 4)
        with pytest.raises(cobond.InputError, match=r"a\.y_min = 4 and a\.y_max = 3"):
            simulation.set("a.y_max", 3)
        assert simulation.get("a.y_max") == 5


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("requires = (u > 0,)", "only parameters"),
        ("requires = (k == 1,)", "Compare parameters"),
        ("requires = (k < Parameter(1.0, 'm'),)", "not declared"),
        ("require = (k > 0,)", "Name it `requires`"),
        ("fixed_ports = ('a',)", "no port a"),
    ],
)
def test_a_requirement_that_cannot_work_is_refused_with_its_class(body, words):
    names = {"Component": Component, "Parameter": Parameter, "Input": Input}
    with pytest.raises(ModelError, match=words):
        exec(f"class A(Component):\n k = Parameter(1.0)\n u = Input(0.0)\n {body}", names)


@pytest.mark.parametrize(
    ("model", "letter"), [("EndStop", "F"), ("RotationalEndStop", "tau"), ("ReliefValve", "Qv")]
)
def test_a_port_with_a_dead_zone_cannot_be_turned_round(model, letter):
    with pytest.raises(cobond.InputError, match=rf"{model}\.a must take"):
        run(model, takes={"a": letter})
