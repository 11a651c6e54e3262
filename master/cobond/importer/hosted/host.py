"""Starting the process that hosts an FMU, and the functions that call into it.

`native/calls.h` lists the calls. The host uses nothing but a mapped file and its standard input and
output, so it opens no port, and can be a Windows program under Wine.
"""

from __future__ import annotations

import ctypes
import functools
import mmap
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import ExitStack, suppress
from ctypes import CFUNCTYPE, Structure, byref, c_char_p, c_int32, c_size_t, c_uint32, c_void_p
from pathlib import Path, PurePath
from types import SimpleNamespace
from typing import IO, Any, TypeAlias

from cobond.importer.hosted import wine
from cobond.importer.instances.base import FATAL, OK
from cobond_fmus.export.compiler import cached_library, find_compiler
from cobond_fmus.workers import DIE_OF_A_CRASH, EXIT_SECONDS, OWN_GROUP, WorkerDied

_SOURCES = Path(__file__).with_name("native")
_FILE_BYTES = 1 << 25 if sys.platform == "win32" else 1 << 28
"""The most that one call can pass. Except on Windows, only what is used of the file takes room."""
_LAUNCH = DIE_OF_A_CRASH + (
    "import ctypes, os, sys; sys.exit(ctypes.CDLL(sys.argv[1]).host_main(os.fsencode(sys.argv[2])))"
)

Log: TypeAlias = Callable[[int, bytes | None], None]
"""Takes an FMU's message, after its status."""

_Log = CFUNCTYPE(None, c_int32, c_char_p)
_Notice = CFUNCTYPE(None)


class _Proxy(Structure):
    _fields_ = (
        ("shared", c_void_p),
        ("size", c_size_t),
        *((name, ctypes.c_ssize_t) for name in ("pipe_in", "pipe_out")),
        *((name, c_int32) for name in ("side", "is_broken")),
        *((name, c_uint32) for name in ("spins", "waits")),
        ("log", _Log),
        ("report_death", _Notice),
        ("update", c_void_p),
        ("update_clocks", c_void_p),
        ("environment", c_void_p),
    )


def obstacle() -> str | None:
    """Why this machine cannot host an FMU, if it cannot."""
    return None if find_compiler() else "that needs a C compiler, and none was found"


@functools.cache
def _proxies() -> ctypes.CDLL:
    return ctypes.CDLL(str(cached_library("proxy", [_SOURCES / "proxy.c"])))


def _command(is_python: bool) -> list[str | Path]:
    """The host runs inside an interpreter, which is what a Python FMU expects to find."""
    flags = ["-static-libgcc"] if sys.platform == "win32" else ["-pthread", "-ldl"]
    host = cached_library("host", [_SOURCES / "host.c"], flags)
    return [sys.executable, *(["-P"] if is_python else ["-I", "-S"]), "-c", _LAUNCH, host]


def _pipe_end(pipe: IO[bytes]) -> int:
    if sys.platform == "win32":
        import msvcrt

        return msvcrt.get_osfhandle(pipe.fileno())
    return pipe.fileno()


class Host:
    """One process, for one instance. Close it."""

    def __init__(self, is_python: bool, log: Log, uses_wine: bool = False) -> None:
        self._log, self._uses_wine = log, uses_wine
        if uses_wine:
            command, environment = wine.command(), wine.environment()
        else:
            command = _command(is_python)
            environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
        with ExitStack() as cleanup:
            file = cleanup.enter_context(tempfile.NamedTemporaryFile(prefix="cobond-"))
            file.truncate(_FILE_BYTES)
            self._memory = mmap.mmap(file.fileno(), _FILE_BYTES)
            process: Any = subprocess.Popen(
                [*command, self.seen_there(Path(file.name))],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env=environment,
                **OWN_GROUP,  # Ctrl-C is for the master to handle.
            )
            self._process, self._cleanup = process, cleanup.pop_all()
        self._proxy = _Proxy(
            shared=ctypes.addressof(ctypes.c_char.from_buffer(self._memory)),
            size=_FILE_BYTES,
            pipe_in=_pipe_end(self._process.stdout),
            pipe_out=_pipe_end(self._process.stdin),
            log=_Log(log),
            report_death=_Notice(self._report_death),
        )

    def seen_there(self, path: Path) -> PurePath:
        """What the FMU must call a file."""
        return wine.windows_path(path) if self._uses_wine else path

    def _call(self, name: str, *arguments: Any) -> int:
        return int(getattr(_proxies(), f"proxy_{name}")(byref(self._proxy), *arguments))

    def _end(self) -> int:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(EXIT_SECONDS)
        self._process.kill()
        status = int(self._process.wait())
        return c_uint32.from_buffer_copy(self._memory).value or status  # `Shared.exception`

    def _report_death(self) -> None:
        self._log(FATAL, str(WorkerDied(self._end())).encode())

    def load(self, path: Path) -> None:
        """Raises OSError, as `ctypes.CDLL` does."""
        texts = (byref(c_char_p(os.fsencode(self.seen_there(p)))) for p in (path, path.parent))
        if self._call("host_load", *texts, byref(fault := c_char_p())):
            raise OSError(os.fsdecode(fault.value) if fault.value else WorkerDied(self._end()))

    def function(self, name: str, symbol: str, declared: SimpleNamespace) -> Any:
        """What calls the library's `symbol` as the FMI function `name`, or None if nothing can."""
        is_instantiate = "Instantiate" in name
        if not (is_instantiate or hasattr(_proxies(), f"proxy_{name}")):
            return None
        if self._call("host_find", *(byref(c_char_p(text.encode())) for text in (name, symbol))):
            return None
        if not is_instantiate:
            return _proxies()[f"proxy_{name}"]
        instantiate = functools.partial(self._instantiate, name, symbol, declared.argtypes)
        return CFUNCTYPE(c_void_p, *declared.argtypes)(instantiate)

    def _instantiate(self, name: str, symbol: str, kinds: list[Any], *arguments: Any) -> int | None:
        """The proxy stands for the instance. The host brings callbacks of its own."""
        texts, flags, curved, count = [name.encode(), symbol.encode()], [], None, 0
        for kind, value in zip(kinds, arguments, strict=True):
            if kind is c_char_p:
                texts.append(value)
            elif kind in (ctypes.c_char, ctypes.c_bool, ctypes.c_int):
                flags.append(ord(value) if kind is ctypes.c_char else value)
        if name == "fmi3InstantiateCoSimulation":
            curved, count, self._proxy.environment, _, update = arguments[7:]
            self._proxy.update = ctypes.cast(update, c_void_p).value
        elif name == "fmi3InstantiateScheduledExecution":
            self._proxy.update_clocks = ctypes.cast(arguments[7], c_void_p).value
        status = self._call(
            "host_instantiate",
            *((c_char_p * len(texts))(*texts), c_size_t(len(texts))),
            *((c_int32 * len(flags))(*flags), c_size_t(len(flags))),
            *(curved, c_size_t(count)),
        )
        return ctypes.addressof(self._proxy) if status == OK else None

    def close(self) -> None:
        with self._cleanup, self._process:
            self._call("quit")
            self._end()
