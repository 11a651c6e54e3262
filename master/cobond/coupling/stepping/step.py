"""One communication step: attempting it, rolling it back, retrying it and accepting it."""

from __future__ import annotations

import numpy as np

from cobond.coupling.control import LOCAL_SHARE
from cobond.coupling.parts import Vector
from cobond.coupling.setup.startup import Context
from cobond.coupling.setup.wiring import slots_of
from cobond.coupling.state import Stateful
from cobond.coupling.stepping.executor import Executor
from cobond.coupling.stepping.members import Members
from cobond.coupling.stepping.scheme_choice import SchemeChoice
from cobond.coupling.stepping.step_outcome import INTERRUPTED, SMOOTH, StepOutcome, StepRejected
from cobond.engine.memory import FAILED, OFF, ON, Buffer, Register
from cobond.errors import SimulationError

R = Register

_LOOSEST_RESIDUAL, _TIGHTEST_RESIDUAL = 1e-6, 1e-12
"""Between these, an iteration has to reach a thousandth of the tolerance."""
_REDUCTION = 1e-3
"""The first residual is the prediction error. Far below it, iterating gains nothing."""
_RESIDUAL_SHARE, _CONTROLLED_REDUCTION = 0.1 * LOCAL_SHARE, 0.01
"""Under the built-in control the engine stops sooner: at a tenth of the local tolerance, and where
the residual no longer disturbs a cubic's prediction, which amplifies it fifteenfold."""
_MAX_STEP_RATIO = 30
"""How many times longer than the last step the next may be, and still extrapolate the history."""


class CommunicationStep(Stateful):
    """Drivers call `attempt` and `accept`. A scheme sees it as the `Step` of `parts`."""

    state_fields = ("unconverged", "_last_retried")

    def __init__(
        self, context: Context, executor: Executor, members: Members, choice: SchemeChoice
    ) -> None:
        self._context, self._executor, self._members = context, executor, members
        self._plan, self._memory, self._r = context.plan, context.memory, context.memory.registers
        self._may_reject, self._engine_run = context.may_reject, context.engine.run
        saved = set(context.planner.saved)
        smooth = (
            o for o in context.planner.coupled if o.variable.is_continuous and o.member in saved
        )
        self._coupled = np.array(slots_of(smooth), np.intp)
        self.choice = choice
        tolerance = (context.planner.settings.tolerance or 1.0) * context.refinement.tolerance
        self.tolerance = max(min(_LOOSEST_RESIDUAL, 1e-3 * tolerance), _TIGHTEST_RESIDUAL)
        self._r[R.RESIDUAL], self._r[R.REDUCTION] = self.tolerance, _REDUCTION
        if context.planner.controls_step:
            self._r[R.RESIDUAL] = max(_RESIDUAL_SHARE * tolerance, _TIGHTEST_RESIDUAL)
            self._r[R.REDUCTION] = _CONTROLLED_REDUCTION
        self._repeats_all, self._converges = context.planner.repeats_all, context.planner.converges
        self._pausing = [m for m in context.planner.pausing if m in saved]
        self.unconverged = 0
        """How many steps had to stand although their iteration did not converge."""
        self._last_retried = -1.0
        """The number of the last step that had to be shortened."""
        self.is_pending = False
        """The members have left the last accepted point."""
        self._all_stepped, self._swept = True, SMOOTH

    @property
    def can_batch(self) -> bool:
        return not self.is_pending and (self._converges or not self.choice.scheme.iterates)

    def _arm_iteration(self) -> bool:
        """Whether the engine is to iterate the next attempt."""
        is_armed = self._converges and self.choice.scheme.iterates
        self._r[R.ITERATION] = float(ON if is_armed else OFF)
        return is_armed

    def attempt(self, end: float, step: float) -> StepOutcome:
        """Try a step, which may come to end sooner than asked."""
        self._r[R.END], self._r[R.STEP], self._swept = end, step, SMOOTH
        try:
            if self._arm_iteration():
                self.sweep()
            if self._r[R.ITERATION] != ON:
                self._attempt_by_scheme()
        except StepRejected as rejection:
            return self._retry(rejection)
        return self._swept

    def _attempt_by_scheme(self) -> None:
        """For a step that the engine does not iterate, or has not finished iterating."""
        # Where a shorter step can be tried, that is cheaper than another method.
        is_hopeless = self._r[R.ITERATION] == FAILED and self._may_reject
        self._r[R.ITERATION] = float(OFF)
        if (is_hopeless or not self.choice.scheme.attempt(self)) and not self._fall_back():
            raise self._unconverged()

    def attempt_crossing(self, end: float) -> StepOutcome:
        """The shortest step across an event, in which members handle their events by themselves."""
        r = self._r
        r[R.END], r[R.STEP], r[R.ITERATION] = end, end - r[R.TIME], float(OFF)
        return self._sweep(may_reject=False)._replace(interrupts=True, has_jumped=True)

    def accept(self) -> StepOutcome:
        self.is_pending = False
        return self._executor.run(self._plan.commit)

    def run_batch(self, count: int) -> StepOutcome:
        """Take up to so many steps inside the engine. The last may be left pending."""
        (first, last), attempted = self._plan.batch, self._plan.attempt.last
        is_armed, index = self._arm_iteration(), self._engine_run(first, last, count)
        while 0 <= index < attempted and index != first:
            self.is_pending = True
            try:
                self._swept = self._executor.resume(index, attempted, self._may_reject)
                if is_armed and self._r[R.ITERATION] != ON:
                    self._attempt_by_scheme()
                    return self._swept
            except StepRejected as rejection:
                return self._retry(rejection)
            if self._swept.interrupts:
                return self._swept
            index = self._engine_run(attempted, last, 1)
        # Between the attempt and the commit lies the check of the error.
        self.is_pending = attempted <= index < self._plan.commit.first
        return SMOOTH if self.is_pending or index == first else self._executor.resume(index, last)

    def outreaches_history(self, step: float) -> bool:
        """A polynomial through points that all but coincide is made of their rounding errors."""
        r = self._r
        # Steps that close in on an event get ever shorter, and only the history can reach it.
        is_closing_in = r[R.STEPS] == self._last_retried
        return bool(r[R.POINTS] > 1 and step > _MAX_STEP_RATIO * r[R.AGE1] and not is_closing_in)

    def _fall_back(self) -> bool:
        """Take a step that did not converge explicitly, if `auto` allows. It is then judged."""
        if not self.choice.may_fall_back:
            return False
        self.choice.note_failure()
        self.unconverged += not self._may_reject or self._context.planner.settings.step is not None
        if self._repeats_all:
            self.sweep()
        return True

    def _unconverged(self) -> StepRejected:
        time, step = self._r[R.TIME], self._r[R.STEP]
        if step < self._context.timing.resolution or not self._may_reject:
            raise SimulationError(
                f"The {self.choice.scheme.name} scheme does not converge at t = {time:.9g} s, even "
                f"with a step of {step:.3g} s. Check that the algebraic loops have a solution."
            )
        return StepRejected(time + step / 4, all_stepped=True)

    def _retry(self, rejection: StepRejected) -> StepOutcome:
        self._r[R.REJECTED] += 1
        self._last_retried, self._all_stepped = self._r[R.STEPS] + 1, rejection.all_stepped
        if rejection.crosses_event:
            return self.attempt_crossing(rejection.end)
        return INTERRUPTED.then(self.attempt(rejection.end, rejection.end - self._r[R.TIME]))

    def _roll_back(self) -> None:
        # A state saved in Step Mode is safest restored in Step Mode.
        for member in self._pausing if self._all_stepped else ():
            self._members.finish_event(member, is_kept=False)
        self._all_stepped = True
        self._members.forget_ticks(self._context.planner.saved)
        if self._repeats_all:
            self._members.termination = None
        self._executor.run(self._plan.restore)

    def _sweep(self, may_reject: bool) -> StepOutcome:
        if self.is_pending:
            self._roll_back()
            return self._executor.run(self._plan.attempt, may_reject)
        self.is_pending = True
        return self._executor.run(self._plan.saved_attempt, may_reject)

    def _keep(self, outcome: StepOutcome) -> None:
        """A sweep undoes the one before, but for its wish to interrupt."""
        if self._swept is SMOOTH:
            self._swept = outcome
        else:
            self._swept = (INTERRUPTED if self._repeats_all else self._swept).then(outcome)

    # The `Step` protocol.

    def sweep(self) -> None:
        self._keep(self._sweep(self._may_reject))

    def repeat(self, guess: Vector) -> None:
        self._roll_back()
        self._memory.buffers[Buffer.VALUE, self._coupled] = guess
        outcome = self._executor.run(self._plan.iterate, self._may_reject)
        self._keep(outcome.then(self._executor.run(self._plan.estimate, self._may_reject)))

    def coupled(self) -> Vector:
        return np.asarray(self._memory.buffers[Buffer.VALUE, self._coupled])

    def predicted(self) -> Vector:
        r = self._r
        degree = r[R.DEGREE] + r[R.EXTRA_DEGREE]
        return np.array(self._memory.polynomials(self._coupled.tolist(), r[R.STEP], degree))

    def scales(self) -> Vector:
        scales = self._memory.scales(self._coupled)
        return np.where(scales > 0, scales, 1.0)
