"""A column of dates or clock times, as seconds after its first."""

from __future__ import annotations

import re
from collections.abc import Sequence
from datetime import date

import numpy as np
from numpy.typing import NDArray

from cobond.messages import shown
from cobond.scenario.tables.numbers import AmbiguousCell, BadCell

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = rf"(?:{'|'.join(_MONTHS)})[a-z]*\.?"
_DATE = (
    r"\d{4}([-/.])\d\d?\2\d\d?|\d\d?([-/.])\d\d?\3(?:\d{4}|\d\d)"
    rf"|\d\d?\.?[- ]{_MONTH}[- ,]+(?:\d{{4}}|\d\d)|{_MONTH} \d\d?,? \d{{4}}"
)
_STAMP = re.compile(
    rf"(?P<date>{_DATE})?(?:(?:^|[T_ ,]+)(?P<first>\d{{1,4}}):(?P<second>[0-5]\d)"
    r"(?::(?P<third>[0-5]\d))?(?P<fraction>[.,]\d{1,12})? ?(?P<half>[ap]m)?"
    r" ?(?:z|utc|gmt)?(?P<zone>[-+]\d\d:?\d\d|[-+]\d\d)?)?",
    re.IGNORECASE,
)


def _match(cell: str) -> re.Match[str] | None:
    text = " ".join(cell.split())
    return _STAMP.fullmatch(text) if 0 < len(text) < 80 else None


def is_timestamp(cell: str) -> bool:
    return _match(cell) is not None


def has_date(cell: str) -> bool:
    found = _match(cell)
    return bool(found and found["date"])


def _day(text: str, is_day_first: bool) -> int:
    parts = re.findall(r"\d+|[a-z]+", text.lower())
    if len(parts[0]) == 4 and parts[0].isdigit():
        year, month, day = parts
    elif parts[0].isalpha() or not (is_day_first or parts[1].isalpha() or "." in text):
        month, day, year = parts
    else:
        day, month, year = parts
    number = int(month) if month.isdigit() else _MONTHS.index(month[:3]) + 1
    return date(int(year) + (2000 if len(year) == 2 else 0), number, int(day)).toordinal()


def _days(texts: list[str], order: str | None) -> NDArray[np.int64]:
    """Days after the first. The order of day and month matters only where it changes them."""
    readings, faults = [], []
    for is_day_first in (order == "day-first",) if order else (True, False):
        known: dict[str, int] = {}
        for index, text in enumerate(texts):
            try:
                known[text] = known.get(text) or _day(text, is_day_first)
            except ValueError:
                faults.append(BadCell(index, f"there is no date {text}. Correct it."))
                break
        else:
            readings.append(np.array([known[text] - known[texts[0]] for text in texts]))
    if not readings:
        raise max(faults, key=lambda fault: fault.index)
    if len(differing := np.flatnonzero(readings[0] != readings[-1])):
        raise AmbiguousCell(
            int(differing[0]),
            f"{texts[differing[0]]} may have its day or its month first. "
            'Add dates = "day-first" or dates = "month-first".',
        )
    return readings[0]


def _clock(found: re.Match[str], index: int, unit: str | None) -> int:
    """Whole seconds since midnight, in UTC where there is a zone."""
    if found["first"] is None:
        return 0
    first, second = int(found["first"]), int(found["second"])
    if found["third"] is None and not (found["date"] or found["half"]):
        if found["fraction"] or unit in ("s", "mm:ss"):
            return 60 * first + second
        if unit not in ("min", "hh:mm"):
            raise AmbiguousCell(
                index,
                f"{found[0]} may be hours and minutes, or minutes and seconds. "
                'Add time_unit = "hh:mm" or time_unit = "mm:ss".',
            )
    if found["half"]:
        first = first % 12 + (12 if found["half"].lower() == "pm" else 0)
    zone = (found["zone"] or "+00").replace(":", "")
    east = int(f"{zone[0]}1") * (3600 * int(zone[1:3]) + 60 * int(zone[3:] or 0))
    return 3600 * first + 60 * second + int(found["third"] or 0) - east


def read_timestamps(
    cells: Sequence[str], order: str | None, unit: str | None
) -> NDArray[np.float64]:
    dates, whole, fractions = [], [], []
    kind = None
    for index, cell in enumerate(cells):
        if not cell.strip():
            raise BadCell(index, "the cell is empty. Fill it in, or delete the row.")
        found = _match(cell)
        own = found and (bool(found["date"]), bool(found["zone"]) or cell.strip()[-1] in "ZzCT")
        if found is None or own != (kind := kind or own):
            raise BadCell(index, f"{shown(cell.strip())} is not a time like the first. Correct it.")
        dates.append(found["date"])
        whole.append(_clock(found, index, unit))
        fractions.append(float((found["fraction"] or "0").replace(",", ".")))
    days = _days(dates, order) if dates[0] else 0
    elapsed = 86400 * days + np.array(whole) - whole[0] + (np.array(fractions) - fractions[0])
    return np.asarray(np.round(elapsed, 9), dtype=np.float64)
