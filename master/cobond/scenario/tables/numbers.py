"""A column of text as numbers, whichever decimal mark it uses."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from cobond.messages import shown

_BOOLEANS = {
    **dict.fromkeys(("true", "yes", "on", "wahr", "vrai"), "1"),
    **dict.fromkeys(("false", "no", "off", "falsch", "faux"), "0"),
}
_NUMBER = re.compile(r"([-+]?[.,]?\d(?:[\d.,]|[ '’](?=\d{3}(?!\d)))*(?:[eEdD][-+]?\d+)?) ?(.*)")
_UNIT = re.compile(r"[%°]\w?|[^\W\d][^\s\d,;]{0,12}")
_NOT_FINITE = re.compile(r"\s*[-+]?(nan|inf)\s*", re.IGNORECASE)
ASCII_FORMS = str.maketrans(
    {"−": "-", "–": "-", "\xa0": " ", "\u202f": " ", "\u2009": " ", "\u200b": ""}
    | {chr(code + 0xFEE0): chr(code) for code in range(0x21, 0x7F)}  # Full-width characters.
)
_OTHER = {".": ",", ",": "."}


def _spelling(mark: str) -> re.Pattern[str]:
    whole = rf"\d*|[1-9]\d{{0,2}}(?:[{_OTHER[mark]} '’]\d{{3}})+"
    return re.compile(rf"[-+]?(?:{whole})(?:[{mark}]\d*)?(?:[eEdD][-+]?\d+)?")


_SPELLINGS = {mark: _spelling(mark) for mark in ".,"}
_PLAIN = {
    mark: str.maketrans({**dict.fromkeys(f"{_OTHER[mark]} '’"), mark: ".", "d": "e", "D": "e"})
    for mark in ".,"
}


class BadCell(Exception):
    """The cell at `index` of a column cannot be read."""

    def __init__(self, index: int, fault: str) -> None:
        super().__init__(fault)
        self.index = index


class AmbiguousCell(BadCell):
    """It can be read in two ways, and a key of the table must say which."""


def _split(cell: str) -> tuple[str, str] | None:
    """A cell's number, and the unit that follows it."""
    cell = cell.translate(ASCII_FORMS).strip().removeprefix("'")
    found = _NUMBER.fullmatch(_BOOLEANS.get(cell.lower(), cell)) if len(cell) < 400 else None
    if found is None or (found[2] and not _UNIT.fullmatch(found[2])):
        return None
    return found[1], found[2]


def is_number(cell: str) -> bool:
    parts = _split(cell)
    return parts is not None and any(rule.fullmatch(parts[0]) for rule in _SPELLINGS.values())


def _proofs(numbers: Iterable[str]) -> dict[str, int]:
    """For each decimal mark, the first number that can only be read with it."""
    proofs: dict[str, int] = {}
    for index, number in enumerate(numbers):
        fits = [mark for mark, rule in _SPELLINGS.items() if rule.fullmatch(number)]
        if len(fits) == 1:
            proofs.setdefault(fits[0], index)
    return proofs


def proven_mark(cells: Iterable[str]) -> str | None:
    """The decimal mark that these cells leave no doubt of."""
    proofs = _proofs(parts[0] for parts in map(_split, cells) if parts)
    return next(iter(proofs)) if len(proofs) == 1 else None


def _plain_floats(cells: Sequence[str], mark: str) -> NDArray[np.float64] | None:
    """The common case, at the speed of C."""
    if re.search(rf"[^-+{mark}\deE \t]", "".join(cells)):
        return None
    pointed = cells if mark == "." else (cell.replace(",", ".") for cell in cells)
    try:
        values = np.fromiter(map(float, pointed), float, len(cells))
    except ValueError:
        return None
    return values if np.isfinite(values).all() else None


def _mark(numbers: list[str], likely: str | None, may_be_point: bool) -> str:
    proofs = _proofs(numbers)
    if len(proofs) == 2:
        first, second = sorted(proofs.values())
        fault = f"{shown(numbers[second])} and {shown(numbers[first])} differ in their decimal mark"
        raise BadCell(second, f"{fault}. Use one throughout.")
    if mark := next(iter(proofs), likely):
        return mark
    for index, number in enumerate(numbers):
        if "," in number or ("." in number and not may_be_point):
            raise AmbiguousCell(
                index,
                f"{shown(number)} is ambiguous: its mark may separate decimals or thousands. "
                'Add decimal = "." or decimal = ",".',
            )
    return "."


def read_numbers(
    cells: Sequence[str],
    *,
    given: str | None,
    likely: str | None,
    may_be_point: bool,
    finite: bool = True,
) -> tuple[NDArray[np.float64], str, str]:
    """The values, their decimal mark, and the unit that every cell carries, if any.

    The mark is the one `given`, else that which the column proves, else the `likely` one of the
    other columns. Failing all, `may_be_point` allows a decimal point to be assumed. Without
    `finite`, nan and inf are numbers too.
    """
    expected = given or likely or ("." if may_be_point else None)
    if expected and (plain := _plain_floats(cells, expected)) is not None:
        return plain, expected, ""
    if not finite and (odd := {n: c for n, c in enumerate(cells) if _NOT_FINITE.fullmatch(c)}):
        rest = ["0" if index in odd else cell for index, cell in enumerate(cells)]
        found = read_numbers(rest, given=given, likely=likely, may_be_point=may_be_point)
        found[0][list(odd)] = list(map(float, odd.values()))
        return found
    numbers: list[str] = []
    unit = None
    for index, cell in enumerate(cells):
        if not cell.strip():
            raise BadCell(index, "the cell is empty. Fill it in, or delete the row.")
        parts = _split(cell)
        if parts is None:
            raise BadCell(
                index, f"{shown(cell.strip())} is not a number. Correct or delete the row."
            )
        if unit is not None and parts[1] != unit:
            raise BadCell(index, f"{shown(cell.strip())} differs in unit from the cells above.")
        numbers.append(parts[0])
        unit = parts[1]
    mark = given or _mark(numbers, likely, may_be_point)
    values = np.empty(len(numbers))
    for index, number in enumerate(numbers):
        if not _SPELLINGS[mark].fullmatch(number):
            raise BadCell(index, f"{shown(number)} is not a number with the decimal mark {mark!r}.")
        values[index] = float(number.translate(_PLAIN[mark]))
        if not np.isfinite(values[index]):
            raise BadCell(index, f"{shown(number)} is too large.")
    return values, mark, unit or ""
