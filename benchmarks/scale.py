"""Whether time and memory hold at scale. README.md has the method."""

from __future__ import annotations

import argparse
import gc
import itertools
import multiprocessing
import os
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

import cobond
from bench import page, rod
from bench.figures import digits, table
from bench.ring import STEP, Ring, build_node

T = TypeVar("T")
Scenario = dict[str, Any]

FLAT = 2.0
"""The growth, in MB, that still counts as flat."""
LINEAR = 15.0
"""The factor that ten times the size may cost. A square law would cost 100."""


@dataclass(frozen=True)
class Finding:
    claim: str
    figures: str
    holds: bool

    def row(self) -> list[str]:
        return [self.claim, self.figures, "holds" if self.holds else "**fails**"]


def _megabytes(kind: str) -> float:
    """Resident memory: RssAnon, which leaves out mapped files, or VmHWM, the peak of all."""
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(kind)) * 1024 / 1e6


def _apart(job: Callable[..., T], *arguments: Any) -> T:
    """In a new process, whose peak of memory is the job's own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(job, *arguments).result()


def _cost(tiny: Scenario, scenario: Scenario) -> tuple[float, float, int]:
    """Processor seconds, MB above a tiny run's peak, and steps, from reading to the last row."""
    cobond.run(tiny)
    before, began = _megabytes("VmHWM"), time.process_time()
    result = cobond.run(scenario)
    return time.process_time() - began, _megabytes("VmHWM") - before, result.steps


def many_steps(folder: Path, shrink: int) -> list[Finding]:
    ring, steps = Ring(build_node(folder), 2), 10**8 // shrink
    seconds, growth, taken = _apart(_cost, ring.scenario(steps // 100), ring.scenario(steps))
    figures = f"{growth:.1f} MB above a run a hundredth as long; {digits(seconds)} s"
    return [Finding(f"Flat memory over {steps:,} steps", figures, growth < FLAT and taken >= steps)]


def _repeat(count: int) -> list[float]:
    """How much memory, and how many open files and mappings, all but the first tenth add."""

    def held_after(runs: int) -> list[float]:
        for _ in range(runs):
            cobond.run("motor_cart", stop_time=0.1)
        gc.collect()
        files = len(list(Path("/proc/self/fd").iterdir()))
        return [_megabytes("RssAnon"), files, Path("/proc/self/maps").read_text().count("\n")]

    early = held_after(count // 10)
    return [b - a for a, b in zip(early, held_after(count - count // 10), strict=True)]


def many_runs(folder: Path, shrink: int) -> list[Finding]:
    count = 2000 // min(shrink, 20)
    growth, files, maps = _apart(_repeat, count)
    figures = f"After the first tenth: {growth:+.1f} MB, {files:+} files, {maps:+} mappings"
    holds = growth < FLAT and files <= 0 and maps < 10
    return [Finding(f"Flat memory over {count:,} runs in one process", figures, holds)]


def _growth(what: str, make: Callable[[int], Scenario], small: int) -> Finding:
    tiny, scenarios = make(4), [make(small), make(10 * small)]
    cobond.run(tiny)  # A build in the measured process would hide the run's memory under its own.
    low, high = (min(_apart(_cost, tiny, scenario) for _ in range(2)) for scenario in scenarios)
    figures = (
        f"{digits(low[0])} to {digits(high[0])} s; {low[1]:.1f} to {high[1]:.1f} MB; "
        f"{low[2]:,} to {high[2]:,} steps"
    )
    holds = high[0] < LINEAR * low[0] and high[1] < LINEAR * max(low[1], FLAT)
    return Finding(f"Linear from {small:,} to {10 * small:,} {what}", figures, holds)


def _rod(size: int) -> Scenario:
    """Heat capacities at uneven temperatures, bonded through resistances, under step control."""
    pairs = range(size // 2)
    nodes = {f"c{i}": {"model": "ThermalNode", "start": {"T": 300 + 10 * (i % 7)}} for i in pairs}
    walls = {f"r{i}": {"model": "ThermalResistance"} for i in pairs}
    bonds = [[f"c{i}.heat", f"r{i}.a", f"r{(i - 1) % len(pairs)}.b"] for i in pairs]
    return {
        "experiment": {"stop_time": 10.0},
        "components": nodes | walls,
        "connections": {"bonds": bonds},
    }


def many_components(folder: Path, shrink: int) -> list[Finding]:
    fmu, small = build_node(folder), 100 if shrink == 1 else 10
    return [
        _growth("FMUs in a ring, at a fixed step", lambda n: Ring(fmu, n).scenario(1000), small),
        _growth("bonded models, at a tolerance", _rod, small),
    ]


def _rod_build(cells: int, folder: Path) -> tuple[float, float, Path]:
    """Processor seconds, the compiler's included, and MB above a tiny build's peak."""
    rod.build_rod(4, folder)
    before, began = _megabytes("VmHWM"), sum(os.times()[:4])
    fmu = rod.build_rod(cells, folder)
    return sum(os.times()[:4]) - began, _megabytes("VmHWM") - before, fmu


def _rod_run(cells: int, fmu: Path) -> tuple[float, float, float]:
    """Processor seconds, MB above a tiny run's peak, and the error."""
    cobond.run(rod.scenario(4, fmu.with_stem("Rod4")))
    before, began = _megabytes("VmHWM"), time.process_time()
    result = cobond.run(rod.scenario(cells, fmu))
    return time.process_time() - began, _megabytes("VmHWM") - before, rod.error(cells, result)


def many_states(folder: Path, shrink: int) -> list[Finding]:
    sizes = (100, 1000, 10_000) if shrink == 1 else (10, 100)
    builds = [_apart(_rod_build, cells, folder) for cells in sizes]
    runs = [
        min(_apart(_rod_run, cells, fmu) for _ in range(2))
        for cells, (*_, fmu) in zip(sizes, builds, strict=True)
    ]
    error = max(error for *_, error in runs)

    def finding(what: str, costs: list[Any], remark: str = "") -> Finding:
        seconds = ", ".join(digits(cost[0]) for cost in costs)
        memory = ", ".join(f"{cost[1]:.1f}" for cost in costs)
        holds = error <= rod.TOLERANCE and all(
            high[0] < LINEAR * low[0] and high[1] < LINEAR * max(low[1], FLAT)
            for low, high in itertools.pairwise(costs)
        )
        claim = f"Linear from {sizes[0]:,} to {sizes[-1]:,} states of a stiff rod: {what}"
        return Finding(claim, f"For each power of ten {seconds} s; {memory} MB{remark}", holds)

    ratio = builds[-1][0] / builds[0][0]
    claim = f"An array of {sizes[-1]:,} cells builds within twice the time of {sizes[0]:,}"
    return [
        Finding(claim, f"{digits(ratio)} times", ratio <= 2),
        finding("the build", builds),
        finding("the run", runs, f"; at most {error:.1e} from the closed form"),
    ]


def long_tables(folder: Path, shrink: int) -> list[Finding]:
    ring = Ring(build_node(folder), 1)

    def driven(count: int) -> Scenario:
        path, times = folder / f"{count}.csv", np.arange(count + 1) * STEP
        rows = np.column_stack([times, np.sin(times)])
        np.savetxt(path, rows, "%.9g", ",", header="time,u", comments="")
        inputs = {"n0.u1": {"table": str(path), "column": "u"}, "n0.u2": 0.0}
        return {**ring.scenario(count), "connections": {}, "inputs": inputs}

    return [_growth("table rows, one a step", driven, 10**5 // shrink)]


def late_start(folder: Path, shrink: int) -> list[Finding]:
    start, steps = 1e5, 10**7 // shrink
    stop = start + steps // 1000
    scenario = Ring(build_node(folder), 2).scenario(steps, every_row=True, degree=0)
    result = cobond.run(scenario, out=folder, start_time=start, stop_time=stop, record=["n0.y1"])
    times = np.loadtxt(folder / "result.csv", delimiter=",", skiprows=1, usecols=0)
    # A row that is missing or doubled puts all later ones a whole step off.
    drift = np.abs(times - (start + np.arange(len(times)) / 1000)).max()
    figures = (
        f"{result.steps:,} steps, {len(times):,} rows, the last at {float(times[-1])!r} s; "
        f"none more than {drift:.1e} s off its time"
    )
    is_exact = times[-1] == stop and drift <= np.spacing(stop)
    holds = is_exact and result.steps == steps == len(times) - 1
    return [Finding(f"{steps:,} steps of 1 ms from 1e5 s end exactly", figures, bool(holds))]


MEASURES = {
    "steps": many_steps,
    "runs": many_runs,
    "components": many_components,
    "states": many_states,
    "tables": long_tables,
    "clock": late_start,
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("measures", nargs="*", metavar="MEASURE", help=f"{', '.join(MEASURES)}; by default all")
    add("--quick", action="store_true", help="a smoke run, at small sizes")
    add("--write", action="store_true", help="put the figures into docs/benchmarks.md")
    options = parser.parse_args()
    if unknown := set(options.measures) - set(MEASURES):
        parser.error(f"there is no measure {min(unknown)}. Choose from {', '.join(MEASURES)}.")
    if options.write and (options.measures or options.quick):
        parser.error("--write takes the figures of a full run. Drop the other options.")
    if sys.platform != "linux":
        parser.error("memory is read from /proc, so this needs Linux.")

    findings = []
    for name in options.measures or MEASURES:
        with tempfile.TemporaryDirectory(prefix="cobond-bench-") as folder:
            for finding in MEASURES[name](Path(folder), 100 if options.quick else 1):
                print(*finding.row(), sep=": ", flush=True)
                findings.append(finding)
    if options.write:
        text = table(["Claim", "Measured", ""], [finding.row() for finding in findings])
        page.write("scale", f"{page.machine()}\n\n{text}")
    return 0 if all(finding.holds for finding in findings) else 1


if __name__ == "__main__":
    sys.exit(main())
