import numpy as np
import pytest

import cobond
from support import stickler, systems

G, E = 9.81, 0.8
IMPACTS = np.sqrt(2 / G) * (1 + 2 * np.cumsum([0, E, E**2, E**3, E**4]))


def height(times):
    count = np.searchsorted(IMPACTS, times)
    since = times - np.append(-IMPACTS[0], IMPACTS)[count]
    return np.sqrt(2 * G) * E**count * since - G * since**2 / 2


@pytest.mark.parametrize("master", [{"tolerance": 1e-6}, {"step": 0.01}])
@pytest.mark.parametrize("backend", ["native", "python"])
@pytest.mark.parametrize("scheme", ["jacobi", "gauss-seidel", "implicit"])
def test_a_second_fmu_sees_each_impact_when_it_happens(scheme, backend, master):
    result = cobond.run("bouncing_ball", backend=backend, scheme=scheme, **master)
    assert result.summary["event_times"] == pytest.approx(IMPACTS, abs=1e-6)
    assert result["ball.h"] == pytest.approx(height(result.time), abs=1e-6)
    assert result["follower.x"] == pytest.approx(height(result.time), abs=1e-6)


@pytest.mark.parametrize("backend", ["native", "python"])
def test_an_event_sets_off_one_in_another_fmu_at_the_same_instant(backend):
    scenario = cobond.load("bouncing_ball")
    scenario.add("counter", systems.model("Counter"))
    scenario.connect("ball.v", "counter.u")
    result = cobond.run(scenario, backend=backend)
    assert np.array_equal(result["counter.n"], np.searchsorted(IMPACTS, result.time))


def counting(backend, fmi, folder, formula):
    """The second counts when the first has counted twice."""
    counter = cobond.build(systems.model("Counter"), folder, backend=backend, fmi=fmi)
    scenario = systems.blank(1.0, rows=4)
    scenario.add("first", fmu=counter)
    scenario.add("second", fmu=counter)
    scenario.add("shift", "Sum")
    scenario.drive("shift.u2", value=-1.5)
    scenario.connect("first.n", "shift.u1")
    scenario.connect("shift.y", "second.u")
    scenario.drive("first.u", formula=formula)
    return scenario


@pytest.mark.parametrize(
    ("backend", "fmi"), [("native", 3), ("native", 2), ("python", 3), ("python", 2)]
)
def test_what_a_jump_sets_off_happens_in_that_instant(backend, fmi, tmp_path):
    scenario = counting(backend, fmi, tmp_path, "(t >= 0.25) - (t >= 0.5) + (t >= 1)")
    for master in ({}, {"step": 0.25, "degree": 0}):
        result = cobond.run(scenario, **master)
        assert list(result["first.n"]) == [0, 1, 1, 1, 2]
        assert list(result["second.n"]) == [0, 0, 0, 0, 1]
        assert result.summary["event_times"] == [0.25, 0.5, 1.0]
    with cobond.Simulation(scenario) as simulation:
        # A native FMU without Event Mode takes no step of zero.
        if (backend, fmi) == ("native", 2):
            simulation.advance(0.1)
        counts = []
        for value in (1, -1, 1):
            simulation.set("first.u", value)
            counts.append((simulation.get("first.n"), simulation.get("second.n")))
        simulation.advance(0.1)
        counts.append((simulation.get("first.n"), simulation.get("second.n")))
    assert counts == [(1, 0), (1, 0), (2, 1), (2, 1)]


@pytest.mark.parametrize("master", [{}, {"step": 0.1, "degree": 0}])
def test_what_an_event_has_yet_to_settle_is_no_extreme(master, tmp_path):
    scenario = systems.blank(1.0, rows=10)
    source = cobond.build("Step", tmp_path, backend="python")
    scenario.add("source", fmu=source, parameters={"t0": 0.45, "height": 70})
    scenario.add("limiter", "Limiter")
    scenario.connect("source.y", "limiter.u")
    extremes = cobond.run(scenario, **master).outcome.extremes
    assert (extremes["source.y"], extremes["limiter.y"]) == ((0, 70), (0, 1))


def test_without_rollback_the_lag_is_reported():
    scenario = cobond.load("bouncing_ball")
    scenario.add("box", fmu=stickler.fmu(2, "vi"), parameters={"b1": 1.0})
    scenario.connect("ball.v", "box.u1")
    result = cobond.run(scenario, max_step=1e-3, global_error="off")
    assert result["ball.h"] == pytest.approx(height(result.time), abs=5e-3)
    assert any("ball had an event within a step" in warning for warning in result.warnings)


@pytest.mark.parametrize("backend", ["native", "python"])
def test_a_ball_that_comes_to_rest_ends_in_an_error(backend):
    with pytest.raises(cobond.RunFailed, match="accumulate") as run:
        cobond.run("bouncing_ball", stop_time=5, backend=backend, timeout=60)
    assert run.value.result.time[-1] == pytest.approx(9 * IMPACTS[0], abs=0.01)


@pytest.mark.parametrize("master", [{"tolerance": 1e-4}, {"step": 0.01}])
@pytest.mark.parametrize("backend", ["native", "python"])
def test_chatter_between_two_fmus_ends_in_an_error(backend, master):
    scenario = systems.blank(2.0)
    scenario.add("plant", systems.model("Integrator"), start={"x": 0.777})
    scenario.add("relay", systems.model("Relay"))
    scenario.connect("plant.x", "relay.u")
    scenario.connect("relay.y", "plant.u")
    with pytest.raises(cobond.RunFailed, match=r"relay: [Ee]vents chatter at t = \d") as run:
        cobond.run(scenario, backend=backend, timeout=60, **master)
    assert run.value.result.outcome.failed_member == "relay"


@pytest.mark.parametrize(
    "master", [{"tolerance": 1e-4}, {"step": 0.07}, {"step": 0.1, "degree": 0}]
)
def test_jumps_of_an_input_are_landed_on_and_rows_hold_the_value_after(master):
    scenario = systems.blank(1.0, rows=10, record=["area.x", "area.u"])
    scenario.add("area", systems.model("Integrator"))
    scenario.drive("area.u", formula="(t > 0.3) + 1000 * (t >= 0.55) * (t < 0.5501)")
    result = cobond.run(scenario, **master)
    assert list(result["area.u"]) == [0] * 3 + [1] * 8
    assert result["area.x"][-1] == pytest.approx(0.8, abs=1e-9)


def test_setting_a_formula_aside_leaves_the_others_running():
    scenario = systems.blank(1.0)
    scenario.add("sum", "Sum")
    scenario.drive("sum.u1", formula="t > 0.5")
    scenario.drive("sum.u2", formula="t")
    with cobond.Simulation(scenario, step=0.1, degree=0) as simulation:
        simulation.set("sum.u1", 2)
        simulation.advance(0.9)
        assert simulation.get("sum.y") == pytest.approx(2.9)


@pytest.mark.parametrize("master", [{"tolerance": 1e-5}, {"step": 0.01, "degree": 0}])
@pytest.mark.parametrize("backend", ["native", "python"])
def test_a_clock_ticks_on_time(backend, master):
    scenario = systems.blank(1.0, rows=20)
    scenario.add("sampler", "SampleHold", parameters={"period": 0.1})
    scenario.drive("sampler.u", formula="t")
    result = cobond.run(scenario, backend=backend, **master)
    assert result["sampler.y"] == pytest.approx(np.arange(21) // 2 * 0.1, abs=1e-8)


def test_a_jump_that_no_fmu_announces_is_located():
    kicked = stickler.part(2, "vri", fault="kick", fault_time=0.4321)
    follower = stickler.part(2, "vri", b1=1)
    scenario = stickler.scenario(
        {"kicked": kicked, "follower": follower}, [("kicked.v", "follower.u1")]
    )
    result = cobond.run(scenario, tolerance=1e-6)
    assert result["follower.v"] == pytest.approx(np.maximum(result.time - 0.4321, 0), abs=1e-7)
    assert result.summary["event_times"] == pytest.approx([0.4321], abs=1e-6)


@pytest.mark.parametrize("master", [{"tolerance": 1e-7}, {"step": 0.01}])
def test_stop_when_ends_the_run_where_it_comes_true(master):
    result = cobond.run("bouncing_ball", stop_when="ball.h < 0.5", **master)
    assert result.time[-1] == pytest.approx(np.sqrt(1 / G), abs=1e-7)
    assert result["ball.h"][-1] == pytest.approx(0.5, abs=1e-7)
    assert np.all(np.diff(result.time) > 0)


@pytest.mark.parametrize("engine", ["kernel", "fmpy"])
def test_stop_when_is_met_though_it_is_true_only_within_a_step(engine):
    scenario = systems.blank(100.0, stop_when="area.x > 0.9999")
    scenario.add("area", systems.model("Integrator"))
    scenario.drive("area.u", formula="cos(t)")
    result = cobond.run(scenario, engine=engine)
    assert result.time[-1] == pytest.approx(np.arcsin(0.9999), abs=2e-3)


@pytest.mark.parametrize("fmi", [2, 3])
def test_an_fmu_may_end_the_run(fmi):
    scenario = stickler.two_masses(fmi, "vri", fault="terminate", fault_time=0.495)
    result = cobond.run(scenario, step=0.01)
    assert (result.status, result.time[-1]) == ("done", pytest.approx(0.5))
    assert "right ended the run" in result.summary["message"]


@pytest.mark.parametrize("master", [{"step": 0.1}, {"tolerance": 1e-4}])
def test_a_formula_follows_a_step_that_a_lone_fmu_cuts_short(master):
    scenario = systems.blank(2.0, record=["saw.u", "saw.x"])
    scenario.add("saw", systems.model("Sawtooth"))
    scenario.drive("saw.u", formula="t")
    result = cobond.run(scenario, output_interval=0.005, **master)
    assert result["saw.u"] == pytest.approx(result.time, abs=1e-12)
    assert result["saw.x"][-1] == pytest.approx(2.0 % 0.3, abs=1e-8)
