"""Diodes, whose curves are flat on one side of a corner and steep on the other."""

import math

import pytest
from scipy.integrate import solve_ivp
from scipy.optimize import brentq

import cobond
from support.both import scenario_of, solutions

both = pytest.mark.parametrize("backend", ["native", "python"])


@both
def test_a_piecewise_linear_diode_turns_off_without_chatter(tmp_path, backend):
    body = """
L, E, Vf = Parameter(100, "uH"), Parameter(10, "V"), Parameter(0.5, "V")
Ron, Roff = Parameter(10, "mOhm"), Parameter(100, "kOhm")
i, u = State(1, "A"), Output("V")
equations = (L * der(i) == -u - E, i == where(u > Vf, (u - Vf) / Ron + Vf / Roff, u / Roff))"""
    scenario = scenario_of(tmp_path, body)
    for found in solutions(scenario, backend, stop_time=2e-5, output_interval=5e-6):
        assert found["part.i"][1] == pytest.approx(1051 * math.exp(-5e-4) - 1050, rel=1e-6)
        assert found["part.i"][-1] == pytest.approx(-1e-4, rel=1e-3)


@both
def test_a_loop_of_fmus_is_solved_where_an_exponential_overflows(backend):
    """A coil is charged for 8 µs, and then left to a diode."""
    scenario = cobond.Scenario()
    scenario.add("pwm", "Pulse", parameters={"period": 2e-5, "width": 0.4})
    scenario.add("V", "VoltageSource", start={"u": -24}).add("s", "Series")
    scenario.add("sw", "Switch", takes={"port": "i"}).add("L", "Inductor", parameters={"L": 1e-4})
    scenario.add("D", "ExponentialDiode").bond("s.a", "L.port", "D.port")
    scenario.bond("V.port", "s.supply").bond("s.b", "sw.port").connect("pwm.y", "sw.gate")
    result = cobond.run(scenario, backend=backend, stop_time=1.5e-5, output_interval=1e-6)

    def voltage(i):
        return 0.04 * math.log(-i / 1e-9)

    charged = -2400 * (1 - math.exp(-8e-4))
    exact = solve_ivp(lambda t, i: [voltage(i[0]) / 1e-4], (0, 7e-6), [charged], rtol=1e-9).y[0, -1]
    assert result["L.i"][-1] == pytest.approx(exact, rel=1e-4)
    assert result["s.a.u"][-1] == pytest.approx(voltage(exact), rel=1e-3)


def test_two_diodes_in_fmus_of_their_own_share_a_current_from_the_first_row_on():
    scenario = cobond.Scenario().add("V", "VoltageSource").add("s", "Series")
    scenario.add("R", "Resistor", parameters={"R0": 100}, takes={"port": "i"})
    scenario.add("D1", "ExponentialDiode").add("D2", "ExponentialDiode", parameters={"Vt": 0.03})
    scenario.bond("V.port", "s.supply").bond("s.b", "R.port").bond("s.a", "D1.port", "D2.port")
    scenario.drive("V.u", formula="where(t < 0.45, 24, where(t < 0.75, -24, 300))")
    result = cobond.run(scenario, stop_time=1, output_interval=0.1)

    def excess(u, supply):
        currents = (1e-9 * math.expm1(u / Vt) + u / 1e8 for Vt in (0.04, 0.03))
        return u + 100 * sum(currents) - supply

    exact = [brentq(excess, -30, 2, (supply,)) for supply in [24] * 5 + [-24] * 3 + [300] * 3]
    assert result["s.a.u"] == pytest.approx(exact, rel=1e-8)
