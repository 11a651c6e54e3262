"""A model-exchange FMU of FMI 2 or 3 under a compiled solver."""

from __future__ import annotations

import ctypes
import math
from collections.abc import Iterable
from ctypes import addressof, byref, c_bool, c_double, c_void_p
from typing import Any

from cobond.importer.adapter import structures as c
from cobond.importer.adapter.solver import CompiledSolver
from cobond.importer.description import Variable
from cobond.importer.instances.base import WARNING, CallFailed, Instance, StepResult, Update
from cobond.importer.instances.exchange import ModelExchangeInstance
from cobond.importer.instances.solved import SolvedInstance
from cobond.importer.loading import is_exported

_OPTIONAL = tuple(
    map(
        c.CALLS.index,
        ("GetNominalsOfContinuousStates", "GetDirectionalDerivative", "CompletedIntegratorStep"),
    )
)
_LONGEST_NOTE = 200


class AdapterInstance(SolvedInstance):
    in_kernel = True

    def __init__(self, inner: ModelExchangeInstance) -> None:
        super().__init__(inner)
        self._solver: CompiledSolver = self.options.solver or CompiledSolver()
        self.structure = c.Fmu(fmi=self.fmu.fmi, may_roll_back=self.interface.rollback)
        self.structure.events.next_time = math.inf
        self.derivatives: list[tuple[Variable, Variable]] = []
        self._solver.add(self)

    @property
    def is_threadable(self) -> bool:
        # Threads would write their notes over each other.
        return super().is_threadable and len(self._solver.parts) == 1 and not self.options.note

    @property
    def solver_size(self) -> int:
        return len(self._solver.parts)

    @property
    def event_owner(self) -> str:
        due = (part.name for part in self._solver.parts if part.structure.events.wants_event)
        return next(due, self.name)

    @property
    def in_continuous_time(self) -> bool:
        return bool(self.structure.events.in_continuous_time)

    @property
    def time(self) -> float:
        c.library().adapter_get_time(byref(self.structure), byref(time := c_double()))
        return time.value

    def for_kernel(self) -> tuple[int, int]:
        return 3, addressof(self.structure)

    def address(self, function: str) -> int | None:
        found = getattr(c.library(), function.replace("fmi3", "adapter_"), None)
        return found and ctypes.cast(found, c_void_p).value

    def culprit(self, function: str, status: int) -> tuple[Instance, str, int]:
        return self._solver.take_failure() or (self, "the solver for model exchange", status)

    def instantiate(self) -> None:
        super().instantiate()
        target, options, names = self.structure, self.options, c.function_names(self.fmu.fmi)
        target.component, target.note = self.inner.handle.component, options.note
        target.function = tuple(map(self.inner.address, names))
        for call in _OPTIONAL:
            if not is_exported(self.inner.handle, names[call]):
                target.function[call] = None
        if options.note:
            texts = (f"{name}\n{self.name}".encode()[:_LONGEST_NOTE] for name in names)
            target.call_text = tuple(texts)
        target.callback, target.environment = options.callback or (None, None)

    def _variables(self, variables: Iterable[Variable]) -> c.Variables:
        sizes = [(each.reference, self.inner.size(each)) for each in variables]
        return c.Variables.of([reference for reference, _ in sizes], sum(n for _, n in sizes))

    def _curved(self) -> list[Variable]:
        return [self.settables["Float64", reference] for reference in self.options.curved]

    def exit_initialization(self) -> None:
        inner, target = self.inner, self.structure
        inner.exit_initialization()
        settables = sorted(
            (c.TYPES.index(kind) << 32 | reference, inner.size(v), v.is_continuous)
            for (kind, reference), v in self.settables.items()
            if kind in c.TYPES
        )
        target.settables = (c.Settable * len(settables))(*(c.Settable(*s) for s in settables))
        target.settable_count = len(settables)
        target.scratch = (c_double * max((size for _, size, _ in settables), default=0))()
        target.curved, target.indicator_count = self._variables(self._curved()), inner.indicators
        variables = self.fmu.variables
        pairs = [(variables[x], variables[dx]) for x, dx in self.fmu.derivatives]
        sizes = [(inner.size(x), inner.size(dx)) for x, dx in pairs]
        if sum(n for n, _ in sizes) != inner.states or any(n != m for n, m in sizes):
            pairs = []
        self.derivatives = pairs
        target.states = self._variables(x for x, _ in pairs)
        target.derivatives = self._variables(dx for _, dx in pairs)
        target.states.size = inner.states
        if not (pairs and self.interface.directional_derivatives):
            target.function[c.CALLS.index("GetDirectionalDerivative")] = None
        self._solver.note_initialised(self.start, self.stop, self.tolerance)

    def value_names(self) -> tuple[list[str], list[str], list[str]]:
        def names(variables: list[Variable]) -> list[str]:
            return [
                f"{self.name}.{each.name}" + f"[{element + 1}]" * bool(each.shape)
                for each in variables
                for element in range(self.inner.size(each))
            ]

        numbered = [f"state {n + 1} of {self.name}" for n in range(self.inner.states)]
        states = names([x for x, _ in self.derivatives]) or numbered
        return names(self._curved()), states, [f"the derivative of {each}" for each in states]

    def close(self) -> None:
        try:
            super().close()
        finally:
            self._solver.note_closed()

    def _call(self, function: str, *arguments: Any) -> None:
        status = getattr(c.library(), f"adapter_{function}")(byref(self.structure), *arguments)
        if status > WARNING:
            raise CallFailed(self, function, status)

    def do_step(self, time: float, step: float, is_continued: bool = False) -> StepResult:
        event, terminate, reached = c_bool(), c_bool(), c_double()
        results = (byref(event), byref(terminate), byref(c_bool()), byref(reached))
        self._call("DoStep", c_double(time), c_double(step), True, *results)
        return StepResult(False, event.value, terminate.value, reached.value)

    def enter_event_mode(self) -> None:
        self._call("EnterEventMode")

    def update_discrete_states(self) -> Update:
        again, terminate, _, changed, _ = flags = [c_bool() for _ in range(5)]
        self._call("UpdateDiscreteStates", *map(byref, flags), byref(c_double()))
        return Update(again.value, terminate.value, changed.value, self.structure.events.next_time)

    def enter_step_mode(self) -> None:
        self._call("EnterStepMode")

    def solver_state(self) -> bytes:
        """A `Saved` of adapter.c, without the pointer to the FMU's own state that begins it."""
        state, size = self.capture(), c.library().adapter_state_size(byref(self.structure))
        saved = ctypes.string_at(state, size)[ctypes.sizeof(c_void_p) :]
        self.forget(state)
        return saved

    def restore_solver(self, state: bytes) -> None:
        own = self.inner.capture()
        self.resume(ctypes.cast(ctypes.create_string_buffer(bytes(own) + state), c_void_p))
        self.inner.forget(own)

    def _move_solver(self, time: float) -> None:
        c.library().adapter_set_time(byref(self.structure), c_double(time))

    def capture(self) -> c_void_p:
        self._call("GetFMUState", byref(state := c_void_p()))
        return state

    def resume(self, state: c_void_p) -> None:
        self._call("SetFMUState", state)

    def forget(self, state: c_void_p) -> None:
        self._call("FreeFMUState", byref(state))
