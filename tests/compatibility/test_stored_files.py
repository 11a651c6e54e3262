"""What users wrote for cobond 0.1.0, and what it stored for them, still opens whole.

store.py made the files, and says what it left out of them. Values are compared with the closed
form, so that a change of step control may move them within the tolerance.
"""

import json
import shutil
import zipfile
from importlib.resources import files
from pathlib import Path

import numpy as np
import pandas
import pytest

import cobond
from cobond.cli import main
from cobond_fmus.export.compiler import find_compiler
from support.optional import need

RELEASE = Path(__file__).parent / "0.1.0"
TIMES = np.arange(0, 21, 2)
RESISTANCES = [10, 20, 40, 80]


@pytest.fixture(autouse=True)
def _in_a_copy(tmp_path_factory, monkeypatch):
    """Each test's copy has the same path, so that the cache builds models.py only once."""
    copy = tmp_path_factory.getbasetemp() / "release"
    for folder in ("written", "stored"):
        shutil.copytree(RELEASE / folder, copy, dirs_exist_ok=True)
    monkeypatch.chdir(copy)
    yield
    monkeypatch.undo()
    shutil.rmtree(copy)


@pytest.fixture
def _compiler():
    need(find_compiler(), "needs a C compiler, since the stored FMUs have only their sources")


def temperature(time, resistance=20):
    """Of the block in heater.toml, within 1e-4 of its range."""
    rise = 2 * 10**2 / np.asarray(resistance) * (1 - np.exp(-np.minimum(time, 10) / 4))
    return pytest.approx(293.15 + rise * np.exp(-np.maximum(time - 10, 0) / 4), abs=1e-3)


def test_a_scenario_runs_with_its_model_file_and_table():
    result = cobond.run("heater.toml")
    assert (result.passed, len(result.checks), result.warnings) == (True, 1, [])
    assert result["block.T"] == temperature(TIMES)


def test_the_starter_scenario_passes_its_checks():
    result = cobond.run("starter/scenario.toml")
    assert [check.passed for check in result.checks] == [True]


def test_a_baseline_accepts_the_same_system_and_notices_a_change():
    assert cobond.verify("heater.toml").passed
    (failure,) = cobond.verify("heater.toml", set={"resistance": 20.1}).failures
    assert "block.T" in failure


@pytest.mark.parametrize("table", ["result/result.csv", "result/reference.csv"])
def test_a_result_serves_as_a_reference(table):
    comparison = cobond.compare("heater.toml", reference=table)
    assert comparison.expected["block.T"] == temperature(TIMES)
    assert comparison.error < 1e-4


def test_a_new_run_replaces_a_result_folder():
    assert main(["run", "heater.toml", "--set", "resistance=40", "--out", "result"]) == 0
    assert {path.name for path in Path("result").iterdir()} == {"result.csv", "summary.json"}
    assert pandas.read_csv("result/result.csv")["block.T"].to_numpy() == temperature(TIMES, 40)


def test_a_finished_sweep_can_be_extended():
    columns = list(pandas.read_csv("sweep/sweep.csv"))
    assert main(["sweep", "heater.toml", "--vary", "resistance=10,20,25", "--out", "sweep"]) == 0
    table = pandas.read_csv("sweep/sweep.csv")
    assert set(columns) <= set(table)
    assert table["block.T:final"].to_numpy() == temperature(20, [10, 20, 25])


@pytest.mark.usefixtures("_compiler")
def test_an_interrupted_sweep_resumes():
    stored = json.loads(Path("half-sweep/sweep.json").read_bytes())
    table = cobond.sweep("exported.toml", {"system.heater.R": RESISTANCES}, out="half-sweep")
    # Another version may give other numbers, so it runs the finished cases again.
    assert table.summary["reused"] == (2 if cobond.__version__ == stored["cobond"] else 0)
    assert table.passed
    assert table["system.block.T:max"] == temperature(10, RESISTANCES)
    assert table.units["system.block.T:max"] == "K"
    assert not Path("half-sweep/sweep.partial.csv").exists()


@pytest.mark.usefixtures("_compiler")
def test_an_ssp_runs_with_its_values_and_settings():
    result = cobond.run("heater.ssp")
    assert (result.names, result.warnings) == (("block.T",), [])
    assert result.summary["settings"]["tolerance"] == 1e-5
    assert result["block.T"] == temperature(TIMES)


@pytest.mark.usefixtures("_compiler")
@pytest.mark.parametrize("interface", ["co-simulation", "model-exchange"])
def test_an_exported_fmu_runs(interface):
    result = cobond.run("exported.toml", set={"components.system.interface": interface})
    assert result["system.block.T"] == temperature(TIMES)


@pytest.mark.usefixtures("_compiler")
def test_a_replay_runs():
    assert cobond.run("replay/replay.toml")["block.T"] == temperature(TIMES)


def test_a_python_fmu_runs_beside_a_new_one():
    new_fmu = cobond.build("ThermalNode", "new", backend="python")
    with zipfile.ZipFile("python/ThermalNode.fmu", "a") as old, zipfile.ZipFile(new_fmu) as new:
        # Put back what store.py left out: the binaries, and the modules of pythonfmu3.
        for name in new.namelist():
            if name.startswith("binaries/"):
                old.writestr(name, new.read(name))
        package = f"resources/{old.read('resources/slavemodule.txt').decode()}_code/wrapper"
        old.writestr(f"{package}/__init__.py", "")
        for module in files("pythonfmu3").iterdir():
            if module.name.endswith(".py") and module.name != "__init__.py":
                old.writestr(f"{package}/{module.name}", module.read_bytes())
    scenario = cobond.Scenario({"experiment": {"stop_time": 10, "output_interval": 2}})
    for name, fmu in {"old": "python/ThermalNode.fmu", "new": str(new_fmu)}.items():
        scenario.add(name, fmu=fmu, parameters={"C_th": 2, "R_th": 2})
        scenario.drive(f"{name}.heat.Phi", "5 W")
    result = cobond.run(scenario)
    assert result["old.T"] == temperature(TIMES[:6])
    assert result["new.T"] == temperature(TIMES[:6])


@pytest.mark.usefixtures("_compiler")
def test_a_state_of_format_1_is_gone_on_from():
    """It was saved from exported.toml at 6 s. It has no internals, as other versions see it."""
    result = cobond.run("exported.toml", from_state=RELEASE.parent / "format-1.state")
    assert result.time[0] == 6
    assert result["system.block.T"] == temperature(result.time)
