"""What `auto` does during a run: iterate where stability limits the step, and stop if that fails."""

from __future__ import annotations

from cobond.coupling.parts import Scheme
from cobond.coupling.setup.startup import Context
from cobond.coupling.setup.strategy import Strategy
from cobond.coupling.state import Stateful
from cobond.engine.memory import ROUGH_STEPS_TO_REVIEW, Register

R = Register

_ROUGH_SHARE = 0.25
"""Stability limits the step if this share of steps are rough: a cubic predicts them no better than
a parabola does. Where accuracy limits it, each degree gains a large factor."""
_FEW_STEPS = 2000
"""A run of fewer explicit steps than this costs less than trying to iterate."""
_TRIAL_STEPS = 12
"""Iteration is judged by its mean step over so many."""
_GAIN = 5.0
"""It has to give steps this many times longer, since each takes several sweeps."""
_MAX_FAILURES = 8
"""Iteration is given up after failing in so many attempts within one trial."""


class SchemeChoice(Stateful):
    state_fields = (
        *("is_implicit", "implicit_time", "failures", "_since", "_explicit_step"),
        *("_next_trial", "_pause"),
    )

    def __init__(self, context: Context, strategy: Strategy) -> None:
        self._r, self._timing, self._strategy = context.memory.registers, context.timing, strategy
        self._explicit, self._implicit = strategy.explicit, strategy.implicit
        self.is_implicit = strategy.scheme is self._implicit
        self.implicit_time = 0.0
        """For how much of the run's time it has iterated, up to `_since`."""
        self.failures = 0
        self._since = (0.0, context.timing.start)
        """The step and the time of the last review."""
        self._explicit_step, self._next_trial, self._pause = 0.0, 0.0, 4.0 * ROUGH_STEPS_TO_REVIEW

    @property
    def scheme(self) -> Scheme:
        chosen = self._implicit if self.is_implicit else self._explicit
        return chosen or self._strategy.scheme

    @property
    def may_fall_back(self) -> bool:
        """A step whose iteration does not converge may be taken explicitly instead."""
        return self._explicit is not None

    def note_failure(self) -> None:
        self.failures += 1

    def _review(self) -> tuple[float, float]:
        """The number of steps since the last review, and their mean length."""
        (steps, time), self._since = self._since, (self._r[R.STEPS], self._r[R.TIME])
        count, span = self._since[0] - steps, self._since[1] - time
        self.implicit_time += span * self.is_implicit
        self.failures = 0
        return count, span / max(count, 1)

    def after_rough_steps(self) -> None:
        """Call it whenever another ROUGH_STEPS_TO_REVIEW steps have been rough."""
        if self.is_implicit or self._implicit is None:
            return
        count, step = self._review()
        is_unstable = ROUGH_STEPS_TO_REVIEW >= _ROUGH_SHARE * count
        is_due = self._r[R.STEPS] >= self._next_trial and _FEW_STEPS * step < self._timing.duration
        if is_unstable and is_due and self._r[R.TIME] - self._r[R.RESTART] > count * step:
            self.is_implicit, self._explicit_step = True, step

    def after_implicit_step(self) -> None:
        if not self.may_fall_back or self._r[R.STEPS] - self._since[0] < _TRIAL_STEPS:
            return
        has_failed = self.failures >= _MAX_FAILURES
        _, step = self._review()
        if has_failed or step < _GAIN * self._explicit_step:
            self.is_implicit, self._pause = False, 2 * self._pause
            self._next_trial = self._r[R.STEPS] + self._pause
        else:
            self._pause = max(self._pause / 2, 4.0 * ROUGH_STEPS_TO_REVIEW)

    def summary(self) -> tuple[str, str]:
        """The scheme that covered most of the run, and why."""
        strategy, time = self._strategy, self._r[R.TIME]
        iterated = self.implicit_time + (time - self._since[1]) * self.is_implicit
        share = iterated / (time - self._timing.start) if iterated else 0.0
        if self._explicit and self._implicit:
            if strategy.scheme is self._explicit and share > 0.5:
                reason = (
                    f"stability limited {self._explicit.name}'s steps for {share:.0%} of the run"
                )
                return self._implicit.name, reason
            if strategy.scheme is self._implicit and share < 0.5 and not self.is_implicit:
                return self._explicit.name, "repeating the steps did not converge"
        return strategy.scheme.name, strategy.reason
