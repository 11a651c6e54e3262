"""One call in a worker process, for a reference that runs other people's code."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import closing
from functools import partial
from multiprocessing.connection import Connection
from typing import Any, TypeVar

from cobond.errors import Error, SimulationError
from cobond.process.streams import buffer_by_line, flush_streams
from cobond_fmus.workers import Worker, WorkerDied, WorkerError

T = TypeVar("T")


def _send_result(function: Callable[[], object], connection: Connection) -> None:
    buffer_by_line()
    try:
        result = function()
    finally:
        flush_streams()
    connection.send(result)


def call_in_worker(
    what: str, timeout: float | None, function: Callable[..., T], *arguments: Any
) -> T:
    """`what` names the call in the SimulationError for a crash or a timeout."""
    flush_streams()  # Or a fork would write what this process has buffered a second time.
    with closing(Worker(partial(_send_result, partial(function, *arguments)), (Error,))) as worker:
        if not worker.poll(timeout):
            raise SimulationError(f"{what} took more than {timeout:g} s. Raise the timeout.")
        try:
            result: T = worker.receive()
        except WorkerDied as death:
            raise SimulationError(
                f"{what} crashed, with exit code {death.code}. Try the reference 'refined'."
            ) from None
        except WorkerError as error:
            raise SimulationError(f"{what} failed. Try the reference 'refined'.\n{error}") from None
    return result
