import math
from dataclasses import replace

import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.linalg import expm

import cobond
from cobond.analysis.reference.compiled import solve_compiled
from cobond.analysis.reference.equations import FlatSystem
from cobond.analysis.reference.monolithic import reference_kind, solve_reference
from cobond.analysis.reference.pieces import SourcePieces
from cobond.scenario.build import build_system
from cobond.system import Column, Drive, Settings, Signal
from cobond.system.sources import Table
from cobond_fmus.export.compiler import find_compiler
from support import hybrid
from support.optional import need


def by_scipy(system, times):
    return solve_reference(replace(system, settings=replace(system.settings, engine="fmpy")), times)


def by_cvode(system, times):
    """Unlike `solve_reference`, this does not fall back to SciPy."""
    need(find_compiler(), "the compiled reference needs a C compiler")
    return solve_compiled(system, np.array(times, float))[0]


either_solver = pytest.mark.parametrize("solve", [by_cvode, by_scipy])


def reference(system, times, solve=solve_reference):
    rows = solve(system, times)
    return dict(zip((column.name for column in system.columns), rows.T, strict=True))


def scenario(stop_time, **experiment):
    return cobond.Scenario({"experiment": {"stop_time": stop_time, **experiment}})


def motor_cart_rates(t, state):
    i, T, x, v, theta, omega = state
    R = 2 * (1 + 4e-3 * (T - 293.15))
    s, c = math.sin(theta), math.cos(theta)
    forces = [2.5 * i - 39.24 * x - 0.5 * v + 0.25 * omega**2 * s, -0.25 * 9.81 * s]
    a, alpha = np.linalg.solve([[2, 0.25 * c], [0.25 * c, 0.125]], forces)
    di = (12 * math.sin(0.6 * math.pi * t) - R * i - 2.5 * v) / 0.01
    return [di, (R * i**2 - (T - 293.15) / 2) / 10, v, a, omega, alpha]


@either_solver
def test_motor_cart_gives_the_known_values_and_those_of_a_separate_ode(solve):
    system = build_system("motor_cart")
    times = np.linspace(0, 20, 2001)
    found = reference(system, times, solve)
    names = ("winding.i", "copper.T", "cart.x", "cart.v", "cart.theta", "cart.omega")
    known = (-0.837823147, 332.852887, -0.0768043582, 0.738884662, -0.0305249552, 0.346584060)
    assert reference_kind(system) == "equations"
    assert [found[name][-1] for name in names] == pytest.approx(known, rel=1e-8)
    start = [0, 293.15, 0, 0, 0, 0]
    ode = solve_ivp(motor_cart_rates, (0, 20), start, "LSODA", times, rtol=1e-13, atol=1e-14)
    for name, expected in zip(names, ode.y, strict=True):
        assert abs(found[name] - expected).max() < 1e-9 * np.ptp(expected), name


@either_solver
def test_a_stiff_system_is_as_exact_at_every_row(solve):
    stiff = scenario(5.0).add("mass", "Mass", start={"v": 1})
    stiff.add("link", "SpringDamper", parameters={"k": 1e6, "d": 1e6}, start={"s": 1})
    times = np.append(np.geomspace(1e-8, 1, 30), np.linspace(1.1, 5, 70))
    found = reference(build_system(stiff.bond("mass.flange", "link.b")), times, solve)
    rates, shapes = np.linalg.eig([[0, 1], [-1e6, -1e6]])
    expected = shapes @ (np.exp(np.outer(rates, times)) * np.linalg.solve(shapes, [[1], [1]]))
    assert abs([found["link.s"], found["mass.v"]] - expected).max() < 1e-9


@pytest.fixture(scope="module")
def ball():
    return build_system(scenario(2.2).add("ball", f"{hybrid.FILE}:Ball"))


@either_solver
def test_rows_at_a_balls_impacts_hold_the_speed_after_them(ball, solve):
    found = reference(ball, [*hybrid.impact_times(5), 2.1], solve)
    assert found["ball.x"][:5] == pytest.approx(0, abs=1e-11)
    assert found["ball.v"][:5] == pytest.approx(19.62**0.5 * 0.7 ** np.arange(1, 6), abs=1e-10)


def test_a_reference_that_cannot_go_on_says_why(ball):
    with pytest.raises(cobond.SimulationError, match=r"(?i)(?=.*t = 2\.5586).*impacts accumulate"):
        solve_reference(ball, [0, 4])


def test_times_must_rise(ball):
    with pytest.raises(cobond.InputError, match="must rise"):
        solve_reference(ball, [1, 0.5])


@either_solver
def test_rows_that_miss_a_tick_by_rounding_hold_its_sample(solve):
    sampled = scenario(3.0).add("hold", "SampleHold", parameters={"period": 0.1})
    times = np.arange(301) * 0.01
    found = reference(
        build_system(sampled.drive("hold.u", formula="t + 10 * (t >= 1)")), times, solve
    )
    ticks = np.arange(301) // 10 / 10
    assert found["hold.y"] == pytest.approx(ticks + 10 * (ticks > 1), abs=1e-12)


@either_solver
def test_a_narrow_pulse_counts_and_every_kind_of_column_works(solve):
    pushed = scenario(100.0).add("mass", "Mass", parameters={"m": 2.0})
    pushed.drive("mass.flange.F", formula="1e6 * (t > 70 and t < 70.000001) + (t > 0)")
    system = build_system(pushed)
    names = ("v", "flange.F", "m", "der(v)", "flange.v", "time")
    system = replace(system, columns=tuple(Column(name, Signal("mass", name)) for name in names))
    rows = solve(system, [0, 70, 100])
    assert rows[0] == pytest.approx([0, 1, 2, 0.5, 0, 0])
    assert rows[1] == pytest.approx([35, 1e6 + 1, 2, 500000.5, 35, 70])
    assert rows[2] == pytest.approx([50.5, 1, 2, 0.5, 50.5, 100], rel=1e-9)


@either_solver
def test_a_repeating_table_is_followed_from_a_late_start(tmp_path, solve):
    (tmp_path / "saw.csv").write_text("time,F\n0,0\n0.1,1\n0.1,0\n0.3,0\n")
    pushed = scenario(3003.0, start_time=3000.0).add("mass", "Mass")
    pushed.drive("mass.flange.F", table=str(tmp_path / "saw.csv"), column="F", repeat=True)
    assert reference(build_system(pushed), [3003.0], solve)["mass.v"] == pytest.approx(
        0.5, rel=1e-9
    )


@pytest.fixture
def evaluations(monkeypatch):
    calls, rates = [], FlatSystem.rates
    monkeypatch.setattr(FlatSystem, "rates", lambda *given: calls.append(0) or rates(*given))
    return calls


@either_solver
def test_a_stiff_system_crosses_many_knots_exactly_and_cheaply(tmp_path, evaluations, solve):
    knots = np.arange(31.0)
    forces = np.random.default_rng(0).normal(size=31)
    np.savetxt(tmp_path / "log.csv", np.c_[knots, forces], delimiter=",", header="t,F", comments="")
    tied = scenario(30.0).add("mass", "Mass").add("push", "ForceSource")
    tied.add("link", "SpringDamper", parameters={"k": 1e4, "d": 1e3})
    tied.bond("mass.flange", "link.b", "push.flange")
    tied.drive("push.F", table=str(tmp_path / "log.csv"))
    found = reference(build_system(tied), np.arange(121) / 4, solve)
    quarter = expm(np.array([[0, 1, 0, 0], [-1e4, -1e3, 1, 0], [0, 0, 0, 1], [0, 0, 0, 0]]) / 4)
    rows = [np.array([0, 0, forces[0], 0])]
    for slope in np.diff(forces).repeat(4):
        rows.append(quarter @ [*rows[-1][:3], slope])
    for name, expected in zip(("link.s", "mass.v"), np.transpose(rows), strict=False):
        assert abs(found[name] - expected).max() < 1e-10 * np.ptp(expected)
    assert len(evaluations) < 2000 * len(knots)


def test_a_stiff_system_whose_input_loses_its_value_says_so():
    tied = scenario(10.0).add("node", "ThermalNode", parameters={"C_th": 1e-4})
    tied.drive("node.heat.Phi", formula="sqrt(5 - t) + (t > 9)")
    with pytest.raises(cobond.SimulationError, match=r"sqrt\(5 - t\).* has no value at t = 5"):
        solve_reference(build_system(tied), [0, 10])


def test_a_stiff_system_that_leaves_its_domain_before_a_knot_says_where(tmp_path):
    (tmp_path / "tank.py").write_text(
        "from cobond_fmus import Component, Parameter, State, der, sqrt\n"
        "class Tank(Component):\n"
        "    x, y, rate = State(1.0), State(0.0), Parameter(1.0)\n"
        "    equations = (der(x) == -rate, der(y) == 1e5 * (sqrt(x) - y))\n"
    )
    tank = scenario(3.0).add("it", f"{tmp_path}/tank.py:Tank")
    system = build_system(tank.add("step", "Step", parameters={"t0": 2}))
    with pytest.raises(cobond.SimulationError, match=r"undefined.*sqrt"):
        solve_reference(system, [0, 3])


@either_solver
def test_a_long_oscillation_beside_a_stiff_part_keeps_its_phase(solve):
    swing = scenario(50.0).add("mass", "Mass", start={"v": 1}).add("link", "Spring")
    swing.add("node", "ThermalNode", parameters={"C_th": 1e-4}, start={"T": 300})
    swing.bond("mass.flange", "link.b").drive("node.heat.Phi", formula="t > 49")
    times = np.linspace(0, 50, 101)
    assert (
        abs(reference(build_system(swing), times, solve)["mass.v"] - np.cos(10 * times)).max()
        < 2e-10
    )


def test_a_bend_too_slight_for_a_breakpoint_is_still_followed():
    times = np.linspace(-1, 1, 200_001)
    drive = Drive(Signal("a", "u"), Table("bowl", times, 1 + 1e-6 * times**2))
    drives = SourcePieces([drive], Settings(start_time=-1.0, stop_time=1.0, output_interval=1.0))
    drives.pass_to(0.0)
    assert drives.pieces[0](0.0) == pytest.approx(1, abs=1e-14)


def as_black_boxes(system, *names):
    members = tuple(replace(m, recipe=None) if m.name in names else m for m in system.members)
    return replace(system, members=members)


@pytest.fixture
def native():
    need(find_compiler(), "native FMUs need a C compiler")


@pytest.mark.parametrize("boxes", [("mass",), ("mass", "link")])
def test_black_boxes_join_the_equations_through_model_exchange(native, boxes):
    swing = scenario(2.0).add("mass", "Mass", start={"v": 1}).add("link", "SpringDamper")
    system = as_black_boxes(build_system(swing.bond("mass.flange", "link.b")), *boxes)
    times = np.linspace(0, 2, 41)
    found = reference(system, times)
    expected = np.array([expm(np.array([[0, 1], [-100, -1]]) * t)[:, 1] for t in times]).T
    assert reference_kind(system) == "model-exchange"
    assert abs([found["link.s"], found["mass.v"]] - expected).max() < 1e-9


def test_a_black_boxs_impacts_are_located(native, ball):
    found = reference(as_black_boxes(ball, "ball"), [*hybrid.impact_times(5), 2.1])
    assert found["ball.v"][:5] == pytest.approx(19.62**0.5 * 0.7 ** np.arange(1, 6), abs=1e-9)


@pytest.mark.parametrize("boxes", [("hold",), ("limit",), ("hold", "limit")])
def test_events_pass_between_black_boxes_and_equations(native, boxes):
    chain = scenario(2.0).add("hold", "SampleHold", parameters={"period": 0.3})
    chain.add("limit", "Limiter").connect("hold.y", "limit.u").drive("hold.u", formula="t + 0.1")
    found = reference(as_black_boxes(build_system(chain), *boxes), np.arange(21) * 0.1)
    assert found["limit.y"] == pytest.approx(np.minimum(np.arange(21) // 3 * 0.3 + 0.1, 1))


@pytest.mark.parametrize("boxes", [(), ("gain",), ("gain", "sum")])
def test_an_algebraic_loop_of_high_gain_is_solved(native, boxes):
    loop = scenario(1.0).add("sum", "Sum").add("gain", "Gain", parameters={"k": -4})
    loop.connect("sum.y", "gain.u").connect("gain.y", "sum.u2").drive("sum.u1", formula="t")
    found = reference(as_black_boxes(build_system(loop), *boxes), [0, 0.5, 1])
    assert found["sum.y"] == pytest.approx([0, 0.1, 0.2], abs=1e-12)


def test_an_fmu_that_only_steps_allows_no_monolithic_solution():
    lone = build_system(scenario(1.0).add("mass", "Mass"), backend="python")
    system = as_black_boxes(lone, "mass")
    assert reference_kind(system) is None
    with pytest.raises(cobond.InputError, match="neither for mass"):
        solve_reference(system, [0, 1])
