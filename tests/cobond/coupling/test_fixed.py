"""Fixed steps: orders of convergence, counted time, and instabilities."""

import numpy as np
import pytest

import cobond
from support import stickler, systems


def order_of(scenario, **options):
    errors = []
    for step in (1 / 512, 1 / 1024):
        result = cobond.run(scenario, step=step, output_interval=1 / 16, **options)
        errors.append(systems.error(result["left.x"], stickler.two_masses_exact(result.time)[:, 0]))
    return np.log2(errors[0] / errors[1])


@pytest.mark.parametrize("degree", [0, 1, 2])
@pytest.mark.parametrize("scheme", ["jacobi", "gauss-seidel", "implicit"])
@pytest.mark.parametrize("cut", ["two_masses", "two_masses_motion"])
def test_the_order_is_one_more_than_the_degree(cut, scheme, degree):
    assert order_of(cut, scheme=scheme, degree=degree) == pytest.approx(degree + 1, abs=0.15)


@pytest.mark.parametrize("scheme", ["jacobi", "gauss-seidel", "implicit"])
@pytest.mark.parametrize(("fmi", "letters"), [(2, "vrd"), (3, "vre"), (2, "vr"), (2, "vru")])
def test_an_fmu_that_takes_only_constants_reaches_order_two(fmi, letters, scheme):
    order = order_of(stickler.two_masses(fmi, letters), scheme=scheme, degree=2)
    assert order == pytest.approx(2, abs=0.15)


@pytest.mark.parametrize("scheme", ["jacobi", "gauss-seidel"])
def test_held_inputs_on_motor_cart_err_in_proportion_to_the_step(scheme):
    coarse = cobond.compare("motor_cart", step=1e-3, degree=0, scheme=scheme)
    fine = cobond.run("motor_cart", step=5e-4, degree=0, scheme=scheme)
    assert coarse.result.steps == 20_000
    assert coarse.error < 3e-3
    halved = max(systems.error(fine[name], coarse.expected[name]) for name in fine)
    assert coarse.error / halved == pytest.approx(2, rel=0.05)


def test_python_and_native_fmus_give_the_same_run():
    native, python = (
        cobond.run("motor_cart", step=1e-3, degree=0, backend=each) for each in ("native", "python")
    )
    assert max(systems.error(python[name], native[name]) for name in native) < 1e-6


def test_feed_through_has_no_lag_from_the_first_row_on():
    start = {"winding.i": 3.0, "cart.v": 0.5}
    result = cobond.run("motor_cart", step=1e-3, degree=0, stop_time=1, set=start)
    assert result["drum.belt.F"][0] == pytest.approx(-7.5)
    assert result["drum.belt.F"] == pytest.approx(-2.5 * result["winding.i"], rel=1e-13)
    assert result["converter.electrical.u"] == pytest.approx(2.5 * result["cart.v"], rel=1e-13)


def test_time_is_counted_and_the_run_ends_on_the_stop_time():
    scenario = systems.blank(1e5 + 100.0005, start_time=1e5, output_interval=1e-3)
    scenario.add("clock", systems.model("Integrator"))
    scenario.drive("clock.u", formula="1 + 0 * t")
    result = cobond.run(scenario, step=1e-3, degree=0)
    assert result.steps == 100_001
    assert np.array_equal(result.time[:-1], 1e5 + np.arange(100_001) * 1e-3)
    assert result.time[-1] == 1e5 + 100.0005
    assert result["clock.x"][-1] == pytest.approx(100.0005, abs=1e-6)


def test_an_unstable_step_stops_the_run_and_keeps_its_rows():
    with pytest.raises(cobond.RunFailed, match=r"\w+\.\w+.* diverges at t = .*smaller step") as run:
        cobond.run("quarter_car_b", step=4e-3, degree=3, set={"suspension.d": 8e3})
    assert 10 < len(run.value.result.time) < 2000


def test_the_automatic_degree_stays_stable_where_a_cubic_does_not():
    comparison = cobond.compare("quarter_car_b", step=4e-3, set={"suspension.d": 8e3})
    assert comparison.errors["chassis.x"] < 0.05


def test_real_growth_is_not_taken_for_an_instability():
    scenario = systems.blank(50.0)
    scenario.add("a", systems.model("Integrator"), start={"x": 1.0})
    scenario.connect("a.x", "a.u")
    assert cobond.run(scenario, step=0.01)["a.x"][-1] == pytest.approx(np.exp(50), rel=1e-4)


def test_a_step_that_is_too_long_is_called_so():
    def warnings(step):
        result = cobond.run("two_masses", step=step, degree=0, scheme="gauss-seidel", stop_time=2)
        return [warning for warning in result.warnings if "too long" in warning]

    assert warnings(0.025)
    assert not warnings(0.001)


@pytest.mark.parametrize("master", [{"tolerance": 1e-5}, {"step": 0.01}])
def test_tiny_advances_do_not_spoil_the_steps_and_rows_after_them(master):
    scenario = systems.blank(10.0, rows=500)
    scenario.add("a", systems.model("Integrator"), start={"x": 1.0})
    scenario.add("b", systems.model("Integrator"))
    scenario.connect("a.x", "b.u")
    scenario.connect("b.x", "a.u", gain=-1)
    with cobond.Simulation(scenario, **master) as simulation:
        for duration in 20 * [0.25, 1e-13, 1e-9, 1e-13]:
            simulation.advance(duration)
        simulation.advance(4)
    result = simulation.result
    assert systems.error(result["a.x"], np.cos(result.time)) < 1e-4


def test_closing_in_on_an_event_keeps_the_history_that_finds_it():
    scenario = systems.blank(1.0)
    scenario.add("plant", systems.model("Integrator"), start={"x": 1.0})
    scenario.add("limiter", "Limiter", parameters={"y_max": 2.5})
    scenario.connect("plant.x", "limiter.u")
    scenario.connect("limiter.y", "plant.u")
    result = cobond.run(scenario, step=0.01)
    assert result.outcome.event_times == pytest.approx([np.log(2.5)], abs=1e-8)


def test_an_observer_changes_nothing_where_the_degree_has_to_drop():
    class Counting:
        calls = 0

        def observe(self, run):
            self.calls += 1

    observer = Counting()
    plain = cobond.run("quarter_car_b", step=0.02)
    watched = cobond.run("quarter_car_b", step=0.02, observers=[observer])
    assert np.array_equal(plain.rows, watched.rows)
    assert plain.outcome.step_sizes == watched.outcome.step_sizes
    assert observer.calls == plain.steps + 1
