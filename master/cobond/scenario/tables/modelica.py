"""Modelica's text tables: `#1`, and then matrices, each after a line like `double tab1(3,2)`."""

from __future__ import annotations

import dataclasses
import re

from cobond.errors import InputError
from cobond.scenario.tables.contents import ColumnContents, Contents
from cobond.scenario.tables.header import Heading, heading_of, may_be_time, numbered
from cobond.scenario.tables.limits import check_rows, chosen_sheet

_DECLARATION = re.compile(
    r"^[ \t]*(?:double|float|int|char)[ \t]+([^\s(]+)[ \t]*"
    r"\([ \t]*(\d{1,12})[ \t,]+(\d{1,12})[ \t]*\)",
    re.MULTILINE,
)
_NUMBERED_COMMENT = re.compile(r"(?:c|col\.?|column) ?(\d+)\b(.*)", re.IGNORECASE)


def _headings(comments: list[str], width: int) -> list[Heading]:
    """The format has no names, but comments often give them, or describe numbered columns."""
    for comment in reversed(comments):
        for names in (
            re.split(r"[,;|\t]+", comment),
            re.findall(r"\S+(?: [\[(][^\])]*[\])])?", comment),
        ):
            headings = [heading_of(index, name) for index, name in enumerate(names)]
            if len(names) == width and (may_be_time(names[0]) or headings[0].name == "t"):
                return headings
    said = {int(m[1]) - 1: m[2] for m in map(_NUMBERED_COMMENT.match, comments) if m}
    # With a single column of values, whatever is said of units is said of that.
    rest = tuple(comments) if width == 2 and not said else ()
    return [
        dataclasses.replace(h, remarks=(said[h.index],) if h.index in said else rest)
        for h in numbered(width)
    ]


def read_modelica(text: str, sheet: str | None) -> Contents:
    declarations = list(_DECLARATION.finditer(text))
    places = {found[1]: place for place, found in reversed(list(enumerate(declarations)))}
    if "Aclass" in places:
        raise InputError("is a Dymola result in its text form. Save it as .mat or CSV.")
    place = places[name := chosen_sheet(sorted(places), sheet)]
    declared = declarations[place]
    height, width = int(declared[2]), int(declared[3])
    check_rows(height)
    end = declarations[place + 1].start() if place + 1 < len(declarations) else len(text)
    comments = [] if place else re.findall(r"#+[ \t]*(.*)", text[2 : declared.start()])
    cells: list[str] = []
    row_numbers: list[int] = []
    first_line = text.count("\n", 0, declared.end()) + 1
    for number, line in enumerate(text[declared.end() : end].split("\n"), first_line):
        values, _, comment = line.partition("#")
        if comment and not cells:
            comments.append(comment.strip("# \t"))
        # A row may go on over several lines.
        cells += values.replace(",", " ").replace(";", " ").split()
        row_numbers += [number] * (-(-len(cells) // max(width, 1)) - len(row_numbers))
    if len(cells) != height * width or not cells:
        raise InputError(
            f"row {first_line}: {name} is declared with {height} rows of {width} numbers, but "
            f"{len(cells)} numbers follow. Correct the size, or the rows."
        )
    headings = _headings(comments, width)
    contents = ColumnContents(
        f"Modelica table {name}", headings, row_numbers, lambda index: cells[index::width]
    )
    contents.time, contents.has_events = headings[0], True
    return contents
