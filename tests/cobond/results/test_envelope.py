import numpy as np
import pytest

import cobond
from cobond.system import Signal
from support import systems


def pwm(period, stop_time=1.0):
    """A pulse whose mean is taken away, and its integral: a triangle of 0.24 periods' height."""
    scenario = cobond.Scenario({"experiment": {"stop_time": stop_time}})
    scenario.add("pwm", "Pulse", parameters={"period": period, "width": 0.4})
    return scenario.add("area", systems.model("Integrator")).connect("pwm.y", "area.u", offset=-0.4)


def sparse(result):
    return [warning for warning in result.warnings if "too sparse" in warning]


@pytest.mark.parametrize("master", [{}, {"step": 1e-4}])
def test_rows_in_step_with_a_pulse_give_a_warning_and_the_true_envelope(master):
    result = cobond.run(pwm(2e-3), **master)
    assert np.ptp(result["pwm.y"]) == 0
    assert all(name in sparse(result)[0] for name in ("pwm.y", "area.x", "output_interval"))
    envelope = result.outcome.envelope
    for name, variable, high in (("pwm", "y", 1), ("area", "x", 0.24 * 2e-3)):
        place = envelope.places[Signal(name, variable)]
        assert envelope.low[:-1, place] == pytest.approx(0, abs=1e-7)
        assert envelope.high[:-1, place] == pytest.approx(high, rel=1e-3)


def test_rows_that_drift_through_a_pulse_miss_most_of_its_swings():
    result = cobond.run(pwm(2e-3 / 2.6))
    assert np.ptp(result["pwm.y"]) == 1
    assert "pwm.y" in sparse(result)[0]
    envelope = result.outcome.envelope
    assert envelope.travel[envelope.places[Signal("pwm", "y")]] == pytest.approx(2600, abs=1)


@pytest.mark.parametrize(("frequency", "is_sparse"), [(1300, True), (50, False)])
def test_a_wave_that_no_step_follows_shows_in_its_jagged_rows(frequency, is_sparse):
    scenario = cobond.Scenario({"experiment": {"stop_time": 1}})
    scenario.add("wave", "Sine", parameters={"f": frequency})
    assert bool(sparse(cobond.run(scenario))) == is_sparse


def test_the_interval_that_the_warning_names_is_enough():
    interval = sparse(cobond.run(pwm(2e-3)))[0].rstrip(".").rpartition(" ")[2]
    assert not sparse(cobond.run(pwm(2e-3), output_interval=interval))


@pytest.mark.parametrize("period", [0.1, 0.0371])
def test_jumps_that_the_rows_show_give_no_warning(period):
    assert not sparse(cobond.run(pwm(period)))


def test_one_spike_between_two_rows_is_enough_for_a_warning():
    scenario = cobond.Scenario({"experiment": {"stop_time": 10, "output_interval": 0.1}})
    scenario.add("gain", "Gain").drive("gain.u", formula="t + 30 * (t > 7.01) * (t < 7.02)")
    assert "near t = 7 s they miss 81% of the range of gain.y" in sparse(cobond.run(scenario))[0]


@pytest.mark.parametrize("engine", ["kernel", "fmpy"])
def test_a_resumed_run_counts_the_movement_from_its_own_start(tmp_path, engine):
    scenario = cobond.Scenario({"experiment": {"output_interval": 0.01}, "master": {"step": 0.002}})
    scenario.add("area", systems.model("Integrator")).drive("area.u", formula="100")
    cobond.run(scenario, stop_time=1, save_state=tmp_path / "a.state", engine=engine)
    result = cobond.run(scenario, stop_time=1.2, from_state=tmp_path / "a.state", engine=engine)
    envelope = result.outcome.envelope
    assert envelope.travel[envelope.places[Signal("area", "x")]] == pytest.approx(20)
    assert not sparse(result)


def test_a_snapshot_takes_the_envelope_and_the_failure_back():
    scenario = cobond.Scenario({"experiment": {"stop_time": 10, "output_interval": 1}})
    scenario.add("gain", "Gain").drive("gain.u", 0).check("gain.y", max=1)
    with cobond.Simulation(scenario) as simulation:
        simulation.advance(1.2)
        before = simulation.snapshot()
        for value in (5, 0):
            simulation.set("gain.u", value)
            simulation.advance(0.1)
        simulation.advance(2)
        assert sparse(simulation.result)
        simulation.restore(before)
        simulation.advance(8.8)
    assert simulation.result.passed
    assert not sparse(simulation.result)
