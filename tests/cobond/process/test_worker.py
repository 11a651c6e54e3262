"""FMUs that really crash, hang and fail, under the command line."""

import json
import multiprocessing
import os
import signal
import subprocess
import sys
import time

import numpy as np
import pytest

import cobond
from cobond.cli import main
from cobond.process.run import prestarted_worker
from support import stickler


def command(folder, fault, *flags, fmi=2):
    fmu = json.dumps(stickler.fmu(fmi, "vri"))
    (folder / "pump.toml").write_text(
        "[experiment]\nstop_time = 1.0\noutput_interval = 0.01\n"
        f"[components.motor]\nfmu = {fmu}\nstart = {{ v = 1.0 }}\n"
        f"[components.pump]\nfmu = {fmu}\n"
        f"parameters = {{ b1 = 1.0, fault = {stickler.FAULTS.index(fault)}, fault_time = 0.5 }}\n"
        '[connections]\nsignals = [["motor.v", "pump.u1"]]\n'
    )
    return [
        sys.executable,
        "-m",
        "cobond",
        "run",
        folder / "pump.toml",
        "--out",
        folder / "out",
        *flags,
    ]


def results(folder):
    rows = np.genfromtxt(folder / "out" / "result.csv", delimiter=",", names=True)
    return rows, json.loads((folder / "out" / "summary.json").read_text())


@pytest.mark.parametrize(
    ("fault", "words", "flags"),
    [
        ("segfault", "pump: the process crashed (SIGSEGV) in fmi2DoStep at t = 0.5 s", []),
        ("segfault", "pump: the process crashed (SIGSEGV) in fmi2DoStep", ["--engine", "fmpy"]),
        ("abort", "pump: the process crashed (SIGABRT) in fmi2DoStep at t = 0.5 s", []),
        ("exit", "pump: the process exited (status 0) in fmi2DoStep at t = 0.5 s", []),
        ("hang", "pump: the timeout of 5 s ran out in fmi2DoStep at t = 0.5 s", ["--timeout", "5"]),
        ("error", "pump: fmi2DoStep returned Error at t = 0.5 s", []),
        ("fatal", "pump: fmi2DoStep returned Fatal at t = 0.5 s", []),
        ("nan", "pump.v became nan at t = 0.501 s", []),
    ],
)
def test_a_failing_fmu_is_named_and_every_row_is_kept(tmp_path, fault, words, flags):
    arguments = command(tmp_path, fault, "--step", "1e-3", *flags)
    done = subprocess.run(arguments, capture_output=True, text=True)
    message = " ".join(done.stderr.split())
    assert done.returncode == 3
    assert words in message
    assert "Traceback" not in message
    assert "cobond isolate SCENARIO pump" in done.stdout
    assert "the bearing is getting hot" in message
    rows, summary = results(tmp_path)
    assert summary["status"] == "failed"
    assert np.array_equal(rows["time"], 0.01 * np.arange(51))
    assert rows["pumpv"] == pytest.approx(rows["time"])


def test_a_crash_in_fmi_3_is_an_exception_in_a_protected_run():
    scenario = stickler.two_masses(3, "vrie", fault="segfault", fault_time=0.5)
    with pytest.raises(cobond.RunFailed, match=r"right: .*SIGSEGV.* in fmi3DoStep") as run:
        cobond.run(scenario, protected=True)
    assert run.value.result.time[-1] == pytest.approx(0.49)
    outcome = run.value.result.outcome
    assert (outcome.failed_member, outcome.failed_call) == ("right", "fmi3DoStep")


def test_a_timeout_gives_the_member_and_the_call_that_hung():
    scenario = stickler.two_masses(2, "vri", fault="hang", fault_time=0.5)
    with pytest.raises(cobond.RunFailed, match="timeout") as run:
        cobond.run(scenario, step=0.01, timeout=5)
    outcome = run.value.result.outcome
    assert (outcome.failed_member, outcome.failed_call) == ("right", "fmi2DoStep")


def test_a_crash_among_threads_names_the_fmu_that_crashed():
    scenario = stickler.two_masses(2, "vrid", fault="segfault", fault_time=0.5, work=2e-3)
    scenario["components"]["left"]["parameters"]["work"] = 2e-4
    with pytest.raises(cobond.RunFailed, match=r"right.*SIGSEGV.* in DoStep"):
        cobond.run(scenario, protected=True, threads=2, step=0.01)


def started(folder):
    """A run that would take hours, once it has written some rows."""
    flags = ("--step", "1e-6", "--stop-time", "1e5", "--output-interval", "1e-3")
    run = subprocess.Popen(
        command(folder, "", *flags), start_new_session=True, stderr=subprocess.PIPE
    )
    while not any(path.stat().st_size > 10_000 for path in (folder / "out").rglob("*.csv*")):
        assert run.poll() is None
        time.sleep(0.05)
    return run


def test_ctrl_c_inside_the_kernel_keeps_the_rows(tmp_path):
    with started(tmp_path) as run:
        os.killpg(run.pid, signal.SIGINT)
        assert b"Traceback" not in run.communicate(timeout=60)[1]
    rows, summary = results(tmp_path)
    assert run.returncode != 0
    assert summary["status"] == "interrupted"
    assert np.array_equal(rows["time"], 1e-3 * np.arange(len(rows)))


def test_after_sigkill_nothing_passes_for_a_complete_run_and_no_worker_stays(tmp_path):
    with started(tmp_path) as run:
        run.kill()
        # The worker holds the same pipe, so this returns only once it has gone too.
        run.communicate(timeout=60)
    summary = tmp_path / "out" / "summary.json"
    assert not summary.exists() or json.loads(summary.read_text())["status"] != "done"


def test_a_fault_in_ones_own_part_is_not_blamed_on_an_fmu():
    class Broken:
        def observe(self, run):
            raise ZeroDivisionError("my own mistake")

    with pytest.raises(RuntimeError, match="my own mistake"):
        cobond.run("two_masses", observers=[Broken()], protected=True)


def test_a_worker_started_ahead_takes_one_run_and_gives_the_same_rows():
    expected = cobond.run("two_masses").rows
    others = set(multiprocessing.active_children())
    with prestarted_worker():
        (waiting,) = set(multiprocessing.active_children()) - others
        assert np.array_equal(cobond.run("two_masses", protected=True).rows, expected)
        assert not waiting.is_alive()
        assert np.array_equal(cobond.run("two_masses", protected=True).rows, expected)


def test_a_worker_that_dies_while_it_waits_fails_the_run():
    others = set(multiprocessing.active_children())
    with prestarted_worker():
        (waiting,) = set(multiprocessing.active_children()) - others
        waiting.kill()
        waiting.join()
        with pytest.raises(cobond.RunFailed, match=r"the process crashed \(SIGKILL\)"):
            cobond.run("two_masses", protected=True)


def test_a_refused_command_leaves_no_worker():
    others = set(multiprocessing.active_children())
    assert main(["run", "missing.toml"]) == 2
    assert set(multiprocessing.active_children()) <= others


def test_a_warm_run_leaves_the_master_and_fmpy_to_its_worker(tmp_path):
    cobond.run("two_masses")
    heavy = {"cobond.coupling.master", "fmpy", "sympy", "scipy", "pint", "plotly"}
    script = (
        "import sys; from cobond.cli import main; "
        f"print(main(['run', 'two_masses']), {heavy} & set(sys.modules))"
    )
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True)
    assert done.stdout.splitlines()[-1] == b"0 set()"
