"""Whole processes, from the shell's point of view."""

from __future__ import annotations

import os
import subprocess
import sysconfig
import time
from pathlib import Path

import numpy as np

import cobond
from bench.contenders import Effort, Failed
from bench.figures import Section, Target, ratios, spread, table
from bench.motor_cart import STATES, Truth

WARM, COLD = "`cobond run motor_cart`", "The same with an empty cache"
FMPY = "`fmpy simulate CartPendulum.fmu --output-file cart.csv`"


def _timed(command: str, folder: Path, cache: str) -> float:
    program, *arguments = command.strip("`").split()
    environment = {**os.environ, "COBOND_CACHE": str(folder / cache)}
    # An installed package has its bytecode, so an editable one must be allowed to keep it.
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    words = [str(Path(sysconfig.get_path("scripts"), program)), *arguments]
    began = time.perf_counter()
    done = subprocess.run(words, cwd=folder, env=environment, capture_output=True, text=True)
    if done.returncode:
        raise Failed(f"{command} failed: {done.stderr}")
    return time.perf_counter() - began


def start_to_end(folder: Path, effort: Effort) -> Section:
    cobond.build("CartPendulum", folder)
    seconds: dict[str, list[float]] = {FMPY: [], WARM: [], COLD: []}
    _timed(FMPY, folder, "unused")
    for number in range(1 if effort.is_quick else effort.rounds):
        seconds[COLD].append(_timed(WARM, folder, f"cache{number}"))
        for command in (FMPY, WARM):
            seconds[command].append(_timed(command, folder, f"cache{number}"))
    path = folder / "results" / "motor_cart" / "result.csv"
    found = np.genfromtxt(path, delimiter=",", names=True, deletechars="")
    if not (error := Truth().error(np.column_stack([found[name] for name in STATES]))) < 1e-4:
        raise Failed(f"{WARM} is off by {error:.3g}")
    warm, cold = ratios(seconds[WARM], seconds[FMPY]), ratios(seconds[COLD], seconds[WARM])
    return Section(
        "Whole processes",
        table(["Command", "Seconds"], [[name, spread(times)] for name, times in seconds.items()]),
        [
            Target("Whole process: `cobond run` ÷ `fmpy simulate`", warm, at_most=2),
            Target("Whole process: empty cache ÷ warm cache", cold, at_most=8),
        ],
    )
