"""A model-exchange FMU with a solver, so that the master can step it like any other."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

from cobond.importer.description import Value, Variable
from cobond.importer.instances.base import EventIterationFailed, Instance
from cobond.importer.instances.exchange import ModelExchangeInstance

_DEFAULT_TOLERANCE = 1e-8
"""For runs at a fixed step, which have no tolerance of their own."""


class SolvedInstance(Instance):
    """It stops early at events, and its outputs follow its inputs at once."""

    def __init__(self, inner: ModelExchangeInstance) -> None:
        super().__init__(inner.name, inner.fmu, inner.interface, inner.options)
        self.inner = inner
        self.settables = {
            (self._stored_as(v.type), v.reference): v
            for v in self.fmu.variables.values()
            if v.causality == "input" or v.variability == "tunable"
        }
        """The inputs and tunable parameters, by their type and value reference."""
        self._continuous_inputs = {
            v.reference for v in self.settables.values() if v.type == "Float64" and v.is_continuous
        }

    def _stored_as(self, kind: str) -> str:
        return kind if kind != "Enumeration" else "Int64" if self.fmu.fmi == 3 else "Int32"

    @property
    @abstractmethod
    def in_continuous_time(self) -> bool: ...

    @property
    @abstractmethod
    def time(self) -> float:
        """How far its solver has come."""

    @property
    def is_sound(self) -> bool:
        return self.inner.is_sound

    def instantiate(self) -> None:
        self.inner.instantiate()
        self.clocks = self.inner.clocks

    def close(self) -> None:
        try:
            if self.is_sound:
                self.forget(self.saved)
        finally:
            self.inner.close()

    def configure(self, values: Sequence[tuple[Variable, Value]]) -> None:
        self.inner.configure(values)

    def set_up_experiment(self, start: float, stop: float, tolerance: float | None) -> None:
        self.inner.set_up_experiment(start, stop, tolerance)

    def enter_initialization(self, start: float, stop: float, tolerance: float | None) -> None:
        self.start, self.stop, self.tolerance = start, stop, tolerance or _DEFAULT_TOLERANCE
        self.inner.enter_initialization(start, stop, tolerance)

    def serialise(self) -> bytes:
        return self.inner.serialise()

    def deserialise(self, serialised: bytes) -> None:
        """Either `restore_solver` or `restart` has to follow."""
        self.inner.deserialise(serialised)

    @abstractmethod
    def solver_state(self) -> Any:
        """As plain data."""

    @abstractmethod
    def restore_solver(self, state: Any) -> None: ...

    @abstractmethod
    def _move_solver(self, time: float) -> None: ...

    def restart(self, time: float) -> None:
        """Start the solver afresh from the FMU's own states, which are those of this time."""
        self._move_solver(time)
        self.enter_event_mode()
        self.iterate_event()
        self.enter_step_mode()

    def get(self, kind: str, references: Sequence[int], count: int) -> Sequence[Any]:
        return self.inner.get(kind, references, count)

    def set(self, kind: str, references: Sequence[int], values: Sequence[Any]) -> None:
        inner = self.inner
        if not self.in_continuous_time or (
            kind == "Float64" and self._continuous_inputs.issuperset(references)
        ):
            inner.set(kind, references, values)
            return
        jumps, first = [], 0
        for reference in references:
            variable = self.settables[self._stored_as(kind), reference]
            own = values[first : (first := first + inner.size(variable))]
            if variable.is_continuous:
                inner.set(kind, [reference], own)
            elif list(inner.get(kind, [reference], len(own))) != list(own):
                jumps.append((reference, own))
        if jumps:
            # A discrete input may change only in Event Mode, which the master has not entered.
            self.enter_event_mode()
            for reference, own in jumps:
                inner.set(kind, [reference], own)
            try:
                self.iterate_event()
            except EventIterationFailed as error:
                raise EventIterationFailed(f"At t = {self.time:.9g} s, {error}") from None
            self.enter_step_mode()
