"""Expressions whose symbols are slices of long arrays. `arrays/slices.py` has their names."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

import sympy

from cobond_fmus.language.arrays.slices import slice_of, width
from cobond_fmus.language.arrays.vectors import ARANGE
from cobond_fmus.language.model import Expr, Model, Symbol, once_per_model, total
from cobond_fmus.language.symbolic.calculus import apply, substitute, symbol


def slices_in(expression: Expr) -> Iterator[Symbol]:
    """Those that it runs along, which are not those that it only sums."""
    if expression.is_Symbol and width(expression.name) > 1:
        yield expression
    elif not isinstance(expression, total):
        for argument in expression.args:
            yield from slices_in(argument)


def width_of(expression: Expr) -> int:
    return next((width(each.name) for each in slices_in(expression)), 1)


def restricted(expression: Expr, positions: range) -> Expr:
    """At these positions along its slices."""
    if expression.is_Symbol and width(expression.name) > 1:
        piece = slice_of(expression.name).at(positions)
        is_number = piece.array == ARANGE and len(positions) == 1
        return sympy.Integer(piece.elements[0]) if is_number else symbol(piece.name)
    if isinstance(expression, total):
        return expression
    arguments = [restricted(argument, positions) for argument in expression.args]
    if all(new is old for new, old in zip(arguments, expression.args, strict=True)):
        return expression
    return apply(expression.func, *arguments)


@once_per_model
def _pieces_by_array(model: Model) -> dict[str, list[tuple[range, Symbol]]]:
    found: dict[str, list[tuple[range, Symbol]]] = {}
    for each in model.pieces:
        piece = slice_of(each.name)
        found.setdefault(piece.array, []).append((piece.positions, each))
    return found


def pieces_of(model: Model, goal: Expr) -> list[tuple[range, Expr]]:
    """The positions in a whole array, in pieces, and what gives each. A scalar is one piece."""
    if isinstance(goal, sympy.Symbol) and (count := width(goal.name)) > 1:
        return _pieces_by_array(model).get(slice_of(goal.name).array, [(range(count), goal)])
    return [(range(1), goal)]


class Values:
    """Expressions for symbols. That for a whole long array serves for any slice of it too."""

    def __init__(self, values: Mapping[Symbol, Expr]) -> None:
        self._values = dict(values)
        self._arrays = {slice_of(s.name).array: s for s in values if width(s.name) > 1}

    def get(self, variable: Symbol) -> Expr | None:
        if variable not in self._values and self._arrays:
            piece = slice_of(variable.name)
            if (array := self._arrays.get(piece.array)) is not None:
                self._values[variable] = restricted(self._values[array], piece.positions)
        return self._values.get(variable)

    def put_into(self, expression: Expr) -> Expr:
        for variable in expression.free_symbols if self._arrays else ():
            self.get(variable)
        return substitute(expression, self._values)
