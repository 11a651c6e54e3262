"""What users see of the passes: the estimate, and what is left when a later pass goes wrong."""

import json
import multiprocessing
import os
import resource
import signal
import subprocess
import sys
import tomllib
from pathlib import Path

import lxml.html
import numpy as np
import pandas
import pytest

import cobond
from cobond.api import passes
from cobond.cli import main
from cobond_fmus import Component, Input, Parameter, State, der
from support import stickler, systems

# Many blocks of rows, so that a worker cannot finish a pass before its parent has seen the first.
MANY_ROWS = {"output_interval": 1e-5, "tolerance": 1e-4}


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def error_of(result):
    """Of the example two_masses, against its closed form."""
    rows = slice(None, None, max(1, len(result.time) // 100))
    exact = stickler.two_masses_exact(result.time[rows]).T
    names = ("left.x", "left.v", "right.x", "right.v")
    return max(systems.error(result[n][rows], x) for n, x in zip(names, exact, strict=True))


def stored(folder="out"):
    frame = pandas.read_csv(Path(folder, "result.csv"))
    return frame, json.loads(Path(folder, "summary.json").read_text())


def verdict(page):
    (section,) = lxml.html.parse(page, lxml.html.HTMLParser(huge_tree=True)).findall(".//section")
    return section.get("class").split()[-1], " ".join(section.text_content().split())


def in_pass(number, action):
    """A progress callback that acts once, as the first rows of that pass arrive."""
    pending = [action]

    def progress(share):
        if share.pass_number == number and pending:
            pending.pop()()

    return progress


def lorenz():
    class X(Component):
        k = Parameter(1.0, "1/s")
        y = Input(0.0, "1")
        x = State(1.0, "1")
        equations = (der(x) == k * 10 * (y - x),)

    class Yz(Component):
        k = Parameter(1.0, "1/s")
        x = Input(0.0, "1")
        y = State(1.0, "1")
        z = State(1.0, "1")
        equations = (der(y) == k * (x * (28 - z) - y), der(z) == k * (x * y - 8 / 3 * z))

    scenario = systems.blank(50.0, 1000).add("a", X).add("b", Yz)
    return scenario.connect("a.x", "b.x").connect("b.y", "a.y")


def test_the_estimate_heads_the_printed_result_and_the_report(capfd):
    assert main(["run", "two_masses", "--tolerance", "1e-3", "--report", "--out", "out"]) == 0
    frame, summary = stored()
    estimate = summary["error_estimate"]
    assert estimate == max(summary["error_estimates"].values())
    assert list(summary["error_estimates"]) == list(frame)[1:]
    assert (summary["tolerance_met"], summary["passes"] > 1) == (True, True)
    headline = f"Estimated error {estimate:.1e}, within the tolerance of 0.001"
    assert capfd.readouterr().out.startswith(f"two_masses: {headline}")
    tone, text = verdict("out/report.html")
    assert (tone, text.startswith(headline)) == ("good", True)
    result = cobond.run("two_masses", tolerance=1e-3)
    assert result.rows == pytest.approx(frame.to_numpy(), rel=1e-12)
    assert error_of(result) / 3 <= result.error_estimate == estimate <= 1e-3


def test_a_tolerance_that_is_missed_shows_in_every_kind_of_result():
    result = cobond.run(lorenz(), tolerance=1e-2, max_error=1e-2, out="out", report=True)
    assert (result.status, result.tolerance_met, result.passed) == ("done", False, False)
    assert "is not met" in result.warnings[0]
    assert "above the tolerance of 0.01" in verdict("out/report.html")[1]
    table = cobond.sweep(lorenz(), {"experiment.stop_time": [2, 50]}, tolerance=1e-2, out="sweep")
    assert table["tolerance_met"].tolist() == [True, False]
    assert table["error_estimate"][1] == result.error_estimate
    assert "1 cases miss their tolerance" in Path("sweep/sweep.html").read_text()


@pytest.mark.parametrize(
    ("options", "count", "reason"),
    [
        ({"global_error": "off"}, 1, '"off"'),
        ({"step": 1e-3}, 1, "fixed step"),
        ({"global_error": "estimate"}, 2, ""),
        ({"step": 1e-3, "global_error": "estimate"}, 2, ""),
    ],
)
def test_global_error_sets_the_number_of_passes(options, count, reason):
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    assert main(["run", "two_masses", "--out", "out", *flags]) == 0
    _, summary = stored()
    assert summary["passes"] == cobond.run("two_masses", **options).passes == count
    assert (
        (summary["error_estimate"] is None) == bool(summary["no_estimate_reason"]) == (count == 1)
    )
    assert reason in summary["no_estimate_reason"]


def test_max_error_checks_the_estimate_and_makes_one_at_a_fixed_step():
    options = {"step": 2.5e-4, "degree": 1}
    error = error_of(cobond.run("two_masses", **options))
    strict, lax = (cobond.run("two_masses", max_error=k * error, **options) for k in (0.5, 3))
    assert (strict.checks[-1].passed, lax.checks[-1].passed) == (False, True)
    assert main(["run", "two_masses", "--max-error", "1e-15"]) == 1


def test_max_error_never_passes_without_a_whole_estimate(capfd):
    assert main(["run", "two_masses", "--max-error", "1", "--global-error", "off"]) == 2
    assert "there would be none" in capfd.readouterr().err
    assert not Path("results").exists()
    (check,) = cobond.run(stickler.two_masses(2, ""), step=0.01, max_error=1e9).checks
    assert (check.passed, "works only at this step" in check.finding) == (False, True)
    # All passes take the same steps, and so agree on the same error.
    result = cobond.run("two_masses", min_step=0.02, max_error=1e-3)
    assert error_of(result) > 1e-3
    assert result.checks[-1].passed is False


@pytest.mark.parametrize("protected", [False, True])
def test_progress_names_the_pass_and_never_goes_back(protected):
    seen, workers = [], set()

    def progress(share):
        seen.append(share)
        workers.update(child.pid for child in multiprocessing.active_children())

    others = {child.pid for child in multiprocessing.active_children()}
    result = cobond.run("two_masses", protected=protected, progress=progress, **MANY_ROWS)
    assert (seen == sorted(seen), seen[0] > 0, seen[-1]) == (True, True, 1)
    assert {share.pass_number for share in seen[:-1]} == set(range(1, result.passes + 1))
    assert len(workers - others) == protected
    assert {child.pid for child in multiprocessing.active_children()} <= others


def assert_the_first_pass_is_left(status):
    frame, summary = stored()
    assert (summary["status"], summary["passes"], summary["error_estimate"]) == (status, 2, None)
    assert (summary["rows"], summary["time"]) == (len(frame), 1) == (100_001, 1)
    assert sorted(path.name for path in Path("out").iterdir()) == ["result.csv", "summary.json"]
    exact = stickler.two_masses_exact(frame["time"][::1000])[:, 0]
    assert systems.error(frame["left.x"][::1000], exact) < 1e-2
    return summary


@pytest.mark.parametrize("protected", [False, True])
def test_ctrl_c_in_a_later_pass_leaves_the_finished_one(protected):
    progress = in_pass(2, lambda: signal.raise_signal(signal.SIGINT))
    with pytest.raises(KeyboardInterrupt, match=r"in pass 2\. The rows are those of pass 1"):
        cobond.run("two_masses", out="out", protected=protected, progress=progress, **MANY_ROWS)
    assert_the_first_pass_is_left("interrupted")


def test_ctrl_c_while_passes_are_compared_leaves_the_finished_one(monkeypatch):
    monkeypatch.setattr(passes.Difference, "of", lambda *_: signal.raise_signal(signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        cobond.run("two_masses", out="out", **MANY_ROWS)
    assert_the_first_pass_is_left("interrupted")


def test_a_crash_in_a_later_pass_leaves_the_finished_one_with_a_warning():
    others = set(multiprocessing.active_children())

    def crash():
        (worker,) = set(multiprocessing.active_children()) - others
        os.kill(worker.pid, signal.SIGSEGV)

    options = {"protected": True, "progress": in_pass(2, crash), "max_error": 1}
    result = cobond.run("two_masses", out="out", **options, **MANY_ROWS)
    (warning,) = assert_the_first_pass_is_left("done")["warnings"]
    assert all(words in warning for words in ("no estimate", "Pass 2", "SIGSEGV"))
    assert (result.tolerance_met, result.checks[-1].passed) == (None, False)


@pytest.mark.parametrize("protected", [False, True])
def test_a_disk_that_fills_in_a_later_pass_leaves_the_finished_one(protected):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    fill = in_pass(2, lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (4_000_000, limits[1])))
    try:
        cobond.run("two_masses", out="out", protected=protected, progress=fill, **MANY_ROWS)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert "cannot write" in assert_the_first_pass_is_left("done")["warnings"][0]


def test_the_timeout_covers_all_passes_together(monkeypatch):
    now = passes.monotonic
    late = in_pass(1, lambda: monkeypatch.setattr(passes, "monotonic", lambda: now() + 100))
    cobond.run("two_masses", out="out", timeout=100, progress=late, **MANY_ROWS)
    assert "ran out in pass 2" in assert_the_first_pass_is_left("done")["warnings"][0]


def test_observers_see_one_pass_and_it_is_the_one_returned():
    class Log:
        def __init__(self):
            self.points = []

        def observe(self, run):
            self.points.append((run.time, run["left.x"]))

    result = cobond.run("two_masses", tolerance=1e-4, observers=[log := Log()])
    times, positions = np.array(log.points).T
    assert (np.diff(times) > 0).all()
    assert (len(times), positions[-1]) == (result.steps + 1, result["left.x"][-1])
    unobserved = cobond.run("two_masses", tolerance=1e-4)
    assert result.error_estimate == unobserved.error_estimate
    assert np.array_equal(result.rows, unobserved.rows)


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory from /proc")
def test_memory_does_not_grow_with_the_rows_of_the_passes():
    script = (
        "import cobond\n"
        "for interval in (4e-6, 5e-7):\n"
        "    result = cobond.run('two_masses', output_interval=interval)\n"
        "    peak = open('/proc/self/status').read().split('VmHWM:')[1].split()[0]\n"
        "    print(result.rows.nbytes * result.passes, 1024 * int(peak))\n"
        "    del result\n"
    )
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True)
    more_rows, more_memory = np.diff(np.loadtxt(printed.stdout.splitlines()), axis=0)[0]
    assert more_memory < more_rows / 5


def test_a_simulation_says_that_it_has_no_estimate():
    with cobond.Simulation("two_masses") as simulation:
        simulation.advance(1)
    result = simulation.result
    assert (result.error_estimate, result.tolerance_met, result.passes) == (None, None, 1)
    assert "cannot rerun" in verdict(result.report("report.html"))[1]
    with pytest.raises(cobond.InputError, match="cannot rerun"):
        cobond.Simulation("two_masses", global_error="control")


def test_a_simulation_is_as_accurate_however_far_away_its_stop_time_is():
    options = {"output_interval": 0.02, "tolerance": 1e-6}
    expected, errors = cobond.compare("motor_cart", stop_time=2, **options).expected, []
    for stop_time in (2, 1e7):
        with cobond.Simulation("motor_cart", stop_time=stop_time, **options) as simulation:
            simulation.advance(2)
        errors.append(max(systems.error(simulation.result[n], expected[n]) for n in expected))
    assert errors[1] <= min(2 * errors[0], 1e-6)


def test_a_refined_reference_is_finer_than_the_last_pass():
    # Held inputs, and no damping: the errors add up, so the passes go far below the tolerance.
    system = systems.chain([1.0], [100.0], [0.0], [1.0], 20.0)
    comparison = cobond.compare(system.scenario, tolerance=1e-2, degree=1, reference="refined")
    assert comparison.result.system.refinement.tolerance < 0.05
    assert comparison.error == pytest.approx(system.error(comparison.result), rel=0.2)


def test_a_study_makes_one_pass_a_point_unless_asked_for_more():
    def steps(**options):
        study = cobond.study(
            "two_masses", schemes=["jacobi"], steps=[], tolerances=[1e-3], **options
        )
        return study.points[0].steps

    options = {"scheme": "jacobi", "tolerance": 1e-3}
    assert steps() == cobond.run("two_masses", global_error="off", **options).steps
    assert steps(global_error="control") == cobond.run("two_masses", **options).steps


LEAKY = """
import os
from cobond_fmus import Discrete, Parameter, Stepper

class Leaky(Stepper):
    most = Parameter(1e9, "1", "Steps until it aborts")
    calls = Discrete(0.0, "1", "Steps so far")

    def step(self, time, step_size):
        self.calls += 1
        if self.calls > self.most:
            os.abort()
"""


def test_isolate_finds_a_crash_that_comes_only_in_a_later_pass():
    Path("leaky.py").write_text(LEAKY)
    scenario = cobond.Scenario({"extends": "two_masses", "checks": []})
    scenario = scenario.changed({"experiment.record": ["left.x"], "master.tolerance": 1e-3})
    scenario.add("leak", "leaky.py:Leaky")
    scenario = scenario.changed({"leak.most": cobond.run(scenario).steps - 1})
    result = cobond.run(scenario, protected=True)
    assert "leak: the process crashed (SIGABRT)" in result.summary["no_estimate_reason"]
    assert verdict(result.report("report.html"))[0] == "warn"
    replay = cobond.isolate(scenario, "leak", "replay", global_error="control")
    assert "SIGABRT" in replay.failure
    assert tomllib.loads(replay.path.read_text())["master"]["global_error"] == "off"


def test_a_sweep_runs_a_case_again_under_another_global_error():
    def swept(**options):
        return cobond.sweep("two_masses", {"master.tolerance": [1e-3]}, out="sweep", **options)

    assert np.isnan(swept(global_error="off")["error_estimate"]).all()
    assert (swept().summary["reused"], swept().summary["reused"]) == (0, 1)
    row = pandas.read_csv("sweep/sweep.csv").iloc[0]
    result = cobond.run("two_masses", tolerance=1e-3)
    assert list(row[["error_estimate", "tolerance_met", "passes"]]) == [
        pytest.approx(result.error_estimate),
        True,
        result.passes,
    ]


def test_a_regression_test_warns_of_a_missed_tolerance():
    # Undamped, with held inputs: two passes leave far more than the tolerance.
    Path("drift.toml").write_text(
        'extends = "two_masses"\nchecks = []\nexperiment.stop_time = 20\n'
        'master = { tolerance = 1e-2, degree = 0, global_error = "estimate" }'
    )
    (warning,) = cobond.verify("drift.toml").warnings
    assert "above the tolerance" in warning


def test_an_exported_system_is_still_run_only_once():
    ssp = cobond.export("two_masses", "system.ssp", global_error="off")
    assert cobond.run(ssp).passes == 1
