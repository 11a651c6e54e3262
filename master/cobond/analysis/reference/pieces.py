"""Formulas and tables as smooth pieces, so that no solver's step sees a jump or a bend."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from cobond.system import Drive, Settings
from cobond.system.breakpoints import next_breakpoint
from cobond.system.sources import Breakpoint, Formula, Table
from cobond_fmus.solvers import Failure, rounding

_NEVER = Breakpoint(math.inf, math.inf, math.inf, jumps=False)


def _piece(source: Formula | Table, start: float, end: float) -> Callable[[float], float]:
    """The source between two breakpoints, held beyond them."""

    def evaluated(time: float) -> float:
        value = source(min(max(time, start), end))
        if math.isnan(value):
            raise Failure(f"The input {source.text} has no value at t = {time:.9g} s.")
        return value

    if isinstance(source, Formula) or not 0 < end - start < math.inf:
        return evaluated
    first, last = source(start), source(end)
    slope = (last - first) / (end - start)

    def line(time: float) -> float:
        return first if time <= start else last if time >= end else first + slope * (time - start)

    # A line is much faster than searching the table. But test it: a finely sampled curve may bend
    # at every row, each time too little to make a breakpoint.
    inner = start + 0.3 * (end - start)
    noise = rounding(max(abs(first), abs(last))) + abs(slope) * rounding(max(abs(start), abs(end)))
    return line if abs(line(inner) - source(inner)) <= noise else evaluated


class SourcePieces:
    """For each source, the smooth piece that applies until its next breakpoint."""

    def __init__(self, drives: Sequence[Drive], settings: Settings) -> None:
        self._sources = sources = [drive.source for drive in drives]
        start, self._stop = settings.start_time, settings.stop_time + rounding(settings.stop_time)
        before = math.nextafter(start - rounding(start), -math.inf)
        self._next = [self._find(source, before) for source in sources]
        self.spans = [(-math.inf, point.before) for point in self._next]
        """The times between which each source is on its present piece."""
        self.pieces = [_piece(s, *span) for s, span in zip(sources, self.spans, strict=True)]
        self.next_time = -math.inf
        self.pass_to(start)

    def _find(self, source: Formula | Table, after: float | Breakpoint) -> Breakpoint:
        return next_breakpoint(source, after, self._stop) or _NEVER

    def pass_to(self, time: float) -> bool:
        """Move past each breakpoint up to `time`. True if there was one."""
        now = time + rounding(time)
        if self.next_time > now:
            return False
        for n, source in enumerate(self._sources):
            while (passed := self._next[n]).time <= now:
                self._next[n] = self._find(source, passed)
                self.spans[n] = passed.after, self._next[n].before
                self.pieces[n] = _piece(source, *self.spans[n])
        self.next_time = min((point.time for point in self._next), default=math.inf)
        return True
