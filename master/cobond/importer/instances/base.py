"""One running FMU, behind the same calls whatever its FMI version and interface."""

from __future__ import annotations

import ctypes
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from cobond.errors import SimulationError
from cobond.importer.description import Description, Interface, Value, Variable

if TYPE_CHECKING:
    from cobond.importer.adapter.solver import CompiledSolver
    from cobond.importer.instances.clocks import ClockCalls

OK, WARNING, DISCARD, ERROR, FATAL = range(5)
INTEGER_LIMIT = 1 << 53
"""Doubles hold every whole number below this exactly."""
MAX_EVENT_ITERATIONS = 100
"""Real events need a few iterations, so one that needs this many is taken to cycle for ever."""


class CallFailed(Exception):
    """An FMI call returned a bad status."""

    def __init__(self, instance: Instance, function: str, status: int) -> None:
        instance, function, status = instance.culprit(function, status)
        super().__init__(instance.name, function, status)
        self.instance, self.function, self.status = instance, function, status
        instance.note_status(status)


class EventIterationFailed(SimulationError):
    """An FMU keeps asking for another update of its discrete states."""


def as_signal(name: str, value: float | int) -> float:
    """Signals are doubles, which would silently round an integer of 2^53 or more."""
    if isinstance(value, int) and abs(value) >= INTEGER_LIMIT:
        raise SimulationError(
            f"{name} is {value}, and signals carry whole numbers exactly only below 2^53 in size. "
            "Neither record nor connect it: experiment.record chooses what is recorded."
        )
    return float(value)


class StepResult(NamedTuple):
    discarded: bool
    event: bool
    terminate: bool
    reached: float


class Update(NamedTuple):
    """The result of one update of the discrete states."""

    again: bool
    terminate: bool
    changed: bool
    next_time: float = math.inf


@dataclass(frozen=True)
class InstanceOptions:
    """What the master asks of an instance when it makes it."""

    event_mode: bool = False
    curved: tuple[int, ...] = ()
    """The value references of the inputs that are set during steps."""
    curves: Callable[[float], Sequence[float]] | None = None
    """Their values at a time."""
    callback: tuple[int, int] | None = None
    """The addresses of a C function that sets them instead, and of its first argument."""
    is_logging: bool = False
    """Its debug logging is on."""
    is_compiled: bool = False
    """Model exchange gets a compiled solver, rather than one in Python."""
    solver: CompiledSolver | None = None
    """That solver, if it shares one with other FMUs."""
    note: int | None = None
    """The address at which that solver names each call, in the words of `Logger.note`."""
    process: bool | None = None
    """Whether it has a process of its own. None gives it one where it needs one."""
    may_rewind: bool = False
    """States other than the saved one may be restored, as those of snapshots are."""
    knows_stop_time: bool = True
    """One whose state may be saved is told none, or the state would bind later runs to it."""


class Logger(Protocol):
    """Receives each FMI call and log message of an instance, so that a crash can be explained."""

    def note(self, member: str, call: str) -> None: ...

    def log(self, member: str, status: int, message: str) -> None: ...


class Instance(ABC):
    """Types go by their FMI 3 names, and calls that fail raise CallFailed."""

    in_kernel = False
    """C code may call it directly."""
    handle: Any = None
    """FMPy's object for it."""
    own_time: float | None = None
    """The lastSuccessfulTime of its last `do_step`, if it gave one."""
    clocks: ClockCalls | None = None
    """If it has any, once it is instantiated."""

    def __init__(
        self, name: str, fmu: Description, interface: Interface, options: InstanceOptions
    ) -> None:
        self.name, self.fmu, self.interface, self.options = name, fmu, interface, options
        self.status = OK
        self.has_logged_error = False
        self.saved = ctypes.c_void_p()

    @property
    def is_sound(self) -> bool:
        """No call has returned Error or Fatal, so it may still be used."""
        return self.status < ERROR

    @property
    def is_threadable(self) -> bool:
        """It may step while other instances do."""
        return self.in_kernel and not self.fmu.is_python

    @property
    def is_rigid(self) -> bool:
        """Its steps must all have the same length, to the last bit."""
        return self.interface is self.fmu.co_simulation and not self.interface.variable_step

    @property
    def solver_size(self) -> int:
        """How many instances advance whenever this one steps."""
        return 1

    @property
    def event_owner(self) -> str:
        """The name of the instance whose event has ended this one's step early."""
        return self.name

    def note_status(self, status: int) -> None:
        self.status = max(self.status, status)

    def culprit(self, function: str, status: int) -> tuple[Instance, str, int]:
        """The instance, function and status behind the failure of a call on this one."""
        return self, function, status

    def for_kernel(self) -> tuple[int, int]:
        """The FMI version of the functions that the kernel calls, and their first argument."""
        return self.fmu.fmi, self.handle.component

    def address(self, function: str) -> int | None:
        """The address of an FMI function, for the kernel to call."""
        addresses: dict[str, int] = self.handle.addresses
        return addresses.get(function)

    def write(self, variable: Variable, value: Value) -> None:
        values = value if isinstance(value, tuple) else (value,)
        # ctypes would silently wrap it round.
        if too_large := [each for each in values if not variable.holds(each)]:
            raise SimulationError(
                f"{self.name}.{variable.name} = {too_large[0]!r} does not fit its type, "
                f"{variable.type}. Limit or scale what feeds it."
            )
        self.set(variable.type, [variable.reference], values)

    def save(self) -> None:
        """Keep the state for `restore`, in place of the one kept before."""
        self.forget(self.saved)
        self.saved.value = self.capture().value

    def restore(self) -> None:
        self.resume(self.saved)

    def iterate_event(self) -> Update:
        """Update the discrete states until they rest. The FMU is, and stays, in Event Mode.

        Returns the last update. One that asks to end the run is the last.
        """
        for _ in range(MAX_EVENT_ITERATIONS):
            update = self.update_discrete_states()
            if update.terminate or not update.again:
                return update
        raise EventIterationFailed(
            f"{self.name}: an event iteration never ends. Give its switching some hysteresis."
        )

    @abstractmethod
    def instantiate(self) -> None: ...

    @abstractmethod
    def close(self) -> None: ...

    def configure(self, values: Sequence[tuple[Variable, Value]]) -> None:
        """Set structural parameters."""
        raise NotImplementedError

    def set_up_experiment(self, start: float, stop: float, tolerance: float | None) -> None:
        """Only FMI 2 has this call. The other versions take its arguments as they initialise."""
        return

    @abstractmethod
    def enter_initialization(self, start: float, stop: float, tolerance: float | None) -> None: ...

    @abstractmethod
    def exit_initialization(self) -> None:
        """Afterwards it is in Event Mode if `options.event_mode` is set, else ready to step."""

    @abstractmethod
    def get(self, kind: str, references: Sequence[int], count: int) -> Sequence[Any]: ...

    @abstractmethod
    def set(self, kind: str, references: Sequence[int], values: Sequence[Any]) -> None: ...

    @abstractmethod
    def do_step(self, time: float, step: float, is_continued: bool = False) -> StepResult:
        """`is_continued` is for a later part of a step, at whose start a state may be saved."""

    def is_final(self, is_continued: bool) -> bool:
        """FMI's noSetFMUStatePriorToCurrentPoint, for such a step."""
        return not (self.options.may_rewind or (is_continued and self.saved))

    def ended_at(self) -> float | None:
        """After a discarded step: the time at which it chose to end the run, if it did."""
        return None

    # The rest is called only where the description offers it.

    def capture(self) -> ctypes.c_void_p:
        raise NotImplementedError

    def resume(self, state: ctypes.c_void_p) -> None:
        raise NotImplementedError

    def forget(self, state: ctypes.c_void_p) -> None:
        """Free a state, if there is one, and null the pointer."""
        state.value = None

    def serialise(self) -> bytes:
        raise NotImplementedError

    def deserialise(self, serialised: bytes) -> None:
        raise NotImplementedError

    def set_input_derivatives(
        self, references: Sequence[int], orders: Sequence[int], values: Sequence[float]
    ) -> None:
        raise NotImplementedError

    def directional_derivative(
        self, unknowns: Sequence[int], knowns: Sequence[int], seed: Sequence[float], count: int
    ) -> Sequence[float]:
        raise NotImplementedError

    def enter_event_mode(self) -> None:
        raise NotImplementedError

    def update_discrete_states(self) -> Update:
        raise NotImplementedError

    def enter_step_mode(self) -> None:
        raise NotImplementedError
