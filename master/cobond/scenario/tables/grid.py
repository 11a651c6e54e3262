"""A text file or a workbook as rows of cells, before any of them has a meaning."""

from __future__ import annotations

import csv
import datetime
import io
import itertools
import re
import warnings
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cobond.errors import InputError, TableKeyNeeded
from cobond.messages import listed, suggest
from cobond.scenario.tables.numbers import is_number
from cobond.scenario.tables.timestamps import is_timestamp
from cobond.scenario.text import decode, read_bytes

MAX_BYTES = 512 * 2**20
MAX_ROWS = 10_000_000
SAMPLE_ROWS = 300
"""The delimiter, the header and the decimal mark are detected from this many first rows."""

Row = tuple[int, list[str]]
"""Its number as an editor shows it, and its cells."""

# The comma comes late, since it also stands inside numbers.
_DELIMITERS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas", " ": "spaces"}
_COMMENT = re.compile(r"\s*(#(?![A-Z][A-Z/0]+[!?]?$|#)|//)")


@dataclass(frozen=True)
class Grid:
    rows: Callable[[], Iterator[Row]]
    """The rows that are not blank, afresh at each call."""
    form: str
    may_be_point: bool
    """Whether 1.234 can be read as a decimal though no cell rules out 1,234."""


def is_value(cell: str) -> bool:
    return is_number(cell) or is_timestamp(cell)


def is_comment(cells: list[str]) -> bool:
    return _COMMENT.match(cells[0]) is not None


def _lines(text: str) -> Iterator[str]:
    return (found[0] for found in re.finditer(r"[^\n]*\n|[^\n]+", text))


def _split(text: str, delimiter: str, skip: int) -> Iterator[Row]:
    lines = itertools.islice(_lines(text), skip, None)
    if delimiter == " ":
        # A unit in brackets belongs to the name before it.
        cell = re.compile(r'"[^"]*"|\S+(?: [\[(][^\])]{0,40}[\])])?')
        for number, line in enumerate(lines, skip + 1):
            cells = [found.strip('"') for found in cell.findall(re.sub(r"^# +", "#", line))]
            if "".join(cells).strip():
                yield number, cells
        return
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    number = skip + 1
    try:
        for cells in reader:
            if reader.line_num + skip > number and _has_unclosed_quote(cells, delimiter):
                raise csv.Error("a quote is not closed")
            if "".join(cells).strip():
                yield number, cells
            number = reader.line_num + skip + 1
    except csv.Error as error:
        raise InputError(f"row {number}: {error}. Check its quotes.") from None


def _has_unclosed_quote(cells: list[str], delimiter: str) -> bool:
    """Whether a cell of several lines holds what looks like rows of the table."""
    lines = (line for cell in cells for line in cell.split("\n")[1:])
    return any(sum(map(is_value, line.split(delimiter))) >= 2 for line in lines)


def _delimiter(text: str) -> str:
    sample = [
        line for line in itertools.islice(_lines(text), SAMPLE_ROWS) if re.search(r"\d", line)
    ]
    counts = {}
    for delimiter in _DELIMITERS:
        try:
            rows = [row for line in sample for _, row in _split(line[:100_000], delimiter, 0)]
        except InputError:
            continue
        counts[delimiter] = [sum(map(is_value, row[:200])) for row in rows if len(row) > 1]
    # Two values a row where that can be had; one will do for a table with many empty cells.
    for least in (2, 1):
        scores = {d: sum(count >= least for count in found) for d, found in counts.items()}
        marks = {d: score for d, score in scores.items() if d != " " and score}
        if marks and 2 * max(marks.values()) >= scores.get(" ", 0):
            return next(d for d, score in marks.items() if 2 * score >= max(marks.values()))
        if scores.get(" ") and least == 2:
            return " "
    raise InputError("holds no rows of a time and a value. Separate them by commas, ; or tabs.")


def _text_grid(data: bytes) -> Grid:
    text, encoding = decode(data)
    # Counting lines takes a moment, and reading that many takes long.
    if text.count("\n") > MAX_ROWS + SAMPLE_ROWS:
        raise InputError(f"has more than {MAX_ROWS:,} rows. Thin it out.")
    declared = re.match(r'"?sep=(.)"?[^\n]{0,50}\n', text, re.IGNORECASE)
    delimiter = declared[1] if declared and declared[1] in _DELIMITERS else _delimiter(text)
    return Grid(
        lambda: _split(text, delimiter, 1 if declared else 0),
        f"{encoding}, {_DELIMITERS[delimiter]}",
        may_be_point=delimiter in ", ",
    )


def _cell_text(value: Any) -> str:
    if isinstance(value, datetime.timedelta):
        minutes, seconds = divmod(round(value.total_seconds(), 6), 60)
        return f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:09.6f}"
    return "" if value is None else str(value)


def _sheet_rows(sheet: Any) -> list[Row]:
    rows = []
    sheet.reset_dimensions()  # Some programs declare a wrong size, which would cut the table.
    for number, values in enumerate(sheet.iter_rows(values_only=True), 1):
        if number > MAX_ROWS:
            raise InputError(f"has more than {MAX_ROWS:,} rows. Thin it out.")
        cells = [_cell_text(value) for value in values]
        if "".join(cells).strip():
            rows.append((number, cells))
    return rows


def _workbook_grid(data: bytes, sheet: str | None) -> Grid:
    import openpyxl

    try:
        entries = zipfile.ZipFile(io.BytesIO(data)).infolist()
        if sum(entry.file_size for entry in entries) > MAX_BYTES:
            raise InputError(f"unpacks to more than {MAX_BYTES // 2**20} MB. Save it as CSV.")
        with warnings.catch_warnings(action="ignore"):
            book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
            if sheet is not None and sheet not in book.sheetnames:
                raise InputError(f"has no sheet {sheet}. {suggest(sheet, book.sheetnames)}")
            sheets = {s.title: _sheet_rows(s) for s in book.worksheets if sheet in (None, s.title)}
    except InputError:
        raise
    except Exception as error:  # A damaged workbook raises whatever its parsers do.
        raise InputError(f"is no .xlsx workbook ({error}). Save it as .xlsx or CSV.") from None
    tables = [
        name
        for name, rows in sheets.items()
        if any(sum(map(is_value, cells)) >= 2 for _, cells in rows[:SAMPLE_ROWS])
    ]
    if len(tables) > 1:
        raise TableKeyNeeded(
            f'has tables in {listed(tables)}. Choose one, as in sheet = "{tables[0]}".'
        )
    if not tables:
        raise InputError("holds no rows of a time and a value.")
    return Grid(lambda: iter(sheets[tables[0]]), f"sheet {tables[0]}", may_be_point=True)


def read_grid(path: Path, sheet: str | None = None) -> Grid:
    data = read_bytes(path, MAX_BYTES)
    if data.startswith(b"PK\x03\x04"):
        return _workbook_grid(data, sheet)
    if data.startswith(b"\xd0\xcf\x11\xe0"):
        raise InputError("is an old or encrypted Excel file. Save it as .xlsx or CSV.")
    if sheet is not None:
        raise InputError("is a text file, which has no sheets. Remove the key sheet.")
    return _text_grid(data)
