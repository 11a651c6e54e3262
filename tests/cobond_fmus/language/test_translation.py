import math

import pytest

from cobond_fmus import (
    Component,
    Discrete,
    Every,
    Input,
    ListParameter,
    ModelError,
    Output,
    Parameter,
    State,
    When,
    after,
    constant,
    der,
    interpolate,
    sign,
    sin,
    sqrt,
    time,
    where,
)
from cobond_fmus.language import model_of
from cobond_fmus.library import Lookup, Winding
from support.evaluation import evaluate, meters, value_of


def test_mixed_scales_are_converted():
    class Wheel(Component):
        r = Parameter(250.0, "mm")
        n = Input(600.0, "rpm")
        tilt = Input(30.0, "deg")
        x = State(2.0, "km")
        height = Output("cm")
        equations = (der(x) == r * n, height == r * sin(tilt) + constant(1, "inch"))
        events = (When(x > r, after(x) == r),)

    model = model_of(Wheel)
    values = evaluate(model)
    assert values["der(x)"] == pytest.approx(0.25 * 20 * math.pi / 1000)
    assert values["height"] == pytest.approx(12.5 + 2.54)
    assert value_of(model, model.switches[0].indicator, values) == pytest.approx(1999.75)
    assert value_of(model, model.events[0].updates[0].value, values) == pytest.approx(0.00025)


def test_a_signed_root_has_units_and_raises_no_event():
    class Drag(Component):
        F_ref = Parameter(900.0, "N")
        v_ref = Parameter(1.0, "m/s")
        v = Input(-4.0, "m/s")
        F = Output("N")
        equations = (F == F_ref * sign(v) * sqrt(abs(v)) / v_ref**0.5,)

    model = model_of(Drag)
    assert model.switches == ()
    assert (evaluate(model)["F"], evaluate(model, {"v": 0.0})["F"]) == (-1800, 0)


@pytest.mark.parametrize("a", [-1.0, 0.0, 1.0])
@pytest.mark.parametrize("b", [-1.0, 0.0, 1.0])
def test_conditions_combine_as_in_logic(a, b):
    class Logic(Component):
        p = Input(0.0)
        q = Input(0.0)
        both = Output()
        either = Output()
        equations = (
            both == where((p > 0) & (q <= 0), 1, 0),
            either == where(~(p > 0) | (q < 0), 1, 0),
        )
        events = (When((p >= 0) & (q > 0)),)

    model = model_of(Logic)
    values = evaluate(model, {"p": a, "q": b})
    assert values["both"] == (a > 0 and b <= 0)
    assert values["either"] == (not a > 0 or b < 0)
    assert values[model.events[0].switch.name] == (a >= 0 and b > 0)


def test_only_conditions_on_the_time_and_what_is_steady_are_time_switches():
    class Timer(Component):
        t0 = Parameter(500.0, "ms")
        due = Discrete(3.0, "s")
        u = Input(0.0, "s")
        y = Output()
        equations = (
            y == where(time < t0, 1, 0) + where(2 * time > due, 2, 0) + where(time > u, 4, 0),
        )

    model = model_of(Timer)
    values = evaluate(model)
    first, second, third = model.switches
    assert [value_of(model, switch.at, values) for switch in (first, second)] == [0.5, 1.5]
    assert third.at is None
    assert [evaluate(model, {"time": t})["y"] for t in (0.0, 0.4, 0.5, 1.5)] == [1, 5, 4, 6]


def test_an_update_sees_old_values_unless_it_asks_for_new_ones():
    class Shift(Component):
        period = Parameter(10.0, "ms")
        a = Discrete(1.0)
        old = Discrete(0.0)
        new = Discrete(0.0)
        events = (Every(period, after(a) == a + 1, after(old) == a, after(new) == after(a)),)

    model = model_of(Shift)
    values = evaluate(model)
    (clock,) = model.clocks
    assert value_of(model, clock.period, values) == 0.01
    assert [value_of(model, update.value, values) for update in clock.updates] == [2, 1, 2]


def test_a_table_is_read_in_its_own_units_and_can_be_replaced():
    class Curve(Component):
        xs = ListParameter((0, 10), "mm")
        ys = ListParameter((0, 2), "kN")
        x = Input(0.005, "m")
        F = Output("N")
        equations = (F == interpolate(x, xs, ys),)

    assert evaluate(model_of(Curve))["F"] == pytest.approx(1000)
    longer = model_of(Curve, tables={"xs": (0, 4, 6), "ys": (0, 2, 6)})
    assert evaluate(longer)["F"] == pytest.approx(4000)


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ({"xs": (0, 1, 2)}, "xs has 3 values and ys has 2"),
        ({"xs": (1, 1)}, "value 2 of xs is not above"),
        ({"ys": (0, math.nan)}, "Lookup.ys holds NaN"),
        ({"xss": (0, 1)}, "Did you mean xs?"),
        ({"u": (0, 1)}, "Lookup.u cannot be a list"),
    ],
)
def test_a_bad_table_is_refused(tables, message):
    with pytest.raises(ModelError, match=message):
        model_of(Lookup, tables=tables)


def test_a_constant_that_is_not_real_is_refused():
    class Root(Component):
        y = Output()
        equations = (y == sqrt(-1),)

    with pytest.raises(ModelError, match=r"`y == sqrt\(-1\)` is never a finite real number"):
        model_of(Root)


def test_meters_measure_storage_and_every_port():
    model = model_of(Winding)
    values = evaluate(model, {"i": 2.0, "supply.u": 12.0, "emf.u": 3.0})
    assert meters(model, values) == pytest.approx(
        {
            "stored": 0.02,
            "inflow.supply": 24,
            "moved.supply": 24,
            "inflow.emf": -6,
            "moved.emf": 6,
            "inflow.heat": -8,
            "moved.heat": 8,
            "entropy.heat": -8 / 293.15,
        }
    )
