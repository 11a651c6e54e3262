"""SciPy's solvers, driven through events, with error control that needs no scale to be given."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.integrate import DOP853, RK45, Radau

from . import Failure
from . import rounding as rounding
from .crossings import Scan, first_crossing
from .kinks import Kinks
from .rk45 import dense_output, rk45_step

Vector: TypeAlias = NDArray[np.float64]
Observer: TypeAlias = Callable[[float, float, Callable[[float], Vector]], None]
"""Sees each span without events: its start, its end, and the states as a function of time."""

_EPSILON = float(np.finfo(float).eps)
_NEGLIGIBLE = 1e-30
"""The least absolute tolerance, which keeps an error ratio finite at zero."""
_BURST_EVENTS, _BURST_SPAN = 100, 1e-6
"""More state events than this, within this share of the time simulated, count as chattering."""
_STALL_CHECK_STEPS = 5000
"""The solver has stalled if this many steps cover less than a millionth of the span."""
_MAX_DIRECT_STEPS = 16
"""Up to this many RK45 steps are taken without a SciPy solver, which is slow to set up."""
_OVERSHOOT = 1e-3
"""The share by which a repeated step passes its kink, so that it surely gets there."""
_GAUSS = [
    ((x + 1) / 2, w / 2) for x, w in np.transpose(np.polynomial.legendre.leggauss(4)).tolist()
]


class Hybrid(Protocol):
    """A model with continuous states and events. `y` holds its states, then its energy meters.

    Meters are integrated along, but act neither on the model nor on the step size.
    """

    states: int
    has_indicators: bool
    kinks: Kinks
    next_time: float
    """The time of the next time event."""
    last_flipped: str
    """The condition that changed last, for the message on chattering."""

    def rates(self, time: float, y: Vector | list[float]) -> list[float]:
        """NaN where they are undefined, which makes the solver try a shorter step."""

    def jacobian(self, time: float, y: Vector) -> Vector: ...

    def term_sizes(self, time: float, y: Vector) -> list[float]:
        """The size of the terms in each rate, or zero where it is not known."""

    def event_indicators(self, time: float, y: Vector) -> list[float]:
        """Signed so that each is positive until its event is due, and never zero."""

    def accept(self, time: float, y: Vector) -> bool:
        """Take note of a finished step, and say whether it calls for an event."""

    def handle_events(self, time: float, y: Vector) -> Vector | None:
        """Handle what is due, and give the new states; None if nothing happened."""

    def raise_fault(self) -> None:
        """Raise what made the rates undefined since the last accepted step, if anything did."""


def is_watching(model: Hybrid) -> bool:
    """Whether each step has to be searched for crossings."""
    return model.has_indicators or bool(model.kinks.watched)


class Integrator:
    """Explicit until the model proves stiff, and L-stable for as long as it stays so.

    Each state's error is relative to its magnitude, or to the mean of that over time if larger:
    unlike a peak, a mean forgets what was brief. Every attribute is replaced rather than changed
    in place, so a shallow copy is a snapshot.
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
        """The time of the first event in the last `advance`, or NaN."""
        self.stiff = False
        self.steps = 0
        self._step = self._explicit_h_rho = 0.0
        self._kink_step = 0.0
        """Twice the longest step that was clear of kinks. A longer one could alias a wave."""
        self._cut_step = 0.0
        """The last step that was repeated to end at a kink, since stiffness was reviewed."""
        self._mean_sizes = np.zeros(len(y))
        self._noise = np.zeros(len(y))
        self._time_constants = np.full(len(y), math.inf)
        self._review_interval = self._steps_to_review = 16
        self._burst_start, self._burst_events, self._sliding_reviews = -math.inf, 0, 0
        self._span = self._last_stall_check = 0.0

    def advance(
        self, model: Hybrid, end: float, observe: Observer | None = None, delay: float = math.inf
    ) -> None:
        """Go to `end`, handling the events on the way and those due at either end.

        A model that reads its own past, which `observe` records, gives its shortest `delay`.
        """
        self.first_event = math.nan
        self._span = end - self.time
        self._last_stall_check = -math.inf
        self._handle_events(model)
        while self.time < end:
            reach = self.time + max(delay, rounding(self.time))
            known = min(model.next_time, model.kinks.next_time(self.time, self.y), reach)
            stop = known if known < end - rounding(end) else end
            if not model.states and not model.has_indicators:
                self._integrate_meters(model, stop, observe)
            elif observe or not self._step_directly(model, stop):
                event_may_be_due = self._integrate(model, stop, observe)
                if not event_may_be_due:
                    continue
            self._handle_events(model)

    def _handle_events(self, model: Hybrid) -> None:
        timed = model.next_time <= self.time + rounding(self.time)
        y = model.handle_events(self.time, self.y)
        if y is None:
            return
        self.y = y
        if math.isnan(self.first_event):
            self.first_event = self.time
        if self.time - self._burst_start > _BURST_SPAN * max(self.time - self.start, self._span):
            self._burst_start, self._burst_events = self.time, 0
        self._burst_events += not timed
        if self._burst_events > _BURST_EVENTS:
            raise Failure(
                f"Events chatter at t = {self.time:.9g} s: {model.last_flipped} flips back and "
                "forth without end, or its impacts accumulate. Give the switch some hysteresis, "
                "smooth it, or model the resting contact."
            )

    def _integrate_meters(self, model: Hybrid, stop: float, observe: Observer | None) -> None:
        """Without states only the meters move. The rule is exact for products of cubic inputs."""
        length, y = stop - self.time, self.y
        if len(y):
            rates = [model.rates(self.time + share * length, y) for share, _ in _GAUSS]
            self.y = y + np.dot([weight * length for _, weight in _GAUSS], rates)
        if observe:
            observe(self.time, stop, lambda time: y)
        self.time = stop

    def _step_directly(self, model: Hybrid, stop: float) -> bool:
        """Try to reach `stop` in a few equal RK45 steps. False, with nothing changed, on failure.

        A model with event indicators or kinks gets a single step, up to its first crossing.
        """
        length, most = stop - self.time, 1 if is_watching(model) else _MAX_DIRECT_STEPS
        longest = min(most * self._step, self._longest_step(model))
        if self.stiff or self.high_order or length > longest:
            return False
        count = math.ceil(length / self._step)
        y, means = self.y.tolist(), self._mean_sizes[: model.states].tolist()
        rates, step, error_ratio = model.rates(self.time, y), length / count, 1e-10
        for number in range(count):
            sizes = list(map(max, means, map(abs, y)))
            y, stages, errors = rk45_step(model.rates, self.time + number * step, y, rates, step)
            rates = stages[-1]
            for size, value, error in zip(sizes, y, errors, strict=False):
                if not size and value:
                    return False
                tolerance = self.tolerance * (size + abs(value)) + _NEGLIGIBLE
                error_ratio = max(error_ratio, abs(error) / tolerance)
            if error_ratio > 1 or not math.isfinite(sum(errors)):
                return False
        states = np.array(y)
        if is_watching(model):
            dense = dense_output(self.y, states, stages, length)
            reached, flips, *_ = self._find_crossing(model, dense, self.time, 0.0, length)
            if reached < length:
                if not flips:
                    return False
                stop, states = min(self.time + reached, stop), dense(reached)
        proposed = 0.9 * step * error_ratio**-0.2 if error_ratio > 1e-5 else self._step
        self._step = max(proposed, step)
        self._move_to(stop, states)
        self.steps += count
        model.accept(stop, self.y)
        return True

    def _longest_step(self, model: Hybrid) -> float:
        if not model.kinks.watched:
            return self.max_step
        return min(self.max_step, max(self._kink_step, 1e-3 * self._span))

    def _move_to(self, time: float, y: Vector) -> None:
        if time > self.time:
            share = (time - self.time) / max(time - self.start, time - self.time)
            self._mean_sizes = self._mean_sizes + share * (abs(y) - self._mean_sizes)
        self.time, self.y = time, y

    def _sizes(self, model: Hybrid) -> Vector:
        """What each state's error is relative to. Zero for meters."""
        sizes: Vector = np.maximum(self._mean_sizes, abs(self.y))
        sizes[model.states :] = 0.0
        return sizes

    def _find_crossing(
        self,
        model: Hybrid,
        dense: Callable[[float], Vector],
        origin: float,
        start: float,
        end: float,
    ) -> Scan:
        """The times of `dense`, `start`, `end` and the result count from `origin`."""
        resolution = max(math.ulp(abs(origin) + end), _EPSILON * 1e-3 * self._span)
        scan, kinks = Scan(end, False), model.kinks
        if kinks.watched:
            found = kinks.first_passed(
                lambda time: kinks.values(origin + time, dense(time)),
                lambda: kinks.noise(self.time, self.y, self._sizes(model), self.tolerance),
                start,
                end,
                resolution,
            )
            if found:
                scan = Scan(found.time, False, is_kink=found.flips)
                if 16 * resolution < found.time - start < (end - start) / (1 + 2 * _OVERSHOOT):
                    return scan._replace(must_repeat=True)
            else:
                self._kink_step = max(self._kink_step, 2 * (end - start))
        if model.has_indicators:
            event = first_crossing(
                lambda t: model.event_indicators(origin + t, dense(t)), start, scan.time, resolution
            )
            if event.flips or event.time < scan.time:
                return event
        return scan

    def _relative_tolerance(self, model: Hybrid) -> float:
        # Radau estimates its error to order 3 but has order 5, hence Hairer and Wanner's power.
        # Their factor is looser, but the rows come from its cubic interpolant.
        tolerance = 0.03 * self.tolerance ** (2 / 3) if self.stiff else self.tolerance
        # The solver's norm is a mean, which the meters must not dilute.
        return max(tolerance * math.sqrt((model.states or 1) / (len(self.y) or 1)), 101 * _EPSILON)

    def _absolute_tolerance(self, model: Hybrid, relative: float) -> Vector:
        """Infinite for meters, and for states that have never left zero and so have no scale."""
        sizes = self._sizes(model)
        floor = self._noise * np.minimum(self._time_constants, self._step) + _NEGLIGIBLE
        return np.where(sizes > 0, relative * sizes + floor, math.inf)

    def _integrate(self, model: Hybrid, stop: float, observe: Observer | None) -> bool:
        """Step towards `stop`. False if a new solver must go on; True if an event may be due."""
        # The solver's time starts at zero, so that it keeps its resolution late in a run.
        origin, length = self.time, stop - self.time
        relative = self._relative_tolerance(model)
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
            rtol=relative,
            atol=self._absolute_tolerance(model, relative),
            first_step=min(self._step, length),
            **options,
        )
        while True:
            before, solver.max_step = float(solver.t), self._longest_step(model)
            self._take_step(model, solver)
            if self._leaves_zero_too_fast(model, solver):
                self._step = float(solver.t - before) / 100
                return False
            arrived = solver.status == "finished"
            proposed = getattr(solver, "h_abs", length) if len(self.y) else length
            self._step = float(
                max(proposed, self._step) if arrived and proposed >= solver.t - before else proposed
            )
            reached, flips, is_kink, y = solver.t, False, False, solver.y
            if is_watching(model) or observe:
                dense = _DenseOutput(solver, origin, self.y)
                if is_watching(model):
                    scan = self._find_crossing(model, dense.local, origin, before, float(reached))
                    if scan.must_repeat:
                        self._cut_step = float(reached) - before
                        self._step = (scan.time - before) * (1 + _OVERSHOOT)
                        return False
                    reached, flips, is_kink, _ = scan
                    y = dense.local(reached)
            is_shortened = reached < solver.t
            time = stop if arrived and not is_shortened else min(origin + float(reached), stop)
            if observe:
                observe(self.time, time, dense)
            self._move_to(time, y)
            if model.accept(self.time, y) or flips:
                return True
            may_review = self.stiff or is_kink or not arrived
            if is_shortened and not is_kink:
                self._step = float(reached - before)
            elif may_review and self._review_stiffness(model, solver, origin):
                return self.time >= stop
            if is_shortened or arrived:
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
        if self.steps % _STALL_CHECK_STEPS == 0:
            failed = failed or self.time - self._last_stall_check < 1e-6 * self._span
            self._last_stall_check = self.time
        if failed or solver.status == "failed" or not math.isfinite(solver.y.sum()):
            model.raise_fault()
            raise Failure(
                f"The solver cannot get past t = {self.time:.9g} s. A state may be growing without "
                "bound there, or an equation be singular: check the parameters and the inputs."
            )

    def _leaves_zero_too_fast(self, model: Hybrid, solver: Any) -> bool:
        """A state at zero has no error control yet, so it may leave zero only in a tiny step."""
        sizes = self._sizes(model)[: model.states]
        if sizes.all() or not (abs(solver.y[: model.states][sizes == 0]) > _NEGLIGIBLE).any():
            return False
        if solver.step_size > max(1e-9 * self._span, 8 * rounding(self.time)):
            return True
        jacobian = _finite(model.jacobian(self.time, self.y))[: model.states, : model.states]
        return bool(solver.step_size * _spectral_radius(jacobian) > 0.01)

    def _review_stiffness(self, model: Hybrid, solver: Any, origin: float) -> bool:
        """Now and then, measure rounding noise and stiffness. True if the method changes."""
        self._steps_to_review -= 1
        if self._steps_to_review > 0 or not model.states:
            return False
        # Not where a kink has cut the step: on a jump, the rates would seem to be all noise.
        time, y, step = origin + float(solver.t), solver.y, float(solver.step_size)
        jacobian = _finite(model.jacobian(time, y))
        # A rate that is a difference of equal terms is all noise, which no step size resolves.
        rates = np.array(model.rates(time, y))
        errors = np.random.default_rng(0).uniform(-8 * _EPSILON, 8 * _EPSILON, (4, len(y) + 1))
        perturbed = [model.rates(time - abs(float(e[0]) * time), y + e[1:] * y) for e in errors]
        term_sizes = _finite(np.array(model.term_sizes(time, y)))
        self._noise = np.maximum(_finite(abs(perturbed - rates)).max(axis=0), _EPSILON * term_sizes)
        self._time_constants = 1 / np.maximum(abs(jacobian.diagonal()), _NEGLIGIBLE)
        self._refuse_sliding(model, time, y, jacobian, step)
        # Radau is tried once an explicit step nears the fastest time constant (h·ρ near 1).
        # Its steps cost more, so it stays only while they are twice as long as the explicit ones.
        # At the limit of stability a state that rests on a knot keeps crossing it, and cuts steps.
        longest, self._cut_step = max(step, self._cut_step), 0.0
        h_rho = longest * _spectral_radius(jacobian[: model.states, : model.states])
        was_stiff = self.stiff
        if not was_stiff:
            self._explicit_h_rho = h_rho
        self.stiff = bool(h_rho > (2 * self._explicit_h_rho if was_stiff else 0.7))
        self._review_interval = (
            32 if was_stiff and self.stiff else min(2 * self._review_interval, 512)
        )
        self._steps_to_review = (
            24 if self.stiff > was_stiff else self._review_interval
        ) + model.states
        return self.stiff != was_stiff

    def _refuse_sliding(
        self, model: Hybrid, time: float, y: Vector, jacobian: Vector, step: float
    ) -> None:
        """Fail on a sliding mode: a rate that flips sign at a jump keeps the steps tiny."""
        rates = np.array(model.rates(time, y))
        move = 100 * step * rates
        reverses = rates * np.array(model.rates(time, y + move)) < 0
        is_sudden = abs(jacobian @ move) + self._noise < 0.01 * abs(rates)
        slides = (reverses & is_sudden)[: model.states].any()
        self._sliding_reviews = self._sliding_reviews + 1 if slides else 0
        if self._sliding_reviews >= 4:
            raise Failure(
                f"A state's rate chatters at t = {self.time:.9g} s, as with sign(v) in friction "
                "that sticks. Smooth the jump, with tanh(v / v_small) for instance."
            )


class _DenseOutput:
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
