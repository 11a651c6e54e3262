"""Which of the variables that constraints tie together can serve as states."""

from __future__ import annotations

import math
import random
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from cobond_fmus.graphs import connected
from cobond_fmus.language.model import Expr, Symbol
from cobond_fmus.language.symbolic.calculus import free_symbols, value_at

_CANCELLED = 1e-11

_Entry = tuple[float, ...]
"""A slope at three points. The second has other variables than the first, the third other
parameters too."""


@dataclass(frozen=True)
class Ambiguous:
    """Variables among which no one choice of states need be regular everywhere."""

    candidates: tuple[Symbol, ...]
    count: int
    """How many states they hold."""
    rows: tuple[int, ...]
    """The constraints that tie them."""
    followers: tuple[Symbol, ...]
    """Other variables that those constraints determine."""


class Dependent(Exception):
    """A constraint follows from the others, or contradicts them."""

    def __init__(self, rows: Collection[int]) -> None:
        self.rows = sorted(rows)


def select(
    slopes: Sequence[Mapping[Symbol, Expr]],
    reluctance: Mapping[Symbol, int],
    parameters: Collection[Symbol],
) -> tuple[set[Symbol], list[Ambiguous]]:
    """The variables that never are states, and the sets that must be chosen from at run time.

    This is Gaussian elimination of the constraints' Jacobian, on pivots that no variable changes.
    Variables of the lowest `reluctance` are given up first, and of those the last.
    """
    points = _points(free_symbols(s for row in slopes for s in row.values()), parameters)
    rows = {
        n: {x: tuple(value_at(slope, point) for point in points) for x, slope in row.items()}
        for n, row in enumerate(slopes)
    }
    place = {x: n for n, x in enumerate(reluctance)}
    sources = {n: {n} for n in rows}
    pivots: dict[int, Symbol] = {}

    def cost(x: Symbol, entry: _Entry) -> tuple[int, bool, int]:
        return reluctance[x], not math.isclose(entry[0], entry[2]), -place[x]

    def best_in(n: int) -> tuple[tuple[int, bool, int], int, Symbol] | None:
        steady = (x for x, e in rows[n].items() if e[0] and math.isclose(e[0], e[1]))
        return min(((cost(x, rows[n][x]), n, x) for x in steady), default=None)

    best = {n: found for n in rows if (found := best_in(n))}
    while best:
        _, n, x = min(best.values())
        row, pivots[n] = rows.pop(n), x
        del best[n]
        for other in [other for other in rows if x in rows[other]]:
            _eliminate(x, row, rows[other])
            sources[other] |= sources[n]
            best.pop(other, None)
            if found := best_in(other):
                best[other] = found
    dependent, ambiguous = set(pivots.values()), []
    if empty := [n for n, row in rows.items() if not row]:
        raise Dependent(sources[empty[0]])
    for candidates in connected(rows.values()):
        own = [n for n, row in rows.items() if next(iter(row)) in candidates]
        tying = sorted(set().union(*(sources[n] for n in own)))
        if len(candidates) < len(own):
            raise Dependent(tying)
        if len(candidates) == len(own):
            dependent.update(candidates)
            continue
        followers = tuple(pivots[n] for n in tying if n in pivots)
        ordered = tuple(sorted(candidates, key=place.__getitem__))
        ambiguous.append(Ambiguous(ordered, len(candidates) - len(own), tuple(tying), followers))
    return dependent, ambiguous


def _points(
    symbols: Collection[Symbol], parameters: Collection[Symbol]
) -> list[dict[Symbol, float]]:
    """At the second, variables are negative and switches off, so that both branches are seen."""
    draw = random.Random(0).uniform
    first = {s: draw(0.5, 1.0) for s in sorted(symbols, key=lambda s: s.name)}
    second = {s: value if s in parameters else -draw(0.5, 1.0) for s, value in first.items()}
    return [first, second, {s: draw(0.5, 1.0) for s in first}]


def _eliminate(x: Symbol, row: Mapping[Symbol, _Entry], other: dict[Symbol, _Entry]) -> None:
    ratios = [a / b if b else math.nan for a, b in zip(other.pop(x), row[x], strict=True)]
    for y, entry in row.items():
        if y != x:
            before = other.pop(y, (0.0, 0.0, 0.0))
            after = tuple(b - r * e for b, r, e in zip(before, ratios, entry, strict=True))
            cancelled = [abs(a) <= _CANCELLED * abs(b) for a, b in zip(after, before, strict=True)]
            if not (cancelled[0] and cancelled[2] and (cancelled[1] or math.isnan(after[1]))):
                other[y] = after
