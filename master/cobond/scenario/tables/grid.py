"""A text file or a workbook as rows of cells, before any of them has a meaning."""

from __future__ import annotations

import csv
import datetime
import io
import itertools
import re
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from cobond.errors import InputError
from cobond.scenario.tables.limits import check_rows, check_unpacked, chosen_sheet, damage_named
from cobond.scenario.tables.numbers import is_number
from cobond.scenario.tables.timestamps import is_timestamp

SAMPLE_ROWS = 300
"""The delimiter, the header and the decimal mark are detected from this many first rows."""

Row = tuple[int, list[str]]
"""Its number as an editor shows it, and its cells."""

# The comma comes late, since it also stands inside numbers.
_DELIMITERS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas", " ": "spaces"}
_COMMENT = re.compile(r"\s*(#(?![A-Z][A-Z/0]+[!?]?$|#)|//|```)")


@dataclass(frozen=True)
class Grid:
    rows: Callable[[], Iterator[Row]]
    """The rows that are not blank, afresh at each call."""
    form: str
    may_be_point: bool
    """Whether 1.234 can be read as a decimal though no cell rules out 1,234."""
    is_text: bool = False
    open_row: int = 0
    """The number of the last row, if no line break ends it."""


def is_value(cell: str) -> bool:
    return is_number(cell) or is_timestamp(cell)


def is_figure(cell: str) -> bool:
    """A value that cannot be a name, as `No` and `on` can."""
    return any(map(str.isdigit, cell)) and is_value(cell)


def is_comment(cells: list[str]) -> bool:
    return _COMMENT.match(cells[0]) is not None


def is_rule(cells: list[str]) -> bool:
    """Whether it is a line drawn under the names."""
    return re.fullmatch(r"[\s:+]*[-=_]{3}[-=_\s:+]*", "".join(cells)) is not None


def _lines(text: str) -> Iterator[str]:
    return (found[0] for found in re.finditer(r"[^\n]*\n|[^\n]+", text))


def _split(text: str, delimiter: str, skip: int, strict: bool = False) -> Iterator[Row]:
    lines = itertools.islice(_lines(text), skip, None)
    if delimiter == " ":
        # A unit in brackets belongs to the name before it.
        cell = re.compile(r'"[^"]*"|\[[^\]\s]*\](?!\S)|\S+(?: [\[(][^\])]{0,40}[\])])?')
        for number, line in enumerate(lines, skip + 1):
            cells = [found.strip('"') for found in cell.findall(re.sub(r"^# +", "#", line))]
            if "".join(cells).strip():
                yield number, cells
        return
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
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


def _delimiter_of_names(text: str) -> str | None:
    """For a table that need hold no numbers: one that parts a row of words, and the next row."""
    lines = [
        line
        for line in itertools.islice(_lines(text), SAMPLE_ROWS)
        if line.strip() and not is_comment([line])
    ]
    for delimiter in "\t;,":
        for line, following in itertools.pairwise(lines):
            cells = [cell.strip(' "\n') for cell in line.split(delimiter)]
            is_first = line is lines[0]
            # A formula, such as min(t, 1), is one cell.
            is_cut = any(cell.count("(") != cell.count(")") for cell in cells)
            is_wordy = is_first or not (is_cut or any(map(is_figure, cells)))
            rest = "".join(lines[1:]) if is_first else following
            goes_on = delimiter in rest or (is_first and len(lines) == 2)
            if len(cells) > 1 and is_wordy and goes_on:
                return delimiter
    return None


def text_grid(text: str, encoding: str, timed: bool) -> Grid:
    # Counting lines takes a moment, and reading that many takes long.
    check_rows((breaks := text.count("\n")) - SAMPLE_ROWS)
    declared = re.match(r'"?sep=(.)"?[^\n]{0,50}\n', text, re.IGNORECASE)
    if declared and declared[1] in _DELIMITERS:
        delimiter: str | None = declared[1]
    else:
        delimiter = _delimiter(text) if timed else _delimiter_of_names(text)
    # A single column has no delimiter, and a comma in it is a decimal mark.
    return Grid(
        lambda: _split(text, delimiter or "\t", 1 if declared else 0, strict=not timed),
        f"{encoding}, {_DELIMITERS.get(delimiter or '', 'one column')}",
        may_be_point=delimiter in (",", " ", None),
        is_text=True,
        open_row=0 if text[-1:] in '\n"' else breaks + 1,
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
        check_rows(number)
        cells = [_cell_text(value) for value in values]
        if "".join(cells).strip():
            rows.append((number, cells))
    return rows


def workbook_grid(data: bytes, sheet: str | None, timed: bool) -> Grid:
    import openpyxl

    with damage_named(".xlsx workbook", "Save it as .xlsx or CSV."):
        check_unpacked(sum(e.file_size for e in zipfile.ZipFile(io.BytesIO(data)).infolist()))
        book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
        titles = book.sheetnames if sheet is None else [chosen_sheet(book.sheetnames, sheet)]
        sheets = {s.title: _sheet_rows(s) for s in book.worksheets if s.title in titles}
    # The most values in a row tell a table from a sheet of notes.
    most = {
        name: max(sum(map(is_value, cells)) for _, cells in rows[:SAMPLE_ROWS])
        for name, rows in sheets.items()
        if rows
    }
    least = 2 if timed else min(2, max(most.values(), default=0))
    name = chosen_sheet([name for name in most if most[name] >= least], None)
    return Grid(lambda: iter(sheets[name]), f"sheet {name}", may_be_point=True)
