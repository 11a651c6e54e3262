"""Which ports to turn round, so that each bond has one port that gives its shared quantity."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from cobond.scenario.components.bonds import End

Turns: TypeAlias = frozenset[tuple[str, str]]
"""Ports as (member, port)."""


class Conflict(NamedTuple):
    bond: int
    """The one that no turning mends."""
    ends: list[tuple[int, End]]
    """Every port that was tried, with its bond."""


def turns_for(bonds: Sequence[Sequence[End]]) -> tuple[Turns, list[Conflict]]:
    search, conflicts = _Search(bonds), []
    for bond in range(len(bonds)):
        while search.surplus(bond, frozenset()):
            if tried := search.mend(bond):
                conflicts.append(Conflict(bond, tried))
                break
    return frozenset(search.turned), conflicts


class _Search:
    def __init__(self, bonds: Sequence[Sequence[End]]) -> None:
        self._bonds = bonds
        self._ends_of: dict[str, list[tuple[int, End]]] = defaultdict(list)
        for number, ends in enumerate(bonds):
            for end in ends:
                self._ends_of[end.member.name].append((number, end))
        self.turned: set[tuple[str, str]] = set()

    def _is_turned(self, end: End, more: Turns) -> bool:
        return (end.key in self.turned) != (end.key in more)

    def _gives(self, end: End, more: Turns) -> bool:
        return end.gives != self._is_turned(end, more)

    def surplus(self, bond: int, more: Turns) -> int:
        """How many of its ports give the shared quantity, beyond the one that should."""
        return sum(self._gives(end, more) for end in self._bonds[bond]) - 1

    def _is_regular(self, end: End, more: Turns) -> bool:
        """Whether this port's member can be solved for the inputs of all its turned ports.

        Only linear relations are trusted. The rest is left to one FMU with its neighbours.
        """
        member = end.member
        ends = [e for _, e in self._ends_of[member.name] if self._is_turned(e, more)]
        if not all(e.has_equations and not e.is_fixed for e in ends):
            return False
        slopes = member.fmu.extensions.port_slopes
        rows = [[slopes.get((a.port.name, b.port.name), 0.0) for b in ends] for a in ends]
        if not all(any(row) and math.isfinite(sum(row)) for row in rows):
            return False
        scaled = [np.divide(row, max(map(abs, row))) for row in rows]
        return not rows or np.linalg.matrix_rank(scaled, tol=1e-9) == len(rows)

    def _partners(self, end: End, more: Turns) -> Iterator[tuple[int, Turns]]:
        """The ways to turn a second port along with this one, as with a gear, and its bond."""
        for bond, other in self._ends_of[end.member.name]:
            if other.key not in more and self._is_regular(end, both := more | {other.key}):
                yield bond, both

    def mend(self, start: int) -> list[tuple[int, End]]:
        """Turn the fewest ports that bring this bond one closer. If none do, return those tried.

        Turning two ports of one member hands the fault on to the next bond.
        """
        none: Turns = frozenset()
        queue = [(start, self.surplus(start, none) > 0, none)]
        seen, tried = {queue[0][:2]}, []
        for bond, has_too_many, path in queue:
            ends = [e for e in self._bonds[bond] if self._gives(e, path) == has_too_many]
            # A port whose `takes` the user has set is turned last.
            ends = sorted((e for e in ends if e.key not in path), key=lambda e: e.is_wished)
            tried += [(bond, end) for end in ends]
            for end in ends:
                if self._is_regular(end, path | {end.key}):
                    self.turned ^= path | {end.key}
                    return []
            for end in ends:
                for other, both in self._partners(end, path | {end.key}):
                    before, after = (self.surplus(other, t) for t in (path | {end.key}, both))
                    if abs(after) < abs(before):
                        self.turned ^= both
                        return []
                    if (other, after > before) not in seen:
                        seen.add((other, after > before))
                        queue.append((other, after > before, both))
        return tried
