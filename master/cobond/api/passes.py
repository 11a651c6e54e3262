"""The outer loop on the error: rerun the whole system more tightly until two passes agree.

No rule for single steps sees phase drift, or how a system amplifies an early error. The difference
between two passes measures it (reintegration: Shampine; Lang and Verwer). That difference is about
the error of the coarser pass, and the finer one is returned.
"""

from __future__ import annotations

import math
from collections import Counter
from contextlib import closing
from dataclasses import replace
from time import monotonic
from typing import TYPE_CHECKING

import numpy as np

from cobond.api import tightening
from cobond.api.tightening import FIRST_FACTOR
from cobond.coupling.outcome import Outcome
from cobond.errors import Error, InputError
from cobond.process.run import Runner
from cobond.results.estimate import Difference, Estimate, Pass
from cobond.results.recorder import Recorder
from cobond.results.result import Result, Signals
from cobond.system import Refinement, System

if TYPE_CHECKING:
    from cobond.coupling.parts import Parts

_MAX_COST = 100
"""All passes together may attempt this many times the steps of the one at the user's tolerance."""


def mode_of(system: System, parts: Parts | None) -> str:
    """`control`, `estimate` or `off`. Raises InputError if the one asked for is not possible."""
    asked, settings = system.global_error, system.settings
    obstacle = ""
    if system.real_time:
        if asked not in (None, "off"):
            raise InputError(f'master.global_error = {asked}: real time has one pass. Use "off".')
        return "off"
    if settings.step is not None:
        obstacle = "" if asked == "estimate" else "it needs a tolerance, and the step is fixed"
    elif settings.control == "ecco" or (parts and parts.control):
        obstacle = "passes can tighten only the default step control"
    if obstacle and asked not in (None, "off"):
        remedy = '"estimate"' if settings.step else '"off"'
        raise InputError(f"master.global_error = {asked}: {obstacle}. Use {remedy}.")
    return "off" if obstacle or not system.columns else asked or "control"


def why_no_estimate(system: System, outcome: Outcome | None = None) -> str:
    """For a system whose mode is `off`, or a run that came to no second pass."""
    if outcome and outcome.status != "done":
        return "The run did not finish."
    if system.real_time:
        return "A run in real time has one pass."
    if not system.columns:
        return "Nothing is recorded."
    if system.global_error == "off":
        return 'master.global_error is "off".'
    if system.settings.step:
        return 'At a fixed step, ask for one with global_error = "estimate".'
    if outcome and outcome.is_uncoupled:
        return "A lone FMU steps from row to row. Give a tolerance for an estimate."
    if outcome and outcome.step:
        return "The FMUs leave no choice of step."
    return "Passes can tighten only the default step control."


def refined(
    system: System, factor: float, last: Pass | None = None, budget: float = math.inf
) -> System:
    """The system for a pass at `factor` times its tolerance, which follows the pass `last`."""
    refinement = Refinement(factor, factor / FIRST_FACTOR, is_checked=True, max_attempts=budget)
    if last and last.outcome.status == "done":
        # Where stability or max_step limits the steps, a tighter tolerance alone would repeat
        # them, and the passes would agree on the same error.
        outcome, share = last.outcome, factor / last.factor
        max_step = outcome.typical_step * share ** (1 / outcome.order)
        if outcome.longest_lag:
            # A jump that is seen late errs in proportion to the step, whatever the order. One in a
            # short step has been found by the step control, which finds it more closely next time.
            late = max(outcome.longest_lag, outcome.typical_step) * share
            max_step = min(max_step or math.inf, late)
        max_step = max_step or math.inf
        iterates = outcome.scheme == "implicit"
        refinement = replace(
            refinement, ranges=outcome.ranges, iterates=iterates, max_step=max_step
        )
    return replace(system, refinement=refinement)


class Passes:
    """The recorder always holds the best pass that has finished, or else the last that failed."""

    def __init__(
        self,
        system: System,
        recorder: Recorder,
        parts: Parts | None,
        protected: bool,
        timeout: float | None,
    ) -> None:
        self._system, self._recorder, self._runner = system, recorder, Runner(protected)
        self._mode, self._tolerance = mode_of(system, parts), system.settings.tolerance or 0.0
        self._parts, self._timeout, self._began = parts, timeout, monotonic()
        self._reset_parts = parts.resetter() if parts and self._mode != "off" else lambda: None
        self._count, self._attempts, self._seconds = 0, 0, 0.0
        self._member_seconds: Counter[str] = Counter()
        self._latest = system
        self._kept: tuple[Pass, System, int] | None = None
        """The pass whose rows the recorder holds, with its system and its number."""
        self._fault, self._remedy, self._has_timed_out = "", "", False
        self.failed_system: System | None = None
        """That of a pass which failed after an earlier one had finished."""
        self._estimate, self._why_not = Estimate(), ""
        self._interruption: Outcome | None = None
        self._slow: tuple[str, ...] = ()
        self._slow_step = math.inf
        """The members that step less often than the rest, and their step in the first pass."""

    def run(self) -> Result:
        try:
            with closing(self._runner):
                self._make_passes()
        except KeyboardInterrupt:
            if not self._has_finished_one():
                raise
            self._interruption = Outcome("interrupted")
        assert self._kept
        best, system, number = self._kept
        outcome = replace(
            best.outcome, seconds=self._seconds, member_seconds=dict(self._member_seconds)
        )
        own = self._warnings(best)
        if self._fault and not any(self._fault in warning for warning in own):
            own.append(self._fault)
        outcome.warnings = [*own, *outcome.warnings]
        if self._interruption and outcome.status == "done":
            outcome.message = (
                f"Interrupted in pass {self._count}. The rows are those of pass {number}"
                f"{self._at_tolerance(best)}, which finished."
            )
        if self._interruption:
            outcome.status = "interrupted"
        if self._estimate.errors:
            outcome.doubts = []
        if outcome.uncovered and self._estimate.is_met:
            self._estimate = replace(self._estimate, is_met=None)
        result = self._recorder.result(system, best.signals.rows, outcome)
        result.summary.update(
            self._estimate.summary(), passes=self._count, step_attempts=self._attempts
        )
        if not self._estimate.errors:
            reason = self._why_not or why_no_estimate(self._system, outcome)
            result.summary["no_estimate_reason"] = reason
        return result

    def _make_passes(self) -> None:
        if self._mode == "off" or self._system.settings.step:
            best = self._keep(self._run(self._system, is_observed=True))
            if self._mode == "estimate":
                self._estimate_by_halving(best)
        else:
            self._tighten()

    def _has_finished_one(self) -> bool:
        return self._kept is not None and self._kept[0].outcome.status == "done"

    def _at_tolerance(self, done: Pass) -> str:
        return f", at a tolerance of {done.factor * self._tolerance:.3g}" * bool(self._tolerance)

    def _time_left(self) -> float | None:
        if self._timeout is None or not self._count:
            return self._timeout
        return self._timeout - (monotonic() - self._began)

    def _run(self, system: System, is_observed: bool = False) -> Pass:
        parts, timeout = self._parts, self._time_left()
        if parts and not is_observed:
            parts = replace(parts, observers=())
        self._count, self._latest = self._count + 1, system
        self._reset_parts()
        self._recorder.begin_pass(None if self._mode == "off" else self._count)
        try:
            outcome = self._runner.run(system, self._recorder.add, parts, timeout)
            signals = self._recorder.end_pass()
        except Error as error:  # Such as a full disk, or an FMU that starts only once.
            if not self._has_finished_one():
                raise
            outcome = Outcome("failed", str(error))
            signals = Signals(system.columns, np.empty((0, 1 + len(system.columns))))
        done = Pass(signals, outcome, system.refinement.tolerance, bool(system.refinement.slow))
        self._attempts += done.attempts
        self._seconds += outcome.seconds
        self._member_seconds.update(outcome.member_seconds)
        return done

    def _keep(self, done: Pass) -> Pass:
        """Make the pass that was run last the best one."""
        self._recorder.keep_pass()
        self._kept = done, self._latest, self._count
        return done

    def _give_up(self, failed: Pass) -> None:
        """A later pass has not finished."""
        outcome, left = failed.outcome, self._time_left()
        if outcome.status == "interrupted":
            self._interruption = outcome
        elif outcome.is_too_costly:
            self._why_not = "A tighter pass reached the bound on the cost."
        else:
            self._fault = f"Pass {self._count}{self._at_tolerance(failed)}"
            self._fault += f"{',' * bool(self._tolerance)} failed: {outcome.message}"
            self._has_timed_out = left is not None and left <= 0
            if self._has_timed_out:
                self._fault = f"The timeout of {self._timeout:g} s ran out in pass {self._count}."
            self._why_not, self.failed_system = self._fault, self._latest

    def _tighten(self) -> None:
        best = self._keep(self._first_pass())
        if best.outcome.status == "failed" and best.attempts and (self._time_left() or 1) > 0:
            # The loose tolerance of the first pass may be to blame.
            best = self._keep(self._run(refined(self._system, 1.0)))
        if best.outcome.status == "done" and best.outcome.step:
            # The FMUs have left no choice of step, so a tolerance changes nothing.
            if self._system.global_error == "estimate":
                self._estimate_by_halving(best)
        elif best.outcome.status == "done":
            best = self._converge(best)
        has_stopped = self._interruption or best.outcome.status == "interrupted"
        if self._parts and self._parts.observers and not has_stopped:
            self._repeat_for_observers()

    def _first_pass(self) -> Pass:
        system = refined(self._system, FIRST_FACTOR)
        is_own = self._parts or system.settings.degree is not None
        if self._mode == "control" and not (is_own or system.resumption or system.saves_state):
            system = replace(system, refinement=replace(system.refinement, seeks_slow=True))
        first = self._run(system)
        if not first.outcome.found_slow:
            return first
        self._slow, self._slow_step = first.outcome.found_slow
        return self._run_with_slow(refined(self._system, FIRST_FACTOR))

    def _run_with_slow(self, system: System) -> Pass:
        """A pass in which the slow members step less often, but for those that fail at that."""
        share = system.refinement.tolerance / FIRST_FACTOR
        while self._slow:
            step = self._slow_step * share**tightening.SLOW_POWER
            refinement = replace(system.refinement, slow=self._slow, slow_step=step)
            done = self._run(replace(system, refinement=refinement))
            if done.outcome.status != "failed" or (self._time_left() or 1) <= 0:
                return done
            # Any other failure may be due to the long steps too.
            refuted = done.outcome.not_slow or self._slow
            self._slow = tuple(name for name in self._slow if name not in refuted)
        return self._run(system)

    def _repeat_for_observers(self) -> None:
        """Which pass is the best shows only afterwards, and they must see no other."""
        assert self._kept
        best, system, _ = self._kept
        again = self._run(system, is_observed=True)
        if again.outcome.status in ("done", best.outcome.status):
            self._keep(again)
        else:
            self._give_up(again)

    def _converge(self, best: Pass) -> Pass:
        """Run ever tighter passes, and return the best."""
        last, before, budget, tolerance = best, None, math.inf, self._tolerance
        factor = best.factor / FIRST_FACTOR
        while True:
            new = self._run_with_slow(refined(self._system, factor, last, budget - self._attempts))
            if new.outcome.status != "done":
                self._give_up(new)
                return best
            if new.outcome.is_at_min_step:
                # Passes that take the same steps agree, however wrong they are.
                self._why_not = "master.min_step keeps the passes from getting finer."
                return best if before else self._keep(new)
            budget = min(budget, _MAX_COST * new.attempts)
            difference = Difference.of(self._system, last, new)
            estimate = tightening.estimate_from(difference, before, tolerance)
            is_settled = tightening.is_settled(difference, before, tolerance)
            is_better = (
                is_settled or not before or tightening.is_closer(difference, before, tolerance)
            )
            if last.has_slow_members and not is_better:
                # Their ripple may be what keeps the passes apart.
                self._slow, is_better = (), True
            if is_better:
                best, self._estimate = self._keep(new), estimate
                self._remedy = tightening.remedy(difference)
            elif before:
                # Either pass may be the one at fault, so the kept one gets no credit for its gain.
                self._estimate = tightening.undiscounted(before, tolerance)
            if is_settled or self._mode == "estimate":
                return best
            try:
                if not is_better:
                    raise tightening.NoFurther("Tighter passes come no closer to each other.")
                left = budget - self._attempts
                factor = tightening.next_factor(difference, before is None, tolerance, left)
            except tightening.NoFurther as reason:
                self._why_not = str(reason)
                return best
            last, before = new, difference

    def _estimate_by_halving(self, best: Pass) -> None:
        """At a fixed step, by Richardson's extrapolation from a pass at half of it."""
        if best.outcome.status != "done" or best.outcome.step is None:
            return
        if best.outcome.is_step_constant or self._system.settings.step is None:
            self._why_not = "An FMU works only at this step, so no pass can be finer."
            return
        settings = replace(self._system.settings, step=best.outcome.step / 2)
        finer = self._run(replace(self._system, settings=settings))
        if finer.outcome.status != "done":
            self._give_up(finer)
            return
        gain = 2.0**best.outcome.order
        sizes = Difference.of(self._system, best, finer).by_signal
        self._estimate = Estimate({name: size * gain / (gain - 1) for name, size in sizes.items()})

    def _warnings(self, best: Pass) -> list[str]:
        estimate, tolerance = self._estimate, self._tolerance
        if not estimate.errors and self._why_not:
            looser = f", at a tolerance of {best.factor * tolerance:g}" * (best.factor > 1)
            start = "There is no estimate of the error, and the rows are from one pass"
            return [f"{start}{looser}. {self._why_not}"]
        if estimate.is_met is None and self._why_not and not best.outcome.uncovered:
            return [
                f"The tolerance of {tolerance:g} seems to hold, but is unconfirmed. {self._why_not}"
            ]
        if estimate.is_met is not False:
            return []
        worst = max(estimate.errors, key=estimate.errors.__getitem__)
        remedy = 'Use global_error = "control".' if self._mode == "estimate" else self._remedy
        remedy = "Give a longer timeout, or ask for less." if self._has_timed_out else remedy
        return [
            f"The tolerance of {tolerance:g} is not met: the error is about "
            f"{estimate.errors[worst]:.1e}, in {worst}. It holds up to "
            f"t = {estimate.holds_until:.4g} s. {self._why_not} {remedy}".replace("  ", " ")
        ]
