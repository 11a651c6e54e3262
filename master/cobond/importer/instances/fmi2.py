"""Instances of FMI 2 and of FMI 1, which share their types and their logger."""

from __future__ import annotations

import ctypes
import os
from collections.abc import Sequence
from contextlib import suppress
from typing import Any
from weakref import WeakValueDictionary

import fmpy
from fmpy import fmi1, fmi2

from cobond.importer.instances.base import DISCARD, CallFailed, StepResult
from cobond.importer.instances.loaded import LibraryInstance, decoded, encoded

_FMI1_MIME_TYPE = "application/x-fmu-sharedlibrary"
_NAMES = {"Float64": "Real", "Int32": "Integer", "Enumeration": "Integer"}

_listening: WeakValueDictionary[bytes, LibraryInstance] = WeakValueDictionary()


def _on_log(_: int, name: bytes, status: int, category: bytes, message: bytes) -> None:
    # Some FMUs give their model's name, or none, in place of the instance's.
    instance = _listening.get(name) or next(iter(_listening.values()), None)
    if instance:
        instance.log(status, message if name in _listening else b"(%r) %s" % (name, message))


_PYTHON_LOGGER = fmi2.fmi2CallbackLoggerTYPE(_on_log)


def callbacks(version: int) -> Any:
    """ctypes cannot take printf's arguments, so FMPy's proxy, one a process, formats them."""
    functions = fmi2.fmi2CallbackFunctions() if version == 2 else fmi1.fmi1CallbackFunctions()
    types = dict(functions._fields_)
    functions.logger = ctypes.cast(_PYTHON_LOGGER, types["logger"])
    functions.allocateMemory = ctypes.cast(fmpy.calloc, types["allocateMemory"])
    functions.freeMemory = ctypes.cast(fmpy.free, types["freeMemory"])
    with suppress(OSError):  # FMPy has none for ARM Linux, where messages stay unformatted.
        from fmpy.logging import addLoggerProxy

        addLoggerProxy(ctypes.byref(functions))
    return functions


class Fmi1Or2Instance(LibraryInstance):
    def instantiate(self) -> None:
        _listening[self.name.encode()] = self
        self._callbacks = callbacks(self.fmu.fmi)
        super().instantiate()

    def get(self, kind: str, references: Sequence[int], count: int) -> Sequence[Any]:
        values: Sequence[Any] = getattr(self.handle, f"get{_NAMES.get(kind, kind)}")(references)
        if kind == "Boolean":
            return [value not in (0, b"\0") for value in values]
        if kind == "String":
            return list(map(decoded, values))
        return values

    def set(self, kind: str, references: Sequence[int], values: Sequence[Any]) -> None:
        if kind == "String":
            setter = getattr(self.handle, f"fmi{self.fmu.fmi}SetString")
            setter(*self.addressed(references), encoded(values))
        elif kind == "Boolean" and self.fmu.fmi == 1:
            # FMPy's own setter takes only one at a time.
            flags = ctypes.create_string_buffer(bytes(map(bool, values)))
            self.handle.fmi1SetBoolean(*self.addressed(references), flags)
        else:
            getattr(self.handle, f"set{_NAMES.get(kind, kind)}")(references, values)

    def do_step(self, time: float, step: float, is_continued: bool = False) -> StepResult:
        try:
            if self.fmu.fmi == 1:
                self.handle.doStep(time, step)
            else:
                self.handle.doStep(time, step, self.is_final(is_continued))
        except CallFailed as failure:
            if failure.status != DISCARD:
                raise
            return StepResult(True, False, False, time)
        return StepResult(False, False, False, time + step)


class Fmi2Instance(Fmi1Or2Instance):
    """What co-simulation and model exchange have in common."""

    _free_function = "fmi2FreeInstance"

    def _instantiate(self) -> Any:
        resources = self.handle.folder / "resources"
        # pythonfmu decodes only the spaces of a URI.
        is_raw = self.fmu.is_python and os.name == "posix"
        return self.handle.fmi2Instantiate(
            self.name.encode(),
            self.interface is self.fmu.co_simulation,
            self.fmu.token.encode(),
            os.fsencode(f"file://{resources}" if is_raw else resources.as_uri()),
            ctypes.byref(self._callbacks),
            False,
            # Otherwise pythonfmu logs not even its errors.
            self.options.is_logging or self.fmu.is_python,
        )

    def set_up_experiment(self, start: float, stop: float, tolerance: float | None) -> None:
        self.handle.setupExperiment(tolerance, start, self.told(stop))

    def enter_initialization(self, start: float, stop: float, tolerance: float | None) -> None:
        self.handle.enterInitializationMode()

    def directional_derivative(
        self, unknowns: Sequence[int], knowns: Sequence[int], seed: Sequence[float], count: int
    ) -> Any:
        return self.handle.getDirectionalDerivative(unknowns, knowns, seed)


class Fmi2Slave(Fmi2Instance):
    in_kernel = True

    def set_input_derivatives(
        self, references: Sequence[int], orders: Sequence[int], values: Sequence[float]
    ) -> None:
        self.handle.setRealInputDerivatives(references, orders, values)

    def ended_at(self) -> float | None:
        try:
            if self.handle.getBooleanStatus(fmi2.fmi2Terminated):
                return float(self.handle.getRealStatus(fmi2.fmi2LastSuccessfulTime))
        except CallFailed as failure:
            if failure.status != DISCARD:
                raise
        return None


class Fmi1Slave(Fmi1Or2Instance):
    _free_function = "fmi1FreeSlaveInstance"
    in_kernel = True

    def _instantiate(self) -> Any:
        texts = self.name, self.fmu.token, self.handle.folder.as_uri(), _FMI1_MIME_TYPE
        no, yes = fmi1.fmi1False, fmi1.fmi1True
        return self.handle.fmi1InstantiateSlave(
            *map(str.encode, texts),
            *(0, no, no),  # No timeout, neither visible nor interactive.
            self._callbacks,
            yes if self.options.is_logging else no,
        )

    def enter_initialization(self, start: float, stop: float, tolerance: float | None) -> None:
        # FMI 1 initialises in one call, and has no outputs before it.
        self.handle.initialize(start, stop)
        self.is_running = True
        # Other masters read outputs before they set an input, and some FMUs start up only then.
        outputs = (v for v in self.fmu.variables.values() if v.causality == "output")
        if references := [v.reference for v in outputs if v.type == "Float64"]:
            self.get("Float64", references, len(references))
