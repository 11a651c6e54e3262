"""Whole sweeps: their table, their survival, their folder, and the same on a cluster."""

import csv
import importlib.util
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time

import numpy as np
import pytest

import cobond
from cobond.cli import main
from support.cluster import cluster
from support.optional import need

SPRING = """
[parameters]
limit = 0.15
[experiment]
stop_time = 2.0
output_interval = 2.0
record = ["mass.x"]
[master]
tolerance = 1e-7
max_step = 1e-3
[components]
mass = { model = "Mass", start = { v = 1.0 } }
spring = { model = "Spring" }
[connections]
bonds = [["mass.flange", "spring.b"]]
[[checks]]
signal = "mass.x"
max = "$limit"
"""

MOODY = """
import ctypes, os, signal, time
from cobond_fmus import Discrete, Parameter, Stepper

class Moody(Stepper):
    mood = Parameter(0.0, "1", "What goes wrong")
    y = Discrete(0.0, "1", "Steps that this process has seen")

    def step(self, now, step_size):
        print("chatter")
        os.seen = self.y = getattr(os, "seen", 0) + 1
        if now >= 0.5:
            if self.mood == 1:
                os.abort()
            if self.mood == 2:
                raise ValueError("out of fuel")
            if self.mood == 3:
                time.sleep(600)
            if self.mood == 4:
                os.kill(os.getppid(), signal.SIGKILL)
"""


@pytest.fixture
def spring(tmp_path):
    (tmp_path / "spring.toml").write_text(SPRING)
    return tmp_path / "spring.toml"


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    """The temporary folder, of this process and of those that it starts."""
    (tmp_path / "scratch").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "scratch"))
    monkeypatch.setattr(tempfile, "tempdir", None)
    return tmp_path / "scratch"


def rows_of(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def wait_until(condition):
    for _ in range(2400):
        if condition():
            return
        time.sleep(0.05)
    pytest.fail("it never happened")


def test_extremes_between_rows_match_the_closed_form(spring, scratch):
    table = cobond.sweep(spring, {"mass.m": [1, 4], "spring.k": [100, 400]}, compare=True)
    rate = np.sqrt(table["spring.k"] / table["mass.m"])
    np.testing.assert_allclose(table["mass.x:max"], 1 / rate, rtol=1e-4)
    np.testing.assert_allclose(table["mass.x:min"], -1 / rate, rtol=1e-4)
    np.testing.assert_allclose(table["check1:margin"], 0.15 - 1 / rate, atol=1e-5)
    true_error = np.abs(table["mass.x:final"] - np.sin(2 * rate) / rate)
    np.testing.assert_allclose(table["mass.x:error"], true_error, atol=1e-10)
    assert table["passed"].tolist() == table["check1"].tolist() == [True, True, False, True]
    assert not table.passed
    claim, _, finding = table.to_pandas().loc[3, "message"].partition(": it reaches ")
    assert claim == "mass.x <= 0.15 m"
    assert float(finding.split()[0]) == pytest.approx(0.2, rel=1e-5)
    assert table.units["mass.x:max"] == "m"
    assert [list(trace.x) for trace in table.plot("mass.x:max").data] == [[1, 1, 4], [4]]
    assert list(scratch.iterdir()) == []


def test_cases_that_crash_fail_hang_or_are_invalid_spoil_no_other(tmp_path, scratch):
    (tmp_path / "moody.py").write_text(MOODY)
    scenario = cobond.Scenario({"master": {"step": 0.25}}, folder=tmp_path)
    scenario.add("it", "moody.py:Moody")
    moods = {"it.mood": ["1 kg", 0, 1, 2, 4, 0, 0]}
    table = cobond.sweep(scenario, moods, stop_time=1, workers=1, out=tmp_path / "out")
    assert table["status"].tolist() == ["invalid", "done", *["failed"] * 3, "done", "done"]
    for row, text in ((0, "kg does not convert"), (2, "SIGABRT"), (3, "out of fuel"), (4, "died")):
        assert text in table["message"][row]
    assert table["time"][2] == 0.5
    # The count lives in the process, so it would grow from case to case if they shared one.
    seen = table["it.y:final"]
    assert seen[1] == seen[5] == seen[6] >= 4
    cells = [row["it.y:max"] for row in rows_of(tmp_path / "out" / "sweep.csv")]
    assert [bool(cell) for cell in cells] == list(table["passed"])
    hung = cobond.sweep(scenario, {"it.mood": [3]}, stop_time=1, timeout=1)
    assert "timeout of 1 s" in hung["message"][0]
    assert list(scratch.iterdir()) == []


def test_only_cases_whose_whole_system_is_unchanged_are_kept(spring, tmp_path):
    for name in "ab":
        (tmp_path / f"{name}.csv").write_text("t,v\n0,0\n2,1\n")
    scenario = cobond.load(spring).drive("spring.a.v", table="$file")
    scenario.data["parameters"]["file"] = "a.csv"

    def sweep(files, **options):
        return cobond.sweep(scenario, {"file": files}, out=tmp_path / "out", workers=1, **options)

    first = sweep(["a.csv"])
    with (tmp_path / "out" / "sweep.jsonl").open("a") as journal:
        journal.write('{"id":"torn by a kill')
    both = sweep(["b.csv", "a.csv"])
    assert (both.summary["reused"], both.row(1)) == (1, {**first.row(0), "case": 2})
    (tmp_path / "a.csv").write_text("t,v\n0,0\n2,2\n")
    changed = sweep(["b.csv", "a.csv"])
    assert changed.summary["reused"] == 1
    assert changed["mass.x:final"][1] > 1.5 * changed["mass.x:final"][0]
    assert sweep(["b.csv"], stop_time=1).summary["reused"] == 0
    assert sweep(["b.csv"], stop_time=1, resume=False).summary["reused"] == 0


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize("name", ["SIGINT", "SIGKILL"])
def test_an_interrupted_sweep_passes_for_no_whole_one_and_resumes(spring, tmp_path, scratch, name):
    out = tmp_path / "out"
    # The third case would take hours.
    (tmp_path / "cases.csv").write_text("experiment.stop_time\n1\n2\n1e8\n")
    words = ["sweep", str(spring), "--cases", str(tmp_path / "cases.csv"), "--out", str(out)]
    words += ["--output-interval", "1e4"]
    with subprocess.Popen([sys.executable, "-m", "cobond", *words]) as process:
        try:
            journal = out / "sweep.jsonl"
            wait_until(lambda: journal.exists() and journal.read_text().count("\n") == 2)
            assert main(words) == 2  # The folder is taken.
            process.send_signal(getattr(signal, name))
            assert process.wait(60) == (130 if name == "SIGINT" else -9)
        finally:
            process.kill()
    wait_until(lambda: not list(scratch.iterdir()))
    assert not (out / "sweep.csv").exists()
    status = json.loads((out / "sweep.json").read_text())["status"]
    assert status == ("interrupted" if name == "SIGINT" else "running")
    if name == "SIGINT":
        assert len(rows_of(out / "sweep.partial.csv")) == 2
    (tmp_path / "cases.csv").write_text("experiment.stop_time\n1\n2\n3\n")
    assert main(words) == 0
    assert json.loads((out / "sweep.json").read_text())["reused"] == 2
    assert [row["time"] for row in rows_of(out / "sweep.csv")] == ["1.0", "2.0", "3.0"]
    assert sorted(path.suffix for path in out.iterdir()) == [".csv", ".html", ".json", ".jsonl"]


def test_the_command_keeps_text_as_text_and_tells_by_its_status(spring, tmp_path, capfd):
    (tmp_path / "cases.csv").write_text("label,mass.m [g]\n=1+1,1000\n</script><b>,4000\n")
    words = ["sweep", str(spring), "--cases", str(tmp_path / "cases.csv"), "--out", str(tmp_path)]
    assert main([*words, "--vary", "limit=15 cm,0.3"]) == 1
    assert "3 passed, 1 failed a check, 0 did not finish" in capfd.readouterr().out
    rows = rows_of(tmp_path / "sweep.csv")
    assert [rows[0][key] for key in ("label", "mass.m", "limit")] == ["'=1+1", "1000 g", "15 cm"]
    assert "</script><b>" not in (tmp_path / "sweep.html").read_text(encoding="utf-8")
    assert main([*words, "--vary", "spring.k=-100:400:2"]) == 3
    browser = need(shutil.which("chromium") or shutil.which("google-chrome"), "no Chromium")
    flags = ["--headless", "--disable-background-networking", "--dump-dom"]
    flags += ["--no-sandbox"] * (os.name == "posix" and os.geteuid() == 0)
    flags += [f"--user-data-dir={tmp_path / 'profile'}", (tmp_path / "sweep.html").as_uri()]
    page = subprocess.run([browser, *flags], capture_output=True, text=True, timeout=120).stdout
    assert page.partition('<div id="plot"')[2].partition("<script")[0].count('class="point"') == 2


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--vary", "mass.mm=1,2"], "Did you mean m?"),
        (["--vary", "mass.m=1,2 g"], "Give each value its unit"),
        (["--vary", "mass.m=1,,2"], "a value is empty"),
        (["--vary", "mass.m=1", "--vary", "mass.m=2"], "given twice"),
        (["--vary", "mass.m=1,2", "--set", "mass.m=3"], "both set and varied"),
        (["--vary", "mass.m=1,2", "--reference", "equatoins"], "Did you mean equations?"),
        (["--vary", "mass.m=1,2", "--workers", "0"], "number of workers"),
        (["--vary", "mass.m=1,2"], "sweep.csv was not written by cobond"),
    ],
)
def test_a_refused_sweep_changes_nothing(spring, tmp_path, capfd, words, message):
    (tmp_path / "sweep.csv").write_text("mine")
    assert main(["sweep", str(spring), "--out", str(tmp_path), *words]) == 2
    assert message in capfd.readouterr().err
    assert sorted(path.name for path in tmp_path.iterdir()) == ["spring.toml", "sweep.csv"]
    assert (tmp_path / "sweep.csv").read_text() == "mine"


def test_a_folder_of_a_later_format_is_left_alone(spring, tmp_path):
    (tmp_path / "sweep.json").write_text('{"format": 2, "cobond": "9.0"}')
    with pytest.raises(cobond.InputError, match="format 2"):
        cobond.sweep(spring, {"mass.m": [1]}, out=tmp_path)


LAG = """
from cobond_fmus import Component, Input, Parameter, State, der
from lag_data import TAU

class Lag(Component):
    tau = Parameter(TAU, "s", "Time constant", above=0)
    u = Input(0.0, "1", "In")
    x = State(0.0, "1", "Out")
    equations = (tau * der(x) == u - x,)
"""


def test_a_cluster_gives_the_same_table_though_a_worker_is_killed(tmp_path):
    need(importlib.util.find_spec("distributed"), "needs Dask distributed")
    home = tmp_path / "home"
    home.mkdir()
    (home / "lag.py").write_text(LAG)
    (home / "lag_data.py").write_text("TAU = 0.5")
    (home / "u.csv").write_text("t,u\n0,0\n1,1\n2,1\n")
    scenario = cobond.Scenario({"experiment": {"stop_time": 2}}, folder=home)
    scenario.add("lag", "lag.py:Lag").drive("lag.u", table="u.csv").check("lag.x", max=0.9)
    vary = {"lag.tau": "0:1.5:31"}
    cobond.sweep(scenario, vary, out=tmp_path / "here")
    with cluster(tmp_path / "cluster") as (address, scheduler, workers):

        def kill_one(share):
            if share > 0.4:
                workers[0].kill()

        cobond.sweep(scenario, vary, out=tmp_path / "there", scheduler=address, progress=kill_one)
        assert workers[0].wait(60) == -9
        tables = [(tmp_path / name / "sweep.csv").read_text() for name in ("here", "there")]
        assert tables[0] == tables[1]
        assert tables[0].count(",done,") == 30
        survivor = tmp_path / "cluster" / "worker1"
        assert len([p for p in (survivor / "cache" / "unpacked").iterdir() if p.is_dir()]) == 1
        assert not (survivor / "cache" / "fmu").exists()
        assert not list(survivor.glob("tmp/cobond-*"))

        def hide_the_files(share):
            if home.exists():
                home.rename(tmp_path / "hidden")

        # The invalid case is reported as soon as the other is sent, long before its reference.
        compared = cobond.sweep(
            scenario,
            {"lag.tau": [0.5, 0]},
            compare=True,
            scheduler=address,
            progress=hide_the_files,
        )
        assert compared["error"][0] < 1e-4
        (tmp_path / "hidden").rename(home)
        impatient = importlib.import_module("dask").config.set(
            {"distributed.comm.timeouts.connect": "4s"}
        )
        with impatient, pytest.raises(cobond.SimulationError, match="the cluster was lost"):
            cobond.sweep(scenario, vary, scheduler=address, progress=lambda _: scheduler.kill())


def test_going_through_a_sweep_gives_the_names_of_its_columns():
    table = cobond.Sweep("s", ["k"], [(0, {"k": 2}, {"status": "done", "passed": True})], {})
    assert list(table) == ["case", "k", "status", "passed"]
