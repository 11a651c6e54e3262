"""Opened loops against python-control, black boxes against their equations, and states of rest."""

import math

import control
import numpy as np
import pytest

import cobond
from cobond import linearise
from cobond_fmus import Component, Discrete, Parameter, State, When, after, der
from cobond_fmus.export.compiler import find_compiler
from support.motor import B, J, K, L, Motor, R, black_box
from support.optional import need

PLANT = control.tf([K], np.polyadd(np.polymul([L, R], [J, B]), [K * K]))
PI = control.tf([0.5, 20], [1, 0])
VOLTS = (K + R * B / K) * 200


def speed_loop(controller="PID", motor=None, **parameters):
    loop = cobond.Scenario({"experiment": {"stop_time": 0.2}}).add("m", **motor or {"model": Motor})
    loop.add("pi", controller, parameters={"Kp": 0.5, "Ki": 20, **parameters})
    loop.connect("pi.y", "m.u").connect("m.w", "pi.measurement")
    return loop.drive("pi.setpoint", 200).drive("m.load", 0)


def assert_same_loop(loop, expected, rel=1e-7):
    frequencies, found = np.geomspace(1, 600, 7), loop.margins()
    response = control.frequency_response(expected, frequencies).complex
    assert loop.frequency_response(frequencies) == pytest.approx(response, rel=rel)
    margins = [found.gain_margin, found.phase_margin, found.phase_crossover, found.crossover]
    assert margins == pytest.approx(control.margin(expected), rel=rel, nan_ok=True)


@pytest.mark.parametrize("signal", ["pi.y", "pi.measurement"])
def test_a_continuous_loop_has_the_margins_of_python_control(signal):
    loop = linearise(speed_loop(Ki=150), at="steady", open_loop_at=signal)
    assert_same_loop(loop, expected := control.tf([0.5, 150], [1, 0]) * PLANT)
    assert control.margin(loop.to_control()) == pytest.approx(control.margin(expected))
    assert loop.margins().is_stable == (control.feedback(expected).poles().real < 0).all()
    assert (loop.point["m.w"], loop.warnings) == (pytest.approx(200), ())


@pytest.mark.filterwarnings("ignore:.*Falling back")
@pytest.mark.parametrize("signal", ["pi.y", "m.w"])
def test_a_sampled_loop_has_the_margins_of_python_control(signal, tmp_path):
    loop = linearise(speed_loop("SampledPID", period=0.004), at="steady", open_loop_at=signal)
    expected = (0.5 + control.tf([20 * 0.004], [1, -1], 0.004)) * control.c2d(PLANT, 0.004)
    assert_same_loop(loop, expected, rel=1e-5)
    assert loop.to_control().dt == loop.period == 0.004
    page = loop.report(tmp_path / "modes.html").read_text()
    assert f"{control.margin(expected)[1]:.1f}°" in page
    if signal == "pi.y":
        closed = linearise(speed_loop("SampledPID", period=0.004))
        found = closed.frequency_response(50, "pi.setpoint", "m.w")
        assert found == pytest.approx(control.feedback(expected)(np.exp(0.2j)))


def test_a_gain_margin_may_lie_at_the_nyquist_frequency():
    loop = cobond.Scenario().add("node", "ThermalNode", parameters={"C_th": 1, "R_th": 1})
    loop.add("pid", "SampledPID", parameters={"period": 0.1, "Kp": 2})
    loop.connect("pid.y", "node.heat.Phi").connect("node.T", "pid.measurement")
    margins, a = linearise(loop, open_loop_at="pid.y", stop_time=1).margins(), math.exp(-0.1)
    assert margins.gain_margin == pytest.approx((1 + a) / (1 - a) / 2)
    assert margins.phase_crossover == pytest.approx(math.pi / 0.1)


@pytest.mark.parametrize("controller", ["PID", "SampledPID"])
def test_an_active_limit_is_named_and_a_later_time_is_clear_of_it(controller):
    loop = speed_loop(controller, y_min=-24, y_max=24, Ki=2, Kp=0.15)
    assert "pi.y (at 24)" in linearise(loop).warnings[0]
    assert not any("limit" in each for each in linearise(loop, at="150 ms").warnings)


@pytest.mark.parametrize(
    ("without", "method", "accuracy"),
    [
        ((), "directional derivatives", 1e-7),
        (("derivatives",), "differences", 1e-5),
        (("exchange",), "directional derivatives", 1e-7),
        (("exchange", "derivatives"), "differences", 1e-6),
        (("exchange", "derivatives", "states"), "differences with rollback", 1e-3),
    ],
)
def test_a_black_box_has_the_modes_and_margins_of_its_equations(
    tmp_path, without, method, accuracy
):
    need(find_compiler(), "needs a C compiler")
    loop = speed_loop(motor={"fmu": black_box(tmp_path, *without)})
    at = "steady" if "exchange" in without else "start"
    opened = linearise(loop, at=at, open_loop_at="m.u")
    assert opened.methods["m"].split(",")[0] == method
    assert_same_loop(opened, PI * PLANT, accuracy)
    poles = sorted([*PLANT.poles(), 0, -100], key=abs)
    assert opened.eigenvalues == pytest.approx(poles, rel=accuracy, abs=1e-6)
    assert opened.point["pi.integral"] == pytest.approx(VOLTS * (at == "steady"), rel=1e-4)


def test_a_black_box_that_offers_nothing_is_refused(tmp_path):
    need(find_compiler(), "needs a C compiler")
    box = black_box(tmp_path, "exchange", "derivatives", "states", "rollback")
    with pytest.raises(cobond.InputError, match="m has no equations"):
        linearise(speed_loop(motor={"fmu": box}))


class Room(Component):
    P, T0 = Parameter(1000.0, "W"), Parameter(293.15, "K")
    T, on = State(T0, "K"), Discrete(0.0, "1")
    C, G = Parameter(1000.0, "J/K"), Parameter(20.0, "W/K")
    outside, low, high = (Parameter(x, "K") for x in (278.15, 292.15, 294.15))
    equations = (C * der(T) == P * on - G * (T - outside),)
    events = (When(T < low, after(on) == 1), When(T > high, after(on) == 0))


def test_a_thermostat_rests_only_if_its_heater_is_too_weak():
    room = cobond.Scenario({"experiment": {"stop_time": 200}}).add("room", Room)
    with pytest.raises(cobond.SimulationError, match=r"no steady state.*keeps switching"):
        linearise(room, at="steady")
    room = room.changed({"experiment.start": "steady"})
    with pytest.raises(cobond.SimulationError, match=r"no steady state.*keeps switching"):
        cobond.run(room)
    assert cobond.run(room, set={"room.P": 200})["room.T"] == pytest.approx(288.15, rel=1e-9)


@pytest.mark.parametrize("controller", ["PID", "SampledPID"])
def test_a_run_begins_at_rest_under_its_first_inputs(controller):
    loop = speed_loop(controller, y_min=-24, y_max=24, Kp=0.1, Ki=2)
    loop.drive("pi.setpoint", formula="200 + 50 * (t > 0.1)")
    result = cobond.run(loop, set={"experiment.start": "steady"})
    assert result["m.w"][:250] == pytest.approx(200, rel=1e-8)
    assert result["pi.y"][0] == pytest.approx(VOLTS)
    assert result["m.w"][-1] > 230


@pytest.mark.parametrize("kind", ["model", "fmu"])
def test_trimming_finds_an_input_and_a_parameter(tmp_path, kind):
    need(find_compiler(), "needs a C compiler")
    motor = {kind: Motor if kind == "model" else black_box(tmp_path)}
    rig = cobond.Scenario({"experiment": {"stop_time": 0.1}}).add("m", **motor)
    found = cobond.trim(rig, free=["m.u", "m.b"], target={"m.w": "3000 rpm", "m.i": 2})
    w = 100 * math.pi
    assert found.values == pytest.approx({"m.u": 2 * R + K * w, "m.b": 2 * K / w})


def test_trimming_finds_an_unstable_rest_and_refuses_one_out_of_reach():
    level = {"arm.theta1": "60 deg", "arm.theta2": 0}
    arm = cobond.Scenario({"experiment": {"stop_time": 0.1}}).add("arm", "TwoLinkArm")
    held = cobond.trim(arm, free=["arm.shoulder.tau", "arm.elbow.tau"], target=level)
    assert list(held.values.values()) == pytest.approx([3.4335 / 2, 0.4905 / 2])
    assert any(mode.grows for mode in linearise(arm, at=held).modes)
    with pytest.raises(cobond.SimulationError, match=r"no values of pi\.setpoint"):
        cobond.trim(speed_loop(y_max=5), free=["pi.setpoint"], target={"m.w": 200})
