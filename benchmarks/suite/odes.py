"""A whole system as one ODE for SciPy, with none of cobond's code.

Each kind has `solve(times, rtol, atol, method)`, which starts at `times[0]` and returns a row for
each time. `method` is "odeint" or one of `solve_ivp`'s.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.integrate import odeint, solve_ivp

Rates = Callable[..., Sequence[float]]


def _integrate(rates, start, times, rtol, atol, method, *arguments) -> np.ndarray:
    options = {"args": arguments, "rtol": rtol, "atol": atol}
    if method == "odeint":
        return odeint(rates, start, times, tfirst=True, mxstep=10**9, **options)
    distinct, places = np.unique(times, return_inverse=True)
    found = solve_ivp(rates, (times[0], times[-1]), start, method, distinct, **options)
    if not found.success:
        raise ArithmeticError(f"{method} failed: {found.message}")
    return found.y.T[places]


@dataclass(frozen=True)
class Smooth:
    """y' = rates(t, y), with no events."""

    rates: Rates
    start: Sequence[float]

    def solve(self, times: np.ndarray, rtol: float, atol: Any, method: str) -> np.ndarray:
        return _integrate(self.rates, self.start, times, rtol, atol, method)


@dataclass(frozen=True)
class Timed:
    """y' = rates(t, y, held), restarted at each of the known times in `events`."""

    rates: Rates
    start: Sequence[float]
    events: Sequence[float]
    update: Callable[[int, np.ndarray], tuple[Sequence[float], Any]]
    """From the number of events so far and y: the new y, and what is held until the next event."""

    def solve(self, times: np.ndarray, rtol: float, atol: Any, method: str) -> np.ndarray:
        edges = [times[0], *(t for t in self.events if t < times[-1]), times[-1]]
        between = np.split(times, np.searchsorted(times, edges[1:-1]))
        y, pieces = np.array(self.start, float), []
        for count, (begin, end) in enumerate(pairwise(edges)):
            y, held = self.update(count, y)
            span = [begin, *between[count], end]
            rows = _integrate(self.rates, y, span, rtol, atol, method, held)
            pieces.append(rows[1:-1])
            y = rows[-1]
        return np.concatenate(pieces)


@dataclass(frozen=True)
class Switched:
    """y' = rates(t, y, is_on), where `is_on` flips when indicator(t, y, is_on) rises through 0.

    `odeint` cannot locate events, so `solve_ivp`'s LSODA, the same method, stands in for it.
    """

    rates: Rates
    start: Sequence[float]
    indicator: Callable[[float, np.ndarray, bool], float]
    starts_on: bool = False
    max_step: float = np.inf
    """Short enough that no step holds two crossings, which would hide each other."""

    def solve(self, times: np.ndarray, rtol: float, atol: Any, method: str) -> np.ndarray:
        def event(t, y, is_on):
            return self.indicator(t, y, is_on)

        event.terminal, event.direction = True, 1
        method = "LSODA" if method == "odeint" else method
        options = {"events": event, "rtol": rtol, "atol": atol, "max_step": self.max_step}
        t, y, is_on, rows = times[0], self.start, self.starts_on, []
        while len(rows) < len(times):
            left = times[len(rows) :]
            found = solve_ivp(self.rates, (t, left[-1]), y, method, left, args=(is_on,), **options)
            if not found.success:
                raise ArithmeticError(f"{method} failed: {found.message}")
            rows.extend(np.transpose(found.y))
            if found.t_events[0].size:
                t, y, is_on = found.t_events[0][0], found.y_events[0][0], not is_on
        return np.array(rows)
