"""A whole run: in this process, or in a worker, where no FMU can take the results down with it."""

from __future__ import annotations

import math
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from functools import partial
from importlib import import_module
from multiprocessing.connection import Connection
from pathlib import Path
from time import monotonic
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
from numpy.typing import NDArray

from cobond.coupling.outcome import Outcome
from cobond.errors import Error, SimulationError
from cobond.full_disk import reporting_full_disk
from cobond.process.interrupts import deferring_interrupts, reraising_interrupts
from cobond.system import System
from cobond_fmus.workers import EXIT_SECONDS, FORKS, POLL_SECONDS, Worker, WorkerDied

if TYPE_CHECKING:
    from cobond.coupling.parts import Parts
    from cobond.engine.rows import Sink

_Task: TypeAlias = "tuple[System, Parts | None, Path]"

_WAITING: ContextVar[Worker | None] = ContextVar("waiting", default=None)


def simulate(
    system: System,
    sink: Sink,
    *,
    protected: bool = False,
    timeout: float | None = None,
    parts: Parts | None = None,
) -> Outcome:
    """Run to the stop time, passing blocks of rows to `sink`.

    Bad input raises InputError before any row. A run that fails delivers its rows, and says so in
    its outcome. A protected run, or one with a timeout, has a worker process of its own, and
    survives whatever its FMUs do.
    """
    if protected or timeout is not None:
        return run_in_worker(system, sink, parts, timeout)
    return run_here(system, sink, parts)


def run_here(
    system: System, sink: Sink, parts: Parts | None, folder: Path | None = None
) -> Outcome:
    """Run in this process. With a `folder`, another process can read the shared memory there."""
    # Not at the top: the parent of a worker has no use for the master.
    from cobond.coupling.master import Master
    from cobond.engine.shared_memory import SharedMemory

    master = Master(system, sink, parts, SharedMemory(folder))
    try:
        with reraising_interrupts(), master:
            master.advance(system.settings.stop_time)
    except SimulationError as error:
        master.outcome.status, master.outcome.message = "failed", str(error)
    except KeyboardInterrupt:
        master.outcome.status = "interrupted"
        master.outcome.message = f"Interrupted at t = {master.time:.9g} s."
    return master.outcome


def _import_for_stepping() -> None:
    instances = ("importer.instances.fmi2", "importer.instances.fmi3")
    for module in ("coupling.master", "engine.kernel", *instances):
        import_module(f"cobond.{module}")


def _work(task: _Task | None, connection: Connection) -> None:
    """Send blocks of rows, then the outcome. Without a task, wait to be sent one."""
    _import_for_stepping()
    system, parts, folder = task or connection.recv()
    tempfile.tempdir = str(folder)
    with reporting_full_disk():
        connection.send(run_here(system, connection.send, parts, folder))


@contextmanager
def prestarted_worker() -> Iterator[None]:
    """Start the next protected run's worker now, so that its imports overlap the caller's work.

    It will not see what changes from here on, such as the environment or the working folder.
    """
    with deferring_interrupts() as interrupts:
        worker = Worker(partial(_work, None), (Error,))
    token = _WAITING.set(worker)
    try:
        if interrupts:
            raise KeyboardInterrupt
        yield
    finally:
        _WAITING.reset(token)
        worker.close()


def _worker_for(system: System, parts: Parts | None, folder: Path) -> Worker:
    worker, task = _WAITING.get(), (system, parts, folder)
    # A user's own parts need not pickle, so only a new fork can have them.
    if worker is None or parts is not None:
        if FORKS:
            _import_for_stepping()  # Once, for every worker to come.
        return Worker(partial(_work, task), (Error,))
    _WAITING.set(None)
    worker.send(task)
    return worker


class _Relay:
    """Passes each row on once: a dead worker's buffer may still hold rows that it had sent."""

    def __init__(self, sink: Sink) -> None:
        self._sink, self._newest = sink, -math.inf

    def __call__(self, rows: NDArray[np.float64]) -> None:
        if len(rows) and rows[0, 0] <= self._newest:
            rows = rows[rows[:, 0] > self._newest]
        if len(rows):
            self._newest = rows[-1, 0]
            self._sink(rows)


@reporting_full_disk()
def run_in_worker(
    system: System,
    sink: Sink,
    parts: Parts | None,
    timeout: float | None,
    folder: Path | None = None,
) -> Outcome:
    """Give an empty `folder` to read the run's shared memory there afterwards."""
    relay, deadline = _Relay(sink), monotonic() + (math.inf if timeout is None else timeout)
    scratch = nullcontext(str(folder)) if folder else tempfile.TemporaryDirectory(prefix="cobond-")
    # Ctrl-C is deferred, since an exception in the middle of a block of rows could lose it.
    with scratch as name, deferring_interrupts() as interrupts:
        worker = _worker_for(system, parts, Path(name))
        began, cause = monotonic(), None
        try:
            while True:
                if worker.poll(POLL_SECONDS):
                    message = worker.receive()
                    if isinstance(message, Outcome):
                        return message
                    relay(message)
                if cause is None and (interrupts or monotonic() > deadline):
                    cause = "interrupted" if interrupts else "timeout"
                    worker.kill()
        except WorkerDied as death:
            outcome = _post_mortem(Path(name), relay, system, cause, death, timeout)
            outcome.seconds = monotonic() - began
            return outcome
        finally:
            worker.close(EXIT_SECONDS)


def _post_mortem(
    folder: Path,
    sink: Sink,
    system: System,
    cause: str | None,
    death: WorkerDied,
    timeout: float | None,
) -> Outcome:
    """Recover a dead worker's last rows, and the call that it was in, from its shared memory."""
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
        fault = str(death)
        remedy = "Check its parameters and inputs, and tell its supplier." if member else ""
    place = f"{member}: {fault} in {call}" if member else f"{system.name}: {fault}"
    message = f"{place} {when}. {remedy}".rstrip() + shared.last_lines(member)
    # Where several threads were stepping, `member` reads "a or b", and no one member is to blame.
    failed = member if any(m.name == member for m in system.members) else ""
    return Outcome("failed", message, time, steps, failed_member=failed, failed_call=call)
