"""Ctrl-C and SIGTERM during a run."""

from __future__ import annotations

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

from cobond.errors import SimulationError
from cobond.process.streams import flush_streams


@contextmanager
def reraising_interrupts() -> Iterator[None]:
    """A Python FMU turns KeyboardInterrupt into a failed step, so raise it again here."""
    was_interrupted = False

    def interrupt(number: int, frame: FrameType | None) -> None:
        nonlocal was_interrupted
        was_interrupted = True
        raise KeyboardInterrupt

    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return
    signal.signal(signal.SIGINT, interrupt)
    try:
        yield
    except SimulationError:
        if not was_interrupted:
            raise
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
    if was_interrupted:
        raise KeyboardInterrupt


@contextmanager
def deferring_interrupts() -> Iterator[list[int]]:
    """Defer Ctrl-C: inside, it raises nothing, and is appended to the list that is yielded."""
    noted: list[int] = []
    if threading.current_thread() is not threading.main_thread():
        yield noted
        return
    before = signal.signal(signal.SIGINT, lambda number, _: noted.append(number))
    try:
        yield noted
    finally:
        signal.signal(signal.SIGINT, before)


@contextmanager
def interrupting_on_sigterm() -> Iterator[None]:
    """Inside, SIGTERM acts as Ctrl-C. It then ends the process, as it would have done at once.

    A program that has a handler of its own keeps that.
    """
    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGTERM) is not signal.SIG_DFL:
        yield
        return
    has_come = False

    def interrupt(number: int, frame: FrameType | None) -> None:
        nonlocal has_come
        if not has_come:  # `timeout` sends two, and the second must not cut the writing short.
            has_come = True
            handler = signal.getsignal(signal.SIGINT)
            (handler if callable(handler) else signal.default_int_handler)(signal.SIGINT, frame)

    signal.signal(signal.SIGTERM, interrupt)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        if has_come:
            flush_streams()
            signal.raise_signal(signal.SIGTERM)
            # The first process of a container is spared any signal that it does not handle.
            raise SystemExit(128 + signal.SIGTERM)
