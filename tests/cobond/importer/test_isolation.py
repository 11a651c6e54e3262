"""Instances share no static variables, and an FMU gives the same results in its own process."""

import ctypes
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

import cobond
from cobond.importer import loading
from cobond.importer.binary import PLATFORM, library
from cobond.importer.hosted import host
from cobond.importer.opening import open_fmu
from cobond.importer.statics import Isolation, isolation_for
from cobond_fmus.export.compiler import find_compiler, fmi_headers
from support import quirks, stickler
from support.foreign import SOURCES, lag, oscillator, part, passer, scenario, with_companion, zipped
from support.optional import need


@pytest.fixture(autouse=True)
def compiler():
    return need(sys.platform == "linux" and find_compiler(), "needs Linux and a C compiler")


def isolation_of(folder):
    fmu = open_fmu(folder)
    return isolation_for(fmu, library(fmu, fmu.co_simulation))


def assert_own_clocks(fmu):
    system = scenario(dict.fromkeys("ab", part(fmu)), [("a.x", "b.u")])
    system["experiment"]["record"] = ["*.elapsed"]
    result = cobond.run(system, tolerance=1e-3)
    assert result.summary["passes"] > 1
    assert result["a.elapsed"] == pytest.approx(result.time)
    assert result["b.elapsed"] == pytest.approx(result.time)


def test_a_static_is_shared_with_no_other_instance_spare_or_pass(tmp_path):
    fmu = zipped(quirks.fmu(tmp_path / "m"))
    assert isolation_of(fmu) is Isolation.COPY
    assert_own_clocks(fmu)


def test_nor_is_a_singleton_in_cpp(tmp_path):
    compiler = need(shutil.which("g++"), "needs g++")
    target = quirks.fmu(tmp_path) / "binaries" / PLATFORM / "quirks.so"
    options = ["-shared", "-fPIC", "-w", "-DFMI=3", f"-I{fmi_headers()}", "-o", target]
    subprocess.run([compiler, *options, "-x", "c++", SOURCES / "foreign_quirks.c"], check=True)
    assert isolation_of(tmp_path) is Isolation.PROCESS
    assert_own_clocks(tmp_path)


def test_a_library_beside_its_own_may_hold_statics_too(tmp_path):
    with_companion(tmp_path)
    assert isolation_of(tmp_path) is Isolation.PROCESS


def test_libraries_that_leak_thread_keys_cannot_use_them_all_up(tmp_path, monkeypatch):
    libc, keys, started = ctypes.CDLL(None), [ctypes.c_uint() for _ in range(600)], []
    monkeypatch.setattr(loading, "Host", lambda *a: started.append(a) or host.Host(*a))
    system = quirks.driven(quirks.fmu(tmp_path))
    cobond.run(system, step=0.1, plain=True)
    assert not started
    try:
        for key in keys:
            libc.pthread_key_create(ctypes.byref(key), None)
        cobond.run(system, step=0.1, plain=True)
    finally:
        for key in keys:
            libc.pthread_key_delete(key)
    assert started


def assert_same_in_a_process(system, **options):
    here = cobond.run(system, **options)
    for component in system["components"].values():
        component["process"] = True
    hosted = cobond.run(system, **options)
    assert np.array_equal(here.rows, hosted.rows)
    assert np.ptp(hosted.rows[:, 1:], axis=0).any()
    return hosted


@pytest.mark.parametrize(("fmi", "letters"), [(2, "vrid"), (3, "vrd"), (3, "vrie")])
def test_co_simulation_gives_the_same_rows_in_a_process(fmi, letters):
    system = stickler.two_masses(fmi, letters)
    assert_same_in_a_process(system, step=0.01, stop_time=0.1, scheme="implicit")


@pytest.mark.parametrize("fmi", [1, 2, 3])
def test_so_does_model_exchange(tmp_path, fmi):
    ball = part(oscillator(tmp_path, fmi), {"x": 1.0}, g=8, floor=1, period=0.13)
    assert_same_in_a_process(scenario({"m": ball}), step=0.25)


def test_so_do_fmi_1_and_a_python_fmu(tmp_path):
    parts = {"old": part(lag(tmp_path, 1)), "mass": {"model": "Mass", "start": {"v": 1.0}}}
    assert_same_in_a_process(scenario(parts, [("mass.x", "old.u")]), step=0.05, backend="python")


def test_so_do_arrays_text_and_bytes(tmp_path):
    folder = passer(tmp_path)
    signals = [(f"a.{kind}_out", f"b.{kind}_in") for kind in ("String", "Binary", "array", "Int8")]
    inputs = {"a.String_in": "Grüße", "a.Binary_in": "00ff10", "a.array_in": [1, 2]}
    system = scenario({name: part(folder) for name in "ab"}, signals, inputs=inputs)
    system["experiment"]["record"] = ["b.length", "b.checksum", "b.array_out", "b.Int8_out"]
    system["inputs"]["a.Int8_in"] = {"formula": "-3 * (t > 0.5)"}
    assert assert_same_in_a_process(system, step=0.05)["b.checksum"][-1] > 0


@pytest.mark.parametrize(("fault", "words"), [("segfault", "SIGSEGV"), ("error", "has seized")])
def test_a_failure_there_is_an_error_here_with_its_log(fault, words):
    broken = stickler.part(2, "v", fault=fault, fault_time=0.5) | {"process": True}
    with pytest.raises(cobond.RunFailed, match=f"(?s)m: fmi2DoStep.*getting hot.*{words}"):
        cobond.run(stickler.scenario({"m": broken}), step=0.01)


def test_the_process_ends_with_its_master_even_while_the_fmu_hangs(tmp_path, monkeypatch):
    reader, writer = os.pipe()
    popen = subprocess.Popen
    monkeypatch.setattr(subprocess, "Popen", lambda *a, **k: popen(*a, pass_fds=[writer], **k))
    hanging = stickler.part(2, "v", fault="hang", fault_time=0.02) | {"process": True}
    with pytest.raises(cobond.RunFailed, match="timeout"):
        cobond.run(stickler.scenario({"m": hanging}), step=0.01, timeout=1)
    os.close(writer)
    with os.fdopen(reader, "rb") as pipe:
        assert pipe.read() == b""  # Only once no process holds the other end.


@pytest.mark.parametrize("source", ["host.c", "proxy.c"])
def test_the_sources_have_no_warnings(compiler, tmp_path, source):
    strict = ["-Wall", "-Wextra", "-Werror", "-fsyntax-only"]
    compiler.run([*strict, host._SOURCES / source], tmp_path)


@pytest.mark.skipif(PLATFORM != "x86_64-linux", reason="Wine serves only x86-64 Linux")
def test_without_wine_a_windows_fmu_is_refused_with_what_to_install(tmp_path, monkeypatch):
    binaries = lag(tmp_path, 2) / "binaries"
    ((binaries / PLATFORM).rename(binaries / "win64") / "lag.so").rename(binaries / "win64/lag.dll")
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(cobond.InputError, match=r"install Wine .*apt install wine wine64"):
        cobond.run(tmp_path)
