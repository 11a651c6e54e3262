"""Recording strings and binaries, which the rows cannot hold and no polynomial can interpolate."""

from __future__ import annotations

import math

from cobond.coupling.setup.startup import Context
from cobond.coupling.state import Stateful
from cobond.engine.memory import Register


def as_text(value: str | bytes) -> str:
    raw = value.hex() if isinstance(value, bytes) else value
    return raw.encode(errors="surrogateescape").decode(errors="replace")


class TextRecorder(Stateful):
    """Reads them after each event and at each row's time, on which a step therefore has to end.

    A fixed step is not shortened: a row between two steps has the text of the step before.
    """

    state_fields = ("next_time", "_changes")

    def __init__(self, context: Context) -> None:
        self._context, self._columns = context, context.wiring.system.texts
        self.next_time = math.inf
        self._changes: list[list[tuple[float, str]]] = [[] for _ in self._columns]

    def changes(self) -> dict[str, list[tuple[float, str]]]:
        """For each column, the times from which it has another text."""
        return {
            column.name: [*own] for column, own in zip(self._columns, self._changes, strict=True)
        }

    def sample(self) -> None:
        if not self._columns:
            return
        context = self._context
        time = float(context.memory.registers[Register.TIME])
        for column, changes in zip(self._columns, self._changes, strict=True):
            text = as_text(context.read(column.signal)[column.signal.element])
            if not changes or changes[-1][1] != text:
                # A row's time may lie a few floats before the end of the step that reaches it.
                changes.append((time - context.timing.epsilon, text))
        self.next_time = self._after(time)

    def _after(self, time: float) -> float:
        timing, settings = self._context.timing, self._context.planner.settings

        def grid(moment: float, length: float, ahead: int) -> float:
            count = math.floor((moment - timing.start + timing.epsilon) / length)
            return timing.start + (count + ahead) * length

        if settings.step is None:
            return grid(time, settings.output_interval, 1)
        next_step = grid(time, settings.step, 1)
        row = grid(next_step - 2 * timing.epsilon, settings.output_interval, 1)
        return max(grid(row, settings.step, 0), next_step)
