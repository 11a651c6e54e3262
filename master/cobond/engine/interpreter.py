"""Runs a plan through FMPy's own calls. It needs no compiler, and is the kernel's oracle."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

from cobond.engine import plan as ops
from cobond.engine.decisions import JUMP, Decisions
from cobond.engine.memory import Buffer, Memory, Register, Report
from cobond.engine.watching import Watching
from cobond.importer.instances.base import DISCARD, INTEGER_LIMIT, CallFailed, Instance
from cobond.importer.times import ending_at


def _whole(kind: str, value: float) -> int | None:
    """The nearest integer, or None if the type cannot hold it."""
    bits = int(kind.lstrip("UInt"))
    lowest = 0 if kind.startswith("U") else -(1 << bits - 1)
    fits = math.isfinite(value) and lowest <= round(value) < lowest + (1 << bits)
    fits = fits and abs(value) < INTEGER_LIMIT
    return round(value) if fits else None


class Interpreter(Decisions, Watching):
    def __init__(self, plan: ops.Plan, memory: Memory) -> None:
        super().__init__(plan, memory)
        self.instances: Sequence[Instance] = ()
        self._operations = plan.operations

    @cached_property
    def _steps(self) -> list[tuple[Callable[[Any], int | None], Any]]:
        return [(getattr(self, type(op).__name__), op) for op in self._operations]

    def callback(self, member: int, references: ops.Indices, slots: ops.Indices) -> Any:
        """The C function that sets a member's inputs during a step, where there is one."""
        return None

    def attach(self, instances: Sequence[Instance]) -> None:
        self.instances = instances

    def run(self, first: int, last: int, repeats: int) -> int:
        for _ in range(repeats):
            index = first
            while index < last:
                result = self.execute(index)
                if result and result != JUMP:
                    return int(self.r[Register.CALL])
                index = self._steps[index][1].target if result else index + 1
        self.r[Register.CALL] = -1.0
        return -1

    def execute(self, index: int) -> int | None:
        method, op = self._steps[index]
        self.r[Register.CALL] = float(index)
        try:
            return method(op)
        except CallFailed as failure:
            self.memory.reports[ops.member_of(op), Report.STATUS] = failure.status
            return True

    def Get(self, op: ops.Get) -> bool:
        values = self.instances[op.member].get(ops.TYPES[op.type], op.references, len(op.slots))
        for slot, value in zip(op.slots, values, strict=True):
            if isinstance(value, int) and abs(value) >= INTEGER_LIMIT:
                return True
            self.p[op.buffer][slot] = float(value)
        return False

    def Set(self, op: ops.Set) -> bool:
        kind, values = ops.TYPES[op.type], [self.p[op.buffer][slot] for slot in op.slots]
        if kind == "Boolean":
            values = [value != 0 for value in values]
        elif "Int" in kind:
            values = [_whole(kind, value) for value in values]
            if None in values:
                return True
        self.instances[op.member].set(kind, op.references, values)
        return False

    def SetSlopes(self, op: ops.SetSlopes) -> None:
        c1, c2, c3 = self.p[Buffer.CURVE1 : Buffer.CURVE3 + 1]
        orders = len(op.references) // len(op.slots)
        values = [slope for j in op.slots for slope in (c1[j], 2 * c2[j], 6 * c3[j])[:orders]]
        if op.as_parameters:
            self.instances[op.member].set("Float64", op.references, values)
        else:
            self.instances[op.member].set_input_derivatives(op.references, op.orders, values)

    def DoStep(self, op: ops.DoStep) -> bool:
        r, instance, report = self.r, self.instances[op.member], self.memory.reports[op.member]
        time, step = op.span(r[Register.TIME], r[Register.STEP])
        end, event = time + step, float(report[Report.NEXT_EVENT])
        is_short = end < event <= min(end + r[Register.EPSILON], r[Register.STOP_TIME])
        if op.part == ops.TO_EVENT and is_short:
            time, step = ending_at(event, time, step, instance.is_rigid, math.inf)
        report[Report.DO_STEPS] += 1
        result = instance.do_step(time, step, is_continued=op.part == ops.LAST_PART)
        is_due = report[Report.NEXT_EVENT] <= time + step + self.r[Register.EPSILON]
        is_expected = bool(result.event and op.expects_events and is_due)
        if result == (False, is_expected, False, time + step):
            return False
        report[Report.STATUS : Report.REACHED + 1] = (DISCARD * result.discarded, *result[1:])
        return True

    def Save(self, op: ops.Save) -> None:
        self.instances[op.member].save()

    def Restore(self, op: ops.Restore) -> None:
        self.instances[op.member].restore()

    def EnterEventMode(self, op: ops.EnterEventMode) -> None:
        self.instances[op.member].enter_event_mode()

    def LeaveEventMode(self, op: ops.LeaveEventMode) -> bool:
        report = self.memory.reports[op.member]
        update = self.instances[op.member].update_discrete_states()
        is_new = update.next_time != report[Report.NEXT_EVENT]
        was_due = report[Report.NEXT_EVENT] <= self.r[Register.TIME] + self.r[Register.EPSILON]
        report[Report.NEXT_EVENT] = update.next_time
        report[Report.EVENT] = update.again or update.changed or (was_due and is_new)
        report[Report.TERMINATE] = update.terminate
        if update.again or update.terminate or update.changed or is_new:
            return True
        self.instances[op.member].enter_step_mode()
        return False

    def UpdateStates(self, op: ops.UpdateStates) -> bool:
        report = self.memory.reports[op.member]
        update = self.instances[op.member].update_discrete_states()
        is_ahead = update.next_time > self.r[Register.TIME] + self.r[Register.EPSILON]
        report[Report.NEXT_EVENT] = update.next_time if is_ahead else math.inf
        report[Report.EVENT], report[Report.TERMINATE] = update.again, update.terminate
        return update.terminate

    def EnterStepMode(self, op: ops.EnterStepMode) -> None:
        self.instances[op.member].enter_step_mode()

    def CorrectOutputs(self, op: ops.CorrectOutputs) -> None:
        value = self.p[Buffer.VALUE]
        seed = [value[j] - self.p[Buffer.TAKEN][j] for j in op.inputs]
        changes = self.instances[op.member].directional_derivative(
            op.output_references, op.input_references, seed, len(op.outputs)
        )
        for j, change in zip(op.outputs, changes, strict=True):
            value[j] = self.p[Buffer.RAW][j] + change
