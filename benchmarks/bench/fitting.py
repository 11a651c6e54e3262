"""A fit of three motor parameters: its time beside SciPy round FMPy, and its coverage."""

from __future__ import annotations

import time
from collections.abc import Callable
from pathlib import Path

import fmpy
import numpy as np
from scipy.integrate import odeint
from scipy.optimize import least_squares

import cobond
from bench.contenders import Effort, Failed
from bench.figures import Section, Target, ratios, spread, table
from cobond_fmus import Component, Input, Parameter, State, der

TRUTH = {"R": 2.0, "K": 0.05, "J": 1e-4}
TIMES = np.linspace(0, 0.5, 501)
NOISE = np.array([0.05, 2.0])
SEEDS = 100


class Motor(Component):
    R = Parameter(3.0, "Ohm", above=0)
    K = Parameter(0.03, "V*s/rad", above=0)
    J = Parameter(2e-4, "kg*m^2", above=0)
    L, b, u = Parameter(0.01, "H"), Parameter(1e-5, "N*m*s/rad"), Input(12.0, "V")
    i, w = State(0.0, "A"), State(0.0, "rad/s")
    equations = (L * der(i) == u - R * i - K * w, J * der(w) == K * i - b * w)


def _measure(path: Path, seed: int) -> Path:
    R, K, J = TRUTH.values()

    def rates(y: np.ndarray, t: float) -> list[float]:
        return [(12 - R * y[0] - K * y[1]) / 0.01, (K * y[0] - 1e-5 * y[1]) / J]

    rows = odeint(rates, [0, 0], TIMES, rtol=1e-11, atol=1e-11)
    rows += NOISE * np.random.default_rng(seed).normal(size=rows.shape)
    np.savetxt(path, np.column_stack([TIMES, rows]), delimiter=",", header="t,m.i,m.w", comments="")
    return path


def _ours(fmu: Path | None, data: Path, **options: object) -> cobond.Fit:
    scenario = cobond.Scenario().add("m", None if fmu else Motor, fmu=fmu)
    return cobond.fit(scenario, data, [f"m.{name}" for name in TRUTH], **options)


def _peer(fmu: Path, data: Path, unpacks_once: bool) -> np.ndarray:
    measured, start = np.loadtxt(data, delimiter=",", skiprows=1)[:, 1:], [3.0, 0.03, 2e-4]
    options = {"filename": str(fmu), "stop_time": 0.5, "output_interval": 1e-3}
    if unpacks_once:
        options["filename"] = fmpy.extract(fmu, fmu.parent / "unpacked")
        options["model_description"] = fmpy.read_model_description(fmu)

    def residuals(factors: np.ndarray) -> np.ndarray:
        values = dict(zip(TRUTH, factors * start, strict=True))
        rows = fmpy.simulate_fmu(**options, start_values=values, output=["i", "w"])
        return ((np.column_stack([rows["i"], rows["w"]]) - measured) / NOISE).ravel()

    return least_squares(residuals, np.ones(3), bounds=(0, np.inf)).x * start


def fit_to_data(folder: Path, effort: Effort) -> Section:
    fmu, data = cobond.build(Motor, folder), _measure(folder / "bench.csv", 0)
    noise = {"m.i": NOISE[0], "m.w": NOISE[1]}
    errors = np.array([*_ours(fmu, data, noise=noise).standard_errors.values()])
    contenders: dict[str, Callable[[], object]] = {
        "`cobond.fit`": lambda: [*_ours(None, data, noise=noise).values.values()],
        "The same on the FMU's file, in a process of its own": lambda: [
            *_ours(fmu, data, noise=noise).values.values()
        ],
        "`least_squares` round `simulate_fmu`": lambda: _peer(fmu, data, False),
        "The same, with the FMU unpacked and read once": lambda: _peer(fmu, data, True),
    }
    answers = np.array([call() for call in contenders.values()])
    if (gap := (np.ptp(answers, axis=0) / errors).max()) > 0.05:
        raise Failed(f"the answers differ by {gap:.2g} standard errors")
    seconds: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(effort.rounds):
        for name, call in contenders.items():
            began = time.perf_counter()
            call()
            seconds[name].append(time.perf_counter() - began)
    ours, boxed, plain, tuned = seconds.values()
    targets = [
        Target("Fit: cobond ÷ `least_squares` round FMPy", ratios(ours, plain), at_most=0.5),
        Target("Fit: cobond on the FMU's file ÷ the same", ratios(boxed, plain)),
        Target("Fit: cobond ÷ the same with the FMU unpacked once", ratios(ours, tuned)),
    ]
    text = table(["Fit", "ms"], [[name, spread(each, 1e3)] for name, each in seconds.items()])
    text += f"\n\nThe answers agree to {gap:.1g} standard errors."
    if not effort.is_quick:
        targets += [
            Target(f"Fit: 95% intervals of {SEEDS} that hold {name}", [count], 90, 99)
            for name, count in coverage(folder).items()
        ]
    return Section("Fitting", text, targets)


def coverage(folder: Path) -> dict[str, int]:
    """For each parameter, how many seeds give an interval that holds it. The noise is not given."""
    counts = dict.fromkeys(TRUTH, 0)
    for seed in range(SEEDS):
        found = _ours(None, _measure(folder / f"{seed}.csv", seed))
        for name, truth in TRUTH.items():
            low, high = found.parameters[f"m.{name}"].interval
            counts[name] += low <= truth <= high
    return counts
