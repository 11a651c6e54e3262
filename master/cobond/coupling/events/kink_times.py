"""The kinks that members announce ahead, such as the points of a table of the time."""

from __future__ import annotations

import math

from cobond.coupling.setup.startup import Context


class KinkTimes:
    """Under a tolerance a step ends on each, or the other members could miss a whole pulse."""

    def __init__(self, context: Context) -> None:
        members = context.planner.stepping if context.planner.settings.step is None else []
        self._timing = context.timing
        self._variables = [
            (instance, [instance.fmu.variables[name].reference])
            for instance in (context.instances[member] for member in members)
            if (name := instance.fmu.extensions.next_kink_time)
        ]
        self._next = math.inf

    def next_after(self, time: float) -> float:
        self._next = math.inf
        for instance, references in self._variables:
            announced = instance.get("Float64", references, 1)[0]
            self._next = min(self._next, max(announced, time + self._timing.shortest_step))
        return self._next

    def is_reached(self, time: float) -> bool:
        return self._next <= time + self._timing.epsilon
