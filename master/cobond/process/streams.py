"""Seeing that what FMUs print or write in a worker process arrives, although C buffers it."""

from __future__ import annotations

import ctypes
import errno
import functools
import io
import sys
from contextlib import suppress
from typing import Any

_BY_LINE = 1
"""_IOLBF of stdio.h, on Linux and macOS. Windows cannot buffer by line."""


@functools.cache
def _c_library() -> ctypes.CDLL:
    return ctypes.CDLL("ucrtbase" if sys.platform == "win32" else None)


def buffer_by_line() -> None:
    """Make each printed line leave at once, even through a pipe, so that a crash loses none."""
    with suppress(OSError, ValueError):
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(line_buffering=True)
    if sys.platform != "win32":
        name = "__stdoutp" if sys.platform == "darwin" else "stdout"
        stream = ctypes.c_void_p.in_dll(_c_library(), name)
        _c_library().setvbuf(stream, None, _BY_LINE, ctypes.c_size_t(0))


class _Pipe(io.FileIO):
    """Drops what is written once its reader has gone."""

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except OSError as error:
            if error.errno not in (errno.EPIPE, errno.EINVAL):  # The second is Windows' word.
                raise
            return len(data)


def outlast_readers() -> None:
    """Let a command finish, with its files and its own status, after `| head` has left."""
    for name in ("stdout", "stderr"):
        stream = getattr(sys, name)
        if stream and stream is getattr(sys, f"__{name}__") and not stream.isatty():
            pipe = io.BufferedWriter(_Pipe(stream.fileno(), "w", closefd=False))
            by_line = stream.line_buffering or stream.write_through
            setattr(
                sys, name, io.TextIOWrapper(pipe, stream.encoding, stream.errors, None, by_line)
            )


def flush_streams() -> None:
    """Python's standard streams, and every file that C has open."""
    for stream in filter(None, (sys.stdout, sys.stderr)):
        with suppress(OSError, ValueError):
            stream.flush()
    _c_library().fflush(None)
