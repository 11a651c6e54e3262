"""Connected model-exchange FMUs, solved together as one system."""

import re

import numpy as np
import pytest
from scipy.linalg import expm

import cobond
from cobond_fmus.export.compiler import find_compiler
from support import systems
from support.foreign import lag, oscillator, part, scenario
from support.optional import need


@pytest.fixture(autouse=True)
def compiler():
    need(find_compiler(), "needs a C compiler")


def exchanged(model, **more):
    return {"model": model, "interface": "model-exchange", **more}


def is_joined(result):
    return "one solver" in result.summary["scheme_reason"]


@pytest.mark.parametrize(("fmi", "rollback"), [(2, False), (3, True)])
def test_stiff_coupling_takes_few_steps_even_without_rollback(tmp_path, fmi, rollback):
    """Each pushes the other with 1e5 times its speed, which is a mode of 1e5 rad/s between them."""
    folder = oscillator(tmp_path, fmi, rollback)
    a, b = part(folder, {"x": 1.0}, k=3e5, d=1e4), part(folder, k=2e5, d=1e5)
    gains = {"a.gear": 100_000, "b.gear": -100_000}
    system = scenario({"a": a, "b": b}, [("a.v", "b.u"), ("b.v", "a.u")], inputs=gains)
    description = folder / "modelDescription.xml"
    description.write_text(re.sub(r' unit="[^"]*"', "", description.read_text()))
    result = cobond.run(system, tolerance=1e-6, record=["a.x", "b.x"])
    rates = np.array([[0, 1, 0, 0], [-3e5, -1e4, 0, 1e5], [0, 0, 0, 1], [0, -1e5, -2e5, -1e5]])
    exact = np.array([expm(rates * time) @ [1, 0, 0, 0] for time in result.time])
    assert result["b.x"] == pytest.approx(exact[:, 2], abs=1e-6 * np.ptp(exact[:, 2]))
    assert result.summary["steps"] < 1000
    assert result.summary["scheme_reason"] == "one solver integrates a and b together"


@pytest.mark.parametrize(
    "options", [{"scheme": "jacobi"}, {"degree": 2}, {"step": 0.05}, {"engine": "fmpy"}]
)
def test_they_stay_apart_where_the_coupling_is_chosen_or_nothing_is_compiled(tmp_path, options):
    folder = oscillator(tmp_path, 2)
    system = scenario({"a": part(folder, {"v": 1.0}), "b": part(folder)}, [("a.x", "b.u")])
    result = cobond.run(system, **options)
    assert not is_joined(result)
    assert result["b.x"][-1] == pytest.approx(1 / 6, rel=1e-2)


def ball_and_follower(folder, **more):
    """The follower, which steps first, integrates the height of the ball."""
    parts = {"follower": part(folder), "ball": part(folder, {"x": 1.0}, g=8, floor=1, **more)}
    return parts, [("ball.x", "follower.u")]


@pytest.mark.parametrize("rollback", [False, True])
@pytest.mark.parametrize("has_company", [False, True])
def test_an_event_of_a_later_member_is_on_time(tmp_path, rollback, has_company):
    parts, signals = ball_and_follower(oscillator(tmp_path / "m", 3, rollback))
    if has_company:
        other = oscillator(tmp_path / "other", 2, rollback)
        parts["other"] = part(other, {"x": 1.0}, k=1)
    result = cobond.run(scenario(parts, signals, stop_time=1.7))
    # It lands at 0.5 s and 1.3 s. The area under each arc is 2/3 of its height times its length.
    area = 1 / 3 + 2 / 3 * 0.64 * 0.8 + 2.56 * 0.4**2 / 2 - 4 * 0.4**3 / 3
    assert is_joined(result)
    assert result["follower.v"][-1] == pytest.approx(area, abs=1e-7)
    assert result["ball.bounces"][-1] == 2


def test_a_discrete_signal_between_them_passes_at_its_event_without_rollback(tmp_path):
    parts, signals = ball_and_follower(oscillator(tmp_path, 2, rollback=False))
    signals.append(("ball.bounces", "follower.gear"))
    result = cobond.run(scenario(parts, signals, stop_time=1.2))
    assert result["follower.v"][-1] == pytest.approx(3.2 * 0.7**2 / 2 - 4 * 0.7**3 / 3, abs=1e-7)
    assert not [warning for warning in result.warnings if "late" in warning]


def test_a_later_member_ends_the_run_by_its_own_name(tmp_path):
    parts, signals = ball_and_follower(oscillator(tmp_path, 3), period=0.1, last=3)
    result = cobond.run(scenario(parts, signals))
    assert result.time[-1] == pytest.approx(0.3)
    assert "ball ended the run" in result.outcome.message


@pytest.mark.parametrize(("wall", "fault"), [(0.5, "returned Discard"), (-0.5, "at t =")])
def test_a_later_member_that_refuses_or_crashes_is_named(tmp_path, wall, fault):
    folder = oscillator(tmp_path, 2, rollback=False)
    parts = {"first": part(folder), "m": part(folder, {"x": wall - 0.5, "v": 1.0}, wall=wall)}
    with pytest.raises(cobond.RunFailed, match=rf"^m: .*fmi2GetDerivatives {fault}"):
        cobond.run(scenario(parts, [("m.x", "first.u")]), protected=True)


def test_chatter_is_put_down_to_the_member_that_has_the_events(tmp_path):
    parts, signals = ball_and_follower(oscillator(tmp_path, 2))
    parts["other"] = part(parts["ball"]["fmu"])
    # The rebounds accumulate at t = 4.5 s.
    with pytest.raises(cobond.RunFailed, match=r"^ball: events chatter at t = 4\.[45]"):
        cobond.run(scenario(parts, signals, stop_time=5.0))


def test_they_are_coupled_to_a_co_simulation_fmu_between_them(tmp_path):
    folder = oscillator(tmp_path / "m", 2)
    parts = {"a": part(folder, {"x": 1.0}, k=4), "lag": part(lag(tmp_path / "lag", 2))}
    parts["b"] = part(folder, k=9)
    signals = [("a.x", "b.u"), ("b.x", "lag.u"), ("lag.x", "a.u")]
    result = cobond.run(scenario(parts, signals), tolerance=1e-4)
    rates = np.zeros((5, 5))
    rates[[0, 1, 1, 2, 3, 3, 4, 4], [1, 0, 4, 3, 2, 0, 4, 2]] = 1, -4, 1, 1, -9, 1, -1, 1
    exact = np.array([expm(rates * time) @ [1, 0, 0, 0, 1] for time in result.time])
    assert is_joined(result)
    assert result["a.x"] == pytest.approx(exact[:, 0], abs=1e-4 * np.ptp(exact[:, 0]))


def test_an_algebraic_loop_among_them_is_left_to_the_master():
    """x' = y, where y = cos(y)."""
    parts = {name: exchanged(systems.model(name)) for name in ("Cosine", "Integrator")}
    result = cobond.run(scenario(parts, [("Cosine.y", "Cosine.u"), ("Cosine.y", "Integrator.u")]))
    assert is_joined(result)
    assert result["Integrator.x"] == pytest.approx(0.7390851332151607 * result.time, abs=1e-8)


def test_a_long_stiff_chain_is_solved_with_a_sparse_jacobian(tmp_path):
    count, folder = 40, oscillator(tmp_path, 3)
    parts = {f"m{n}": part(folder, {"x": float(n == 0)}, k=1e6, d=1e5) for n in range(count)}
    signals = [(f"m{n}.x", f"m{n + 1}.u") for n in range(count - 1)]
    gears = {f"m{n}.gear": 1_000_000 for n in range(count)}
    description = folder / "modelDescription.xml"
    declared = '<Output valueReference="0" dependencies=""/></ModelStructure>'
    description.write_text(description.read_text().replace("</ModelStructure>", declared))
    result = cobond.run(scenario(parts, signals, inputs=gears, stop_time=6.0), record=["m39.x"])
    rates = np.kron(np.eye(count), [[0, 1], [-1e6, -1e5]])
    rates += np.kron(np.eye(count, k=-1), [[0, 0], [1e6, 0]])
    step, exact = expm(rates * 0.3), [np.eye(2 * count)[0]]
    for _ in range(20):
        exact.append(step @ exact[-1])
    last = np.array(exact)[:, -2]
    assert result["m39.x"] == pytest.approx(last, abs=1e-5 * np.ptp(last))


def test_bonds_and_feed_through_give_what_co_simulation_does():
    whole = {"extends": "motor_cart", "experiment": {"stop_time": 2.0}}
    names = ("winding", "copper", "converter", "drum", "cart")
    components = {name: {"interface": "model-exchange"} for name in names}
    expected, result = cobond.run(whole), cobond.run(whole | {"components": components})
    assert is_joined(result)
    assert not result.warnings
    for name in ("cart.x", "copper.T", "winding.i"):
        assert result[name] == pytest.approx(expected[name], abs=1e-5 * np.ptp(expected[name]))


def test_an_input_can_be_set_and_a_snapshot_restored(tmp_path):
    folder = oscillator(tmp_path, 3)
    system = scenario({"a": part(folder), "b": part(folder)}, [("b.x", "a.u")], stop_time=3.0)
    with cobond.Simulation(system) as simulation:
        simulation.advance(1.0)
        snapshot = simulation.snapshot()
        for push in (24.0, -48.0):
            simulation.set("b.u", push)
            simulation.advance(1.0)
            assert simulation.get("a.x") == pytest.approx(push / 24)
            simulation.restore(snapshot)
