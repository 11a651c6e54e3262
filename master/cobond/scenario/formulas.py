"""Formulas and conditions: parsed into postfix code, and never run as Python."""

from __future__ import annotations

import ast
import itertools
import math
import warnings
from collections.abc import Callable, Mapping
from typing import Any

from cobond.errors import InputError
from cobond.messages import shown, suggest
from cobond.scenario.definition import REFERENCE
from cobond.scenario.units import in_si
from cobond.system.sources import MAX_STACK, OPERATIONS, Formula

MAX_LENGTH = 10_000
MAX_DEPTH = 200

_PARAMETER = "_parameter_"
_CONSTANTS = {"pi": math.pi, "e": math.e, "true": 1.0, "false": 0.0}
_FUNCTIONS = (
    *("abs", "sign", "floor", "ceil", "sqrt", "exp", "log", "log10", "min", "max", "clip", "where"),
    *("sin", "cos", "tan", "asin", "acos", "atan", "atan2", "sinh", "cosh", "tanh"),
)
_OPERATORS: dict[type, str] = {
    ast.Add: "add",
    ast.Sub: "subtract",
    ast.Mult: "multiply",
    ast.Div: "divide",
    ast.Pow: "power",
    ast.Mod: "modulo",
    ast.And: "and",
    ast.Or: "or",
    ast.USub: "negate",
    ast.Not: "not",
}
_COMPARISONS: dict[type, tuple[str, bool]] = {
    ast.Lt: ("less", False),
    ast.LtE: ("less_equal", False),
    ast.Gt: ("less", True),
    ast.GtE: ("less_equal", True),
    ast.Eq: ("equal", False),
    ast.NotEq: ("equal", False),
}

_Code = list[tuple[str, float]]


class _Translator:
    def __init__(self, parameters: Mapping[str, Any], signal: Callable[[str], int] | None) -> None:
        self.parameters, self.signal = parameters, signal

    def code(self, node: ast.expr, depth: int) -> _Code:
        if depth > MAX_DEPTH:
            raise InputError(f"the formula nests more than {MAX_DEPTH} deep. Use a table.")
        code = self._translate(node, lambda child: self.code(child, depth + 1))
        # A chained comparison repeats its middle, so the code can outgrow the text.
        if len(code) > 2 * MAX_LENGTH:
            raise InputError("the formula is too long. Use a table.")
        return code

    def _translate(self, node: ast.expr, inner: Callable[[ast.expr], _Code]) -> _Code:
        match node:
            case ast.Constant(value=int() | float() as number):
                return [("number", in_si(number))]
            case ast.Constant(value=str(name)) | ast.Name(id=name):
                return [self._name(name)]
            case ast.Attribute() | ast.Subscript():
                return [self._name(ast.unparse(node).replace(", ", ","))]
            case ast.UnaryOp(op=ast.UAdd(), operand=operand):
                return inner(operand)
            case ast.UnaryOp(op=op, operand=operand) if type(op) in _OPERATORS:
                return [*inner(operand), (_OPERATORS[type(op)], 0)]
            case ast.BinOp(op=ast.FloorDiv(), left=left, right=right):
                return [*inner(left), *inner(right), ("divide", 0), ("floor", 0)]
            case ast.BinOp(op=op, left=left, right=right) if type(op) in _OPERATORS:
                return _folded(_OPERATORS[type(op)], [inner(left), inner(right)])
            case ast.BoolOp(op=op, values=values):
                return _folded(_OPERATORS[type(op)], [inner(value) for value in values])
            case ast.IfExp(test=test, body=body, orelse=otherwise):
                return [*inner(test), *inner(body), *inner(otherwise), ("where", 0)]
            case ast.Compare(ops=ops) if all(type(op) in _COMPARISONS for op in ops):
                sides = itertools.pairwise(inner(side) for side in (node.left, *node.comparators))
                return _folded("and", [_compared(o, *s) for o, s in zip(ops, sides, strict=True)])
            case ast.Call(func=function, args=arguments, keywords=[]):
                return _called(ast.unparse(function), [inner(argument) for argument in arguments])
        raise InputError(
            f"{shown(ast.unparse(node))} is not allowed in a formula. "
            "Use numbers with a decimal point, t, + - * / ^ %, comparisons and functions."
        )

    def _name(self, name: str) -> tuple[str, float]:
        if name in ("t", "time"):
            return "time", 0
        if name in _CONSTANTS:
            return "number", _CONSTANTS[name]
        if name.startswith(_PARAMETER):
            name = name.removeprefix(_PARAMETER)
            if name not in self.parameters:
                raise InputError(
                    f"${name} is not under [parameters]. {suggest(name, self.parameters)}"
                )
            if not isinstance(self.parameters[name], int | float | str):
                raise InputError(f"${name} is not a number, and a formula needs one.")
            return "number", in_si(self.parameters[name])
        if name in self.parameters:
            raise InputError(f"{name} is a parameter of the scenario. Write ${name}.")
        if self.signal is None:
            raise InputError(
                f"the formula does not know {shown(name)}. It may use t, pi, e and $parameters; "
                "another component's output needs a signal under [connections]."
            )
        return "signal", self.signal(name)


def _folded(operation: str, operands: list[_Code]) -> _Code:
    code = list(operands[0])
    for operand in operands[1:]:
        code += [*operand, (operation, 0)]
    return code


def _compared(op: ast.cmpop, left: _Code, right: _Code) -> _Code:
    operation, is_swapped = _COMPARISONS[type(op)]
    code = _folded(operation, [right, left] if is_swapped else [left, right])
    return [*code, ("not", 0)] if isinstance(op, ast.NotEq) else code


def _called(name: str, operands: list[_Code]) -> _Code:
    if name not in _FUNCTIONS:
        raise InputError(f"there is no function {shown(name)}. {suggest(name, _FUNCTIONS)}")
    if name in ("min", "max") and len(operands) >= 2:
        return _folded(name, operands)
    count = {"ceil": 1, "clip": 3}.get(name) or OPERATIONS[name][0]
    if len(operands) != count:
        raise InputError(f"{name} takes {count} argument{'s' * (count > 1)}, not {len(operands)}.")
    if name == "ceil":
        return [*operands[0], ("negate", 0), ("floor", 0), ("negate", 0)]
    if name == "clip":
        return _folded("min", [_folded("max", operands[:2]), operands[2]])
    return [*itertools.chain(*operands), (name, 0)]


def _simplified(code: _Code) -> _Code:
    """Fold constants, such as 2 * pi * 50."""
    kept: _Code = []
    for instruction in code:
        kept.append(instruction)
        if instruction[0] in OPERATIONS:
            first = len(kept) - 1 - OPERATIONS[instruction[0]][0]
            if all(name == "number" for name, _ in kept[first:-1]):
                value = Formula("", tuple(kept[first:]))(0.0)
                kept[first:] = [("number", value)] if math.isfinite(value) else kept[first:]
    return kept


def parse_formula(
    text: str,
    parameters: Mapping[str, Any] | None = None,
    signal: Callable[[str], int] | None = None,
) -> Formula:
    """Parse an expression of time. Given `signal`, which numbers them, it may name variables."""
    if len(text) > MAX_LENGTH:
        raise InputError(f"the formula is longer than {MAX_LENGTH} characters. Use a table.")
    source = REFERENCE.sub(rf"{_PARAMETER}\1", " ".join(text.split()))
    for written, meant in (("^", "**"), ("−", "-"), ("·", "*"), ("×", "*"), ("π", "pi")):
        source = source.replace(written, meant)
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(source, mode="eval")
        code = _Translator(parameters or {}, signal).code(tree.body, 0)
    except (SyntaxError, ValueError) as error:
        reason = error.msg if isinstance(error, SyntaxError) else error
        raise InputError(
            f"{shown(text)} is no formula: {reason}. Write it like 12 * sin(2 * pi * t), "
            "with every * and without units."
        ) from None
    except (RecursionError, MemoryError):
        raise InputError(f"the formula nests more than {MAX_DEPTH} deep. Use a table.") from None
    growth = (1 - OPERATIONS[name][0] if name in OPERATIONS else 1 for name, _ in code)
    # Two places stay free for a conversion of units.
    if max(itertools.accumulate(growth)) > MAX_STACK - 2:
        raise InputError(f"the formula holds more than {MAX_STACK - 2} open terms. Use a table.")
    return Formula(text, tuple(_simplified(code)))
