"""A model-exchange FMU as an ODE solver sees it: rates, event indicators and events.

The master's model-exchange solver and the monolithic reference both go through `HybridFmu`.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np

from cobond.importer.instances.base import DISCARD, CallFailed, Update
from cobond.importer.instances.exchange import ModelExchangeInstance
from cobond_fmus.solvers.integrator import Vector, rounding
from cobond_fmus.solvers.kinks import Kinks

_NOTHING_LOADED: tuple[float, list[float] | None] = (math.nan, None)


class FmuRates(ABC):
    """Rates that come from FMUs, which give no Jacobian and may discard a point."""

    kinks = Kinks((), (), lambda *_: [], lambda *_: [])
    """An FMU can declare its kinks only as events."""
    _peaks: list[float]
    """The largest size that each state has had."""
    _discarded: CallFailed | None = None

    @abstractmethod
    def _read_rates(self, time: float, y: Vector | list[float]) -> list[float]: ...

    def rates(self, time: float, y: Vector | list[float]) -> list[float]:
        """NaN where an FMU discards the point, which makes the solver try a shorter step."""
        try:
            if math.isfinite(sum(y)):
                return self._read_rates(time, y)
        except CallFailed as failure:
            if failure.status != DISCARD:
                raise
            self._discarded = failure
        return [math.nan] * len(y)

    def jacobian(self, time: float, y: Vector) -> Vector:
        """By forward differences, each in proportion to the largest size of its state."""
        here, sizes = np.array(self.rates(time, y)), np.maximum(self._peaks, abs(y))
        steps = np.diag(1e-7 * np.where(sizes > 0, sizes, 1e-3))
        columns = [(self.rates(time, y + step) - here) / step.max() for step in steps]
        return np.reshape(columns, (len(y), len(y))).T

    def raise_fault(self) -> None:
        if self._discarded:
            raise self._discarded

    def _note_step(self, y: Vector) -> None:
        self._discarded, self._peaks = None, list(map(max, self._peaks, map(abs, y.tolist())))


class EventDue(Exception):
    """Stops the solver's advance, so that the master can handle the event."""


class HybridFmu(FmuRates):
    """Its attributes are replaced rather than changed in place, so a shallow copy is a snapshot."""

    def __init__(
        self,
        instance: ModelExchangeInstance,
        start: float,
        may_roll_back: bool = False,
        set_inputs: Callable[[float], None] = lambda time: None,
    ) -> None:
        self.instance, self._may_roll_back, self._set_inputs = instance, may_roll_back, set_inputs
        self.last_flipped = f"an event indicator of {instance.name}"
        self.next_time = math.inf
        self.completed = start
        """The end of the last completed step. The standard forbids going back before it."""
        self.wants_event = self.wants_end = False
        self._were_positive: list[bool] = []
        """For each event indicator, after the last event."""
        self._loaded = _NOTHING_LOADED

    def exit_initialization(self) -> None:
        """Afterwards the FMU is in Event Mode."""
        self.instance.exit_initialization()
        self.states, self.has_indicators = self.instance.states, self.instance.indicators > 0
        self._peaks = [0.0] * self.states

    def load(self, time: float, y: Vector | list[float]) -> None:
        """Give the FMU this time and these states, unless it was given them last."""
        states = y if isinstance(y, list) else y.tolist()
        (last_time, last_states), self._loaded = self._loaded, _NOTHING_LOADED
        if time != last_time:
            self.instance.set_time(max(time, self.completed))
        if states != last_states:
            self.instance.set_states(states)
        if time != last_time:
            self._set_inputs(time)
        self._loaded = time, states

    def forget_loaded(self) -> None:
        """Make the next `load` set everything, as after a change of the FMU's inputs or states."""
        self._loaded = _NOTHING_LOADED

    def read_indicators(self) -> list[float]:
        """Each is negative if it has crossed zero since the last event, and otherwise positive."""
        return [
            (abs(z) + 1e-300 if math.isfinite(z) else 1.0) * (1 if (z > 0) == was_positive else -1)
            for z, was_positive in zip(
                self.instance.read_indicators(), self._were_positive, strict=True
            )
        ]

    def complete_step(self, time: float) -> None:
        self.completed = max(time, self.completed)
        self.wants_event, self.wants_end = self.instance.complete_step(not self._may_roll_back)

    def update_discrete_states(self) -> Update:
        if self.wants_end:
            return Update(False, True, False)
        update = self.instance.update_discrete_states()
        self.wants_event, self.wants_end = bool(update.again), bool(update.terminate)
        # Some FMUs go on announcing a time event that they have had.
        self.next_time = update.next_time if update.next_time > self.completed else math.inf
        return update._replace(next_time=self.next_time)

    def leave_event_mode(self) -> None:
        self.instance.enter_step_mode()
        self._were_positive = [z > 0 for z in self.instance.read_indicators()]

    # The rest is the integrator's `Hybrid` protocol, for solving this FMU by itself.

    def _read_rates(self, time: float, y: Vector | list[float]) -> list[float]:
        self.load(time, y)
        return self.instance.read_rates()

    def term_sizes(self, time: float, y: Vector) -> list[float]:
        return [0.0] * len(y)

    def event_indicators(self, time: float, y: Vector) -> list[float]:
        self.load(time, y)
        return self.read_indicators()

    def accept(self, time: float, y: Vector) -> bool:
        self._note_step(y)
        self.load(time, y)
        self.complete_step(time)
        return self.wants_event or self.wants_end

    def handle_events(self, time: float, y: Vector) -> None:
        if time > self.completed:
            self.accept(time, y)
        has_crossed = self.has_indicators and min(self.event_indicators(time, y)) < 0
        is_due = self.next_time <= time + rounding(time)
        if has_crossed or is_due or self.wants_event or self.wants_end:
            raise EventDue
