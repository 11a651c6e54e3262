"""SciPy's solvers, driven through events, with error control that needs no scale to be given."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.integrate import DOP853, RK45, Radau

from . import Failure
from .crossings import Scan, first_crossing
from .rk45 import dense_output, rk45_step

Vector: TypeAlias = NDArray[np.float64]
Observer: TypeAlias = Callable[[float, float, Callable[[float], Vector]], None]
"""Sees each span without events: its start, its end, and the states as a function of time."""

_EPSILON = float(np.finfo(float).eps)
_NEGLIGIBLE = 1e-30
"""Below this, no state is resolved."""
_CHATTER = 1000
"""So many events in a row, each too soon after the last for the run ever to end, stop it."""
_STALL = 5000
"""The same for steps."""
_HOPS = 16
"""Beyond this many steps to the end, a solver is worth setting up, and may find stiffness."""
_GAUSS = [
    ((x + 1) / 2, w / 2) for x, w in np.transpose(np.polynomial.legendre.leggauss(4)).tolist()
]


def rounding(time: float) -> float:
    """Times that differ by no more than this are one instant, computed in two ways."""
    return 8 * math.ulp(time)


class Hybrid(Protocol):
    """States that flow between events. After the states come meters, which act on nothing."""

    states: int
    has_indicators: bool
    """It has margins."""
    next_time: float
    """Of the next time event."""
    last_flipped: str
    """What flipped last, for the message on chatter."""

    def rates(self, time: float, y: Vector | list[float]) -> list[float]:
        """NaN where they are undefined, which makes the solver try a shorter step."""

    def jacobian(self, time: float, y: Vector) -> Vector: ...

    def term_sizes(self, time: float, y: Vector) -> list[float]:
        """The size of the terms in each rate, or zero where it is not known."""

    def event_indicators(self, time: float, y: Vector) -> list[float]: ...

    def accept(self, time: float, y: Vector) -> bool:
        """Take note of a finished step, and say whether it calls for an event."""

    def handle_events(self, time: float, y: Vector) -> Vector | None:
        """Handle what is due, and give the new states; None if nothing happened."""

    def raise_fault(self) -> None:
        """Raise what made the rates undefined since the last accepted step, if anything did."""


class Integrator:
    """Explicit until the model proves stiff, and L-stable for as long as it stays so.

    Each state's error is weighed against the largest size that it has had. Every attribute is
    replaced rather than changed in place, so a shallow copy is a snapshot.
    """

    def __init__(
        self,
        time: float,
        y: Vector,
        tolerance: float,
        *,
        high_order: bool = False,
        max_step: float = math.inf,
    ) -> None:
        self.start = self.time = time
        self.y = y
        self.tolerance = tolerance
        self.high_order = high_order
        self.max_step = max_step
        self.first_event = math.nan
        """Within the last `advance`."""
        self.stiff = False
        self.steps = 0
        self._step = self._reach = 0.0
        self._peaks = np.zeros(len(y))
        self._noise = np.zeros(len(y))
        self._memory = np.full(len(y), math.inf)
        self._review_interval = self._steps_to_review = 16
        self._last_event, self._hurried, self._slides = -math.inf, 0, 0
        self._span = self._milestone = 0.0

    def advance(self, model: Hybrid, end: float, observe: Observer | None = None) -> None:
        """Go to `end`, handling the events on the way and those due at either end."""
        self.first_event = math.nan
        self._span = end - self.time
        self._milestone = -math.inf
        self._handle(model)
        while self.time < end:
            stop = model.next_time if model.next_time < end - rounding(end) else end
            if not model.states and not model.has_indicators:
                self._coast(model, stop, observe)
            elif (observe or not self._hop(model, stop)) and not self._integrate(
                model, stop, observe
            ):
                continue
            self._handle(model)

    def _handle(self, model: Hybrid) -> None:
        timed = model.next_time <= self.time + rounding(self.time)
        y = model.handle_events(self.time, self.y)
        if y is None:
            return
        self.y = y
        if math.isnan(self.first_event):
            self.first_event = self.time
        soon = 1e-6 * self._span + 1e-9 * (self.time - self.start) + 8 * rounding(self.time)
        is_hurried = not timed and self.time - self._last_event < soon
        self._last_event, self._hurried = self.time, self._hurried + 1 if is_hurried else 0
        if self._hurried >= _CHATTER:
            raise Failure(
                f"Events chatter at t = {self.time:.9g} s: {model.last_flipped} flips back and "
                "forth without end. Give the switch some hysteresis, or smooth it."
            )

    def _coast(self, model: Hybrid, stop: float, observe: Observer | None) -> None:
        """Without states only the meters move. The rule is exact for products of cubic inputs."""
        length, y = stop - self.time, self.y
        if len(y):
            rates = [model.rates(self.time + share * length, y) for share, _ in _GAUSS]
            self.y = y + np.dot([weight * length for _, weight in _GAUSS], rates)
        if observe:
            observe(self.time, stop, lambda time: y)
        self.time = stop

    def _hop(self, model: Hybrid, stop: float) -> bool:
        """Reach `stop` in a few equal steps, or a flip in one, if that is easy. Else do nothing."""
        length, most = stop - self.time, 1 if model.has_indicators else _HOPS
        if self.stiff or self.high_order or length > most * self._step:
            return False
        count = math.ceil(length / self._step)
        y, peaks = self.y.tolist(), self._peaks[: model.states].tolist()
        rates, step, worst = model.rates(self.time, y), length / count, 1e-10
        for number in range(count):
            peaks = list(map(max, peaks, map(abs, y)))
            y, stages, errors = rk45_step(model.rates, self.time + number * step, y, rates, step)
            rates = stages[-1]
            for peak, value, error in zip(peaks, y, errors, strict=False):
                if not peak and value:
                    return False
                worst = max(
                    worst, abs(error) / (self.tolerance * (peak + abs(value)) + _NEGLIGIBLE)
                )
            if worst > 1 or not math.isfinite(sum(errors)):
                return False
        states = np.array(y)
        if model.has_indicators:
            course = dense_output(self.y, states, stages, length)
            reached, flips = self._scan(model, course, self.time, 0.0, length)
            if reached < length:
                if not flips:
                    return False
                stop, states = min(self.time + reached, stop), course(reached)
        self._step = max(0.9 * step * worst**-0.2, step) if worst > 1e-5 else max(self._step, step)
        self._peaks = np.array(peaks + [0.0] * (len(y) - len(peaks)))
        self.time, self.y = stop, states
        self.steps += count
        model.accept(stop, self.y)
        return True

    def _scan(
        self,
        model: Hybrid,
        course: Callable[[float], Vector],
        origin: float,
        start: float,
        end: float,
    ) -> Scan:
        """The times of `course`, `start`, `end` and the result count from `origin`."""
        resolution = max(math.ulp(abs(origin) + end), _EPSILON * 1e-3 * self._span)
        return first_crossing(
            lambda time: model.event_indicators(origin + time, course(time)), start, end, resolution
        )

    def _relative(self, model: Hybrid) -> float:
        # Radau estimates its error to order 3 but has order 5, hence Hairer and Wanner's power.
        # Their factor is looser, but the rows come from its cubic interpolant.
        tolerance = 0.03 * self.tolerance ** (2 / 3) if self.stiff else self.tolerance
        # The solver's norm is a mean, which the meters must not dilute.
        return max(tolerance * math.sqrt((model.states or 1) / (len(self.y) or 1)), 101 * _EPSILON)

    def _absolute_tolerance(self, model: Hybrid, relative: float) -> Vector:
        """Infinite for meters, and for states that have never left zero and so have no scale."""
        self._peaks = peaks = np.maximum(self._peaks, abs(self.y))
        peaks[model.states :] = 0.0
        floor = self._noise * np.minimum(self._memory, self._step) + _NEGLIGIBLE
        return np.where(peaks > 0, relative * peaks + floor, math.inf)

    def _integrate(self, model: Hybrid, stop: float, observe: Observer | None) -> bool:
        """Step towards `stop`. False if a new solver must go on; True if an event may be due."""
        # The solver counts from here, so that a late time costs it no resolution.
        origin, length = self.time, stop - self.time
        relative = self._relative(model)
        self._step = self._step or 1e-3 * length
        method: Any = Radau if self.stiff else DOP853 if self.high_order else RK45
        options = {}
        if self.stiff:
            options["jac"] = lambda time, y: _finite(model.jacobian(origin + float(time), y))
        solver = method(
            lambda time, y: model.rates(origin + float(time), y),
            0.0,
            self.y,
            length,
            max_step=self.max_step,
            rtol=relative,
            atol=self._absolute_tolerance(model, relative),
            first_step=min(self._step, length),
            **options,
        )
        while True:
            before = float(solver.t)
            self._take_step(model, solver)
            if self._wakes_too_fast(model, solver):
                self._step = float(solver.t - before) / 100
                return False
            arrived = solver.status == "finished"
            proposed = getattr(solver, "h_abs", length) if len(self.y) else length
            self._step = float(
                max(proposed, self._step) if arrived and proposed >= solver.t - before else proposed
            )
            reached, flips, y = solver.t, False, solver.y
            if model.has_indicators or observe:
                course = _Course(solver, origin, self.y)
                if model.has_indicators:
                    reached, flips = self._scan(model, course.local, origin, before, float(reached))
                    y = course.local(reached)
            is_cut = reached < solver.t
            time = stop if arrived and not is_cut else min(origin + float(reached), stop)
            if observe:
                observe(self.time, time, course)
            self.time, self.y = time, y
            if model.accept(self.time, y) or flips:
                return True
            if is_cut:
                self._step = float(reached - before)
            elif (self.stiff or not arrived) and self._review(model, solver.t - before):
                return self.time >= stop
            if is_cut or arrived:
                return self.time >= stop
            solver.atol = self._absolute_tolerance(model, relative)

    def _take_step(self, model: Hybrid, solver: Any) -> None:
        # From undefined rates SciPy would shorten its step a thousand times over.
        failed = not math.isfinite(solver.f.sum())
        try:
            if not failed:
                with np.errstate(all="ignore"):
                    solver.step()
        except ValueError:  # Radau's linear algebra refuses NaN.
            failed = True
        self.steps += 1
        if self.steps % _STALL == 0:
            failed = failed or self.time - self._milestone < 1e-6 * self._span
            self._milestone = self.time
        if failed or solver.status == "failed" or not math.isfinite(solver.y.sum()):
            model.raise_fault()
            raise Failure(
                f"The solver cannot get past t = {self.time:.9g} s. A state may be growing without "
                "bound there, or an equation be singular: check the parameters and the inputs."
            )

    def _wakes_too_fast(self, model: Hybrid, solver: Any) -> bool:
        """A state leaves zero unchecked, so it may do so only in a step too short to matter."""
        peaks = self._peaks[: model.states]
        if peaks.all() or not (abs(solver.y[: model.states][peaks == 0]) > _NEGLIGIBLE).any():
            return False
        if solver.step_size > max(1e-9 * self._span, 8 * rounding(self.time)):
            return True
        jacobian = _finite(model.jacobian(self.time, self.y))[: model.states, : model.states]
        return bool(solver.step_size * _spectral_radius(jacobian) > 0.01)

    def _review(self, model: Hybrid, step: float) -> bool:
        """Now and then, measure rounding noise and stiffness. True if the method changes."""
        self._steps_to_review -= 1
        if self._steps_to_review > 0 or not model.states:
            return False
        time, y = self.time, self.y
        jacobian = _finite(model.jacobian(time, y))
        # A rate that is a difference of equal terms is all noise, which no step size resolves.
        rates = np.array(model.rates(time, y))
        shakes = np.random.default_rng(0).uniform(-8 * _EPSILON, 8 * _EPSILON, (4, len(y) + 1))
        shaken = [model.rates(time - abs(float(s[0]) * time), y + s[1:] * y) for s in shakes]
        term_sizes = _finite(np.array(model.term_sizes(time, y)))
        self._noise = np.maximum(_finite(abs(shaken - rates)).max(axis=0), _EPSILON * term_sizes)
        self._memory = 1 / np.maximum(abs(jacobian.diagonal()), _NEGLIGIBLE)
        self._refuse_sliding(model, rates, jacobian, step)
        # Once an explicit step spans the fastest time constant, the implicit method gets a trial.
        # It stays for as long as its steps, which cost more, are well beyond those.
        reach = step * _spectral_radius(jacobian[: model.states, : model.states])
        was_stiff = self.stiff
        if not was_stiff:
            self._reach = reach
        self.stiff = bool(reach > (2 * self._reach if was_stiff else 0.7))
        self._review_interval = (
            32 if was_stiff and self.stiff else min(2 * self._review_interval, 512)
        )
        self._steps_to_review = (
            24 if self.stiff > was_stiff else self._review_interval
        ) + model.states
        return self.stiff != was_stiff

    def _refuse_sliding(self, model: Hybrid, rates: Vector, jacobian: Vector, step: float) -> None:
        """A rate that jumps towards zero from both sides keeps the steps tiny for ever."""
        move = 100 * step * rates
        reverses = rates * np.array(model.rates(self.time, self.y + move)) < 0
        is_sudden = abs(jacobian @ move) + self._noise < 0.01 * abs(rates)
        self._slides = self._slides + 1 if (reverses & is_sudden)[: model.states].any() else 0
        if self._slides >= 4:
            raise Failure(
                f"A state's rate chatters at t = {self.time:.9g} s, as with sign(v) in friction "
                "that sticks. Smooth the jump, with tanh(v / v_small) for instance."
            )


class _Course:
    """The states during a solver's last step. The interpolant is built only if it is needed."""

    def __init__(self, solver: Any, origin: float, first: Vector) -> None:
        self._solver, self._origin, self._first = solver, origin, first
        self._dense: Any = None

    def local(self, time: float) -> Vector:
        solver = self._solver
        if not solver.t_old < time < solver.t:
            return self._first if time <= solver.t_old else solver.y
        self._dense = self._dense or solver.dense_output()
        y: Vector = self._dense(time)
        return y

    def __call__(self, time: float) -> Vector:
        return self.local(time - self._origin)


def _finite(values: Vector) -> Vector:
    return np.where(np.isfinite(values), values, 0.0)


def _spectral_radius(matrix: Vector) -> float:
    """Roughly: the rate at which its powers grow, once the states' units no longer show in them."""
    vector, growths = np.cos(np.arange(len(matrix), dtype=float) ** 2), []
    for _ in range(30):
        vector = matrix @ vector
        size = float(abs(vector).max())
        if not 0 < size < math.inf:
            return 0.0
        vector /= size
        growths.append(math.log(size))
    return math.exp(sum(growths[10:]) / 20)
