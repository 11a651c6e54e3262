import numpy as np
import pytest
from scipy.optimize import brentq

import cobond
from cobond.coupling.stepping.loops import LoopSolver
from cobond.engine.memory import Buffer, Memory, cells_needed
from cobond.engine.plan import Loop
from support import stickler, systems

SPLIT_MASS = 0.57120512


@pytest.mark.parametrize("backend", ["native", "python"])
def test_auto_solves_the_split_mass_without_iterating_steps(backend):
    result = cobond.run("split_mass", backend=backend)
    assert result["driven.x"][-1] == pytest.approx(SPLIT_MASS, abs=1e-5)
    assert result["driven.a"][0] == pytest.approx(-50)
    assert result.summary["scheme"] == "jacobi"


@pytest.mark.parametrize(
    ("fmi", "letters", "scheme"),
    [(2, "vr", "implicit"), (2, "vriu", "implicit"), (2, "vid", "jacobi"), (3, "vie", "jacobi")],
)
def test_auto_solves_it_by_whatever_black_boxes_offer(fmi, letters, scheme):
    result = cobond.run(stickler.split_mass(fmi, letters), tolerance=1e-5)
    assert result["driven.x"][-1] == pytest.approx(SPLIT_MASS, abs=1e-5)
    assert result.summary["scheme"] == scheme
    assert result.summary["scheme_reason"]


def test_reused_secants_solve_a_linear_step_in_about_two_sweeps():
    result = cobond.run(stickler.split_mass(2, "vri"), step=1e-3, degree=1)
    assert result.summary["do_steps"] / (2 * result.steps) < 2.5


@pytest.mark.parametrize(
    "master", [{"tolerance": 1e-4}, {"step": 1e-3}, {"step": 1e-2, "degree": 0}]
)
@pytest.mark.parametrize("scheme", ["jacobi", "gauss-seidel"])
def test_a_run_that_diverges_on_it_says_so(scheme, master):
    with pytest.raises(cobond.RunFailed, match=r"diverges at t = .*implicit") as run:
        cobond.run(stickler.split_mass(2, "v"), scheme=scheme, **master)
    assert str(run.value).startswith(f"{run.value.result.outcome.failed_member}.")


def test_a_nonlinear_loop_is_solved_at_every_row():
    scenario = systems.blank(1.0)
    scenario.add("sum", "Sum", parameters={"k1": 1.5})
    scenario.add("cosine", systems.model("Cosine"))
    scenario.connect("cosine.y", "sum.u1")
    scenario.connect("sum.y", "cosine.u")
    scenario.drive("sum.u2", formula="t")
    result = cobond.run(scenario, tolerance=1e-7)
    exact = [brentq(lambda y, t=t: 1.5 * np.cos(y) + t - y, 0, 2, xtol=1e-14) for t in result.time]
    assert result["sum.y"] == pytest.approx(exact, abs=1e-7)


def test_a_loop_that_loses_its_solution_names_its_variables_and_residual():
    scenario = systems.blank(1.0)
    scenario.add("square", systems.model("Parabola"))
    scenario.connect("square.y", "square.u")
    scenario.drive("square.c", formula="t")
    with pytest.raises(cobond.RunFailed, match=r"square\.y \(residual \S+\).* t = 0\.2[45]") as run:
        cobond.run(scenario, timeout=60)
    result = run.value.result
    assert result["square.y"][:49] == pytest.approx(
        0.5 - np.sqrt(0.25 - result.time[:49]), abs=1e-3
    )


def test_an_event_comes_to_rest_in_a_loop():
    scenario = systems.blank(1.0)
    scenario.add("sum", "Sum", parameters={"k1": -3.0})
    scenario.add("limiter", "Limiter", parameters={"y_min": -9, "y_max": 9})
    scenario.connect("limiter.y", "sum.u1")
    scenario.connect("sum.y", "limiter.u")
    scenario.drive("sum.u2", formula="10 * sin(5 * t) * (t % 0.1 < 0.0525)")
    result = cobond.run(scenario, tolerance=1e-7)
    is_on = np.arange(201) % 20 <= 10
    assert result["sum.y"] == pytest.approx(2.5 * np.sin(5 * result.time) * is_on, abs=1e-6)


def saturating(gain, before, after, **limiter):
    """y = -gain * Limiter(y) + w, where w jumps."""
    scenario = systems.blank(1.0, rows=2)
    scenario.add("sum", "Sum", parameters={"k1": -gain})
    scenario.add("limiter", "Limiter", **limiter)
    scenario.connect("limiter.y", "sum.u1")
    scenario.connect("sum.y", "limiter.u")
    scenario.drive("sum.u2", formula=f"where(t < 0.45, {before}, {after})")
    return scenario


@pytest.mark.parametrize("gain", [30, 1e6, 1e9])
@pytest.mark.parametrize(
    ("backend", "interface"),
    [("python", "co-simulation"), ("native", "co-simulation"), ("native", "model-exchange")],
)
def test_a_jump_throws_a_loop_off_its_limit(backend, interface, gain):
    scenario = saturating(gain, -2 * gain, gain / 3, interface=interface)
    # No value that is tried on the way may set off an event.
    scenario.add("shift", "Sum")
    scenario.drive("shift.u2", value=-0.9)
    scenario.connect("limiter.y", "shift.u1")
    scenario.add("counter", systems.model("Counter"))
    scenario.connect("shift.y", "counter.u")
    result = cobond.run(scenario, backend=backend)
    inside = gain / 3 / (1 + gain)
    assert result["limiter.y"] == pytest.approx([-1, inside, inside], abs=1e-6)
    assert result["counter.n"][-1] == 0


@pytest.mark.parametrize("backend", ["native", "python"])
def test_so_it_does_within_one_fmu_and_in_the_reference(backend):
    scenario = saturating(30, -60, 10).data | {"groups": {"loop": ["sum", "limiter"]}}
    comparison = cobond.compare(scenario, backend=backend)
    assert comparison.result["sum.y"] == pytest.approx([-30, 10 / 31, 10 / 31])
    assert comparison.error < 1e-9


def test_so_it_does_in_a_reference_by_model_exchange():
    assert cobond.compare(saturating(30, -60, 10), reference="model-exchange").error < 1e-9


@pytest.mark.parametrize("count", [2, 3, 6])
def test_a_loop_through_several_limits_is_solved_from_any_corner(count):
    random = np.random.default_rng(count)
    for _ in range(10):
        # A positive definite gain makes the solution unique.
        root, skew = random.normal(size=(2, count, count))
        gains = 100 * (root @ root.T + skew - skew.T + 0.1 * np.eye(count))
        solution = 1.2 * random.normal(size=count)
        drive = solution + gains @ solution.clip(-1, 1)
        memory = Memory(np.zeros(cells_needed(0, count)), np.zeros((1, 1)), 0, count)
        values = memory.buffers[Buffer.VALUE, :count]
        values[:] = random.choice([-100.0, 100.0], count)

        def evaluate(program, values=values, drive=drive, gains=gains):
            values[:] = drive - gains @ values.clip(-1, 1)

        LoopSolver(Loop(tuple(range(count)), None, ()), count, memory).solve(evaluate)
        assert values == pytest.approx(solution, abs=1e-6)


def test_a_loop_of_very_high_gain_is_solved_as_far_as_rounding_allows():
    scenario = systems.blank(20.0)
    scenario.add("error", "Sum", parameters={"k1": -1.0})
    scenario.add("amplifier", "Gain", parameters={"k": 1e9})
    scenario.connect("amplifier.y", "error.u1")
    scenario.connect("error.y", "amplifier.u")
    scenario.drive("error.u2", formula="sin(t)")
    result = cobond.run(scenario, step=0.01)
    assert result["amplifier.y"] == pytest.approx(np.sin(result.time), abs=1e-6)
