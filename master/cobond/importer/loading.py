"""Loading an FMU's library through FMPy."""

from __future__ import annotations

import atexit
import copy
import ctypes
import functools
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from cobond.errors import InputError
from cobond.importer.binary import library
from cobond.importer.description import Description, Extensions, Interface

_ERROR = 3


def _function(dll: ctypes.CDLL, *symbols: str) -> Any:
    """The first that the library has. If it has none, a function that fails when it is called.

    FMPy insists on every function of the standard, and many FMUs export only those they offer.
    """
    for symbol in symbols:
        with suppress(AttributeError):
            return dll[symbol]
    return ctypes.CFUNCTYPE(ctypes.c_int)(lambda: _ERROR)


def _with_companions(path: Path, load: Callable[[], object], tried: set[str]) -> None:
    """Windows looks beside a library for those that it needs. On Linux, load them first."""
    while True:
        try:
            load()
            return
        except Exception as error:  # FMPy raises a bare Exception.
            lacking = re.search(r"([^\s/]+): cannot open shared object", str(error))
            if not lacking or lacking[1] in tried or not path.with_name(lacking[1]).is_file():
                raise
            tried.add(lacking[1])
            companion = str(path.with_name(lacking[1]))
            _with_companions(path, functools.partial(ctypes.CDLL, companion), tried)


class _Declarations:
    """Stands in for a library, and keeps what FMPy declares of each function."""

    def __getattr__(self, symbol: str) -> SimpleNamespace:
        return SimpleNamespace()


@functools.cache
def _declared(kind: Any) -> dict[str, SimpleNamespace]:
    """FMPy inspects every method's signature for each library, which takes milliseconds."""
    blank = object.__new__(kind)
    blank.dll, blank.modelIdentifier, blank._functions = _Declarations(), "", {}
    blank._loadFunctions()
    functions: dict[str, SimpleNamespace] = blank._functions
    # FMPy declares that these return text, and so would take a bad status for an address.
    for name in functions.keys() & {"fmi1InitializeSlave", "fmi1DoStep"}:
        functions[name].restype = ctypes.c_int
    return functions


def _open(fmu: Description, interface: Interface, path: Path) -> Any:
    from fmpy import fmi1, fmi2, fmi3

    module = (fmi1, fmi2, fmi3)[fmu.fmi - 1]
    kind = "Model" if interface is fmu.model_exchange else "Slave"
    base = getattr(module, f"FMU{fmu.fmi}{kind}")

    def bind(self: Any) -> None:
        for name, declared in _declared(base).items():
            symbol = name.replace("fmi1", f"{interface.identifier}_fmi")
            function = _function(self.dll, symbol, f"{interface.identifier}_{symbol}")
            function.argtypes, function.restype = declared.argtypes, declared.restype
            self._functions[name] = function

    handle: Any = object.__new__(type(base.__name__, (base,), {"_loadFunctions": bind}))
    here = Path.cwd()
    try:
        arguments = (handle, fmu.token, interface.identifier, str(fmu.folder), None, str(path))
        _with_companions(path, functools.partial(fmi1._FMU.__init__, *arguments), set())
    except Exception as error:  # FMPy raises a bare Exception.
        cause = str(error).partition(f"{path}. ")[2] or str(error)
        raise InputError(
            f"{fmu.origin}: its library does not load: {cause}. "
            "Install what it needs, or ask its supplier for a build for this machine."
        ) from None
    finally:
        os.chdir(here)
    return handle


@functools.cache
def _kept_open() -> dict[tuple[Path, bool], Any]:
    """Libraries in the cache never change, so each is loaded once for the whole process."""
    return {}


def is_foreign_python(fmu: Description) -> bool:
    """cobond's own Python FMUs guard themselves against the traps of pythonfmu."""
    return fmu.is_python and fmu.extensions == Extensions()


def _finalize_at_exit(dll: ctypes.CDLL) -> None:
    # Left to its own destructor, pythonfmu's library uses freed memory as the process ends.
    if finalize := getattr(dll, "finalizePythonInterpreter", None):
        atexit.register(finalize)


def check_supported(fmu: Description) -> None:
    if fmu.timed_clocks:
        raise InputError(
            f"{fmu.origin}: needs its importer to tick the input clock {fmu.timed_clocks[0]}, "
            "which cobond does not support. Export it with its sampling inside the FMU."
        )


def load(fmu: Description, interface: Interface, cleanup: ExitStack) -> Any:
    """FMPy's object for one instance, not yet instantiated."""
    check_supported(fmu)
    path = library(fmu, interface)
    if interface.once_per_process and not fmu.is_python:
        # A library loaded from another path has global variables of its own.
        private = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="cobond-")))
        path = shutil.copytree(path.parent, private / "binaries") / path.name
    elif fmu.is_python or fmu.folder != fmu.origin:
        key = (path, interface is fmu.model_exchange)
        if key not in _kept_open():
            _kept_open()[key] = _open(fmu, interface, path)
            if is_foreign_python(fmu):
                _finalize_at_exit(_kept_open()[key].dll)
        return copy.copy(_kept_open()[key])
    handle = _open(fmu, interface, path)
    cleanup.callback(handle.freeLibrary)
    return handle


@contextmanager
def own_modules(fmu: Description) -> Iterator[None]:
    """Keep the Python modules that an FMU imports now from standing in for another FMU's."""
    resources = str(fmu.folder / "resources")
    before = set(sys.modules)
    try:
        yield
    finally:
        for name in set(sys.modules) - before:
            if (getattr(sys.modules[name], "__file__", None) or "").startswith(resources):
                del sys.modules[name]
        # It stays on the path, last, for what it imports later.
        own = [entry for entry in sys.path if entry.startswith(resources)]
        sys.path[:] = [entry for entry in sys.path if entry not in own] + own[:1]
