"""Reading each FMU and table once, for the many systems that one job builds from them."""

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
    """Inside, files are taken not to change."""
    token = _KEPT.set({})
    try:
        yield
    finally:
        _KEPT.reset(token)


def once(key: Hashable, make: Callable[[], T]) -> T:
    """What `make` gives: afresh, except inside `reusing`."""
    kept = _KEPT.get()
    if kept is None:
        return make()
    value: T = kept.pop(key) if key in kept else make()
    kept[key] = value
    if len(kept) > _MOST_KEPT:
        del kept[next(iter(kept))]
    return value
