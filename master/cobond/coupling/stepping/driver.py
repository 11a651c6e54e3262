"""What stepping under a tolerance and with a fixed step have in common."""

from __future__ import annotations

from abc import ABC, abstractmethod

from cobond.coupling.outcome import Outcome
from cobond.coupling.parts import Predictor
from cobond.coupling.setup.startup import Context
from cobond.coupling.state import Restorable, Stateful
from cobond.coupling.stepping.executor import Executor
from cobond.coupling.stepping.monitor import Monitor
from cobond.coupling.stepping.step import CommunicationStep
from cobond.coupling.stepping.step_outcome import StepOutcome
from cobond.engine.memory import Register


class Driver(Stateful, ABC):
    """Takes the steps from one event to the next."""

    def __init__(
        self,
        context: Context,
        executor: Executor,
        step: CommunicationStep,
        monitor: Monitor,
        predictor: Predictor,
    ) -> None:
        self._context, self._executor, self._step = context, executor, step
        self._monitor, self._predictor = monitor, predictor
        self._timing, self._settings = context.timing, context.planner.settings
        self._memory, self._r = context.memory, context.memory.registers
        self._r[Register.DEGREE] = float(context.planner.degree)
        self.parts: list[Restorable] = []
        """Its own parts that have a state."""

    @abstractmethod
    def advance(self, limit: float) -> StepOutcome:
        """Step up to `limit`, or until a step interrupts. Returns the last step's outcome."""

    @abstractmethod
    def warnings(self) -> list[str]: ...

    def report(self, outcome: Outcome) -> None:
        """Add what the driver found out to the run's outcome."""
        outcome.warnings += self.warnings()

    def cross(self, end: float) -> StepOutcome:
        outcome = self._step.attempt_crossing(end).then(self._step.accept())
        self._monitor.checkpoint()
        return outcome

    def _worst_signal(self) -> int:
        return self._memory.worst_signal(self._context.wiring.signals)
