"""A run that is saved and resumed, against the unbroken run and against closed forms."""

import json
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest

import cobond
from cobond_fmus.export.compiler import find_compiler
from support import foreign
from support.optional import need


@pytest.fixture(autouse=True)
def _here(tmp_path, monkeypatch):
    need(find_compiler(), "needs a C compiler")
    monkeypatch.chdir(tmp_path)


def blocks(**wall):
    """Equal blocks, whose difference of 20 K decays as exp(-t / R_th)."""
    scenario = cobond.Scenario({"experiment": {"stop_time": 2, "output_interval": 0.1}})
    scenario.add("hot", "HeatCapacity", parameters={"m": 1, "c": 2}, start={"T": 310})
    scenario.add("cold", "HeatCapacity", parameters={"m": 1, "c": 2}, start={"T": 290})
    scenario.add("wall", "ThermalResistance", parameters={"R_th": 1}, **wall)
    scenario.bond("hot.heat", "wall.a")
    scenario.bond("cold.heat", "wall.b")
    return scenario


def exchanged():
    scenario = cobond.Scenario({"experiment": {"stop_time": 2, "output_interval": 0.1}})
    scenario.add("a", fmu=cobond.build("Mass", "."), interface="model-exchange")
    scenario.drive("a.flange.F", formula="sin(5 * t) + (t > 0.7) + (t > 1.33)")
    return scenario


SYSTEMS = {
    "events": (lambda: "bouncing_ball", {"output_interval": 0.1}),
    "bonds": (lambda: "motor_cart", {"output_interval": 0.1}),
    "implicit": (blocks, {"scheme": "implicit"}),
    "plain": (blocks, {"plain": True}),
    "own step": (lambda: blocks(step=0.03), {}),
    "exchange": (exchanged, {}),
    "exchange in Python": (exchanged, {"engine": "fmpy"}),
}


def resumed_and_unbroken(kind, **options):
    make, own = SYSTEMS[kind]
    scenario, options = make(), {**own, **options}
    cobond.run(scenario, stop_time=0.7, save_state="half.state", **options)
    rest = cobond.run(scenario, stop_time=2, from_state="half.state", **options)
    return rest, cobond.run(scenario, stop_time=2, **options)


@pytest.mark.parametrize("kind", SYSTEMS)
def test_at_a_fixed_step_it_goes_on_to_the_bit(kind):
    rest, whole = resumed_and_unbroken(kind, step=0.01 if "Python" in kind else 0.002)
    np.testing.assert_array_equal(rest.rows, whole.rows[7:])
    assert 0.5 < rest.steps / whole.steps < 0.8


@pytest.mark.parametrize("kind", ["events", "bonds", "exchange", "exchange in Python"])
def test_under_a_tolerance_it_goes_on_within_that(kind):
    rest, whole = resumed_and_unbroken(kind, tolerance=1e-4)
    assert rest.tolerance_met
    assert 0 <= rest.summary["from_state"]["error_estimate"] < 1e-4
    assert (abs(rest.rows - whole.rows[7:]) <= 1e-4 * np.ptp(whole.rows, axis=0)).all()


def test_a_simulation_saves_for_another_process():
    with cobond.Simulation("bouncing_ball", step=0.001, output_interval=0.1) as simulation:
        for _ in range(7):
            simulation.advance(0.1)
        simulation.save_state("ball.state")
        assert simulation.time == 0.7
    command = "run bouncing_ball --step 1ms --output-interval 0.1 --from-state ball.state --out o"
    subprocess.run([sys.executable, "-m", "cobond", *command.split()], capture_output=True)
    whole = cobond.run("bouncing_ball", step=0.001, output_interval=0.1)
    rows = np.genfromtxt("o/result.csv", delimiter=",", skip_header=1)
    np.testing.assert_array_equal(rows[:, 1:], whole.rows[7:, 1:])


def test_a_tighter_run_tightens_the_solvers_inside_the_fmus():
    alone = {"components": {"a": {"model": "ThermalNode"}}, "experiment": {"stop_time": 100}}
    values = {"a.C_th": 1, "a.R_th": 1, "a.T_ambient": 300, "a.T": 400}
    cobond.run(alone, set=values, stop_time=1e-3, tolerance=0.1, save_state="s")
    rest = cobond.run(alone, set=values, from_state="s", tolerance=1e-9, output_interval=4)
    assert rest.time[:2].tolist() == [1e-3, 4]
    assert rest["a.T"] == pytest.approx(300 + 100 * np.exp(-rest.time), abs=1e-7, rel=0)


@pytest.mark.parametrize("pace", [{"tolerance": 1e-6}, {"step": 0.002}])
def test_each_case_of_a_sweep_changes_its_values_at_the_state(pace):
    cobond.run(blocks(), stop_time=1, save_state="s", **pace)
    options = {"from_state": "s", "out": "cases", "workers": 1, **pace}
    table = cobond.sweep(blocks(), {"wall.R_th": [0.5, 1]}, compare=True, **options)
    assert table["hot.T:final"] == pytest.approx(300 + 10 * np.exp([-3, -2]), abs=1e-5, rel=0)
    assert table["hot.T:max"] == pytest.approx(300 + 10 / np.e, abs=1e-5, rel=0)
    cobond.run(blocks(), stop_time=1.5, save_state="s", **pace)
    again = cobond.sweep(blocks(), {"wall.R_th": [0.5, 1]}, compare=True, **options)
    assert again.summary["reused"] == 0


def test_what_a_simulation_has_set_stays_unless_it_is_named():
    with cobond.Simulation(blocks(), save_state="s") as simulation:
        simulation.set("wall.R_th", 2)
        simulation.advance(1)
    for values, decay in (({}, 1.0), ({"wall.R_th": 1}, 1.5)):
        final = cobond.run(blocks(), from_state="s", set=values)["hot.T"][-1]
        assert final == pytest.approx(300 + 10 * np.exp(-decay), abs=1e-3, rel=0)


def test_it_goes_on_from_where_a_condition_ended_the_run():
    cobond.run(blocks(), stop_when="hot.T < 305", save_state="s", step=0.01)
    rest = cobond.run(blocks(), from_state="s", step=0.01)
    assert rest.time[0] == pytest.approx(0.7)
    assert rest["hot.T"] == pytest.approx(300 + 10 * np.exp(-rest.time), abs=1e-4, rel=0)


def test_values_that_differ_unasked_or_to_no_effect_are_named():
    cobond.run(blocks(), stop_time=1, set={"wall.R_th": 3}, save_state="s")
    scenario = blocks()
    scenario.check("hot.T", at=0.5, max=0)
    rest = cobond.run(scenario, from_state="s", set={"hot.T": 350})
    assert rest.passed
    assert rest.warnings == [
        "The saved state replaces the start value of hot.T.",
        "wall.R_th was 3.0 in the state, and goes on as 1.0.",
    ]


def test_a_state_of_other_fmus_is_refused_by_name():
    cobond.run(blocks(), stop_time=1, save_state="s")
    other = cobond.Scenario({"experiment": {"stop_time": 2}})
    for name, model in {"hot": "ThermalNode", "cold": "HeatCapacity", "new": "Mass"}.items():
        other.add(name, model)
    with pytest.raises(cobond.InputError, match=r"for new; it holds wall.*another FMU for hot\."):
        cobond.run(other, from_state="s")
    with pytest.raises(cobond.InputError, match=r"t = 1 s\. Pass a later --stop-time"):
        cobond.run(blocks(), from_state="s", stop_time=1)


def test_an_fmu_that_cannot_serialise_is_refused_before_the_run(tmp_path):
    scenario = blocks()
    scenario.add("box", fmu=foreign.lag(tmp_path / "lag", 2))
    with pytest.raises(cobond.InputError, match="box cannot serialise"):
        cobond.run(scenario, save_state="s", out="o")
    assert not Path("o").exists()


def test_bad_files_are_refused_and_none_is_overwritten():
    Path("notes.txt").write_text("mine")
    with pytest.raises(cobond.InputError, match="exists and is no saved state"):
        cobond.run(blocks(), save_state="notes.txt")
    cobond.run(blocks(), stop_time=1, save_state="s")
    Path("cut").write_bytes(Path("s").read_bytes()[:-30])
    with zipfile.ZipFile("newer", "w") as archive:
        archive.writestr("state.json", json.dumps({"format": 2, "cobond": "9.0"}))
    faults = {"notes.txt": "no state", "cut": "damaged", "newer": "cobond 9.0", "none": "No such"}
    for file, fault in faults.items():
        with pytest.raises(cobond.InputError, match=fault):
            cobond.run(blocks(), from_state=file)
