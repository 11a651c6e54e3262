"""The unit check. Angles are dimensionless here, or `v == r * w` could not be written."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from fractions import Fraction
from typing import TypeAlias

from cobond_fmus.errors import ModelError
from cobond_fmus.graphs import connected
from cobond_fmus.language.declarations import Declaration, ListParameter, Parameter, Quantity
from cobond_fmus.language.terms import Node, Number, Term, Time
from cobond_fmus.language.units import BASE_UNITS, Unit, parse_unit

Powers: TypeAlias = tuple[Fraction | int, ...]
Dimension: TypeAlias = Powers | None
"""Powers of the SI base units, or None for what fits any unit."""

_ONE: Powers = (0, 0, 0, 0, 0, 0, 0)
_SECOND: Powers = (0, 0, 1, 0, 0, 0, 0)
_SAME_UNIT_OPERATORS = {"==", "<", "<=", ">", ">=", "+", "-", "minimum", "maximum"}
_NAMED_UNITS = ("V", "N", "W", "J", "Pa", "Ohm", "H", "F", "V*s", "V/s", "N/s", "N/m", "N*s", "W/K")


class UnitCheck:
    """Finds the dimension of an expression, and raises ModelError where its parts disagree."""

    def __init__(self, variables: Mapping[str, Quantity | ListParameter]) -> None:
        self._variables = variables

    def require(self, node: Node, unit: str) -> None:
        found = self.dimension(node)
        if found is not None and found != _of_unit(parse_unit(unit)):
            wanted = "dimensionless" if unit == "1" else f"in {unit}"
            raise ModelError(f"`{node!r}` is {_describe(found)}, but must be {wanted}")

    def dimension(self, node: Node) -> Dimension:
        if isinstance(node, Number):
            return _of_unit(node.unit) or (_ONE if node.value else None)
        if isinstance(node, Declaration):
            return _of_unit(self._variables[node.name].unit)
        if isinstance(node, Time):
            return _SECOND
        operands = node.operands
        match node.operator:
            case operator if operator in _SAME_UNIT_OPERATORS:
                return self._common(*operands)
            case "negative" | "abs" | "after" | "index" | "sum":
                return self.dimension(operands[0])
            case "*" | "/" | "@":
                power = -1 if node.operator == "/" else 1
                return _product(self.dimension(operands[0]), self.dimension(operands[1]), power)
            case "der":
                return _product(self.dimension(operands[0]), _SECOND, -1)
            case "sqrt":
                return _product(_ONE, self.dimension(operands[0]), Fraction(1, 2))
            case "**":
                return self._power(*operands)
            case "where":
                self.dimension(operands[0])
                return self._common(*operands[1:])
            case "interpolate":
                count = len(operands) // 2
                for coordinate, axis in zip(operands[:count], operands[count:-1], strict=True):
                    self._common(coordinate, axis)
                return self.dimension(operands[-1])
            case "delay":
                self.require(operands[1], "s")
                return self._common(operands[0], operands[-1 if len(operands) > 2 else 0])
            case "atan2":
                self._common(*operands)
            case "sign" | "&" | "|" | "~" | "at_start" | "size":
                for operand in operands:
                    self.dimension(operand)
            case _:
                self.require(operands[0], "1")
        return _ONE

    def same_units(self, nodes: Iterable[Node]) -> list[list[str]]:
        """Sets of variables that declare no unit, but that these expressions add or compare.

        A constant factor may convert a unit, and so ends it. The product of a parameter and a
        variable is listed as `k*u`, since the parameter's value may tell.
        """
        cliques = []

        def carriers(node: Node) -> list[str]:
            """The variables without a unit whose unit is that of this node."""
            if isinstance(node, Declaration):
                return [] if self._variables[node.name].unit else [node.name]
            below = list(map(carriers, node.operands))
            found = []
            if node.operator in (*_SAME_UNIT_OPERATORS, "negative", "abs", "after", "where"):
                found = [name for names in below for name in names]
                cliques.append(found)
            elif node.operator == "delay":
                cliques.append(found := [name for names in below[::2] for name in names])
            elif node.operator in ("*", "/"):
                for n in (0, 1) if node.operator == "*" else (0,):
                    own, factor = node.operands[n], node.operands[1 - n]
                    is_bare = below[n] and isinstance(own, Declaration) and node.operator == "*"
                    if is_bare and isinstance(factor, Parameter) and not isinstance(own, Parameter):
                        found = [f"{factor.name}*{below[n][0]}"]
                    elif self.dimension(factor) == _ONE and not _may_convert(factor):
                        found = found or below[n]
            return found if isinstance(node, Term) else []

        if not all(variable.unit for variable in self._variables.values()):
            for node in nodes:
                carriers(node)
        return [sorted(names) for names in connected(filter(None, cliques)) if len(names) > 1]

    def _power(self, base: Node, exponent: Node) -> Dimension:
        self.require(exponent, "1")
        if isinstance(exponent, Number):
            power = Fraction(exponent.value).limit_denominator(1000)
            return _product(_ONE, self.dimension(base), power)
        self.require(base, "1")
        return self.dimension(base)

    def _common(self, left: Node, right: Node) -> Dimension:
        first, second = self.dimension(left), self.dimension(right)
        if first and second and first != second:
            raise ModelError(
                f"`{left!r}` is {_describe(first)}, but `{right!r}` is {_describe(second)}"
            )
        return first or second


def _may_convert(factor: Node) -> bool:
    """Whether it is a constant other than 1 and -1, or has one as a factor."""
    if isinstance(factor, Number):
        return abs(factor.value) != 1 or bool(factor.unit and factor.unit.factor != 1)
    if factor.operator in ("*", "/", "negative"):
        return any(map(_may_convert, factor.operands))
    return not any(node.is_continuous or node.operator == "where" for node in factor.walk())


def _of_unit(unit: Unit | None) -> Dimension:
    return unit.exponents[: len(_ONE)] if unit else None


def _product(left: Dimension, right: Dimension, power: Fraction | int) -> Dimension:
    if left is None or right is None:
        return None
    return tuple(a + power * b for a, b in zip(left, right, strict=True))


def _describe(powers: Powers) -> str:
    if powers == _ONE:
        return "dimensionless"
    for name in _NAMED_UNITS:
        if _of_unit(parse_unit(name)) == powers:
            return "in J (N*m)" if name == "J" else f"in {name}"
    factors = [
        name if power == 1 else f"{name}^{float(power):g}"
        for name, power in zip(BASE_UNITS, powers, strict=False)
        if power
    ]
    return "in " + "*".join(factors)
