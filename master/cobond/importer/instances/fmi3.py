"""Instances of FMI 3."""

from __future__ import annotations

import ctypes
import math
import os
from collections.abc import Sequence
from typing import Any

from fmpy import fmi3

from cobond.importer.description import Value, Variable
from cobond.importer.instances.base import (
    DISCARD,
    ERROR,
    OK,
    CallFailed,
    Instance,
    StepResult,
    Update,
)
from cobond.importer.instances.clocks import ClockCalls
from cobond.importer.instances.loaded import LibraryInstance, decoded, encoded

_STORED_AS = {"Enumeration": "Int64"}
_UPDATE = "fmi3UpdateDiscreteStates"


class Fmi3Instance(LibraryInstance):
    """What its three interfaces have in common."""

    _free_function = "fmi3FreeInstance"
    _failure: BaseException | None = None
    """What went wrong in a callback. An exception cannot pass through C code."""

    def instantiate(self) -> None:
        super().instantiate()
        if self.fmu.clocks or self.interface is self.fmu.scheduled_execution:
            self.clocks = ClockCalls(self)
            own = self.handle.functions[_UPDATE]
            self._on_event = ctypes.CFUNCTYPE(own.restype, *own.argtypes)(self._update_for_c)

    def address(self, function: str) -> int | None:
        # An update ends the ticks of its clocks, so they have to be looked at, whoever calls it.
        if function == _UPDATE and self.fmu.has_own_ticks:
            return ctypes.cast(self._on_event, ctypes.c_void_p).value
        return super().address(function)

    def _update_for_c(self, _: int, *results: Any) -> int:
        try:
            again, terminate, changed, next_time = self.update_discrete_states()
        except BaseException as failure:
            self._failure = failure
            return failure.status if isinstance(failure, CallFailed) else ERROR
        values = (again, terminate, changed, changed, next_time < math.inf, next_time)
        for result, value in zip(results, values, strict=True):
            result[0] = value
        return OK

    def culprit(self, function: str, status: int) -> tuple[Instance, str, int]:
        failure, self._failure = self._failure, None
        if isinstance(failure, CallFailed):
            return self, failure.function, failure.status
        if failure:
            raise failure
        return self, function, status

    def _identity(self) -> tuple[bytes, bytes, bytes]:
        resources = os.fsencode(self.handle.folder / "resources" / "_")[:-1]  # With its separator.
        return self.name.encode(), self.fmu.token.encode(), resources

    def _logger(self) -> Any:
        self._on_log = fmi3.fmi3LogMessageCallback(
            lambda _, status, category, message: self.log(status, message)
        )
        return self._on_log

    def configure(self, values: Sequence[tuple[Variable, Value]]) -> None:
        self.handle.enterConfigurationMode()
        for variable, value in values:
            self.write(variable, value)
            self._structure[variable.name] = value
        self.handle.exitConfigurationMode()

    def enter_initialization(self, start: float, stop: float, tolerance: float | None) -> None:
        self.handle.enterInitializationMode(tolerance, start, self.told(stop))

    def get(self, kind: str, references: Sequence[int], count: int) -> Sequence[Any]:
        if kind == "String":
            texts = (ctypes.c_char_p * count)()
            self.handle.fmi3GetString(*self.addressed(references), texts, count)
            return list(map(decoded, texts))
        getter = getattr(self.handle, f"get{_STORED_AS.get(kind, kind)}")
        values: Sequence[Any] = getter(references, count)
        return [value or b"" for value in values] if kind == "Binary" else values

    def set(self, kind: str, references: Sequence[int], values: Sequence[Any]) -> None:
        if kind == "String":
            self.handle.fmi3SetString(*self.addressed(references), encoded(values), len(values))
        else:
            getattr(self.handle, f"set{_STORED_AS.get(kind, kind)}")(references, values)

    def directional_derivative(
        self, unknowns: Sequence[int], knowns: Sequence[int], seed: Sequence[float], count: int
    ) -> Any:
        return self.handle.getDirectionalDerivative(unknowns, knowns, seed, count)

    def update_discrete_states(self) -> Update:
        clocks = self.clocks
        has_news = bool(clocks and clocks.note_ticks(is_before_update=True))
        again, terminate, _, changed, is_timed, next_time = self.handle.updateDiscreteStates()
        if clocks and not terminate:
            # Asking for another update makes the engine stop, and leave the event to Python.
            again |= clocks.note_intervals() | clocks.note_ticks(is_before_update=False) | has_news
        return Update(again, terminate, changed, next_time if is_timed else math.inf)


class Fmi3Slave(Fmi3Instance):
    in_kernel = True

    def _instantiate(self) -> Any:
        options = self.options
        callback, environment = options.callback or (self._set_curves, None)
        self._on_update = fmi3.fmi3IntermediateUpdateCallback(callback if options.curved else 0)
        return self.handle.fmi3InstantiateCoSimulation(
            *self._identity(),
            False,
            options.is_logging,
            options.event_mode,
            options.event_mode and not self.is_rigid,  # After an early return, the rest is shorter.
            (ctypes.c_uint32 * len(options.curved))(*options.curved) if options.curved else None,
            len(options.curved),
            environment,
            self._logger(),
            self._on_update,
        )

    def _set_curves(self, _: int, time: float, is_asked: bool, *rest: Any) -> None:
        if early_return_requested := rest[3]:
            early_return_requested[0] = False
        if is_asked and self.options.curves:
            try:
                self.set("Float64", self.options.curved, self.options.curves(time))
            except CallFailed as failure:
                self._failure = failure

    def do_step(self, time: float, step: float, is_continued: bool = False) -> StepResult:
        event, terminate, early = ctypes.c_bool(), ctypes.c_bool(), ctypes.c_bool()
        reached, is_final = ctypes.c_double(math.nan), self.is_final(is_continued)
        outputs = (*map(ctypes.byref, (event, terminate, early)), ctypes.byref(reached))
        try:
            self.handle.fmi3DoStep(self.handle.component, time, step, is_final, *outputs)
        except CallFailed as failure:
            if failure.status != DISCARD:
                raise
            return StepResult(True, False, terminate.value, time)
        if self._failure:
            raise self._failure
        self.own_time = None if math.isnan(reached.value) else reached.value
        end = time if self.own_time is None else self.own_time
        is_short = early or (terminate and time < end < time + step)
        return StepResult(False, event.value, terminate.value, end if is_short else time + step)

    def enter_step_mode(self) -> None:
        self.handle.enterStepMode()
