"""Stepping under a tolerance: each attempt is judged by its error, and accepted or rejected."""

from __future__ import annotations

import math

from cobond.coupling.control import PredictionControl
from cobond.coupling.faults import TooCostly
from cobond.coupling.outcome import Outcome
from cobond.coupling.parts import Attempt, Band, Run, StepControl, Verdict
from cobond.coupling.predictors import BestDegree, FixedDegree
from cobond.coupling.setup.planner import MAX_DEGREE
from cobond.coupling.stepping.batches import open_band
from cobond.coupling.stepping.driver import Driver
from cobond.coupling.stepping.event_location import EventLocator
from cobond.coupling.stepping.jumps import UnannouncedJumps
from cobond.coupling.stepping.rounding import RoundingNoise
from cobond.coupling.stepping.step_outcome import SMOOTH, StepOutcome
from cobond.engine.memory import ROUGH_STEPS_TO_REVIEW, Buffer, Register
from cobond.engine.step_control import MAX_FACTOR, MIN_FACTOR, step_ratio
from cobond.errors import SimulationError

R = Register

_FEWEST_STEPS = 100
"""By default no step is longer than the run divided by this."""


class AdaptiveDriver(Driver):
    state_fields = (
        *("_size", "_first_size", "_jump_before", "_worst", "_batch_until", "_is_spread_judged"),
        *("_next_review", "_longest_lag"),
    )

    def begin(self, control: StepControl, view: Run, locator: EventLocator) -> None:
        settings, planner = self._settings, self._context.planner
        self._control, self._choice = control, self._step.choice
        self._tolerance = (settings.tolerance or 1e-4) * self._context.refinement.tolerance
        self._local_tolerance = getattr(control, "local_tolerance", self._tolerance)
        self._jumps = UnannouncedJumps(self._context, locator)
        self._rounding = RoundingNoise(self._context.wiring, self._memory)
        self.parts += [self._jumps, self._rounding]
        self._set_limits()
        self._given_size = control.begin(view)
        self._size = self._bounded(self._given_size or 0.0)
        """Of the next step."""
        self._first_size: float | None = None
        """What suited the first step after the last restart."""
        self._jump_before = math.inf
        """A time before which something seems to jump."""
        self._worst = (0.0, 0, 0.0)
        """The largest error that had to stand, with its slot and time."""
        self._batch_until: float | None = None
        self._next_review = 0.0
        self._longest_lag = 0.0
        """The longest step that had to stand with a jump somewhere inside it."""
        self._is_low_order = bool(planner.means) or planner.degree < MAX_DEGREE
        self._is_spread_judged = False
        # Anyone else's predictor must be asked after every step.
        self._may_batch = type(self._predictor) in (BestDegree, FixedDegree)

    def _set_limits(self) -> None:
        r, settings, refinement = self._r, self._settings, self._context.refinement
        longest = settings.max_step or self._timing.duration / _FEWEST_STEPS
        longest = min(longest, refinement.max_step)
        r[R.MIN_STEP] = settings.min_step or self._timing.shortest_step
        r[R.MAX_STEP], r[R.TOLERANCE] = max(longest, r[R.MIN_STEP]), self._local_tolerance

    def advance(self, limit: float) -> StepOutcome:
        r, step = self._r, self._step
        self._set_limits()
        if step.outreaches_history(min(self._size, limit - r[R.TIME])):
            self._executor.restart_history()
        if r[R.POINTS] == 1 and r[R.STEPS]:
            self._restart()
        while True:
            self._check_cost()
            until, self._batch_until = self._batch_until, None
            outcome = SMOOTH if until is None else self._run_batches(min(until, limit))
            if outcome.interrupts and not step.is_pending:
                self._batch_until = until
                return outcome
            if until is None or not step.is_pending:
                outcome = self._attempt(limit)
            if last := self._decide(outcome, limit):
                return last

    def _run_batches(self, until: float) -> StepOutcome:
        """Take the steps that need no judging. They may end on a pending one that does."""
        r, step = self._r, self._step
        control = self._control if self._context.planner.controls_step else None
        if isinstance(control, PredictionControl):
            r[R.BATCH_STEP], r[R.LAST_RATIO] = self._size, control.last_ratio
        r[R.BATCH_UNTIL] = until
        while True:
            outcome = step.run_batch(self._monitor.steps_to_checkpoint)
            if step.is_pending:
                break
            self._monitor.note_step()
            self._monitor.checkpoint()
            self._check_cost()
            if outcome.interrupts or r[R.TIME] + 2 * r[R.BATCH_STEP] >= until:
                break
        if isinstance(control, PredictionControl):
            self._size, control.last_ratio = r[R.BATCH_STEP], r[R.LAST_RATIO]
        return outcome

    def _check_cost(self) -> None:
        if self._r[R.STEPS] + self._step.rejected > self._context.refinement.max_attempts:
            raise TooCostly(f"it reached the bound on its cost at t = {self._r[R.TIME]:.6g} s.")

    def _attempt(self, limit: float) -> StepOutcome:
        """The next step, shortened so that no sliver is left before `limit`."""
        time = self._r[R.TIME]
        remaining = limit - time
        if 2 * self._size < remaining:
            end = time + self._size
        else:
            end = limit if 1.05 * self._size >= remaining else time + remaining / 2
        return self._step.attempt(end, end - time)

    def _decide(self, outcome: StepOutcome, limit: float) -> StepOutcome | None:
        """Accept the pending step or reject it. Returns None while `advance` is to go on."""
        r = self._r
        points, degree = int(r[R.POINTS]), int(r[R.DEGREE])
        errors = r[R.ERROR0 : R.ERROR0 + points].tolist()
        verdict = Verdict(True, self._size) if outcome.has_jumped else self._judge(errors, degree)
        if not verdict.accepted:
            verdict, jump = self._reconsider(verdict, errors, degree)
            outcome = outcome.then(jump)
        elif self._jump_before < math.inf:
            verdict = self._close_in(verdict.next_step)
        accepted, wanted, band = verdict
        size = self._bounded(wanted)
        if accepted or points == 4:
            r[R.DEGREE] = self._predictor.choose(errors)
        if accepted:
            outcome = self._accept(outcome, degree)
            if points == 1 and not outcome.has_jumped:
                self._first_size = wanted
            if r[R.TIME] == limit or outcome.interrupts:
                # A step cut short to land somewhere says little of how long the next may be.
                if wanted < r[R.STEP] or r[R.STEP] > self._size / 2:
                    self._size = size
                return outcome
            if self._may_batch and not self._choice.scheme.iterates:
                self._batch_until = self._open_batch(band, degree, size, wanted)
        self._size = size
        return None

    def _open_batch(
        self, band: Band | None, degree: int, size: float, wanted: float
    ) -> float | None:
        """The time up to which the engine may take the next steps by itself, if it may."""
        r = self._r
        if self._context.planner.controls_step:
            is_judged = r[R.TIME] > r[R.RESTART] + self._timing.unjudged_interval
            is_ready = is_judged and r[R.POINTS] == 4 and self._jump_before == math.inf
            return math.inf if is_ready else None
        if band is None or r[R.DEGREE] != degree:
            return None
        if size < wanted:
            # It cannot grow, and the band was meant for longer steps, which may err more.
            band = Band(0.0, band.most * size / wanted, band.until)
        return open_band(
            self._memory, self._local_tolerance, self._settings, band, size, self._is_spread_judged
        )

    def _bounded(self, step: float) -> float:
        if math.isnan(step):
            raise SimulationError(
                f"{type(self._control).__name__} asked for a step of NaN at "
                f"t = {self._r[R.TIME]:.9g} s. A step control must give a number."
            )
        return float(min(max(step, self._r[R.MIN_STEP]), self._r[R.MAX_STEP]))

    def _accept(self, outcome: StepOutcome, degree: int) -> StepOutcome:
        r = self._r
        is_rough = r[R.POINTS] == 4 and not outcome.has_jumped and 2 * r[R.ERROR3] > r[R.ERROR2]
        r[R.ROUGH_STEPS] += is_rough
        is_due = r[R.ROUGH_STEPS] >= ROUGH_STEPS_TO_REVIEW
        # Noise can hold the step down without ever having one rejected.
        if is_rough and (is_due or r[R.STEPS] <= 2 * ROUGH_STEPS_TO_REVIEW):
            self._rounding.explains(self._worst_signal(), degree)
        if outcome.has_jumped and r[R.STEP] > self._timing.resolution:
            self._longest_lag = max(self._longest_lag, r[R.STEP])
        outcome = outcome.then(self._step.accept())
        if self._choice.is_implicit:
            self._choice.after_implicit_step()
        if is_due:
            r[R.ROUGH_STEPS] = 0.0
            self._choice.after_rough_steps()
        if r[R.TIME] - self._timing.start >= self._next_review:
            self._next_review = 2 * (r[R.TIME] - self._timing.start)
            self._rounding.review()
        self._monitor.note_step()
        self._monitor.checkpoint()
        return outcome

    def _restart(self) -> None:
        if self._given_size is None:
            # Held inputs err by the square of the step, where the usual error is its fifth power.
            self._size = self._bounded(self._first_size or self._size * self._tolerance ** (3 / 8))
        self._jump_before, self._batch_until = math.inf, None

    def _judge(self, errors: list[float], chosen: int) -> Verdict:
        r = self._r
        time, step = r[R.TIME], r[R.STEP]
        if self._given_size is None and r[R.END] <= r[R.RESTART] + self._timing.unjudged_interval:
            return Verdict(True, MAX_FACTOR * step)
        if len(errors) == 4 and not self._is_low_order:
            return self._control.judge(Attempt(time, step, errors[chosen], chosen + 1))
        return self._judge_low_order(errors, chosen)

    def _judge_low_order(self, errors: list[float], chosen: int) -> Verdict:
        """The history is still short, the degree is limited, or an input is taken as its mean."""
        r, timing, tolerance = self._r, self._timing, self._local_tolerance
        time, step = r[R.TIME], r[R.STEP]
        degree = min(chosen, len(errors) - 1)
        error, order = errors[degree], degree + 1.0
        full = self._context.planner.degree + 1
        if len(errors) < full and self._given_size is None:
            if len(errors) == 1 and error > 0.3 and step > 2 * timing.shortest_step:
                return Verdict(False, timing.shortest_step)
            # These few steps count by the error that they leave in the states, one order higher.
            power = (order + 1) / order * full / (full + 1)
            error, order = error**power, order * power
        # An input taken as its mean misses its change over the step, however well predicted.
        missed = r[R.SPREAD] * r[R.SPREAD] / 3
        self._is_spread_judged = step_ratio(missed, tolerance, 2) > step_ratio(
            error, tolerance, order
        )
        if self._is_spread_judged:
            error, order = missed, 2.0
        verdict = self._control.judge(Attempt(time, step, error, order))
        # A band is of errors as the engine finds them with a full history.
        return verdict if len(errors) == 4 else verdict._replace(band=None)

    def _close_in(self, next_step: float) -> Verdict:
        """After an accepted step, approach a suspected jump by halving the distance to it."""
        end, step = self._r[R.END], self._r[R.STEP]
        if next_step < 1.5 * step or end >= self._jump_before - self._timing.epsilon:
            self._jump_before = math.inf
        left = self._jump_before - end
        return Verdict(True, min(next_step, left / 2 if left > self._timing.resolution else left))

    def _reconsider(
        self, verdict: Verdict, errors: list[float], chosen: int
    ) -> tuple[Verdict, StepOutcome]:
        """Amend a rejection: allow for noise and retry, accept a jump, or let the step stand."""
        r, timing, may_reject = self._r, self._timing, self._context.may_reject
        time, end, step = r[R.TIME], r[R.END], r[R.STEP]
        degree = min(chosen, len(errors) - 1)
        error, slot = errors[degree], self._worst_signal()
        if self._rounding.explains(slot, degree):
            self._step.rejected += may_reject
            return Verdict(not may_reject, step), SMOOTH
        is_abrupt = verdict.next_step <= MIN_FACTOR * step
        if not may_reject or step <= 1.05 * (self._settings.min_step or 0):
            self._worst = max(self._worst, (error, slot, end))
            is_jump = step <= timing.resolution or (is_abrupt and error > 0.01 and len(errors) == 4)
            jump = self._jumps.accept(slot, error) if is_jump else SMOOTH
            return Verdict(True, verdict.next_step), jump
        # Soon after a restart, short steps are no sign of a jump.
        unresolved = min(timing.resolution, 1e-3 * (time - r[R.RESTART]))
        if step <= max(unresolved, 1.05 * timing.shortest_step):
            return Verdict(True, self._size), self._jumps.accept(slot, error)
        self._step.rejected += 1
        if is_abrupt and len(errors) > 1:
            self._jump_before = end
            return Verdict(False, (end - time) / 2), SMOOTH
        return verdict, SMOOTH

    def warnings(self) -> list[str]:
        return self._jumps.warnings(self._tolerance)

    def report(self, outcome: Outcome) -> None:
        super().report(outcome)
        labels, (error, slot, time) = self._context.wiring.labels, self._worst
        noise = self._memory.buffers[Buffer.NOISE]
        outcome.rounding = {labels[j]: float(noise[j]) for j in self._rounding.noisy}
        outcome.longest_lag = self._longest_lag
        outcome.typical_step = self._r[R.STEP_SQUARES] / (outcome.time - self._timing.start or 1.0)
        outcome.uncovered += [
            f"the noise in {labels[j]}" for j in self._jumps.noisy(self._tolerance)
        ]
        if error <= 10 * self._tolerance:
            return
        is_limited = self._context.may_reject
        cause = "master.min_step" if is_limited else "an FMU that cannot roll back"
        outcome.uncovered += ["the steps of master.min_step"] * is_limited
        (outcome.warnings if is_limited else outcome.doubts).append(
            f"The tolerance may not hold: {labels[slot]} missed its prediction by {error:.1e} of "
            f"its range at t = {time:.6g} s, and {cause} kept that step from being repeated. "
            "Compare the run, or give a smaller master.max_step."
        )
