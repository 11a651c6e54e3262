"""What a table's file holds, whatever its format: headings, and the cells under them."""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from cobond.errors import InputError, TableKeyNeeded
from cobond.scenario.tables.grid import SAMPLE_ROWS, Grid, Row, is_comment, is_rule
from cobond.scenario.tables.header import Heading
from cobond.scenario.tables.layout import find_header, find_names
from cobond.scenario.tables.limits import check_rows
from cobond.scenario.tables.numbers import (
    AmbiguousCell,
    BadCell,
    is_number,
    proven_mark,
    read_numbers,
)

Array: TypeAlias = NDArray[np.float64]
Cells: TypeAlias = list[str] | NDArray[Any]
"""A column as its text, or as the numbers that a binary format holds."""

_FIXED_POINT = re.compile(r"[-+]?\d+[.,](\d+)([eE][-+]\d\d+)?")
_SAMPLE_CELLS = 50_000
_LEAST_EVIDENCE = 3
"""So many rows in one fixed format show that a program wrote them."""


class Contents:
    """`load` reads the chosen columns into `cells`, and `notes` then says how."""

    headings: Sequence[Heading]
    time: Heading | None = None
    """The column that the format itself defines as the time."""
    has_names = True
    first_row = 1
    has_events = False
    """Whether the format says that a repeated time is an event."""
    _mark: str | None = None
    _may_be_point = True

    def __init__(self, form: str) -> None:
        self.notes = [form]
        self.row_numbers: Sequence[int] = ()
        self.cells: dict[int, Cells] = {}

    def first_cell(self, heading: Heading) -> str:
        """Its first cell that is filled; empty if there is none among the first rows."""
        raise NotImplementedError

    def load(self, headings: Sequence[Heading]) -> None:
        raise NotImplementedError

    def texts(self, heading: Heading) -> list[str]:
        cells = self.cells[heading.index]
        return cells if isinstance(cells, list) else list(map(str, cells))

    def numbers(
        self, heading: Heading, decimal: str | None = None, *, finite: bool = True
    ) -> tuple[Array, str]:
        """A column's values, and the unit that every cell carries, if any."""
        cells = self.cells[heading.index]
        if not isinstance(cells, list):
            # By way of its digits, so that the 0.1 of single precision stays 0.1.
            values = (cells.astype(str) if cells.dtype == np.float32 else cells).astype(float)
            if finite and len(bad := np.flatnonzero(~np.isfinite(values))):
                raise BadCell(int(bad[0]), f"it holds {values[bad[0]]}. Correct or delete the row.")
            return values, ""
        values, mark, unit = read_numbers(
            cells, given=decimal, likely=self._mark, may_be_point=self._may_be_point, finite=finite
        )
        if mark == "," and "decimal commas" not in self.notes:
            self.notes.insert(1, "decimal commas")
        return values, unit

    @contextmanager
    def reading(self, heading: Heading) -> Iterator[None]:
        """Put the row and the column in front of an error."""
        try:
            yield
        except BadCell as error:
            row = self.row_numbers[error.index]
            kind = TableKeyNeeded if isinstance(error, AmbiguousCell) else InputError
            raise kind(f"row {row}, column {heading.label}: {error}") from None
        except InputError as error:
            raise type(error)(f"column {heading.label}: {error}") from None


class ColumnContents(Contents):
    """A format that stores columns. `column` gets one by its index."""

    def __init__(
        self,
        form: str,
        headings: Sequence[Heading],
        row_numbers: Sequence[int],
        column: Callable[[int], Cells],
    ) -> None:
        super().__init__(form)
        check_rows(len(row_numbers))
        self.headings, self.row_numbers, self._column = headings, row_numbers, column
        self._first_cells: dict[int, str] = {}

    def with_texts(self, first_cells: dict[int, str]) -> ColumnContents:
        """Tell it which columns hold text, and how they start."""
        self._first_cells = first_cells
        return self

    def first_cell(self, heading: Heading) -> str:
        return self._first_cells.get(heading.index, "0")

    def load(self, headings: Sequence[Heading]) -> None:
        self.cells = {heading.index: self._column(heading.index) for heading in headings}


class RowContents(Contents):
    """Text or a sheet, in which the table has to be found among titles and notes."""

    def __init__(self, grid: Grid, timed: bool, known: Sequence[str]) -> None:
        super().__init__(grid.form)
        self._grid, self._timed, self._may_be_point = grid, timed, grid.may_be_point
        sample = [row for row in itertools.islice(grid.rows(), SAMPLE_ROWS) if not is_rule(row[1])]
        self._header = header = find_header(sample, known) if timed else find_names(sample)
        self.headings, self.has_names = header.headings, bool(header.rows)
        self.first_row = header.end + 1
        self._width = 1 + max((h.index for h in self.headings if h.text), default=0)
        self._body = [row for n, row in sample if n > header.end and not is_comment(row)]
        cells = (cell for row in self._body for cell in row[: self._width])
        self._mark = proven_mark(itertools.islice(cells, _SAMPLE_CELLS))

    def first_cell(self, heading: Heading) -> str:
        cells = (row[heading.index] for row in self._body if heading.index < len(row))
        return next((cell for cell in cells if cell.strip()), "")

    def _rows(self, reach: int) -> Iterator[Row]:
        """Those of values. What stands past the first `reach` cells does not make a row one."""
        remarks: list[tuple[int, str]] = []
        width, header = self._width, self._header
        for number, cells in self._grid.rows():
            if number <= header.end or is_comment(cells):
                continue
            if len(cells) > width and "".join(cells[width:]).strip():
                if self._grid.is_text and is_number(cells[width]):
                    raise InputError(
                        f"row {number}: has {len(cells)} cells under {width} names. Name every "
                        "column; with decimal commas, separate the cells by semicolons."
                    )
                if not self._timed and cells[width].strip():
                    raise InputError(f"row {number}: column {width + 1} needs a name of its own.")
            if not cells[0] and not "".join(cells[:reach]).strip():
                continue
            if self._timed and not cells[0][:1].isdigit():
                # A logger that starts again writes its names again.
                if cells in header.rows or is_rule(cells):
                    continue
                # A line of words, such as may close a table.
                if re.match(r"\W*[^\W\d]{3}", cells[0]) and not any(map(is_number, cells[1:])):
                    remarks.append((number, cells[0]))
                    continue
            if remarks:
                row, text = remarks[0]
                raise InputError(f"row {row}: {text[:40]!r} stands among the values. Delete it.")
            yield number, cells

    def load(self, headings: Sequence[Heading]) -> None:
        columns: dict[int, list[str]] = {heading.index: [] for heading in headings}
        numbers: list[int] = []
        last: list[str] = []
        before = last
        for number, cells in self._rows(1 + max(columns) if self._timed else self._width):
            numbers.append(number)
            before, last = last, cells
            for index, column in columns.items():
                column.append(cells[index] if index < len(cells) else "")
        check_rows(len(numbers))
        self.row_numbers, self.cells = numbers, {**columns}
        if numbers and numbers[-1] == self._grid.open_row and len(last) - 1 in columns:
            lacks_values = any(map(is_number, before[len(last) :]))
            self._check_whole(lacks_values, columns[len(last) - 1])

    def _check_whole(self, lacks_values: bool, column: list[str]) -> None:
        """A writer that was cut off leaves a last line without its end, and 12.5 as 1."""
        if lacks_values or _is_cut(column):
            raise InputError(
                f"row {self.row_numbers[-1]}: the last line seems cut off, at {column[-1]!r}. "
                "Delete it or, if it is whole, end it with a line break."
            )
        self.notes.append("no line break after the last value, so check that it is whole")


def _is_cut(column: list[str]) -> bool:
    """Whether the last cell is shorter than the fixed format of those before it."""

    def format_of(cell: str) -> tuple[int, int] | None:
        found = _FIXED_POINT.fullmatch(cell.strip())
        return (len(found[1]), len(found[2] or "")) if found else None

    earlier = column[-1 - SAMPLE_ROWS : -1]
    formats = set(map(format_of, earlier))
    if len(earlier) < _LEAST_EVIDENCE or len(formats) > 1 or (usual := formats.pop()) is None:
        return False
    # Only a fixed format pads with zeros. 0.5, 1.5, 2.5 and then 3 is none.
    is_fixed = usual[1] or any(cell.rstrip().endswith("0") for cell in earlier)
    return bool(is_fixed) and (format_of(column[-1]) or (0, 0)) < usual
