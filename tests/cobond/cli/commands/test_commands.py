import csv
import json
import os
import select
import signal
import subprocess
import sys
import time
from pathlib import Path
from xml.etree import ElementTree

import fmpy
import numpy as np
import pytest

from cobond.cli import main
from support import heating

COBOND = [sys.executable, "-m", "cobond"]
ENDLESS = ["run", "block.toml", "--stop-time", "1e7", "--step", "1e-3", "--out", "out"]


@pytest.fixture(autouse=True)
def _in_a_folder_with_a_scenario(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    heating.write(tmp_path)


def summary(folder="results/block"):
    return json.loads(Path(folder, "summary.json").read_text())


def test_run_writes_the_rows_and_their_summary(capfd):
    assert main(["run", "block.toml", "--set", "block.heat.Phi=2 W", "--stop-time", "8 s"]) == 0
    rows = np.genfromtxt("results/block/result.csv", delimiter=",", names=True, deletechars="")
    assert rows["time"].tolist() == [0.5 * n for n in range(17)]
    assert rows["block.T"] == pytest.approx(heating.temperature(rows["time"], 2), abs=1e-4)
    found = summary()
    assert (found["format"], found["status"], found["units"]["block.T"]) == (1, "done", "K")
    assert found["do_steps"] >= found["steps"] > 0
    assert len(found["fmus"]["block"]["sha256"]) == 64
    assert capfd.readouterr().err == ""


def test_compare_is_a_check_with_max_error(capfd):
    coarse = ["compare", "motor_cart", "--stop-time", "1", "--step", "0.01", "--degree", "0"]
    assert main([*coarse, "--max-error", "1e-6"]) == 1
    assert "FAILED" in capfd.readouterr().out
    found = summary("results/motor_cart")
    assert found["reference"] == "equations"
    assert 1e-6 < found["error"] == max(found["errors"].values()) < 0.5
    assert set(found["files"]) == {"result.csv", "reference.csv", "report.html"}
    assert main([*coarse, "--max-error", "0.5"]) == 0


def test_a_failed_run_keeps_its_rows_and_says_so(capfd):
    formula = 'inputs.block.heat.Phi={ formula = "sqrt(5 - t)" }'
    assert main(["run", "block.toml", "--set", formula, "--step", "0.1", "--report"]) == 3
    assert "Traceback" not in capfd.readouterr().err
    assert summary()["status"] == "failed"
    assert 4 <= np.loadtxt("results/block/result.csv", delimiter=",", skiprows=1)[-1, 0] <= 5
    assert "The run failed" in Path("results/block/report.html").read_text(encoding="utf-8")


def test_a_timeout_ends_a_run():
    assert main([*ENDLESS, "--timeout", "0.5"]) == 3
    assert summary("out")["status"] == "failed"


def stopped_midway(sign):
    with subprocess.Popen([*COBOND, *ENDLESS, "--report"], start_new_session=True) as process:
        try:
            rows = Path("out/result.partial.csv")
            while process.poll() is None and not (rows.exists() and rows.stat().st_size > 200):
                time.sleep(0.01)
        finally:
            os.killpg(process.pid, sign)
    return process.returncode


@pytest.mark.skipif(os.name != "posix", reason="uses POSIX signals")
def test_after_a_kill_nothing_passes_for_a_complete_run():
    assert main(["run", "block.toml", "--out", "out", "--report"]) == 0
    stopped_midway(signal.SIGKILL)
    assert summary("out")["status"] == "running"
    assert {path.name for path in Path("out").iterdir()} == {"result.partial.csv", "summary.json"}
    assert main(["run", "block.toml", "--out", "out"]) == 0
    assert {path.name for path in Path("out").iterdir()} == {"result.csv", "summary.json"}


@pytest.mark.skipif(os.name != "posix", reason="uses POSIX signals")
@pytest.mark.parametrize(("sign", "status"), [("SIGINT", 130), ("SIGTERM", -signal.SIGTERM)])
def test_ctrl_c_and_sigterm_keep_the_rows(sign, status):
    assert stopped_midway(getattr(signal, sign)) == status
    rows = np.loadtxt("out/result.csv", delimiter=",", skiprows=1)
    assert (summary("out")["status"], summary("out")["rows"]) == ("interrupted", len(rows))
    assert not Path("out/report.html").exists()


@pytest.mark.parametrize(("limit", "status"), [("0.1", 0), ("1e-30", 1)])
def test_a_closed_pipe_changes_neither_the_status_nor_the_files(limit, status):
    reader, writer = os.pipe()
    os.close(reader)
    command = [*COBOND, "run", "motor_cart", "--max-error", limit, "--out", "out"]
    done = subprocess.run(command, stdout=writer, stderr=writer)
    os.close(writer)
    assert (done.returncode, summary("out")["status"]) == (status, "done")


def test_ctrl_c_during_the_reference_keeps_the_whole_run(monkeypatch):
    def interrupted(*arguments):
        raise KeyboardInterrupt

    monkeypatch.setattr("cobond.analysis.reference.kinds.call_in_worker", interrupted)
    assert main(["compare", "block.toml"]) == 130
    assert (summary()["status"], summary()["rows"], summary()["time"]) == ("interrupted", 21, 10)
    assert list(summary()["files"]) == ["result.csv"]


@pytest.mark.skipif(os.name != "posix", reason="uses a POSIX limit")
def test_a_disk_that_fills_gives_a_failed_run():
    import resource

    assert main(["run", "block.toml", "--out", "warm"]) == 0
    done = subprocess.run(
        [*COBOND, "run", "block.toml", "--output-interval", "1e-5", "--out", "out"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (2**24, 2**24)),
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stderr.count("\n")) == (3, 1), done.stderr
    assert "cannot write" in done.stderr
    assert summary("out")["status"] == "failed"
    assert not Path("out/result.csv").exists()


def test_a_warm_run_imports_none_of_the_slow_libraries():
    assert main(["run", "motor_cart"]) == 0
    command = [sys.executable, "-X", "importtime", "-m", "cobond", "run", "motor_cart"]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    imported = {line.rpartition("|")[2].strip() for line in lines}
    assert "numpy" in imported
    assert not imported & {"pint", "sympy", "scipy", "plotly", "jinja2", "pandas", "rich.console"}


def test_build_writes_the_fmu_that_was_asked_for():
    assert main(["build", "Drum", "--out", "fmus", "--fmi", "2", "--backend", "python"]) == 0
    description = fmpy.read_model_description("fmus/Drum.fmu")
    assert (description.fmiVersion, description.modelName) == ("2.0", "Drum")


def test_new_gives_a_project_that_passes_and_overwrites_nothing():
    assert main(["new", "kettle"]) == 0
    assert main(["compare", "kettle/scenario.toml", "--max-error", "1e-4"]) == 0
    assert Path("results/kettle/result.csv").is_file()
    Path("kettle/models.py").write_text("mine")
    assert main(["new", "kettle"]) == 2
    assert Path("kettle/models.py").read_text() == "mine"


def test_modes_says_how_it_treats_a_sampled_loop(capfd):
    assert main(["modes", "cart_balance"]) == 0
    assert "shows as a lower one" in capfd.readouterr().err


def test_modes_prints_the_time_constant(capfd):
    assert main(["modes", "block.toml", "--at", "steady"]) == 0
    words = capfd.readouterr().out.split()
    assert {"-0.25", "4", "303.15"} <= set(words)


def test_study_observes_the_order_of_each_degree():
    flags = ["--schemes", "jacobi", "--degrees", "0,1", "--steps", "1ms,0.5ms", "--stop-time", "2"]
    assert main(["study", "motor_cart", *flags, "--tolerances", "1e-4", "--out", "out"]) == 0
    with Path("out/study.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert [float(row["order"]) for row in rows if row["order"]] == pytest.approx([1, 2], abs=0.15)
    assert float(rows[-1]["error"]) < 10 * float(rows[-1]["tolerance"])
    assert "order" in Path("out/study.html").read_text(encoding="utf-8")


def test_a_baseline_guards_a_scenario(tmp_path, capfd):
    assert main(["test", ".", "--accept"]) == 0
    assert main(["test", "."]) == 0
    Path("block.toml").write_text(heating.TOML.replace('"5 W"', '{ formula = "5 + (t > 6)" }'))
    heating.write(tmp_path, '[[checks]]\nsignal = "block.Temp"\nmax = 1', "broken.toml")
    assert main(["test", ".", "--junit", "junit.xml"]) == 1
    assert "departs first, at 6.5 s" in capfd.readouterr().out
    suite = ElementTree.parse("junit.xml").find("testsuite")
    assert [suite.get(key) for key in ("tests", "failures", "errors")] == ["2", "1", "1"]


def test_a_result_that_fails_its_checks_is_not_accepted(tmp_path):
    heating.write(tmp_path, '[[checks]]\nsignal = "block.T"\nmax = "25 degC"')
    assert main(["test", "block.toml", "--accept"]) == 1
    assert not Path("block.baseline.csv").exists()
    assert main(["run", "block.toml"]) == 1


@pytest.mark.parametrize("command", ["run", "compare", "build", "study", "modes", "test", "new"])
def test_help_has_an_example(command, capfd):
    assert main([command, "--help"]) == 0
    assert f"  cobond {command} " in capfd.readouterr().out


@pytest.mark.skipif(os.name != "posix", reason="uses a POSIX terminal")
def test_progress_shows_on_a_terminal():
    assert main(["run", "block.toml"]) == 0
    screen, terminal = os.openpty()
    environment = {**os.environ, "TERM": "xterm"}
    shown = b""
    with subprocess.Popen([*COBOND, *ENDLESS], stderr=terminal, env=environment) as process:
        os.close(terminal)
        try:
            while b"%" not in shown and select.select([screen], [], [], 60)[0]:
                shown += os.read(screen, 1000)
        finally:
            process.kill()
            os.close(screen)
    assert b"block" in shown
