"""A sweep's folder. Each case goes into a journal as it ends, and the table is made from that."""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import IO, Any

from cobond.analysis.sweep.case import Record
from cobond.analysis.sweep.cases import Values
from cobond.errors import InputError
from cobond.results.folder import check_writable, is_taken, partial, write_whole, writing
from cobond.version import __version__

FORMAT = 1
SUMMARY, JOURNAL, TABLE, PAGE = "sweep.json", "sweep.jsonl", "sweep.csv", "sweep.html"


def _identity(values: Values) -> str:
    text = json.dumps(values, sort_keys=True, default=str)
    return hashlib.sha256(text.encode()).hexdigest()[:24]


class Journal:
    """Nothing on disk changes before `begin`, so a refused sweep leaves an earlier one alone."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder.absolute()
        self._file: IO[bytes] | None = None
        self._earlier: dict[str, int] = {}
        self.units: dict[str, str] = {}
        try:
            self._check()
        except (OSError, ValueError) as error:
            raise InputError(f"cannot write to {folder}: {error}. Choose another folder.") from None

    def _check(self) -> None:
        check_writable(self.folder)
        try:
            summary = json.loads((self.folder / SUMMARY).read_bytes())
            found = summary["format"] if "cobond" in summary else None
        except (OSError, ValueError, LookupError, TypeError):
            found = None
        if found not in (None, FORMAT):
            raise InputError(
                f"{self.folder} holds a sweep of format {found}, and this cobond reads format "
                f"{FORMAT}. Upgrade cobond, or choose another folder."
            )
        for name in (SUMMARY, JOURNAL, TABLE, PAGE, partial(Path(TABLE))):
            path = self.folder / name
            # A sweep that was killed at its very start leaves an empty journal and no summary.
            is_empty_journal = name == JOURNAL and path.is_file() and not path.stat().st_size
            if path.is_dir() or (found is None and os.path.lexists(path) and not is_empty_journal):
                raise InputError(
                    f"{path} was not written by cobond, and would be lost. "
                    "Move it, or choose another folder."
                )

    def begin(self, summary: Mapping[str, Any], resume: bool) -> None:
        with writing(self.folder):
            self.folder.mkdir(parents=True, exist_ok=True)
            self._file = file = (self.folder / JOURNAL).open("a+b")
            if is_taken(file.fileno()):
                raise InputError(
                    f"another sweep is writing to {self.folder}. Choose another folder."
                )
            self.describe({**summary, "status": "running"})
            for path in (self.folder / TABLE, partial(self.folder / TABLE), self.folder / PAGE):
                path.unlink(missing_ok=True)
            end = file.seek(0)
            for line in file if resume else ():
                if not line.endswith(b"\n"):  # Torn by a kill or a full disk.
                    break
                with contextlib.suppress(ValueError, LookupError, TypeError):
                    entry = json.loads(line)
                    self.units.update(entry.get("units", {}))
                    if "id" in entry and entry["key"] and entry["cells"]["status"] == "done":
                        self._earlier[entry["id"]] = end
                end += len(line)
            file.truncate(end)

    def describe(self, summary: Mapping[str, Any]) -> None:
        content = {"format": FORMAT, "cobond": __version__, **summary}
        write_whole(self.folder / SUMMARY, json.dumps(content, indent=2, default=str).encode())

    def earlier(self, values: Values) -> tuple[int, str] | None:
        """The offset and the key of a case with these values that an earlier sweep finished."""
        offset = self._earlier.get(_identity(values))
        return None if offset is None else (offset, self.entry(offset)["key"])

    def add(self, values: Values, record: Record) -> int:
        """Append a case, and return its offset in the file."""
        assert self._file
        entry = {"id": _identity(values), "key": record.key, "cells": record.cells}
        if new := dict(record.units.items() - self.units.items()):
            entry["units"] = new
            self.units.update(new)
        with writing(self.folder / JOURNAL):
            offset = self._file.seek(0, os.SEEK_END)
            self._file.write(json.dumps(entry, separators=(",", ":")).encode() + b"\n")
            self._file.flush()
        return offset

    def entry(self, offset: int) -> Any:
        assert self._file
        self._file.seek(offset)
        return json.loads(self._file.readline())

    def close(self) -> None:
        if self._file:
            with contextlib.suppress(OSError):
                self._file.close()
