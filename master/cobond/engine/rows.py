"""Passing the kernel's buffer of rows on."""

from __future__ import annotations

from collections.abc import Callable
from time import monotonic

import numpy as np
from numpy.typing import NDArray

from cobond.engine.memory import Memory, Register

Sink = Callable[[NDArray[np.float64]], None]

_FLUSH_SECONDS = 0.5
"""Rows wait for at most about this many seconds, so that slow runs show progress."""


class RowBuffer:
    """The newest row is kept back, because an event at its time would change it."""

    def __init__(self, memory: Memory, sink: Sink) -> None:
        self._memory, self._sink, self._r = memory, sink, memory.registers
        self._flushed_at = monotonic()
        self.low = np.full(memory.rows.shape[1], np.inf)
        self.high = -self.low

    def flush(self, keep: int = 1) -> None:
        rows, count = self._memory.rows, int(self._r[Register.PENDING]) - keep
        self._flushed_at = monotonic()
        if count > 0:
            block = rows[:count].copy()
            self.low = np.minimum(self.low, block.min(axis=0))
            self.high = np.maximum(self.high, block.max(axis=0))
            self._sink(block)
            rows[:keep] = rows[count : count + keep]
            self._r[Register.PENDING] = float(keep)

    def flush_if_stale(self) -> None:
        if monotonic() - self._flushed_at > _FLUSH_SECONDS:
            self.flush()

    def close(self, time: float, values: list[float]) -> None:
        """Write the last row."""
        self._memory.retract_row(time - self._r[Register.EPSILON])
        self.flush(keep=0)
        self._memory.rows[0] = (time, *values)
        self._r[Register.PENDING] = 1.0
        self.flush(keep=0)
