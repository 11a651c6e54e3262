"""A sweep of motor_cart: its memory, what it leaves behind, two workers against one, and Dask.

    python benchmarks/sweep.py [--cases 2000] [--no-dask]

It needs the dev extra and two idle cores, and ends with status 1 if a target is missed.
"""

import argparse
import contextlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import psutil

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.cluster import cluster

LEAST_SPEED_UP = 1.7
MOST_GROWTH = 1.1
KEPT = {"sweep.csv", "sweep.html", "sweep.json", "sweep.jsonl"}


@dataclass
class Run:
    seconds: float
    early: float
    late: float
    """Megabytes of the sweep and its runners, in the second fifth of the run and in the last."""
    left: list[str]
    table: bytes


def megabytes(process: psutil.Process) -> float:
    """Without the cases' own processes, which come and go."""
    with contextlib.suppress(psutil.Error):
        return sum(p.memory_info().rss for p in (process, *process.children())) / 2**20
    return 0.0


def sweep(root: Path, name: str, cases: int, *flags: str) -> Run:
    out, scratch, cache = root / name, root / "tmp", root / "cache"
    scratch.mkdir(exist_ok=True)
    command = [sys.executable, "-m", "cobond", "sweep", "motor_cart", "--out", str(out), *flags]
    command += ["--sample", "cart.m=uniform(0.2,0.8)", "--sample", "winding.R0=uniform(1,3)"]
    command += ["--samples", str(cases)]
    before, samples, began = set(cache.rglob("*")), [], time.perf_counter()
    environment = {**os.environ, "TMPDIR": str(scratch), "COBOND_CACHE": str(cache)}
    with subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL) as process:
        watched = psutil.Process(process.pid)
        while process.poll() is None:
            samples.append(megabytes(watched))
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(0.25)
    seconds = time.perf_counter() - began
    if process.returncode or json.loads((out / "sweep.json").read_text())["reused"]:
        sys.exit(f"The sweep {name} ended with status {process.returncode}.")
    left = [*scratch.iterdir(), *(set(cache.rglob("*")) - before)]
    left += [path for path in out.iterdir() if path.name not in KEPT]
    fifth = max(len(samples) // 5, 1)
    early, late = (
        statistics.median(s or samples) for s in (samples[fifth : 2 * fifth], samples[-fifth:])
    )
    return Run(seconds, early, late, list(map(str, left)), (out / "sweep.csv").read_bytes())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=2000)
    parser.add_argument("--no-dask", action="store_true")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        sweep(root, "fills the cache", 2)
        runs = {
            f"{n} worker{'s' * (n > 1)}": sweep(root, str(n), given.cases, "--workers", str(n))
            for n in (1, 2)
        }
        if not given.no_dask:
            with cluster(root / "cluster") as (address, _, _):
                runs["Dask, 2 workers"] = sweep(root, "dask", given.cases, "--scheduler", address)
    print(f"{given.cases:,} cases of motor_cart, on {os.cpu_count()} cores\n")
    print(
        "| Run | Seconds | Cases a second | MB early | MB late | Files left |\n|---|" + "--:|" * 5
    )
    for label, run in runs.items():
        pace = f"{run.seconds:.1f} | {given.cases / run.seconds:.1f}"
        print(f"| {label} | {pace} | {run.early:.0f} | {run.late:.0f} | {len(run.left)} |")
    speed_up = runs["1 worker"].seconds / runs["2 workers"].seconds
    left = [path for run in runs.values() for path in run.left]
    targets = {
        f"two workers are {speed_up:.2f} times as fast as one": speed_up >= LEAST_SPEED_UP,
        "memory is flat": all(run.late <= MOST_GROWTH * run.early for run in runs.values()),
        f"no files are left {' '.join(left[:3])}": not left,
        "the tables are the same, byte for byte": len({run.table for run in runs.values()}) == 1,
    }
    print()
    for claim, is_met in targets.items():
        print(f"{'met   ' if is_met else 'MISSED'} {claim}")
    return 0 if all(targets.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
