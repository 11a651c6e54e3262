"""A full disk: one message wherever it is met, and no leftovers in the way of the next try."""

from __future__ import annotations

import errno
import sys
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from cobond.errors import InputError, SimulationError
from cobond_fmus.errors import BuildError

_FULL_DISK_CODES = (errno.ENOSPC, errno.EFBIG, getattr(errno, "EDQUOT", errno.ENOSPC))


def _is_no_tempdir(error: OSError) -> bool:
    """`tempfile` tries to write into each folder, and then raises ENOENT without a file's name."""
    stack = [frame.f_globals.get("__name__") for frame, _ in traceback.walk_tb(error.__traceback__)]
    return error.errno == errno.ENOENT and not error.filename and stack[-1:] == ["tempfile"]


def _full_disk_error(error: BaseException | None, since: BaseException | None) -> OSError | None:
    """`error` or the exception that led to it, if that means a full disk. Stops at `since`."""
    if error is None or error is since:
        return None
    if isinstance(error, OSError) and (error.errno in _FULL_DISK_CODES or _is_no_tempdir(error)):
        return error
    return _full_disk_error(error.__context__, since)


@contextmanager
def reporting_full_disk(what: str = "a file") -> Iterator[None]:
    """Turn any error inside that a full disk caused into a SimulationError with the remedy.

    `what` is named where the system does not say which file it was.
    """
    being_handled = sys.exception()
    try:
        yield
    except (OSError, BuildError, InputError) as error:
        if (full := _full_disk_error(error, being_handled)) is None:
            raise
        raise SimulationError(
            f"cannot write {full.filename or what}: {full.strerror}. Make room, or write "
            "elsewhere: TMPDIR moves the temporary folder, and COBOND_CACHE the cache."
        ) from None


@contextmanager
def all_or_none(new_files: Iterable[Path]) -> Iterator[None]:
    """Remove these if their writing is cut short, since the next try would not overwrite them."""
    try:
        yield
    except BaseException:
        for path in new_files:
            with suppress(OSError):
                path.unlink()
        raise
