"""A column's heading, and which column is meant."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from cobond.errors import InputError, TableKeyNeeded
from cobond.messages import listed, suggest
from cobond.scenario.tables.numbers import ASCII_FORMS
from cobond.scenario.tables.timestamps import has_date, is_timestamp

TIME_UNITS = {
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds", "sek"), "s"),
    **dict.fromkeys(("ms", "msec", "millis", "milliseconds"), "ms"),
    **dict.fromkeys(("us", "µs", "μs", "usec", "micros", "microseconds"), "us"),
    **dict.fromkeys(("min", "mins", "minute", "minutes"), "min"),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), "hour"),
    **dict.fromkeys(("d", "day", "days"), "day"),
    **dict.fromkeys(("ns", "nsec", "nanoseconds"), "ns"),
}
_TIME_NAMES = {"t", "time", "timestamp", "datetime", "elapsed", "elapsedtime"}
_TIME_NAMES |= {"zeit", "temps", "tempo", "tiempo", "tid", "tijd"}
_TIME_WORD = re.compile(
    r"time|zeit|elapsed|^dat(e|um)$|stamp|(?-i:Sec(ond)?s)$|^tout$", re.IGNORECASE
)
NO_UNIT = ("", "-", "–", "—")
BRACKETED = re.compile(r"\[([^\[\]]*)\]|\((.*)\)")
MARKED_UNIT = re.compile(
    r"[\[({<]([^\[\](){}<>]*[^\d, \[\](){}<>][^\[\](){}<>]*)[\])}>]|([°º] ?[CF]\b|[℃℉%]|°$)"
)
"""What stands in brackets anywhere in a heading, unless it is an index; or a unit's own sign."""
_WITH_UNIT = re.compile(r"(.+?)(?: ?/? ?\[([^\[\]]*)\]| ?\((.*)\)| / (.+)| in (\S+))")


@dataclass(frozen=True)
class Heading:
    index: int
    text: str
    name: str
    unit: str | None
    remarks: tuple[str, ...] = ()
    """What else the file says of the column, in which a unit may hide."""

    @property
    def label(self) -> str:
        return self.name or str(self.index + 1)


def folded(name: str) -> str:
    return re.sub(r"[\s_-]", "", name).casefold()


def clean(cell: str) -> str:
    return " ".join(cell.translate(ASCII_FORMS).split()).strip("'\"")[:300]


def unbracketed(cell: str) -> str:
    found = BRACKETED.fullmatch(cell)
    return (found[1] or found[2] or "").strip() if found else cell


def heading_of(index: int, cell: str, below: str = "", remarks: Sequence[str] = ()) -> Heading:
    """`below` is its cell in a row of units."""
    text = clean(cell.lstrip("#") if index == 0 else cell)
    name, unit = text, ""
    found, parts = _WITH_UNIT.fullmatch(text), re.fullmatch(r"(.+)[_ /](\w+)", text)
    # x[1] and der(x) are names.
    if found and not re.fullmatch(r"[\d, ]+", found[2] or "") and not found[1].endswith("der"):
        name, unit = found[1], next(filter(None, found.groups()[1:]), "").strip()
    elif parts and folded(parts[1]) in _TIME_NAMES and parts[2].lower() in TIME_UNITS:
        name, unit = parts[1], parts[2]
    below = unbracketed(clean(below))
    if below not in NO_UNIT and unit not in (*NO_UNIT, below):
        name = text
    unit = unit if below in NO_UNIT else below
    return Heading(index, text, name.strip(), None if unit in NO_UNIT else unit, tuple(remarks))


def numbered(count: int) -> list[Heading]:
    """Headings for columns that have no names."""
    return [Heading(index, str(index + 1), str(index + 1), None) for index in range(count)]


def is_time_name(name: str) -> bool:
    # T is a temperature.
    return folded(name) in _TIME_NAMES and name != "T"


def may_be_time(name: str) -> bool:
    """As `sim_time_ms` or `Seconds` may, if nothing else is."""
    return bool(_TIME_WORD.search(name)) or (len(name) > 1 and name.lower() in TIME_UNITS)


def matching(headings: Sequence[Heading], name: str) -> list[Heading]:
    """The columns of this name: those spelt exactly so, else in any letter case and spacing."""
    exact = [h for h in headings if name.strip() in (h.text, h.name)]
    wanted = folded(clean(name))
    return exact or [h for h in headings if wanted in (folded(h.text), folded(h.name))]


def named(headings: Sequence[Heading], name: str | int) -> Heading:
    """A column by its name, or by its number from 1."""
    found = matching(headings, name) if isinstance(name, str) else []
    name = str(name)
    found = found or [
        h
        for h in headings
        if folded(name) in (str(h.index + 1), folded(MARKED_UNIT.sub("", h.text)).rstrip(","))
    ]
    if len(found) > 1:
        places = listed(str(heading.index + 1) for heading in found)
        raise InputError(f"columns {places} are all called {name}. Rename one, or give its number.")
    if not found:
        known = [heading.name for heading in headings if heading.name]
        raise InputError(f"has no column {name}. {suggest(name, known)}")
    return found[0]


def time_column(headings: Sequence[Heading], first_cell: Callable[[Heading], str]) -> Heading:
    filled = [h for h in headings if first_cell(h)]
    stamped = [h for h in filled if is_timestamp(first_cell(h))]
    clocks = [h for h in stamped if not has_date(first_cell(h))]
    for found in (
        [h for h in headings if is_time_name(h.name)],
        [h for h in headings if (h.unit or "").lower() in TIME_UNITS],
        clocks if (len(stamped), len(clocks)) == (2, 1) else stamped,
        [h for h in headings[:1] if h.name == "T"],
        [h for h in filled[:1] if may_be_time(h.name)],
        [h for h in filled[1:2] if may_be_time(h.name) and not filled[0].name],
    ):
        if len(found) > 1:
            raise TableKeyNeeded(
                f"{listed(h.text or h.label for h in found)} could each be the time. "
                f'Choose one, as in time = "{found[0].text or found[0].label}".'
            )
        if found:
            return found[0]
    known = listed(heading.name for heading in headings if heading.name)
    raise TableKeyNeeded(
        f'has no column of times among {known}. Name it with time = "...", or give its number.'
    )
