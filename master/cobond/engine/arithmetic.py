"""The operations on signals, in Python. The kernel's headers mirror them line by line."""

from __future__ import annotations

import math
from functools import cached_property
from itertools import count
from typing import Any

import numpy as np

from cobond.engine import plan as ops
from cobond.engine.memory import (
    DEVIATIONS,
    LEAST_RANGE,
    ROUNDING,
    TINY_SCALE,
    Buffer,
    Memory,
    Register,
)
from cobond.system.sources import Formula

R, P = Register, Buffer


def _turns(c1: float, c2: float, c3: float, h: float) -> list[float]:
    """The times after 0 at which a cubic can be at its extremes over a step of `h`."""
    discriminant = c2 * c2 - 3 * c3 * c1
    q = -(c2 + math.copysign(math.sqrt(discriminant), c2)) if discriminant > 0 else 0.0
    roots = (c1 / q if q else h, q / (3 * c3) if c3 else h)
    return [h, *(s for s in roots if 0 < s < h)]


class Arithmetic:
    """One method for each operation, under its name. It returns True to stop."""

    def __init__(self, plan: ops.Plan, memory: Memory) -> None:
        self.sources, self.memory = plan.sources, memory
        self.r = memory.registers

    @cached_property
    def p(self) -> list[Any]:
        return [buffer.data for buffer in self.memory.buffers]

    def _set_curve(self, j: int, *coefficients: float) -> None:
        for degree, coefficient in enumerate(coefficients):
            self.p[P.CURVE0 + degree][j] = coefficient
        self.p[P.MEAN][j] = self._mean(j)

    def _mean(self, j: int) -> Any:
        c0, c1, c2, c3 = (buffer[j] for buffer in self.p[P.CURVE0 : P.CURVE3 + 1])
        h = self.r[R.STEP]
        return (c0 + c1 * (h * 0.5)) + (c2 * (h * h * (1 / 3)) + c3 * (h * h * h * 0.25))

    def Linear(self, op: ops.Linear) -> None:
        for n in range(op.buffers):
            source, target, term = self.p[op.source_buffer + n], self.p[op.target_buffer + n], 0
            for i, (slot, end) in enumerate(zip(op.targets, op.ends or count(1), strict=False)):
                total = op.weights[len(op.sources) + i] if n == 0 else 0.0
                for k in range(term, end):
                    total += op.weights[k] * source[op.sources[k]]
                target[slot], term = total, end

    def Copy(self, op: ops.Copy) -> None:
        for j in op.slots:
            self.p[op.target_buffer][j] = self.p[op.source_buffer][j]

    def Lookup(self, op: ops.Lookup) -> bool:
        values, table = self.p[op.buffer], dict(zip(op.weights[::2], op.weights[1::2], strict=True))
        for j in op.slots:
            if op.is_complete and values[j] not in table:
                return True
            values[j] = table.get(values[j], values[j])
        return False

    def Predict(self, op: ops.Predict) -> None:
        degree, a1, a2 = self.r[R.DEGREE], self.r[R.AGE1], self.r[R.AGE2]
        for j in range(op.continuous):
            d0, d1, d2, d3 = (self.p[P.HISTORY0 + n][j] if degree >= n else 0.0 for n in range(4))
            self._set_curve(j, d0, d1 + a1 * (d2 + a2 * d3), d2 + (a1 + a2) * d3, d3)

    def Hold(self, op: ops.Hold) -> None:
        for j in op.slots:
            self._set_curve(j, self.p[P.HISTORY0][j], 0.0, 0.0, 0.0)

    def Interpolate(self, op: ops.Interpolate) -> None:
        r, p = self.r, self.p
        h, a1 = r[R.STEP], r[R.AGE1]
        degree = min(max(r[R.DEGREE], op.least_degree), r[R.POINTS])
        r1, r2 = 1 / h, 1 / (h + a1) if degree >= 2 else 0.0
        r3 = 1 / (h + r[R.AGE2]) if degree >= 3 else 0.0
        for j in op.slots:
            y, d0 = p[P.VALUE][j], p[P.HISTORY0][j]
            e1 = (y - d0) * r1
            e2 = (e1 - p[P.HISTORY1][j]) * r2
            e3 = (e2 - p[P.HISTORY2][j]) * r3
            if degree == 0:
                self._set_curve(j, y, 0.0, 0.0, 0.0)
            else:
                self._set_curve(j, d0, e1 - h * (e2 + a1 * e3), e2 + (a1 - h) * e3, e3)

    def Limit(self, op: ops.Limit) -> None:
        h = self.r[R.STEP]
        for j, low, high in zip(op.slots, op.weights[::2], op.weights[1::2], strict=True):
            c0, c1, c2, c3 = (buffer[j] for buffer in self.p[P.CURVE0 : P.CURVE3 + 1])
            share = 1.0
            for s in _turns(c1, c2, c3, h) if low <= c0 <= high else ():
                change = s * (c1 + s * (c2 + s * c3))
                room = ops.INSIDE * ((high if change > 0 else low) - c0)
                if abs(change) > abs(room):
                    share = min(share, room / change)
            self._set_curve(j, c0, share * c1, share * c2, share * c3)

    def EndValue(self, op: ops.EndValue) -> None:
        h = self.r[R.STEP]
        for j in op.slots:
            c0, c1, c2, c3 = (buffer[j] for buffer in self.p[P.CURVE0 : P.CURVE3 + 1])
            self.p[P.TAKEN][j] = c0 + h * (c1 + h * (c2 + h * c3))

    def FirstPartValue(self, op: ops.FirstPartValue) -> None:
        for j in op.slots:
            self.p[P.RAW][j] = (self._mean(j) - ops.TAIL * self.p[P.TAKEN][j]) / (1 - ops.TAIL)

    def Accumulate(self, op: ops.Accumulate) -> None:
        h = self.r[R.STEP]
        for j in op.slots:
            self.p[P.INTEGRAL][j] += h * self._mean(j)

    def _on_line(self, j: int, time: float) -> Any:
        p = self.p
        return p[P.LINE_VALUE][j] + p[P.LINE_SLOPE][j] * (time - p[P.LINE_TIME][j])

    def Line(self, op: ops.Line) -> None:
        for j in op.slots:
            self.p[P.VALUE][j] = self._on_line(j, self.r[R.END])
            self._set_curve(j, self._on_line(j, self.r[R.TIME]), self.p[P.LINE_SLOPE][j], 0.0, 0.0)

    def _source_at(self, op: ops.Source | ops.SourceCurve, time: float) -> Any:
        if self.p[P.PINNED][op.slot]:
            return self._on_line(op.slot, time)
        return self.sources[op.source](min(max(time, self.r[R.SOURCE_FROM]), self.r[R.SOURCE_TO]))

    def Source(self, op: ops.Source) -> bool:
        self.p[P.VALUE][op.slot] = value = self._source_at(op, self.r[R.END])
        return not math.isfinite(value)

    def SourceCurve(self, op: ops.SourceCurve) -> bool:
        time, h, y0 = self.r[R.TIME], self.r[R.STEP], self.p[P.HISTORY0][op.slot]
        s1, s2 = (0.5 if op.degree == 2 else 0.27639320225002106) * h, 0.7236067977499789 * h
        e1 = e2 = e3 = 0.0
        if op.degree >= 1:
            e1 = (self._source_at(op, self.r[R.END]) - y0) / h
        if op.degree >= 2:
            e2 = ((self._source_at(op, time + s1) - y0) / s1 - e1) / (s1 - h)
        if op.degree >= 3:
            e3 = (((self._source_at(op, time + s2) - y0) / s2 - e1) / (s2 - h) - e2) / (s2 - s1)
        self._set_curve(op.slot, y0, e1 - h * (e2 - s1 * e3), e2 - (h + s1) * e3, e3)
        return not math.isfinite(e1 + e2 + e3)

    def Condition(self, op: ops.Condition) -> bool:
        formula = self.sources[op.source]
        assert isinstance(formula, Formula)
        return any(
            abs(formula(time, self.memory.between(op.slots, op.continuous, time))) > 0
            for time in self.memory.sample_times(ops.CONDITION_SAMPLES)[1:]
        )

    def _take_off_pace(self) -> Any:
        """A signal whose range grows by more than this over the step is still leaving zero."""
        age = self.r[R.TIME] - self.r[R.RESTART]
        if age <= 0:
            return 0.0
        return ((self.r[R.END] - self.r[R.RESTART]) / age) ** (self.r[R.STARTUP_POWER] - 0.5)

    def _startup_growth(self) -> tuple[float, float]:
        age = self.r[R.END] - self.r[R.RESTART]
        if age >= self.r[R.STARTUP]:
            return 0.0, 0.0
        return self._take_off_pace(), (self.r[R.STARTUP] / age) ** self.r[R.STARTUP_POWER]

    def _scale(self, j: int, pace: float, boost: float) -> tuple[float, float]:
        """A signal's scale, and the gap that is put down to noise."""
        p = self.p
        y, old_low, old_high, average = p[P.VALUE][j], p[P.LOW][j], p[P.HIGH][j], p[P.AVERAGE][j]
        low, high = min(old_low, y), max(old_high, y)
        usual = DEVIATIONS * max(p[P.DEVIATION][j], abs(y - average))
        magnitude, extent = min(max(-low, high), abs(average) + usual), high - low
        scale = min(extent, usual)
        if boost > 0 and not p[P.GROWN][j] and extent > (old_high - old_low) * pace:
            scale = max(scale, min(extent * boost, p[P.LAST_RANGE][j]))
        scale = max(scale, LEAST_RANGE * magnitude, p[P.KNOWN_RANGE][j], TINY_SCALE)
        return scale, p[P.NOISE][j] + ROUNDING * magnitude

    def _keep_miss(self, j: int, miss: float, change: float, last_change: float) -> None:
        largest, smooth = self.p[P.MAX_MISS], self.p[P.MAX_SMOOTH_MISS]
        largest[j] = max(largest[j], miss)
        smooth[j] = max(smooth[j], min(miss, change, last_change))

    def Estimate(self, op: ops.Estimate) -> bool:
        r, p = self.r, self.p
        w0 = r[R.STEP]
        w1, w2 = w0 + r[R.AGE1], w0 + r[R.AGE2]
        r0, r1, r2 = 1 / w0, 1 / w1, 1 / w2
        startup_interval, errors, row_error = self._startup_growth(), [0.0] * 4, 0.0
        used, highest = int(min(r[R.DEGREE], r[R.POINTS] - 1)), int(r[R.POINTS] - 1)
        for j in range(op.signals):
            change = p[P.VALUE][j] - p[P.HISTORY0][j]
            if not math.isfinite(change):
                return True
            scale, allowance = self._scale(j, *startup_interval)
            g1 = change * r0 - p[P.HISTORY1][j]
            g2 = g1 * r1 - p[P.HISTORY2][j]
            g3 = g2 * r2 - p[P.HISTORY3][j]
            gaps = (abs(change), abs(g1) * w0, abs(g2) * (w0 * w1), abs(g3) * (w0 * w1 * w2))
            misses = [(gap - allowance) * (1 / scale) for gap in gaps]
            if op.weighs:
                row_error = max(row_error, misses[highest])
                misses = [miss * p[P.WEIGHT][j] for miss in misses]
            errors, p[P.SIGNAL_ERROR][j] = list(map(max, errors, misses)), misses[used]
            self._keep_miss(j, gaps[used], gaps[0], abs(p[P.HISTORY1][j]) * r[R.AGE1])
        for degree, error in enumerate(errors):
            r[R.ERROR0 + degree] = error
        r[R.ROW_ERROR] = row_error
        return False

    def TrackChanges(self, op: ops.TrackChanges) -> bool:
        for j in range(op.signals):
            change = abs(self.p[P.VALUE][j] - self.p[P.HISTORY0][j])
            if not math.isfinite(change):
                return True
            self._keep_miss(j, change, change, self.p[P.LAST_CHANGE][j])
            self.p[P.LAST_CHANGE][j] = change
        return False

    def Spread(self, op: ops.Spread) -> None:
        startup_interval, largest = self._startup_growth(), 0.0
        for j in op.slots:
            scale, allowance = self._scale(j, *startup_interval)
            change = abs(self.p[P.VALUE][j] - self.p[P.HISTORY0][j])
            largest = max(largest, (change - allowance) * (1 / scale))
        self.r[R.SPREAD] = largest

    def Commit(self, op: ops.Commit) -> None:
        r, p = self.r, self.p
        value, low, high, h = p[P.VALUE], p[P.LOW], p[P.HIGH], r[R.STEP]
        d0, d1, d2, d3 = p[P.HISTORY0 : P.HISTORY3 + 1]
        r0, r1 = 1 / h, 1 / (h + r[R.AGE1]) if r[R.POINTS] >= 2 else 0.0
        r2 = 1 / (h + r[R.AGE2]) if r[R.POINTS] >= 3 else 0.0
        is_young = r[R.UNJUDGED] < r[R.TIME] - r[R.RESTART] < r[R.STARTUP]
        pace, weight = self._take_off_pace(), h / (r[R.END] - r[R.START])
        for j in range(op.signals):
            y, old = value[j], high[j] - low[j]
            if j >= op.continuous:
                p[P.PREVIOUS][j] = d0[j]
            if op.keeps_history:
                e1 = (y - d0[j]) * r0
                e2 = (e1 - d1[j]) * r1
                d1[j], d2[j], d3[j] = e1, e2, (e2 - d2[j]) * r2
            if op.keeps_history > 1:
                p[P.AVERAGE][j] += weight * (y - p[P.AVERAGE][j])
                p[P.DEVIATION][j] += weight * (abs(y - p[P.AVERAGE][j]) - p[P.DEVIATION][j])
            d0[j], low[j], high[j] = y, min(low[j], y), max(high[j], y)
            if is_young and old > 0 and high[j] - low[j] <= old * pace:
                p[P.GROWN][j] = 1.0
        r[R.AGE1], r[R.AGE2] = h, h + r[R.AGE1]
        r[R.POINTS] = min(r[R.POINTS] + 1, 4.0)
        r[R.TIME] = r[R.END]
        r[R.STEPS] += 1
        r[R.STEP_SQUARES] += h * h * (op.keeps_history > 1)

    def RestartHistory(self, op: ops.RestartHistory) -> bool:
        r, buffers = self.r, self.memory.buffers[:, : op.signals]
        if not np.isfinite(buffers[P.VALUE]).all():
            return True
        values = buffers[P.HISTORY0] = buffers[P.PREVIOUS] = buffers[P.VALUE]
        np.minimum(buffers[P.LOW], values, out=buffers[P.LOW])
        np.maximum(buffers[P.HIGH], values, out=buffers[P.HIGH])
        if not r[R.STEPS]:
            buffers[P.AVERAGE] = values
        self.memory.forget_history()
        r[R.RESTART] = r[R.TIME]
        self.memory.retract_row(r[R.TIME] - 4 * r[R.SHORTEST])
        return False

    def Power(self, op: ops.Power) -> None:
        p, h, age = self.p, self.r[R.AGE1], self.r[R.AGE2]
        c0, c1, c2, c3 = (buffer[op.input] for buffer in p[P.CURVE0 : P.CURVE3 + 1])
        d0, d1, d2, d3 = (buffer[op.output] for buffer in p[P.HISTORY0 : P.HISTORY3 + 1])
        for n, share in enumerate((1, 4, 1)):
            since = h * n / 2
            s, u, y = since - h, c0 + since * (c1 + since * (c2 + since * c3)), 1.0
            u = 1.0 if op.input < 0 else p[P.TAKEN][op.input] if op.is_constant else u
            if op.output >= 0:
                y = d0 + s * (d1 + (s + h) * (d2 + (s + age) * d3))
            p[P.INTEGRAL][op.meters[0]] += h * share / 6 * (u * y)
            p[P.INTEGRAL][op.meters[1]] += h * share / 6 * abs(u * y)

    def Rows(self, op: ops.Rows) -> bool:
        r = self.r
        while True:
            time = r[R.START] + r[R.ROW] * r[R.INTERVAL]
            if time - r[R.TIME] > r[R.EPSILON] or time > r[R.ROWS_UNTIL]:
                return False
            if r[R.PENDING] >= len(self.memory.rows):
                return True
            row = [time, *self.memory.between(op.slots, op.continuous, time)]
            self.memory.rows[int(r[R.PENDING])] = row
            r[R.ROW] += 1
            r[R.PENDING] += 1

    def CheckEventTime(self, op: ops.CheckEventTime) -> bool:
        return bool(self.p[P.VALUE][op.slot] > ops.NO_EVENT)

    def Fork(self, op: ops.Fork) -> bool:
        return bool(self.r[R.FORK])

    def PassStrings(self, op: ops.PassStrings) -> bool:
        return True
