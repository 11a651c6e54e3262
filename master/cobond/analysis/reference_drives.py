"""Inputs that follow time, kept smooth from one breakpoint to the next."""

from __future__ import annotations

import math
from collections.abc import Sequence

from cobond.coupling.breakpoints import next_breakpoint
from cobond.coupling.sources import Breakpoint, Formula, Table
from cobond_fmus.export.python_runtime import Failure
from cobond_fmus.export.python_runtime.integrator import rounding

_NEVER = Breakpoint(math.inf, math.inf, math.inf, jumps=False)


class Drives:
    def __init__(self, sources: Sequence[Formula | Table], start: float, stop: float) -> None:
        self._sources = sources
        self._stop = stop + rounding(stop)
        self._since = [-math.inf] * len(sources)
        before = math.nextafter(start - rounding(start), -math.inf)
        self._next = [self._find(source, before) for source in sources]
        self.next_time = -math.inf
        self.pass_to(start)

    def _find(self, source: Formula | Table, after: float) -> Breakpoint:
        return next_breakpoint(source, after, self._stop) or _NEVER

    def pass_to(self, time: float) -> bool:
        """Take up the course after each breakpoint up to `time`. True if there was one."""
        now = time + rounding(time)
        if self.next_time > now:
            return False
        for n, source in enumerate(self._sources):
            while self._next[n].time <= now:
                self._since[n] = self._next[n].after
                self._next[n] = self._find(source, self._next[n].time)
        self.next_time = min((point.time for point in self._next), default=math.inf)
        return True

    def __call__(self, time: float) -> list[float]:
        values = []
        for source, since, point in zip(self._sources, self._since, self._next, strict=True):
            value = source(min(max(float(time), since), point.before))
            if math.isnan(value):
                raise Failure(f"The input {source.text} has no value at t = {time:.9g} s.")
            values.append(value)
        return values
