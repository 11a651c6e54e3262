"""Model-exchange FMUs as components."""

import numpy as np
import pytest
from scipy.linalg import expm

import cobond
from support.foreign import lag, oscillator, part, passer, scenario

every_version = pytest.mark.parametrize("fmi", [1, 2, 3])


def two_masses(folder):
    """Each one's position pushes the other."""
    parts = {"a": part(folder, {"x": 1.0}, k=30, d=0.5), "b": part(folder, k=20)}
    return scenario(parts, [("a.x", "b.u"), ("b.x", "a.u")], stop_time=2.0)


def two_masses_exact(times):
    rates = np.array([[0, 1, 0, 0], [-30, -0.5, 1, 0], [0, 0, 0, 1], [1, 0, -20, 0]])
    return np.array([expm(rates * time) @ [1, 0, 0, 0] for time in times])


@pytest.mark.parametrize(
    ("fmi", "options"),
    [
        (1, {}),
        (2, {"engine": "fmpy"}),
        (2, {"scheme": "implicit"}),
        (3, {"scheme": "jacobi"}),
        (3, {"scheme": "gauss-seidel"}),
    ],
)
def test_coupled_fmus_hold_the_tolerance(tmp_path, fmi, options):
    result = cobond.run(two_masses(oscillator(tmp_path, fmi)), tolerance=1e-5, **options)
    exact = two_masses_exact(result.time)[:, 2]
    assert abs(result["b.x"] - exact).max() < 1e-5 * np.ptp(exact)
    assert not [warning for warning in result.warnings if "roll back" in warning and fmi > 1]


@every_version
def test_the_reference_solves_them_as_one(tmp_path, fmi):
    from cobond.analysis.reference.monolithic import solve_reference
    from cobond.scenario.build import build_system

    system = build_system(two_masses(oscillator(tmp_path, fmi)), record=["b.x"])
    times = np.linspace(0, 2, 5)
    assert solve_reference(system, times)[:, 0] == pytest.approx(two_masses_exact(times)[:, 2])


@pytest.mark.parametrize(("fmi", "rollback"), [(1, False), (2, False), (2, True), (3, True)])
@pytest.mark.parametrize("is_alone", [True, False])
def test_a_ball_bounces_on_time(tmp_path, fmi, rollback, is_alone):
    folder = oscillator(tmp_path, fmi, rollback)
    parts = {"ball": part(folder, {"x": 1.0}, g=8, floor=1)}
    parts |= {} if is_alone else {"other": part(folder, {"x": 1.0}, k=1)}
    result = cobond.run(scenario(parts, stop_time=1.7), global_error="off")
    # It lands at 0.5 s with 4 m/s, and again 0.8 s later with 3.2 m/s.
    time = result.time
    since = np.select([time < 0.5, time < 1.3], [time + 0.5, time - 0.5], time - 1.3)
    speed = np.select([time < 0.5, time < 1.3], [4.0, 3.2], 2.56)
    assert result["ball.x"] == pytest.approx(speed * since - 4 * since**2, abs=1e-6)
    assert result["ball.bounces"][-1] == 2


@every_version
@pytest.mark.parametrize("options", [{}, {"step": 0.05}, {"step": 0.25}])
def test_time_events_tick_on_time_and_may_end_the_run(tmp_path, fmi, options):
    clock = part(oscillator(tmp_path, fmi), period=0.1, last=7)
    result = cobond.run(scenario({"clock": clock}), start_time=0, **options)
    assert result.time[-1] == pytest.approx(0.7, abs=1e-12)
    assert list(result["clock.ticks"]) == [row // 2 for row in range(15)]
    assert "clock ended the run" in result.outcome.message


@every_version
def test_a_step_event_is_granted(tmp_path, fmi):
    result = cobond.run(scenario({"m": part(oscillator(tmp_path, fmi), {"v": 1.0}, mark=0.52)}))
    assert list(result["m.marked"]) == list(result.time > 0.52)


@pytest.mark.parametrize("fmi", [2, 3])
def test_a_discrete_input_follows_another_fmus_event(tmp_path, fmi):
    folder = oscillator(tmp_path, fmi)
    parts = {"clock": part(folder, period=0.25), "m": part(folder)}
    result = cobond.run(scenario(parts, [("clock.ticks", "m.gear")], inputs={"m.u": 1.0}))
    assert result["m.v"][-1] == pytest.approx(0.25 * (1 + 2 + 3), abs=1e-8)


@pytest.mark.parametrize("fmi", [2, 3])
def test_a_discrete_input_that_changes_unannounced_is_set_in_event_mode(tmp_path, fmi):
    counter = passer(tmp_path / "counter", attributes='canBeInstantiatedOnlyOncePerProcess="true"')
    parts = {"counter": part(counter), "m": part(oscillator(tmp_path / "m", fmi))}
    system = scenario(parts, [("counter.steps", "m.gear")], inputs={"m.u": 1.0})
    result = cobond.run(system, step=0.05, degree=0, scheme="jacobi")
    assert result["m.v"][-1] == pytest.approx(0.05 * sum(range(20)))


def test_a_stiff_fmu_follows_its_input(tmp_path):
    stiff = part(oscillator(tmp_path, 3), k=1e6, d=1e6 + 1)
    system = scenario({"m": stiff}, inputs={"m.u": {"formula": "1e6 * t"}})
    result = cobond.run(system)
    assert result["m.x"] == pytest.approx(result.time + np.expm1(-result.time), abs=1e-5)


def test_a_snapshot_holds_the_solver_too(tmp_path):
    ball = part(oscillator(tmp_path, 3), {"x": 1.0}, g=8, k=3, floor=1, period=0.3)
    with cobond.Simulation(scenario({"ball": ball}, stop_time=2.0)) as simulation:
        simulation.advance(0.2)
        snapshot, ends = simulation.snapshot(), []
        for _ in range(2):
            simulation.advance(1.0)
            ends.append([simulation.get(f"ball.{name}") for name in ("x", "bounces", "ticks")])
            simulation.restore(snapshot)
    assert ends[0] == ends[1]
    assert ends[0][1:] == [2, 4]


def test_one_with_its_own_step_runs_beside_co_simulation(tmp_path):
    slow = part(oscillator(tmp_path / "m", 2), period=0.3) | {"step": 0.05}
    system = scenario({"lag": part(lag(tmp_path / "lag", 2)), "m": slow}, [("lag.x", "m.u")])
    result = cobond.run(system)
    assert result["m.v"][-1] == pytest.approx(1 - np.exp(-1), rel=0.03)
    assert result["m.ticks"][-1] == 3


def test_derivatives_that_stay_refused_fail_the_run_by_name(tmp_path):
    stuck = part(oscillator(tmp_path, 2), {"v": 1.0}, wall=0.5)
    with pytest.raises(cobond.RunFailed, match=r"^m: .* t = 0\.[45]") as failure:
        cobond.run(scenario({"m": stuck}))
    assert failure.value.result.time[-1] >= 0.45


def test_a_crash_names_the_call_that_the_solver_made(tmp_path):
    doomed = part(oscillator(tmp_path, 2, rollback=False), {"x": -1.0, "v": 1.0}, wall=-0.5)
    with pytest.raises(cobond.RunFailed, match=r"^m: .*fmi2GetDerivatives"):
        cobond.run(scenario({"m": doomed}), protected=True)


def test_our_own_models_give_the_same_result_by_either_interface():
    whole = {"extends": "motor_cart", "experiment": {"stop_time": 0.5}}
    mixed = whole | {"components": {"cart": {"interface": "model-exchange"}}}
    expected = cobond.run(whole)["cart.x"]
    assert cobond.run(mixed)["cart.x"] == pytest.approx(expected, abs=1e-5 * np.ptp(expected))
