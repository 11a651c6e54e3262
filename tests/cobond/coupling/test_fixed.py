"""Fixed steps: orders of convergence, counted time, and instabilities."""

import math
import shutil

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
        cobond.run("motor_cart", step=1e-3, degree=0, stop_time=5, backend=each)
        for each in ("native", "python")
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


def too_long(result):
    return [warning for warning in result.warnings if "too long" in warning]


def integrators(count, stop_time, formula):
    scenario = systems.blank(stop_time, rows=10)
    for n in range(count):
        scenario.add(f"i{n}", systems.model("Integrator"))
        if n:
            scenario.connect(f"i{n - 1}.x", f"i{n}.u")
    return scenario.drive("i0.u", formula=formula)


def oscillator(stop_time, gain=0.0):
    """x'' = gain * x' - x, in two FMUs."""
    scenario = systems.blank(stop_time, rows=100)
    scenario.add("v", systems.model("Integrator"), start={"x": 1.0})
    scenario.add("x", systems.model("Integrator"))
    scenario.add("force", "Sum", parameters={"k1": -1, "k2": gain})
    scenario.connect("v.x", "x.u").connect("force.y", "v.u")
    return scenario.connect("x.x", "force.u1").connect("v.x", "force.u2")


@pytest.mark.parametrize("engine", ["kernel", "fmpy"])
@pytest.mark.parametrize(("degree", "coarse", "fine"), [(0, 4e-3, 5e-4), ("auto", 0.0125, 2e-3)])
def test_a_step_too_long_for_an_early_transient_is_called_so(degree, coarse, fine, engine):
    system = systems.chain([1.0], [3600.0], [40.0], [1.0], stop_time=2.0)
    options = {"degree": degree, "engine": engine}
    bad = cobond.run(system.scenario, step=coarse, output_interval=coarse, **options)
    good = cobond.run(system.scenario, step=fine, output_interval=fine, **options)
    assert np.ptp(bad["m0.v"][bad.time > 1]) < 0.02 * np.ptp(bad["m0.v"])
    assert system.error(bad) > 0.1
    assert system.error(good) < 0.03
    assert "s and 0." in too_long(bad)[0]
    assert not too_long(good)


@pytest.mark.parametrize("scheme", ["jacobi", "implicit"])
@pytest.mark.parametrize("degree", [0, "auto"])
def test_a_jump_that_no_fmu_announces_is_no_fault_of_the_step(degree, scheme):
    # The output is a ramp from 0.2 to 1.2, rounded to a whole number.
    jumper = stickler.part(2, "vr", {"x": 0.2, "v": 1.0}, c1=1, grain=1.0)
    parts = {"a": jumper, "b": stickler.part(2, "vr", b1=1)}
    scenario = stickler.scenario(parts, [("a.y", "b.u1")])
    result = cobond.run(scenario, step=1e-3, degree=degree, scheme=scheme)
    assert len(set(result["a.y"])) == 2
    assert not too_long(result)


def test_a_fast_signal_that_feeds_nothing_counts_only_if_its_rows_are_interpolated():
    fast = stickler.part(2, "v", {"x": 1.0}, a1=-1e4)
    parts = {"fast": fast, "a": stickler.part(2, "v", {"v": 1.0}), "b": stickler.part(2, "v", b1=1)}
    scenario = stickler.scenario(parts, [("a.x", "b.u1")])
    assert not too_long(cobond.run(scenario, step=0.01, degree=0))
    assert "fast." in too_long(cobond.run(scenario, step=0.01, degree=0, output_interval=0.004))[0]


@pytest.mark.parametrize("degree", [0, "auto"])
@pytest.mark.parametrize("step", [0.1, 1e-3])
@pytest.mark.parametrize("power", [5, 12])
def test_signals_that_leave_zero_like_a_power_of_time_do_not_diverge(power, step, degree):
    result = cobond.run(integrators(power, 100.0, "1 + 0 * t"), step=step, degree=degree)
    exact = 100.0**power / math.factorial(power)
    assert result[f"i{power - 1}.x"][-1] == pytest.approx(exact, rel=step)
    assert not too_long(result)


def test_nor_do_those_that_are_declared_discrete(tmp_path):
    fmu = shutil.copytree(stickler.fmu(2, "v"), tmp_path / "fmu")
    text = (fmu / "modelDescription.xml").read_text()
    text = text.replace('initial="exact"', 'initial="exact" variability="discrete"')
    (fmu / "modelDescription.xml").write_text(text)
    parts = {f"m{n}": {"fmu": str(fmu), "parameters": {"b1": 1}} for n in range(3)}
    signals = [("m0.x", "m1.u1"), ("m1.x", "m2.u1")]
    scenario = stickler.scenario(parts, signals, inputs={"m0.u1": 720})
    assert cobond.run(scenario, step=1e-3, degree=0)["m2.x"][-1] == pytest.approx(1, rel=0.01)


@pytest.mark.parametrize("degree", [0, "auto"])
def test_the_onset_of_a_wave_packet_does_not_diverge(degree):
    scenario = integrators(2, 1.0, "exp(-(20 * (t - 0.7)) ^ 2) * cos(100 * (t - 0.7))")
    area = cobond.run(scenario, step=1e-3, degree=degree)["i0.x"][-1]
    assert area == pytest.approx(np.sqrt(np.pi) / 20 * np.exp(-6.25), rel=0.01)


@pytest.mark.parametrize(("step", "degree"), [(0.01, 0), (0.2, "auto")])
def test_an_oscillation_that_really_grows_does_not_diverge(step, degree):
    result = cobond.run(oscillator(200.0, gain=0.5), step=step, degree=degree)
    assert np.log(np.abs(result["x.x"]).max()) == pytest.approx(50, abs=2)


@pytest.mark.parametrize(("step", "stop_time"), [(0.2, 500.0), (0.04, 5000.0)])
def test_an_oscillation_that_held_inputs_pump_up_diverges(step, stop_time):
    with pytest.raises(cobond.RunFailed, match="diverges"):
        cobond.run(oscillator(stop_time), step=step, degree=0, scheme="jacobi")


@pytest.mark.parametrize(("scheme", "degree"), [("jacobi", 0), ("gauss-seidel", "auto")])
@pytest.mark.parametrize("letters", ["v", "u"])
@pytest.mark.parametrize(
    ("gain", "steps"),
    [(-1000, 12), (100, 30), (-2, 400), (1.5, 1000), (-1.02, 10**4), (1.002, 10**5)],
)
def test_an_unsolved_loop_of_gain_above_one_diverges(gain, steps, letters, scheme, degree):
    a = stickler.part(2, letters, {"x": 1.0, "v": 1.0}, c1=1, d1=1)
    parts = {"a": a, "b": stickler.part(2, letters, d1=gain)}
    scenario = stickler.scenario(parts, [("a.y", "b.u1"), ("b.y", "a.u1")], output_interval=0.1)
    with pytest.raises(cobond.RunFailed, match=r"[ab]\.y diverges"):
        cobond.run(scenario, step=1 / steps, degree=degree, scheme=scheme)


def test_an_instability_that_begins_just_before_the_end_of_a_long_run_is_caught():
    scenario = systems.blank(100.0, rows=10)
    scenario.add("a", systems.model("Integrator"), parameters={"k": 3000.0})
    scenario.add("sum", "Sum", parameters={"k1": -1})
    scenario.connect("a.x", "sum.u1").connect("sum.y", "a.u")
    scenario.drive("sum.u2", formula="t > 99.9")
    with pytest.raises(cobond.RunFailed, match=r"diverges at t = 99\.9"):
        cobond.run(scenario, step=1e-3, degree=0)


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
