"""A file of cases: names in the first row, and a case in each row after it."""

from __future__ import annotations

import csv
import io
import itertools
import re
from pathlib import Path
from typing import Any

from cobond.errors import InputError
from cobond.scenario.tables.grid import MAX_BYTES, Row, is_comment, read_grid
from cobond.scenario.tables.numbers import BadCell, is_number, proven_mark, read_numbers
from cobond.scenario.text import decode, read_bytes

# The space tells `R [Ohm]` from the element `x[1]`; so does anything in it but digits.
_HEADING = re.compile(r"(.+?)(?:\s+[\[(](.+)[\])]|\[(.*[^\d,\s].*)\])")
_TRUTHS = {"true": True, "false": False}


def _rows(path: Path) -> tuple[list[Row], bool]:
    """The rows that hold something, and whether 1.234 can be taken for a decimal, not for 1,234."""
    data = read_bytes(path, MAX_BYTES)
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return [row for row in read_grid(path).rows() if not is_comment(row[1])], True
    # The reader of time series looks for numbers, and a table of cases may hold none.
    text = decode(data)[0]
    head = next((line for line in text.split("\n") if line.strip() and not is_comment([line])), "")
    declared = re.match(r'"?sep=(.)"?\n', text, re.IGNORECASE)
    # A single column has no delimiter, and a comma in it is a decimal mark.
    delimiter = declared[1] if declared else next((d for d in "\t;," if d in head), "\t")
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        rows = [(reader.line_num, cells) for cells in reader if "".join(cells).strip()]
    except csv.Error as error:
        raise InputError(f"row {reader.line_num}: {error}. Check its quotes.") from None
    rows = [row for row in rows[bool(declared) :] if not is_comment(row[1])]
    return rows, delimiter == "," or delimiter not in head


def _column(cells: list[str], unit: str | None, mark: str | None, may_be_point: bool) -> list[Any]:
    if "" in cells:
        raise BadCell(cells.index(""), "the cell is empty. Fill it in, or delete the row.")
    if unit is None and not all(re.fullmatch(r"[-+]?[\d.,]+([eE][-+]?\d+)?", c) for c in cells):
        return [_TRUTHS.get(cell.lower(), cell) for cell in cells]
    numbers, _, own = read_numbers(cells, given=None, likely=mark, may_be_point=may_be_point)
    if own:
        raise BadCell(0, "the unit is in the heading already. Give bare numbers.")
    values = [
        int(cell) if re.fullmatch(r"[-+]?\d{1,20}", cell) else number
        for cell, number in zip(cells, numbers.tolist(), strict=True)
    ]
    return [f"{value!r} {unit}" for value in values] if unit else values


def read_cases(path: Path, label: str) -> list[dict[str, Any]]:
    rows, may_be_point = _rows(path)
    if len(rows) < 2:
        raise InputError("has no cases. Put names in its first row, and a case in each row after.")
    headings, body = [cell.strip() for cell in rows[0][1]], rows[1:]
    while not headings[-1]:
        headings.pop()
    for number, cells in body:
        if "".join(cells[len(headings) :]).strip():
            raise InputError(
                f"row {number}: has {len(cells)} cells under {len(headings)} names. "
                "Name every column; with decimal commas, separate the cells by semicolons."
            )
    mark = proven_mark(itertools.chain.from_iterable(cells for _, cells in body))
    columns: dict[str, list[Any]] = {}
    for place, heading in enumerate(headings):
        found = _HEADING.fullmatch(heading)
        name, unit = (found[1], found[2] or found[3]) if found else (heading, None)
        name = label if name.lower() == label else name
        if not name or name in columns or is_number(name):
            raise InputError(f"row {rows[0][0]}: column {place + 1} needs a name of its own.")
        cells = [row[place].strip() if place < len(row) else "" for _, row in body]
        try:
            columns[name] = cells if name == label else _column(cells, unit, mark, may_be_point)
        except BadCell as error:
            raise InputError(f"row {body[error.index][0]}, column {name}: {error}") from None
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
