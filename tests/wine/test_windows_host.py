"""cobond itself on Windows: in the Python for Windows that .ci/wine installs."""

import json
import os
import shutil
import subprocess
import zipfile
from pathlib import Path

import numpy as np
import pytest

import cobond
from support import heating, stickler
from support.optional import need
from support.windows import for_windows

pytestmark = pytest.mark.wine


@pytest.fixture
def python(tmp_path):
    """Runs it in the test's folder."""
    program = need(os.environ.get("WINDOWS_PYTHON"), "needs the Python that .ci/wine installs")
    compiler = "Z:" + str(Path(program).with_name("cc_bridge.exe")).replace("/", "\\")
    # NumPy needs more of the C runtime than Wine's own has.
    own = {"WINEDLLOVERRIDES": "ucrtbase=n,b;winedbg.exe=d", "WINEDEBUG": "-all", "CC": compiler}
    own["COBOND_CACHE"] = f"Z:{Path(program).with_name('build cache')}"

    def run(*words, status=0, **environment):
        done = subprocess.run(
            ["wine", program, *words],
            cwd=tmp_path,
            env=os.environ | own | environment,
            input="",
            capture_output=True,
            text=True,
            timeout=600,
        )
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout + done.stderr

    return run


def summary(folder):
    return json.loads((folder / "summary.json").read_bytes())


def rows(folder):
    return np.loadtxt(folder / "result.csv", delimiter=",", skiprows=1)


def gap(folder, here):
    """As a share of each signal's range."""
    return (abs(rows(folder) - here.rows).max(axis=0) / np.ptp(here.rows, axis=0)).max()


def test_motor_cart_runs_on_the_kernel_and_agrees_with_linux(python, tmp_path):
    python("-m", "cobond", "compare", "motor_cart", "--max-error", "1e-7", "--out", "free")
    python("-m", "cobond", "run", "motor_cart", "--step", "2ms", "--out", "fixed")
    assert {summary(tmp_path / name)["engine"] for name in ("free", "fixed")} == {"kernel"}
    assert (tmp_path / "free" / "report.html").is_file()
    free, fixed = cobond.run("motor_cart"), cobond.run("motor_cart", step=0.002)
    gaps = gap(tmp_path / "free", free), gap(tmp_path / "fixed", fixed)
    print("Windows differs by {:.2g} under the tolerance, and {:.2g} at a fixed step".format(*gaps))
    # The last bit of a sine or a power differs, and the step control then takes other steps.
    assert gaps[0] < free.error_estimate
    assert gaps[1] < 1e-9


def test_without_a_compiler_it_runs_python_fmus(python, tmp_path):
    heating.write(tmp_path)
    python("-m", "cobond", "run", "block.toml", "--out", "out", CC="none")
    assert summary(tmp_path / "out")["engine"] == "fmpy"
    time, temperature = rows(tmp_path / "out")[:, :2].T
    assert temperature == pytest.approx(heating.temperature(time))


def test_a_sweep(python, tmp_path):
    vary = ["--vary", "cart.m=0.2,0.3,0.4", "--stop-time", "2", "--workers", "1"]
    python("-m", "cobond", "sweep", "motor_cart", *vary, "--out", "out")
    lines = (tmp_path / "out" / "sweep.jsonl").read_text().splitlines()
    found = [json.loads(line)["cells"]["cart.x:final"] for line in lines]
    runs = (cobond.run("motor_cart", set={"cart.m": m}, stop_time=2) for m in (0.2, 0.3, 0.4))
    assert found == pytest.approx([run["cart.x"][-1] for run in runs], rel=1e-9)


UNGUARDED = """
import json, cobond

class Watcher:
    def observe(self, run):
        pass

system = json.load(open("system.json"))
for out, options in (("protected", {"protected": True, "observers": [Watcher()]}), ("hosted", {})):
    system["components"]["m"]["process"] = out == "hosted"
    try:
        cobond.run(system, step=0.01, plain=True, out=out, **options)
    except cobond.RunFailed:
        pass

cobond.run(system, step=0.01, plain=True, stop_time=0.1, out="open")
with open("open/result.csv"):
    try:
        cobond.run(system, step=0.01, plain=True, stop_time=0.1, out="open")
    except cobond.SimulationError as error:
        print(error)
"""


def test_a_script_without_a_guard_survives_a_crash_and_an_open_file(python, tmp_path):
    folder = for_windows(stickler.fmu(2, "v"), tmp_path / "m", "stickler.c", "-static", "-pthread")
    fmu = Path(shutil.make_archive(str(folder), "zip", folder)).rename(tmp_path / "m.fmu")
    with zipfile.ZipFile(fmu, "a") as archive:
        link = zipfile.ZipInfo("resources/link.txt")
        link.external_attr = 0o120777 << 16
        archive.writestr(link, "target.txt")
        archive.writestr("resources/target.txt", "7")
    member = stickler.part(2, "v", fault="segfault", fault_time=0.5) | {"fmu": "m.fmu"}
    (tmp_path / "system.json").write_text(json.dumps(stickler.scenario({"m": member})))
    (tmp_path / "script.py").write_text(UNGUARDED)
    printed = python("script.py")
    for name in ("protected", "hosted"):
        assert rows(tmp_path / name)[-1, 0] == pytest.approx(0.5)
    message = summary(tmp_path / "protected")["message"]
    assert message.startswith("m: the process crashed (access violation) in fmi2DoStep at t = 0.5")
    assert "access violation" in summary(tmp_path / "hosted")["message"]
    assert "Close Z:" in printed
    cache = Path(os.environ["WINDOWS_PYTHON"]).with_name("build cache")
    assert {path.read_text() for path in cache.rglob("link.txt")} == {"7"}
