"""Stepping with a tolerance."""

from __future__ import annotations

import math

from cobond.coupling.arrivals import Cut
from cobond.coupling.control import MOST_SHRINKING
from cobond.coupling.driver import Driver
from cobond.coupling.jumps import Jumps
from cobond.coupling.memory import Register
from cobond.coupling.parts import Attempt, StepControl, Verdict
from cobond.coupling.planner import MAX_DEGREE
from cobond.coupling.rounding import Rounding

R = Register
# Plain ints, which the loop below looks up three times faster than members of an enumeration.
_TIME, _END, _STEP, _DEGREE, _POINTS = map(int, (R.TIME, R.END, R.STEP, R.DEGREE, R.POINTS))
_ERROR0, _STEPS = int(R.ERROR0), int(R.STEPS)
_new = tuple.__new__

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
        self.step = min(max(self.given_step or 0.0, self.shortest), self.longest)
        self.first_step: float | None = None
        """What suited the first step after the last restart."""
        self.next_review = 0.0
        self.ceiling = math.inf
        """A time before which something seems to jump."""
        self.worst = (0.0, 0, 0.0)
        """The largest error that had to stand, with its slot and time."""
        self.rounding = Rounding(self.stepper.wiring, self.stepper.memory)
        planner = self.stepper.planner
        self.is_low_order = bool(planner.means) or planner.degree < MAX_DEGREE

    def advance(self, limit: float) -> None:
        r, stepper, arrivals = self.r, self.stepper, self.arrivals
        shortest, longest = self.shortest, self.longest
        if self.outreaches_history(min(self.step, limit - r[_TIME])):
            stepper.restart()
        calm_from = r[R.RESTART] + self.timing.grace
        if r[_POINTS] == 1 and r[_STEPS]:
            self._restart()
        while True:
            time = r[_TIME]
            is_calm = r[_POINTS] == 4 and time > calm_from and not self.is_low_order
            if is_calm and self.ceiling == math.inf and not arrivals.needs_attention:
                verdict = self._cruise(time, limit)
                if not stepper.is_dirty:
                    return
            else:
                self._try(time, limit)
                verdict = None
            points, degree = int(r[_POINTS]), int(r[_DEGREE])
            errors = r[_ERROR0 : _ERROR0 + points].tolist()
            verdict = verdict or self._judge_with_care(errors, degree, r[_TIME] <= calm_from)
            accepted, step = verdict
            if not accepted or self.ceiling < math.inf:
                accepted, step = self._reconsider(verdict, errors, degree)
            if accepted or points == 4:
                r[_DEGREE] = self.predictor.choose(errors)
            if accepted:
                if r[_STEPS] + 1 >= self.next_checkpoint:
                    self._accept_and_review(degree)
                else:
                    stepper.accept()
                if points == 1 and not arrivals.has_jumped:
                    self.first_step = step
                if r[_TIME] == limit or arrivals.needs_attention:
                    # A step cut short to land somewhere says little of how long the next may be.
                    if step < r[_STEP] or r[_STEP] > self.step / 2:
                        self.step = min(max(step, shortest), longest)
                    return
            self.step = longest if step > longest else step if step > shortest else shortest

    def _try(self, time: float, limit: float) -> None:
        """Attempt the next step, shortened so that no sliver is left before `limit`."""
        remaining = limit - time
        if 2 * self.step < remaining:
            end = time + self.step
        else:
            end = limit if 1.05 * self.step >= remaining else time + remaining / 2
        self.attempt(end, end - time)

    def _cruise(self, time: float, limit: float) -> Verdict | None:
        """Take the steps that need nothing but judging, which are nearly all, at the least cost.

        It ends on one that is attempted but not yet accepted, with its verdict if it has one,
        unless accepting one has brought up something that needs attention.
        """
        r, stepper, arrivals = self.r, self.stepper, self.arrivals
        attempt, accept = self.scheme.attempt, stepper.accept
        judge, choose, errors = self.control.judge, self.predictor.choose, r[_ERROR0 : _ERROR0 + 4]
        shortest, longest = self.shortest, self.longest
        step, degree, left = self.step, int(r[_DEGREE]), self.next_checkpoint - r[_STEPS]
        while time + 2 * step < limit:
            r[_END] = end = time + step
            r[_STEP] = taken = end - time
            try:
                if not attempt(stepper):
                    self.retry(self.unconverged())
            except Cut as cut:
                self.retry(cut)
            if arrivals.needs_attention:
                return None
            verdict = judge(_new(Attempt, (time, taken, errors[degree], degree + 1)))
            accepted, step = verdict
            left -= 1
            if not accepted or left <= 0 or end + 4 * step > limit:
                return verdict
            r[_DEGREE] = degree = choose(errors.tolist())
            accept()
            self.step = step = longest if step > longest else step if step > shortest else shortest
            if arrivals.needs_attention:
                return None
            time = end
        self._try(time, limit)
        return None

    def _accept_and_review(self, degree: int) -> None:
        r = self.r
        # Noise can hold the step down without ever having one rejected.
        if r[_DEGREE] < MAX_DEGREE and r[_POINTS] == 4 and not self.arrivals.has_jumped:
            self.rounding.excuses(int(r[R.CULPRIT0 + degree]), degree)
        if r[_TIME] - self.timing.start >= self.next_review:
            self.next_review = 2 * (r[_TIME] - self.timing.start)
            self.rounding.review()
        self.stepper.accept()
        self.checkpoint()

    def _restart(self) -> None:
        if self.given_step is None:
            # Held inputs err by the square of the step, where the usual error is its fifth power.
            guess = self.first_step or self.step * self.tolerance ** (3 / 8)
            self.step = min(max(guess, self.shortest), self.longest)
        self.ceiling = math.inf

    def _judge_with_care(self, errors: list[float], wanted: int, is_cold: bool) -> Verdict:
        r = self.r
        time, step = r[_TIME], r[_STEP]
        if self.arrivals.has_jumped:
            return Verdict(True, self.step)
        if is_cold and self.given_step is None and r[_END] <= r[R.RESTART] + self.timing.grace:
            return Verdict(True, _COLD_GROWTH * step)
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
        earliness = min(1.0, (r[_END] - self.timing.start) / self.timing.youth)
        error *= earliness if full < MAX_DEGREE else 1.0
        # An input taken as its mean misses its change over the step, however well predicted.
        missed = (earliness * r[R.MEAN_SPREAD]) ** 2 / 3
        if (missed / self.tolerance) ** 0.5 > (error / self.tolerance) ** (1 / order):
            error, order = missed, 2.0
        return self.control.judge(Attempt(time, step, error, order))

    def _reconsider(self, verdict: Verdict, errors: list[float], wanted: int) -> Verdict:
        """Overrule a rejection that cannot be acted on, and close in on a jump by halves."""
        r, (accepted, next_step) = self.r, verdict
        time, end, step = r[_TIME], r[_END], r[_STEP]
        if accepted:
            if next_step < 1.5 * step or end >= self.ceiling - self.timing.snap:
                self.ceiling = math.inf
            left = self.ceiling - end
            return Verdict(
                True, min(next_step, left / 2 if left > self.timing.resolution else left)
            )
        degree = min(wanted, len(errors) - 1)
        error, culprit = errors[degree], int(r[R.CULPRIT0 + degree])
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
