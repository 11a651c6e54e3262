"""What `auto` does during a run: iterate where stability limits the step, as long as that pays."""

from __future__ import annotations

import math

from cobond.coupling.parts import Scheme
from cobond.coupling.setup.startup import Context
from cobond.coupling.setup.strategy import Strategy
from cobond.coupling.setup.weights import error_weights
from cobond.coupling.state import Stateful
from cobond.engine.memory import Buffer, Register, Report

R = Register

_ROUGH_SHARE = 0.25
"""Stability limits the step if this share of steps are rough: a cubic predicts them no better than
a parabola does. Where accuracy limits it, each degree gains a large factor."""
_FEW_STEPS = 300
"""If the rest of the run takes fewer steps than this, no other scheme is worth a trial."""
_TRIAL_STEPS = 16
"""A scheme on trial has at least so many steps to find its pace, and is judged by as many more."""
_RETURN_GAIN = 2.0
"""Explicit steps must be this much faster to take over again: an instability takes time to show."""
_MAX_FAILURES = 8
"""Iteration is given up when it fails so often within the length of a trial."""


class SchemeChoice(Stateful):
    """While one scheme's steps are rough, the other gets a trial now and then.

    The one that covers more time for each DoStep stays. Each trial doubles the wait for the next.
    """

    state_fields = (
        *("is_implicit", "next_review", "_implicit_time", "_mark", "_failures"),
        *("_rival_pace", "_is_measuring", "_next_trial", "_pause"),
    )

    def __init__(self, context: Context, strategy: Strategy) -> None:
        self._memory, self._r = context.memory, context.memory.registers
        self._planner, self._timing, self._strategy = context.planner, context.timing, strategy
        self._explicit, self._implicit = strategy.explicit, strategy.implicit
        is_known_stiff = context.refinement.iterates and self._implicit is not None
        self.is_implicit = is_known_stiff or strategy.scheme is self._implicit
        self.next_review = math.inf
        """The number of the step after which `review_trial` is due."""
        self._implicit_time = 0.0
        """For how much of the run's time it has iterated, up to the mark."""
        self._mark = self._counts()
        self._failures: list[float] = []
        self._rival_pace, self._is_measuring = 0.0, False
        self._next_trial, self._pause = 0.0, 2.0 * _TRIAL_STEPS
        self._weigh()

    @property
    def scheme(self) -> Scheme:
        chosen = self._implicit if self.is_implicit else self._explicit
        return chosen or self._strategy.scheme

    @property
    def may_fall_back(self) -> bool:
        """A step whose iteration does not converge may be taken explicitly instead."""
        return self._explicit is not None

    def _weigh(self) -> None:
        weights = error_weights(self._planner, self.scheme.iterates)
        self._memory.buffers[Buffer.WEIGHT, : len(weights)] = weights

    def _counts(self) -> tuple[float, float, float, float]:
        r, calls = self._r, float(self._memory.reports[:, Report.DO_STEPS].sum())
        return r[R.TIME], r[R.STEPS], r[R.ROUGH_STEPS], calls

    def _measure(self) -> tuple[float, float, float, float]:
        """The time, the steps, the rough steps and the DoSteps since the mark, which it moves."""
        before, self._mark = self._mark, self._counts()
        span, steps, rough, calls = (
            now - then for now, then in zip(self._mark, before, strict=True)
        )
        self._implicit_time += span * self.is_implicit
        return span, steps, rough, calls

    def _switch(self) -> None:
        self._measure()
        self.is_implicit, self._failures = not self.is_implicit, []
        self._weigh()

    def _end_trial(self, goes_back: bool) -> None:
        if goes_back:
            self._switch()
        self._pause *= 2
        self.next_review, self._next_trial = math.inf, self._r[R.STEPS] + self._pause

    def note_failure(self) -> None:
        steps = self._r[R.STEPS]
        self._failures = [*(n for n in self._failures if steps - n < 2 * _TRIAL_STEPS), steps]
        if len(self._failures) >= _MAX_FAILURES:
            self._end_trial(goes_back=True)

    def after_rough_steps(self) -> None:
        r = self._r
        # Where it iterates to solve a loop, a faster pace is no reason to stop.
        is_needed = self.is_implicit and self._strategy.scheme is self._implicit
        if self._implicit is None or is_needed or self.next_review < math.inf:
            return
        if r[R.STEPS] - self._mark[1] < _TRIAL_STEPS:
            return
        span, steps, rough, calls = self._measure()
        is_long = self._timing.horizon - r[R.TIME] > _FEW_STEPS * span / steps
        if rough >= _ROUGH_SHARE * steps and is_long and r[R.STEPS] >= self._next_trial:
            self._switch()
            self._rival_pace = span / calls * (1.0 if self.is_implicit else _RETURN_GAIN)
            self._is_measuring, self.next_review = False, r[R.STEPS] + self._trial_steps()

    def _trial_steps(self) -> float:
        """What an instability has stirred up may be slow to settle, so later trials are longer."""
        return max(self._pause / 4, _TRIAL_STEPS)

    def review_trial(self) -> None:
        span, _, _, calls = self._measure()
        if self._is_measuring:
            self._end_trial(goes_back=span / calls < self._rival_pace)
        else:
            self._is_measuring, self.next_review = True, self._r[R.STEPS] + self._trial_steps()

    def summary(self) -> tuple[str, str]:
        """The scheme that covered most of the run, and why."""
        strategy, time = self._strategy, self._r[R.TIME]
        iterated = self._implicit_time + (time - self._mark[0]) * self.is_implicit
        share = (
            iterated / (time - (self._timing.start if self._timing.step else self._timing.first))
            if iterated
            else 0.0
        )
        if self._explicit and self._implicit:
            if strategy.scheme is self._explicit and share > 0.5:
                reason = (
                    f"stability limited {self._explicit.name}'s steps for {share:.0%} of the run"
                )
                return self._implicit.name, reason
            if strategy.scheme is self._implicit and share < 0.5 and not self.is_implicit:
                return self._explicit.name, "repeating the steps did not converge"
        return strategy.scheme.name, strategy.reason
