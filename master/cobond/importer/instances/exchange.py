"""The calls of model exchange, which are the same here for FMI 1, 2 and 3."""

from __future__ import annotations

import ctypes
import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from cobond.importer.instances.base import StepResult, Update
from cobond.importer.instances.fmi2 import Fmi1Or2Instance, Fmi2Instance
from cobond.importer.instances.fmi3 import Fmi3Instance
from cobond.importer.instances.loaded import LibraryInstance
from cobond.importer.loading import is_exported


class ModelExchangeInstance(LibraryInstance):
    """An FMU that gives derivatives and events, and leaves the stepping to a solver."""

    states = 0
    indicators = 0
    """How many there are, which is known once it has left initialisation."""
    _rates_function = "GetDerivatives"

    def _bound(self, function: str) -> Callable[..., Any]:
        """A solver makes these calls dozens of times a step, so they skip FMPy's wrappers."""
        return partial(self.call, f"fmi{self.fmu.fmi}{function}", self.handle.component)

    def _reader(self, function: str, count: int) -> Callable[[], list[float]]:
        call, values = self._bound(function), (ctypes.c_double * count)()

        def read() -> list[float]:
            if count:
                call(values, count)
            return values[:]

        return read

    def writer(self, references: Sequence[int], count: int) -> Callable[[Sequence[float]], None]:
        """A quick `set` for these Float64 variables, which have `count` elements."""
        is_sized, values = self.fmu.fmi == 3, (ctypes.c_double * count)()
        arguments = (*self.addressed(references)[1:], values, *[count] * is_sized)
        call = partial(self._bound("SetFloat64" if is_sized else "SetReal"), *arguments)

        def write(given: Sequence[float]) -> None:
            values[:] = list(given)
            call()

        return write

    def _counts(self) -> tuple[int, int]:
        return self.fmu.state_count, self.fmu.indicator_count

    def exit_initialization(self) -> None:
        """Exit Initialization Mode for Event Mode, and bind the calls that a solver makes."""
        super().exit_initialization()
        self.states, self.indicators = self._counts()
        self.set_time, self._set_states = self._bound("SetTime"), self._bound("SetContinuousStates")
        self._states = (ctypes.c_double * self.states)()
        self.read_states = self._reader("GetContinuousStates", self.states)
        self.read_rates = self._reader(self._rates_function, self.states)
        self.read_indicators = self._reader("GetEventIndicators", self.indicators)

    def set_states(self, states: Any) -> None:
        if self.states:
            self._states[:] = states
            self._set_states(self._states, self.states)

    def complete_step(self, is_final: bool) -> tuple[bool, bool]:
        """Whether it asks for an event, and for the run to end. A final step is never undone."""
        if not is_exported(self.handle, f"fmi{self.fmu.fmi}CompletedIntegratorStep"):
            return False, False
        event, terminate = self.handle.completedIntegratorStep(is_final)
        return bool(event), bool(terminate)

    def enter_step_mode(self) -> None:
        self.handle.enterContinuousTimeMode()

    def do_step(self, time: float, step: float, is_continued: bool = False) -> StepResult:
        raise TypeError("A solver takes the steps of model exchange.")


class Fmi3ModelExchange(ModelExchangeInstance, Fmi3Instance):
    _rates_function = "GetContinuousStateDerivatives"

    def _instantiate(self) -> Any:
        return self.handle.fmi3InstantiateModelExchange(
            *self._identity(), False, self.options.is_logging, None, self._logger()
        )

    def _counts(self) -> tuple[int, int]:
        return self.handle.getNumberOfContinuousStates(), self.handle.getNumberOfEventIndicators()


class Fmi2ModelExchange(ModelExchangeInstance, Fmi2Instance):
    def update_discrete_states(self) -> Update:
        again, terminate, _, changed, is_timed, next_time = self.handle.newDiscreteStates()
        return Update(again, terminate, changed, next_time if is_timed else math.inf)


class Fmi1ModelExchange(ModelExchangeInstance, Fmi1Or2Instance):
    """FMI 1 has no modes."""

    _free_function = "fmi1FreeModelInstance"

    def _instantiate(self) -> Any:
        return self.handle.fmi1InstantiateModel(
            self.name.encode(), self.fmu.token.encode(), self._callbacks, self.options.is_logging
        )

    def enter_initialization(self, start: float, stop: float, tolerance: float | None) -> None:
        self.handle.setTime(start)
        self.handle.initialize(tolerance is not None, tolerance or 0.0)
        self.is_running = True

    def complete_step(self, is_final: bool) -> tuple[bool, bool]:
        return self.handle.completedIntegratorStep(), False

    def enter_event_mode(self) -> None:
        pass

    def enter_step_mode(self) -> None:
        pass

    def update_discrete_states(self) -> Update:
        converged, _, changed, terminate, is_timed, next_time = self.handle.eventUpdate()
        return Update(not converged, terminate, changed, next_time if is_timed else math.inf)


BY_FMI_VERSION: dict[int, type[ModelExchangeInstance]] = {
    1: Fmi1ModelExchange,
    2: Fmi2ModelExchange,
    3: Fmi3ModelExchange,
}
