"""What is kept of the steps between rows. `native/kernel_watching.h` does the same arithmetic."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray

from cobond.engine import plan as ops
from cobond.engine.arithmetic import Arithmetic
from cobond.engine.memory import Buffer, Memory, Register, padded

R, P = Register, Buffer


def envelope_cells(memory: Memory, op: ops.Envelop) -> tuple[NDArray[np.float64], ...]:
    """The head, the last values, the travels, and the lows and highs with a row for each span."""
    cells, width, count = memory.workspace[op.workspace :], padded(op.signals), 1 + op.spans
    pairs = cells[ops.ENVELOPE_HEAD :][: count * 2 * width].reshape(count, 2, width)
    return cells[: ops.ENVELOPE_HEAD], *pairs[0], pairs[1:, 0], pairs[1:, 1]


def watch_cells(memory: Memory, op: ops.Watch) -> NDArray[np.float64]:
    """A row for each limit."""
    cells = memory.workspace[op.workspace :][: len(op.slots) * ops.WATCH_CELLS]
    return cells.reshape(-1, ops.WATCH_CELLS)


class Watching(Arithmetic):
    def Envelop(self, op: ops.Envelop) -> None:
        r, (head, last, travel, low, high) = self.r, envelope_cells(self.memory, op)
        newest = self.memory.buffers[P.HISTORY0, : len(last)]
        if head[ops.SPAN_END] == -math.inf:
            last[:], travel[:] = newest, 0.0
        if r[R.TIME] >= head[ops.SPAN_END]:
            age, half = r[R.TIME] - r[R.START], op.spans // 2
            while (number := math.floor(age / head[ops.SPAN_LENGTH])) >= op.spans:
                low[:half], low[half:] = np.minimum(low[::2], low[1::2]), math.inf
                high[:half], high[half:] = np.maximum(high[::2], high[1::2]), -math.inf
                head[ops.SPAN_LENGTH] *= 2
            head[ops.SPAN_NUMBER] = max(number, 0)
            head[ops.SPAN_END] = r[R.START] + (number + 1) * head[ops.SPAN_LENGTH]
        span = int(head[ops.SPAN_NUMBER])
        travel += np.abs(newest - last)
        last[:] = newest
        np.minimum(low[span], newest, out=low[span])
        np.maximum(high[span], newest, out=high[span])

    def Watch(self, op: ops.Watch) -> bool:
        r, memory, has_passed = self.r, self.memory, False
        h, age = r[R.AGE1], r[R.AGE2]
        is_judged = op.finds_peaks and r[R.POINTS] == 4 and h > r[R.MIN_STEP]
        is_judged = is_judged and r[R.TIME] > r[R.RESTART] + r[R.UNJUDGED]
        for j, sign, cells in zip(op.slots, op.weights, watch_cells(memory, op), strict=True):
            y, d1, d2, d3 = (buffer[j] for buffer in self.p[P.HISTORY0 : P.HISTORY3 + 1])
            first_slope, last_slope = d1 - h * (d2 + (age - h) * d3), d1 + h * (d2 + age * d3)
            if is_judged and j < op.continuous and sign * first_slope > 0 > sign * last_slope:
                for n in range(1, ops.PEAK_SAMPLES):
                    s = -h * n / ops.PEAK_SAMPLES
                    (sample,) = memory.polynomials([j], s, 3 + r[R.ROW_EXTRA_DEGREE])
                    cells[ops.PEAK] = max(cells[ops.PEAK], sign * sample)
            has_passed |= sign * y > cells[ops.BOUND] or cells[ops.PEAK] > cells[ops.PEAK_BOUND]
        return bool(has_passed)
