"""Reading a column of a CSV file into a list parameter."""

from __future__ import annotations

import csv
import math
import re
from pathlib import Path

from cobond_fmus.errors import ModelError
from cobond_fmus.language.units import Unit, parse_unit
from cobond_fmus.recipe import Column

_HEADING = re.compile(r"\s*(.*?)\s*(?:[\[(](.*)[\])])?\s*", re.DOTALL)


def read_column(column: Column, unit: Unit | None) -> tuple[float, ...]:
    """Its values in `unit`. A heading such as `speed [rpm]` or `speed (rpm)` gives theirs."""
    try:
        with Path(column.file).open(encoding="utf-8-sig", newline="") as file:
            reader = csv.reader(file)
            rows = [(reader.line_num, row) for row in reader if row and row[0][:1] != "#"]
    except (OSError, UnicodeError, csv.Error) as error:
        raise ModelError(f"{column.file} cannot be read: {error}. Give a CSV file.") from None
    if len(rows) < 2:
        raise ModelError(f"{column.file} has no values. Give a row of headings, then the rows.")
    headings = [found.groups() for text in rows[0][1] if (found := _HEADING.fullmatch(text))]
    names = [name for name, _ in headings]
    if names.count(column.name) != 1:
        raise ModelError(
            f"{column.file} needs one column named {column.name}, but its headings, between "
            f"commas, are: {', '.join(names)}."
        )
    place = names.index(column.name)
    factor, offset = _conversion(column, headings[place][1], unit)
    values = []
    for line, row in rows[1:]:
        try:
            value = float(row[place]) if len(row) == len(names) else math.nan
        except ValueError:
            value = math.nan
        if not math.isfinite(value):
            raise ModelError(
                f"{column.file}:{line}: `{','.join(row)}` gives no number for {column.name}. "
                f"Give each row {len(names)} finite numbers, with decimal points."
            )
        values.append(factor * value + offset)
    return tuple(values)


def _conversion(column: Column, written: str | None, wanted: Unit | None) -> tuple[float, float]:
    if not written or wanted is None:
        return 1.0, 0.0
    try:
        given = parse_unit(written)
    except ModelError as error:
        raise ModelError(f"{column.file}, column {column.name}: {error}") from None
    if given.exponents != wanted.exponents:
        raise ModelError(
            f"{column.file}: the column {column.name} is in {written}, which cannot be converted "
            f"to {wanted.name}. Correct either unit."
        )
    return given.factor / wanted.factor, given.offset / wanted.factor
