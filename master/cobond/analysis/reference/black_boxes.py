"""A black box that gives its derivatives and events: an FMU through model exchange."""

from __future__ import annotations

import math
from collections import deque
from typing import Any

from cobond.importer.description import Variable
from cobond.importer.instances.base import InstanceOptions, as_signal
from cobond.importer.instances.exchange import EQUATIONS
from cobond.importer.instances.factory import prepare
from cobond.system import Member, Signal
from cobond_fmus.solvers.integrator import Vector


class Box:
    def __init__(self, member: Member) -> None:
        self.member = member
        self.lines: deque[str] = deque(maxlen=5)
        fmu = member.fmu
        assert fmu.model_exchange is not None
        self.instance = EQUATIONS[fmu.fmi](
            member.name, fmu, fmu.model_exchange, InstanceOptions(), self
        )
        self.states = 0
        self._time = self._completed = -math.inf
        self._sides: list[bool] = []
        self._arrays: dict[str, list[Any]] = {}
        self.next_time = math.inf
        self.is_due = True
        """Its discrete states are to be updated."""

    def note(self, member: str, call: str) -> None:
        pass

    def log(self, member: str, status: int, message: str) -> None:
        self.lines.append(message)

    def enter_initialization(self, start: float, stop: float, tolerance: float) -> None:
        prepare(self.instance, self.member.values, start, stop, tolerance)

    def exit_initialization(self) -> None:
        self.instance.leave_initialization()
        self.states = self.instance.states

    def _whole(self, variable: Variable) -> list[Any]:
        count = self.instance.size(variable)
        return list(self.instance.get(variable.type, [variable.reference], count))

    def get(self, signal: Signal) -> float:
        value = self._whole(self.member.fmu.variables[signal.variable])[signal.element]
        return as_signal(self.member.label(signal.variable), value)

    def set(self, signal: Signal, value: float) -> None:
        variable = self.member.fmu.variables[signal.variable]
        if variable.name not in self._arrays:
            self._arrays[variable.name] = self._whole(variable)
        values = self._arrays[variable.name]
        values[signal.element] = variable.converted(value)
        self.instance.write(variable, tuple(values))

    def load(self, time: float, states: Vector) -> None:
        # The standard forbids going back before a completed step, even by a rounding error.
        self._time = max(time, self._completed)
        self.instance.load(self._time, states)

    def read_states(self) -> list[float]:
        return self.instance.read_states()

    def rates(self) -> list[float]:
        return self.instance.read_rates()

    def event_indicators(self) -> list[float]:
        return self.instance.read_margins(self._sides)

    def complete_step(self) -> bool:
        """True if it wants the run to end."""
        self._completed = self._time
        event, terminate = self.instance.complete_step(is_final=True)
        self.is_due = self.is_due or event
        return terminate

    def enter_event_mode(self) -> None:
        self._completed = self._time
        self.instance.enter_event_mode()

    def update(self) -> bool:
        """One round of an event. True if it wants the run to end."""
        update = self.instance.update_discrete_states()
        self.is_due, self.next_time = bool(update.again), update.next_time
        return bool(update.terminate)

    def leave_event_mode(self) -> None:
        self.instance.enter_step_mode()
        self._sides = self.instance.read_sides()
