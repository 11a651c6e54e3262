"""Names that stand for many elements of a long array, as `T[2…99]` and `der(T[1…99 by 2])` do.

A variable, a switch or a symbol with such a name is one for each of those elements. All the slices
in one expression have the same width, and the expression holds at each position along them.
"""

from __future__ import annotations

import functools
import math
import re
from typing import NamedTuple

from cobond_fmus.errors import ModelError

SHORTEST_LOOP = 20
"""Shorter arrays and slices are written out."""

_ELEMENTS = r"\[(\d+)(?:…(\d+)(?: by (-?\d+))?)?\]"
_IN_TEXT = re.compile(_ELEMENTS)
_NAME = re.compile(rf"(.*){_ELEMENTS}(\)?)")


class NoLoop(ModelError):
    """The equations cannot be solved as loops, so the arrays have to be written out."""


class Slice(NamedTuple):
    head: str
    elements: range
    """Their numbers, as in their names."""
    tail: str = ""

    @property
    def array(self) -> str:
        return self.head + self.tail

    @property
    def name(self) -> str:
        first, last, step = self.elements[0], self.elements[-1], self.elements.step
        rest = "" if first == last else f"…{last}" if step == 1 else f"…{last} by {step}"
        return f"{self.head}[{first}{rest}]{self.tail}"

    @property
    def positions(self) -> range:
        """Those of its elements in the whole array."""
        return range(self.elements.start - 1, self.elements.stop - 1, self.elements.step)

    def at(self, positions: range) -> Slice:
        return self._replace(elements=pick(self.elements, positions))


def whole(array: str, count: int) -> str:
    """The name for all the elements of an array. For a count of 1, that of a scalar."""
    return Slice(array, range(1, count + 1)).name if count > 1 else array


def _elements(first: str, last: str | None, step: str | None) -> range:
    stride = int(step or 1)
    return range(int(first), int(last or first) + (1 if stride > 0 else -1), stride)


@functools.lru_cache(maxsize=2**12)
def slice_of(name: str) -> Slice:
    """One element is a slice too. So is a scalar, as the only element of itself."""
    if not (found := name.endswith(("]", "])")) and _NAME.fullmatch(name)):
        return Slice(name, range(1))
    return Slice(found[1], _elements(found[2], found[3], found[4]), found[5])


def width(name: str) -> int:
    return len(slice_of(name).elements) if "…" in name else 1


def split_at_slices(text: str, count: int) -> list[str | range]:
    """The text in pieces, with the elements' numbers in place of each slice of this width."""
    pieces: list[str | range] = []
    done = 0
    for found in _IN_TEXT.finditer(text) if count > 1 else ():
        if len(elements := _elements(found[1], found[2], found[3])) == count:
            pieces += [text[done : found.start() + 1], elements]
            done = found.end() - 1
    return [*pieces, text[done:]]


def pick(numbers: range, positions: range) -> range:
    """The numbers at these positions."""
    first, step = numbers[positions[0]], numbers.step * positions.step
    return range(first, first + step * len(positions), step)


def positions_in(numbers: range, wanted: range) -> range:
    """The positions of those numbers that are among the wanted, in rising order."""
    if not wanted:
        return range(0)
    ends = [(end - numbers.start) / numbers.step for end in (wanted[0], wanted[-1])]
    between = range(max(math.ceil(min(ends)), 0), min(math.floor(max(ends)) + 1, len(numbers)))
    period = abs(wanted.step) // math.gcd(wanted.step, numbers.step)
    first = next((n for n in between[:period] if numbers[n] in wanted), between.stop)
    return range(first, between.stop, period)
