"""Requirements and constraints as formulas, which an importer can evaluate without SymPy."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence

import sympy

from cobond_fmus.errors import ModelError
from cobond_fmus.language.component import Contents
from cobond_fmus.language.declarations import Computed, Declaration
from cobond_fmus.language.model import Expr, Requirement, Switch, Symbol, Variable
from cobond_fmus.language.symbolic.calculus import ON_FLOATS
from cobond_fmus.language.terms import Condition, Node, Number

_WORDS = {"&": "and", "|": "or", "~": "not", "negative": "-", "minimum": "min", "maximum": "max"}


def requirement(condition: Condition, contents: Contents) -> Requirement:
    names: dict[str, int] = {}

    def formula(node: Node) -> str:
        if isinstance(node, Number):
            return f"({node.value * (node.unit.factor if node.unit else 1)!r})"
        if isinstance(node, Declaration):
            if isinstance(declared := contents.variables[node.name], Computed):
                return formula(declared.equation.operands[1])
            unit = declared.unit
            name = f"x{names.setdefault(node.name, len(names))}"
            return f"({name} * {unit.factor!r})" if unit and unit.factor != 1 else name
        word, operands = _WORDS.get(node.operator, node.operator), list(map(formula, node.operands))
        if node.operator.isidentifier():
            return f"{word}({', '.join(operands)})"
        return f"(not {operands[0]})" if word == "not" else f"({f' {word} '.join(operands)})"

    return Requirement(repr(condition), formula(condition), tuple(names))


def limits(parameter: Variable) -> Iterator[Requirement]:
    """A parameter's limits, for when it is calculated from others and nobody sets it."""
    bounds = {">=": parameter.minimum, "<=": parameter.maximum, ">": parameter.above}
    for sign, limit in bounds.items():
        if limit is not None:
            text = f"{parameter.name} {sign} {limit:g}"
            yield Requirement(text, f"(x0 {sign} ({limit!r}))", (parameter.name,))


def formula_of(
    expression: Expr, names: dict[str, int], switches: Mapping[Symbol, Switch] | None = None
) -> str:
    """`names` numbers the symbols, as x0, x1 and so on. It gains those that are new.

    Each of the `switches` is written as its condition.
    """
    if switches and (switch := switches.get(expression)):
        relation = ">=" if switch.inclusive else ">"
        return f"({formula_of(switch.indicator, names, switches)} {relation} 0)"
    if expression.is_Symbol:
        return f"x{names.setdefault(expression.name, len(names))}"
    if expression.is_Number or expression.is_NumberSymbol:
        return f"({float(expression)!r})"
    if isinstance(expression, sympy.Piecewise):
        (then, test), (otherwise, _) = expression.args
        return (
            f"where({', '.join(formula_of(e, names, switches) for e in (test, then, otherwise))})"
        )
    kind = type(expression).__name__
    operands = [formula_of(argument, names, switches) for argument in expression.args]
    signs = {"Add": "+", "Mul": "*", "Pow": "**"}
    if sign := expression.rel_op if expression.is_Relational else signs.get(kind):
        return f"({f' {sign} '.join(operands)})"
    if kind not in ON_FLOATS:
        raise ModelError("a table cannot stand in a constraint, or in a parameter of a part")
    return f"{kind.lower()}({', '.join(operands)})"


_FUNCTIONS = {name.lower(): function for name, function in ON_FLOATS.items()} | {
    "where": lambda test, then, otherwise: then if test else otherwise
}


def value_of(formula: str, operands: Sequence[float]) -> float:
    """Of a formula that `formula_of` has just written. NaN where it is not defined."""
    try:
        return float(eval(formula, _FUNCTIONS | {f"x{n}": x for n, x in enumerate(operands)}))
    except (ArithmeticError, ValueError, TypeError):
        return math.nan
