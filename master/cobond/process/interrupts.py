"""Ctrl-C during a run."""

from __future__ import annotations

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

from cobond.errors import SimulationError


@contextmanager
def insisting_on_interrupts() -> Iterator[None]:
    """A Python FMU turns KeyboardInterrupt into a failed step, so raise it again here."""
    is_noted = False

    def note(number: int, frame: FrameType | None) -> None:
        nonlocal is_noted
        is_noted = True
        raise KeyboardInterrupt

    def insist() -> None:
        if is_noted:
            raise KeyboardInterrupt from None

    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return
    signal.signal(signal.SIGINT, note)
    try:
        yield
    except SimulationError:
        insist()
        raise
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
    insist()


@contextmanager
def noting_interrupts() -> Iterator[list[int]]:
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
