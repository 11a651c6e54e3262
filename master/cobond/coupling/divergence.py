"""Telling numerical instability from real growth, at a fixed step.

An instability multiplies a signal's range at a steady rate. A signal that leaves zero like t^n
multiplies ever more slowly. Real exponential growth is steady too, but the steps resolve it.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from cobond.coupling.setup.strategy import loops
from cobond.coupling.setup.wiring import Wiring, slots_of
from cobond.coupling.state import Stateful
from cobond.engine.memory import TINY_SCALE, Buffer, Memory, Register

UNRESOLVED = 0.05
"""The prediction error, as a share of its range, from which the step is too long for a signal."""

# By how many powers of ten a range must grow steadily for the run to count as diverged.
_OSCILLATING_DECADES = 3
"""Where it swings to both sides, unresolved: an explicit scheme beyond its stability limit."""
_SUSPECT_DECADES = 12
"""Where it swings, and the coupling's error can account for the growth; or in an algebraic loop
that is not solved. The model could be the cause too, so only growth beyond 1 counts."""
_DOUBTFUL_DECADES = 24
"""Likewise, where it grows to one side only, unresolved; or in a loop that may not exist, since
an FMU does not declare its dependencies."""
_LEAST_RISES = 3
"""Fewer tenfold rises than this do not show whether their rate is steady."""


class DivergenceTest(Stateful):
    """Follows each signal's range from one tenfold rise to the next."""

    state_fields = ("_low", "_high", "_step", "_steps", "_decades", "_rises", "_evidence")

    def __init__(self, wiring: Wiring, memory: Memory) -> None:
        count, self._memory = wiring.signals, memory
        self._buffers = memory.buffers[:, :count]
        self._low, self._high = self._buffers[[Buffer.LOW, Buffer.HIGH]]
        self._step = np.zeros(count)
        """With `_low` and `_high`, each signal's last rise."""
        self._steps, self._decades, self._rises, self._evidence = np.zeros((4, count))
        """Sums over the rises since its rate last slackened. At an evidence of 1 it diverges."""
        self._is_source = np.zeros(count, bool)
        self._is_source[list(wiring.sources)] = True
        self._loop_decades = np.full(count, np.inf)
        for loop in loops(wiring):
            if not all(map(wiring.can_settle, loop)):
                is_declared = all(output.variable.feeds_from is not None for output in loop)
                decades = _SUSPECT_DECADES if is_declared else _DOUBTFUL_DECADES
                self._loop_decades[list(slots_of(loop))] = decades

    def update(self, solves_loops: bool) -> float:
        """The most powers of ten by which a suspect signal has just risen, or 0."""
        low, high = self._buffers[Buffer.LOW], self._buffers[Buffer.HIGH]
        risen = np.flatnonzero((high - low) / 10 > self._high - self._low)
        if not len(risen):
            return 0.0
        step = self._memory.registers[Register.STEPS]
        steps, old = step - self._step[risen], (self._high - self._low)[risen]
        decades = np.log10((high - low)[risen]) - np.log10(np.maximum(old, TINY_SCALE))
        needed = self._decades_needed(risen, decades / steps, solves_loops)
        # The rise that begins a series counts for nothing: it may be a signal being switched on.
        is_steady = (old > 0) & (2 * decades * self._steps[risen] >= self._decades[risen] * steps)
        is_steady &= self._step[risen] > 0
        for sums, term in (
            (self._steps, steps),
            (self._decades, decades),
            (self._rises, 1.0),
            (self._evidence, decades / needed),
        ):
            sums[risen] = np.where(is_steady, sums[risen] + term, 0.0)
        if self._is_source[risen].any():  # A formula or table that grows explains any growth.
            self._evidence[:] = 0.0
        self._low[risen], self._high[risen], self._step[risen] = low[risen], high[risen], step
        return float(decades.max(where=np.isfinite(needed), initial=0.0))

    def _decades_needed(
        self, risen: NDArray[np.intp], rate: NDArray[np.float64], solves_loops: bool
    ) -> NDArray[np.float64]:
        """Infinity where nothing points to the coupling. `rate` is in powers of ten a step."""
        buffers, low, high = self._buffers[:, risen], self._low[risen], self._high[risen]
        miss = buffers[Buffer.MAX_MISS] / np.maximum(self._memory.scales(risen), TINY_SCALE)
        # A miss is of order degree + 1 in the step, and the error that it leaves is one higher.
        degree = self._memory.registers[Register.DEGREE]
        error = miss ** ((degree + 2) / (degree + 1))
        is_explained = (miss > UNRESOLVED) | (error > UNRESOLVED * np.log(10) * rate)
        lesser_side = np.minimum(buffers[Buffer.HIGH] - high, low - buffers[Buffer.LOW])
        swings = (2 * lesser_side > high - low) & (high > low)
        by_error = np.where(swings, _SUSPECT_DECADES, _DOUBTFUL_DECADES)
        needed = np.where(is_explained, by_error, np.inf)
        if not solves_loops:
            needed = np.minimum(needed, self._loop_decades[risen])
        needed[high - low < 1] = np.inf
        return np.where(swings & (miss > UNRESOLVED), _OSCILLATING_DECADES, needed)

    def diverged(self) -> int | None:
        """The slot of the signal that has diverged most, if any has."""
        evidence = self._evidence * (self._rises >= _LEAST_RISES)
        return int(evidence.argmax()) if evidence.max(initial=0.0) >= 1 else None
