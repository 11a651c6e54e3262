"""The folder of a run. `summary.json` says which files are cobond's, and if they are whole."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import orjson

from cobond.errors import InputError, SimulationError

SUMMARY = "summary.json"
_OURS = (
    *("result.csv", "result.parquet", "reference.csv", "reference.parquet", "report.html"),
    *("study.csv", "study.html", "ticks.csv"),
)


def partial(path: Path) -> Path:
    """A file's name until it is whole."""
    return path.with_name(f"{path.stem}.partial{path.suffix}")


@contextlib.contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        # Windows neither replaces nor deletes a file that a program, such as Excel, has open.
        is_open = sys.platform == "win32" and isinstance(error, PermissionError)
        remedy = (
            f"Close {error.filename2 or error.filename or 'its files'}" if is_open else "Make room"
        )
        raise SimulationError(
            f"cannot write to {path}: {error.strerror or error}. {remedy}, or write elsewhere."
        ) from None


def check_writable(folder: Path) -> None:
    """It need not exist yet."""
    nearest = next(place for place in (folder, *folder.absolute().parents) if place.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise InputError(f"{nearest} is no folder that can be written. Choose another.")


def write_whole(path: Path, content: bytes) -> None:
    """Replace a file in one step, so that a reader finds the old or the new."""
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    with writing(path):
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            draft.write_bytes(content)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


def _fit_for_json(value: Any) -> Any:
    """orjson refuses integers beyond 64 bits, and file names that are not Unicode."""
    if isinstance(value, Mapping):
        return {_fit_for_json(str(key)): _fit_for_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_fit_for_json(item) for item in value]
    if isinstance(value, str):
        return value.encode(errors="replace").decode()
    return str(value) if isinstance(value, int) and abs(value) >= 2**63 else value


def _listed_files(folder: Path) -> dict[str, Any] | None:
    """Names and sizes from the folder's summary; None where that is not cobond's."""
    try:
        summary = orjson.loads((folder / SUMMARY).read_bytes())
        return dict(summary["files"]) if "cobond" in summary else None
    except (OSError, ValueError, LookupError, TypeError):
        return None


def is_taken(descriptor: int) -> bool:
    """Lock an open file or folder, unless another process has."""
    import filelock

    try:
        return not filelock.lock_descriptor(descriptor, blocking=False)
    except OSError:  # Some network file systems have no locks.
        return False


class Folder:
    """Nothing on disk changes before `begin`, so a refused run leaves earlier results alone."""

    def __init__(self, path: str | os.PathLike[str], names: Iterable[str]) -> None:
        self.path = Path(path).absolute()
        self._names = list(names)
        self._lock: int | None = None
        try:
            self._check()
        except (OSError, ValueError) as error:
            raise InputError(f"cannot write to {path}: {error}. Choose another folder.") from None

    def _check(self) -> None:
        check_writable(self.path)
        listed = _listed_files(self.path)
        owned = set() if listed is None else {SUMMARY, *listed}
        for name in (SUMMARY, *self._names):
            for path in (self.path / name, partial(self.path / name)):
                if path.is_dir() or (os.path.lexists(path) and name not in owned):
                    raise InputError(
                        f"{path} was not written by cobond, and would be lost. "
                        "Move it, or choose another folder."
                    )

    def _take_lock(self) -> None:
        if sys.platform == "win32":
            # Windows cannot lock a folder. It deletes this file when its last user closes it.
            self._lock = os.open(self.path / ".cobond.lock", os.O_CREAT | os.O_TEMPORARY)
        else:
            self._lock = os.open(self.path, os.O_RDONLY)
        if is_taken(self._lock):
            self.close()
            raise InputError(f"another run is writing to {self.path}. Choose another folder.")

    def begin(self, summary: Mapping[str, Any]) -> None:
        """Mark the folder as running, then clear away the last run."""
        with writing(self.path):
            self.path.mkdir(parents=True, exist_ok=True)
            if self._lock is None:
                self._take_lock()
            earlier = {
                n: size for n, size in (_listed_files(self.path) or {}).items() if n in _OURS
            }
            self._write({**summary, "status": "running"}, {**earlier, **dict.fromkeys(self._names)})
            for name, size in earlier.items():
                path = self.path / name
                partial(path).unlink(missing_ok=True)
                # A file of another size has been edited or replaced since: it is the user's now.
                if path.is_file() and (name in self._names or size in (None, path.stat().st_size)):
                    path.unlink()

    def _write(self, summary: Mapping[str, Any], files: Mapping[str, int | None]) -> None:
        options = orjson.OPT_INDENT_2 | orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_APPEND_NEWLINE
        whole = {**summary, "files": files}
        try:
            text = orjson.dumps(whole, default=str, option=options)
        except TypeError:
            text = orjson.dumps(_fit_for_json(whole), default=str, option=options)
        write_whole(self.path / SUMMARY, text)

    def describe(self, summary: Mapping[str, Any]) -> None:
        """Write the summary, with the files that are there now."""
        files: dict[str, int | None] = {}
        for name in self._names:
            if (self.path / name).exists():
                files[name] = (self.path / name).stat().st_size
            elif partial(self.path / name).exists():
                files[name] = None
        self._write(summary, files)

    @contextlib.contextmanager
    def adding(self, name: str, summary: Mapping[str, Any]) -> Iterator[Path]:
        """A path to write one more file to. It gets its name when it is whole."""
        path = self.path / name
        self._write(summary, {**(_listed_files(self.path) or {}), name: None})
        try:
            with writing(path):
                yield partial(path)
                partial(path).replace(path)
        finally:
            self.describe(summary)

    def close(self) -> None:
        if self._lock is not None:
            os.close(self._lock)
            self._lock = None
