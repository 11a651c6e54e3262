"""A model-exchange FMU under a solver of its own, so that the master can step it like any other."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from cobond.errors import SimulationError
from cobond.importer.description import Value, Variable
from cobond.importer.instances.base import EventIterationFailed, Instance, StepResult, Update
from cobond.importer.instances.exchange import ModelExchangeInstance
from cobond.importer.instances.hybrid import EventDue, HybridFmu
from cobond_fmus.solvers import Failure
from cobond_fmus.solvers.integrator import Integrator, rounding

Part = TypeVar("Part")

_DEFAULT_TOLERANCE = 1e-8
"""For runs at a fixed step, which have no tolerance of their own."""


def _copy(part: Part) -> Part:
    """`copy.copy`, at a fifth of its cost: every step saves the state."""
    twin = object.__new__(type(part))
    twin.__dict__ = part.__dict__.copy()
    return twin


class ModelExchangeSolver(Instance):
    """It stops early at events, and its outputs follow its inputs at once."""

    def __init__(self, instance: ModelExchangeInstance) -> None:
        super().__init__(instance.name, instance.fmu, instance.interface, instance.options)
        self._instance = instance
        self._in_continuous_time = False
        self._captured: dict[int | None, tuple[Integrator, HybridFmu]] = {}
        self._inputs = {
            (self._stored_as(v.type), v.reference): v
            for v in self.fmu.variables.values()
            if v.causality == "input" or v.variability == "tunable"
        }
        self._continuous_inputs = {
            v.reference for v in self._inputs.values() if v.type == "Float64" and v.is_continuous
        }

    def _stored_as(self, kind: str) -> str:
        return kind if kind != "Enumeration" else "Int64" if self.fmu.fmi == 3 else "Int32"

    @property
    def is_sound(self) -> bool:
        return self._instance.is_sound

    def instantiate(self) -> None:
        self._instance.instantiate()

    def close(self) -> None:
        try:
            if self.is_sound:
                self.forget(self.saved)
        finally:
            self._instance.close()

    def configure(self, values: Sequence[tuple[Variable, Value]]) -> None:
        self._instance.configure(values)

    def enter_initialization(self, start: float, stop: float, tolerance: float | None) -> None:
        self._start, self._tolerance = start, tolerance or _DEFAULT_TOLERANCE
        self._time_resolution = rounding(max(abs(start), abs(stop)))
        self._instance.enter_initialization(start, stop, tolerance)

    def exit_initialization(self) -> None:
        may_roll_back = self.interface.rollback
        self._model = HybridFmu(self._instance, self._start, may_roll_back, self._input_setter())
        self._model.exit_initialization()
        self._solver = Integrator(self._start, np.zeros(self._instance.states), self._tolerance)

    def _input_setter(self) -> Callable[[float], None]:
        curved, curves = self.options.curved, self.options.curves
        if not curved or not curves:
            return lambda time: None
        count = sum(self._instance.size(self._inputs["Float64", each]) for each in curved)
        write = self._instance.writer(curved, count)
        return lambda time: write(curves(time))

    def get(self, kind: str, references: Sequence[int], count: int) -> Sequence[Any]:
        return self._instance.get(kind, references, count)

    def set(self, kind: str, references: Sequence[int], values: Sequence[Any]) -> None:
        instance = self._instance
        if not self._in_continuous_time or (
            kind == "Float64" and self._continuous_inputs.issuperset(references)
        ):
            instance.set(kind, references, values)
            return
        jumps, first = [], 0
        for reference in references:
            variable = self._inputs[self._stored_as(kind), reference]
            own = values[first : (first := first + instance.size(variable))]
            if variable.is_continuous:
                instance.set(kind, [reference], own)
            elif list(instance.get(kind, [reference], len(own))) != list(own):
                jumps.append((reference, own))
        if jumps:
            # A discrete input may change only in Event Mode, which the master has not entered.
            self.enter_event_mode()
            for reference, own in jumps:
                instance.set(kind, [reference], own)
            try:
                self.iterate_event()
            except EventIterationFailed as error:
                raise EventIterationFailed(f"At t = {self._solver.time:.9g} s, {error}") from None
            self.enter_step_mode()

    def do_step(self, time: float, step: float) -> StepResult:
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
            self._instance.set_time(solver.time)
            self._instance.set_states(solver.y.tolist())
        self._instance.enter_event_mode()
        self._in_continuous_time = model.wants_event = False

    def update_discrete_states(self) -> Update:
        return self._model.update_discrete_states()

    def enter_step_mode(self) -> None:
        if not self._model.wants_end:
            self._model.leave_event_mode()
            self._solver.y, self._in_continuous_time = np.array(self._instance.read_states()), True

    def capture(self) -> ctypes.c_void_p:
        state: ctypes.c_void_p = self._instance.capture()
        self._captured[state.value] = _copy(self._solver), _copy(self._model)
        return state

    def resume(self, state: ctypes.c_void_p) -> None:
        self._instance.resume(state)
        solver, model = self._captured[state.value]
        self._solver, self._model = _copy(solver), _copy(model)
        self._in_continuous_time = not model.wants_end

    def forget(self, state: ctypes.c_void_p) -> None:
        self._captured.pop(state.value, None)
        self._instance.forget(state)
