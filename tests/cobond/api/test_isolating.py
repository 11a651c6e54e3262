"""A component saved with its inputs, and replayed in a folder that has nothing else."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import cobond
import cobond_fmus
from cobond.cli import main
from support import foreign, stickler


def driven_pump(fmi, fault):
    """The motor's position is t, so the pump's velocity is t² / 2."""
    parts = {
        "motor": stickler.part(fmi, "vri", {"v": 1.0}),
        "pump": stickler.part(fmi, "vri", b1=1.0, fault=fault, fault_time=0.5),
    }
    return stickler.scenario(parts, [("motor.x", "pump.u1")])


@pytest.mark.parametrize(
    ("fmi", "fault", "words"),
    [(2, "segfault", "SIGSEGV"), (3, "error", "returned Error"), (2, "nan", "became nan")],
)
def test_a_failure_repeats_alone_on_the_same_path(tmp_path, fmi, fault, words):
    replay = cobond.isolate(driven_pump(fmi, fault), "pump", tmp_path / "here", step=0.01)
    assert words in replay.failure
    assert replay.failure_alone == replay.failure
    sent = Path(shutil.move(tmp_path / "here", tmp_path / "at the süpplier"))
    assert {path.name for path in sent.iterdir()} == {"pump.fmu", "inputs.csv", "replay.toml"}
    with pytest.raises(cobond.RunFailed, match=words) as failure:
        cobond.run(sent / "replay.toml", protected=True)
    result = failure.value.result
    assert result.time[-1] == pytest.approx(0.5)
    assert result["pump.v"] == pytest.approx(result.time**2 / 2, abs=1e-4)


def test_held_inputs_replay_to_the_last_bit(tmp_path):
    scenario, settings = stickler.two_masses(2, "vr"), {"step": 0.01, "degree": 0}
    replay = cobond.isolate(scenario, "right", tmp_path, **settings)
    assert (replay.failure, replay.failure_alone) == ("", "")
    whole, alone = cobond.run(scenario, **settings), cobond.run(replay.path)
    assert np.array_equal(alone["right.x"], whole["right.x"])


def test_a_group_replays_under_a_tolerance_with_its_values(tmp_path):
    scenario = cobond.load("motor_cart")
    scenario.data["groups"] = {"load": ["drum", "cart"]}
    options = {"stop_time": 0.5, "set": {"cart.m": 0.2}}
    with pytest.raises(cobond.InputError, match="cart shares the FMU of the group load"):
        cobond.isolate(scenario, "cart", tmp_path, **options)
    alone = cobond.run(cobond.isolate(scenario, "load", tmp_path, **options).path)
    whole = cobond.run(scenario, **options)["cart.x"]
    assert alone["load.cart.x"] == pytest.approx(whole, abs=1e-3 * np.ptp(whole))


def test_the_input_that_kills_is_saved_though_no_row_ever_held_it(tmp_path):
    class Root(cobond_fmus.Component):
        u = cobond_fmus.Input(1.0)
        x = cobond_fmus.State(0.0)
        equations = (cobond_fmus.der(x) == cobond_fmus.sqrt(u),)

    scenario = cobond.Scenario().add("root", Root).connect("step.y", "root.u")
    scenario.add("step", "Step", parameters={"offset": 1, "height": -3, "t0": 0.25})
    replay = cobond.isolate(scenario, "root", tmp_path, stop_time=1, output_interval=0.5)
    assert replay.failure.startswith("root")
    assert replay.failure_alone.startswith("root")
    rows = np.loadtxt(tmp_path / "inputs.csv", delimiter=",", skiprows=1)
    assert rows[rows[:, 1] < 0][0] == pytest.approx([0.25, -2])


def test_arrays_and_every_kind_of_value_replay(tmp_path):
    folder = foreign.passer(tmp_path / "m")
    parts = {name: foreign.part(folder, size=3) for name in "ab"}
    signals = [(f"a.{kind}_out", f"b.{kind}_in") for kind in ("array", "Int32", "Boolean")]
    inputs = {
        "a.array_in[3]": {"formula": "t"},
        "a.Int32_in": {"formula": "floor(4 * t)"},
        "a.Boolean_in": {"formula": "t >= 0.5"},
        "b.String_in": 'a "größe"\n',
        "b.Binary_in": "01ff",
    }
    scenario = foreign.scenario(parts, signals, inputs=inputs)
    replay = cobond.isolate(scenario, "b", tmp_path / "out", step=0.05)
    assert replay.failure_alone == ""
    whole, alone = cobond.run(scenario, step=0.05), cobond.run(replay.path)
    for name in set(alone.names) - {"b.steps"}:
        # The table ends with the last step, before any jump at the stop time.
        assert alone[name][:-1] == pytest.approx(whole[name][:-1]), name


def test_a_failure_in_the_first_step_of_a_component_with_its_own_step_repeats(tmp_path):
    scenario = driven_pump(2, "error")
    scenario["components"]["pump"] |= {"step": 0.1}
    scenario["components"]["pump"]["parameters"]["fault_time"] = 0.0
    replay = cobond.isolate(scenario, "pump", tmp_path)
    assert "fmi2DoStep returned Error" in replay.failure
    assert "fmi2DoStep returned Error" in replay.failure_alone


def test_a_failed_command_points_to_it_and_it_overwrites_nothing(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    fmu, fault = json.dumps(stickler.fmu(2, "vri")), stickler.FAULTS.index("abort")
    Path("rig.toml").write_text(
        f"experiment.stop_time = 1\nmaster.step = 0.1\ncomponents.motor.fmu = {fmu}\n"
        f"components.pump = {{ fmu = {fmu}, parameters = {{ fault = {fault}, fault_time = 0.5 }} }}"
    )
    assert main(["run", "rig.toml"]) == 3
    assert "cobond isolate SCENARIO pump" in capfd.readouterr().out
    assert main(["isolate", "rig.toml", "pump"]) == 0
    assert "Alone: pump: the process crashed (SIGABRT)" in capfd.readouterr().out
    assert main(["run", "results/rig-pump/replay.toml"]) == 3
    assert main(["isolate", "rig.toml", "pump"]) == 2
    assert main(["isolate", "rig.toml", "pupm"]) == 2
    errors = capfd.readouterr().err
    assert "exists already" in errors
    assert "Did you mean pump?" in errors
