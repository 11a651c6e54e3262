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


class MonolithicModel(Hybrid, Protocol):
    """A whole system as one model for the integrator."""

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
        line = traceback.extract_tb(error.__traceback__)[-1].line
        raise SimulationError(
            f"{place}: an equation is undefined ({error}) in `{line}`. Keep its "
            "operands within their domain."
        ) from error


def solve_rows(model: MonolithicModel, system: System, times: Vector) -> Vector:
    rows = np.empty((len(times), len(system.columns)))
    if not len(times):
        return rows
    start, end = system.settings.start_time, float(times[-1])
    # A row this close before an event counts as at the event, and gets the values after it.
    slack = rounding(max(abs(start), abs(end))) + 1e-12 * (end - start)
    pending = times.tolist()[::-1]

    def observe(first: float, last: float, states: Callable[[float], Vector]) -> None:
        while pending and pending[-1] < last - slack:
            time = max(pending.pop(), first)
            rows[-1 - len(pending)] = model.row(time, states(time))

    with failures_as_errors(f"The reference of {system.name}"):
        integrator = ReferenceIntegrator(
            start, end, model.start(start), model.tolerance, pending[::-1]
        )
        integrator.advance(model, end, observe)
        rows[len(times) - len(pending) :] = model.row(end, integrator.y)
    return rows
