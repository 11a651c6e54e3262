"""Loading an FMU's library, with FMPy's declarations and wrappers of its functions.

Only this file uses FMPy's private members: `_loadFunctions`, `_functions` and `_call`.
"""

from __future__ import annotations

import _ctypes
import atexit
import copy
import ctypes
import functools
import os
import re
import shutil
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, chdir, closing, contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from cobond.errors import InputError
from cobond.importer.archive import link
from cobond.importer.binary import library, needs_wine
from cobond.importer.description import Description, Extensions, Interface
from cobond.importer.hosted.host import Host, Log, obstacle
from cobond.importer.instances.base import ERROR
from cobond.importer.statics import Isolation, isolation_for
from cobond.importer.times import OwnTimeUnit
from cobond_fmus.errors import BuildError

_kept_open: dict[tuple[Path, bool], Any] = {}
"""Libraries in the cache never change. Those that instances can share are loaded only once."""


def _exported(dll: ctypes.CDLL, name: str, symbol: str, declared: SimpleNamespace) -> Any:
    with suppress(AttributeError):
        return dll[symbol]
    return None


def is_exported(handle: Any, function: str) -> bool:
    """Whether the library has it. What `_open` puts in its place has no name."""
    return hasattr(handle.functions[function], "__name__")


def _load_library(path: Path, load_one: Callable[[Path], Any], tried: set[str]) -> Any:
    """Windows looks beside a library for those that it needs. On Linux, load them first."""
    while True:
        try:
            return load_one(path)
        except OSError as error:
            # The system's loader names the missing library nowhere but in its message.
            lacking = re.search(r"([^\s/]+): cannot open shared object", str(error))
            if not lacking or lacking[1] in tried or not path.with_name(lacking[1]).is_file():
                raise
            tried.add(lacking[1])
            _load_library(path.with_name(lacking[1]), load_one, tried)


def _load_here(path: Path) -> ctypes.CDLL:
    try:
        return ctypes.CDLL(str(path))
    except OSError:
        if threading.active_count() > 1:
            raise
    # A few libraries look for those that they need in the working folder. They load in a process
    # of their own, or else here while there is no other thread to notice the move.
    with chdir(path.parent):
        return ctypes.CDLL(str(path))


def _is_loaded(path: Path) -> bool:
    if sys.platform == "win32":
        return bool(ctypes.windll.kernel32.GetModuleHandleW(str(path)))
    try:
        _ctypes.dlclose(_ctypes.dlopen(str(path), os.RTLD_NOLOAD))
    except OSError:
        return False
    return True


def _is_short_of_thread_keys() -> bool:
    """Some libraries, such as OpenModelica's, keep a few for good each time that they are loaded,
    and abort once there are none. The system hands out the lowest that is free.
    """
    if sys.platform != "linux":
        return False
    libc, key = ctypes.CDLL(None), ctypes.c_uint()
    if libc.pthread_key_create(ctypes.byref(key), None):
        return True
    libc.pthread_key_delete(key)
    return key.value > os.sysconf("SC_THREAD_KEYS_MAX") // 2


def _private_copy(fmu: Description, path: Path, cleanup: ExitStack) -> Path:
    """A library that is loaded from another path has static variables of its own."""
    # Windows cannot delete a library that refuses to be unloaded.
    scratch = tempfile.TemporaryDirectory(prefix="cobond-", ignore_cleanup_errors=True)
    private = Path(cleanup.enter_context(scratch))
    with suppress(OSError):  # Some FMUs find their resources from their library's path.
        link(private / "resources", fmu.folder / "resources")
    return shutil.copytree(path.parent, private / "binaries" / path.parent.name) / path.name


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


def _open(fmu: Description, interface: Interface, path: Path, host: Host | None = None) -> Any:
    from fmpy import fmi1, fmi2, fmi3

    try:
        dll = _load_library(path, host.load if host else _load_here, set())
    except (OSError, ValueError) as error:
        raise InputError(
            f"{fmu.origin}: its library does not load: {error}. "
            "Install what it needs, or ask its supplier for a build for this machine."
        ) from None
    find = host.function if host else functools.partial(_exported, dll)
    suffix = "Model" if interface is fmu.model_exchange else "Slave"
    kind = getattr((fmi1, fmi2, fmi3)[fmu.fmi - 1], f"FMU{fmu.fmi}{suffix}")
    # FMPy's constructor would choose the library itself, and refuse one that lacks a function.
    handle: Any = object.__new__(kind)
    handle.guid, handle.modelIdentifier = fmu.token, interface.identifier
    handle.folder = host.seen_there(fmu.folder) if host else fmu.folder
    handle.dll, handle.functions = dll, {}
    handle.component = handle.callbacks = None
    for name, declared in _declared(kind).items():
        symbol = name.replace("fmi1", f"{interface.identifier}_fmi")
        symbols = (symbol, f"{interface.identifier}_{symbol}")
        found = (find(name, each, declared) for each in symbols)
        # Many FMUs export only the functions that they offer. Any other fails when it is called.
        function = next(filter(None, found), None) or ctypes.CFUNCTYPE(ctypes.c_int)(lambda: ERROR)
        function.argtypes, function.restype = declared.argtypes, declared.restype
        handle.functions[name] = function
    if fmu.time_unit != 1:
        is_rigid = interface is fmu.co_simulation and not interface.variable_step
        handle.functions = OwnTimeUnit(fmu.time_unit, is_rigid).in_seconds(handle.functions)
    handle.addresses = {
        name: ctypes.cast(each, ctypes.c_void_p).value for name, each in handle.functions.items()
    }
    return handle


def route_calls(handle: Any, call: Callable[..., Any]) -> None:
    """Make all of the handle's methods reach the library through `call(name, *arguments)`."""
    handle._call = call


def is_foreign_python(fmu: Description) -> bool:
    """A pythonfmu export by another tool, which needs the workarounds that ours have built in."""
    return fmu.is_python and fmu.extensions == Extensions()


def _isolation(
    fmu: Description, path: Path, interface: Interface, process: bool | None
) -> Isolation:
    if needs_wine(path):
        if process is False:
            raise InputError(
                f"{fmu.origin}: runs under Wine, and so needs a process of its own. "
                "Remove process = false."
            )
        return Isolation.PROCESS
    if process:
        if reason := obstacle():
            raise InputError(
                f"{fmu.origin}: is to have a process of its own, but {reason}. "
                "Remove process = true."
            )
        return Isolation.PROCESS
    if fmu.is_python or fmu.extensions != Extensions():
        return Isolation.NONE
    needed = isolation_for(fmu, path)
    if needed is Isolation.COPY and _is_short_of_thread_keys():
        needed = Isolation.PROCESS
    if needed is Isolation.PROCESS and (process is False or obstacle()):
        return Isolation.COPY
    return Isolation.COPY if needed is Isolation.NONE and interface.once_per_process else needed


def load(
    fmu: Description,
    interface: Interface,
    cleanup: ExitStack,
    process: bool | None = None,
    log: Log = lambda status, message: None,
) -> Any:
    """FMPy's object for one instance, not yet instantiated. `functions` holds the C functions,
    and `folder` is the FMU's as its library must name it.

    The instance shares no static variables with any other, present or past. With `process` None,
    it gets a process of its own if it needs one for that, and its messages then go to `log`.
    """
    path = library(fmu, interface)
    isolation = _isolation(fmu, path, interface, process)
    if isolation is Isolation.PROCESS:
        try:
            host = cleanup.enter_context(closing(Host(fmu.is_python, log, needs_wine(path))))
        except BuildError as error:
            raise InputError(f"{fmu.origin}: its process cannot be started. {error}") from None
        return _open(fmu, interface, path, host)
    if isolation is Isolation.NONE and (fmu.is_python or fmu.folder != fmu.origin):
        return copy.copy(_shared(fmu, interface, path))
    if isolation is Isolation.COPY and _is_loaded(path):
        path = _private_copy(fmu, path, cleanup)
    handle = _open(fmu, interface, path)
    cleanup.callback(handle.freeLibrary)
    return handle


def _shared(fmu: Description, interface: Interface, path: Path) -> Any:
    key = (path, interface is fmu.model_exchange)
    if key not in _kept_open:
        _kept_open[key] = handle = _open(fmu, interface, path)
        # Left to its own destructor, pythonfmu's library uses freed memory as the process ends.
        if is_foreign_python(fmu) and hasattr(handle.dll, "finalizePythonInterpreter"):
            atexit.register(handle.dll.finalizePythonInterpreter)
    return _kept_open[key]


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
