"""The small spans of time by which the master tells instants apart."""

from __future__ import annotations

import math

from cobond.coupling.state import Stateful
from cobond.importer.times import ending_at

SHORTEST_SHARE = 1e-11
"""The shortest step, as a share of the run, unless an FMU needs longer ones."""
_FIRST_HORIZON = 1.0
"""In seconds, as for an FMU that names no stop time."""


class Timing(Stateful):
    """All spans scale with the horizon: the stop time, or how far a `Simulation` has been sent."""

    state_fields = (
        *("horizon", "duration", "epsilon", "shortest_step"),
        *("resolution", "unjudged_interval", "startup_interval"),
    )

    def __init__(
        self,
        start: float,
        stop: float,
        shortest_share: float,
        is_open_ended: bool,
        least_step: float = 0.0,
    ) -> None:
        """An FMU refuses steps that are shorter than `least_step`."""
        self._least_step = least_step
        self.start, self.stop, self._shortest_share = start, stop, shortest_share
        self._set_horizon(min(stop, start + _FIRST_HORIZON) if is_open_ended else stop)

    def extend(self, until: float) -> None:
        """Move the horizon to `until`, and at least twice as far, so that it rarely moves."""
        self._set_horizon(min(max(until, self.start + 2 * self.duration), self.stop))

    def _set_horizon(self, horizon: float) -> None:
        self.horizon, self.duration = horizon, horizon - self.start
        self.epsilon = self.epsilon_at(horizon)
        """Times closer than this differ only by rounding."""
        self.shortest_step = max(
            self._shortest_share * self.duration, 8 * self.epsilon, self._least_step
        )
        """The step that crosses an event, and the first step of the run."""
        self.resolution = 100 * self.shortest_step
        """A change that no longer step than this resolves is taken for a jump."""
        self.unjudged_interval = 1000 * self.shortest_step
        """The steps after a restart go unjudged for this long: predictions mean nothing yet."""
        self.startup_interval = 0.01 * self.duration
        """A signal that is leaving zero is expected to go on growing for this long. Measured
        against its range so far, which is next to nothing, it would cost thousands of steps."""

    def fitted(self, time: float, step: float, is_rigid: bool = False) -> tuple[float, float]:
        """The start and length of a step, such that the last one ends on the stop time itself."""
        end = time + step
        if end == self.stop or abs(end - self.stop) > min(self.epsilon_at(self.stop), step / 2):
            return time, step
        return ending_at(self.stop, time, step, is_rigid, -math.inf)

    def epsilon_at(self, time: float) -> float:
        return 8 * math.ulp(max(abs(self.start), abs(time)))
