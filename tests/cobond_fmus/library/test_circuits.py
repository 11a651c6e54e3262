"""Switching circuits and a car, from parts, against separately written equations."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.integrate import solve_ivp
from scipy.interpolate import RectBivariateSpline, RegularGridInterpolator

import cobond
from cobond_fmus import Component, Input, circuit
from cobond_fmus.library import OpAmp, Resistor, Transformer, VoltageSource
from support.both import scenario_of

TIGHT = {"rtol": 1e-9, "atol": 1e-9}


def test_a_rectifier_charges_its_capacitor_through_two_diodes():
    result = cobond.run("rectifier", tolerance=1e-6)

    def rate(t, u):
        charging = max(abs(12 * np.sin(100 * np.pi * t)) - 1.4 - u[0], 0) / 0.52
        return [(charging - u[0] / 20) / 2200e-6]

    exact = solve_ivp(rate, (0, 0.1), [0], t_eval=result.time, max_step=1e-4, **TIGHT).y[0]
    assert_allclose(result["C.u"], exact, atol=3e-4)  # The equation has no leaks.
    assert all(check.passed for check in result.checks)


def buck(R, periods):
    """The current and the voltage after each period, with ideal blocking."""

    def rates(source):
        return lambda t, x: [(source - 0.01 * x[0] - x[1]) / 47e-6, (x[0] - x[1] / R) / 22e-6]

    def stops(t, x):
        return x[0]

    stops.terminal, stops.direction = True, -1
    x = [0, 0]
    for _ in range(periods):
        x = solve_ivp(rates(24), (0, 8e-6), x, **TIGHT).y[:, -1]
        free = solve_ivp(rates(-0.5), (0, 12e-6), x, events=stops, **TIGHT)
        end, x = (free.t[-1], free.y[:, -1]) if x[0] > 0 else (0, [0, x[1]])
        x = [x[0], x[1] * np.exp((end - 12e-6) / R / 22e-6)]
        yield x


WHOLE_BUCK = """
R, period = Parameter(2.0), Parameter(2e-5, "s")
i, u, on, bridge = State(0.0), State(0.0), Discrete(0.0), Output()
_diode = where(-bridge > 0.5, (-bridge - 0.5) / 0.01 + 5e-7, -bridge / 1e6)
equations = (
    i == (24 - bridge) / where(on > 0.5, 0.01, 1e6) + _diode,
    47e-6 * der(i) == bridge - u,
    22e-6 * der(u) == i - u / R,
)
events = (Every(period, after(on) == 1), Every(period, after(on) == 0, offset=0.4 * period))"""


@pytest.mark.parametrize("R", [2.0, 100.0])
def test_a_buck_converter_from_parts_is_right_and_takes_few_more_steps_than_one(tmp_path, R):
    result = cobond.run("buck", set={"load.R0": R})
    i, u = np.transpose(list(buck(R, 100)))
    assert_allclose(result["L.i"][20::20], i, atol=3e-3)
    assert_allclose(result["C.u"][20::20], u, atol=3e-3)
    assert (i[-1] > 1) == (R == 2)
    whole = scenario_of(tmp_path, WHOLE_BUCK, parameters={"R": R})
    one = cobond.run(whole, stop_time=2e-3, output_interval=1e-6)
    assert one["part.u"][-1] == pytest.approx(u[-1], abs=3e-3)
    assert result.summary["steps"] <= 5 * one.summary["steps"]


class Amplifier(Component):
    """Inverts with a gain of 10, and drives a load through a transformer."""

    u = Input(0.0, "V", "Signal")
    source, amplifier, transformer = VoltageSource(u=u), OpAmp(), Transformer(ratio=3)
    first, back, load = Resistor(R0=1e3), Resistor(R0=1e4), Resistor(R0=50)
    connections = circuit(
        {
            source.port: ("in", 0),
            first.port: ("in", "minus"),
            back.port: ("minus", "out"),
            amplifier.sense: (0, "minus"),
            amplifier.out: ("out", 0),
            transformer.primary: ("out", 0),
            transformer.secondary: ("load", 0),
            load.port: ("load", 0),
        }
    )


def test_an_amplifier_has_the_gain_of_its_resistors_up_to_its_rails():
    scenario = cobond.Scenario().add("a", Amplifier)
    scenario.drive("a.u", formula="2 * sin(t) - 4 * (t >= 1.55) * (t < 2.05)")
    result = cobond.run(scenario, stop_time=7.0, output_interval=0.1, tolerance=1e-7)
    t = result.time
    out = np.clip(-10 / (1 + 11e-5) * (2 * np.sin(t) - 4 * (t >= 1.55) * (t < 2.05)), -15, 15)
    assert_allclose(result["a.load.P"], (out / 3) ** 2 / 50, atol=1e-6)


def test_the_electric_car_agrees_with_a_separate_simulation(pytestconfig):
    result = cobond.run("electric_car", tolerance=1e-6)
    cycle = np.loadtxt(
        pytestconfig.rootpath / "scenarios/electric_car.csv", delimiter=",", skiprows=1
    )
    speeds = np.array([0, 3000, 6000, 9000]) * np.pi / 30
    losses = ((20, 250, 900), (80, 340, 1050), (200, 500, 1300), (400, 760, 1700))
    loss = RectBivariateSpline(speeds, (0, 30, 60), losses, kx=3, ky=2)
    limit = RegularGridInterpolator((speeds, (36, 50)), ((60, 60), (40, 55), (20, 28), (13, 18)))
    gearing = 10 / 0.28

    def rates(t, x):
        v, integral, soc, u1, T = x
        error, w = np.interp(t, *cycle.T) - v, gearing * v
        pedal = np.clip(0.8 * error + integral, -1, 1)
        u = inner = 12 * (np.interp(soc, (0.5, 0.9, 1), (3.7, 4.05, 4.2)) + u1)
        limits = limit([(abs(w), 36), (abs(w), 50)])
        for _ in range(8):
            tau = pedal * np.interp(u, (36, 50), limits)
            power = tau * w + loss.ev(abs(w), abs(tau))
            u = (inner + np.sqrt(inner**2 - 4 * 0.013 * power)) / 2
        i, force = -power / u, gearing * tau - 60 * np.tanh(v / 0.1) - 0.35 * v * abs(v)
        return [
            force / (600 + 0.02 * gearing**2),
            0.2 * error + pedal - (0.8 * error + integral),
            i / 150 / 3600,
            (i - u1 / 1e-3) / 2e4,
            (1e-3 * i**2 + u1**2 / 1e-3 - T / 3) / 2500,
        ]

    exact = solve_ivp(
        rates, (0, 200), [0, 0, 0.9, 0, 0], "LSODA", result.time, rtol=1e-7, atol=1e-9
    )
    assert_allclose(result["car.v"], exact.y[0], atol=2e-4)
    assert_allclose(result["battery.cells[7].cell.soc"], exact.y[2], atol=1e-6)
    assert_allclose(result["battery.cells[12].body.T"] - 293.15, exact.y[4], atol=1e-4)
    assert all(check.passed for check in result.checks)
    assert result.summary["energy"]["closure"] < 1e-4
