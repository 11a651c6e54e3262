"""The small spans of time by which the master tells instants apart."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property


@dataclass(frozen=True)
class Timing:
    start: float
    stop: float
    shortest_share: float = 1e-11
    """The shortest step, as a share of the run."""

    @cached_property
    def duration(self) -> float:
        return self.stop - self.start

    @cached_property
    def epsilon(self) -> float:
        """Times closer than this differ only by rounding."""
        return 8 * math.ulp(max(abs(self.start), abs(self.stop)))

    @cached_property
    def shortest_step(self) -> float:
        """The step that crosses an event, and the first step of the run."""
        return max(self.shortest_share * self.duration, 8 * self.epsilon)

    @cached_property
    def resolution(self) -> float:
        """A change that no longer step than this resolves is taken for a jump."""
        return 100 * self.shortest_step

    @cached_property
    def unjudged_interval(self) -> float:
        """The steps after a restart go unjudged for this long: predictions mean nothing yet."""
        return 1000 * self.shortest_step

    @cached_property
    def startup_interval(self) -> float:
        """A signal that leaves zero like a high power of time is expected to for this long.

        Held to its range so far, which is next to nothing, it would cost thousands of steps.
        """
        return 0.01 * self.duration
