"""Diodes, whose curves are flat on one side of a corner and steep on the other."""

import math

import pytest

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
