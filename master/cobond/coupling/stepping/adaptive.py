"""Stepping under a tolerance: each attempt is judged by its error, and accepted or rejected."""

from __future__ import annotations

import math

from cobond.coupling.control import MOST_SHRINKING
from cobond.coupling.parts import Attempt, Band, Run, StepControl, Verdict
from cobond.coupling.predictors import BestDegree, FixedDegree
from cobond.coupling.setup.planner import MAX_DEGREE
from cobond.coupling.stepping.batches import NOISE_SEARCH_STEPS, open_band
from cobond.coupling.stepping.driver import Driver
from cobond.coupling.stepping.event_location import EventLocator
from cobond.coupling.stepping.jumps import UnannouncedJumps
from cobond.coupling.stepping.rounding import RoundingNoise
from cobond.coupling.stepping.step_outcome import SMOOTH, StepOutcome
from cobond.engine.memory import Register
from cobond.errors import SimulationError

R = Register

_FEWEST_STEPS = 100
"""By default no step is longer than the run divided by this."""
_COLD_GROWTH = 2.5


class AdaptiveDriver(Driver):
    state_fields = (
        *("_size", "_first_size", "_jump_before", "_worst", "_batch_until", "_is_spread_judged"),
        *("_next_review", "_next_search"),
    )

    def begin(self, control: StepControl, view: Run, locator: EventLocator) -> None:
        settings, timing, planner = self._settings, self._timing, self._context.planner
        self._control, self._tolerance = control, settings.tolerance or 1e-4
        self._jumps = UnannouncedJumps(self._context, locator)
        self._rounding = RoundingNoise(self._context.wiring, self._memory)
        self.parts += [self._jumps, self._rounding]
        self._longest = settings.max_step or max(
            timing.duration / _FEWEST_STEPS, settings.min_step or 0
        )
        self._shortest = settings.min_step or timing.shortest_step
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
        self._next_review = self._next_search = 0.0
        self._is_low_order = bool(planner.means) or planner.degree < MAX_DEGREE
        self._is_spread_judged = False
        # Anyone else's predictor must be asked after every step.
        is_known = type(self._predictor) in (BestDegree, FixedDegree)
        self._may_batch = is_known and not self._step.scheme.iterates

    def advance(self, limit: float) -> StepOutcome:
        r, step = self._r, self._step
        if step.outreaches_history(min(self._size, limit - r[R.TIME])):
            self._executor.restart_history()
        if r[R.POINTS] == 1 and r[R.STEPS]:
            self._restart()
        while True:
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
        r[R.BATCH_UNTIL] = until
        while True:
            outcome = step.run_batch(self._monitor.steps_to_checkpoint)
            if step.is_pending:
                return outcome
            self._monitor.checkpoint()
            if outcome.interrupts or r[R.TIME] + 2 * r[R.BATCH_STEP] >= until:
                return outcome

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
            if band and self._may_batch and r[R.DEGREE] == degree:
                if size < wanted:
                    # It cannot grow, and the band was meant for longer steps, which may err more.
                    band = Band(0.0, band.most * size / wanted, band.until)
                self._batch_until = open_band(
                    self._memory, self._settings, band, size, self._is_spread_judged
                )
        self._size = size
        return None

    def _bounded(self, step: float) -> float:
        if math.isnan(step):
            raise SimulationError(
                f"{type(self._control).__name__} asked for a step of NaN at "
                f"t = {self._r[R.TIME]:.9g} s. A step control must give a number."
            )
        return self._longest if step > self._longest else max(step, self._shortest)

    def _accept(self, outcome: StepOutcome, degree: int) -> StepOutcome:
        r = self._r
        if r[R.STEPS] >= self._next_search:
            is_early = r[R.STEPS] <= 2 * NOISE_SEARCH_STEPS
            self._next_search = r[R.STEPS] + (1 if is_early else NOISE_SEARCH_STEPS)
            # Noise can hold the step down without ever having one rejected.
            if r[R.DEGREE] < MAX_DEGREE and r[R.POINTS] == 4 and not outcome.has_jumped:
                self._rounding.explains(self._worst_signal(), degree)
            if r[R.TIME] - self._timing.start >= self._next_review:
                self._next_review = 2 * (r[R.TIME] - self._timing.start)
                self._rounding.review()
        outcome = outcome.then(self._step.accept())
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
            return Verdict(True, _COLD_GROWTH * step)
        if len(errors) == 4 and not self._is_low_order:
            return self._control.judge(Attempt(time, step, errors[chosen], chosen + 1))
        return self._judge_low_order(errors, chosen)

    def _judge_low_order(self, errors: list[float], chosen: int) -> Verdict:
        """The history is still short, the degree is limited, or an input is taken as its mean."""
        r, timing, tolerance = self._r, self._timing, self._tolerance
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
        # At a low order, signals that leave zero would cost thousands of steps for each doubling
        # of their age. Ranges are taken to keep growing through the start-up interval.
        earliness = min(1.0, (r[R.END] - timing.start) / timing.startup_interval)
        error *= earliness if full < MAX_DEGREE else 1.0
        # An input taken as its mean misses its change over the step, however well predicted.
        missed = (earliness * r[R.SPREAD]) ** 2 / 3
        self._is_spread_judged = (missed / tolerance) ** (order / 2) > error / tolerance
        if self._is_spread_judged:
            error, order = missed, 2.0
        verdict = self._control.judge(Attempt(time, step, error, order))
        # A band is of errors as the engine finds them, and holds only once they count in full.
        is_plain = len(errors) == 4 and (earliness == 1 or (full >= MAX_DEGREE and not missed))
        return verdict if is_plain else Verdict(verdict.accepted, verdict.next_step)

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
        is_abrupt = verdict.next_step <= MOST_SHRINKING * step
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
        (error, slot, time), found = self._worst, self._jumps.warnings(self._tolerance)
        if error <= 10 * self._tolerance:
            return found
        cause = "master.min_step" if self._context.may_reject else "an FMU that cannot roll back"
        return [
            *found,
            f"The tolerance may not hold: {self._context.wiring.labels[slot]} missed its "
            f"prediction by {error:.1e} of its range at t = {time:.6g} s, and {cause} kept that "
            "step from being repeated. Compare the run, or give a smaller master.max_step.",
        ]
