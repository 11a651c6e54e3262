"""The accuracy suite's stepping time, over all passes, beside SciPy's at the same error."""

from __future__ import annotations

import statistics
import tempfile
import time
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import cobond
import suite
from bench.contenders import Effort, Failed
from bench.figures import Section, Target, digits, table
from suite.problem import REFERENCE_ERROR, Problem, error

_MOST_STEPS = {"robertson_4e5": 2500, "heat": 4000}
_WITH_EVENTS = ("pwm", "thermostat")
_RTOLS = [10 ** (-n / 2) for n in range(4, 27)]
_ATOL_SHARE = 1e-3
"""SciPy's absolute tolerance for a state is its relative one times this share of its peak."""
_LONG = 1.0
"""A run of more seconds than this is timed only once."""


@dataclass(frozen=True)
class Race:
    problem: str
    tolerance: float
    error: float
    steps: int
    passes: int
    ours: float
    theirs: float
    """The least of the rounds' seconds."""
    their_error: float

    @property
    def ratio(self) -> float:
        return self.ours / self.theirs


class _SciPy:
    """odeint on the unsplit system, at the loosest tolerance that is as accurate as asked."""

    def __init__(self, problem: Problem, expected: np.ndarray) -> None:
        self._problem, self._expected = problem, expected
        peaks = np.abs(problem.ode.solve(problem.times, 1e-4, 1e-9, "odeint")).max(axis=0)
        self._atols = _ATOL_SHARE * peaks
        self._errors: dict[float, float] = {}

    def seconds(self, rtol: float) -> float:
        began = time.perf_counter()
        with warnings.catch_warnings(action="ignore"):
            try:
                rows = self._problem.solve(self._problem.times, rtol, rtol * self._atols)
            except (ArithmeticError, ValueError):
                rows = np.full_like(self._expected, np.inf)
        seconds = time.perf_counter() - began
        self._errors[rtol] = error(rows, self._expected)
        return seconds

    def reach(self, goal: float) -> tuple[float, float]:
        """The tolerance, and its error. If none reaches the goal, the one that comes nearest."""
        for rtol in _RTOLS:
            if rtol not in self._errors:
                self.seconds(rtol)
            if self._errors[rtol] <= goal:
                return rtol, self._errors[rtol]
        return min(self._errors.items(), key=lambda pair: np.nan_to_num(pair[1], nan=np.inf))


def race(problem: Problem, tolerances: list[float], rounds: int) -> list[Race]:
    expected, races = problem.reference(), []
    scipy = _SciPy(problem, expected)
    with tempfile.TemporaryDirectory(prefix="cobond-bench-") as folder:
        scenario = problem.scenario(Path(folder))
        for tolerance in tolerances:
            result = cobond.run(scenario, tolerance=tolerance)
            found = error(np.column_stack([result[name] for name in problem.record]), expected)
            if not (found <= tolerance and result.summary["tolerance_met"]):
                raise Failed(
                    f"{problem.name} is off by {found:.3g} at a tolerance of {tolerance:g}"
                )
            rtol, their_error = scipy.reach(max(found, REFERENCE_ERROR))
            ours, theirs = [result.summary["seconds"]], [scipy.seconds(rtol)]
            for _ in range(rounds - 1 if max(ours + theirs) < _LONG else 0):
                ours.append(cobond.run(scenario, tolerance=tolerance).summary["seconds"])
                theirs.append(scipy.seconds(rtol))
            counts = result.steps, result.summary["passes"]
            races.append(
                Race(problem.name, tolerance, found, *counts, min(ours), min(theirs), their_error)
            )
    return races


def _table(races: list[Race]) -> str:
    head = [
        "Problem",
        "Tolerance",
        "Error",
        "Passes",
        "Steps",
        "ms",
        "SciPy's error",
        "ms",
        "Ratio",
    ]
    rows = [
        [
            *(each.problem, f"{each.tolerance:g}", f"{each.error:.1e}"),
            *(str(each.passes), f"{each.steps:,}", digits(1e3 * each.ours)),
            *(f"{each.their_error:.1e}", digits(1e3 * each.theirs), digits(each.ratio)),
        ]
        for each in races
    ]
    return table(head, rows)


def whole_suite(effort: Effort) -> Section:
    names = ["heat", "robertson_4e5", *_WITH_EVENTS] if effort.is_quick else suite.USUAL
    rounds = min(effort.rounds, 3)
    races = [each for name in names for each in race(suite.load(name), [1e-3, 1e-6], rounds)]
    targets = []
    for label, members in {
        "Suite": names,
        "Its published problems": suite.SETS["published"],
    }.items():
        mean = statistics.geometric_mean(each.ratio for each in races if each.problem in members)
        targets.append(Target(f"{label}: cobond ÷ odeint, geometric mean", [mean], at_most=4))
    worst = max(races, key=lambda each: each.ratio)
    label = f"Suite: the worst, `{worst.problem}` at {worst.tolerance:g}"
    targets.append(Target(label, [worst.ratio], at_most=50))
    for each in races:
        if each.problem in _MOST_STEPS and each.tolerance == 1e-6:
            most = _MOST_STEPS[each.problem]
            targets.append(Target(f"`{each.problem}` at 1e-6: steps", [each.steps], at_most=most))
        if each.problem in _WITH_EVENTS:
            label = f"`{each.problem}` at {each.tolerance:g}: cobond ÷ SciPy"
            targets.append(Target(label, [each.ratio], at_most=1))
    return Section("The accuracy suite beside SciPy", _table(races), targets)


def many_periods() -> Section:
    races = race(suite.load("thermal_ac"), [1e-3], 1)
    target = Target("`thermal_ac` at 0.001: cobond ÷ odeint", [races[0].ratio], at_most=0.25)
    return Section("180,000 periods beside SciPy", _table(races), [target])
