"""What a user learns when an FMU fails, logs or prints, and what it is spared once it has ended."""

import subprocess
import sys

import pytest

import cobond
from support import foreign


def part(fmu, habit="", **more):
    return {**foreign.part(fmu, fault=foreign.HABITS.index(habit), fault_time=0.5), **more}


def ramped(components):
    inputs = {f"{name}.u": {"formula": "4 * t"} for name in components}
    return foreign.scenario(components, inputs=inputs)


@pytest.mark.parametrize("fmi", [2, 3])
def test_a_discarded_step_shows_the_inputs_and_the_log_with_names(tmp_path, fmi):
    scenario = ramped({"a": part(foreign.habits(tmp_path, fmi), "discard")})
    with pytest.raises(cobond.RunFailed, match="discarded") as failure:
        cobond.run(scenario, step=0.25, degree=0)
    assert "Its last inputs: a.u = 2 m.\nIts last log lines:\n  a: u is #1" in str(failure.value)
    assert failure.value.result.outcome.failed_member == "a"


@pytest.mark.parametrize("habit", ["error", "crash"])
def test_a_failure_in_a_worker_shows_the_inputs_of_that_member(tmp_path, habit):
    fmu = foreign.habits(tmp_path, 3)
    with pytest.raises(cobond.RunFailed, match=r"Its last inputs: b\.u = 2 m\.$"):
        cobond.run(
            ramped({"a": part(fmu), "b": part(fmu, habit)}), step=0.25, degree=0, protected=True
        )


@pytest.mark.parametrize("fmi", [2, 3])
def test_debug_logging_is_printed_only_on_request(tmp_path, capfd, fmi):
    scenario = foreign.scenario({"a": part(foreign.habits(tmp_path, fmi))})
    cobond.run(scenario, step=0.05)
    assert not capfd.readouterr().err
    cobond.run(scenario, step=0.05, fmu_log=True, protected=True)
    assert capfd.readouterr().err == "a: stepping\n" * 20


def command(fmu, habit, out):
    flags = ["--set", f"a.fault={foreign.HABITS.index(habit)}", "--step", "0.01", "--out", out]
    line = [sys.executable, "-m", "cobond", "run", fmu, "--output-interval", "0.01", *flags]
    return subprocess.run([*line, "--fmu-log"], capture_output=True, text=True, check=False)


def test_what_an_fmu_prints_and_writes_arrives_through_a_pipe(tmp_path, monkeypatch):
    monkeypatch.setenv("HABITS_DIARY", str(tmp_path / "diary.txt"))
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    fmu = foreign.zipped(foreign.habits(tmp_path / "a", 2))
    done = command(fmu, "print", tmp_path / "out")
    assert done.stdout.count("printed\n") >= done.stderr.count("a: stepping\n") == 100
    assert (tmp_path / "diary.txt").read_text() == "written\n" * 100 + "closed\n"
    assert "last words" in command(fmu, "crash", tmp_path / "out").stdout


def test_after_fatal_no_instance_of_the_fmu_is_called(tmp_path, capfd):
    fmu = foreign.habits(tmp_path, 3)
    with pytest.raises(cobond.RunFailed, match="b: fmi3DoStep returned Fatal"):
        cobond.run(
            ramped({"a": part(fmu), "b": part(fmu, "fatal"), "c": part(fmu)}),
            step=0.25,
            protected=True,
        )
    assert "too late" not in capfd.readouterr().out


@pytest.mark.parametrize("engine", ["kernel", "fmpy"])
@pytest.mark.parametrize("habit", ["end in a step", "end in an event"])
@pytest.mark.parametrize("own_step", [{}, {"step": 0.25}])
def test_an_fmu_that_asks_to_end_the_run_is_only_read_and_terminated(
    tmp_path, capfd, engine, habit, own_step
):
    fmu = foreign.habits(tmp_path, 3, event_mode=True)
    scenario = ramped({"a": part(fmu, habit, **own_step), "b": part(fmu)})
    result = cobond.run(scenario, step=0.125, engine=engine)
    assert (result.time[-1], result["b.y"][-1]) == pytest.approx((0.5, 5))
    assert "too late" not in capfd.readouterr().out
