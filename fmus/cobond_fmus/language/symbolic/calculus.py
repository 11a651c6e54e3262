"""Building the expressions in a Model, and substituting in them.

SymPy's own `xreplace` reasons about complex values. That is slow, and brings in
functions, such as `re`, that no back end can evaluate.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import sympy

from cobond_fmus.language.model import Assignment, Expr, Implicit, Model, Symbol, lookup
from cobond_fmus.language.symbolic.tables import Spline, spline

ZERO, ONE, HALF = sympy.S.Zero, sympy.S.One, sympy.S.Half

FUNCTIONS = (
    *(sympy.sin, sympy.cos, sympy.tan, sympy.asin, sympy.acos, sympy.atan, sympy.atan2),
    *(sympy.sinh, sympy.cosh, sympy.tanh, sympy.exp, sympy.log),
    *(sympy.Abs, sympy.sign, sympy.Min, sympy.Max, sympy.Piecewise, lookup, spline),
)
"""All that occurs in a Model beside sums, products, powers, numbers and symbols.

A Piecewise has two branches, and its condition reads only switches.
"""


def symbol(name: str) -> Symbol:
    return sympy.Symbol(name, real=True)


def number(value: float) -> Expr:
    """Whole numbers and halves are exact, so that SymPy sees `x**2.0` as a square."""
    if abs(value) < 2**31 and 2 * value == round(2 * value):
        return sympy.Rational(round(2 * value), 2)
    return sympy.Float(value)


def apply(function: Any, *arguments: Expr) -> Expr:
    """Call a SymPy function or operator, without rewriting a function of symbols."""
    if function is sympy.Piecewise:
        (then, condition), (otherwise, _) = arguments
        if condition is sympy.false:
            return otherwise
        if condition is sympy.true or then == otherwise:
            return then
        return function(*arguments, evaluate=False)
    if function not in FUNCTIONS:
        return function(*arguments)
    if not all(argument.is_Number for argument in arguments):
        return function(*arguments, evaluate=False)
    if function is lookup:
        return function(*arguments, evaluate=False)
    value = function(*arguments)
    return value if value.is_Number else value.evalf(17)  # Not SymPy's exact E or pi.


def choose(condition: Expr, then: Expr, otherwise: Expr) -> Expr:
    return apply(sympy.Piecewise, (then, condition), (otherwise, sympy.true))


def substitute(expression: Expr, values: Mapping[Expr, Expr]) -> Expr:
    if expression in values:
        return values[expression]
    arguments = [substitute(argument, values) for argument in expression.args]
    if all(new is old for new, old in zip(arguments, expression.args, strict=True)):
        return expression
    return apply(expression.func, *arguments)


def targets(block: Assignment | Implicit) -> tuple[Symbol, ...]:
    """The symbols that a block defines."""
    return (block.target,) if isinstance(block, Assignment) else block.unknowns


def reads(block: Assignment | Implicit) -> set[Symbol]:
    """The symbols that a block needs from outside itself."""
    if isinstance(block, Assignment):
        return set(block.value.free_symbols)
    return free_symbols(block.residuals) - set(block.unknowns)


def free_symbols(expressions: Iterable[Expr]) -> set[Symbol]:
    return {symbol for expression in expressions for symbol in expression.free_symbols}


def needed_blocks(blocks: Sequence[Assignment | Implicit], wanted: set[Symbol]) -> list[int]:
    """The blocks that lead to the `wanted` symbols, in order. `wanted` gains all that they read."""
    needed = []
    for n, block in reversed(list(enumerate(blocks))):
        if not wanted.isdisjoint(targets(block)):
            wanted |= reads(block)
            needed.append(n)
    return needed[::-1]


def splines_in(model: Model) -> list[Spline]:
    if not model.tables:  # Each spline's axes are tables.
        return []
    expressions = [
        *(r for b in model.blocks for r in (b.residuals if isinstance(b, Implicit) else [b.value])),
        *(each.value for each in (*model.updates, *model.starts)),
        *(meter.value for meter in model.meters),
        *(e for s in model.switches for e in (s.indicator, s.at) if e is not None),
        *(e for clock in model.clocks for e in (clock.period, clock.offset)),
    ]
    return sorted({table for e in expressions for table in e.atoms(Spline)}, key=str)


def is_divisor(factor: Expr) -> bool:
    return bool(factor.is_Pow and factor.exp.is_Number and factor.exp < 0)
