"""The Python FMUs' integrator at high order, with LSODA for stiff spans between time events.

Every knot of a table and every tick of a clock sets off a stiff system's fast modes again. SciPy's
Runge-Kutta solvers, which step in Python, take hundreds of steps over each such transient. LSODA
crosses the whole span in one compiled call, but can watch no switch and explain no failure.
"""

from __future__ import annotations

import warnings
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.integrate import ODEintWarning, odeint

from cobond_fmus.solvers.integrator import Hybrid, Integrator, Observer, Vector

_FEWEST_STEPS = 1000
"""No error estimate sees a smooth, narrow pulse of an input that lies wholly inside one step."""
_LONG = 30
"""In the fastest time constants. LSODA starts at first order, which a shorter span cannot repay."""
_RINGING = 20
"""In radians. Over a longer oscillation LSODA's phase drifts more than the others' does."""
_TIGHTER = 0.03
"""LSODA takes more steps than the others, whose errors add up. It refuses less than 2.3e-14."""
_MOST_STEPS = 100_000
"""From one row to the next."""


class ReferenceIntegrator(Integrator):
    """An observer may ask for the states at a span's start, and at the rising `times`."""

    def __init__(
        self, start: float, end: float, y: Vector, tolerance: float, times: Sequence[float] = ()
    ) -> None:
        longest = (end - start) / _FEWEST_STEPS or np.inf
        super().__init__(start, y, tolerance, high_order=True, max_step=longest)
        self._end, self._times = end, times
        self._decay = 0.0
        """The rate of the fastest decay, once the model has proved stiff and unless it rings."""
        self._has_failed = False
        self._stop, self._first_interval = start, self._review_interval

    def _integrate(self, model: Hybrid, stop: float, observe: Observer | None) -> bool:
        if stop != self._stop:
            # Radau lost its trial to the last transient, which says nothing about the calm after.
            self._stop, self._review_interval = stop, self._first_interval
            self._steps_to_review = min(self._steps_to_review, 2 * self._review_interval)
        # Without a time event there is only one transient, which the others cross as well.
        if stop < self._end and self._suits_lsoda(model, stop - self.time):
            if self._leap(model, stop, observe):
                return True
            self._has_failed = True
        return super()._integrate(model, stop, observe)

    def _suits_lsoda(self, model: Hybrid, length: float) -> bool:
        if (
            model.has_indicators
            or self._has_failed
            or not (self.stiff or self._decay * length > _LONG)
        ):
            return False
        jacobian = np.nan_to_num(model.jacobian(self.time, self.y), posinf=0.0, neginf=0.0)
        rates = np.linalg.eigvals(jacobian)
        fading = np.maximum(-rates.real, 1 / (self._end - self.start))
        rings = (rates.imag > _RINGING * fading).any()
        self._decay = 0.0 if rings else -float(rates.real.min())
        return self._decay * length > _LONG

    def _leap(self, model: Hybrid, stop: float, observe: Observer | None) -> bool:
        """Reach `stop` by LSODA. If that fails, stay here."""
        origin, relative = self.time, _TIGHTER * self.tolerance
        inner = self._times[bisect_right(self._times, origin) : bisect_left(self._times, stop)]
        times = [origin, *inner, stop]
        # A state that has never left zero has no scale, and gets no allowance.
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
                    mxstep=_MOST_STEPS,
                )
            except ODEintWarning:
                return False
        if not np.isfinite(rows).all():
            return False
        if observe:
            observe(origin, stop, dict(zip(times, rows, strict=True)).__getitem__)
        self._peaks = np.maximum(self._peaks, abs(rows).max(axis=0))
        self.time, self.y, self.stiff = stop, rows[-1], False
        model.accept(stop, self.y)
        return True
