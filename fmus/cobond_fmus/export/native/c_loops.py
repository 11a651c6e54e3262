"""A long function body as loops and short functions.

A compiler's time grows faster than a function's length, and straight-line code for thousands of
states overflows the processor's instruction cache. Large models repeat a few equations, so
statements that differ only in their numbers become one loop over a table of those numbers. Each
value is computed by the same operations as before.
"""

from __future__ import annotations

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from cobond_fmus.export.native.c_code import TEMPORARY, Line, is_sum

_SHORTEST_LOOP = 8
_LONGEST_STATEMENT = 400
"""In characters. A longer one takes in no further operand's code."""
_PART_LENGTH = 20_000
"""The characters of code in one function, without its tables."""

_OUTPUT = re.compile(r"out\[\d+\] = ")
_FLOAT = r"\d+(?:\.\d+(?:e[+-]\d+)?|e[+-]\d+)"
_NUMBER = re.compile(rf"((?<=\[)\d+(?=\])|\(-{_FLOAT}\)|\b{_FLOAT})")


def as_parts(lines: Sequence[Line], first_scratch: int) -> tuple[list[str], int]:
    """The bodies of functions that do the same if called in order, and how much scratch they need.

    Values pass between them in `v`, from `first_scratch` on.
    """
    uses = Counter(name for _, code in lines for name in TEMPORARY.findall(code))
    places: dict[str, str] = {}

    def placed(code: str) -> str:
        return TEMPORARY.sub(lambda found: places[found[0]], code)

    pieces: list[tuple[str, int]] = []
    for is_free, run in itertools.groupby(lines, _can_move):
        if not is_free:
            for name, code in run:
                if name:
                    places[name] = f"v[{first_scratch + len(places)}]"
                start = f"{name} = 0;\n    " if name else ""
                pieces.append((f"    {placed(start + code)}\n", len(code)))
            continue
        # Statements of one level do not read each other.
        levels: dict[str | None, int] = {}
        groups: dict[tuple[int, tuple[str, ...]], list[list[str]]] = defaultdict(list)
        for name, code in _merged(run, uses):
            level = levels[name] = 1 + max(
                (levels.get(read, 0) for read in TEMPORARY.findall(code)), default=0
            )
            if name:
                places[name] = f"v[{first_scratch + len(places)}]"
            split = _NUMBER.split(placed(f"{name} = {code};" if name else code))
            groups[level, tuple(split[::2])].append(split[1::2])
        for (_, shape), rows in sorted(groups.items(), key=lambda group: group[0][0]):
            pieces += _written(shape, rows)
    parts, length = [""], 0
    for text, size in pieces:
        if length > _PART_LENGTH:
            parts.append("")
            length = 0
        parts[-1] += text
        length += size
    return parts, len(places)


def _can_move(line: Line) -> bool:
    """Whether it only computes a value. Any other statement keeps its place among all."""
    return (line[0] is not None and not is_sum(line)) or bool(_OUTPUT.match(line[1]))


def _merged(lines: Iterable[Line], uses: Counter[str]) -> Iterable[Line]:
    """With each value that is used only once written where it is used."""
    kept: dict[str | int, Line] = {}

    def take(found: re.Match[str]) -> str:
        name = found[0]
        if uses[name] == 1 and name in kept and len(kept[name][1]) < _LONGEST_STATEMENT:
            return f"({kept.pop(name)[1]})"
        return name

    for n, (name, code) in enumerate(lines):
        merged = TEMPORARY.sub(take, code) if len(code) < _LONGEST_STATEMENT else code
        kept[name or n] = (name, merged)
    return kept.values()


def _written(shape: Sequence[str], rows: Sequence[Sequence[str]]) -> Iterator[tuple[str, int]]:
    """Code for a statement with each row of numbers in its gaps, and the length without tables."""

    def filled(numbers: Iterable[str]) -> str:
        return "".join(map("".join, itertools.zip_longest(shape, numbers, fillvalue="")))

    if len(rows) < _SHORTEST_LOOP:
        yield from ((f"    {code}\n", len(code)) for code in map(filled, rows))
        return
    tables: dict[tuple[str, tuple[str, ...]], str] = {}
    numbers = []
    for before, column in zip(shape, zip(*rows, strict=True), strict=False):
        if len(set(column)) == 1:
            numbers.append(column[0])
        else:
            kind = "int" if before.endswith("[") else "double"
            numbers.append(tables.setdefault((kind, column), f"c{len(tables)}") + "[n]")
    loop = f"        for (int n = 0; n < {len(rows)}; n++) {filled(numbers)}\n"
    declared = "".join(
        f"        static const {kind} {name}[] = {{{','.join(column)}}};\n"
        for (kind, column), name in tables.items()
    )
    yield f"    {{\n{declared}{loop}    }}\n", len(loop)
