"""A member without equations, which the reference reaches through model exchange."""

from __future__ import annotations

from collections import deque
from typing import Any

from cobond.importer.description import Variable
from cobond.importer.instances.base import InstanceOptions, as_signal
from cobond.importer.instances.exchange import BY_FMI_VERSION
from cobond.importer.instances.hybrid import HybridFmu
from cobond.system import Member, Signal


class BlackBox(HybridFmu):
    """It reads and sets the FMU by signals, and is the logger that keeps its last messages."""

    def __init__(self, member: Member, start: float) -> None:
        self.member, fmu = member, member.fmu
        self.messages: deque[str] = deque(maxlen=5)
        self._arrays: dict[str, list[Any]] = {}
        assert fmu.model_exchange is not None
        make = BY_FMI_VERSION[fmu.fmi]
        super().__init__(make(member.name, fmu, fmu.model_exchange, InstanceOptions(), self), start)
        self.wants_event = True  # Initialisation ends with an event iteration.

    def note(self, member: str, call: str) -> None:
        pass

    def log(self, member: str, status: int, message: str) -> None:
        self.messages.append(message)

    def _elements(self, variable: Variable) -> list[Any]:
        count = self.instance.size(variable)
        return list(self.instance.get(variable.type, [variable.reference], count))

    def get(self, signal: Signal) -> float:
        value = self._elements(self.member.fmu.variables[signal.variable])[signal.element]
        return as_signal(self.member.label(signal.variable), value)

    def set(self, signal: Signal, value: float) -> None:
        variable = self.member.fmu.variables[signal.variable]
        if variable.name not in self._arrays:
            self._arrays[variable.name] = self._elements(variable)
        values = self._arrays[variable.name]
        values[signal.element] = variable.converted(value)
        self.instance.write(variable, tuple(values))
