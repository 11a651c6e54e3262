"""The error of a whole run, estimated from the difference between two passes."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from cobond.coupling.outcome import Outcome
from cobond.results.error import deviation, first_excess
from cobond.results.jumps import EventTimes, events_of
from cobond.results.result import Signals
from cobond.system import System

WHOLLY_WRONG = 0.1
"""Passes that differ by this share of a signal's range have nothing to do with each other."""
_ROUNDING_SHARE = 1e-11
"""If the signal is also this small beside another of its FMU, it is the rounding of a zero."""


@dataclass(frozen=True)
class Pass:
    """One whole co-simulation."""

    signals: Signals
    outcome: Outcome
    factor: float
    """Its tolerance, as a multiple of the one that was asked for."""
    has_slow_members: bool = False

    @property
    def attempts(self) -> int:
        return self.outcome.steps + self.outcome.rejected_steps


@dataclass(frozen=True)
class Difference:
    """Between a coarse and a fine pass, for each recorded signal, by the measure of error."""

    coarse: Pass
    fine: Pass
    by_signal: Mapping[str, float]
    events: tuple[EventTimes, EventTimes]

    @classmethod
    def of(cls, system: System, coarse: Pass, fine: Pass) -> Difference:
        ends = coarse.outcome.time, fine.outcome.time
        # Where `stop_when` or an FMU ends the run, that time has an error too.
        shift = abs(ends[0] - ends[1]) / ((max(ends) - fine.signals.time[0]) or 1.0)
        events = events_of(system, coarse.outcome), events_of(system, fine.outcome)
        by_signal = {}
        for name in fine.signals:
            found = deviation(
                *_common_rows(coarse, fine, name), events=events[0], reference_events=events[1]
            )
            is_rounding = found.absolute <= fine.outcome.rounding.get(name, 0.0)
            if found.error >= WHOLLY_WRONG and not is_rounding:
                is_rounding = found.absolute <= _ROUNDING_SHARE * _largest_beside(
                    name, system, fine
                )
            by_signal[name] = max(0.0 if is_rounding else found.error, float(shift))
        return cls(coarse, fine, by_signal, events)

    @property
    def worst(self) -> str:
        return max(self.by_signal, key=self.by_signal.__getitem__)

    @property
    def size(self) -> float:
        return self.by_signal[self.worst]

    def first_excess(self, limit: float) -> float:
        """The time up to which no signal differs by more than this."""
        names = [name for name, size in self.by_signal.items() if size > limit]
        rows, (coarse, fine) = (_common_rows(self.coarse, self.fine, n) for n in names), self.events
        times = (first_excess(*each, limit, events=coarse, reference_events=fine) for each in rows)
        end = min(self.coarse.outcome.time, self.fine.outcome.time)
        return min((time for time in times if time is not None), default=end)


def _largest_beside(name: str, system: System, done: Pass) -> float:
    """The greatest size of any recorded signal from the same FMU."""
    member = next(column.signal.member for column in system.columns if column.name == name)
    beside = (column.name for column in system.columns if column.signal.member == member)
    return max(abs(extreme) for each in beside for extreme in done.outcome.extremes[each])


def _common_rows(coarse: Pass, fine: Pass, name: str) -> tuple[Any, Any, Any]:
    count = min(len(coarse.signals.rows), len(fine.signals.rows))
    count -= count > 1 and coarse.outcome.time != fine.outcome.time
    return fine.signals.time[:count], coarse.signals[name][:count], fine.signals[name][:count]


@dataclass(frozen=True)
class Estimate:
    """What is known of a run's error. With no `errors`, nothing is."""

    errors: Mapping[str, float] = field(default_factory=dict)
    holds_until: float | None = None
    """The time up to which the tolerance holds, if it does not throughout."""
    is_met: bool | None = None

    def summary(self) -> dict[str, Any]:
        return {
            "error_estimate": max(self.errors.values(), default=None),
            "error_estimates": dict(self.errors),
            "tolerance_met": self.is_met,
            "tolerance_holds_until": self.holds_until,
        }
