"""Tries, undoes and accepts steps, and deals with whatever stops the engine on the way."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from cobond.coupling import faults
from cobond.coupling.parts import Vector
from cobond.coupling.setup.planner import Planner
from cobond.coupling.setup.wiring import slots_of
from cobond.coupling.stepping.loops import LoopSolver, Unsolved
from cobond.coupling.stepping.step_results import Arrivals, Cut
from cobond.coupling.stepping.strings import Relays
from cobond.coupling.stepping.threads import ThreadPool
from cobond.coupling.timing import Timing
from cobond.engine import plan as ops
from cobond.engine.interpreter import Interpreter
from cobond.engine.memory import Buffer, Memory, Register, Report
from cobond.engine.rows import RowBuffer
from cobond.errors import SimulationError
from cobond.importer.instances.base import DISCARD, OK, CallFailed, Instance, Logger, as_signal
from cobond.system.sources import Formula

R, P = Register, Buffer


class Stepper:
    """It is the `Step` that a scheme sees."""

    def __init__(
        self,
        planner: Planner,
        plan: ops.Plan,
        memory: Memory,
        engine: Interpreter,
        rows: RowBuffer,
        timing: Timing,
        logger: Logger,
    ) -> None:
        self.wiring, self.plan, self.memory, self.rows = planner.wiring, plan, memory, rows
        self.planner, self.timing = planner, timing
        self.instances: Sequence[Instance] = engine.instances
        self._engine = engine  # The kernel's pointers are good only while it lives.
        self.engine_run, self._r = engine.run, memory.registers
        self.arrivals = Arrivals(planner, memory, self.instances, timing)
        self.relays = Relays(self.wiring, self.instances, self.arrivals)
        self.threads = ThreadPool(engine.run, self.instances, logger, planner.settings.threads)
        self.loops = [LoopSolver(loop.slots, self.wiring.continuous, memory) for loop in plan.loops]
        smooth = (output for output in planner.coupled if output.variable.is_continuous)
        self._coupled = np.array(slots_of(smooth), np.intp)
        self.is_dirty = False
        """The members have left the last accepted point."""
        self._has_paused = True

    def run(self, program: ops.Program) -> None:
        self.resume(self.engine_run(program.first, program.last, 1), program.last)

    def resume(self, index: int, last: int) -> None:
        """Finish a program that stopped at `index`, if it did."""
        while index >= 0:
            index = self.engine_run(self._handle(index), last, 1)

    def sweep(self) -> None:
        if self.is_dirty:
            self.undo()
            first, last = self.plan.attempt
        else:
            first, last = self.plan.saved_attempt
        self.is_dirty = True
        index = self.engine_run(first, last, 1)
        if index >= 0:
            self.resume(index, last)

    def repeat(self, guess: Vector) -> None:
        self.undo()
        self.is_dirty = True
        self.memory.buffers[P.VALUE, self._coupled] = guess
        self.run(self.plan.iterate)

    def coupled(self) -> Vector:
        return np.asarray(self.memory.buffers[P.VALUE, self._coupled])

    def predicted(self) -> Vector:
        r = self._r
        step = r[R.STEP]
        second = step * (step + r[R.AGE1])
        spans = np.array([1.0, step, second, second * (step + r[R.AGE2])])
        terms = int(r[R.DEGREE]) + 1
        prediction: Vector = (
            spans[:terms] @ self.memory.buffers[P.HISTORY0 :][:terms, self._coupled]
        )
        return prediction

    def scales(self) -> Vector:
        scales = self.memory.scales(self._coupled)
        return np.where(scales > 0, scales, 1.0)

    def culprit(self) -> int:
        """The slot of the signal that missed its prediction most."""
        misses = self.memory.buffers[P.MISS, : self.wiring.signals]
        return int(misses.argmax()) if len(misses) else 0

    def accept(self) -> None:
        self.is_dirty = False
        first, last = self.plan.commit
        index = self.engine_run(first, last, 1)
        if index >= 0:
            self.resume(index, last)

    def undo(self) -> None:
        # A state saved in Step Mode is safest restored in Step Mode.
        for member in self.planner.pausing if self._has_paused else ():
            self.arrivals.finish_event(member, is_real=False)
        self._has_paused, self.is_dirty = True, False
        self.arrivals.forget()
        self.run(self.plan.restore)

    def restart(self) -> None:
        """Begin the history again, from VALUE, and rewrite a row that falls on this instant."""
        buffers, r, signals = self.memory.buffers, self._r, self.wiring.signals
        values = buffers[P.VALUE, :signals]
        if not np.isfinite(values).all():
            raise self._not_finite()
        buffers[P.HISTORY0, :signals] = buffers[P.PREVIOUS, :signals] = values
        np.minimum(buffers[P.LOW, :signals], values, out=buffers[P.LOW, :signals])
        np.maximum(buffers[P.HIGH, :signals], values, out=buffers[P.HIGH, :signals])
        self.memory.forget_history()
        r[R.RESTART] = r[R.TIME]
        self.rows.retract(r[R.TIME] - 4 * self.timing.instant)
        self.run(self.plan.rows)

    def _handle(self, index: int) -> int:
        """Do what an operation stopped for, and return the index at which to go on."""
        op = self.plan.operations[index]
        self._r[R.CALL] = -1.0
        match op:
            case ops.Fork(stage):
                self.threads.step(stage, self.plan.stages[stage], self.resume)
                return self.plan.stages[stage][-1][1].last
            case ops.Solve(loop):
                self._solve(loop)
            case ops.Rows():
                self.rows.flush()
                return index
            case ops.Condition():
                self._stop_at_condition(op)
            case ops.Relay():
                self.relays.pass_on(
                    is_initial=self.plan.start.first <= index < self.plan.start.last
                )
            case ops.Watch():
                self.arrivals.needs_attention = True
            case ops.Estimate() | ops.Track():
                raise self._retreat(self._not_finite())
            case ops.Source(source, slot) | ops.SourceCurve(source, slot):
                raise SimulationError(
                    f"{self.wiring.labels[slot]}: {self.plan.sources[source].text!r} has no finite "
                    f"value at or just before t = {self._r[R.END]:.9g} s. Correct the formula."
                )
            case _:
                self._handle_member(op)
                if isinstance(op, ops.DoStep) and op.part == ops.FIRST_PART:
                    # It has been brought to the end of the whole step.
                    index += 1
                    while not isinstance(self.plan.operations[index], ops.DoStep):
                        index += 1
        return index + 1

    def _handle_member(self, op: ops.Operation) -> None:
        member = ops.member_of(op)
        assert member is not None
        instance, report = self.instances[member], self.memory.reports[member]
        status, report[Report.STATUS] = int(report[Report.STATUS]), OK
        if status > DISCARD or (status and not isinstance(op, ops.DoStep)):
            raise CallFailed(instance, faults.call_name(op, instance.fmu.fmi), status)
        try:
            match op:
                case ops.DoStep():
                    self.arrivals.after_step(member, status == DISCARD)
                case ops.Alarm(_, slot):
                    self.arrivals.after_hidden_event(member, self.memory.buffers[P.VALUE, slot])
                case ops.LeaveEventMode():
                    self.arrivals.after_update(member)
                case ops.Get(_, kind, _, references, slots):
                    values = instance.get(ops.TYPES[kind], references, len(slots))
                    for slot, value in zip(slots, values, strict=True):
                        as_signal(self.wiring.labels[slot], value)
                case ops.Set(_, kind, buffer, _, slots):
                    given = (
                        f"{self.wiring.labels[j]} = {self.memory.buffers[buffer, j]:g}"
                        for j in slots
                    )
                    raise SimulationError(
                        f"One of {', '.join(given)} does not fit its type, {ops.TYPES[kind]}, at "
                        f"t = {self._r[R.TIME]:.9g} s, or is beyond the 2^53 that a signal carries "
                        "exactly. Limit or scale the signal that feeds it."
                    )
        except Cut:
            self._has_paused = False
            raise

    def _retreat(self, fault: SimulationError) -> Exception:
        """A long step on predicted inputs can fail where a shorter one would not."""
        if self.arrivals.may_cut and self.is_dirty and self._r[R.STEP] > self.timing.resolution:
            return Cut(self._r[R.TIME] + self._r[R.STEP] / 2)
        return fault

    def _not_finite(self) -> SimulationError:
        buffers, signals = self.memory.buffers, self.wiring.signals
        values = buffers[P.VALUE, :signals]
        with np.errstate(all="ignore"):
            bad = np.flatnonzero(~np.isfinite(values - buffers[P.HISTORY0, :signals])).tolist()
        # Those that merely pass a bad input on are not where it began.
        passing = {
            slot
            for output in self.wiring.all_outputs()
            if any(j in bad for input in self.wiring.needs(output) for j in slots_of(input.origins))
            for slot in output.slots
        }
        slot = min(bad, key=lambda j: j in passing or j in self.wiring.echoes)
        return faults.not_finite(self.wiring.labels[slot], values[slot], self._r[R.END])

    def _solve(self, loop: int) -> None:
        try:
            self.loops[loop].solve(lambda: self.run(self.plan.loops[loop].evaluate))
        except Unsolved as fault:
            raise self._retreat(
                faults.unsolved(fault, self.wiring.labels, self._r[R.END])
            ) from None

    def _stop_at_condition(self, op: ops.Condition) -> None:
        """Find when, in the last step, `stop_when` became true, and end the rows there."""
        r, formula = self._r, self.plan.sources[op.source]
        assert isinstance(formula, Formula)

        def is_met(time: float) -> bool:
            return math.fabs(formula(time, self.memory.between(op.slots, op.continuous, time))) > 0

        before, after = next(
            ends for ends in pairwise(self.memory.looks(ops.LOOKS)) if is_met(ends[1])
        )
        while after - before > self.timing.snap:
            middle = (before + after) / 2
            before, after = (before, middle) if is_met(middle) else (middle, after)
        r[R.ROWS_UNTIL] = min(r[R.ROWS_UNTIL], after)
        self.arrivals.end(after, f"{formula.text} became true at t = {after:.9g} s.")
