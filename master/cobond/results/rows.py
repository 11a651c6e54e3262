"""Rows of results: kept for later use, and written to CSV or Parquet as they come."""

from __future__ import annotations

import contextlib
import itertools
import mmap
import re
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO

import numpy as np
import orjson
from numpy.typing import NDArray

from cobond.results.folder import partial, writing
from cobond.system import Column

Array = NDArray[np.float64]
Texts = Mapping[str, NDArray[np.object_]]

_MAX_BYTES_IN_MEMORY = 8 * 2**20
_VALUES_PER_BLOCK = 2**14


def blocks(rows: Array, values: int = _VALUES_PER_BLOCK) -> Iterator[Array]:
    """Slices small enough for the processor's cache."""
    count = max(1, values // rows.shape[1])
    return (rows[start : start + count] for start in range(0, len(rows), count))


class RowStore:
    """All the rows of a run. Beyond a few megabytes they move to an anonymous temporary file."""

    def __init__(self, width: int, folder: Path | None = None) -> None:
        self._width, self._folder = width, folder
        self._memory = bytearray()
        self._file: IO[bytes] | None = None
        self.count = 0

    def add(self, rows: Array) -> None:
        data = np.ascontiguousarray(rows, np.float64).data
        if self._file is None and len(self._memory) + data.nbytes > _MAX_BYTES_IN_MEMORY:
            self._file = tempfile.TemporaryFile(dir=self._folder)  # noqa: SIM115 - see `finish`
            self._file.write(self._memory)
            self._memory.clear()
        if self._file is None:
            self._memory += data
        else:
            self._file.write(data)
        self.count += len(rows)

    def discard(self) -> None:
        """Free the file of rows that `finish` has not taken."""
        if self._file is not None:
            with contextlib.suppress(OSError):
                self._file.close()

    def finish(self) -> Array:
        shape = (self.count, self._width)
        if self._file is None:
            return np.frombuffer(self._memory, np.float64).reshape(shape)
        with self._file:
            self._file.flush()
            return np.asarray(np.memmap(self._file, np.float64, "r+", shape=shape))


def release(values: Array) -> None:
    """Give back the memory of a view into a `RowStore`'s file. It is read again when needed."""
    base: object = values
    while isinstance(base, np.ndarray):
        base, is_shared = base.base, getattr(base, "mode", None) == "r+"
        if is_shared and isinstance(base, mmap.mmap) and hasattr(mmap, "MADV_DONTNEED"):
            base.madvise(mmap.MADV_DONTNEED)


def csv_cell(text: str) -> str:
    """Text that stays one cell, and that no spreadsheet takes for a formula."""
    text = re.sub(r"(^|[;\t\r\n])(?=\s*[=+@-])", r"\1'", text)
    return '"{}"'.format(text.replace('"', '""')) if re.search(r'[,;"\s]', text) else text


def csv_lines(rows: Array) -> bytes | bytearray:
    """The rows as text, with the fewest digits that read back exactly."""
    if not np.isfinite(rows).all():  # JSON has only null for NaN and the infinities.
        return "".join(",".join(map(repr, row)) + "\n" for row in rows.tolist()).encode()
    text = bytearray(orjson.dumps(np.ascontiguousarray(rows), option=orjson.OPT_SERIALIZE_NUMPY))
    # Each "],[" becomes "\n[[": deleting one byte is far faster than searching for three.
    codes = np.frombuffer(text, np.uint8)
    ends = np.flatnonzero(codes[:-1] == ord("]"))
    codes[ends], codes[ends + 1] = ord("\n"), ord("[")
    return text.replace(b"[", b"")


class CsvWriter:
    def __init__(self, path: Path, columns: Sequence[Column]) -> None:
        self._file = path.open("wb")
        names = ("time", *(column.name for column in columns))
        self._file.write(",".join(map(csv_cell, names)).encode() + b"\n")

    def write(self, rows: Array) -> None:
        for block in blocks(rows):
            self._file.write(csv_lines(block))
        self._file.flush()

    def close(self) -> None:
        self._file.close()


def write_csv(path: Path, columns: Sequence[Column], rows: Array) -> None:
    """The file gets its name only when it is complete."""
    with writing(path):
        with contextlib.closing(CsvWriter(partial(path), columns)) as writer:
            writer.write(rows)
        partial(path).replace(path)


class ParquetWriter:
    """Each field carries its unit as metadata."""

    def __init__(self, path: Path, columns: Sequence[Column]) -> None:
        import pyarrow
        import pyarrow.parquet

        units = {"time": "s", **{column.name: column.unit for column in columns}}
        self._schema = pyarrow.schema(
            pyarrow.field(name, pyarrow.float64(), metadata={"unit": unit})
            for name, unit in units.items()
        )
        self._writer = pyarrow.parquet.ParquetWriter(path, self._schema, use_dictionary=False)
        self._pending: list[Array] = []
        self._size = 0

    def write(self, rows: Array) -> None:
        self._pending.append(rows.copy())
        self._size += rows.nbytes
        if self._size > _MAX_BYTES_IN_MEMORY:
            self._flush()

    def _flush(self) -> None:
        import pyarrow

        if self._pending:
            columns = list(np.concatenate(self._pending).T)
            self._pending, self._size = [], 0
            self._writer.write_table(pyarrow.Table.from_arrays(columns, schema=self._schema))

    def close(self) -> None:
        self._flush()
        self._writer.close()


Writer = CsvWriter | ParquetWriter


def held_texts(changes: Mapping[str, Sequence[tuple[float, str]]], times: Array) -> Texts:
    """Each column's text at these times, from the times at which it changed."""
    return {
        name: np.array([text for _, text in own], object)[
            np.searchsorted([time for time, _ in own[1:]], times, side="right")
        ]
        for name, own in changes.items()
        if own
    }


def append_texts(path: Path, texts: Texts) -> None:
    """Add columns of text to a finished CSV or Parquet file."""
    if path.suffix == ".parquet":
        import pyarrow.parquet

        table = pyarrow.parquet.read_table(path)
        for name, values in texts.items():
            table = table.append_column(name, pyarrow.array(values, pyarrow.string()))
        pyarrow.parquet.write_table(table, partial(path))
    else:
        with path.open("rb") as old, partial(path).open("wb") as new:
            header = old.readline()
            while header.count(b'"') % 2:  # A quoted name holds a line break.
                header += old.readline()
            added = itertools.chain([tuple(texts)], zip(*texts.values(), strict=True))
            for line, cells in zip(itertools.chain([header], old), added, strict=False):
                new.write(line[:-1] + "".join(f",{csv_cell(c)}" for c in cells).encode() + b"\n")
    partial(path).replace(path)
