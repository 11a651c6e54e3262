"""Running a system in a process of its own, so that no FMU can take the results down with it."""

from __future__ import annotations

import faulthandler
import math
import multiprocessing
import os
import signal
import sys
import tempfile
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from contextvars import ContextVar
from importlib import import_module
from multiprocessing.connection import Connection
from pathlib import Path
from time import monotonic
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from cobond.coupling.outcome import Outcome
from cobond.errors import Error
from cobond.full_disk import needing_room
from cobond.process.interrupts import noting_interrupts
from cobond.process.run import run_here
from cobond.system import System

if TYPE_CHECKING:
    from cobond.coupling.parts import Parts
    from cobond.engine.rows import Sink

_Task: TypeAlias = "tuple[System, Parts | None, Path]"

_POLL = 0.1
_FORKS = sys.platform == "linux"
"""Forking spares a worker half a second of imports."""


def _import_for_stepping() -> None:
    instances = ("importer.instances.fmi2", "importer.instances.fmi3")
    for module in ("coupling.master", "engine.kernel", *instances):
        import_module(f"cobond.{module}")


class _Worker:
    """A process for one run. Without a task, it waits for one on its pipe."""

    def __init__(self, task: _Task | None) -> None:
        if task and _FORKS:
            _import_for_stepping()  # Once, for every worker to come.
        context: Any = multiprocessing.get_context("fork" if _FORKS else "spawn")
        self.pipe, theirs = context.Pipe()
        self.process = context.Process(target=_work, args=(task, theirs))
        self.process.start()
        theirs.close()

    def receive(self) -> Any:
        """The next message, None if there is none yet, or False if there will be no more."""
        try:
            return self.pipe.recv() if self.pipe.poll(_POLL) else None
        except (EOFError, OSError):
            return False

    def end(self, patience: float = 0.0) -> None:
        self.process.join(patience)
        self.process.kill()
        self.process.join()
        self.pipe.close()


_WAITING: ContextVar[_Worker | None] = ContextVar("waiting", default=None)


@contextmanager
def worker_ahead() -> Iterator[None]:
    """Start the next protected run's worker now, so that its imports overlap the caller's work.

    It will not see what changes from here on, such as the environment or the working folder.
    """
    with noting_interrupts() as interrupts:
        worker = _Worker(None)
    token = _WAITING.set(worker)
    try:
        if interrupts:
            raise KeyboardInterrupt
        yield
    finally:
        _WAITING.reset(token)
        worker.end()


def _worker_for(system: System, parts: Parts | None, folder: Path) -> _Worker:
    worker = _WAITING.get()
    # A user's own parts need not pickle, so only a new fork can have them.
    if worker is None or parts is not None:
        return _Worker((system, parts, folder))
    _WAITING.set(None)
    with suppress(OSError):  # It has died, which is found out as for any worker.
        worker.pipe.send((system, parts, folder))
    return worker


def _work(task: _Task | None, pipe: Connection) -> None:
    # The parent answers Ctrl-C, since this process may be stuck inside an FMU.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    faulthandler.disable()  # The parent says more of a crash than a Python stack does.
    threading.Thread(target=_follow_parent, daemon=True).start()
    try:
        _import_for_stepping()
        system, parts, folder = task or pipe.recv()
        tempfile.tempdir = str(folder)
        with needing_room():
            pipe.send(run_here(system, pipe.send, parts, folder))
    except Error as error:
        pipe.send(error)
    except Exception as error:
        # A fault in a user's own part, or in cobond: it is no FMU's, and needs its traceback.
        pipe.send(RuntimeError("".join(traceback.format_exception(error))))


def _follow_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


class _Relay:
    """Passes rows on, each once, though the worker may die between sending and noting it."""

    def __init__(self, sink: Sink) -> None:
        self._sink, self._newest = sink, -math.inf

    def __call__(self, rows: NDArray[np.float64]) -> None:
        if len(rows) and rows[0, 0] <= self._newest:
            rows = rows[rows[:, 0] > self._newest]
        if len(rows):
            self._newest = rows[-1, 0]
            self._sink(rows)


@needing_room()
def run_in_worker(
    system: System,
    sink: Sink,
    parts: Parts | None,
    timeout: float | None,
    folder: Path | None = None,
) -> Outcome:
    """`folder` is an empty one for the board, if the caller wants to read that afterwards."""
    relay, deadline = _Relay(sink), monotonic() + (math.inf if timeout is None else timeout)
    scratch = nullcontext(str(folder)) if folder else tempfile.TemporaryDirectory(prefix="cobond-")
    # An exception in the middle of a block of rows could lose or tear it.
    with scratch as name, noting_interrupts() as interrupts:
        worker = _worker_for(system, parts, Path(name))
        began, cause = monotonic(), None
        try:
            while (message := worker.receive()) is not False:
                if isinstance(message, Outcome):
                    return message
                if isinstance(message, Exception):
                    raise message
                if message is not None:
                    relay(message)
                elif not worker.process.is_alive() and not worker.pipe.poll():
                    break
                if cause is None and (interrupts or monotonic() > deadline):
                    cause = "interrupted" if interrupts else "timeout"
                    worker.process.kill()
        finally:
            worker.end(patience=_POLL * 10)
        outcome = _post_mortem(Path(name), relay, system, cause, worker.process.exitcode, timeout)
        outcome.seconds = monotonic() - began
        return outcome


def _post_mortem(
    folder: Path, sink: Sink, system: System, cause: str | None, code: int, timeout: float | None
) -> Outcome:
    from cobond.engine.shared_memory import SharedMemory

    shared = SharedMemory(folder)
    member, call, time, steps, rows = shared.remains()
    if rows is not None:
        sink(rows)
    time = system.settings.start_time if time is None else time
    when = f"at t = {time:.9g} s"
    if cause == "interrupted":
        return Outcome("interrupted", f"Interrupted {when}.", time, steps)
    if cause == "timeout":
        fault = f"the timeout of {timeout:g} s ran out"
        remedy = "If the run is only slow, give it longer."
    else:
        name = signal.Signals(-code).name if -code in set(signal.Signals) else f"signal {-code}"
        fault = (
            f"the process crashed ({name})" if code < 0 else f"the process exited (status {code})"
        )
        remedy = "Check its parameters and inputs, and tell its supplier." if member else ""
    place = f"{member}: {fault} in {call}" if member else f"{system.name}: {fault}"
    message = f"{place} {when}. {remedy}".rstrip() + shared.last_lines(member)
    return Outcome("failed", message, time, steps)
