"""A model-exchange FMU under a solver of its own, so that the master can step it like any other."""

from __future__ import annotations

import ctypes
import math
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from cobond.errors import SimulationError
from cobond.importer.description import Value, Variable
from cobond.importer.instances.base import DISCARD, CallFailed, Instance, StepResult, Update
from cobond.importer.instances.exchange import Equations
from cobond_fmus.solvers import Failure
from cobond_fmus.solvers.integrator import Integrator, Vector, rounding

Part = TypeVar("Part")

_MOST_ROUNDS = 100
_DEFAULT_TOLERANCE = 1e-8
_UNKNOWN: tuple[float, list[float] | None] = (math.nan, None)


def differenced(rates: Callable[[Vector], list[float]], y: Vector, sizes: Vector) -> Vector:
    """The Jacobian of `rates` at y, by steps in proportion to the sizes that y has had."""
    here, sizes = np.array(rates(y)), np.maximum(sizes, abs(y))
    steps = np.diag(1e-7 * np.where(sizes > 0, sizes, 1e-3))
    columns = [(rates(y + step) - here) / step.max() for step in steps]
    return np.reshape(columns, (len(y), len(y))).T


def _copy(part: Part) -> Part:
    """`copy.copy`, at a fifth of its cost."""
    twin = object.__new__(type(part))
    twin.__dict__ = part.__dict__.copy()
    return twin


class _Event(Exception):
    """Ends the solver's advance: events are the master's to settle."""


class _Flow:
    """The FMU between events, as the integrator sees it.

    Its attributes are replaced rather than changed in place, so a shallow copy is a snapshot.
    """

    def __init__(self, model: Equations, time: float, set_inputs: Callable[[float], None]) -> None:
        self._model, self._set_inputs = model, set_inputs
        self.states, self.has_indicators = model.states, model.indicators > 0
        self.last_flipped = f"an event indicator of {model.name}"
        self.next_time = math.inf
        self.sides: list[bool] = []
        self.completed = time
        """The standard forbids going back before this."""
        self.wants_event = self.wants_end = False
        self._sizes = [0.0] * model.states
        self._discarded: CallFailed | None = None
        self.loaded = _UNKNOWN
        """The time and the states that the FMU was last given, within this step."""

    def _load(self, time: float, y: Vector | list[float]) -> None:
        states = y if isinstance(y, list) else y.tolist()
        (last_time, last_states), self.loaded = self.loaded, _UNKNOWN
        if time != last_time:
            self._model.set_time(max(time, self.completed))
        if states != last_states:
            self._model.set_states(states)
        if time != last_time:
            self._set_inputs(time)
        self.loaded = time, states

    def rates(self, time: float, y: Vector | list[float]) -> list[float]:
        try:
            if math.isfinite(sum(y)):
                self._load(time, y)
                return self._model.read_rates()
        except CallFailed as failure:
            if failure.status != DISCARD:
                raise
            self._discarded = failure
        return [math.nan] * len(y)

    def jacobian(self, time: float, y: Vector) -> Vector:
        return differenced(lambda each: self.rates(time, each), y, np.array(self._sizes))

    def term_sizes(self, time: float, y: Vector) -> list[float]:
        return [0.0] * len(y)

    def event_indicators(self, time: float, y: Vector) -> list[float]:
        self._load(time, y)
        return self._model.read_margins(self.sides)

    def accept(self, time: float, y: Vector) -> bool:
        self._discarded, self._sizes = None, list(map(max, self._sizes, map(abs, y.tolist())))
        self._load(time, y)
        self.completed = max(time, self.completed)
        is_final = not self._model.interface.rollback
        self.wants_event, self.wants_end = self._model.complete_step(is_final)
        return self.wants_event or self.wants_end

    def handle_events(self, time: float, y: Vector) -> None:
        if time > self.completed:
            self.accept(time, y)
        is_flipped = self.has_indicators and min(self.event_indicators(time, y)) < 0
        is_due = self.next_time <= time + rounding(time)
        if is_flipped or is_due or self.wants_event or self.wants_end:
            raise _Event

    def raise_fault(self) -> None:
        if self._discarded:
            raise self._discarded


class Solved(Instance):
    """It stops early at events, and its outputs follow its inputs at once."""

    def __init__(self, model: Equations) -> None:
        super().__init__(model.name, model.fmu, model.interface, model.options)
        self._model = model
        self._is_flowing = False
        """It is in Continuous-Time Mode."""
        self._captured: dict[int | None, tuple[Integrator, _Flow]] = {}
        self._inputs = {
            (self._stored_as(v.type), v.reference): v
            for v in self.fmu.variables.values()
            if v.causality == "input" or v.variability == "tunable"
        }
        self._smooth = {
            v.reference for v in self._inputs.values() if v.type == "Float64" and v.is_continuous
        }

    def _stored_as(self, kind: str) -> str:
        return kind if kind != "Enumeration" else "Int64" if self.fmu.fmi == 3 else "Int32"

    @property
    def is_sound(self) -> bool:
        return self._model.is_sound

    def instantiate(self) -> None:
        self._model.instantiate()

    def close(self) -> None:
        try:
            if self.is_sound:
                self.forget(self.saved)
        finally:
            self._model.close()

    def configure(self, values: Sequence[tuple[Variable, Value]]) -> None:
        self._model.configure(values)

    def enter_initialization(self, start: float, stop: float, tolerance: float | None) -> None:
        self._start, self._tolerance = start, tolerance or _DEFAULT_TOLERANCE
        self._snap = rounding(max(abs(start), abs(stop)))
        self._model.enter_initialization(start, stop, tolerance)

    def exit_initialization(self) -> None:
        self._model.leave_initialization()
        self._integrate = _Flow(self._model, self._start, self._input_setter())
        self._solver = Integrator(self._start, np.zeros(self._model.states), self._tolerance)

    def _input_setter(self) -> Callable[[float], None]:
        curved, curves = self.options.curved, self.options.curves
        if not curved or not curves:
            return lambda time: None
        count = sum(self._model.size(self._inputs["Float64", each]) for each in curved)
        write = self._model.writer(curved, count)
        return lambda time: write(curves(time))

    def get(self, kind: str, references: Sequence[int], count: int) -> Sequence[Any]:
        return self._model.get(kind, references, count)

    def set(self, kind: str, references: Sequence[int], values: Sequence[Any]) -> None:
        model = self._model
        if not self._is_flowing or (kind == "Float64" and self._smooth.issuperset(references)):
            model.set(kind, references, values)
            return
        jumps, first = [], 0
        for reference in references:
            variable = self._inputs[self._stored_as(kind), reference]
            own = values[first : (first := first + model.size(variable))]
            if variable.is_continuous:
                model.set(kind, [reference], own)
            elif list(model.get(kind, [reference], len(own))) != list(own):
                jumps.append((reference, own))
        if jumps:
            # Only an event may change a discrete input, and what feeds it announced none.
            self.enter_event_mode()
            for reference, own in jumps:
                model.set(kind, [reference], own)
            self._finish_event()

    def _finish_event(self) -> None:
        for _ in range(_MOST_ROUNDS):
            update = self.update_discrete_states()
            if update.terminate:
                return
            if not update.again:
                self.enter_step_mode()
                return
        raise SimulationError(
            f"{self.name}: an event at t = {self._solver.time:.9g} s never settles. "
            "Give its switching some hysteresis."
        )

    def do_step(self, time: float, step: float) -> StepResult:
        end, solver, flow = time + step, self._solver, self._integrate
        if flow.wants_end:
            return StepResult(False, False, True, time)
        flow.loaded = _UNKNOWN
        try:
            solver.advance(flow, max(end, solver.time))
        except _Event:
            reached = min(max(solver.time, time), end)
            return StepResult(False, not flow.wants_end, flow.wants_end, reached)
        except Failure as failure:
            raise SimulationError(f"{self.name}: {failure}") from None
        return StepResult(False, False, False, end)

    def enter_event_mode(self) -> None:
        if not self._is_flowing:
            return
        solver, flow = self._solver, self._integrate
        # An FMU recognises its time event only once its own time has been reached.
        if solver.time < flow.next_time <= solver.time + self._snap:
            solver.time = flow.completed = flow.next_time
            self._model.load(solver.time, solver.y.tolist())
        self._model.enter_event_mode()
        self._is_flowing = flow.wants_event = False

    def update_discrete_states(self) -> Update:
        flow = self._integrate
        if flow.wants_end:
            return Update(False, True, False)
        update = self._model.update_discrete_states()
        flow.wants_end = update.terminate
        # Some FMUs go on announcing a time event that they have had.
        flow.next_time = update.next_time if update.next_time > self._solver.time else math.inf
        return update._replace(next_time=flow.next_time)

    def enter_step_mode(self) -> None:
        if self._integrate.wants_end:
            return
        self._model.enter_step_mode()
        self._solver.y = np.array(self._model.read_states())
        self._integrate.sides, self._is_flowing = self._model.read_sides(), True

    def capture(self) -> ctypes.c_void_p:
        state = self._model.capture()
        self._captured[state.value] = _copy(self._solver), _copy(self._integrate)
        return state

    def resume(self, state: ctypes.c_void_p) -> None:
        self._model.resume(state)
        solver, flow = self._captured[state.value]
        self._solver, self._integrate = _copy(solver), _copy(flow)
        self._is_flowing = not flow.wants_end

    def forget(self, state: ctypes.c_void_p) -> None:
        self._captured.pop(state.value, None)
        self._model.forget(state)
