"""Building the expressions in a Model, and substituting in them.

SymPy's own `xreplace` reasons about complex values. That is slow, and brings in
functions, such as `re`, that no back end can evaluate.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import sympy

from cobond_fmus.errors import ModelError
from cobond_fmus.language.model import Assignment, Expr, Implicit, Model, Symbol, lookup, total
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


@functools.lru_cache(maxsize=2**17)
def symbol(name: str) -> Symbol:
    """SymPy's own cache is too small for a large model, and its equal copies compare slowly."""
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


_CANONICAL = functools.cmp_to_key(sympy.Basic.compare)


def renamed(expression: Expr, symbols: Mapping[Symbol, Symbol]) -> Expr:
    """A quick `substitute` where no two symbols become one, so that nothing can cancel."""
    if expression.is_Atom:
        return symbols.get(expression, expression)
    arguments = [renamed(argument, symbols) for argument in expression.args]
    if expression.is_Add or expression.is_Mul:
        number = arguments[:1] if arguments[0].is_Number else []
        others = sorted(arguments[len(number) :], key=_CANONICAL)
        return expression.func(*number, *others, evaluate=False)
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
    return sorted({table for e in expressions_in(model) for table in e.atoms(Spline)}, key=str)


def expressions_in(model: Model) -> list[Expr]:
    return [
        *(r for b in model.blocks for r in (b.residuals if isinstance(b, Implicit) else [b.value])),
        *(each.value for each in (*model.updates, *model.starts)),
        *(meter.value for meter in model.meters),
        *model.delay_values,
        *(e for s in model.switches for e in (s.indicator, s.at) if e is not None),
        *(e for clock in model.clocks for e in (clock.period, clock.offset)),
    ]


def is_divisor(factor: Expr) -> bool:
    return bool(factor.is_Pow and factor.exp.is_Number and factor.exp < 0)


_SLOPES: dict[Any, Callable[[Expr], Expr]] = {
    sympy.sin: lambda x: apply(sympy.cos, x),
    sympy.cos: lambda x: -apply(sympy.sin, x),
    sympy.tan: lambda x: 1 + apply(sympy.tan, x) ** 2,
    sympy.asin: lambda x: (1 - x**2) ** -HALF,
    sympy.acos: lambda x: -((1 - x**2) ** -HALF),
    sympy.atan: lambda x: 1 / (1 + x**2),
    sympy.sinh: lambda x: apply(sympy.cosh, x),
    sympy.cosh: lambda x: apply(sympy.sinh, x),
    sympy.tanh: lambda x: 1 - apply(sympy.tanh, x) ** 2,
    sympy.exp: lambda x: apply(sympy.exp, x),
    sympy.log: lambda x: 1 / x,
    sympy.Abs: lambda x: apply(sympy.sign, x),
    sympy.sign: lambda x: ZERO,
}


def derivative(expression: Expr, rates: Mapping[Symbol, Expr]) -> Expr:
    """Its rate of change between events, when the symbols change at these `rates`."""
    if expression.is_Atom:
        return rates.get(expression, ZERO)
    arguments = expression.args
    if isinstance(expression, sympy.Piecewise):
        (then, condition), (otherwise, _) = arguments
        return choose(condition, derivative(then, rates), derivative(otherwise, rates))
    inner = [derivative(argument, rates) for argument in arguments]
    if expression.is_Add or all(rate == 0 for rate in inner):
        return sympy.Add(*inner)
    if expression.is_Mul:
        terms = ((*arguments[:n], d, *arguments[n + 1 :]) for n, d in enumerate(inner) if d != 0)
        return sympy.Add(*(sympy.Mul(*factors) for factors in terms))
    if expression.func in _SLOPES:
        return _SLOPES[expression.func](arguments[0]) * inner[0]
    (a, b), (da, db) = arguments[:2], inner[:2]
    if expression.is_Pow:
        return b * a ** (b - 1) * da + (expression * apply(sympy.log, a) * db if db != 0 else 0)
    if isinstance(expression, sympy.atan2):
        return (b * da - a * db) / (a**2 + b**2)
    if isinstance(expression, sympy.Min | sympy.Max):
        if len(arguments) > 2:
            b = apply(expression.func, *arguments[1:])
            db = derivative(b, rates)
        side = apply(sympy.sign, a - b if isinstance(expression, sympy.Max) else b - a)
        return (da + db + side * (da - db)) / 2
    raise ModelError("a table cannot be differentiated")


ON_FLOATS: dict[str, Callable[..., float]] = {
    **{f.__name__: getattr(math, f.__name__) for f in FUNCTIONS if hasattr(math, f.__name__)},
    "Add": lambda *terms: sum(terms),
    "Mul": lambda *factors: math.prod(factors),
    "Pow": math.pow,
    "Abs": abs,
    "Min": min,
    "Max": max,
    "sign": lambda x: math.copysign(1, x) if x else 0.0,
}


def value_at(expression: Expr, values: Mapping[Symbol, Any]) -> float:
    """NaN where it is not defined, reads a table, or reads a symbol that has no value."""
    if isinstance(expression, spline):
        return math.nan
    if isinstance(expression, total):
        return float(sum(values[expression.args[0]]))
    if expression.is_Atom:
        return float(expression) if expression.is_number else values.get(expression, math.nan)
    if isinstance(expression, sympy.Piecewise):
        (then, condition), (otherwise, _) = expression.args
        excess = value_at(condition.gts, values) - value_at(condition.lts, values)
        return excess if math.isnan(excess) else value_at(then if excess > 0 else otherwise, values)
    arguments = [value_at(argument, values) for argument in expression.args]
    function = ON_FLOATS.get(type(expression).__name__)
    try:
        return function(*arguments) if function and not math.isnan(sum(arguments)) else math.nan
    except (ArithmeticError, ValueError):
        return math.nan
