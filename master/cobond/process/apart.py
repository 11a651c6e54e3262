"""A call in a process of its own, for a reference that runs other people's code."""

from __future__ import annotations

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any, TypeVar

from cobond.errors import Error, SimulationError

T = TypeVar("T")


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _serve(pipe: Connection, function: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent answers Ctrl-C, and ends this one.
    threading.Thread(target=_end_with_parent, daemon=True).start()
    try:
        pipe.send((function(*arguments), None))
    except Error as error:
        pipe.send((None, error))


def call_apart(what: str, timeout: float | None, function: Callable[..., T], *arguments: Any) -> T:
    context: Any = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=_serve, args=(sender, function, arguments))
    process.start()
    sender.close()
    try:
        if not receiver.poll(timeout):
            raise SimulationError(f"{what} took more than {timeout:g} s. Raise the timeout.")
        value, error = receiver.recv()
    except EOFError:
        process.join()
        raise SimulationError(
            f"{what} crashed, with exit code {process.exitcode}. Try the reference 'refined'."
        ) from None
    finally:
        process.kill()
        process.join()
        receiver.close()
    if error is not None:
        raise error
    result: T = value
    return result
