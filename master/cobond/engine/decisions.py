"""The operations that size, judge, iterate and log the steps, in Python.

`native/kernel_control.h` and `native/kernel_iteration.h` mirror them line by line.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod

from cobond.engine import plan as ops
from cobond.engine import step_control
from cobond.engine.high_degree import HighDegree
from cobond.engine.memory import FAILED, KEPT_STEPS, ON, TINY_SCALE, Buffer, Register, Report
from cobond.engine.quasi_newton import PRECISION, STALLED, QuasiNewton

R, P = Register, Buffer

GO, STOP, JUMP = range(3)
"""What an operation returns. None and False are GO too, and True is STOP."""


class Decisions(HighDegree, ABC):
    @abstractmethod
    def run(self, first: int, last: int, repeats: int) -> int:
        """The index of the operation that stopped, or -1 after all the repeats."""

    def NextGridStep(self, op: ops.NextGridStep) -> None:
        r = self.r
        r[R.GRID] += 1
        r[R.END] = r[R.START] + r[R.GRID] * r[R.STEP]

    def NextBatchStep(self, op: ops.NextBatchStep) -> bool:
        r = self.r
        if r[R.TIME] + 2 * r[R.NEXT_STEP] >= r[R.BATCH_UNTIL]:
            return True
        r[R.END] = r[R.TIME] + r[R.NEXT_STEP]
        r[R.STEP] = r[R.END] - r[R.TIME]
        return False

    def next_limit(self, members: ops.Indices, until: float) -> float:
        """The earliest time event of these members, or `until` if that comes no later."""
        reports = self.memory.reports
        limit = float(min((reports[m, Report.NEXT_EVENT] for m in members), default=math.inf))
        return until if limit > until - self.r[R.EPSILON] else limit

    def NextControlledStep(self, op: ops.NextControlledStep) -> bool:
        r = self.r
        limit = self.next_limit(op.members, r[R.BATCH_UNTIL])
        if r[R.TIME] >= limit - r[R.EPSILON]:
            return True
        r[R.END] = step_control.next_end(r, limit)
        r[R.STEP] = r[R.END] - r[R.TIME]
        return False

    def CheckBand(self, op: ops.CheckBand) -> bool:
        r = self.r
        error = r[R.ERROR0 + int(r[R.DEGREE])]
        if op.compares and min(r[R.ERROR0 : R.ERROR3 + 1]) < error:
            return True
        return not (
            r[R.LEAST_ERROR] <= error <= r[R.MOST_ERROR]
            and r[R.LEAST_SPREAD] <= r[R.SPREAD] <= r[R.MOST_SPREAD]
        )

    def ControlStep(self, op: ops.ControlStep) -> int:
        r = self.r
        ratio, row_ratio = step_control.ratios(r, op.full_points)
        has_passed = step_control.passes(r, ratio, row_ratio)
        rough_steps = r[R.ROUGH_STEPS] + step_control.is_rough(r, ratio)
        is_routine = r[R.STEP] > r[R.LEAST_RETRY] and r[R.RETRIES] < step_control.MAX_RETRIES
        if rough_steps >= r[R.ROUGH_LIMIT] or not (has_passed or is_routine):
            return STOP
        r[R.ROUGH_STEPS] = rough_steps
        step_control.resize(r, ratio, row_ratio, has_passed, op.full_points)
        if op.chooses_degree and (has_passed or r[R.POINTS] == 4):
            r[R.DEGREE] = step_control.best_degree(r)
            step_control.choose_extra_degree(r)
        r[R.REJECTED] += not has_passed
        r[R.RETRIES] = 0.0 if has_passed else r[R.RETRIES] + 1
        return GO if has_passed else JUMP

    def RestartStep(self, op: ops.RestartStep) -> None:
        step_control.restart(self.r)

    def TrackErrors(self, op: ops.TrackErrors) -> bool:
        r, used = self.r, int(self.r[R.DEGREE])
        for degree in range(4):
            r[R.WORST0 + degree] = max(r[R.WORST0 + degree], r[R.ERROR0 + degree])
        lower = r[R.ERROR0 : R.ERROR0 + used]
        return bool(op.compares) and any(2 * error < r[R.ERROR0 + used] for error in lower)

    def LogStep(self, op: ops.LogStep) -> None:
        r, log = self.r, self.memory.workspace[: 2 * KEPT_STEPS].reshape(-1, 2)
        if r[R.STEPS] >= r[R.LOGGED] * r[R.LOG_STRIDE]:
            log[int(r[R.LOGGED])] = r[R.TIME], r[R.STEP]
            r[R.LOGGED] += 1
        if r[R.LOGGED] == KEPT_STEPS:
            log[: KEPT_STEPS // 2] = log[::2]
            r[R.LOGGED], r[R.LOG_STRIDE] = KEPT_STEPS / 2, 2 * r[R.LOG_STRIDE]

    def Jump(self, op: ops.Jump) -> int:
        return JUMP

    def BeginEvent(self, op: ops.BeginEvent) -> int:
        r, time = self.r, self.r[R.TIME]
        is_due = self.next_limit(op.members, r[R.BATCH_UNTIL]) <= time + r[R.EPSILON]
        # Python has the events that meet something else, or that crowd together like chatter.
        is_alone = time < r[R.BATCH_UNTIL] - r[R.EPSILON] and time - r[R.RESTART] > r[R.UNJUDGED]
        if not (is_due and is_alone):
            return JUMP
        self.memory.log_event()
        r[R.ROUNDS] = 0.0
        return GO

    def RepeatEvent(self, op: ops.RepeatEvent) -> int:
        r, buffers = self.r, self.memory.buffers[:, : op.signals]
        values, before = buffers[P.VALUE], buffers[P.LAST_CHANGE]
        is_moving = not r[R.ROUNDS] or ((values < before) | (values > before)).any()
        before[:] = values
        if not (is_moving or self.memory.reports[op.members, Report.EVENT].any()):
            return GO
        r[R.ROUNDS] += 1
        return JUMP if r[R.ROUNDS] < op.max_rounds else STOP

    def _put(self, slots: ops.Indices, values: list[float]) -> None:
        for j, value in zip(slots, values, strict=True):
            self.p[P.VALUE][j] = value

    def Converge(self, op: ops.Converge) -> int:
        r = self.r
        if r[R.ITERATION] != ON:
            return GO
        solver = QuasiNewton(self.memory.workspace.data, op.workspace, len(op.guessed))
        if op.is_first:
            degree = r[R.DEGREE] + r[R.EXTRA_DEGREE]
            solver.begin(self.memory.polynomials(op.guessed, r[R.STEP], degree))
        result, head = [self.p[P.VALUE][j] for j in op.guessed], solver.head
        startup, residual = self._startup_growth(), 0.0
        for i, j in enumerate(op.guessed):
            if not math.isfinite(gap := abs(result[i] - solver.guess[i])):
                return self._fail(solver)
            scale, allowance = self._scale(j, *startup)
            solver.weights[i] = 1 / gap if gap * (1 / scale) > 1 else 1 / scale
            residual = max(residual, (gap - allowance) * solver.weights[i])
        if op.is_first:
            head[PRECISION] = min(max(r[R.REDUCTION] * residual, ops.FINEST), r[R.RESIDUAL])
        solver.note(residual)
        solver.learn(result)
        # Rounding and the FMUs' own solvers can stall it short of the precision sought.
        if residual <= head[PRECISION] or (head[STALLED] > 2 and residual <= r[R.RESIDUAL]):
            return GO
        if head[STALLED] > len(result) + ops.PATIENCE:
            return self._fail(solver)
        self._put(op.guessed, solver.improve())
        return JUMP

    def _fail(self, solver: QuasiNewton) -> int:
        self.r[R.ITERATION] = float(FAILED)
        solver.forget()
        return STOP

    def Solve(self, op: ops.Solve) -> bool:
        """If an operation within the loop stops, CALL is left on that one."""
        if not op.guessed:
            return True
        p, index, (first, last) = self.p, self.r[R.CALL], op.evaluate
        solver = QuasiNewton(self.memory.workspace.data, op.workspace, len(op.guessed))
        solver.begin([p[P.VALUE][j] for j in op.guessed])
        solver.head[PRECISION], distance = ops.LOOP_PRECISION, 0.0
        while distance <= ops.LOOP_REACH and solver.head[STALLED] <= len(op.guessed) + 1:
            if self.run(first, last, 1) >= 0:
                return True
            result, residual = [p[P.VALUE][j] for j in op.guessed], 0.0
            for i, j in enumerate(op.guessed):
                gap, known = abs(result[i] - solver.guess[i]), max(-p[P.LOW][j], p[P.HIGH][j])
                solver.weights[i] = 1 / max(known, abs(solver.first_guess[i]), TINY_SCALE)
                residual = max(residual, gap * solver.weights[i] if gap < math.inf else math.inf)
            solver.note(residual)
            solver.learn(result)
            if residual <= ops.LOOP_PRECISION:
                return False
            self._put(op.guessed, solver.improve())
            distance = 0.0
            for i, guess in enumerate(solver.guess):
                distance += abs(guess - solver.first_guess[i]) * solver.weights[i]
        self._put(op.guessed, list(solver.first_guess))
        solver.forget()
        self.r[R.CALL] = index
        return True
