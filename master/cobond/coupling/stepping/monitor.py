"""What is done between steps and changes no result: observers, timing, and passing rows on."""

from __future__ import annotations

from collections.abc import Sequence
from time import perf_counter

from cobond.coupling.parts import Observer, Run
from cobond.coupling.setup.startup import Context
from cobond.coupling.state import Stateful
from cobond.coupling.stepping.threads import ThreadPool
from cobond.engine.memory import Register

R = Register

_CHECKPOINT_SECONDS = 0.05
"""The engine returns to Python about this often, so that Ctrl-C is answered."""


class Monitor(Stateful):
    state_fields = ("_next_checkpoint", "_last_checkpoint", "_next_timing")

    def __init__(
        self, context: Context, threads: ThreadPool, observers: Sequence[Observer], view: Run
    ) -> None:
        self._r, self._rows, self._threads = context.memory.registers, context.rows, threads
        self._observers, self._view = observers, view
        self._next_checkpoint, self._next_timing = 1.0, 1.0
        self._last_checkpoint = (0.0, perf_counter())

    def begin(self) -> None:
        """A run that is resumed may have taken steps already."""
        steps = self._r[R.STEPS]
        self._next_checkpoint = self._next_timing = steps + 1
        self._last_checkpoint = (steps, perf_counter())
        self.observe()

    @property
    def steps_to_checkpoint(self) -> int:
        return int(self._next_checkpoint - self._r[R.STEPS])

    def observe(self) -> None:
        for observer in self._observers:
            observer.observe(self._view)

    def checkpoint(self) -> None:
        """Call it after every step or batch. It does nothing until a checkpoint is due."""
        steps, threads = self._r[R.STEPS], self._threads
        if steps < self._next_checkpoint:
            return
        self.observe()
        now = perf_counter()
        # Time the members at three early steps, and then ever more rarely.
        threads.is_timing = steps >= self._next_timing
        if threads.is_timing:
            self._next_timing = steps + 1 if steps < 3 else 8 * steps
        self._r[R.FORK] = float(threads.is_needed)
        self._rows.flush_if_stale()
        taken, seconds = steps - self._last_checkpoint[0], now - self._last_checkpoint[1]
        self._last_checkpoint = (steps, now)
        count = min(self._next_timing - steps, int(_CHECKPOINT_SECONDS * taken / (seconds + 1e-9)))
        self._next_checkpoint = steps + (
            1 if self._observers or threads.is_timing else max(count, 1)
        )
