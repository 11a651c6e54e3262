"""The calls of model exchange, which are the same here for FMI 1, 2 and 3."""

from __future__ import annotations

import ctypes
import math
from collections.abc import Iterable

from cobond.importer.fmi2 import Fmi2Instance, OldInstance
from cobond.importer.fmi3 import Fmi3Instance
from cobond.importer.instance import StepResult, Update
from cobond.importer.loaded import Loaded


class Equations(Loaded):
    """An FMU that gives derivatives and events, and leaves the stepping to a solver."""

    states = 0
    indicators = 0
    """Both are known once it has left initialisation."""
    _rates_function = "getDerivatives"

    def _read(self, function: str, count: int) -> list[float]:
        values = (ctypes.c_double * count)()
        if count:
            getattr(self.handle, function)(values, count)
        return values[:]

    def _counts(self) -> tuple[int, int]:
        return self.fmu.state_count, self.fmu.indicator_count

    def leave_initialization(self) -> None:
        """Afterwards it is in Event Mode."""
        self.exit_initialization()
        self.states, self.indicators = self._counts()

    def load(self, time: float, states: Iterable[float]) -> None:
        self.handle.setTime(time)
        if self.states:
            self.handle.setContinuousStates((ctypes.c_double * self.states)(*states), self.states)

    def read_states(self) -> list[float]:
        return self._read("getContinuousStates", self.states)

    def read_rates(self) -> list[float]:
        return self._read(self._rates_function, self.states)

    def read_sides(self) -> list[bool]:
        """Which event indicators are above zero."""
        return [z > 0 for z in self._read("getEventIndicators", self.indicators)]

    def read_margins(self, sides: list[bool]) -> list[float]:
        """How far each indicator is from leaving its side: negative if it has, and never zero."""
        return [
            (abs(z) + 1e-300 if math.isfinite(z) else 1.0) * (1 if (z > 0) == side else -1)
            for z, side in zip(
                self._read("getEventIndicators", self.indicators), sides, strict=True
            )
        ]

    def complete_step(self, is_final: bool) -> tuple[bool, bool]:
        """Whether it asks for an event, and for the run to end. A final step is never undone."""
        event, terminate = self.handle.completedIntegratorStep(is_final)
        return bool(event), bool(terminate)

    def enter_event_mode(self) -> None:
        self.handle.enterEventMode()

    def enter_step_mode(self) -> None:
        self.handle.enterContinuousTimeMode()

    def do_step(self, time: float, step: float) -> StepResult:
        raise TypeError("A solver takes the steps of model exchange.")


class Fmi3Equations(Equations, Fmi3Instance):
    _rates_function = "getContinuousStateDerivatives"

    def _instantiate(self) -> int | None:
        address: int | None = self.handle.fmi3InstantiateModelExchange(
            *self._identity(), False, False, None, self._logger()
        )
        return address

    def _counts(self) -> tuple[int, int]:
        return self.handle.getNumberOfContinuousStates(), self.handle.getNumberOfEventIndicators()


class Fmi2Equations(Equations, Fmi2Instance):
    def update_discrete_states(self) -> Update:
        again, terminate, _, changed, is_timed, next_time = self.handle.newDiscreteStates()
        return Update(again, terminate, changed, next_time if is_timed else math.inf)


class Fmi1Equations(Equations, OldInstance):
    """FMI 1 has no modes."""

    def _instantiate(self) -> int | None:
        address: int | None = self.handle.fmi1InstantiateModel(
            self.name.encode(), self.fmu.token.encode(), self._callbacks, False
        )
        return address

    def _free(self) -> None:
        self.handle.fmi1FreeModelInstance(self.handle.component)

    def enter_initialization(self, start: float, stop: float, tolerance: float | None) -> None:
        self.handle.setTime(start)
        self.handle.initialize(tolerance is not None, tolerance or 0.0)
        self.is_running = True

    def exit_initialization(self) -> None:
        pass

    def complete_step(self, is_final: bool) -> tuple[bool, bool]:
        return self.handle.completedIntegratorStep(), False

    def enter_event_mode(self) -> None:
        pass

    def enter_step_mode(self) -> None:
        pass

    def update_discrete_states(self) -> Update:
        converged, _, changed, terminate, is_timed, next_time = self.handle.eventUpdate()
        return Update(not converged, terminate, changed, next_time if is_timed else math.inf)


EQUATIONS: dict[int, type[Equations]] = {1: Fmi1Equations, 2: Fmi2Equations, 3: Fmi3Equations}
"""By FMI version."""
