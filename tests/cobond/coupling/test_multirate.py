import numpy as np
import pytest

import cobond
from support import stickler, systems


@pytest.mark.parametrize("master", [{"tolerance": 1e-6}, {"step": 0.01}, {"step": 0.03}])
@pytest.mark.parametrize("backend", ["native", "python"])
def test_a_controller_with_its_own_step_samples_and_holds(backend, master):
    scenario = systems.blank(1.0, rows=20)
    scenario.add("plant", systems.model("Integrator"), start={"x": 1.0})
    scenario.add("controller", "Gain", parameters={"k": -3.0}, step=0.1)
    scenario.connect("plant.x", "controller.u")
    scenario.connect("controller.y", "plant.u")
    result = cobond.run(scenario, backend=backend, **master)
    sampled = 0.7 ** (np.arange(21) // 2)
    assert result["controller.y"] == pytest.approx(-3 * sampled, abs=1e-9)
    assert result["plant.x"] == pytest.approx(sampled * (1 - 0.15 * (np.arange(21) % 2)), abs=1e-9)


def test_a_slow_mass_takes_in_all_of_a_fast_flow():
    scenario = systems.blank(10.5, rows=21)
    scenario.add("mass", "HeatCapacity", parameters={"m": 1, "c": 1}, step=1.0)
    scenario.add("heater", "HeatSource")
    scenario.bond("heater.heat", "mass.heat")
    scenario.drive("heater.Phi", formula="2 * sin(2 * pi * 5 * t) ** 2")
    result = cobond.run(scenario, tolerance=1e-6)
    assert result["mass.T"][2:] == pytest.approx(293.15 + result.time[2:], abs=1e-5)


def test_a_slow_thermal_mass_converges_with_the_square_of_its_step():
    def miss(step):
        result = cobond.run("motor_cart", tolerance=1e-6, set={"components.copper.step": step})
        return abs(result["copper.T"][-1] - 332.852887)

    assert miss(0.1) < 1e-2
    assert miss(0.05) < miss(0.1) / 3


@pytest.mark.parametrize("master", [{"tolerance": 1e-6}, {"step": 1e-3}])
def test_an_fmu_that_cannot_vary_its_step_runs_beside_ones_that_can(master):
    scenario = stickler.two_masses(2, "vri")
    scenario["components"]["left"] |= {"fmu": stickler.fmu(2, ""), "step": 2e-3}
    result = cobond.run(scenario, **master)
    assert systems.error(result["left.x"], stickler.two_masses_exact(result.time)[:, 0]) < 2e-3


def test_a_fixed_step_fmu_under_a_tolerance_is_said_not_to_be_covered():
    result = cobond.run(stickler.two_masses(2, ""), output_interval=1e-3)
    assert result.steps == 1000
    assert any("left works in fixed steps" in warning for warning in result.warnings)


@pytest.mark.parametrize("master", [{}, {"step": 0.1}])
@pytest.mark.parametrize("step", [0.5, 1.0, 5.0])
def test_an_own_step_longer_than_the_run_is_warned_of(step, master):
    scenario = systems.blank(1.0)
    scenario.add("plant", systems.model("Integrator"), step=step)
    scenario.drive("plant.u", value=1)
    result = cobond.run(scenario, **master)
    warnings = [warning for warning in result.warnings if "components.plant.step" in warning]
    assert len(warnings) == (step > 1)
    assert all("5 s, which is longer than the run's 1 s" in warning for warning in warnings)
    assert result["plant.x"][-1] == pytest.approx(1)


def test_an_fmu_whose_fixed_step_is_longer_than_the_run_is_said_never_to_step():
    scenario = stickler.two_masses(2, "vri")
    scenario["components"]["left"] |= {"fmu": stickler.fmu(2, ""), "step": 1e3}
    result = cobond.run(scenario)
    assert np.ptp(result["left.x"]) == 0
    assert any("left has a step" in each and "never steps" in each for each in result.warnings)


def test_a_fixed_step_that_does_not_divide_the_run_is_refused_for_such_an_fmu():
    with pytest.raises(cobond.InputError, match=r"left cannot vary its step, and 0\.3 s"):
        cobond.run(stickler.two_masses(2, ""), step=0.3)


@pytest.mark.parametrize("master", [{"tolerance": 1e-6}, {"step": 0.01, "degree": 0}])
@pytest.mark.parametrize("own_step", [0.1, 0.05])
def test_a_clock_with_its_own_step_samples_the_present(own_step, master):
    scenario = systems.blank(1.0, rows=10)
    scenario.add("plant", systems.model("Integrator"), start={"x": 1.0})
    scenario.add("sampler", "SampleHold", parameters={"period": 0.1}, step=own_step)
    scenario.connect("plant.x", "sampler.u")
    scenario.connect("sampler.y", "plant.u")
    result = cobond.run(scenario, **master)
    assert result["plant.x"] == pytest.approx(1.1 ** np.arange(11), abs=1e-9)


def test_a_jump_within_an_own_step_is_not_extrapolated():
    scenario = systems.blank(1.0)
    scenario.add("source", "Step", parameters={"t0": 0.45}, step=0.1)
    scenario.add("plant", systems.model("Integrator"))
    scenario.connect("source.y", "plant.u")
    result = cobond.run(scenario)
    assert result["source.y"].max() == 1
    assert result["plant.x"][-1] == pytest.approx(0.5)


@pytest.mark.parametrize("drive", [{"value": 1}, {"formula": "1 + 0 * t"}])
def test_what_is_set_on_a_tick_is_sampled_at_once(drive):
    scenario = systems.blank(1.0)
    scenario.add("controller", "Gain", step=0.1)
    scenario.add("plant", systems.model("Integrator"))
    scenario.connect("controller.y", "plant.u")
    scenario.drive("controller.u", **drive)
    with cobond.Simulation(scenario) as simulation:
        simulation.advance(0.5)
        simulation.set("controller.u", 2)
        simulation.advance(0.5)
        assert simulation.get("plant.x") == pytest.approx(1.5)
