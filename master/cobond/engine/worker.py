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
from contextlib import contextmanager, nullcontext
from multiprocessing.connection import Connection
from pathlib import Path
from time import monotonic
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cobond.coupling.outcome import Outcome
from cobond.coupling.parts import Parts
from cobond.coupling.rows import Sink
from cobond.engine.board import Board
from cobond.engine.run import run_here
from cobond.errors import Error
from cobond.room import needing_room
from cobond.scenario.system import System

_POLL = 0.1


def _work(system: System, parts: Parts | None, folder: Path, pipe: Connection) -> None:
    # The parent answers Ctrl-C, since this process may be stuck inside an FMU.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    faulthandler.disable()  # The parent says more of a crash than a Python stack does.
    tempfile.tempdir = str(folder)
    threading.Thread(target=_follow_parent, daemon=True).start()
    try:
        with needing_room():
            pipe.send(run_here(system, pipe.send, parts, Board(folder)))
    except Error as error:
        pipe.send(error)
    except Exception as error:
        # A fault in a user's own part, or in cobond: it is no FMU's, and needs its traceback.
        pipe.send(RuntimeError("".join(traceback.format_exception(error))))


def _follow_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


@contextmanager
def _noting_interrupts() -> Iterator[list[int]]:
    """An exception in the middle of a block of rows could lose or tear it."""
    noted: list[int] = []
    if threading.current_thread() is not threading.main_thread():
        yield noted
        return
    before = signal.signal(signal.SIGINT, lambda number, _: noted.append(number))
    try:
        yield noted
    finally:
        signal.signal(signal.SIGINT, before)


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


def _receive(pipe: Connection) -> Any:
    """The next message, None if there is none yet, or False if there will be no more."""
    try:
        return pipe.recv() if pipe.poll(_POLL) else None
    except (EOFError, OSError):
        return False


@needing_room()
def run_in_worker(
    system: System,
    sink: Sink,
    parts: Parts | None,
    timeout: float | None,
    folder: Path | None = None,
) -> Outcome:
    """`folder` is an empty one for the board, if the caller wants to read that afterwards."""
    # Forking spares the worker half a second of imports.
    context: Any = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
    ours, theirs = context.Pipe(duplex=False)
    relay, deadline = _Relay(sink), monotonic() + (math.inf if timeout is None else timeout)
    scratch = nullcontext(str(folder)) if folder else tempfile.TemporaryDirectory(prefix="cobond-")
    with scratch as name, _noting_interrupts() as interrupts:
        board = Board(Path(name))
        worker = context.Process(target=_work, args=(system, parts, Path(name), theirs))
        worker.start()
        theirs.close()
        began, cause = monotonic(), None
        try:
            while (message := _receive(ours)) is not False:
                if isinstance(message, Outcome):
                    return message
                if isinstance(message, Exception):
                    raise message
                if message is not None:
                    relay(message)
                elif not worker.is_alive() and not ours.poll():
                    break
                if cause is None and (interrupts or monotonic() > deadline):
                    cause = "interrupted" if interrupts else "timeout"
                    worker.kill()
        finally:
            worker.join(_POLL * 10)
            worker.kill()
            worker.join()
            ours.close()
        outcome = _post_mortem(board, relay, system, cause, worker.exitcode, timeout)
        outcome.seconds = monotonic() - began
        return outcome


def _post_mortem(
    board: Board, sink: Sink, system: System, cause: str | None, code: int, timeout: float | None
) -> Outcome:
    member, call, time, steps, rows = board.remains()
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
    message = f"{place} {when}. {remedy}".rstrip() + board.last_lines(member)
    return Outcome("failed", message, time, steps)
