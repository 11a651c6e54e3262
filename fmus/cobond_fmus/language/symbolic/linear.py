"""Linear equations in closed form, dividing only by what must be non-zero for a solution."""

from __future__ import annotations

import functools
import math
import random
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass

import sympy

from cobond_fmus.errors import ModelError
from cobond_fmus.language.model import Assignment, Expr, Implicit, Symbol, lookup
from cobond_fmus.language.structure import Unbalanced
from cobond_fmus.language.symbolic.calculus import ONE, ZERO, choose, free_symbols, substitute

# Beyond this, Cramer's rule is both longer and less accurate than pivoting at run time.
_MAX_CRAMER_SIZE = 4
ROUNDING = 1e-13


@dataclass
class Row:
    """`constant + sum(coefficient * unknown)`."""

    coefficients: dict[Symbol, Expr]
    constant: Expr

    def expression(self) -> Expr:
        return sympy.Add(self.constant, *(c * x for x, c in self.coefficients.items()))

    def solved_for(self, unknown: Symbol) -> Expr:
        rest = {x: c for x, c in self.coefficients.items() if x != unknown}
        return -Row(rest, self.constant).expression() / self.coefficients[unknown]


def linear_form(expression: Expr, unknowns: Collection[Symbol]) -> Row | None:
    """Read off the coefficients without expanding anything. None if it is not linear."""
    if expression in unknowns:
        return Row({expression: ONE}, ZERO)
    if expression.is_Atom or not any(read in unknowns for read in expression.free_symbols):
        return Row({}, expression)
    if isinstance(expression, sympy.Piecewise):
        (then, condition), (otherwise, _) = expression.args
        operands, combine = (then, otherwise), functools.partial(choose, condition)
    elif expression.is_Add or expression.is_Mul:
        operands, combine = expression.args, expression.func
    else:
        return None
    rows = [row for operand in operands if (row := linear_form(operand, unknowns))]
    if len(rows) < len(operands):
        return None
    constant = combine(*(row.constant for row in rows))
    present = dict.fromkeys(unknown for row in rows for unknown in row.coefficients)
    if expression.is_Mul:
        if sum(bool(row.coefficients) for row in rows) > 1:
            return None
        found = {x: combine(*(_factor(row, x) for row in rows)) for x in present}
    else:
        found = {x: combine(*(row.coefficients.get(x, ZERO) for row in rows)) for x in present}
    return Row({x: c for x, c in found.items() if c != 0}, constant)


def _factor(row: Row, unknown: Symbol) -> Expr:
    return row.coefficients.get(unknown, row.constant)


def is_singular(rows: Sequence[Row]) -> bool:
    """Whether the equations depend on each other whatever the values, judged at a random point."""
    entries = [c for row in rows for c in row.coefficients.values()]
    if any(
        entry.has(sympy.Piecewise, sympy.Min, sympy.Max, sympy.sign, lookup) for entry in entries
    ):
        return False  # One point says nothing about the other branches.
    generator = random.Random(0)
    symbols = sorted(free_symbols(entries), key=lambda s: s.name)
    point = {s: sympy.Float(generator.uniform(0.5, 1.0)) for s in symbols}
    try:
        matrix = [
            {x: complex(substitute(c, point)) for x, c in row.coefficients.items()} for row in rows
        ]
    except TypeError:
        return False
    while matrix:
        row = matrix.pop()
        if not row:
            return True
        unknown = max(row, key=lambda x: abs(row[x]))
        pivot = row.pop(unknown)
        for other in matrix:
            if unknown in other:
                ratio = other.pop(unknown) / pivot
                for x, entry in row.items():
                    before = other.pop(x, 0)
                    if abs(before - ratio * entry) > ROUNDING * abs(before):
                        other[x] = before - ratio * entry
    return False


def singular(unknowns: Iterable[Symbol]) -> ModelError:
    names = ", ".join(unknown.name for unknown in unknowns if not unknown.name.startswith("#"))
    return Unbalanced(f"the equations for {names} repeat or contradict each other")


class LinearSolver:
    """Eliminates by numeric pivots, then solves what is left by Cramer's rule.

    A symbolic pivot is never used: it may vanish, as cos(theta) does, where the system is regular.
    """

    def __init__(self, temporaries: Iterator[Symbol]) -> None:
        self._temporaries = temporaries
        self._blocks: list[Assignment | Implicit] = []

    def solve(self, rows: Sequence[Row], unknowns: Sequence[Symbol]) -> list[Assignment | Implicit]:
        remaining = [
            Row({x: self._name(c) for x, c in row.coefficients.items()}, self._name(row.constant))
            for row in rows
        ]
        eliminated: list[Assignment] = []
        while pivot := _numeric_pivot(remaining):
            row, unknown = remaining.pop(pivot[0]), pivot[1]
            eliminated.append(Assignment(unknown, row.solved_for(unknown)))
            for other in remaining:
                if unknown in other.coefficients:
                    self._eliminate(unknown, row, other)
        gone = {assignment.target for assignment in eliminated}
        rest = tuple(unknown for unknown in unknowns if unknown not in gone)
        if len(rest) > _MAX_CRAMER_SIZE:
            residuals = tuple(row.expression() for row in remaining)
            names = tuple(unknown.name for unknown in rest)
            self._blocks.append(Implicit(rest, residuals, (0.0,) * len(rest), names))
        elif rest:
            self._cramer(remaining, rest)
        return [*self._blocks, *reversed(eliminated)]

    def _name(self, value: Expr) -> Expr:
        """Give a compound value a symbol, or each elimination would double its size."""
        if value.as_coeff_Mul()[1].is_Atom:
            return value
        self._blocks.append(Assignment(temporary := next(self._temporaries), value))
        return temporary

    def _eliminate(self, unknown: Symbol, row: Row, other: Row) -> None:
        ratio = other.coefficients.pop(unknown) / row.coefficients[unknown]
        other.constant = self._name(other.constant - ratio * row.constant)
        for x, entry in row.coefficients.items():
            if x != unknown:
                before, change = other.coefficients.pop(x, ZERO), ratio * entry
                numeric = before.is_Number and change.is_Number
                if not (
                    math.isclose(before, change, rel_tol=ROUNDING) if numeric else before == change
                ):
                    other.coefficients[x] = self._name(before - change)

    def _cramer(self, rows: Sequence[Row], unknowns: Sequence[Symbol]) -> None:
        matrix = [[row.coefficients.get(x, ZERO) for x in unknowns] for row in rows]
        for line, row in zip(matrix, rows, strict=True):
            line.append(-row.constant)

        @functools.cache
        def minor(columns: tuple[int, ...]) -> Expr:
            """The determinant of these columns in the last rows."""
            if not columns:
                return ONE
            terms = (
                (-1) ** n * entry * minor(columns[:n] + columns[n + 1 :])
                for n, column in enumerate(columns)
                if (entry := matrix[-len(columns)][column]) != 0
            )
            return self._name(sympy.Add(*terms))

        size = len(unknowns)
        if minor(tuple(range(size))) == 0:
            raise singular(unknowns)
        for n, unknown in enumerate(unknowns):
            others = tuple(column for column in range(size + 1) if column != n)
            value = (-1) ** (size - 1 - n) * minor(others) / minor(tuple(range(size)))
            self._blocks.append(Assignment(unknown, value))


def _numeric_pivot(rows: Sequence[Row]) -> tuple[int, Symbol] | None:
    """The row and unknown of a numeric entry: in a short row, and the largest number in it."""
    best: tuple[int, Symbol] | None = None
    for index, row in enumerate(rows):
        if best and len(rows[best[0]].coefficients) <= len(row.coefficients):
            continue
        sizes = {x: abs(float(c)) for x, c in row.coefficients.items() if c.is_Number}
        if sizes:
            best = index, max(sizes, key=sizes.__getitem__)
    return best
