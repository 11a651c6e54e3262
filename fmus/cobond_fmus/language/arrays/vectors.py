"""A long array of terms, held as one term whose variables are slices."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, TypeVar

from cobond_fmus.language.arrays.slices import SHORTEST_LOOP, Slice, pick, slice_of, width
from cobond_fmus.language.declarations import Declaration, ListParameter
from cobond_fmus.language.terms import Node, Number, Term

Copied = TypeVar("Copied")

ARANGE = "#arange"
"""The array in which each element is its own number."""


def changed(original: Copied, **attributes: Any) -> Copied:
    new = object.__new__(type(original))
    vars(new).update(vars(original), **attributes)
    return new


class Counter(Term):
    """A slice of an `arange`."""

    def __init__(self, values: range) -> None:
        super().__init__("arange", Number(len(values)))
        self.values = values

    def __repr__(self) -> str:
        return Slice("arange", self.values).name


class Total(Term):
    """The sum of a vector's elements."""

    def __init__(self, vector: Vector) -> None:
        super().__init__("sum", vector.node)
        self.count = len(vector)


class Vector:
    """It can be read like the list of its elements, and a short slice of it is such a list."""

    def __init__(self, node: Any, count: int) -> None:
        self.node, self._count = node, count

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(self._count))

    def __getitem__(self, key: int | slice) -> Any:
        positions = range(self._count)[key]
        if isinstance(positions, int):
            return _at(self.node, range(positions, positions + 1))
        if len(positions) < SHORTEST_LOOP:
            return [self[position] for position in positions]
        return Vector(_at(self.node, positions), len(positions))


def _at(node: Node, positions: range) -> Node:
    is_one = len(positions) == 1
    if isinstance(node, Counter):
        values = pick(node.values, positions)
        return Number(values[0]) if is_one else Counter(values)
    if isinstance(node, Declaration) and width(node.name) > 1:
        piece = slice_of(node.name).at(positions)
        if is_one and isinstance(node, ListParameter):
            values_of_list: Any = node.values
            return Number(values_of_list[piece.elements[0] - 1], node.unit)
        return changed(node, name=piece.name)
    if isinstance(node, Total) or not node.operands:
        return node
    return changed(node, operands=tuple(_at(operand, positions) for operand in node.operands))
