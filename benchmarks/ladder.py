"""RC ladders from source to result, beside OpenModelica. README.md has the method."""

from __future__ import annotations

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bench import page
from bench.figures import digits, table

TOLERANCE = 1e-6
WATCHED = 5
"""The section whose voltage is recorded. R and C are 1, and the step is 1 V."""
STOP = 100

PARTS = """\
from cobond_fmus import Component, circuit
from cobond_fmus.library import Capacitor, Resistor, VoltageSource


class Ladder(Component):
    source = VoltageSource(u=1)
    r = [Resistor(R0=1) for _ in range({size})]
    c = [Capacitor(C=1) for _ in range({size})]
    connections = (
        circuit({{source.port: (1, 0)}}),
        circuit({{part.port: (n, n + 1) for n, part in enumerate(r, 1)}}),
        circuit({{part.port: (n + 1, 0) for n, part in enumerate(c, 1)}}),
    )
"""
SCENARIO = f"""\
experiment = {{ stop_time = {STOP}, record = ["ladder.c[{WATCHED}].u"] }}
master.tolerance = {TOLERANCE}
components.ladder.model = "parts.py:Ladder"
"""
MODELICA = """\
loadString("
connector Pin Real v; flow Real i; end Pin;
partial model OnePort Pin p, n; Real u, i;
  equation u = p.v - n.v; i = p.i; p.i + n.i = 0; end OnePort;
model Resistor extends OnePort; parameter Real R0 = 1, alpha = 0, T0 = 293.15, T = 293.15;
  Real R, P; equation R = R0*(1 + alpha*(T - T0)); u = R*i; P = u*i; end Resistor;
model Capacitor extends OnePort(u(start = 0, fixed = true)); parameter Real C = 1;
  equation C*der(u) = i; end Capacitor;
model Source extends OnePort; parameter Real V = 1; equation u = V; end Source;
model Ground Pin p; equation p.v = 0; end Ground;
model Ladder Source source; Ground ground; Resistor r[{size}]; Capacitor c[{size}];
  equation connect(source.n, ground.p); connect(source.p, r[1].p);
  for k in 1:{size} loop connect(r[k].n, c[k].p); connect(c[k].n, ground.p); end for;
  for k in 2:{size} loop connect(c[k - 1].p, r[k].p); end for;
end Ladder;");
simulate(Ladder, stopTime={stop}, tolerance={tolerance}, outputFormat="csv",
  variableFilter="c.{watched}..u");
getErrorString();
"""


class Cost(NamedTuple):
    seconds: float
    """Of the processor, in the process and all that it started."""
    megabytes: float
    """The peak of the largest of those."""
    error: float


def _error(result: Path, size: int) -> float:
    """Against the sum of the ladder's modes."""
    times, found = np.loadtxt(result, delimiter=",", skiprows=1, usecols=(0, 1)).T
    angles = (2 * np.arange(size) + 1) * np.pi / (2 * size + 1)
    rates = 2 - 2 * np.cos(angles)
    shares = 4 / (2 * size + 1) * np.sin(angles) * np.sin(WATCHED * angles) / rates
    return float(abs(found - (1 - np.exp(-np.outer(times, rates))) @ shares).max())


def _measured(command: Sequence[str], folder: Path, result: str, size: int) -> Cost:
    with (folder / "log").open("w") as log:
        process = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode or not (folder / result).exists():
        sys.exit(f"{command[0]} failed:\n{(folder / 'log').read_text()[-3000:]}")
    error = _error(folder / result, size)
    return Cost(usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6, error)


def with_cobond(size: int, folder: Path) -> Cost:
    (folder / "parts.py").write_text(PARTS.format(size=size))
    (folder / "ladder.toml").write_text(SCENARIO)
    command = [sys.executable, "-m", "cobond", "run", "ladder.toml", "--out", "out"]
    return _measured(command, folder, "out/result.csv", size)


def with_openmodelica(size: int, folder: Path) -> Cost:
    script = MODELICA.format(size=size, stop=STOP, tolerance=TOLERANCE, watched=WATCHED)
    (folder / "ladder.mos").write_text(script)
    return _measured(["omc", "ladder.mos"], folder, "Ladder_res.csv", size)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", nargs="*", type=int, default=[100, 1000])
    parser.add_argument("--write", action="store_true", help="put them into docs/benchmarks.md")
    parser.add_argument("--repeats", type=int, default=1, help="the fastest run counts")
    options = parser.parse_args()
    if not shutil.which("omc"):
        parser.error("omc is not on the PATH. Install conda-forge's omcompiler.")
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        warm = Path(scratch, "cache")
        os.environ["COBOND_CACHE"] = str(warm)
        with_cobond(WATCHED, Path(scratch))

        def fresh() -> Path:
            """With a cache that holds cobond's own C, which OpenModelica too has compiled."""
            folder = Path(tempfile.mkdtemp(dir=scratch))
            os.environ["COBOND_CACHE"] = str(shutil.copytree(warm, folder / "cache"))
            return folder

        for size in options.sizes:
            tools = (with_cobond, with_openmodelica)
            runs = [[run(size, fresh()) for run in tools] for _ in range(options.repeats)]
            ours, theirs = map(min, zip(*runs, strict=True))
            cells = (
                f"{digits(s)} s, {mb:.0f} MB, {error:.0e} V" for s, mb, error in (ours, theirs)
            )
            rows.append([f"{size:,}", *cells, f"{ours.seconds / theirs.seconds:.2f}"])
    version = subprocess.check_output(["omc", "--version"], text=True).strip()
    text = table(["Sections", "cobond", f"OpenModelica {version}", "Ratio of times"], rows)
    print(text)
    if options.write:
        page.write("ladder", f"{page.machine()}\n\n{text}")


if __name__ == "__main__":
    main()
