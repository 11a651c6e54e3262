"""A whole run: in this process, or in a worker, where no FMU can take the results down with it."""

from __future__ import annotations

import math
import signal
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from contextvars import ContextVar
from dataclasses import replace
from functools import partial
from importlib import import_module
from multiprocessing.connection import Connection
from pathlib import Path
from time import monotonic, sleep
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
from numpy.typing import NDArray

from cobond.coupling.outcome import Outcome
from cobond.errors import Error, SimulationError
from cobond.full_disk import reporting_full_disk
from cobond.process.interrupts import deferring_interrupts, reraising_interrupts
from cobond.process.streams import buffer_by_line, flush_streams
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
    with closing(Runner(protected)) as runner:
        return runner.run(system, sink, parts, timeout)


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
            if system.saves_state:
                master.outcome.state = master.save_state()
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
    """Send blocks of rows, then the outcome. Without a task, wait to be sent one.

    Then run again with each change of the system that is sent, until None is.
    """
    _import_for_stepping()
    from cobond.importer.loading import kept_libraries, unload_libraries

    buffer_by_line()
    inherited = kept_libraries()
    system, parts, folder = task or connection.recv()
    while True:
        tempfile.tempdir = str(folder)
        with reporting_full_disk():
            outcome = run_here(system, connection.send, parts, folder)
            flush_streams()
            connection.send(outcome)
        if (again := connection.recv()) is None:
            # A worker ends without running destructors, which close the files of C++ and Fortran.
            if not any(member.fmu.is_python for member in system.members):
                unload_libraries(inherited)
            return flush_streams()
        changes, folder = again
        system = replace(system, **changes)


def _started(task: _Task | None) -> Worker:
    flush_streams()  # Or a fork would write what this process has buffered a second time.
    return Worker(partial(_work, task), (Error,))


@contextmanager
def prestarted_worker() -> Iterator[None]:
    """Start the next protected run's worker now, so that its imports overlap the caller's work.

    It will not see what changes from here on, such as the environment or the working folder.
    """
    with deferring_interrupts() as interrupts:
        worker = _started(None)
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
        return _started(task)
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


class Runner:
    """Makes one run after another, as `simulate` does. Protected runs share a worker. Close it."""

    def __init__(self, protected: bool, folder: Path | None = None) -> None:
        """Give an empty `folder` to read the shared memory of a single run there afterwards."""
        self._protected, self._folder = protected, folder
        self._cleanup = ExitStack()
        self._idle: tuple[Worker, System] | None = None
        """A worker whose run has finished, and the system that it has."""
        self._is_interrupted = False

    def run(
        self, system: System, sink: Sink, parts: Parts | None = None, timeout: float | None = None
    ) -> Outcome:
        if not self._protected and timeout is None:
            return run_here(system, sink, parts)
        if self._is_interrupted:  # Just as the run before finished.
            raise KeyboardInterrupt
        # Ctrl-C is deferred, since an exception in the middle of a block of rows could lose it.
        with reporting_full_disk(), deferring_interrupts() as interrupts:
            deadline = monotonic() + (math.inf if timeout is None else timeout)
            worker, folder = self._start(system, parts)
            relay, began, cause = _Relay(sink), monotonic(), None
            try:
                while True:
                    if worker.poll(POLL_SECONDS):
                        message = worker.receive()
                        if isinstance(message, Outcome):
                            outcome = message
                            break
                        relay(message)
                    if cause is None and (interrupts or monotonic() > deadline):
                        cause = "interrupted" if interrupts else "timeout"
                        worker.kill()
            except WorkerDied as death:
                # A batch system sends SIGTERM to every process of a job, in any order.
                if death.code == -signal.SIGTERM:
                    sleep(POLL_SECONDS)
                    cause = cause or ("interrupted" if interrupts else None)
                outcome = _post_mortem(folder, relay, system, cause, death, timeout)
                outcome.seconds = monotonic() - began
        self._is_interrupted = bool(interrupts)
        # A failure may have corrupted the process, and a user's own parts keep what they learned.
        if outcome.status == "done" and cause is None and parts is None:
            self._idle = worker, system
        return outcome

    def _start(self, system: System, parts: Parts | None) -> tuple[Worker, Path]:
        idle, self._idle = self._idle if parts is None else None, None
        if idle is None:
            self.close()
            self._scratch = self._folder or Path(
                self._cleanup.enter_context(
                    tempfile.TemporaryDirectory(prefix="cobond-", ignore_cleanup_errors=True)
                )
            )
            worker = _worker_for(system, parts, self._scratch)
            self._cleanup.callback(worker.close, EXIT_SECONDS)
            self._cleanup.callback(worker.send, None)
            return worker, self._scratch
        (worker, before), folder = idle, Path(tempfile.mkdtemp(dir=self._scratch))
        changes = {key: new for key, new in vars(system).items() if new is not vars(before)[key]}
        worker.send((changes, folder))
        return worker, folder

    def close(self) -> None:
        self._idle = None
        self._cleanup.close()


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
    time = system.first_time if time is None else time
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
    message = f"{place} {when}. {remedy}".rstrip() + shared.circumstances(member)
    # Where several threads were stepping, `member` reads "a or b", and no one member is to blame.
    failed = member if any(m.name == member for m in system.members) else ""
    return Outcome("failed", message, time, steps, failed_member=failed, failed_call=call)
