"""Holding a run to the wall clock."""

from __future__ import annotations

from time import perf_counter, sleep

from cobond.coupling.outcome import Outcome
from cobond.coupling.parts import Run


class Pacer:
    """An observer that waits after each step until the wall clock has reached the step's end.

    All deadlines count from the start, so a run that has fallen behind catches up if it can.
    """

    def __init__(self, factor: float) -> None:
        """`factor` is the simulated time for each second of wall time."""
        self._factor = factor
        self._began: float | None = None
        self._overruns, self._worst_delay, self._worst_time = 0, 0.0, 0.0

    def observe(self, run: Run) -> None:
        if self._began is None:
            self._began = perf_counter() - (run.time - run.start_time) / self._factor
            return
        delay = perf_counter() - self._began - (run.time - run.start_time) / self._factor
        if delay <= 0:
            sleep(-delay)
            return
        self._overruns += 1
        if delay > self._worst_delay:
            self._worst_delay, self._worst_time = delay, run.time

    def report(self, outcome: Outcome) -> None:
        outcome.overruns, outcome.worst_overrun = self._overruns, self._worst_delay
        if self._overruns:
            outcome.warnings.append(
                f"{self._overruns:,} of {outcome.steps:,} steps overran real time, by up to "
                f"{self._worst_delay:.3g} s at t = {self._worst_time:.6g} s. Lower the factor, or "
                "take longer steps."
            )
