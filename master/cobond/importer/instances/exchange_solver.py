"""A model-exchange FMU under a solver in Python: for FMI 1, and where there is no compiler."""

from __future__ import annotations

import ctypes
import math
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from cobond.errors import SimulationError
from cobond.importer.instances.base import StepResult, Update
from cobond.importer.instances.exchange import ModelExchangeInstance
from cobond.importer.instances.hybrid import EventDue, HybridFmu
from cobond.importer.instances.solved import SolvedInstance
from cobond_fmus.solvers import Failure
from cobond_fmus.solvers.integrator import Integrator, rounding

Part = TypeVar("Part")
_MODEL_STATE = ("next_time", "completed", "wants_event", "_were_positive", "_peaks")


def _copy(part: Part) -> Part:
    """`copy.copy`, at a fifth of its cost: every step saves the state."""
    twin = object.__new__(type(part))
    twin.__dict__ = part.__dict__.copy()
    return twin


class ModelExchangeSolver(SolvedInstance):
    def __init__(self, inner: ModelExchangeInstance) -> None:
        super().__init__(inner)
        self._in_continuous_time = False
        self._captured: dict[int | None, tuple[Integrator, HybridFmu]] = {}

    @property
    def in_continuous_time(self) -> bool:
        return self._in_continuous_time

    @property
    def time(self) -> float:
        return self._solver.time

    def exit_initialization(self) -> None:
        self._time_resolution = rounding(max(abs(self.start), abs(self.stop)))
        may_roll_back = self.interface.rollback
        self._model = HybridFmu(self.inner, self.start, may_roll_back, self._input_setter())
        self._model.exit_initialization()
        self._solver = Integrator(self.start, np.zeros(self.inner.states), self.tolerance)

    def _input_setter(self) -> Callable[[float], None]:
        curved, curves = self.options.curved, self.options.curves
        if not curved or not curves:
            return lambda time: None
        count = sum(self.inner.size(self.settables["Float64", each]) for each in curved)
        write = self.inner.writer(curved, count)
        return lambda time: write(curves(time))

    def do_step(self, time: float, step: float, is_continued: bool = False) -> StepResult:
        end, solver, model = time + step, self._solver, self._model
        if model.wants_end:
            return StepResult(False, False, True, time)
        model.forget_loaded()
        try:
            solver.advance(model, max(end, solver.time))
        except EventDue:
            reached = min(max(solver.time, time), end)
            return StepResult(False, not model.wants_end, model.wants_end, reached)
        except Failure as failure:
            raise SimulationError(f"{self.name}: {failure}") from None
        return StepResult(False, False, False, end)

    def enter_event_mode(self) -> None:
        if not self._in_continuous_time:
            return
        solver, model = self._solver, self._model
        # An FMU recognises its time event only once its own time has been reached.
        if solver.time < model.next_time <= solver.time + self._time_resolution:
            solver.time = model.completed = model.next_time
            self.inner.set_time(solver.time)
            self.inner.set_states(solver.y.tolist())
        self.inner.enter_event_mode()
        self._in_continuous_time = model.wants_event = False

    def update_discrete_states(self) -> Update:
        return self._model.update_discrete_states()

    def enter_step_mode(self) -> None:
        if not self._model.wants_end:
            self._model.leave_event_mode()
            self._solver.y, self._in_continuous_time = np.array(self.inner.read_states()), True

    def solver_state(self) -> Any:
        return vars(self._solver), {name: getattr(self._model, name) for name in _MODEL_STATE}

    def restore_solver(self, state: Any) -> None:
        vars(self._solver).update(state[0])
        vars(self._model).update(state[1])

    def _move_solver(self, time: float) -> None:
        self._solver = Integrator(time, self._solver.y, self.tolerance)
        self._model.completed, self._model.next_time = time, math.inf

    def capture(self) -> ctypes.c_void_p:
        state: ctypes.c_void_p = self.inner.capture()
        self._captured[state.value] = _copy(self._solver), _copy(self._model)
        return state

    def resume(self, state: ctypes.c_void_p) -> None:
        self.inner.resume(state)
        solver, model = self._captured[state.value]
        self._solver, self._model = _copy(solver), _copy(model)
        self._in_continuous_time = not model.wants_end

    def forget(self, state: ctypes.c_void_p) -> None:
        self._captured.pop(state.value, None)
        self.inner.forget(state)
