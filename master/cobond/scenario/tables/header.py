"""Where a table's names and units stand, and which column is meant."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

from cobond.errors import InputError, TableKeyNeeded
from cobond.messages import listed, suggest
from cobond.scenario.tables.grid import Row, is_comment, is_value
from cobond.scenario.tables.numbers import ASCII_FORMS
from cobond.scenario.tables.timestamps import is_timestamp

TIME_UNITS = {
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds", "sek"), "s"),
    **dict.fromkeys(("ms", "msec", "millis", "milliseconds"), "ms"),
    **dict.fromkeys(("us", "µs", "μs"), "us"),
    **dict.fromkeys(("min", "mins", "minute", "minutes"), "min"),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), "hour"),
    **dict.fromkeys(("d", "day", "days"), "day"),
    "ns": "ns",
}
_TIME_NAMES = {"t", "time", "timestamp", "datetime", "elapsed", "elapsedtime"}
_TIME_NAMES |= {"zeit", "temps", "tempo", "tiempo", "tid", "tijd"}
_NO_UNIT = ("", "-", "–", "—")
_BRACKETED = re.compile(r"\[([^\[\]]*)\]|\((.*)\)")
_WITH_UNIT = re.compile(r"(.+?)(?: ?/? ?\[([^\[\]]*)\]| ?\((.*)\)| / (.+)| in (\S+))")


@dataclass(frozen=True)
class Heading:
    index: int
    text: str
    name: str
    unit: str | None


def _folded(name: str) -> str:
    return re.sub(r"[\s_-]", "", name).casefold()


def _clean(cell: str) -> str:
    return " ".join(cell.translate(ASCII_FORMS).split()).strip("'\"")[:300]


def _unbracketed(cell: str) -> str:
    found = _BRACKETED.fullmatch(cell)
    return (found[1] or found[2] or "").strip() if found else cell


def _heading(index: int, cell: str, below: str) -> Heading:
    text = _clean(cell.lstrip("#") if index == 0 else cell)
    name, unit = text, ""
    found, parts = _WITH_UNIT.fullmatch(text), re.fullmatch(r"(.+)[_ /](\w+)", text)
    # x[1] and der(x) are names.
    if found and not re.fullmatch(r"[\d, ]+", found[2] or "") and not found[1].endswith("der"):
        name, unit = found[1], next(filter(None, found.groups()[1:]), "").strip()
    elif parts and _folded(parts[1]) in _TIME_NAMES and parts[2].lower() in TIME_UNITS:
        name, unit = parts[1], parts[2]
    below = _unbracketed(_clean(below))
    if below not in _NO_UNIT and unit not in (*_NO_UNIT, below):
        name = text
    unit = unit if below in _NO_UNIT else below
    return Heading(index, text, name.strip(), None if unit in _NO_UNIT else unit)


def _holds_units(names: list[str], cells: list[str]) -> bool:
    cleaned = [_clean(cell) for cell in cells]
    if sum(map(bool, names)) < 2:
        return False
    if all(_BRACKETED.fullmatch(cell) for cell in cleaned if cell):
        return True
    for index, (name, cell) in enumerate(zip(names, cleaned, strict=False)):
        is_time = _folded(name) in _TIME_NAMES
        if (index == 0 or is_time) and _unbracketed(cell).lower().lstrip("# ") in TIME_UNITS:
            return True
        if is_time and (cell in _NO_UNIT or ":" in cell or "yy" in cell.lower()):
            return True
    return False


def _is_data(cells: list[str]) -> bool:
    filled = [cell for cell in cells if cell.strip()]
    return not is_comment(cells) and (is_value(filled[0]) or sum(map(is_value, filled)) >= 2)


def _width(cells: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def find_header(sample: Sequence[Row]) -> tuple[tuple[Heading, ...], int]:
    """The names and units that values follow, past any titles, and the number of their last row."""
    for place, (number, cells) in enumerate(sample):
        if not _is_data(cells):
            continue
        above = [row for row in sample[max(place - 20, 0) : place] if not _is_data(row[1])]
        while above and is_comment(above[-1][1]) and _width(above[-1][1]) != _width(cells):
            above.pop()
        if len(above) > 1 and _holds_units(above[-2][1], above[-1][1]):
            names, units = above[-2][1], above[-1][1]
        elif above and _width(above[-1][1]) > 1 and not any(map(is_value, above[-1][1])):
            names, units = above[-1][1], []
        elif _width(cells) > 1 and all(is_value(cell) for cell in cells if cell.strip()):
            # The first rows of values may be at fault. Reading them will say how.
            while above and (
                _width(above[-1][1]) < _width(cells) or any(map(is_value, above[-1][1]))
            ):
                above.pop()
            if above:
                found = (_heading(index, cell, "") for index, cell in enumerate(above[-1][1]))
                return tuple(found), above[-1][0]
            raise InputError(
                f"row {number}: values come before any names. Add a row such as time,u."
            )
        else:
            continue
        units = [*units, *[""] * len(names)]
        headings = (_heading(index, cell, units[index]) for index, cell in enumerate(names))
        return tuple(headings), above[-1][0]
    raise InputError(
        "has no row of names with values under it. Start it with a row such as time,u."
    )


def matching(headings: Sequence[Heading], name: str) -> list[Heading]:
    """The columns of this name: those spelt exactly so, else in any letter case and spacing."""
    exact = [h for h in headings if name.strip() in (h.text, h.name)]
    return exact or [h for h in headings if _folded(name) in (_folded(h.text), _folded(h.name))]


def named(headings: Sequence[Heading], name: str) -> Heading:
    found = matching(headings, name)
    if len(found) > 1:
        places = listed(str(heading.index + 1) for heading in found)
        raise InputError(f"columns {places} are all called {name}. Rename one.")
    if not found:
        known = [heading.name for heading in headings if heading.name]
        raise InputError(f"has no column {name}. {suggest(name, known)}")
    return found[0]


def time_column(headings: Sequence[Heading], first_row: list[str]) -> Heading:
    timed = [h for h in headings if (h.unit or "").lower() in TIME_UNITS]
    stamped = [h for h in headings if h.index < len(first_row) and is_timestamp(first_row[h.index])]
    called = [h for h in headings if _folded(h.name) in _TIME_NAMES]
    # T is a temperature, unless nothing else can be the time and it comes first.
    surely = [h for h in called if h.name != "T"]
    for found in (surely, timed, stamped, [h for h in called if h.index == 0]):
        if len(found) > 1:
            raise TableKeyNeeded(
                f"{listed(h.text for h in found)} could each be the time. "
                f'Choose one, as in time = "{found[0].name}".'
            )
        if found:
            return found[0]
    known = listed(heading.name for heading in headings if heading.name)
    raise TableKeyNeeded(f'has no column of times among {known}. Name it with time = "...".')
