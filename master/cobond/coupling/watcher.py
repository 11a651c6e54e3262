"""What the signals do between rows: their envelope, and when each first passes a check's limit."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray

from cobond.coupling.outcome import Envelope, Outcome
from cobond.coupling.setup.planner import Planner
from cobond.engine import plan as ops
from cobond.engine.memory import LEAST_RANGE, Buffer, Memory, Register
from cobond.engine.watching import envelope_cells, watch_cells
from cobond.system import Limit

R = Register


class Watcher:
    """Python's side of the operations Envelop and Watch. All its state is in the memory."""

    def __init__(self, planner: Planner, plan: ops.Plan, memory: Memory) -> None:
        self._planner, self._plan, self._memory = planner, plan, memory
        cells = watch_cells(memory, plan.watch)
        self._watched = list(
            zip(planner.wiring.system.limits, plan.watch.slots, cells, strict=True)
        )
        self.clear()

    def clear(self) -> None:
        planner, plan, memory = self._planner, self._plan, self._memory
        for limit, _, own in self._watched:
            own[:] = _armed(limit)
        if plan.envelop:
            head, _, _, low, high = envelope_cells(memory, plan.envelop)
            head[ops.SPAN_LENGTH], head[ops.SPAN_END] = planner.settings.output_interval, -math.inf
            low[:], high[:] = math.inf, -math.inf

    def locate_breaches(self) -> None:
        """Watch has stopped. Find when, in the last step, each limit was passed."""
        for limit, slot, cells in self._watched:
            if cells[ops.PEAK] > cells[ops.PEAK_BOUND]:
                # An interpolated peak may overshoot a limit that the signal only touches.
                cells[ops.PEAK_BOUND] = limit.sign * limit.value + self._uncertainty(slot)
            newest = limit.sign * self._memory.buffers[Buffer.HISTORY0, slot]
            is_peak = cells[ops.PEAK] > cells[ops.PEAK_BOUND]
            if is_peak or newest > cells[ops.BOUND]:
                cells[ops.BREACH] = self._crossing(limit, slot)
                cells[ops.BOUND] = cells[ops.PEAK_BOUND] = math.inf

    def _uncertainty(self, slot: int) -> float:
        rows = [Buffer.LOW, Buffer.HIGH, Buffer.LAST_RANGE, Buffer.NOISE]
        low, high, last_range, noise = self._memory.buffers[rows, slot].tolist()
        known = last_range if math.isfinite(last_range) else 0.0
        scale = max(high - low, known, LEAST_RANGE * max(-low, high))
        return float((self._planner.settings.tolerance or 0.0) * scale + noise)

    def _crossing(self, limit: Limit, slot: int) -> float:
        memory, continuous = self._memory, self._plan.watch.continuous

        def is_beyond(time: float) -> bool:
            return limit.sign * (memory.between((slot,), continuous, time)[0] - limit.value) > 0

        times = memory.sample_times(ops.PEAK_SAMPLES)
        first = next((n for n in range(1, len(times)) if is_beyond(times[n])), -1)
        before, after = times[first - 1], times[first]
        while slot < continuous and after - before > memory.registers[R.EPSILON]:
            middle = (before + after) / 2
            before, after = (before, middle) if is_beyond(middle) else (middle, after)
        return after if slot < continuous else times[-1]

    def forget_breaches_beyond_extremes(self) -> None:
        """LOW and HIGH have been put back, because the last step's values were not final."""
        for limit, slot, cells in self._watched:
            extreme = self._memory.buffers[Buffer.HIGH if limit.sign > 0 else Buffer.LOW, slot]
            if max(limit.sign * extreme, cells[ops.PEAK]) <= limit.sign * limit.value:
                cells[:] = _armed(limit, cells[ops.PEAK])

    def report(self, outcome: Outcome) -> None:
        """Add to an outcome that has its extremes."""
        outcome.breaches = {}
        for limit, _, cells in self._watched:
            _, _, peak, breach = cells.tolist()
            if math.isfinite(breach):
                outcome.breaches[limit] = breach
            if math.isfinite(peak) and (math.isfinite(breach) or peak <= limit.sign * limit.value):
                values = (*outcome.extremes[limit.column], limit.sign * peak)
                outcome.extremes[limit.column] = min(values), max(values)
        wiring, pinned = self._planner.wiring, self._memory.buffers[Buffer.PINNED]
        driven = (drive.target for drive in wiring.system.drives)
        outcome.replaced_drives = frozenset(s for s in driven if pinned[wiring.slot(s)])
        outcome.envelope = self._plan.envelop and self._envelope(self._plan.envelop)

    def extremes(self) -> NDArray[np.float64]:
        """For each slot, the least and the greatest value in the envelope, if it has any."""
        found = np.repeat([[math.inf], [-math.inf]], self._memory.slots, axis=1)
        if op := self._plan.envelop:
            envelope = self._envelope(op)
            found[:, : op.signals] = envelope.low.min(axis=0), envelope.high.max(axis=0)
        return found

    def _envelope(self, op: ops.Envelop) -> Envelope:
        memory, (head, _, travel, low, high) = self._memory, envelope_cells(self._memory, op)
        count, signals = int(head[ops.SPAN_NUMBER]) + 1, op.signals
        return Envelope(
            {signal: self._planner.wiring.slot(signal) for signal in self._planner.enveloped},
            memory.registers[R.START] + head[ops.SPAN_LENGTH] * np.arange(count + 1),
            # A value that an event took back is not among LOW and HIGH.
            np.maximum(low[:count, :signals], memory.buffers[Buffer.LOW, :signals]),
            np.minimum(high[:count, :signals], memory.buffers[Buffer.HIGH, :signals]),
            travel[:signals].copy(),
        )


def _armed(limit: Limit, peak: float = -math.inf) -> tuple[float, float, float, float]:
    return limit.sign * limit.value, limit.sign * limit.value, peak, math.inf
