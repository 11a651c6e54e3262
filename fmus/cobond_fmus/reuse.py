"""Reading each FMU, table and model file once, for all the systems that one job builds."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

T = TypeVar("T")

_MOST_KEPT = 256
_KEPT: ContextVar[dict[Hashable, Any] | None] = ContextVar("kept", default=None)


@contextmanager
def reusing() -> Iterator[None]:
    """Inside, `once` caches, so files are assumed not to change. It may be nested."""
    outer = _KEPT.get()
    token = _KEPT.set({} if outer is None else outer)
    try:
        yield
    finally:
        _KEPT.reset(token)


def once(key: Hashable, make: Callable[[], T]) -> T:
    """Call `make`. Inside `reusing`, its result is cached by `key`."""
    kept = _KEPT.get()
    if kept is None:
        return make()
    value: T = kept.pop(key) if key in kept else make()
    kept[key] = value
    if len(kept) > _MOST_KEPT:
        del kept[next(iter(kept))]
    return value
