"""A black box that gives its derivatives and events: an FMU through model exchange."""

from __future__ import annotations

import ctypes
import math
from collections import deque
from typing import Any

from cobond.importer.description import Variable
from cobond.importer.fmi2 import Fmi2Instance
from cobond.importer.fmi3 import Fmi3Instance
from cobond.importer.instance import Instance, StepResult, Update, Wishes
from cobond.scenario.system import Member, Signal
from cobond_fmus.export.python_runtime.integrator import Vector


class _Fmi3(Fmi3Instance):
    def _instantiate(self) -> int | None:
        address: int | None = self.handle.fmi3InstantiateModelExchange(
            *self._identity(), False, False, None, self._logger()
        )
        return address

    def do_step(self, time: float, step: float) -> StepResult:
        raise TypeError("The reference's solver takes the steps.")


class _Fmi2(Fmi2Instance):
    def update_discrete_states(self) -> Update:
        again, terminate, _, changed, is_timed, next_time = self.handle.newDiscreteStates()
        return Update(again, terminate, changed, next_time if is_timed else math.inf)

    def do_step(self, time: float, step: float) -> StepResult:
        raise TypeError("The reference's solver takes the steps.")


class Box:
    def __init__(self, member: Member) -> None:
        self.member = member
        self.lines: deque[str] = deque(maxlen=5)
        fmu = member.fmu
        assert fmu.model_exchange is not None
        self.instance: Instance = (_Fmi3 if fmu.fmi == 3 else _Fmi2)(
            member.name, fmu, fmu.model_exchange, Wishes(), self
        )
        self._handle = self.instance.handle
        self.states, self._indicators = fmu.state_count, fmu.indicator_count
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
        instance, variables = self.instance, self.member.fmu.variables
        instance.instantiate()
        values = [(variables[name], value) for name, value in self.member.values.items()]
        if structural := [pair for pair in values if pair[0].causality == "structuralParameter"]:
            instance.configure(structural)
        for variable, value in values:
            if variable.causality != "structuralParameter":
                instance.write(variable, value)
        instance.enter_initialization(start, stop, tolerance)

    def exit_initialization(self) -> None:
        self.instance.exit_initialization()
        if self.member.fmu.fmi == 3:
            self.states = self._handle.getNumberOfContinuousStates()
            self._indicators = self._handle.getNumberOfEventIndicators()

    def _size(self, variable: Variable) -> int:
        variables = self.member.fmu.variables
        sizes: list[Any] = [
            size if isinstance(size, int) else self.member.values.get(size, variables[size].start)
            for size in variable.shape
        ]
        return math.prod(map(int, sizes))

    def _whole(self, variable: Variable) -> list[Any]:
        return list(self.instance.get(variable.type, [variable.reference], self._size(variable)))

    def get(self, signal: Signal) -> float:
        return float(self._whole(self.member.fmu.variables[signal.variable])[signal.element])

    def set(self, signal: Signal, value: float) -> None:
        variable = self.member.fmu.variables[signal.variable]
        if variable.name not in self._arrays:
            self._arrays[variable.name] = self._whole(variable)
        values = self._arrays[variable.name]
        convert: Any = float if "Float" in variable.type else round
        values[signal.element] = bool(value) if variable.type == "Boolean" else convert(value)
        self.instance.set(variable.type, [variable.reference], values)

    def _read(self, function: str, count: int) -> list[float]:
        values = (ctypes.c_double * count)()
        if count:
            getattr(self._handle, function)(values, count)
        return list(values)

    def load(self, time: float, states: Vector) -> None:
        self._handle.setTime(time)
        if self.states:
            self._handle.setContinuousStates((ctypes.c_double * self.states)(*states), self.states)

    def read_states(self) -> list[float]:
        return self._read("getContinuousStates", self.states)

    def rates(self) -> list[float]:
        is_three = self.member.fmu.fmi == 3
        name = "getContinuousStateDerivatives" if is_three else "getDerivatives"
        return self._read(name, self.states)

    def margins(self) -> list[float]:
        indicators = self._read("getEventIndicators", self._indicators)
        return [
            (abs(z) + 1e-300 if math.isfinite(z) else 1.0) * (1 if (z > 0) == side else -1)
            for z, side in zip(indicators, self._sides, strict=True)
        ]

    def complete_step(self) -> bool:
        """True if it wants the run to end."""
        event, terminate = self._handle.completedIntegratorStep()
        self.is_due = self.is_due or bool(event)
        return bool(terminate)

    def enter_event_mode(self) -> None:
        self._handle.enterEventMode()

    def update(self) -> bool:
        """One round of an event. True if it wants the run to end."""
        update = self.instance.update_discrete_states()
        self.is_due, self.next_time = bool(update.again), update.next_time
        return bool(update.terminate)

    def leave_event_mode(self) -> None:
        self._handle.enterContinuousTimeMode()
        self._sides = [z > 0 for z in self._read("getEventIndicators", self._indicators)]
