"""Stepping under a tolerance. The engine takes routine steps, and leaves the rest to Python."""

from __future__ import annotations

import math

from cobond.coupling.events import slow
from cobond.coupling.faults import TooCostly
from cobond.coupling.outcome import Outcome
from cobond.coupling.parts import Run, StepControl
from cobond.coupling.setup.startup import Context
from cobond.coupling.stepping.custom_control import CustomControl
from cobond.coupling.stepping.driver import Driver
from cobond.coupling.stepping.event_location import EventLocator
from cobond.coupling.stepping.jumps import UnannouncedJumps
from cobond.coupling.stepping.rounding import RoundingNoise
from cobond.coupling.stepping.step_outcome import SMOOTH, StepOutcome
from cobond.engine import step_control
from cobond.engine.memory import Buffer, Register

R = Register

_FEWEST_STEPS = 100
"""By default no step is longer than the run divided by this."""
_REVIEW_STEPS = 1024
"""A review costs as much as a hundred steps, so rough steps get one at most this often."""


class BuiltInControl:
    """What the engine does in a batch, for a step that it has left to Python."""

    def __init__(self, context: Context) -> None:
        self._r, self._engine = context.memory.registers, context.engine
        self._timed, self._full_points = context.planner.timed, context.planner.degree + 1
        self._r[R.NEXT_STEP] = self._r[R.MIN_STEP]

    def begin(self, limit: float) -> None:
        if self._r[R.POINTS] == 1 and self._r[R.STEPS]:
            step_control.restart(self._r)

    def limit(self, limit: float) -> float:
        return self._engine.next_limit(self._timed, limit)

    def batch_until(self, limit: float) -> float | None:
        return limit

    def next_end(self, limit: float) -> float:
        return step_control.next_end(self._r, self.limit(limit))

    def judge(self) -> tuple[bool, float]:
        """Whether the pending step passes, and its ratio. It sizes the next attempt."""
        ratio, row_ratio = step_control.ratios(self._r, self._full_points)
        has_passed = step_control.passes(self._r, ratio, row_ratio)
        step_control.resize(self._r, ratio, row_ratio, has_passed, self._full_points)
        return has_passed, ratio

    def after_step(self, degree: float) -> None:
        pass


class AdaptiveDriver(Driver):
    state_fields = ("_worst", "_longest_lag", "_rough_gap", "_last_review", "_next_noise_review")

    def begin(self, control: StepControl, view: Run, locator: EventLocator) -> None:
        context, r, self._choice = self._context, self._r, self._step.choice
        self._tolerance = (self._settings.tolerance or 1e-4) * context.refinement.tolerance
        r[R.TOLERANCE] = getattr(control, "local_tolerance", self._tolerance)
        self._set_limits()
        self._jumps = UnannouncedJumps(context, locator)
        self._rounding = RoundingNoise(context.wiring, self._memory)
        self.parts += [self._jumps, self._rounding]
        self._control: BuiltInControl | CustomControl
        if context.planner.controls_step:
            self._control = BuiltInControl(context)
        else:
            self._control = CustomControl(context, self._executor, control, view, self._predictor)
            self.parts.append(self._control)
        self._worst = (0.0, 0, 0.0)
        """The largest error that had to stand, with its slot and time."""
        self._longest_lag = 0.0
        """The longest step that had to stand with a jump somewhere inside it."""
        r[R.ROUGH_LIMIT] = self._rough_gap = 1.0
        self._last_review = self._next_noise_review = 0.0
        self._next_search = slow.FIRST_SEARCH if context.refinement.seeks_slow else math.inf

    def _set_limits(self) -> None:
        r, settings, timing = self._r, self._settings, self._timing
        longest = settings.max_step or timing.duration / _FEWEST_STEPS
        r[R.MIN_STEP] = settings.min_step or timing.shortest_step
        r[R.MAX_STEP] = max(min(longest, self._context.refinement.max_step), r[R.MIN_STEP])
        least_retry = max(timing.resolution, 1.05 * r[R.MIN_STEP])
        r[R.LEAST_RETRY] = least_retry if self._context.planner.retries else math.inf

    def advance(self, limit: float) -> StepOutcome:
        r, step, control = self._r, self._step, self._control
        self._set_limits()
        control.begin(limit)
        while True:
            until = control.batch_until(limit) if step.can_batch else None
            if until is None:
                end = control.next_end(limit)
                outcome = step.attempt(end, end - r[R.TIME])
            else:
                r[R.BATCH_UNTIL] = until
                outcome = step.run_batch(self._batch_length())
            if step.is_pending:
                outcome = self._decide(outcome)
            if r[R.STEPS] + r[R.REJECTED] > self._context.refinement.max_attempts:
                raise TooCostly(f"it reached the bound on its cost at t = {r[R.TIME]:.6g} s.")
            if not step.is_pending:
                self._between_steps()
                if outcome.interrupts or r[R.TIME] >= control.limit(limit) - r[R.EPSILON]:
                    return outcome

    def _batch_length(self) -> int:
        due = min(
            self._choice.next_review, self._jumps.next_expiry, self._next_noise_review or math.inf
        )
        due = min(due, self._next_search)
        return int(min(self._monitor.steps_to_checkpoint, due - self._r[R.STEPS]))

    def _between_steps(self) -> None:
        steps = self._r[R.STEPS]
        if steps >= self._choice.next_review:
            self._choice.review_trial()
        if steps >= self._jumps.next_expiry:
            self._jumps.expire()
        if self._rounding.noisy and steps >= self._next_noise_review:
            self._next_noise_review = 2 * steps
            self._rounding.review()
        if steps >= self._next_search:
            self._next_search = slow.search(self._context)
        self._monitor.checkpoint()

    def _decide(self, outcome: StepOutcome) -> StepOutcome:
        """Accept the pending step, or leave it pending to be tried again."""
        r, control = self._r, self._control
        errors, degree = r[R.ERROR0 : R.ERROR0 + int(r[R.POINTS])].tolist(), r[R.DEGREE]
        is_accepted, is_due = True, False
        if not outcome.has_jumped:
            size = r[R.NEXT_STEP]
            is_accepted, ratio = control.judge()
            r[R.ROUGH_STEPS] += step_control.is_rough(r, ratio)
            is_due = r[R.ROUGH_STEPS] >= r[R.ROUGH_LIMIT]
            # Noise can hold the step down without ever having one rejected.
            is_noise = (is_due or ratio > 1) and self._rounding.explains(self._worst_signal())
            if not is_accepted:
                is_accepted, jump = self._reconsider(ratio, is_noise, size)
                outcome = outcome.then(jump)
            if is_due:
                self._plan_review(is_noise)
        if is_accepted or len(errors) == 4:
            r[R.DEGREE] = float(self._predictor.choose(errors))
            step_control.choose_extra_degree(r)
        if is_accepted:
            if outcome.has_jumped and r[R.STEP] > self._timing.resolution:
                self._longest_lag = max(self._longest_lag, r[R.STEP])
            outcome = outcome.then(self._step.accept())
            if not outcome.has_jumped:
                control.after_step(degree)
        r[R.REJECTED] += not is_accepted
        r[R.RETRIES] = 0.0 if is_accepted else r[R.RETRIES] + 1
        if is_due:
            self._choice.after_rough_steps()
        return outcome

    def _plan_review(self, has_found_noise: bool) -> None:
        r = self._r
        is_soon = r[R.STEPS] - self._last_review < _REVIEW_STEPS
        self._rough_gap = (
            1.0 if has_found_noise else max(self._rough_gap * (2 if is_soon else 0.5), 1)
        )
        self._last_review, r[R.ROUGH_LIMIT] = r[R.STEPS], r[R.ROUGH_STEPS] + self._rough_gap

    def _reconsider(self, ratio: float, is_noise: bool, size: float) -> tuple[bool, StepOutcome]:
        """Whether a step that failed stands all the same, and any jump that it is taken to hold."""
        r, timing, may_reject = self._r, self._timing, self._context.may_reject
        time, step, slot = r[R.TIME], r[R.STEP], self._worst_signal()
        if is_noise:
            r[R.NEXT_STEP] = step
            return not may_reject, SMOOTH
        is_stuck = not may_reject or step <= 1.05 * (self._settings.min_step or 0)
        if ratio <= 1:
            # Only a row within it would be inexact.
            return is_stuck or step <= timing.resolution, SMOOTH
        error = r[R.ERROR0 + int(min(r[R.DEGREE], r[R.POINTS] - 1))]
        if is_stuck:
            self._worst = max(self._worst, (error, slot, r[R.END]))
            is_abrupt = r[R.POINTS] == 4 and r[R.NEXT_STEP] <= step_control.MIN_FACTOR * step
            is_jump = step <= timing.resolution or (is_abrupt and self._share(slot, error) > 0.01)
            return True, self._jumps.accept(slot, self._share(slot, error)) if is_jump else SMOOTH
        # Soon after a restart, short steps are no sign of a jump.
        unresolved = min(timing.resolution, 1e-3 * (time - r[R.RESTART]))
        if step <= max(unresolved, 1.05 * timing.shortest_step):
            r[R.NEXT_STEP] = size
            return True, self._jumps.accept(slot, self._share(slot, error))
        return False, SMOOTH

    def _share(self, slot: int, error: float) -> float:
        """By what share of its scale the signal with this weighted error missed its prediction."""
        return error / float(self._memory.buffers[Buffer.WEIGHT, slot] or 1.0)

    def warnings(self) -> list[str]:
        return self._jumps.warnings(self._tolerance)

    def report(self, outcome: Outcome) -> None:
        super().report(outcome)
        labels, (error, slot, time) = self._context.wiring.labels, self._worst
        noise = self._memory.buffers[Buffer.NOISE]
        outcome.rounding = {labels[j]: float(noise[j]) for j in self._rounding.noisy}
        outcome.longest_lag = self._longest_lag
        typical = self._r[R.STEP_SQUARES] / (outcome.time - self._timing.first or 1.0)
        is_interpolated = typical > 1.01 * self._settings.output_interval
        if is_interpolated or self._memory.buffers[Buffer.WEIGHT].any():
            outcome.typical_step = typical
        outcome.uncovered += [
            f"the noise in {labels[j]}" for j in self._jumps.noisy(self._tolerance)
        ]
        is_limited = self._context.may_reject
        outcome.is_at_min_step = is_limited and error > 0
        if error <= 10 * self._tolerance:
            return
        cause, remedy = "an FMU that cannot roll back", "master.max_step"
        if is_limited:
            cause = remedy = "master.min_step"
        (outcome.warnings if is_limited else outcome.doubts).append(
            f"The tolerance may not hold: {labels[slot]} missed its prediction by {error:.1e} of "
            f"its range at t = {time:.6g} s, and {cause} kept that step from being repeated. "
            f"Compare the run, or give a smaller {remedy}."
        )
