"""Checks that a problem's components and its ODE for SciPy describe the same system."""

from __future__ import annotations

import tempfile
from pathlib import Path

import numpy as np

from cobond.analysis.reference.monolithic import solve_reference
from cobond.api.running import prepare
from suite.problem import Problem, error

MODEL_ERROR = 1e-6
"""The most by which the two solutions may differ. A wrong term or value gives far more."""
_SHORT_SPANS = {"lotka": 10.0, "pwm": 0.002, "thermal_ac": 0.1}
"""Stop times for the problems that would take long, and only repeat themselves."""


def model_error(problem: Problem) -> float:
    """How far cobond's monolithic solution of the components is from `odeint`'s of the ODE."""
    times = np.linspace(problem.start_time, _SHORT_SPANS.get(problem.name, problem.stop_time), 198)
    with tempfile.TemporaryDirectory(prefix="cobond-bench-") as folder:
        system = prepare(problem.scenario(Path(folder)), {}).system
        names = [column.name for column in system.columns]
        rows = solve_reference(system, times)[:, [names.index(name) for name in problem.record]]
    return error(rows, problem.solve(times, 1e-12, problem.atol))
