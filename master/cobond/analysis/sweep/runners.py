"""Processes that run cases one after another.

They are started afresh, not forked, so that a caller with threads (a notebook, a Dask worker) is
safe, and a script needs no guard around its main code.
"""

from __future__ import annotations

import contextlib
import os
import pickle
import queue
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import traceback
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from pathlib import Path
from typing import IO, Any

from cobond.analysis.sweep.case import Plan, Record, run_case, unfinished
from cobond.analysis.sweep.cases import Values
from cobond.scenario.reuse import reusing
from cobond_fmus.export.store import cache_root

_START = (
    "import pickle, sys; sys.path[:] = pickle.load(sys.stdin.buffer); "
    f"from {__name__} import serve; serve()"
)
_IDLE_SECONDS = 120
"""A runner whose sweep has gone, as when a client of a cluster is killed, ends after this."""


def _end() -> None:
    shutil.rmtree(tempfile.gettempdir(), ignore_errors=True)
    if sys.platform != "win32":
        os.killpg(0, signal.SIGKILL)  # Its own session: itself, and the case that it runs.
    os._exit(0)


def _listen(stream: IO[bytes], requests: queue.SimpleQueue[bytes]) -> None:
    with contextlib.suppress(EOFError, OSError, pickle.UnpicklingError):
        while True:
            requests.put(pickle.load(stream))
    _end()


def serve() -> None:
    """The runner's main function. Its temporary folder is its own, and goes with it."""
    tempfile.tempdir = sys.argv[1]
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # FMUs print.
    requests: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    # A forked child closes `sys.stdin`, and would wait for the lock that the listener holds on it.
    stream, sys.stdin = sys.stdin, Path(os.devnull).open()  # noqa: SIM115
    threading.Thread(target=_listen, args=(stream.buffer, requests), daemon=True).start()
    with reusing(), contextlib.suppress(queue.Empty, OSError):
        while True:
            request = requests.get(timeout=_IDLE_SECONDS)
            try:
                function, arguments = pickle.loads(request)
                record = function(*arguments)
            except Exception:
                record = unfinished("failed", traceback.format_exc())
            pickle.dump(record, answers)
            answers.flush()
    _end()


class _Runner:
    def __init__(self) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="cobond-"))
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", _START, self.folder],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={"OPENBLAS_NUM_THREADS": "1", **os.environ, "COBOND_CACHE": str(cache_root())},
            start_new_session=True,  # Ctrl-C is for the sweep, which then ends its runners.
        )
        self._has_begun = False

    def call(self, request: bytes, files: Mapping[str, bytes]) -> Record:
        for name, content in files.items():
            if not (self.folder / name).exists():
                (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
                (self.folder / name).write_bytes(content)
        assert self._process.stdin
        assert self._process.stdout
        if not self._has_begun:
            pickle.dump(sys.path, self._process.stdin)
            self._has_begun = True
        pickle.dump(request, self._process.stdin)
        self._process.stdin.flush()
        record: Record = pickle.load(self._process.stdout)
        return record

    def close(self) -> None:
        if sys.platform != "win32" and self._process.returncode is None:
            with contextlib.suppress(OSError):
                os.killpg(self._process.pid, signal.SIGKILL)
        self._process.kill()
        self._process.wait()
        for stream in (self._process.stdin, self._process.stdout):
            with contextlib.suppress(OSError):
                stream and stream.close()
        shutil.rmtree(self.folder, ignore_errors=True)


class Runners:
    """One for each thread that calls at the same time."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._all: set[_Runner] = set()
        self._idle: list[_Runner] = []
        self._is_closed = False

    def _take(self) -> _Runner | None:
        with self._lock:
            if self._is_closed:
                return None
            runner = self._idle.pop() if self._idle else _Runner()
            self._all.add(runner)
            return runner

    def call(
        self, function: Callable[..., Record], *arguments: Any, files: Mapping[str, bytes] = {}
    ) -> Record:
        """`files` are put into the runner's temporary folder first."""
        request = pickle.dumps((function, arguments))
        # A runner may have been killed, or have ended while idle, through no fault of this case.
        for _ in range(2):
            if (runner := self._take()) is None:
                break
            try:
                record = runner.call(request, files)
            except (EOFError, OSError, ValueError, pickle.UnpicklingError):
                with self._lock:
                    for other in (runner, *self._idle):
                        other.close()
                        self._all.discard(other)
                    self._idle.clear()
                continue
            with self._lock:
                self._idle.append(runner)
            return record
        return unfinished("failed", "its process died twice. Look for a lack of memory or disk.")

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            for runner in self._all:
                runner.close()


def run_locally(
    plan: Plan, cases: Iterator[tuple[int, Values]], workers: int
) -> Iterator[tuple[int, Record]]:
    """Each case's record, as it ends."""
    running: dict[Future[Record], int] = {}

    def ended() -> Iterator[tuple[int, Record]]:
        for future in wait(running, return_when=FIRST_COMPLETED).done:
            yield running.pop(future), future.result()

    with ThreadPoolExecutor(workers) as threads, contextlib.closing(Runners()) as runners:
        for index, values in cases:
            running[threads.submit(runners.call, run_case, plan, values)] = index
            if len(running) >= 2 * workers:
                yield from ended()
        while running:
            yield from ended()
