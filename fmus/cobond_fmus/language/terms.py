"""Expressions as the user wrote them: trees that Python's operators build.

They become SymPy only when a model is solved. Until then nothing is reordered or cancelled, so
that a unit check sees every term and a message can quote the equation.
"""

from __future__ import annotations

import math
import numbers
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NoReturn, TypeAlias

from cobond_fmus.errors import ModelError
from cobond_fmus.language.units import Unit


class Node:
    """An operator, or the name of a function, with its operands."""

    is_continuous = False
    """Whether this node itself, apart from its operands, can change between events."""

    def __init__(self, operator: str, *operands: Node) -> None:
        self.operator = operator
        self.operands = operands
        self.addends: int = sum(each.addends for each in operands) if operator == "+" else 1

    def walk(self) -> Iterator[Node]:
        """This node and all below it."""
        yield self
        for operand in self.operands:
            yield from operand.walk()

    def __repr__(self) -> str:
        level = _PRECEDENCE.get(self.operator)
        if self.operator == "sum":
            return f"{self.operands[0]._within(len(_PRECEDENCE))}.sum()"
        if level is None:
            return f"{self.operator}({', '.join(map(repr, self.operands))})"
        if len(self.operands) == 1:
            return ("~" if self.operator == "~" else "-") + self.operands[0]._within(level)
        left, right = self.operands
        if self.operator == "**":
            return f"{left._within(level + 1)}**{right._within(level)}"
        return f"{left._within(level)} {self.operator} {right._within(level + 1)}"

    def _within(self, level: int) -> str:
        return repr(self) if _PRECEDENCE.get(self.operator, level) >= level else f"({self!r})"

    def __bool__(self) -> NoReturn:
        raise ModelError(
            f"{caller()}: `{self!r}` has no truth value while the class is being defined, so "
            "Python's if, and, or, not, min, max and chained comparisons cannot use it. Write "
            "where(condition, a, b), &, |, ~, minimum(a, b) or maximum(a, b)."
        )


_LONGEST_CHAIN = 32
"""A sum of up to this many terms keeps the grouping that it was written with."""
_PRECEDENCE = {
    **dict.fromkeys(("==", "<", "<=", ">", ">="), 0),
    **{"|": 1, "&": 2, "+": 3, "-": 3, "*": 4, "/": 4, "@": 4, "negative": 5, "~": 5, "**": 6},
}


class Equation(Node):
    """`left == right`. It holds at all times, and may be solved for any unknown in it."""

    def __init__(self, left: Term, right: Term) -> None:
        super().__init__("==", left, right)
        self.place = caller()

    def __and__(self, other: Condition | Equation) -> Condition:
        return as_condition(self) & other

    def __or__(self, other: Condition | Equation) -> Condition:
        return as_condition(self) | other

    def __invert__(self) -> Condition:
        return ~as_condition(self)


Equations: TypeAlias = Sequence[Equation]
"""Annotate a base's `equations` with this, and type checkers let subclasses change their number."""


class Condition(Node):
    """A comparison, or several joined by `&`, `|` and `~`. Its changes are events."""

    def __and__(self, other: Condition | Equation) -> Condition:
        return Condition("&", self, as_condition(other))

    def __or__(self, other: Condition | Equation) -> Condition:
        return Condition("|", self, as_condition(other))

    def __invert__(self) -> Condition:
        return Condition("~", self)


class Equality(Condition):
    """`left == right` as a condition: neither is above the other."""

    def __init__(self, left: Node, right: Node) -> None:
        super().__init__("&", Condition(">=", left, right), Condition("<=", left, right))

    def __repr__(self) -> str:
        return " == ".join(side._within(1) for side in self.operands[0].operands)

    def _within(self, level: int) -> str:
        return f"({self!r})"


class Term(Node):
    """A real quantity with a unit."""

    __hash__ = Node.__hash__
    # Makes a NumPy scalar on the left of an operator defer to this class.
    __array_ufunc__ = None

    def __eq__(self, other: Term | float) -> Equation:  # type: ignore[override]
        return Equation(self, as_term(other))

    def __ne__(self, other: Term | float) -> Condition:  # type: ignore[override]
        if not (_is_discrete(self) and _is_discrete(as_term(other))):
            raise ModelError(
                f"{caller()}: `{self!r} != {other!r}` has no meaning here. Use < or >."
            )
        return ~(self == other)

    def __lt__(self, other: Term | float) -> Condition:
        return Condition("<", self, as_term(other))

    def __le__(self, other: Term | float) -> Condition:
        return Condition("<=", self, as_term(other))

    def __gt__(self, other: Term | float) -> Condition:
        return Condition(">", self, as_term(other))

    def __ge__(self, other: Term | float) -> Condition:
        return Condition(">=", self, as_term(other))

    def __add__(self, other: Term | float) -> Term:
        left: Node = self
        right: Node = as_term(other)
        # Python's sum() would nest as deep as it is long, beyond the reach of any recursion. So a
        # long sum pairs its last terms off, as a binary counter carries.
        while left.addends > _LONGEST_CHAIN and left.operands[1].addends <= right.addends:
            left, right = left.operands[0], Operation("+", left.operands[1], right)
        return Operation("+", left, right)

    def __radd__(self, other: float) -> Term:
        return Operation("+", as_term(other), self)

    def __sub__(self, other: Term | float) -> Term:
        return Operation("-", self, as_term(other))

    def __rsub__(self, other: float) -> Term:
        return Operation("-", as_term(other), self)

    def __mul__(self, other: Term | float) -> Term:
        return Operation("*", self, as_term(other))

    def __rmul__(self, other: float) -> Term:
        return Operation("*", as_term(other), self)

    def __truediv__(self, other: Term | float) -> Term:
        return Operation("/", self, as_term(other))

    def __rtruediv__(self, other: float) -> Term:
        return Operation("/", as_term(other), self)

    def __pow__(self, other: Term | float) -> Term:
        return Operation("**", self, as_term(other))

    def __rpow__(self, other: float) -> Term:
        return Operation("**", as_term(other), self)

    def __neg__(self) -> Term:
        return Operation("negative", self)

    def __pos__(self) -> Term:
        return self

    def __abs__(self) -> Term:
        return Operation("abs", self)

    def __matmul__(self, other: Term) -> Term:
        return Operation("@", self, as_term(other))

    def __getitem__(self, key: int | Term | slice) -> Term:
        return Indexed(self, key)

    def __iter__(self) -> NoReturn:
        raise ModelError(
            f"{caller()}: Python cannot loop over `{self!r}`, since an array's size is only known "
            "when the FMU is built. Use slices, and x.sum()."
        )

    def sum(self) -> Term:
        """Of an array's elements."""
        return Operation("sum", self)

    @property
    def size(self) -> Term:
        """The number of an array's elements, or of a matrix's rows."""
        return Length(self)

    def __xor__(self, other: object) -> NoReturn:
        raise ModelError(f"{caller()}: `{self!r} ^ {other!r}` is no power in Python. Write **.")

    def __float__(self) -> NoReturn:
        raise ModelError(
            f"{caller()}: `{self!r}` has no value while the class is being defined. "
            "Import sin, exp, sqrt and their kin from cobond_fmus, not from math."
        )


class Operation(Term):
    """A term made of others.

    It is no base of any other term, since Python swaps the sides of `base == subclass`.
    """


class Indexed(Term):
    """An element of an array, or a slice of it."""

    def __init__(self, array: Term, key: int | Term | slice) -> None:
        super().__init__("index", array)
        self.key = key
        for bound in self._bounds():
            if not isinstance(bound, numbers.Integral | Term | None):
                raise ModelError(f"{caller()}: `{bound!r}` is no index. Give a whole number.")

    def _bounds(self) -> tuple[int | Term | None, ...]:
        key = self.key
        return (key.start, key.stop, key.step) if isinstance(key, slice) else (key,)

    def __repr__(self) -> str:
        key = ":".join("" if n is None else repr(n) for n in self._bounds()).removesuffix(":")
        return f"{self.operands[0]._within(len(_PRECEDENCE))}[{key}]"


class Length(Term):
    """The size of an array. The array is no operand, since its values do not matter."""

    def __init__(self, array: Term) -> None:
        super().__init__("size")
        self.array = array

    def __repr__(self) -> str:
        return f"{self.array._within(len(_PRECEDENCE))}.size"


def array_of(node: Node) -> Node:
    """What a node is an element or a slice of, or else the node itself."""
    return array_of(node.operands[0]) if isinstance(node, Indexed) else node


class Number(Term):
    """A literal. Without a unit it is dimensionless, except zero, which fits any unit."""

    def __init__(self, value: float, unit: Unit | None = None) -> None:
        super().__init__("number")
        self.value = value
        self.unit = unit

    def __repr__(self) -> str:
        digits = _MULTIPLES_OF_PI.get(self.value) or repr(self.value).removesuffix(".0")
        return f'constant({digits}, "{self.unit.name}")' if self.unit else digits


_MULTIPLES_OF_PI = {math.pi: "pi", 2 * math.pi: "(2 * pi)"}


class Time(Term):
    """The simulation time, in seconds."""

    is_continuous = True

    def __repr__(self) -> str:
        return "time"


def as_term(value: object) -> Term:
    if isinstance(value, Term):
        return value
    if isinstance(value, numbers.Real) and not isinstance(value, bool) and math.isfinite(value):
        return Number(float(value))
    remedy = (
        "Write where(condition, 1, 0)."
        if isinstance(value, Condition)
        else "Use variables, a port's quantities and finite numbers."
    )
    raise ModelError(f"{caller()}: `{value!r}` is not a quantity. {remedy}")


def as_condition(value: object) -> Condition:
    if isinstance(value, Condition):
        return value
    if isinstance(value, Equation) and _is_discrete(value):
        return Equality(*value.operands)
    raise ModelError(
        f"{caller()}: `{value!r}` is not a condition. Compare with <, <=, > or >=. Only discretes, "
        "parameters and numbers can be compared with ==."
    )


def _is_discrete(node: Node) -> bool:
    return not any(part.is_continuous for part in node.walk())


def caller() -> str:
    """The file and line of the declaration that is being run."""
    file, line = calling_place()
    return f"{Path(file).name}:{line}"


def calling_place() -> tuple[str, int]:
    frame = sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__package__") == __package__:
        frame = frame.f_back
    return frame.f_code.co_filename, frame.f_lineno
