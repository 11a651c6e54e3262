"""From simultaneous equations to blocks that can be evaluated in order."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence

import sympy

from cobond_fmus.errors import ModelError
from cobond_fmus.language.model import Assignment, Expr, Implicit, Symbol
from cobond_fmus.language.structure import match, sort_blocks
from cobond_fmus.language.symbolic.calculus import substitute, symbol
from cobond_fmus.language.symbolic.linear import LinearSolver, is_singular, linear_form, singular

# Substituting more than this many operations would cost more than the unknown that it saves.
_LARGEST_SUBSTITUTION = 200


def temporaries() -> Iterator[Symbol]:
    """Symbols whose names no variable can have."""
    return (symbol(f"#{count}") for count in itertools.count())


def solve(
    equations: Sequence[tuple[Expr, str]], guesses: Mapping[Symbol, float]
) -> list[Assignment | Implicit]:
    """Solve for the keys of `guesses`. Each equation is a residual, and its text for messages."""
    residuals, texts = [value for value, _ in equations], [text for _, text in equations]
    unknowns = list(guesses)
    index = {unknown: count for count, unknown in enumerate(unknowns)}
    uses = [sorted(index[s] for s in residual.free_symbols if s in index) for residual in residuals]
    equation_of = match([unknown.name for unknown in unknowns], texts, uses)
    fresh = temporaries()
    blocks: list[Assignment | Implicit] = []
    for group in sort_blocks([uses[equation] for equation in equation_of]):
        blocks += solve_block(
            [residuals[equation_of[member]] for member in group],
            {unknowns[member]: guesses[unknowns[member]] for member in group},
            fresh,
        )
    return blocks


def solve_block(
    residuals: Sequence[Expr], guesses: Mapping[Symbol, float], fresh: Iterator[Symbol]
) -> list[Assignment | Implicit]:
    """Solve equations that all need each other, listed in the order of their unknowns."""
    unknowns = list(guesses)
    rows = [row for residual in residuals if (row := linear_form(residual, guesses))]
    if len(rows) < len(residuals):
        return _tear(residuals, guesses, fresh)
    if len(rows) == 1 and rows[0].coefficients:
        if _has_zero_branch(rows[0].coefficients[unknowns[0]]):
            raise ModelError(f"in one branch of a `where`, nothing determines {unknowns[0].name}")
        return [Assignment(unknowns[0], rows[0].solved_for(unknowns[0]))]
    if is_singular(rows):
        raise singular(unknowns)
    return LinearSolver(fresh).solve(rows, unknowns)


def _tear(
    residuals: Sequence[Expr], guesses: Mapping[Symbol, float], fresh: Iterator[Symbol]
) -> list[Assignment | Implicit]:
    """Leave Newton's method as few unknowns as substitution safely can."""
    left = dict(zip(guesses, residuals, strict=True))
    eliminated: list[Assignment] = []
    # Unknowns with a guess are eliminated last, so that Newton's method can start from it.
    for unknown in sorted(guesses, key=lambda unknown: guesses[unknown] != 0):
        for owner in (unknown, *left):
            value = _isolated(unknown, left[owner])
            if value is not None:
                left[owner] = left[unknown]
                del left[unknown]
                left = {x: substitute(residual, {unknown: value}) for x, residual in left.items()}
                eliminated.insert(0, Assignment(unknown, value))
                break
    if any(residual.free_symbols.isdisjoint(left) for residual in left.values()):
        raise singular(guesses)
    rest = {unknown: guesses[unknown] for unknown in left}
    if all(linear_form(residual, rest) for residual in left.values()):
        return [*solve_block(list(left.values()), rest, fresh), *eliminated]
    names = tuple(unknown.name for unknown in rest)
    return [Implicit(tuple(rest), tuple(left.values()), tuple(rest.values()), names), *eliminated]


def _isolated(unknown: Symbol, residual: Expr) -> Expr | None:
    """The unknown's value, if it is short and needs no division by what could be zero."""
    row = linear_form(residual, {unknown})
    if not row or not row.coefficients or not row.coefficients[unknown].is_Number:
        return None
    value = row.solved_for(unknown)
    size = sum(1 for _ in sympy.preorder_traversal(value))
    return value if size <= _LARGEST_SUBSTITUTION else None


def _has_zero_branch(expression: Expr) -> bool:
    if isinstance(expression, sympy.Piecewise):
        return any(_has_zero_branch(value) for value, _ in expression.args)
    return any(map(_has_zero_branch, expression.args)) if expression.is_Mul else expression == 0
