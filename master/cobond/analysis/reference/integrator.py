"""The Python FMUs' integrator at high order, with LSODA for stiff spans between time events.

Every knot of a table and every tick of a clock sets off a stiff system's fast modes again. SciPy's
Runge-Kutta solvers, which step in Python, take hundreds of steps over each such transient. LSODA
crosses the whole span in one compiled call, but cannot locate events or explain a failure.
"""

from __future__ import annotations

import traceback
import warnings
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.integrate import ODEintWarning, odeint

from cobond.errors import SimulationError
from cobond.system import System
from cobond_fmus.solvers import Failure
from cobond_fmus.solvers.equations import Equations
from cobond_fmus.solvers.integrator import (
    Hybrid,
    Integrator,
    Observer,
    Vector,
    is_watching,
    rounding,
)

if TYPE_CHECKING:
    from cobond.analysis.reference.equations import FlatSystem
    from cobond.analysis.reference.exchange import MixedSystem

_MIN_STEPS = 1000
"""Over the whole run, since no error estimate sees a narrow pulse that lies inside one step."""
_MIN_LSODA_SPAN = 30
"""In the fastest time constants. LSODA starts at first order, so it is slower on shorter spans."""
_MAX_LSODA_OSCILLATION = 20
"""In radians before it decays. Over more, LSODA's phase drifts further than Runge-Kutta's."""
_LSODA_TOLERANCE_FACTOR = 0.03
"""LSODA takes more steps, whose errors add up. It refuses a tolerance below 2.3e-14."""
_MAX_LSODA_STEPS = 100_000
"""From one row to the next."""


class ReferenceIntegrator(Integrator):
    """An observer may ask for the states at a span's start, and at the rising `times`."""

    def __init__(
        self, start: float, end: float, y: Vector, tolerance: float, times: Sequence[float] = ()
    ) -> None:
        longest = (end - start) / _MIN_STEPS or np.inf
        super().__init__(start, y, tolerance, high_order=True, max_step=longest)
        self._end, self._times = end, times
        self._decay = 0.0
        """The fastest decay rate; 0 until the model has proved stiff, and while it oscillates."""
        self.may_use_lsoda = True
        self._has_time_events = False
        self._stop, self._first_interval = start, self._review_interval

    def _integrate(self, model: Hybrid, stop: float, observe: Observer | None) -> bool:
        if stop != self._stop:
            # Test for stiffness again soon: a test during the last transient says nothing now.
            self._stop, self._review_interval = stop, self._first_interval
            self._steps_to_review = min(self._steps_to_review, 2 * self._review_interval)
        # Without a time event there is only one transient, which Runge-Kutta crosses as fast.
        self._has_time_events |= stop < self._end
        if self._has_time_events and self._suits_lsoda(model, stop - self.time):
            if self._integrate_by_lsoda(model, stop, observe):
                return True
            self.may_use_lsoda = False
        return super()._integrate(model, stop, observe)

    def _suits_lsoda(self, model: Hybrid, length: float) -> bool:
        may_be_stiff = self.stiff or self._decay * length > _MIN_LSODA_SPAN
        if is_watching(model) or not self.may_use_lsoda or not may_be_stiff:
            return False
        jacobian = np.nan_to_num(model.jacobian(self.time, self.y), posinf=0.0, neginf=0.0)
        rates = np.linalg.eigvals(jacobian)
        fading = np.maximum(-rates.real, 1 / (self._end - self.start))
        oscillates = (rates.imag > _MAX_LSODA_OSCILLATION * fading).any()
        self._decay = 0.0 if oscillates else -float(rates.real.min())
        return self._decay * length > _MIN_LSODA_SPAN

    def _integrate_by_lsoda(self, model: Hybrid, stop: float, observe: Observer | None) -> bool:
        """Reach `stop` by LSODA. If that fails, stay here."""
        origin, relative = self.time, _LSODA_TOLERANCE_FACTOR * self.tolerance
        inner = self._times[bisect_right(self._times, origin) : bisect_left(self._times, stop)]
        times = [origin, *inner, stop]
        # A state that has never left zero has no scale, so it gets a tiny absolute tolerance.
        absolute: Any = np.nan_to_num(self._absolute_tolerance(model, relative), posinf=1e-30)
        with warnings.catch_warnings(action="error", category=ODEintWarning):
            try:
                rows = odeint(
                    lambda time, y: model.rates(origin + time, y),
                    self.y,
                    np.subtract(times, origin),
                    tfirst=True,
                    rtol=relative,
                    atol=absolute,
                    tcrit=[stop - origin],
                    hmax=min(self.max_step, stop - origin),
                    mxstep=_MAX_LSODA_STEPS,
                )
            except ODEintWarning:
                return False
        if not np.isfinite(rows).all():
            return False
        if observe:
            observe(origin, stop, dict(zip(times, rows, strict=True)).__getitem__)
        for time, row in zip(times, rows, strict=True):
            self._move_to(time, row)
        self.stiff = False
        model.accept(stop, self.y)
        return True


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


def solve_rows(model: FlatSystem | MixedSystem, system: System, times: Vector) -> Vector:
    """Integrate a whole system, and read its rows off the solver's interpolant."""
    rows = np.empty((len(times), len(system.columns)))
    if not len(times):
        return rows
    start, end = system.settings.start_time, float(times[-1])
    # A row this close before an event counts as at the event, and gets the values after it.
    slack = rounding(max(abs(start), abs(end))) + 1e-12 * (end - start)
    pending = times.tolist()[::-1]

    def observe(first: float, last: float, states: Callable[[float], Vector]) -> None:
        while pending and (pending[-1] < last - slack or pending[-1] == start):
            time = max(pending.pop(), first)
            rows[-1 - len(pending)] = model.row(time, states(time))

    with failures_as_errors(f"The reference of {system.name}"):
        integrator = ReferenceIntegrator(
            start, end, model.start(start), model.tolerance, pending[::-1]
        )
        if isinstance(model, Equations) and model.history:
            record = model.record

            def observe_and_record(
                first: float, last: float, states: Callable[..., Vector]
            ) -> None:
                observe(first, last, states)
                record(first, last, states, model.tolerance)

            integrator.may_use_lsoda = False  # It shows only the rows.
            integrator.advance(model, end, observe_and_record, min(model.history.delays))
        else:
            integrator.advance(model, end, observe)
        rows[len(times) - len(pending) :] = model.row(end, integrator.y)
    return rows
