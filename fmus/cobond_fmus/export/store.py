"""Folders on disk that are filled once, shared between processes, and checked before use."""

from __future__ import annotations

import errno
import hashlib
import json
import os
import re
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from cobond_fmus.errors import BuildError
from cobond_fmus.export.eviction import MANIFEST, count_in, lease

_ALWAYS_HASHED = 4 << 20
"""Larger files are hashed only once their modification time has changed."""
_SETTLED_NANOSECONDS = 2 * 10**9
"""The coarsest file system counts time in steps of this length."""
_MOST_REMEMBERED = 4096
_NO_ROOM = re.compile(
    "No space left on device|NoSpaceLeft|Dis[ck] quota exceeded"
    "|File too large|File size limit exceeded"
)


def digest(*parts: str | bytes) -> str:
    total = hashlib.sha256()
    for part in parts:
        data = part if isinstance(part, bytes) else part.encode(errors="surrogateescape")
        total.update(len(data).to_bytes(8, "little") + data)
    return total.hexdigest()


def file_digest(path: str | Path) -> str:
    """The hash of a file's content, or "" if it cannot be read."""
    total = hashlib.sha256()
    try:
        with open(path, "rb", buffering=0) as file:  # noqa: PTH123  (see `is_intact`)
            while block := file.read(1 << 16):
                total.update(block)
    except OSError:
        return ""
    return total.hexdigest()


def stamp(status: os.stat_result) -> tuple[int, ...] | None:
    """What changes whenever a file does. None if another change might yet leave it the same.

    Unlike the modification time, no program can set `st_ctime`. Windows does not keep that.
    """
    if sys.platform == "win32" or time.time_ns() - status.st_ctime_ns < _SETTLED_NANOSECONDS:
        return None
    return _identity(status)


def _identity(status: os.stat_result) -> tuple[int, ...]:
    return status.st_ctime_ns, status.st_mtime_ns, status.st_size, status.st_ino, status.st_dev


def check_room(output: str) -> None:
    """Raise OSError if a program that has failed says that the disk is full."""
    if found := _NO_ROOM.search(output):
        raise OSError(errno.ENOSPC, found[0])


def cache_root() -> Path:
    """`COBOND_CACHE`, else the user's cache folder; a temporary one if that will not do."""
    chosen = os.environ.get("COBOND_CACHE")
    if not chosen:
        import platformdirs

        chosen = platformdirs.user_cache_dir("cobond", appauthor=False)
    root = Path(os.path.expanduser(chosen)).absolute()  # noqa: PTH111  (Path's raises)
    with suppress(OSError):
        if not root.is_dir():
            root.mkdir(parents=True, exist_ok=True)
        if os.access(root, os.W_OK | os.X_OK) and not _is_noexec(root):
            return root
    return _temporary_root()


def _is_noexec(folder: Path) -> bool:
    """Whether it is mounted so that no library can be loaded from it."""
    return sys.platform == "linux" and bool(os.statvfs(folder).f_flag & os.ST_NOEXEC)


def _temporary_root() -> Path:
    remedy = "Set COBOND_CACHE to a folder that you can write to, and run programs from."
    try:
        user = "" if sys.platform == "win32" else f"-{os.getuid()}"
        root = Path(tempfile.gettempdir()) / f"cobond-cache{user}"
        root.mkdir(mode=0o700, exist_ok=True)
        status = root.lstat()
    except OSError as error:
        raise BuildError(f"There is no folder for the build cache: {error}. {remedy}") from error
    # Libraries are loaded from here, so nobody else may be able to put one in.
    if sys.platform != "win32" and (status.st_uid != os.getuid() or status.st_mode & 0o022):
        raise BuildError(f"{root}: other users can write to this build cache. {remedy}")
    if _is_noexec(root):
        raise BuildError(
            f"The build cache cannot be written or is mounted noexec, and so is {root.parent}, "
            f"the fallback. {remedy}"
        )
    return root


def entry_path(kind: str, key: str) -> Path:
    return cache_root().joinpath(kind, digest(key)[:32])


def cached(kind: str, key: str, fill: Callable[[Path], object]) -> Path:
    """The folder that `fill` made for `key`, made now if it is missing or damaged.

    `fill` writes into an empty folder, which is then renamed: it must not record its own path.
    """
    entry = entry_path(kind, key)
    if is_intact(entry):
        return entry
    entry.parent.mkdir(parents=True, exist_ok=True)
    with _lock(entry) as alone:
        if is_intact(entry):
            return entry
        if alone:
            for killed in entry.parent.glob(f"{entry.name}.partial-*"):
                shutil.rmtree(killed, ignore_errors=True)
        staging = Path(tempfile.mkdtemp(prefix=f"{entry.name}.partial-", dir=entry.parent))
        try:
            fill(staging)
            _write_manifest(staging)
            _publish(staging, entry)
        finally:
            shutil.rmtree(staging, ignore_errors=True)
    count_in(entry)
    return entry


def stored(kind: str, key: str, make: Callable[[], object]) -> Any:
    """What `make` gave for `key`, as JSON holds it."""
    entry = cached(kind, key, lambda folder: (folder / "value").write_text(json.dumps(make())))
    return json.loads((entry / "value").read_bytes())


_checked: dict[Path, dict[str, tuple[int, ...] | None]] = {}
"""For each entry that has been found intact, the stamps of its files."""


def is_intact(entry: Path) -> bool:
    # A run checks a hundred small files, and a Path costs as much as the hash of one.
    try:
        if (known := _checked.get(entry)) and all(
            _identity(os.stat(path)) == last  # noqa: PTH116
            for path, last in known.items()
        ):
            return True
        if not known:
            lease(entry)
        manifest = entry / MANIFEST
        stamps = {str(manifest): stamp(manifest.stat())}
        for name, size, modified, content in json.loads(manifest.read_bytes())["files"]:
            status = os.stat(path := f"{entry}/{name}")  # noqa: PTH116
            stamps[path] = stamp(status)
            is_untouched = (status.st_size, status.st_mtime_ns) == (size, modified)
            if not (size > _ALWAYS_HASHED and is_untouched) and file_digest(path) != content:
                return False
    except (OSError, ValueError, TypeError, KeyError):
        return False
    if len(_checked) >= _MOST_REMEMBERED:
        _checked.clear()
    _checked[entry] = stamps
    return True


def _write_manifest(folder: Path) -> None:
    files = []
    for path in sorted(folder.rglob("*")):
        if path.is_file():
            status = path.stat()
            name = path.relative_to(folder).as_posix()
            files.append((name, status.st_size, status.st_mtime_ns, file_digest(path)))
    (folder / MANIFEST).write_text(json.dumps({"files": files}))


def _publish(staging: Path, entry: Path) -> None:
    if is_intact(entry):  # Without locks, another process may have come first.
        return
    if entry.is_dir():
        shutil.rmtree(entry, ignore_errors=True)
    else:
        entry.unlink(missing_ok=True)
    try:
        staging.rename(entry)
    except OSError:
        if not is_intact(entry):
            raise


@contextmanager
def _lock(entry: Path) -> Iterator[bool]:
    """Wait for others who fill `entry`. The system frees the lock of a process that is killed."""
    import filelock

    with entry.with_suffix(".lock").open("a") as file:
        try:
            alone = filelock.lock_descriptor(file.fileno(), poll_interval=0.01)
        except OSError:  # Some network file systems have no locks.
            alone = False
        try:
            yield alone
        finally:
            if alone:  # Closing is not enough where a forked child shares the descriptor.
                filelock.unlock_descriptor(file.fileno())
