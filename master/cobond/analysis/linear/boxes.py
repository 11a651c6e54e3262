"""FMUs without equations, as functions from states and inputs to rates and outputs."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cobond.analysis.reference.signals import BlackBox
from cobond.importer.description import Value
from cobond.importer.instances.base import (
    MAX_EVENT_ITERATIONS,
    CallFailed,
    Instance,
    InstanceOptions,
)
from cobond.importer.instances.exchange import BY_FMI_VERSION, ModelExchangeInstance
from cobond.importer.instances.factory import make_instance, prepare
from cobond.scenario.names import Named, elements
from cobond.scenario.values import is_numeric, shape_of
from cobond.system import Member, Signal
from cobond_fmus.solvers import Failure
from cobond_fmus.solvers.integrator import Vector

_SMALLEST_SIZE = 1e-2
"""A difference is in proportion to its variable, which is taken to be no smaller than this."""


def inputs_of(member: Member) -> list[Named]:
    variables = member.fmu.variables.values()
    chosen = (v for v in variables if v.causality == "input" and is_numeric(v) and not v.alias_of)
    return [named for v in chosen if not v.is_internal for named in elements(member, v)]


def states_of(member: Member) -> list[tuple[Named, Named]]:
    """Each state that the FMU declares, with its derivative."""
    variables = member.fmu.variables
    return [
        pair
        for x, dx in member.fmu.derivatives
        for pair in zip(
            elements(member, variables[x]), elements(member, variables[dx]), strict=True
        )
    ]


def _size(member: Member, name: str) -> int:
    return int(np.prod(shape_of(member.fmu.variables[name], member.fmu, member.values)))


def read_all(instance: Instance, member: Member, name: str) -> list[Any]:
    variable = member.fmu.variables[name]
    return list(instance.get(variable.type, [variable.reference], _size(member, name)))


def read(instance: Instance, member: Member, signal: Signal) -> float:
    return float(read_all(instance, member, signal.variable)[signal.element])


def with_value(member: Member, old: Any, signal: Signal, value: float) -> Value:
    """The variable's `old` value, with the signal's element replaced."""
    variable = member.fmu.variables[signal.variable]
    if not variable.shape:
        return variable.converted(value)
    items = list(np.resize(0 if old is None else old, _size(member, variable.name)).tolist())
    items[signal.element] = variable.converted(value)
    return tuple(items)


def directional_slopes(
    instance: Instance, member: Member, unknowns: Sequence[Signal], knowns: Sequence[Signal]
) -> Vector:
    """An unknown that is also a known, as a state that is an output, is not asked for."""
    variables, slopes = member.fmu.variables, np.zeros((len(unknowns), len(knowns)))
    place = {(variables[k.variable].reference, k.element): n for n, k in enumerate(knowns)}
    for row, unknown in enumerate(unknowns):
        variable = variables[unknown.variable]
        if not variable.is_continuous:
            continue
        if (own := place.get((variable.reference, unknown.element))) is not None:
            slopes[row, own] = 1.0
            continue
        for column, known in enumerate(knowns):
            seed = np.eye(1, _size(member, known.variable), known.element)[0].tolist()
            references = [variable.reference], [variables[known.variable].reference]
            found = instance.directional_derivative(*references, seed, _size(member, variable.name))
            slopes[row, column] = found[unknown.element]
    return slopes


class Box(ABC):
    """One FMU at a frozen time."""

    wants_event = False
    method = "differences"
    """How its slopes were found."""

    def __init__(self, member: Member, x: Vector) -> None:
        self.member, self.x = member, x
        self.inputs = [n.signal for n in inputs_of(member) if n.variable.is_continuous]
        self.pairs = pairs if len(pairs := states_of(member)) == len(x) else []
        numbered = [member.label(f"state{n + 1}") for n in range(len(x))]
        self.names = [state.name for state, _ in self.pairs] or numbered
        self._has_derivatives = bool(self.pairs) or not len(x)

    @abstractmethod
    def get(self, signal: Signal) -> float: ...

    @abstractmethod
    def set(self, signal: Signal, value: float) -> None: ...

    @abstractmethod
    def rates(self) -> list[float]: ...

    def load(self, x: Vector) -> None:
        self.x = x

    def instance(self) -> Instance | None:
        """One that is at the point."""
        return None

    def handle_events(self) -> bool:
        """True if there was one."""
        return False

    def watched(self) -> NDArray[np.bool_]:
        """For each state, whether an event depends on it."""
        return np.zeros(len(self.x), bool)

    def close(self) -> None:
        return

    def slopes(self, outputs: Sequence[Signal]) -> Vector:
        """Of the rates and `outputs`, by the states and `inputs`."""
        instance = self.instance()
        if instance and instance.interface.directional_derivatives and self._has_derivatives:
            unknowns = [*(rate.signal for _, rate in self.pairs), *outputs]
            knowns = [*(state.signal for state, _ in self.pairs), *self.inputs]
            # FMI promises them only for derivatives and outputs.
            others = (self.member.fmu.variables[s.variable] for s in outputs if s not in knowns)
            if all(v.causality == "output" or not v.is_continuous for v in others):
                self.method = "directional derivatives"
                return directional_slopes(instance, self.member, unknowns, knowns)
        self.method = "differences"
        return self._differences(lambda: [*self.rates(), *map(self.get, outputs)])

    def _differences(self, function: Callable[[], list[float]]) -> Vector:
        """Central ones, but one-sided at a variable's limit."""
        count, point = len(self.x), np.array([*self.x, *map(self.get, self.inputs)])
        variables = self.member.fmu.variables
        is_single = any(v.type == "Float32" for v in variables.values())
        steps = (5e-3 if is_single else 6e-6) * np.maximum(abs(point), _SMALLEST_SIZE)
        moved: list[Any] = [state.variable for state, _ in self.pairs] or [None] * count
        limited = [*moved, *(variables[signal.variable] for signal in self.inputs)]

        def at(n: int, value: float) -> Vector:
            if n < count:
                self.load(np.where(np.arange(count) == n, value, point[:count]))
            else:
                self.set(self.inputs[n - count], value)
            return np.array(function())

        slopes = np.zeros((len(function()), len(point)))
        for n, (value, step, variable) in enumerate(zip(point, steps, limited, strict=True)):
            low, high = value - step, value + step
            if variable and any(
                x is not None and low <= x for x in (variable.minimum, variable.above)
            ):
                low = value
            elif variable and variable.maximum is not None and high > variable.maximum:
                high = value
            slopes[:, n] = (at(n, high) - at(n, low)) / (high - low)
            at(n, value)
        return slopes


class ExchangeBox(Box):
    """Through model exchange, with the discrete state that its simulation has reached."""

    def __init__(self, inner: BlackBox, time: float, x: Vector) -> None:
        super().__init__(inner.member, x)
        self.inner, self._time = inner, time
        self.load(x)

    def get(self, signal: Signal) -> float:
        return self.inner.get(signal)

    def set(self, signal: Signal, value: float) -> None:
        if self.member.fmu.variables[signal.variable].is_continuous:
            self.inner.set(signal, value)
        elif value != self.get(signal):
            self._event(lambda: self.inner.set(signal, value))

    def rates(self) -> list[float]:
        return self.inner.instance.read_rates()

    def load(self, x: Vector) -> None:
        self.x = x
        self.inner.load(self._time, x)

    def instance(self) -> Instance:
        return self.inner.instance

    def handle_events(self) -> bool:
        if has_crossed := min(self.inner.read_indicators(), default=1.0) < 0:
            self._event(lambda: None)
        return has_crossed

    def _event(self, change: Callable[[], None]) -> None:
        inner = self.inner
        inner.complete_step(self._time)
        inner.instance.enter_event_mode()
        change()
        for _ in range(MAX_EVENT_ITERATIONS):
            if not inner.update_discrete_states().again:
                break
        inner.leave_event_mode()
        inner.forget_loaded()
        self.x = np.array(inner.instance.read_states())

    def watched(self) -> NDArray[np.bool_]:
        if not self.inner.has_indicators:
            return super().watched()
        slopes = self._differences(self.inner.instance.read_indicators)
        return np.asarray(slopes[:, : len(self.x)].any(axis=0))


class RestartedBox(Box):
    """Co-simulation takes states only as start values, so each point gets a new instance."""

    def __init__(self, member: Member, time: float, stop: float) -> None:
        """It starts from the member's values."""
        self.member, self._values, self._times = member, dict(member.values), (time, stop)
        self.messages: deque[str] = deque(maxlen=5)
        self._instance: Instance | None = None
        self._x: Vector | None = None
        try:
            super().__init__(member, np.array([self.get(x.signal) for x, _ in states_of(member)]))
        except BaseException:
            self.close()
            raise

    @staticmethod
    def suits(member: Member) -> bool:
        states = [member.fmu.variables[x] for x, _ in member.fmu.derivatives]
        is_settable = all(x.settable and not x.is_guess for x in states)
        return bool(states) and (is_settable or member.fmu.model_exchange is not None)

    def note(self, member: str, call: str) -> None:
        pass

    def log(self, member: str, status: int, message: str) -> None:
        self.messages.append(message)

    def instance(self) -> Instance:
        if self._instance is None:
            member, fmu = self.member, self.member.fmu
            options = InstanceOptions(process=member.process)
            make = BY_FMI_VERSION[fmu.fmi] if fmu.model_exchange else make_instance
            interface = fmu.model_exchange or fmu.co_simulation
            assert interface is not None
            instance = self._instance = make(member.name, fmu, interface, options, self)
            try:
                prepare(instance, self._values, *self._times, None)
                instance.exit_initialization()
                if isinstance(instance, ModelExchangeInstance):
                    instance.iterate_event()
                    instance.enter_step_mode()
                    if self._x is not None:
                        instance.set_states(self._x.tolist())
            except CallFailed as failure:
                self.close()
                log = "".join(f"\n  {line}" for line in self.messages)
                raise Failure(
                    f"{member.name} failed in {failure.function}, as it was started at or near "
                    f"the operating point. Choose another.{log}"
                ) from None
        return self._instance

    def get(self, signal: Signal) -> float:
        return read(self.instance(), self.member, signal)

    def set(self, signal: Signal, value: float) -> None:
        old = self._values.get(signal.variable, self.member.fmu.variables[signal.variable].start)
        self._values[signal.variable] = with_value(self.member, old, signal, value)
        if self._values[signal.variable] != old:
            self.close()

    def rates(self) -> list[float]:
        return [self.get(rate.signal) for _, rate in self.pairs]

    def load(self, x: Vector) -> None:
        if not np.array_equal(x, self._x if self._x is not None else ()):
            self.close()
        self.x = self._x = x
        for (state, _), value in zip(self.pairs, x.tolist(), strict=True):
            if state.variable.settable:
                self.set(state.signal, value)

    def close(self) -> None:
        instance, self._instance = self._instance, None
        if instance:
            with suppress(CallFailed):
                instance.close()
