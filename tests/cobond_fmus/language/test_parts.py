"""Components made of parts."""

import textwrap

import numpy as np
import pytest

import cobond
import cobond_fmus
from cobond_fmus import (
    Component,
    Electrical,
    Input,
    ListParameter,
    ModelError,
    Output,
    Parameter,
    Rotational,
    bond,
    circuit,
    library,
)
from cobond_fmus.language import model_of
from cobond_fmus.library import (
    Capacitor,
    Gear,
    Inertia,
    Lookup,
    Resistor,
    SampleHold,
    VoltageSource,
)
from support.evaluation import evaluate


class Drive(Component):
    ratio = Parameter(5.0, "1", "Gear ratio")
    wheels = [Inertia(J=J) for J in (1e-4, 0.3)]
    gear = Gear(ratio=ratio)
    shaft = Rotational()

    connections = (bond(shaft, wheels[0].shaft, gear.a), bond(gear.b, wheels[1].shaft))


class Cell(Component):
    R = Parameter(100.0, "mOhm")
    resistor = Resistor(R0=R)
    store = Capacitor(C=2.0, u=3.0)
    port = Electrical()

    connections = (circuit({port: ("+", 0), resistor.port: ("+", "c"), store.port: ("c", 0)}),)


class Pack(Component):
    R = Parameter(0.5, "Ohm")
    cells = [Cell(R=each) for each in (R, 2 * R, 3 * R)]
    port = Electrical()
    first = Output("V")

    connections = (
        circuit({port: (3, 0)} | {cell.port: (n + 1, n) for n, cell in enumerate(cells)}),
    )
    equations = (first == cells[0].store.u,)


@pytest.mark.parametrize("backend", ["native", "python"])
def test_two_wheels_on_a_rigid_gear_turn_as_one(backend):
    scenario = cobond.Scenario().add("motor", "TorqueSource").drive("motor.tau", 2.0)
    scenario.add("drive", Drive, parameters={"ratio": 4}, start={"wheels[1].w": 8})
    result = cobond.run(scenario.bond("motor.shaft", "drive.shaft"), stop_time=1, backend=backend)
    speed = 8 + 2 * result.time / (1e-4 + 0.3 / 16)
    assert result["drive.wheels[2].w"] == pytest.approx(speed / 4, rel=1e-6)
    energy = result.summary["energy"]
    assert energy["closure"] < 1e-6
    stored = energy["components"]["drive.wheels[2]"]["stored"]
    assert stored == pytest.approx(0.15 * (speed[-1] ** 2 - 64) / 16)


def test_nested_parts_pass_parameters_down_and_ports_up():
    scenario = cobond.Scenario().add("pack", Pack, parameters={"R": 0.25})
    scenario.add("load", "Resistor", parameters={"R0": 1.5}).bond("pack.port", "load.port")
    result = cobond.run(scenario, stop_time=2, tolerance=1e-6)
    assert result["pack.first"] == pytest.approx(3 * np.exp(-result.time / 2), rel=1e-5)
    assert result.summary["energy"]["closure"] < 1e-5
    with pytest.raises(cobond.InputError, match=r"requires R0 > 0 in resistor.*but R = -1"):
        cobond.run(scenario, stop_time=2, set={"pack.R": -1})


def test_signals_tables_and_clocks_pass_between_parts():
    class Supply(Component):
        levels = ListParameter((0.0, 10.0))
        period = Parameter(20.0, "ms")
        demand = Input(0.5)
        table = Lookup(ys=levels, u=demand)
        half = Lookup(xs=[0, 10], ys=[0, 5], u=table.y)
        hold = SampleHold(period=period, u=half.y)
        source = VoltageSource()
        load = Resistor(R0=2)
        connections = (bond(source.port, load.port),)
        equations = (source.u == half.y,)

    model = model_of(Supply, tables={"levels": (0, 8), "half.ys": (0, 2.5)})
    assert [variable.name for variable in model.inputs] == ["demand"]
    assert evaluate(model)["load.port.i"] == pytest.approx(0.5)
    assert float(model.clocks[0].period.subs(model.parameters[0].symbol, 20)) == pytest.approx(0.02)


def test_a_subclass_replaces_a_part():
    class Direct(Drive):
        gear = Gear(ratio=1)

    values = evaluate(model_of(Direct), {"shaft.tau": 0.3001})
    assert values["der(wheels[2].w)"] == pytest.approx(1)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("c = Inertia(j=1)", "part.py:5: Inertia has no parameter, state or input j"),
        ("c = Inertia(J=-1)", "J=-1 breaks the limit above=0"),
        ("c = Inertia(J='2 kg')", "Give a finite number in kg*m^2"),
        ("c = Inertia(J=m)", "in `c.J = m`: the units disagree"),
        ("c = Gear(ratio=a.w / b.w)", "it reads a part"),
        ("u = Input(1.0, '1')\nc = Gear(ratio=u)", "a parameter cannot change"),
        ("connections = (bond(a.shaft, b.shft),)", "Inertia has no variable, port or part shft"),
        ("connections = (bond(a.shaft, b.w),)", "`b.w` is not a port"),
        ("connections = (bond(a.shaft, Inertia().shaft),)", "cannot connect Inertia(...).shaft"),
        ("connections = (bond(a.shaft, Inertia.shaft),)", "cannot connect shaft"),
        ("c = Mass()\nconnections = (bond(a.shaft, c.flange),)", "c.flange is Translational"),
        ("connections = (circuit({a.shaft: (1, 0)}),)", "a.shaft is no electrical port"),
        ("conections = (bond(a.shaft, b.shaft),)", "List it in `connections`"),
        ("connections = (bond(a.shaft, b.shaft),) * 2", "a.shaft is connected twice"),
        ("p = Rotational()", "no equation gives p.tau"),
        (
            "s = [SpeedSource(w=1), SpeedSource(w=2)]\nconnections = bond(s[0].shaft, s[1].shaft)",
            "`s[1]: shaft.w == w`, `s[2]: shaft.w == w`, `s[2].shaft.w == s[1].shaft.w` are too "
            "many equations for s[1].shaft.w, s[2].shaft.w, and there are too few equations for "
            "s[1].shaft.tau, s[2].shaft.tau",
        ),
        (
            "c = Inertia(w=1)\nd = Inertia(w=2)\nconnections = bond(c.shaft, d.shaft)",
            "the start values c.w = 1 and d.w = 2 contradict each other",
        ),
    ],
)
def test_a_mistake_is_named_with_its_part(body, message):
    head = "class Whole(Component):\n    m = Parameter(1.0, 'kg')\n"
    head += "    a = Inertia()\n    b = Inertia()\n"
    names = {name: getattr(cobond_fmus, name) for name in cobond_fmus.__all__}
    names |= {name: getattr(library, name) for name in library.NAMES}

    def define_and_solve():
        exec(compile(head + textwrap.indent(body, "    "), "part.py", "exec"), names)
        model_of(names["Whole"])

    with pytest.raises(ModelError) as refusal:
        define_and_solve()
    assert message in str(refusal.value)


def test_a_class_from_a_function_takes_its_parts_classes_along():
    class Heavy(Inertia):
        J = Parameter(3.0, "kg*m^2")

    class Pair(Component):
        wheels = [Heavy(), Heavy(J=1)]
        shaft = Rotational()
        connections = (bond(shaft, wheels[0].shaft, wheels[1].shaft),)

    result = cobond.run(cobond.Scenario().add("p", Pair).drive("p.shaft.tau", 2), stop_time=1)
    assert result["p.wheels[2].w"][-1] == pytest.approx(0.5)
