"""Keeping the cache within its size limit, by removing what has been unused for longest.

Each process lists the entries that it uses in a file of its own, its lease. While the process
lives, the file is open and locked, and no other process removes those entries.
"""

from __future__ import annotations

import json
import os
import re
import shutil
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NamedTuple

from cobond_fmus.errors import BuildError

MANIFEST = ".cobond-manifest.json"
DEFAULT_LIMIT = "5 GB"
_LEASES = "leases"
_MOST_LEASES = 10_000
_TALLY = ".cobond-sizes"
"""Numbers whose sum is the cache's size, so that adding an entry need not measure the others."""
_TRIMMED_SHARE = 0.8
"""Trimming stops at this share of the limit, so that the next entry does not start it again."""
_ABANDONED_SECONDS = 86400
_BLOCK = 4096
_FACTORS = {"k": 10**3, "m": 10**6, "g": 10**9, "t": 10**12}

_leases: dict[Path, int] = {}


class Entry(NamedTuple):
    last_used: int
    size: int
    folder: Path


def size_limit() -> int:
    written = os.environ.get("COBOND_CACHE_LIMIT") or DEFAULT_LIMIT
    found = re.fullmatch(r"\s*(\d{1,15}(?:\.\d+)?) ?([kmgt])(i?)b?\s*", written.lower())
    if found is None:
        raise BuildError(f'COBOND_CACHE_LIMIT is {written!r}. Give a size such as "500 MB".')
    power = 1 + list(_FACTORS).index(found[2])
    return int(float(found[1]) * (1024**power if found[3] else _FACTORS[found[2]]))


def lease(entry: Path) -> None:
    """Keep an entry, which need not exist yet, for as long as this process lives."""
    root = entry.parent.parent
    with suppress(OSError):
        if root not in _leases:
            (root / _LEASES).mkdir(exist_ok=True)
            claims = (_claim(root / _LEASES / f"{n}.lease") for n in range(_MOST_LEASES))
            _leases[root] = next(filter(None, claims), -1)
        os.write(_leases[root], f"{entry.name}\n".encode())
    with suppress(OSError):
        os.utime(entry)


def _claim(path: Path) -> int | None:
    """The descriptor of a lease, emptied. None if a living process holds it."""
    with suppress(BlockingIOError, PermissionError, FileExistsError), ExitStack() as unless_won:
        flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND
        if sys.platform == "win32":
            path.unlink(missing_ok=True)  # Windows refuses while the file is open.
            return os.open(path, flags | os.O_EXCL)
        import fcntl  # Importing filelock would take a tenth of a warm run.

        unless_won.callback(os.close, descriptor := os.open(path, flags, 0o666))
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        os.ftruncate(descriptor, 0)
        unless_won.pop_all()
        return descriptor
    return None


def _leased(root: Path) -> set[str]:
    """The names of the entries that are in use."""
    names: set[str] = set()
    for path in root.glob(f"{_LEASES}/*.lease"):
        with suppress(OSError):
            if (descriptor := _claim(path)) is None:
                names.update(path.read_text(errors="replace").split())
            else:
                os.close(descriptor)
    return names


def _size(folder: Path) -> int:
    files = json.loads((folder / MANIFEST).read_bytes())["files"]
    return 2 * _BLOCK + sum(-(-size // _BLOCK) * _BLOCK for _, size, *_ in files)


def entries(root: Path) -> list[Entry]:
    """The least recently used first. Other files in the folder are not cobond's to remove."""
    found = []
    for manifest in root.glob(f"*/{'[0-9a-f]' * 32}/{MANIFEST}"):
        folder, size = manifest.parent, 0
        with suppress(OSError):
            with suppress(ValueError, TypeError, KeyError):
                size = _size(folder)
            found.append(Entry(folder.stat().st_mtime_ns, size, folder))
    return sorted(found)


def trim(root: Path, limit: int) -> int:
    """Remove entries until `limit` is met or all that remain are in use. Return their size."""
    known = entries(root)
    total, leased = sum(entry.size for entry in known), _leased(root)
    for last_used, size, folder in known:
        with suppress(OSError):
            is_free = folder.name not in leased and folder.stat().st_mtime_ns == last_used
            if is_free and (total > limit or not size):
                # Renamed first, so that no process finds half of it.
                doomed = folder.rename(f"{folder}.partial-{os.urandom(4).hex()}")
                shutil.rmtree(doomed, ignore_errors=True)
                total -= size
                folder.with_suffix(".lock").unlink()
    for killed in root.glob(f"*/{'[0-9a-f]' * 32}.partial-*"):
        with suppress(OSError):
            is_old = time.time() - killed.stat().st_mtime > _ABANDONED_SECONDS
            if killed.stem not in leased and (is_old or limit == 0):
                shutil.rmtree(killed)
    with suppress(OSError):
        (root / _TALLY).write_text(f"{total}\n")
    return total


def count_in(entry: Path) -> None:
    """Add a new entry to the tally, and trim the cache if that passes the limit."""
    root, limit = entry.parent.parent, size_limit()
    with suppress(OSError, ValueError):
        sizes = (root / _TALLY).read_text().split()
        with (root / _TALLY).open("a") as tally:
            tally.write(f"{(size := _size(entry))}\n")
        if sum(map(int, sizes)) + size <= limit:
            return
    trim(root, int(_TRIMMED_SHARE * limit))
