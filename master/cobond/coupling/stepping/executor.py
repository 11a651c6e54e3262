"""Runs the plan's programs, and does in Python whatever an operation stops the engine for."""

from __future__ import annotations

import math
from itertools import pairwise

import numpy as np

from cobond.coupling import faults
from cobond.coupling.setup.startup import Context
from cobond.coupling.setup.wiring import slots_of
from cobond.coupling.stepping.event_location import EventLocator
from cobond.coupling.stepping.loops import LoopSolver, Unsolved
from cobond.coupling.stepping.members import Members
from cobond.coupling.stepping.step_outcome import INTERRUPTED, SMOOTH, StepOutcome, StepRejected
from cobond.coupling.stepping.strings import pass_strings
from cobond.coupling.stepping.threads import ThreadPool
from cobond.engine import plan as ops
from cobond.engine.memory import OFF, ON, Buffer, Register, Report
from cobond.errors import SimulationError
from cobond.importer.instances.base import DISCARD, OK, CallFailed, as_signal
from cobond.system.sources import Formula

R = Register

_CHANGES = (ops.Set, ops.EnterEventMode, ops.LeaveEventMode, ops.UpdateStates, ops.EnterStepMode)


class Executor:
    """With `may_reject`, a program is a step that can be tried again, and may be rejected."""

    def __init__(
        self, context: Context, members: Members, locator: EventLocator, threads: ThreadPool
    ) -> None:
        self._context, self._plan, self._memory = context, context.plan, context.memory
        self._members, self._locator, self._threads = members, locator, threads
        self._engine_run, self._r = context.engine.run, context.memory.registers
        self._wiring, self._labels = context.wiring, context.wiring.labels
        self.loops = [
            LoopSolver(loop, self._wiring.continuous, self._memory) for loop in self._plan.loops
        ]

    def run(self, program: ops.Program, may_reject: bool = False) -> StepOutcome:
        first, last = program
        index = self._run_on(first, last)
        return SMOOTH if index < 0 else self.resume(index, last, may_reject)

    def resume(self, index: int, last: int, may_reject: bool = False) -> StepOutcome:
        """Finish a program that stopped at `index`, if it did."""
        outcome = SMOOTH
        while index >= 0:
            self._r[R.CALL] = -1.0
            outcome = outcome.then(self._handle(index, may_reject))
            if outcome.interrupts and self._r[R.ITERATION] == ON:
                # The engine would repeat the sweep without undoing what Python has noted of it.
                self._r[R.ITERATION] = float(OFF)
            index = self._run_on(self._after(index), last)
        return outcome

    def _run_on(self, first: int, last: int) -> int:
        """Run these operations, without changing a member that has asked to end the run."""
        # A loop sets and reads all its members inside the engine, and so needs their modes.
        if self._members.termination and not self.loops:
            for index in range(first, last):
                op = self._plan.operations[index]
                if hasattr(op, "target"):  # It may jump.
                    break
                if isinstance(op, _CHANGES) and self._members.has_ended(op.member):
                    if (stopped := self._engine_run(first, index, 1)) >= 0:
                        return stopped
                    first = index + 1
        return self._engine_run(first, last, 1)

    def restart_history(self) -> StepOutcome:
        """Begin the history again from the present values, and rewrite a row at this instant."""
        return self.run(self._plan.restart)

    def _after(self, index: int) -> int:
        """Where to go on, once the operation at `index` has been handled."""
        operations = self._plan.operations
        match operations[index]:
            case ops.Fork(stage):
                return self._plan.stages[stage][-1][1].last
            case ops.Rows():
                return index
            case ops.UpdateStates():
                return self._plan.batch.last
            case ops.DoStep(_, ops.FIRST_PART):
                # The member has been brought to the end of the whole step.
                index += 1
                while not isinstance(operations[index], ops.DoStep):
                    index += 1
        return index + 1

    def _handle(self, index: int, may_reject: bool) -> StepOutcome:
        outcome, op = SMOOTH, self._plan.operations[index]
        match op:
            case ops.Fork(stage):
                for stopped, last in self._threads.run_stage(stage, self._plan.stages[stage]):
                    outcome = outcome.then(self.resume(stopped, last, may_reject))
            case ops.Solve(loop):
                self._solve(loop, may_reject)
            case ops.Rows():
                self._context.rows.flush()
            case ops.Condition():
                self._stop_at_condition(op)
                return INTERRUPTED
            case ops.Watch():
                self._context.watcher.locate_breaches()
            case ops.PassStrings():
                is_initial = self._plan.start.first <= index < self._plan.start.last
                pass_strings(self._context, self._members, is_initial)
                is_eventful = self._members.termination or self._members.has_unseen_ticks
                return INTERRUPTED if is_eventful else SMOOTH
            case ops.Lookup(buffer, slots=(slot,)):
                # During initialisation, an output may not have its value yet.
                if index >= self._plan.start.last:
                    raise faults.no_item(
                        self._labels[slot], self._memory.buffers[buffer, slot], self._r[R.TIME]
                    )
            case ops.TrackErrors():
                return INTERRUPTED
            case ops.Converge():
                pass
            case ops.RepeatEvent(members=members):
                names = ", ".join(self._wiring.roles[member].name for member in members)
                raise faults.chatter(names, self._r[R.TIME])
            case ops.RestartHistory():
                raise self._not_finite()
            case ops.Estimate() | ops.TrackChanges():
                raise self._rejection_or(self._not_finite(), may_reject)
            case ops.Source(source, slot) | ops.SourceCurve(source, slot):
                raise SimulationError(
                    f"{self._labels[slot]}: {self._plan.sources[source].text!r} has no finite "
                    f"value at or just before t = {self._r[R.END]:.9g} s. Correct the formula."
                )
            case _:
                return self._handle_call(op, may_reject)
        return outcome

    def _handle_call(self, op: ops.Operation, may_reject: bool) -> StepOutcome:
        member, buffers = ops.member_of(op), self._memory.buffers
        assert member is not None
        instance, report = self._context.instances[member], self._memory.reports[member]
        status, report[Report.STATUS] = int(report[Report.STATUS]), OK
        if status > DISCARD or (status and not isinstance(op, ops.DoStep)):
            raise CallFailed(instance, faults.call_name(op, instance.fmu.fmi), status)
        match op:
            case ops.DoStep():
                return self._locator.after_step(member, status == DISCARD, may_reject)
            case ops.CheckEventTime(_, slot):
                return self._locator.land_on(member, float(buffers[Buffer.VALUE, slot]), may_reject)
            case ops.UpdateStates():
                self._members.note_termination(member)
                self.run(self._plan.settle)  # The last row shows what the update has changed.
                return INTERRUPTED.then(self.restart_history())
            case ops.LeaveEventMode() if report[Report.TERMINATE]:
                self._members.note_termination(member)
                return INTERRUPTED
            case ops.LeaveEventMode():
                # A routine visit to Event Mode turned out to be an event, or announced one.
                self._members.finish_event(member)
                return StepOutcome(True, instance.name if report[Report.EVENT] else None)
            case ops.Get(_, kind, _, references, slots):
                values = instance.get(ops.TYPES[kind], references, len(slots))
                for slot, value in zip(slots, values, strict=True):
                    as_signal(self._labels[slot], value)
            case ops.Set(_, kind, buffer, _, slots):
                given = ", ".join(f"{self._labels[j]} = {buffers[buffer, j]:g}" for j in slots)
                raise SimulationError(
                    f"One of {given} does not fit its type, {ops.TYPES[kind]}, at "
                    f"t = {self._r[R.TIME]:.9g} s, or is beyond the 2^53 that a signal carries "
                    "exactly. Limit or scale the signal that feeds it."
                )
        return SMOOTH

    def _rejection_or(self, fault: SimulationError, may_reject: bool) -> Exception:
        """A long step on predicted inputs can fail where a shorter one would not."""
        time, step = self._r[R.TIME], self._r[R.STEP]
        if may_reject and step > self._context.timing.resolution:
            return StepRejected(time + step / 2, all_stepped=True)
        return fault

    def _not_finite(self) -> SimulationError:
        wiring = self._wiring
        values, before = self._memory.buffers[[Buffer.VALUE, Buffer.HISTORY0], : wiring.signals]
        with np.errstate(all="ignore"):
            bad = np.flatnonzero(~np.isfinite(values - before)).tolist()
        # Outputs that merely pass a bad input on are not where it began.
        passing = {
            slot
            for output in wiring.all_outputs()
            if any(j in bad for input in wiring.needs(output) for j in slots_of(input.origins))
            for slot in output.slots
        }
        slot = min(bad, key=lambda j: j in passing or j in wiring.recorded_inputs)
        member = wiring.roles[wiring.owner(slot)].name
        return faults.NotFinite(member, self._labels[slot], values[slot], self._r[R.END])

    def _solve(self, loop: int, may_reject: bool) -> None:
        try:
            self.loops[loop].solve(self.run)
        except Unsolved as unsolved:
            residuals = zip(unsolved.slots, unsolved.residual, strict=True)
            fault = faults.unsolved({self._labels[j]: r for j, r in residuals}, self._r[R.END])
            raise self._rejection_or(fault, may_reject) from None

    def _stop_at_condition(self, op: ops.Condition) -> None:
        """Find when, in the last step, `stop_when` became true, and end the rows there."""
        r, memory, formula = self._r, self._memory, self._plan.sources[op.source]
        assert isinstance(formula, Formula)

        def is_met(time: float) -> bool:
            return math.fabs(formula(time, memory.between(op.slots, op.continuous, time))) > 0

        spans = pairwise(memory.sample_times(ops.CONDITION_SAMPLES))
        before, after = next(ends for ends in spans if is_met(ends[1]))
        while after - before > self._context.timing.epsilon:
            middle = (before + after) / 2
            before, after = (before, middle) if is_met(middle) else (middle, after)
        r[R.ROWS_UNTIL] = r[R.BATCH_UNTIL] = min(r[R.ROWS_UNTIL], after)
        self._members.terminate(after, f"{formula.text} became true at t = {after:.9g} s.")
