"""Stepping with a tolerance."""

from __future__ import annotations

import math

from cobond.coupling.control import MOST_SHRINKING
from cobond.coupling.parts import Attempt, Band, StepControl, Verdict
from cobond.coupling.predictors import BestDegree, FixedDegree
from cobond.coupling.setup.planner import MAX_DEGREE
from cobond.coupling.stepping.batches import SEARCHED, Coast
from cobond.coupling.stepping.driver import Driver
from cobond.coupling.stepping.jumps import Jumps
from cobond.coupling.stepping.rounding import Rounding
from cobond.coupling.stepping.step_results import Cut
from cobond.engine.memory import Register
from cobond.errors import SimulationError

R = Register

_FEWEST_STEPS = 100
"""By default no step is longer than the run divided by this."""
_COLD_GROWTH = 2.5


class AdaptiveDriver(Driver):
    def begin(self, control: StepControl) -> None:
        settings, timing = self.settings, self.timing
        self.control, self.jumps = control, Jumps(self.stepper)
        self.tolerance = settings.tolerance or 1e-4
        self.longest = settings.max_step or max(
            timing.duration / _FEWEST_STEPS, settings.min_step or 0
        )
        self.shortest = settings.min_step or timing.instant
        self.given_step = control.begin(self.view)
        self.step = self._bounded(self.given_step or 0.0)
        self.first_step: float | None = None
        """What suited the first step after the last restart."""
        self.next_review = self.next_search = 0.0
        self.ceiling = math.inf
        """A time before which something seems to jump."""
        self.worst = (0.0, 0, 0.0)
        """The largest error that had to stand, with its slot and time."""
        self.rounding = Rounding(self.stepper.wiring, self.stepper.memory)
        planner = self.stepper.planner
        self._is_low_order = bool(planner.means) or planner.degree < MAX_DEGREE
        self._is_spread_judged = False
        self.coast = Coast(self.stepper, self.tolerance)
        # Anyone else's predictor must be asked after every step.
        is_known = type(self.predictor) in (BestDegree, FixedDegree)
        self.may_coast = is_known and not self.scheme.iterates

    def advance(self, limit: float) -> None:
        r, stepper, arrivals = self.r, self.stepper, self.arrivals
        if self.outreaches_history(min(self.step, limit - r[R.TIME])):
            stepper.restart()
        if r[R.POINTS] == 1 and r[R.STEPS]:
            self._restart()
        while True:
            if not self.coast.is_open:
                self._try(limit)
            elif not self._coast_to_attempt(limit):
                if arrivals.needs_attention:
                    return
                self._try(limit)
            self.coast.is_open = False
            if self._decide(limit):
                return

    def _coast_to_attempt(self, limit: float) -> bool:
        """Take the steps that need no judging. True if they end on an attempt that does."""
        try:
            while self.coast.run(limit, self.steps_to_checkpoint):
                self.checkpoint()
        except Cut as cut:
            self.retry(cut)
        if not self.stepper.is_dirty:
            self.checkpoint()
        return self.stepper.is_dirty

    def _decide(self, limit: float) -> bool:
        """Accept the attempt or not, and prepare the next. True if that ends the advance."""
        r, arrivals = self.r, self.arrivals
        points, degree = int(r[R.POINTS]), int(r[R.DEGREE])
        errors = r[R.ERROR0 : R.ERROR0 + points].tolist()
        verdict = self._judge(errors, degree)
        if not verdict.accepted or self.ceiling < math.inf:
            verdict = self._reconsider(verdict, errors, degree)
        accepted, wanted, band = verdict
        step = self._bounded(wanted)
        if accepted or points == 4:
            r[R.DEGREE] = self.predictor.choose(errors)
        if accepted:
            self._accept(degree)
            if points == 1 and not arrivals.has_jumped:
                self.first_step = wanted
            if r[R.TIME] == limit or arrivals.needs_attention:
                # A step cut short to land somewhere says little of how long the next may be.
                if wanted < r[R.STEP] or r[R.STEP] > self.step / 2:
                    self.step = step
                return True
            if band and self.may_coast and r[R.DEGREE] == degree:
                if step < wanted:
                    # It cannot grow, and the band was meant for longer steps, which may err more.
                    band = Band(0.0, band.most * step / wanted, band.until)
                self.coast.open(band, step, self._is_spread_judged)
        self.step = step
        return False

    def _bounded(self, step: float) -> float:
        if math.isnan(step):
            raise SimulationError(
                f"{type(self.control).__name__} asked for a step of NaN at "
                f"t = {self.r[R.TIME]:.9g} s. A step control must give a number."
            )
        return self.longest if step > self.longest else max(step, self.shortest)

    def _try(self, limit: float) -> None:
        """Attempt the next step, shortened so that no sliver is left before `limit`."""
        time = self.r[R.TIME]
        remaining = limit - time
        if 2 * self.step < remaining:
            end = time + self.step
        else:
            end = limit if 1.05 * self.step >= remaining else time + remaining / 2
        self.attempt(end, end - time)

    def _accept(self, degree: int) -> None:
        r = self.r
        if r[R.STEPS] >= self.next_search:
            self.next_search = r[R.STEPS] + (SEARCHED if r[R.STEPS] > 2 * SEARCHED else 1)
            # Noise can hold the step down without ever having one rejected.
            is_suspect = r[R.DEGREE] < MAX_DEGREE and r[R.POINTS] == 4
            if is_suspect and not self.arrivals.has_jumped:
                self.rounding.excuses(self.stepper.culprit(), degree)
            if r[R.TIME] - self.timing.start >= self.next_review:
                self.next_review = 2 * (r[R.TIME] - self.timing.start)
                self.rounding.review()
        self.stepper.accept()
        self.note_step()
        self.checkpoint()

    def _restart(self) -> None:
        if self.given_step is None:
            # Held inputs err by the square of the step, where the usual error is its fifth power.
            self.step = self._bounded(self.first_step or self.step * self.tolerance ** (3 / 8))
        self.ceiling, self.coast.is_open = math.inf, False

    def _judge(self, errors: list[float], wanted: int) -> Verdict:
        r = self.r
        time, step = r[R.TIME], r[R.STEP]
        if self.arrivals.has_jumped:
            return Verdict(True, self.step)
        if self.given_step is None and r[R.END] <= r[R.RESTART] + self.timing.grace:
            return Verdict(True, _COLD_GROWTH * step)
        if len(errors) == 4 and not self._is_low_order:
            return self.control.judge(Attempt(time, step, errors[wanted], wanted + 1))
        return self._judge_low_order(errors, wanted)

    def _judge_low_order(self, errors: list[float], wanted: int) -> Verdict:
        """The history is still short, the degree is limited, or an input is taken as its mean."""
        r = self.r
        time, step = r[R.TIME], r[R.STEP]
        degree = min(wanted, len(errors) - 1)
        error, order = errors[degree], degree + 1.0
        full = self.stepper.planner.degree + 1
        if len(errors) < full and self.given_step is None:
            if len(errors) == 1 and error > 0.3 and step > 2 * self.timing.instant:
                return Verdict(False, self.timing.instant)
            # These few steps count by the error that they leave in the states, one order higher.
            power = (order + 1) / order * full / (full + 1)
            error, order = error**power, order * power
        # At a low order, signals that leave zero would cost thousands of steps for each doubling
        # of their age. Ranges are taken to keep growing with it through the run's youth.
        earliness = min(1.0, (r[R.END] - self.timing.start) / self.timing.youth)
        error *= earliness if full < MAX_DEGREE else 1.0
        # An input taken as its mean misses its change over the step, however well predicted.
        missed = (earliness * r[R.SPREAD]) ** 2 / 3
        self._is_spread_judged = (missed / self.tolerance) ** (order / 2) > error / self.tolerance
        if self._is_spread_judged:
            error, order = missed, 2.0
        verdict = self.control.judge(Attempt(time, step, error, order))
        # A band is of errors as the engine finds them, and holds only once they count in full.
        is_plain = len(errors) == 4 and (earliness == 1 or (full >= MAX_DEGREE and not missed))
        return verdict if is_plain else Verdict(verdict.accepted, verdict.next_step)

    def _reconsider(self, verdict: Verdict, errors: list[float], wanted: int) -> Verdict:
        """Overrule a rejection that cannot be acted on, and close in on a jump by halves."""
        r, (accepted, next_step, _) = self.r, verdict
        time, end, step = r[R.TIME], r[R.END], r[R.STEP]
        if accepted:
            if next_step < 1.5 * step or end >= self.ceiling - self.timing.snap:
                self.ceiling = math.inf
            left = self.ceiling - end
            return Verdict(
                True, min(next_step, left / 2 if left > self.timing.resolution else left)
            )
        degree = min(wanted, len(errors) - 1)
        error, culprit = errors[degree], self.stepper.culprit()
        if self.rounding.excuses(culprit, degree):
            self.rejected += self.arrivals.may_cut
            return Verdict(not self.arrivals.may_cut, step)
        is_abrupt = next_step <= MOST_SHRINKING * step
        is_forced = not self.arrivals.may_cut or step <= 1.05 * (self.settings.min_step or 0)
        if is_forced:
            self.worst = max(self.worst, (error, culprit, end))
            if step <= self.timing.resolution or (is_abrupt and error > 0.01 and len(errors) == 4):
                self.jumps.accept(culprit, error)
            return Verdict(True, next_step)
        # Soon after a restart, short steps are no sign of a jump.
        unresolved = min(self.timing.resolution, 1e-3 * (time - r[R.RESTART]))
        if step <= max(unresolved, 1.05 * self.timing.instant):
            self.jumps.accept(culprit, error)
            return Verdict(True, self.step)
        self.rejected += 1
        self.arrivals.needs_attention = False
        if is_abrupt and len(errors) > 1:
            self.ceiling = end
            return Verdict(False, (end - time) / 2)
        return verdict

    def warnings(self) -> list[str]:
        error, slot, time = self.worst
        if error <= 10 * self.tolerance:
            return self.jumps.warnings(self.tolerance)
        cause = "master.min_step" if self.arrivals.may_cut else "an FMU that cannot roll back"
        return [
            *self.jumps.warnings(self.tolerance),
            f"The tolerance may not hold: {self.labels[slot]} missed its prediction by {error:.1e} "
            f"of its range at t = {time:.6g} s, and {cause} kept that step from being repeated. "
            "Compare the run, or give a smaller master.max_step.",
        ]
