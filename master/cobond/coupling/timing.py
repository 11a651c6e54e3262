"""The small spans of time by which the master tells instants apart."""

from __future__ import annotations

import math

from cobond.coupling.state import Stateful
from cobond.importer.times import ending_at
from cobond.system import System

SHORTEST_SHARE = 1e-11
"""The shortest step, as a share of the run, unless an FMU needs longer ones."""
_FIRST_HORIZON = 1.0
"""In seconds, as for an FMU that names no stop time."""
_FIRST_STEPS, _GROWTH = 256, 8
"""At a fixed step the first horizon is so many steps away, and each next so many times as far."""


class Timing(Stateful):
    """All spans scale with the horizon: the stop time, or how far a `Simulation` has been sent.

    At a fixed step it moves ahead of the time instead, so that no step depends on the stop time.
    """

    state_fields = (
        *("horizon", "duration", "epsilon", "shortest_step"),
        *("resolution", "unjudged_interval", "startup_interval"),
    )

    def __init__(
        self,
        system: System,
        step: float | None,
        shortest_share: float,
        is_open_ended: bool,
        least_step: float = 0.0,
    ) -> None:
        """An FMU refuses steps that are shorter than `least_step`."""
        self._least_step, self._shortest_share, self.step = least_step, shortest_share, step
        self.start, self.stop = system.settings.start_time, system.settings.stop_time
        self.first = system.first_time
        self.end = math.inf if system.saves_state else self.stop
        """The time that no step may pass, even by rounding."""
        self.pause = math.inf
        """A time on the grid of a fixed step, at which stepping halts but nothing else changes."""
        if step:
            self._set_horizon(self.start + _FIRST_STEPS * step)
        else:
            self._set_horizon(
                min(self.stop, self.first + _FIRST_HORIZON) if is_open_ended else self.stop
            )

    def extend(self, until: float) -> None:
        """Move the horizon to `until`, and at least twice as far, so that it rarely moves."""
        self._set_horizon(min(max(until, self.first + 2 * self.duration), self.stop))

    def follow(self, time: float) -> bool:
        """At a fixed step, keep the horizon ahead of this time. True if it has moved."""
        before = self.horizon
        while self.step and time >= self.horizon - self.epsilon:
            self._set_horizon(self.start + _GROWTH * round(self.duration / self.step) * self.step)
        return self.horizon > before

    def is_on_grid(self, time: float) -> bool:
        if not self.step:
            return False
        nearest = self.start + round((time - self.start) / self.step) * self.step
        return abs(time - nearest) <= self.epsilon_at(time)

    def _set_horizon(self, horizon: float) -> None:
        self.horizon, self.duration = horizon, horizon - (self.start if self.step else self.first)
        self.epsilon = self.epsilon_at(min(horizon, self.stop))
        """Times closer than this differ only by rounding."""
        wanted = min(self._shortest_share * self.duration, 1e-3 * (self.step or math.inf))
        self.shortest_step = max(wanted, 8 * self.epsilon_at(horizon), self._least_step)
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
        if end == self.end or abs(end - self.end) > min(self.epsilon_at(self.stop), step / 2):
            return time, step
        return ending_at(self.stop, time, step, is_rigid, -math.inf)

    def epsilon_at(self, time: float) -> float:
        return 8 * math.ulp(max(abs(self.start), abs(time)))
