"""FMUs that have only Windows binaries give on Linux what their Linux builds give."""

import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import cobond
from cobond.importer.binary import PLATFORM
from cobond.importer.hosted import host, wine
from cobond_fmus.export.compiler import find_windows_compiler
from support import stickler
from support.foreign import lag, oscillator, part, passer, scenario
from support.optional import need
from support.windows import for_windows

pytestmark = pytest.mark.wine


@pytest.fixture(autouse=True)
def installed():
    need(PLATFORM == "x86_64-linux" and not wine.lacking(), "needs Wine and MinGW-w64")


@pytest.fixture(scope="module")
def windows_stickler(tmp_path_factory):
    target = tmp_path_factory.mktemp("stickler") / "m"
    return for_windows(stickler.fmu(2, "vrid"), target, "stickler.c", "-static", "-pthread")


def assert_same_under_wine(system, fmu, **options):
    here = cobond.run(system, **options)
    for component in system["components"].values():
        component["fmu"] = str(fmu)
    assert np.ptp(here.rows[:, 1:], axis=0).any()
    there = cobond.run(system, **options)
    assert there.rows == pytest.approx(here.rows, rel=1e-12, abs=1e-14)
    return there


def test_fmi_2_with_rollback(windows_stickler):
    system = stickler.two_masses(2, "vrid")
    assert_same_under_wine(system, windows_stickler, step=0.01, stop_time=0.1, scheme="implicit")


def test_fmi_3_with_its_callback_for_inputs(windows_stickler, tmp_path):
    fmu = shutil.copytree(windows_stickler, tmp_path / "m")
    shutil.copy(Path(stickler.fmu(3, "vrie"), "modelDescription.xml"), fmu)
    assert_same_under_wine(stickler.two_masses(3, "vrie"), fmu, step=0.01, stop_time=0.1)


def test_fmi_1(tmp_path):
    linux = lag(tmp_path / "linux", 1)
    fmu = for_windows(linux, tmp_path / "m", "foreign_lag.c", "-DFMI=1")
    assert_same_under_wine(scenario({"m": part(linux)}), fmu, step=0.05)


@pytest.mark.parametrize("fmi", [1, 2, 3])
def test_model_exchange(tmp_path, fmi):
    linux = oscillator(tmp_path / "linux", fmi)
    fmu = for_windows(linux, tmp_path / "m", "foreign_exchange.c", f"-DFMI={fmi}")
    ball = part(linux, {"x": 1.0}, g=8, floor=1, period=0.13)
    assert_same_under_wine(scenario({"m": ball}), fmu, step=0.25)


@pytest.fixture
def with_companion(tmp_path):
    (tmp_path / "companion.c").write_text("int companion(void) { return 7; }\n")
    find_windows_compiler().run(["-shared", "companion.c", "-o", "companion.dll"], tmp_path)
    linux = passer(tmp_path / "linux")
    flags = ["-DCOMPANION", tmp_path / "companion.dll"]
    return for_windows(linux, tmp_path / "my model", "foreign_types.c", *flags)


def test_it_finds_its_resources_and_the_libraries_beside_it(with_companion, tmp_path):
    shutil.copy(tmp_path / "companion.dll", with_companion / "binaries" / "win64")
    (with_companion / "resources").mkdir()
    (with_companion / "resources" / "number.txt").write_text("35")
    assert cobond.run(with_companion, step=0.5)["my_model.resource"][0] == 42


def test_a_missing_library_is_named(with_companion):
    with pytest.raises(cobond.InputError, match=r"needs companion\.dll"):
        cobond.run(with_companion)


def test_sources_that_do_not_build_here_give_way_to_it(windows_stickler, tmp_path):
    fmu = shutil.copytree(windows_stickler, tmp_path / "m")
    (fmu / "sources").mkdir()
    (fmu / "sources" / "all.c").write_text("int Sleep(int);\nint f(void) { return Sleep(1); }\n")
    system = stickler.two_masses(2, "vrid")
    assert_same_under_wine(system, fmu, step=0.01, stop_time=0.05, plain=True)


def broken(fmu, fault):
    member = stickler.part(2, "vrid", fault=fault, fault_time=0.5) | {"fmu": str(fmu)}
    return stickler.scenario({"m": member})


@pytest.mark.parametrize(
    ("fault", "words"), [("segfault", "access violation"), ("error", "has seized")]
)
def test_a_failure_is_an_error_with_its_log(windows_stickler, fault, words):
    with pytest.raises(cobond.RunFailed, match=f"(?s)m: fmi2DoStep.*getting hot.*{words}"):
        cobond.run(broken(windows_stickler, fault), step=0.01, plain=True)


def test_a_hanging_one_ends_with_its_master(windows_stickler, monkeypatch):
    system = broken(windows_stickler, "hang")
    with cobond.Simulation(system, step=0.01, plain=True):  # Keeps Wine's services running.
        reader, writer = os.pipe()
        popen = subprocess.Popen
        monkeypatch.setattr(subprocess, "Popen", lambda *a, **k: popen(*a, pass_fds=[writer], **k))
        with pytest.raises(cobond.RunFailed, match="ran out in fmi2DoStep"):
            cobond.run(system, step=0.01, plain=True, timeout=4)
        os.close(writer)
        with os.fdopen(reader, "rb") as pipe:
            assert pipe.read() == b""  # Only once no process holds the other end.


def test_the_host_has_no_warnings(tmp_path):
    strict = ["-Wall", "-Wextra", "-Werror", "-c"]
    find_windows_compiler().run([*strict, host._SOURCES / "program.c"], tmp_path)
