"""The time events of formulas and tables, and their ranges, as known before the run."""

from __future__ import annotations

import math
from functools import lru_cache

import numpy as np

from cobond.coupling.state import Stateful
from cobond.coupling.timing import Timing
from cobond.engine.memory import Buffer, Memory, Register
from cobond.system.breakpoints import next_breakpoint
from cobond.system.sources import Breakpoint, Formula, Table

_SAMPLES = 500
"""At how many times a formula is evaluated, to find its range and its onsets."""


@lru_cache(maxsize=256)
def _range_and_onsets(
    source: Formula, start: float, stop: float
) -> tuple[float, tuple[float, ...]]:
    # Uneven spacing keeps a periodic formula from looking constant.
    shares = (np.arange(_SAMPLES) + np.arange(_SAMPLES) * 0.618034 % 0.5) / _SAMPLES
    times = start + shares * (stop - start)
    values = np.nan_to_num([source(time) for time in times.tolist()])
    changes = np.abs(np.diff(values))
    before = np.maximum.reduce([changes[k : k - 8] for k in range(4)])
    is_onset = (changes[8:] > 100 * before) & (changes[8:] > 1e-9 * np.ptp(values))
    return float(np.ptp(values)), tuple(times[9:][is_onset].tolist())


class SourceEvents(Stateful):
    state_fields = ("onsets", "coming", "next_time")

    def __init__(
        self, sources: dict[int, Formula | Table], memory: Memory, timing: Timing, is_fixed: bool
    ) -> None:
        self._sources, self._memory, self._timing = dict(sources), memory, timing
        self._skips_kinks = is_fixed
        self.onsets: list[float] = []
        """Where a formula starts to move after being flat, and might be missed. Last first."""
        just_before = math.nextafter(timing.start, -math.inf)
        self.coming = {slot: self._next(slot, just_before) for slot in sources}
        memory.registers[Register.SOURCE_FROM] = -math.inf
        self.survey(timing.first)

    def survey(self, start: float) -> None:
        """Find the sources' ranges and onsets from this time up to the horizon.

        A fixed step needs neither, and must not depend on what is still to come.
        """
        for slot, source in () if self._skips_kinks else self._sources.items():
            self._survey(slot, source, start, self._timing.horizon)
        self.onsets.sort(reverse=True)
        self._look_ahead()

    def _survey(self, slot: int, source: Formula | Table, start: float, stop: float) -> None:
        if isinstance(source, Table):
            first, last = source.times.searchsorted([start, stop])
            values = source.values if source.repeats else source.values[first:last]
            extent = float(np.ptp(values)) if len(values) else 0.0
        else:
            extent, onsets = _range_and_onsets(source, start, stop)
            self.onsets += onsets
        known = self._memory.buffers[Buffer.KNOWN_RANGE]
        known[slot] = max(known[slot], extent)

    def _next(self, slot: int, after: float | Breakpoint) -> Breakpoint | None:
        until = self._timing.stop + self._timing.epsilon_at(self._timing.stop)
        return next_breakpoint(self._sources[slot], after, until, self._skips_kinks)

    def _look_ahead(self) -> None:
        time, end = self.onsets[-1] if self.onsets else math.inf, math.inf
        for point in self.coming.values():
            if point:
                time, end = min(time, point.time), min(end, point.before)
        self.next_time, self._memory.registers[Register.SOURCE_TO] = time, end

    def pass_by(self, time: float) -> list[tuple[int, Breakpoint]]:
        """Move the sources on past `time`, and return the breakpoints that they passed."""
        r, passed = self._memory.registers, []
        time += self._timing.epsilon
        if time < self.next_time:
            return []
        while self.onsets and self.onsets[-1] <= time:
            self.onsets.pop()
        for slot, point in self.coming.items():
            while point and point.time <= time:
                passed.append((slot, point))
                r[Register.SOURCE_FROM] = max(r[Register.SOURCE_FROM], point.after)
                point = self.coming[slot] = self._next(slot, point)
        self._look_ahead()
        return passed

    def skip_to(self, time: float) -> None:
        """As `pass_by`, without visiting each breakpoint on the way."""
        just_before = max(time - 2 * self._timing.epsilon, self._timing.start)
        self.coming = {slot: self._next(slot, just_before) for slot in self._sources}
        self._look_ahead()
        self.pass_by(time)

    def pin(self, slot: int, value: float) -> None:
        """Hold a source at a value from now on."""
        self._memory.buffers[Buffer.PINNED : Buffer.LINE_SLOPE + 1, slot] = (1.0, value, 0.0)
        self.coming[slot] = None
        self._look_ahead()
