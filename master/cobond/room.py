"""A full disk, wherever it is met."""

from __future__ import annotations

import errno
from collections.abc import Iterator
from contextlib import contextmanager

from cobond.errors import SimulationError

_FULL = (errno.ENOSPC, errno.EFBIG, getattr(errno, "EDQUOT", errno.ENOSPC))


@contextmanager
def needing_room() -> Iterator[None]:
    """Scratch files and the cache are written in many places, which need not each explain it."""
    try:
        yield
    except OSError as error:
        # `tempfile` tries to write into each folder, and then reports that it found none.
        if error.errno not in _FULL and "No usable temporary directory" not in str(error):
            raise
        raise SimulationError(
            f"cannot write {error.filename or 'a temporary file'}: {error.strerror}. "
            "Make room, or move the temporary folder with TMPDIR and the cache with COBOND_CACHE."
        ) from None
