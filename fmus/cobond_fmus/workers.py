"""Worker processes: the one way in which both packages run Python code in another process.

A worker runs `main(connection)`, and talks to its parent through that connection. It ends when its
parent does. An exception in `main` is raised again by the parent's `receive`: as it is if its type
is `expected`, and otherwise as a WorkerError.
"""

from __future__ import annotations

import faulthandler
import math
import multiprocessing
import os
import pickle
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import traceback
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from multiprocessing.reduction import ForkingPickler
from pathlib import Path
from time import monotonic
from typing import IO, Any, NoReturn, TypeAlias

Main: TypeAlias = Callable[[Connection], None]
Expected: TypeAlias = tuple[type[Exception], ...]

FORKS = sys.platform == "linux"
"""Forking spares a worker half a second of imports, but is safe only on Linux."""
POLL_SECONDS = 0.1
"""How soon a waiting parent notices a death, a timeout or Ctrl-C."""
EXIT_SECONDS = 1.0
"""How long a worker that has finished may take to flush its output and exit."""

_WINDOWS_ERRORS = 0x8000_0000
"""On Windows a crash's exit status is its exception's code, which is at least this."""
_WINDOWS_EXCEPTIONS = {
    0xC000_0005: "access violation",
    0xC000_001D: "illegal instruction",
    0xC000_0094: "integer division by zero",
    0xC000_00FD: "stack overflow",
    0xC000_0374: "heap corruption",
    0xC000_0409: "abort",
    0xE06D_7363: "uncaught C++ exception",
}

_BOOTSTRAP = (
    "import pickle, sys; sys.path[:] = pickle.load(sys.stdin.buffer); "
    "start, end = pickle.load(sys.stdin.buffer); start(end)"
)

DIE_OF_A_CRASH = """
import sys
if sys.platform == "win32":
    import _winapi, msvcrt
    msvcrt.SetErrorMode(msvcrt.SEM_FAILCRITICALERRORS | msvcrt.SEM_NOGPFAULTERRORBOX)
    def hear(event, arguments):
        if event in ("ctypes.seh_exception", "ctypes.set_exception"):
            _winapi.TerminateProcess(_winapi.GetCurrentProcess(), arguments[0])
    sys.addaudithook(hear)
"""
"""On Windows ctypes turns a crash into an OSError, and the cleaning up would then call the broken
library again. This code ends the process at once instead, and without a dialog. It is text, since
an FMU's host runs it too, and imports no package.
"""

OWN_GROUP: dict[str, Any] = {"start_new_session": True}
"""The options of `Popen` for a process that the terminal's Ctrl-C does not reach."""
if sys.platform == "win32":
    OWN_GROUP = {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP}


class WorkerError(RuntimeError):
    """An unexpected exception in a worker. The message is its traceback."""


class WorkerDied(Exception):
    """A worker ended while its parent waited for a message."""

    def __init__(self, code: int) -> None:
        name = signal.Signals(-code).name if -code in set(signal.Signals) else f"signal {-code}"
        how = f"crashed ({name})" if code < 0 else f"exited (status {code})"
        if code >= _WINDOWS_ERRORS:
            how = f"crashed ({_WINDOWS_EXCEPTIONS.get(code, f'exception {code:#x}')})"
        super().__init__(f"the process {how}")
        self.code = code


class Worker:
    """A fork of this process where FORKS; elsewhere a new interpreter, which runs no `__main__`.

    It ignores Ctrl-C, since it may be stuck in foreign code. The parent must close it.
    """

    _process: Any

    def __init__(self, main: Main, expected: Expected = ()) -> None:
        if FORKS:
            context: Any = multiprocessing.get_context("fork")
            self._connection, theirs = context.Pipe()
            self._process = context.Process(target=_start_forked, args=(main, theirs, expected))
            self._process.start()
            theirs.close()
        else:
            self._spawn(partial(_start_spawned, _ByValue(main), expected), **OWN_GROUP)

    def _spawn(self, start: Callable[[Any], None], **options: Any) -> None:
        """Have a new interpreter call `start` with its end of the connection."""
        self._connection, theirs = multiprocessing.Pipe()
        # Windows passes a connection by pickling it; elsewhere its descriptor is inherited.
        inherited = [] if sys.platform == "win32" else [theirs.fileno()]
        with theirs:
            call = ForkingPickler.dumps((start, (*inherited, theirs)[0]))
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", _BOOTSTRAP],
                stdin=subprocess.PIPE,
                pass_fds=inherited,
                **options,
            )
        with suppress(OSError):
            self._process.stdin.write(pickle.dumps(sys.path) + call)
            self._process.stdin.flush()

    def _exit_code(self, wait: float | None) -> Any:
        """None if it is still running after `wait` seconds."""
        if isinstance(self._process, BaseProcess):
            self._process.join(wait)
            return self._process.exitcode
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(wait)
        return self._process.returncode

    def send(self, message: object) -> None:
        with suppress(OSError):  # It has died, which `receive` will report.
            self._connection.send(message)

    def poll(self, timeout: float | None) -> bool:
        """Wait until `receive` has a message or a death to report. False if the time ran out."""
        deadline = monotonic() + (math.inf if timeout is None else timeout)
        with suppress(OSError):
            # The worker's own children may keep the connection open after its death.
            while not self._connection.poll(min(POLL_SECONDS, max(deadline - monotonic(), 0))):
                if self._exit_code(0) is not None:
                    break
                if monotonic() >= deadline:
                    return False
        return True

    def receive(self) -> Any:
        """The next message. Raises WorkerDied once the worker has gone and none is left."""
        self.poll(None)
        try:
            if not self._connection.poll():
                raise EOFError
            message = self._connection.recv()
        except (EOFError, OSError):
            raise WorkerDied(self._end(EXIT_SECONDS)) from None
        if isinstance(message, Exception):
            raise message
        return message

    def kill(self) -> None:
        """What it has sent so far can still be received."""
        self._process.kill()

    def _end(self, wait: float) -> Any:
        self._exit_code(wait)
        self.kill()
        return self._exit_code(None)

    def close(self, wait: float = 0.0) -> None:
        """Kill it, unless it exits by itself within `wait` seconds."""
        if not self._connection.closed:
            self._end(wait)
            self._connection.close()
            if stdin := getattr(self._process, "stdin", None):
                with suppress(OSError):
                    stdin.close()


class _ByValue:
    """Unpickles as the function. What a script or notebook defines is sent, as it has no module."""

    def __init__(self, function: Main) -> None:
        self._function = function

    def __call__(self, connection: Connection) -> None:
        self._function(connection)

    def __reduce__(self) -> tuple[Any, ...]:
        import cloudpickle

        return pickle.loads, (cloudpickle.dumps(self._function),)


class FreshWorker(Worker):
    """A new interpreter, which shares no modules or threads with this one and runs no `__main__`.

    All that it prints goes to `log`, or else to standard error. Ctrl-C ends it, unless it is given
    a `folder`. Then it is detached: the folder is its temporary one, and goes when it ends, as do
    the processes that it has started. On Windows, only those that are workers do.
    """

    def __init__(
        self,
        main: Main,
        expected: Expected = (),
        *,
        environment: Mapping[str, str] | None = None,
        log: IO[bytes] | None = None,
        folder: Path | None = None,
    ) -> None:
        self._folder = folder
        start = partial(_start_fresh, main, expected, folder)
        self._spawn(start, stderr=log, env=environment, **(OWN_GROUP if folder else {}))

    def kill(self) -> None:
        if self._folder and sys.platform != "win32":
            with suppress(OSError):
                os.killpg(self._process.pid, signal.SIGKILL)
        super().kill()

    def close(self, wait: float = 0.0) -> None:
        super().close(wait)
        if self._folder:
            shutil.rmtree(self._folder, ignore_errors=True)


# The rest runs in the worker.


def _leave_signals_to_parent() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # A fork has its parent's handler.
    faulthandler.disable()  # The parent says more of a crash than a Python stack does.


def _start_forked(main: Main, connection: Connection, expected: Expected) -> None:
    _leave_signals_to_parent()
    parent: Any = multiprocessing.parent_process()
    _serve(main, connection, expected, parent.join, None)


def _start_spawned(main: Main, expected: Expected, end: Any) -> None:
    _leave_signals_to_parent()
    exec(DIE_OF_A_CRASH, {})
    _serve_spawned(main, expected, None, end)
    # As a fork ends: the libraries that it has loaded may not survive Python's own shutdown.
    for stream in filter(None, (sys.stdout, sys.stderr)):
        with suppress(OSError):
            stream.flush()
    os._exit(0)


def _start_fresh(main: Main, expected: Expected, folder: Path | None, end: Any) -> None:
    os.dup2(2, 1)
    if folder:
        tempfile.tempdir = str(folder)
    _serve_spawned(main, expected, folder, end)
    if folder:
        _exit(folder)


def _serve_spawned(main: Main, expected: Expected, folder: Path | None, end: Any) -> None:
    # The parent writes no more to standard input, so a read returns only when the parent has gone.
    from_parent = os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    connection = Connection(end) if isinstance(end, int) else end
    _serve(main, connection, expected, lambda: os.read(from_parent, 1), folder)


def _serve(
    main: Main,
    connection: Connection,
    expected: Expected,
    wait_for_parent: Callable[[], object],
    folder: Path | None,
) -> None:
    def follow_parent() -> None:
        wait_for_parent()
        _exit(folder)

    threading.Thread(target=follow_parent, daemon=True).start()
    try:
        main(connection)
    except Exception as error:
        passed = error if isinstance(error, expected) else WorkerError(traceback.format_exc())
        with suppress(OSError):
            connection.send(passed)


def _exit(folder: Path | None) -> NoReturn:
    if folder:
        shutil.rmtree(folder, ignore_errors=True)
        if sys.platform != "win32":
            os.killpg(0, signal.SIGKILL)  # A detached worker leads a process group of its own.
    os._exit(1)
