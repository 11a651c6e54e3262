"""Integrating a whole system, and reading its rows off the solver's interpolant."""

from __future__ import annotations

import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Protocol

import numpy as np

from cobond.analysis.reference.integrator import ReferenceIntegrator
from cobond.errors import SimulationError
from cobond.system import System
from cobond_fmus.solvers import Failure
from cobond_fmus.solvers.integrator import Hybrid, Vector, rounding


class Whole(Hybrid, Protocol):
    tolerance: float

    def start(self, time: float) -> Vector:
        """Initialise, and give the states."""

    def row(self, time: float, y: Vector) -> list[float]: ...


@contextmanager
def failures_as_errors(place: str) -> Iterator[None]:
    try:
        yield
    except Failure as error:
        raise SimulationError(f"{place}: {error}") from None
    except (ArithmeticError, ValueError) as error:
        raise SimulationError(
            f"{place}: an equation is undefined ({error}) in `{_failed_line(error)}`. Keep its "
            "operands within their domain."
        ) from error


def _failed_line(error: Exception) -> str:
    return str(traceback.extract_tb(error.__traceback__)[-1].line)


def solve_rows(whole: Whole, system: System, times: Vector) -> Vector:
    rows = np.empty((len(times), len(system.columns)))
    if not len(times):
        return rows
    start, end = system.settings.start_time, float(times[-1])
    # A row this close before an event is at it, and waits for the values after it.
    slack = rounding(max(abs(start), abs(end))) + 1e-12 * (end - start)
    pending = times.tolist()[::-1]

    def observe(first: float, last: float, states: Callable[[float], Vector]) -> None:
        while pending and pending[-1] < last - slack:
            time = max(pending.pop(), first)
            rows[-1 - len(pending)] = whole.row(time, states(time))

    with failures_as_errors(f"The reference of {system.name}"):
        integrator = ReferenceIntegrator(
            start, end, whole.start(start), whole.tolerance, pending[::-1]
        )
        integrator.advance(whole, end, observe)
        rows[len(times) - len(pending) :] = whole.row(end, integrator.y)
    return rows
