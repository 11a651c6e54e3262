"""An instance that lives in an FMU's own library."""

from __future__ import annotations

import ctypes
import math
from abc import abstractmethod
from collections.abc import Sequence
from contextlib import ExitStack, nullcontext
from typing import Any
from weakref import WeakSet

from cobond.importer.description import Description, Interface, Variable
from cobond.importer.instances.base import (
    ERROR,
    FATAL,
    WARNING,
    CallFailed,
    Instance,
    InstanceOptions,
    Logger,
)
from cobond.importer.loading import is_foreign_python, load, own_modules, route_calls
from cobond.importer.log_text import with_names

_FAILURE_CATEGORIES = ("logStatusDiscard", "logStatusError", "logStatusFatal")
_living: WeakSet[LibraryInstance] = WeakSet()


def decoded(text: bytes | None) -> str:
    """Invalid UTF-8 is kept, so that `encoded` passes it to another FMU unchanged."""
    return (text or b"").decode(errors="surrogateescape")


def encoded(texts: Sequence[str]) -> ctypes.Array[ctypes.c_char_p]:
    return (ctypes.c_char_p * len(texts))(*(t.encode(errors="surrogateescape") for t in texts))


class LibraryInstance(Instance):
    _free_function: str

    def __init__(
        self,
        name: str,
        fmu: Description,
        interface: Interface,
        options: InstanceOptions,
        logger: Logger,
    ) -> None:
        super().__init__(name, fmu, interface, options)
        self._log_to = logger
        self.is_running = False
        self._structure: dict[str, Any] = {}
        """The structural parameters that have been set."""
        logger.note(name, "the loading of its library")
        with ExitStack() as cleanup:
            self.handle = load(fmu, interface, cleanup, options.process, self.log)
            self._cleanup = cleanup.pop_all()
        self.handle.instanceName = name
        route_calls(self.handle, self.call)
        _living.add(self)

    def call(self, name: str, *arguments: Any) -> Any:
        """Call an FMI function by its name, tell the logger, and check the status."""
        function = self.handle.functions[name]
        self._log_to.note(self.name, name)
        result = function(*arguments)
        self._log_to.note("", "")
        if function.restype is ctypes.c_int and result > WARNING:
            raise CallFailed(self, name, result)
        return result

    def log(self, status: int, message: bytes | None) -> None:
        self.has_logged_error |= status >= ERROR
        text = (message or b"").decode(errors="replace").rstrip()
        self._log_to.log(self.name, status, with_names(text, self.fmu))

    def note_status(self, status: int) -> None:
        super().note_status(status)
        # Fatal forbids any further call on any instance of the same FMU.
        for other in list(_living) if status >= FATAL else ():
            if other.fmu.sha256 == self.fmu.sha256 and other._log_to is self._log_to:
                other.status = FATAL

    def instantiate(self) -> None:
        with own_modules(self.fmu) if is_foreign_python(self.fmu) else nullcontext():
            self.handle.component = self._instantiate()
        if not self.handle.component:
            raise CallFailed(self, f"fmi{self.fmu.fmi}Instantiate", ERROR)
        # Python FMUs log from instantiation on.
        if self.fmu.fmi > 1 and not self.fmu.is_python:
            self._ask_for_log()

    def _ask_for_log(self) -> None:
        """Many FMUs log even their failures only on request, and only in the categories named."""
        wants_all = self.options.is_logging
        names = [c for c in self.fmu.log_categories if wants_all or c in _FAILURE_CATEGORIES]
        if names or wants_all:
            ask = self.handle.functions[f"fmi{self.fmu.fmi}SetDebugLogging"]
            ask(self.handle.component, True, len(names), encoded(names) if names else None)

    def close(self) -> None:
        with self._cleanup:
            # After Fatal, the standard forbids even freeing it. Its own process can still end.
            if self.status >= FATAL:
                if self.handle.dll:
                    self._cleanup.pop_all()
            elif self.handle.component:
                try:
                    if self.is_sound:
                        self.forget(self.saved)
                        if self.is_running:
                            self.handle.terminate()
                finally:
                    if self.status < FATAL:
                        self.call(self._free_function, self.handle.component)
                    self.handle.component = None

    def told(self, stop: float) -> float | None:
        return stop if self.options.knows_stop_time else None

    def exit_initialization(self) -> None:
        # FMI 1 has no Initialization Mode: `enter_initialization` has done it all.
        if not self.is_running:
            self.handle.exitInitializationMode()
            self.is_running = True

    def enter_event_mode(self) -> None:
        self.handle.enterEventMode()

    def capture(self) -> Any:
        return self.handle.getFMUState()

    def resume(self, state: ctypes.c_void_p) -> None:
        self.handle.setFMUState(state)

    def forget(self, state: ctypes.c_void_p) -> None:
        if state:
            self.handle.freeFMUState(state)
            state.value = None

    def serialise(self) -> bytes:
        state = self.capture()
        serialised: bytes = self.handle.serializeFMUState(state)
        self.forget(state)
        return serialised

    def deserialise(self, serialised: bytes) -> None:
        state = self.handle.deserializeFMUState(serialised)
        self.resume(state)
        self.forget(state)

    def addressed(self, references: Sequence[int]) -> tuple[Any, Any, int]:
        """The first three arguments of a function that gets or sets variables."""
        count = len(references)
        return self.handle.component, (ctypes.c_uint32 * count)(*references), count

    def size(self, variable: Variable) -> int:
        """How many elements it has."""
        if not variable.shape:
            return 1
        variables = self.fmu.variables
        sizes: list[Any] = [
            each if isinstance(each, int) else self._structure.get(each, variables[each].start)
            for each in variable.shape
        ]
        return int(math.prod(sizes))

    @abstractmethod
    def _instantiate(self) -> Any: ...
