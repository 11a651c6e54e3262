"""Runners: worker processes that each run cases one after another.

They are started afresh, not forked, so that a caller with threads (a notebook, a Dask worker) is
safe, and a script needs no guard around its main code.
"""

from __future__ import annotations

import contextlib
import os
import pickle
import tempfile
import threading
import traceback
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from cobond.analysis.sweep.case import Record, SweepSetup, run_case, unfinished
from cobond.analysis.sweep.cases import Values
from cobond.scenario.reuse import reusing
from cobond_fmus.export.store import cache_root
from cobond_fmus.workers import FreshWorker, WorkerDied, WorkerError

_IDLE_SECONDS = 120
"""A runner whose sweep has gone, as when a client of a cluster is killed, ends after this."""


def _serve(connection: Connection) -> None:
    with reusing():
        while connection.poll(_IDLE_SECONDS):
            request = connection.recv()
            try:
                function, arguments = pickle.loads(request)
                record = function(*arguments)
            except Exception:
                record = unfinished("failed", traceback.format_exc())
            connection.send(record)


class _Runner(FreshWorker):
    """Detached, so that Ctrl-C reaches only the sweep, which then closes its runners."""

    def __init__(self) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="cobond-"))
        environment = {"OPENBLAS_NUM_THREADS": "1", **os.environ, "COBOND_CACHE": str(cache_root())}
        super().__init__(_serve, environment=environment, folder=self.folder)

    def call(self, request: bytes, files: Mapping[str, bytes]) -> Record:
        for name, content in files.items():
            if not (self.folder / name).exists():
                (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
                (self.folder / name).write_bytes(content)
        self.send(request)
        record: Record = self.receive()
        return record


class Runners:
    """A runner for each thread that calls, started on its first call."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._by_thread: dict[int, _Runner] = {}
        self._is_closed = False

    def call(
        self, function: Callable[..., Record], *arguments: Any, files: Mapping[str, bytes] = {}
    ) -> Record:
        """`files` are put into the runner's temporary folder first."""
        request, thread = pickle.dumps((function, arguments)), threading.get_ident()
        # A runner may have been killed, or have ended while idle, through no fault of this case.
        for _ in range(2):
            with self._lock:
                if self._is_closed:
                    break
                runner = self._by_thread[thread] = self._by_thread.get(thread) or _Runner()
            try:
                return runner.call(request, files)
            except (WorkerDied, WorkerError, OSError):
                with self._lock:
                    self._by_thread.pop(thread).close()
        return unfinished("failed", "its process died twice. Look for a lack of memory or disk.")

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            for runner in self._by_thread.values():
                runner.close()


def run_locally(
    setup: SweepSetup, cases: Iterator[tuple[int, Values]], workers: int
) -> Iterator[tuple[int, Record]]:
    """Each case's record, as it ends."""
    running: dict[Future[Record], int] = {}

    def ended() -> Iterator[tuple[int, Record]]:
        for future in wait(running, return_when=FIRST_COMPLETED).done:
            yield running.pop(future), future.result()

    with ThreadPoolExecutor(workers) as threads, contextlib.closing(Runners()) as runners:
        for index, values in cases:
            running[threads.submit(runners.call, run_case, setup, values)] = index
            if len(running) >= 2 * workers:
                yield from ended()
        while running:
            yield from ended()
