"""What Windows, macOS and ARM need done differently, as far as Linux can show it."""

import platform
import shutil
import struct
import subprocess
import sys

import numpy as np
import pytest

import cobond
from cobond.importer import binary
from cobond.importer.opening import open_fmu
from cobond_fmus.export import build
from cobond_fmus.export.compiler import package_folder
from cobond_fmus.export.loading import resolve
from cobond_fmus.export.python import files
from cobond_fmus.recipe import Recipe
from support import heating
from support.foreign import lag
from support.optional import need

UNGUARDED = """
import cobond_fmus.workers
cobond_fmus.workers.FORKS = False
import cobond

print("the script runs", flush=True)

class Watcher:
    def observe(self, run):
        if run.time == 10:
            print("the observer has seen the end")

print(cobond.run("block.toml", step=0.5, protected=True, observers=[Watcher()])["block.T"][-1])
"""


def test_without_a_fork_a_script_needs_no_guard_and_keeps_its_own_parts(tmp_path):
    heating.write(tmp_path)
    (tmp_path / "script.py").write_text(UNGUARDED)
    printed = subprocess.check_output([sys.executable, "script.py"], cwd=tmp_path, text=True)
    *lines, last = printed.splitlines()
    assert lines == ["the script runs", "the observer has seen the end"]
    assert float(last) == pytest.approx(heating.temperature(10))


def elf(machine):
    return b"\x7fELF" + bytes(14) + struct.pack("<H", machine)


def pe(machine):
    return b"MZ" + bytes(58) + struct.pack("<I4sH", 64, b"PE", machine)


def mach(processor):
    return struct.pack("<II", 0xFEEDFACF, processor)


def universal(*processors):
    entries = (struct.pack(">I16x", each) for each in processors)
    return struct.pack(">II", 0xCAFEBABE, len(processors)) + b"".join(entries)


@pytest.mark.parametrize(
    ("intel", "arm"),
    [
        (elf(62), elf(183)),
        (pe(0x8664), pe(0xAA64)),
        (mach(0x1000007), mach(0x100000C)),
        (universal(7, 0x1000007), universal(0x1000007, 0x100000C)),
    ],
    ids=["Linux", "Windows", "macOS", "universal"],
)
def test_on_arm_an_intel_library_gives_way_to_the_sources(tmp_path, monkeypatch, intel, arm):
    shutil.rmtree(lag(tmp_path, 2) / "binaries")
    shipped = tmp_path / "binaries" / binary._OLD_SYSTEM / f"lag{binary.SUFFIX}"
    shipped.parent.mkdir(parents=True)
    (tmp_path / "sources").mkdir()
    (tmp_path / "sources" / "all.c").write_text("int answer;\n")
    monkeypatch.setattr(binary, "PLATFORM", "aarch64-linux")
    for header, is_chosen in ((intel, False), (arm, True)):
        shipped.write_bytes(header)
        fmu = open_fmu(tmp_path)
        assert (binary.library(fmu, fmu.co_simulation) == shipped) is is_chosen


@pytest.mark.skipif(sys.platform != "linux", reason="hides the binary for Linux")
def test_where_pythonfmu3_has_no_binary_one_is_built_from_its_sources(tmp_path, monkeypatch):
    need(shutil.which("g++"), "needs g++")
    without = shutil.ignore_patterns(f"{platform.machine()}-linux", "tests")
    wrapper = shutil.copytree(package_folder("pythonfmu3"), tmp_path / "pythonfmu3", ignore=without)
    shutil.rmtree(wrapper / "pythonfmu-export")
    (wrapper / "pythonfmu-export").symlink_to(package_folder("pythonfmu3") / "pythonfmu-export")
    monkeypatch.setattr(files, "package_folder", lambda name: wrapper)
    fmu = build(resolve(Recipe("Mass")), tmp_path, backend="python")
    system = {
        "experiment": {"stop_time": 1, "output_interval": 0.25},
        "components": {"m": {"fmu": str(fmu), "start": {"v": 2.0}}},
    }
    result = cobond.run(system, step=0.25, protected=True)
    assert result["m.x"] == pytest.approx(2 * np.linspace(0, 1, 5))
