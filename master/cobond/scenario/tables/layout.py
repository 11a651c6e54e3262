"""Finding a table's names and units among titles, settings and notes."""

from __future__ import annotations

import re
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from cobond.errors import InputError
from cobond.scenario.tables.grid import Row, is_comment, is_figure, is_value
from cobond.scenario.tables.header import (
    BRACKETED,
    NO_UNIT,
    TIME_UNITS,
    Heading,
    clean,
    heading_of,
    is_time_name,
    matching,
    numbered,
    unbracketed,
)
from cobond.scenario.tables.numbers import is_number
from cobond.scenario.tables.spellings import is_unit
from cobond.scenario.tables.timestamps import is_timestamp

_MOST_ROWS_ABOVE = 20


@dataclass
class Header:
    headings: Sequence[Heading]
    rows: list[list[str]]
    """Its rows of names and units. There are none if the values come without names."""
    end: int
    """The number of the row after which the values begin."""
    body: list[list[str]] = field(default_factory=list)
    """Those of the sample's rows of values that follow it."""


def _filled(cells: list[str]) -> list[str]:
    return [cell for cell in cells if cell.strip()]


def _times_in(cells: list[str], known: Sequence[str]) -> list[int]:
    """The places of names that show a row to be the row of names."""
    headings = [heading_of(index, cell) for index, cell in enumerate(cells[:200])]
    asked = [h for name in known for h in matching(headings, name) if not is_figure(h.text)]
    timed = (h for h in headings if is_time_name(h.name) or (h.unit or "").lower() in TIME_UNITS)
    return sorted(h.index for h in (*asked, *timed))


def _is_data(cells: list[str]) -> bool:
    filled = _filled(cells)
    if is_comment(cells) or is_figure(filled[0]):
        return not is_comment(cells)
    values = [index for index, cell in enumerate(cells[:200]) if is_value(cell)]
    figure = next((index for index in values if is_figure(cells[index])), len(cells))
    return len(values) >= 2 and not _times_in(cells[:figure], ())


def _holds_units(names: list[str], cells: list[str]) -> bool:
    cleaned = [clean(cell) for cell in cells]
    if sum(map(bool, names)) < 2:
        return False
    if all(BRACKETED.fullmatch(cell) for cell in cleaned if cell):
        return True
    if any(is_number(cell) and cell[-1].isdigit() and cell != "1" for cell in cleaned):
        return False
    for index, (name, cell) in enumerate(zip(names, cleaned, strict=False)):
        is_time = is_time_name(name.lower())
        if (index == 0 or is_time) and unbracketed(cell).lower().lstrip("# ") in TIME_UNITS:
            return True
        if is_time and (cell in NO_UNIT or re.match(r"(?i)(?!\d).*(:|yy)", cell)):
            return True
    return False


def _header(above: list[Row], place: int, end: int) -> Header:
    """With its names in `above[place]`, and what is said of them from there to `end`."""
    names, under = above[place][1], [cells for _, cells in above[place + 1 : end]]
    with_units = (r for r in under if _holds_units(names, r) or any(map(is_unit, r)))
    units = next(with_units, [])
    over = [r for n, r in above[:place] if n == above[place][0] - 1 and len(r) == len(names)]
    headings = []
    for index, name in enumerate(names):
        said = (r[index] for r in (*over, *under) if r is not units and index < len(r))
        unit = units[index] if index < len(units) else ""
        headings.append(heading_of(index, name, unit, [cell for cell in said if is_unit(cell)]))
    return Header(headings, [names, *under], above[end - 1][0])


def _with_index_name(above: list[Row], width: int) -> list[Row]:
    """Under names in several rows, pandas gives the name of the index a row of its own."""
    top = len(above) - 1
    number, last = above[top]
    if (
        len(last) != width
        or _filled(last) != last[:1]
        or not is_time_name(heading_of(0, last[0]).name)
    ):
        return above
    while top and len(above[top - 1][1]) == width and _filled(above[top - 1][1][1:]):
        top -= 1
    rows = [["" if n else last[0], *row[1:]] for n, (_, row) in enumerate(above[top:-1])]
    return [*above[:top], *enumerate(rows, number + 1 - len(rows))] if rows else above


def _fits(comment: list[str], cells: list[str]) -> bool:
    """Whether a comment has a word for each of the cells, of which some may be empty."""
    words, width = len(_filled(comment)), len(_filled(cells))
    return words == width or (words > width and len(comment) == len(cells))


def _header_over(above: list[Row], cells: list[str], known: Sequence[str]) -> Header | None:
    """The header among the rows of words `above` a row of values, if they hold one."""
    above, width = above[-_MOST_ROWS_ABOVE:], len(_filled(cells))
    while above and is_comment(above[-1][1]) and not _fits(above[-1][1], cells):
        above.pop()
    if not above:
        return None
    above = _with_index_name(above, len(cells))
    last, end = above[-1][1], len(above)
    if end > 1 and _holds_units(above[-2][1], last):
        return _header(above, end - 2, end)
    for place in reversed(range(end)):
        number, row = above[place]
        has_values = any(map(is_figure, row))
        if not _filled(row[1:]) or above[-1][0] - number != end - 1 - place:
            break
        is_setting = any(map(is_timestamp, _filled(row)[:2])) or (has_values and place < end - 1)
        if not is_setting and any(index < len(cells) for index in _times_in(row, known)):
            return _header(above, place, end)
        if has_values:
            break
    # pandas leaves the first cell empty, over an index without a name.
    is_wide = len(_filled(last)) > 1 or (len(last) == len(cells) and not last[0].strip())
    if is_wide and not any(map(is_figure, last)):
        return _header(above, end - 1, end)
    # The first rows of values may be at fault. Reading them will say how.
    if width > 1 and all(map(is_value, _filled(cells)[:2])):
        for place in reversed(range(end)):
            row = above[place][1]
            if len(_filled(row)) >= width and not any(map(is_figure, row)):
                return _header(above, place, place + 1)
    return None


def _merit(header: Header, known: Sequence[str]) -> tuple[bool, bool, bool]:
    """A table has rows that start with values, and not with labels, and a name for its time."""
    times = _times_in(header.rows[0], known) if header.rows else []
    timed = [r for r in header.body if any(i < len(r) and is_value(r[i]) for i in times)]
    is_plain = sum(is_value(_filled(row)[0]) for row in header.body) >= 2
    return is_plain and len(timed) >= 2, is_plain, len(timed) >= 2


def _with_labelled_units(header: Header, sample: Sequence[Row]) -> Header:
    """Among the settings, a row such as `Y_Unit_Label,Volts,g` says something of each column."""
    for number, cells in sample:
        if number < header.end and "unit" in cells[0].lower() and cells not in header.rows:
            header.headings = [
                replace(h, remarks=(*h.remarks, *filter(is_unit, cells[h.index : h.index + 1])))
                for h in header.headings
            ]
    return header


def find_header(sample: Sequence[Row], known: Sequence[str]) -> Header:
    """Settings above a table can look like a table themselves, so all such blocks are weighed."""
    found: list[Header] = []
    above: list[Row] = []
    for place, (number, cells) in enumerate(sample):
        if not place and len(cells) > 1 and cells == ["", *map(str, range(len(cells) - 1))]:
            found.append(_header([(number, cells)], 0, 1))  # As pandas numbers its columns.
        elif not _is_data(cells):
            above.append((number, cells))
        elif (header := _header_over(above, cells, known)) or len(_filled(cells)) > 1:
            if header and found and header.rows[0] in found[-1].rows:
                header = None
            elif header and found and is_comment(header.rows[0]):
                header = header if _times_in(header.rows[0], known) else None
            if header or not found:
                found.append(header or Header(numbered(len(cells)), [], number - 1))
            found[-1].body.append(cells)
            above = []
    if not found:
        raise InputError(
            "has no row of names with values under it. Start it with a row such as time,u."
        )
    best = max(found, key=lambda header: _merit(header, known))
    if not any(_merit(best, known)):
        best = max(found, key=lambda header: (bool(header.rows), len(header.body)))
    # Values that are as wide as the table are a part of it that must not be passed over.
    first, widths = found[0], {len(row) for row in best.body}
    is_part = not first.rows and _merit(first, known)[1] and len(first.body[-1]) in widths
    if is_part and all(map(is_value, _filled(first.body[-1]))):
        return first
    return _with_labelled_units(best, sample)


def find_names(sample: Sequence[Row]) -> Header:
    """In a table that may hold only words, the names are the first row of its full width."""
    rows = [row for row in sample if not is_comment(row[1])]
    if len(rows) < 2:
        raise InputError("has no cases. Put names in its first row, and a case in each row after.")
    width = statistics.median_low(len(_filled(cells)) for _, cells in rows[len(rows) // 2 :])
    wordy = [
        place
        for place, (_, cells) in enumerate(rows[:-1])
        if len(_filled(cells)) >= min(width, 2) and not any(map(is_figure, cells))
    ]
    first_figures = next((n for n, row in enumerate(rows) if _holds_case(row[1], width)), 0)
    wordy = [place for place in wordy if place < first_figures] or wordy
    wide = [place for place in wordy if len(_filled(rows[place][1])) >= width]
    # Titles of the same width are set off by an empty row.
    set_off = (p for p in wide if p and rows[p][0] > rows[p - 1][0] + 1 and p + 1 == first_figures)
    place = next(set_off, next(iter(wide or wordy), 0))
    if any(is_figure(_filled(cells)[0]) and len(cells) >= width for _, cells in rows[:place]):
        place = 0  # Cases stand above it, so it is no header.
    has_units = place + 2 < len(rows) and _are_units(rows[place + 1][1], rows[place + 2][1])
    names = rows[place][1]
    units = [*(rows[place + 1][1] if has_units else ()), *[""] * len(names)]
    headings = [
        Heading(index, name.strip(), name.strip(), unbracketed(clean(units[index])) or None)
        for index, name in enumerate(names)
    ]
    return Header(headings, [names], rows[place + has_units][0])


def _are_units(cells: list[str], case: list[str]) -> bool:
    """Each is a dash or in brackets, or a unit above a number."""
    pairs = zip(map(clean, cells), [*case, *[""] * len(cells)], strict=False)
    return all(
        cell in NO_UNIT or BRACKETED.fullmatch(cell) or (is_unit(cell) and is_figure(below))
        for cell, below in pairs
    ) and any(map(is_figure, case))


def _holds_case(cells: list[str], width: int) -> bool:
    return len(_filled(cells)) >= width and any(map(is_figure, cells))
