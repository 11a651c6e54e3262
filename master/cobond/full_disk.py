"""A full disk, wherever it is met."""

from __future__ import annotations

import errno
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from cobond.errors import InputError, SimulationError
from cobond_fmus.errors import BuildError

_FULL = (errno.ENOSPC, errno.EFBIG, getattr(errno, "EDQUOT", errno.ENOSPC))


def _lack_of_room(error: BaseException | None, since: BaseException | None) -> OSError | None:
    """The fault of a full disk, if that is `error` or has led to it."""
    if error is None or error is since:
        return None
    # `tempfile` tries to write into each folder, and then reports that it found none.
    if isinstance(error, OSError) and (
        error.errno in _FULL or "No usable temporary directory" in str(error)
    ):
        return error
    return _lack_of_room(error.__context__, since)


@contextmanager
def needing_room(what: str = "a file") -> Iterator[None]:
    """Files are written in many places, which need not each tell a full disk from bad input.

    `what` is named where the system does not say which file it was.
    """
    being_handled = sys.exception()
    try:
        yield
    except (OSError, BuildError, InputError) as error:
        if (full := _lack_of_room(error, being_handled)) is None:
            raise
        raise SimulationError(
            f"cannot write {full.filename or what}: {full.strerror}. Make room, or write "
            "elsewhere: TMPDIR moves the temporary folder, and COBOND_CACHE the cache."
        ) from None
