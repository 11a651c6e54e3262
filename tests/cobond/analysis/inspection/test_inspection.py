"""`cobond inspect` tells what a run would meet, and runs nothing."""

import json
import shutil
import subprocess
import sys

import pytest

import cobond
from cobond.importer.binary import PLATFORM
from cobond_fmus.export.compiler import find_compiler
from support import stickler
from support.foreign import lag, oscillator, part, passer, scenario, with_companion, zipped


def command(*arguments):
    line = [sys.executable, "-m", "cobond", "inspect", *map(str, arguments)]
    return subprocess.run(line, capture_output=True, text=True)


def test_an_fmu_is_described_without_being_loaded(tmp_path):
    binaries = with_companion(tmp_path / "m").parent
    (tmp_path / "noisy.c").write_text(
        '#include <stdio.h>\n__attribute__((constructor)) static void f(void) { puts("LOADED"); }\n'
    )
    find_compiler().run(["-shared", tmp_path / "noisy.c", "-o", "types.so"], binaries)
    fmu = zipped(tmp_path / "m")
    done = command(fmu)
    assert done.returncode == 0
    for said in (PLATFORM, "variable step, event mode", "Float64[size]", "m.Int8_in = 0"):
        assert said in done.stdout
    assert "LOADED" not in done.stdout
    done = command(cobond.export(fmu, tmp_path / "system.ssp"))
    assert (done.returncode, "LOADED" in done.stdout) == (0, False)
    run = [sys.executable, "-c", f"import ctypes; ctypes.CDLL({str(binaries / 'types.so')!r})"]
    assert "LOADED" in subprocess.run(run, capture_output=True, text=True).stdout


def test_a_missing_library_is_named_until_it_can_be_found(tmp_path, monkeypatch):
    companion = with_companion(tmp_path / "m")
    assert cobond.inspect(tmp_path / "m").problems == ()
    companion.rename(tmp_path / companion.name)
    done = command(tmp_path / "m", "--json")
    assert done.returncode == 1
    assert json.loads(done.stdout)["fmus"][0]["missing_libraries"] == ["libcompanion.so"]
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
    assert cobond.inspect(tmp_path / "m").problems == ()


def test_a_system_library_that_is_too_old_is_named_with_the_version(tmp_path):
    library = with_companion(tmp_path).with_name("types.so")
    library.write_bytes(library.read_bytes().replace(b"GLIBC_2.", b"GLIBC_9."))
    missing = cobond.inspect(tmp_path).fmus[0].missing_libraries
    assert missing
    assert all(name.startswith("libc.so.6 with GLIBC_9.") for name in missing)


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (lambda data: data[:18] + b"\x08\x00" + data[20:], "for another processor (EM_MIPS"),
        (lambda data: data[:100], "is damaged, or no Linux library"),
    ],
)
def test_a_library_that_is_not_what_its_folder_says_is_a_problem(tmp_path, change, said):
    library = with_companion(tmp_path).with_name("types.so")
    library.write_bytes(change(library.read_bytes()))
    assert said in cobond.inspect(tmp_path).problems[0]


def test_a_library_for_another_platform_is_a_problem(tmp_path):
    folder = passer(tmp_path)
    shutil.move(folder / "binaries" / PLATFORM, folder / "binaries" / "x86-windows")
    (platform,) = cobond.inspect(folder).problems
    assert "It has binaries for x86-windows" in platform


def test_an_fmu_is_described_even_if_its_default_experiment_cannot_be_run(tmp_path):
    description = lag(tmp_path, 2) / "modelDescription.xml"
    experiment = '<DefaultExperiment stopTime="1e12" stepSize="1"/><ModelVariables>'
    description.write_text(description.read_text().replace("<ModelVariables>", experiment))
    found = cobond.inspect(tmp_path)
    assert [variable.name for variable in found.fmus[0].variables] == ["x", "u", "euler", "fails"]
    assert "rows" in found.problems[0]


def test_wiring_is_shown_with_its_conversions_and_open_inputs(tmp_path):
    folder = oscillator(tmp_path, 2)
    system = scenario(
        dict.fromkeys("ab", part(folder)), inputs={"a.u": {"formula": "sin(t)"}, "a.gear": 2}
    )
    system["connections"]["signals"] = [{"from": "a.x", "to": "b.u", "gain": -2.5, "offset": 1}]
    found = cobond.inspect(system)
    assert found.connections == {"b.u": "-2.5 * a.x + 1", "a.u": "sin(t)", "a.gear": "2"}
    assert found.open_inputs == {"b.gear": "1"}
    assert not any("Open inputs" in warning for warning in found.warnings)


@pytest.mark.parametrize(("letters", "scheme"), [("vr", "implicit"), ("v", "gauss-seidel")])
def test_loops_scheme_and_lags_are_those_of_a_run(letters, scheme):
    system = stickler.split_mass(2, letters)
    system["components"]["dragged"]["parameters"]["d1"] = -0.5
    found = cobond.inspect(system, step=0.01, degree=0)
    result = cobond.run(system, step=0.01, degree=0)
    assert found.loops == (("dragged.y", "driven.y"),)
    assert found.scheme == result.outcome.scheme == scheme
    assert list(found.lags) == [warning for warning in result.warnings if " lags " in warning]
    assert bool(found.lags) == (scheme != "implicit")


def test_a_system_with_no_stop_time_still_shows_its_wiring():
    found = cobond.inspect(stickler.split_mass(2, "vr") | {"experiment": {}})
    assert found.loops
    assert not found.experiment
    assert "stop_time is missing" in found.problems[0]


def test_a_scheme_that_the_fmus_cannot_serve_is_a_problem():
    found = cobond.inspect(stickler.split_mass(2, "v"), scheme="implicit")
    assert "cannot be rolled back" in found.problems[0]


def test_a_shipped_example_shows_its_bonds_and_their_signs():
    done = command("motor_cart")
    assert done.returncode == 0
    assert "copper.heat, winding.heat" in done.stdout
    assert "cart.drive.F = -drum.belt.F" in done.stdout
