"""How an attempt at a communication step ends: with a StepOutcome, or by StepRejected."""

from __future__ import annotations

from typing import NamedTuple

from cobond.coupling.parts import Vector


class StepOutcome(NamedTuple):
    interrupts: bool = False
    """The driver has to return after this step, so that events are looked for."""
    event_source: str | None = None
    """The member or signal that has an event at the step's end, or had one within it."""
    has_jumped: bool = False
    """The signals are from after a discontinuity, so the step's error estimate means nothing."""
    extremes: Vector | None = None
    """The signals' lows and highs before the jump."""

    def then(self, later: StepOutcome) -> StepOutcome:
        """This and a later outcome within the same step, together."""
        if later is SMOOTH:
            return self
        return StepOutcome(
            self.interrupts or later.interrupts,
            later.event_source or self.event_source,
            self.has_jumped or later.has_jumped,
            self.extremes if later.extremes is None else later.extremes,
        )


SMOOTH, INTERRUPTED = StepOutcome(), StepOutcome(interrupts=True)


class StepRejected(Exception):
    """The step could not be finished, and has to be tried again ending at `end`."""

    def __init__(self, end: float, crosses_event: bool = False, all_stepped: bool = False) -> None:
        self.end, self.crosses_event = end, crosses_event
        self.all_stepped = all_stepped
        """Every member had finished its DoStep by then."""
