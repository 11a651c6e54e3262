"""A column of dates or clock times, as seconds after its first."""

from __future__ import annotations

import functools
import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from cobond.messages import shown
from cobond.scenario.tables.numbers import AmbiguousCell, BadCell

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = (
    r"\d{4}([-/.])\d\d?\2\d\d?|\d\d?([-/.])\d\d?\3(?:\d{4}|\d\d)|\d{8}(?=[T_ ]\d\d?:)"
    rf"|\d\d?\.?[-/ ]{_MONTH}[-/ ,]+(?:\d{{4}}|\d\d)|{_MONTH} \d\d?,? \d{{4}}"
    rf"|\d{{4}}[-/ ]{_MONTH}[-/ ]\d\d?"
)
# Hours may pass 24 and follow a count of days, so a clock is read as a duration and not as a date.
_STAMP = re.compile(
    rf"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?(?P<date>{_DATE})?"
    r"(?:(?:^|[T_ ,]+|(?<=\d)-|^(?P<days>-?\d{1,6}) days?,? \+?)"
    r"(?P<first>\d{1,4}):(?P<second>[0-5]\d)"
    r"(?::(?P<third>[0-5]\d))?(?P<fraction>[.,]\d{1,12}|:\d{3})? ?(?P<half>[ap]m)?"
    r" ?(?P<place>z|utc|gmt|(?-i:[A-Z]{2,3}T))? ?(?P<zone>[-+]\d\d:?\d\d|[-+]\d\d)?)?"
    r"|(?P<whole_days>-?\d{1,6}) days?",
    re.IGNORECASE,
)
_ORDERS = ("day-first", "month-first", "year-first")
_YEAR = 365
_LEAST_CLOCK_ROWS = 20
_MOST_GAP_AT_MIDNIGHT = 4 * 3600
"""A clock that falls by nearly a day has passed midnight. Any other fall is a fault."""


def _match(cell: str) -> re.Match[str] | None:
    text = " ".join(cell.split()).strip("'")
    return _STAMP.fullmatch(text) if 0 < len(text) < 80 else None


def is_timestamp(cell: str) -> bool:
    found = _match(cell)
    return found is not None and not found["whole_days"]


def has_date(cell: str) -> bool:
    found = _match(cell)
    return bool(found and found["date"])


def is_packed_clock(numbers: NDArray[np.float64]) -> bool:
    """Whether evenly spaced times are written as hhmmss, so that each minute skips 40."""
    if len(numbers) < _LEAST_CLOCK_ROWS or (numbers % 100 >= 60).any() or numbers.max() >= 240000:
        return False
    gaps, is_new_minute = np.diff(numbers), np.diff(numbers // 100) != 0
    if is_new_minute.all() or not is_new_minute.any():
        return False
    return bool(abs(np.median(gaps[is_new_minute]) - np.median(gaps[~is_new_minute]) - 40) <= 1)


@functools.lru_cache(maxsize=16)
def date_part(cell: str) -> str:
    """A workbook's date comes with the clock at midnight."""
    return re.sub(r"[ T]0?0:00(:00)?$", "", cell.strip())


def _day(text: str, order: str) -> int:
    """Raises ValueError if there is no such day in this order."""
    from dateutil import parser

    parts = re.findall(r"\d+|[a-z]+", text.lower())
    if len(parts[0]) >= 4 and parts[0].isdigit():
        order = "year-first"
    elif parts[0].isalpha():
        order = "month-first"
    elif order == "month-first" and (parts[1].isalpha() or "." in text):
        order = "day-first"
    elif order == "year-first" and len(parts[2]) == 4:
        raise ValueError(text)
    day = parser.parse(
        "/".join(parts), dayfirst=order == "day-first", yearfirst=order == "year-first"
    )
    # dateutil tries the other orders where this one fails, but a column has only one.
    if len(parts) == 3 and day.day != int(parts[_ORDERS.index(order)]):
        raise ValueError(text)
    return int(day.toordinal())


def _days(texts: list[str], order: str | None) -> NDArray[np.int64]:
    """Days after the first. The order of day, month and year matters only where it changes them."""
    readings: dict[str, NDArray[np.int64]] = {}
    faults = []
    for each in (order,) if order else _ORDERS:
        known: dict[str, int] = {}
        try:
            for text in dict.fromkeys(texts):
                known[text] = _day(text, each)
        except (ValueError, OverflowError):
            faults.append(BadCell(texts.index(text), f"there is no date {text}. Correct it."))
        else:
            readings[each] = np.array([known[text] for text in texts]) - known[texts[0]]
    if not readings:
        raise max(faults, key=lambda fault: fault.index)
    if len(readings) > 1 and "year-first" in readings:
        usual, rival = next(iter(readings.values())), np.diff(readings["year-first"])
        # As 30.01.24 and 31.01.24 would be a year apart, and 24-01-30 and 24-01-31 the other way.
        is_strained = np.abs(np.diff(usual)).max() >= _YEAR
        if rival.min() < 0 or (not is_strained and (rival.max() >= _YEAR or "." in texts[0])):
            del readings["year-first"]
    elif not order and "year-first" in readings and max(f.index for f in faults):
        raise max(faults, key=lambda fault: fault.index)  # More likely a slip, as 31.02.24 is.
    first = next(iter(readings))
    for other, days in readings.items():
        if len(differing := np.flatnonzero(days != readings[first])):
            raise AmbiguousCell(
                int(differing[0]),
                f"{texts[differing[0]]} may have its {first[:-6]} or its {other[:-6]} first. "
                f'Add dates = "{first}" or dates = "{other}".',
            )
    return readings[first]


def _clock(found: re.Match[str], index: int, unit: str | None) -> int:
    """Whole seconds since midnight, in UTC where there is a zone."""
    days = 86400 * int(found["days"] or found["whole_days"] or 0)
    if found["first"] is None:
        return days
    first, second = int(found["first"]), int(found["second"])
    if found["third"] is None and not (found["date"] or found["half"] or found["days"]):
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
    return days + 3600 * first + 60 * second + int(found["third"] or 0) - east


def _midnights(clocks: NDArray[np.int64]) -> NDArray[np.int64]:
    """How many lie before each of the clock times, which have no dates."""
    is_new_day = np.diff(clocks, prepend=clocks[0]) < _MOST_GAP_AT_MIDNIGHT - 86400
    return np.cumsum(is_new_day & (clocks.max() < 86400), dtype=np.int64)


def _zone_kind(found: re.Match[str]) -> str:
    """Times can be subtracted if all have offsets, or none has, or all name the same zone."""
    place = (found["place"] or "").upper()
    return "UTC" if found["zone"] or place in ("Z", "GMT") else place


def read_timestamps(
    cells: Sequence[str], order: str | None, unit: str | None
) -> NDArray[np.float64]:
    dates, whole, fractions = [], [], []
    kind = None
    for index, cell in enumerate(cells):
        if not cell.strip():
            raise BadCell(index, "the cell is empty. Fill it in, or delete the row.")
        found = _match(cell)
        own = found and (bool(found["date"]), _zone_kind(found))
        if found is None or own != (kind := kind or own):
            raise BadCell(index, f"{shown(cell.strip())} is not a time like the first. Correct it.")
        dates.append(found["date"])
        whole.append(_clock(found, index, unit))
        fractions.append(float(f"0.{(found['fraction'] or '')[1:]}"))
    days = _days(dates, order) if dates[0] else _midnights(np.array(whole))
    elapsed = 86400 * days + np.array(whole) - whole[0] + (np.array(fractions) - fractions[0])
    return np.asarray(np.round(elapsed, 9), dtype=np.float64)
