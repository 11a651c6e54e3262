"""Loading an FMU's library, with FMPy's declarations and wrappers of its functions.

Only this file uses FMPy's private members: `_loadFunctions`, `_functions` and `_call`.
"""

from __future__ import annotations

import atexit
import copy
import ctypes
import functools
import re
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, chdir, contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from cobond.errors import InputError
from cobond.importer.binary import library
from cobond.importer.description import Description, Extensions, Interface
from cobond.importer.instances.base import ERROR

_kept_open: dict[tuple[Path, str, bool], Any] = {}
"""Libraries in the cache never change, so each is loaded once for the whole process."""


def _function(dll: ctypes.CDLL, *symbols: str) -> Any:
    """The first that the library has. If it has none, a function that fails when it is called.

    FMPy insists on every function of the standard, and many FMUs export only those they offer.
    """
    for symbol in symbols:
        with suppress(AttributeError):
            return dll[symbol]
    return ctypes.CFUNCTYPE(ctypes.c_int)(lambda: ERROR)


def is_exported(handle: Any, function: str) -> bool:
    """Whether the library has it. What `_function` puts in its place has no name."""
    return hasattr(handle.functions[function], "__name__")


def _load_library(path: Path, tried: set[str]) -> ctypes.CDLL:
    """Windows looks beside a library for those that it needs. On Linux, load them first."""
    while True:
        try:
            return ctypes.CDLL(str(path))
        except OSError as error:
            # The system's loader names the missing library nowhere but in its message.
            lacking = re.search(r"([^\s/]+): cannot open shared object", str(error))
            if not lacking or lacking[1] in tried or not path.with_name(lacking[1]).is_file():
                raise
            tried.add(lacking[1])
            _load_library(path.with_name(lacking[1]), tried)


class _Declarations:
    """Stands in for a library, and keeps what FMPy declares of each function."""

    def __getattr__(self, symbol: str) -> SimpleNamespace:
        return SimpleNamespace()


@functools.cache
def _declared(kind: Any) -> dict[str, SimpleNamespace]:
    """The C signature of each FMI function. Cached, as FMPy takes milliseconds to derive them."""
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

    try:
        # Some libraries look for those that they need in the working directory.
        with chdir(path.parent):
            dll = _load_library(path, set())
    except (OSError, ValueError) as error:
        raise InputError(
            f"{fmu.origin}: its library does not load: {error}. "
            "Install what it needs, or ask its supplier for a build for this machine."
        ) from None
    suffix = "Model" if interface is fmu.model_exchange else "Slave"
    kind = getattr((fmi1, fmi2, fmi3)[fmu.fmi - 1], f"FMU{fmu.fmi}{suffix}")
    # FMPy's constructor would choose the library itself, and refuse one that lacks a function.
    handle: Any = object.__new__(kind)
    handle.guid, handle.modelIdentifier = fmu.token, interface.identifier
    handle.unzipDirectory, handle.dll, handle.functions = str(fmu.folder), dll, {}
    handle.component = handle.callbacks = None
    handle.addresses = {}
    for name, declared in _declared(kind).items():
        symbol = name.replace("fmi1", f"{interface.identifier}_fmi")
        function = _function(dll, symbol, f"{interface.identifier}_{symbol}")
        function.argtypes, function.restype = declared.argtypes, declared.restype
        handle.functions[name] = function
        handle.addresses[name] = ctypes.cast(function, ctypes.c_void_p).value
    return handle


def route_calls(handle: Any, call: Callable[..., Any]) -> None:
    """Make all of the handle's methods reach the library through `call(name, *arguments)`."""
    handle._call = call


def is_foreign_python(fmu: Description) -> bool:
    """A pythonfmu export by another tool, which needs the workarounds that ours have built in."""
    return fmu.is_python and fmu.extensions == Extensions()


def check_supported(fmu: Description) -> None:
    if fmu.timed_clocks:
        raise InputError(
            f"{fmu.origin}: needs its importer to tick the input clock {fmu.timed_clocks[0]}, "
            "which cobond does not support. Export it with its sampling inside the FMU."
        )


def load(fmu: Description, interface: Interface, cleanup: ExitStack) -> Any:
    """FMPy's object for one instance, not yet instantiated. `functions` holds the C functions."""
    check_supported(fmu)
    is_private = interface.once_per_process and not fmu.is_python
    if not is_private and (fmu.is_python or fmu.folder != fmu.origin):
        key = (fmu.folder, interface.identifier, interface is fmu.model_exchange)
        if key not in _kept_open:
            _kept_open[key] = handle = _open(fmu, interface, library(fmu, interface))
            # Left to its own destructor, pythonfmu's library uses freed memory as the process ends.
            if is_foreign_python(fmu) and hasattr(handle.dll, "finalizePythonInterpreter"):
                atexit.register(handle.dll.finalizePythonInterpreter)
        return copy.copy(_kept_open[key])
    path = library(fmu, interface)
    if is_private:
        # A library loaded from another path has global variables of its own.
        private = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="cobond-")))
        path = shutil.copytree(path.parent, private / "binaries") / path.name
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
        # Its folder stays at the end of sys.path, for the modules that it imports later.
        own = [entry for entry in sys.path if entry.startswith(resources)]
        sys.path[:] = [entry for entry in sys.path if entry not in own] + own[:1]


def kept_libraries() -> frozenset[object]:
    return frozenset(_kept_open)


def unload_libraries(except_for: frozenset[object]) -> None:
    """Of those that are kept open. No instance may be left, and none of them be a Python FMU's."""
    for key in [key for key in _kept_open if key not in except_for]:
        _kept_open.pop(key).freeLibrary()
