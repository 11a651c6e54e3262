"""A file of cases: a row of names, and a case in each row after it."""

from __future__ import annotations

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from cobond.errors import InputError
from cobond.scenario.tables.contents import Contents
from cobond.scenario.tables.formats import open_table
from cobond.scenario.tables.header import NO_UNIT, Heading
from cobond.scenario.tables.numbers import BadCell, is_number

# A name must be kept whole, whatever it ends in. The space tells `R (Ohm)` from `der(x)`, and
# anything but digits tells `R[Ohm]` from the element `x[1]`.
_HEADING = re.compile(r"(.+?)(?:\s+[\[(](.+)[\])]|\[(.*[^\d,\s].*)\])")
_BARE_NUMBER = re.compile(r"[-+−]?\d?[\d.,'’\s]*\d[.,]?([eE][-+]?\d+)?")
_TRUTHS = {"true": True, "false": False}


def _column(contents: Contents, heading: Heading) -> list[Any]:
    cells = [cell.strip() for cell in contents.texts(heading)]
    if "" in cells:
        raise BadCell(cells.index(""), "the cell is empty. Fill it in, or delete the row.")
    is_text = isinstance(contents.cells[heading.index], list)
    if is_text and heading.unit is None and not all(map(_BARE_NUMBER.fullmatch, cells)):
        return [_TRUTHS.get(cell.lower(), cell) for cell in cells]
    numbers, own = contents.numbers(heading)
    if own:
        raise BadCell(0, "the unit is in the heading already. Give bare numbers.")
    first = contents.texts(contents.headings[0])[-1].strip().lower()
    if first in ("total", "sum") and len(cells) > 2 and np.isclose(numbers.sum(), 2 * numbers[-1]):
        raise BadCell(len(cells) - 1, "this is the sum of the cases above. Delete the row.")
    values = [
        int(cell) if re.fullmatch(r"[-+]?\d{1,20}", cell) else number
        for cell, number in zip(cells, numbers.tolist(), strict=True)
    ]
    return [f"{value!r} {heading.unit}" for value in values] if heading.unit else values


def _named(heading: Heading, label: str) -> Heading:
    found = _HEADING.fullmatch(heading.text)
    name, unit = (found[1], found[2] or found[3]) if found else (heading.text, None)
    if not found and heading.name == heading.text:
        unit = heading.unit
    name = label if name.lower() == label else name
    return replace(heading, name=name, unit=None if unit in NO_UNIT else unit)


def read_cases(path: Path, label: str) -> list[dict[str, Any]]:
    contents = open_table(path, timed=False)
    headings = [_named(heading, label) for heading in contents.headings]
    contents.load(headings)
    if not contents.row_numbers:
        raise InputError("has no cases. Put names in its first row, and a case in each row after.")
    columns: dict[str, list[Any]] = {}
    for heading in headings:
        name, cells = heading.name, [cell.strip() for cell in contents.texts(heading)]
        # An empty margin, the index that pandas writes, or notes past the last name.
        is_index = heading.index == 0 and cells == list(map(str, range(len(cells))))
        is_outside = not any(h.name for h in headings[heading.index :])
        if not name and (is_index or is_outside or not any(cells)):
            continue
        if not name or name in columns or (is_number(name) and not name.isalpha()):
            raise InputError(
                f"row {contents.first_row - 1}: column {heading.index + 1} needs a name of its own."
            )
        with contents.reading(heading):
            columns[name] = cells if name == label else _column(contents, heading)
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
