"""The one way into a table's file, for inputs, references, cases and baselines."""

from __future__ import annotations

import importlib
import io
import re
from collections.abc import Sequence
from pathlib import Path

from cobond.errors import InputError
from cobond.scenario.tables.contents import Contents, RowContents
from cobond.scenario.tables.grid import text_grid, workbook_grid
from cobond.scenario.tables.limits import MAX_BYTES, check_unpacked, damage_named
from cobond.scenario.text import decode, read_bytes

_DECOMPRESSORS = {".gz": "gzip", ".bz2": "bz2", ".xz": "lzma"}
_MODELICA = re.compile(r"#1.*\n(?:\s*#.*\n)*+\s*(?:double|float)\s+\S+?\s*\(")
_TIMES_ALONE = re.compile(r"time\n[-+\d.,eE\n]*")
"""The baseline of a scenario that records nothing. It has no delimiter to go by."""


def _unpacked(path: Path) -> tuple[bytes, str]:
    """The file's content, and the ending of its name without that of the compression."""
    data, suffix = read_bytes(path, MAX_BYTES), path.suffix.lower()
    if suffix not in _DECOMPRESSORS:
        return data, suffix
    library = importlib.import_module(_DECOMPRESSORS[suffix])
    with damage_named(f"{suffix} file", "Copy it again."), library.open(io.BytesIO(data)) as file:
        data = file.read(MAX_BYTES + 1)
    check_unpacked(len(data))
    return data, Path(path.stem).suffix.lower()


def open_table(
    path: Path, sheet: str | None = None, *, timed: bool = True, known: Sequence[str] = ()
) -> Contents:
    """`timed` is false for a table without times, which need hold no numbers at all.

    `known` are names that the table is said to have. They tell its names from other rows of words.
    """
    data, suffix = _unpacked(path)
    if data.startswith(b"PK\x03\x04"):
        return RowContents(workbook_grid(data, sheet, timed), timed, known)
    if data.startswith(b"\xd0\xcf\x11\xe0"):
        raise InputError("is an old or encrypted Excel file. Save it as .xlsx or CSV.")
    # The oldest of MATLAB's formats, which Dymola writes, starts with no mark but a small number.
    if suffix == ".mat" and (data.startswith(b"MATLAB") or b"\0\0" in data[:8]):
        from cobond.scenario.tables.matlab import read_mat

        return read_mat(data, sheet, known)
    if data.startswith(b"PAR1") and b"\0" in data[:4096]:
        from cobond.scenario.tables.parquet import read_parquet

        _refuse_sheet(sheet, "Parquet")
        return read_parquet(data)
    text, encoding = decode(data)
    text = text.replace("\ufeff", "")  # A logger that appends may mark every line.
    if _MODELICA.match(text):
        from cobond.scenario.tables.modelica import read_modelica

        return read_modelica(text, sheet)
    _refuse_sheet(sheet, "text")
    timed = timed and not _TIMES_ALONE.fullmatch(text)
    return RowContents(text_grid(text, encoding, timed), timed, known)


def _refuse_sheet(sheet: str | None, kind: str) -> None:
    if sheet is not None:
        raise InputError(f"is a {kind} file, which has no sheets. Remove the key sheet.")
