"""The time events of all kinds, merged in the order in which they come."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from cobond.coupling.events.kink_times import KinkTimes
from cobond.coupling.events.multirate import MultirateMember
from cobond.coupling.events.source_events import SourceEvents
from cobond.coupling.setup.startup import Context
from cobond.engine.memory import Report

if TYPE_CHECKING:
    from cobond.coupling.events.clocks import Clocks


class TimeEvents:
    """Breakpoints of formulas, tables and the timeline; the time events and kinks that members
    announce; the ends of members' own steps; and the ticks of clocks.

    Each source holds only its next time, so there is nothing to take back when a member changes its
    mind or a snapshot is restored. Times that differ only by rounding are one instant, which has
    the exact time of any tick among them.
    """

    def __init__(
        self,
        context: Context,
        sources: SourceEvents,
        multirate: Sequence[MultirateMember],
        clocks: Clocks | None,
        hiding: Sequence[int],
    ) -> None:
        """The members in `hiding` have no Event Mode. They handle an event as they arrive at it,
        and so hide what came before."""
        planner, roles = context.planner, context.wiring.roles
        self._sources, self._multirate, self._clocks = sources, multirate, clocks
        self._timing, self._hiding, self.kinks = context.timing, hiding, KinkTimes(context)
        self._announced: Any = context.memory.reports[:, Report.NEXT_EVENT].data
        self._with_event_mode = [m for m in planner.stepping if roles[m].event_mode]
        self._stopped_for = [m for m in self._with_event_mode if m not in planner.timed]
        """The engine ends its steps on the time events of the others."""

    @property
    def next_tick(self) -> float:
        return self._clocks.next_time if self._clocks else math.inf

    def next_stop(self, time: float) -> tuple[float, bool]:
        """The next time that a step must end on, and whether that step crosses an event."""
        known, hidden, shortest = self._sources.next_time, math.inf, self._timing.shortest_step
        for member in self._stopped_for:
            known = min(known, self._announced[member])
        for slow in self._multirate:
            known = min(known, slow.next_time)
        known = min(known, self.kinks.next_after(time))
        if (tick := self.next_tick) <= known + self._timing.epsilon:
            known = tick
        for member in self._hiding:
            hidden = min(hidden, self._announced[member])
        if hidden - time <= 2 * shortest:
            return min(known, hidden, *(self._announced[m] for m in self._with_event_mode)), True
        return min(known, hidden - shortest), False
