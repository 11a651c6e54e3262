"""Dual numbers, which carry their derivatives: forward-mode automatic differentiation.

Like C, and unlike Python's floats, they give an infinity or NaN where a result is undefined.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Number: TypeAlias = Any
"""A float or a Dual."""


class Dual:
    __slots__ = ("slopes", "term_size", "value")
    __array_ufunc__ = None  # NumPy's scalars then leave mixed arithmetic to this class.

    def __init__(self, value: Any, slopes: dict[Hashable, float], term_size: float = 0.0) -> None:
        self.value = value
        self.slopes = slopes
        self.term_size = term_size + abs(value)
        """The summed magnitudes of its terms. Its rounding error is proportional to this."""

    def __add__(self, other: Number) -> Dual:
        return chain(self.value + plain(other), (1.0, self), (1.0, other))

    def __sub__(self, other: Number) -> Dual:
        return chain(self.value - plain(other), (1.0, self), (-1.0, other))

    def __rsub__(self, other: Number) -> Dual:
        return chain(other - self.value, (-1.0, self))

    def __mul__(self, other: Number) -> Dual:
        return chain(self.value * plain(other), (plain(other), self), (self.value, other))

    def __truediv__(self, other: Number) -> Dual:
        divisor = plain(other)
        ratio = self.value / divisor
        return chain(ratio, (1 / divisor, self), (-ratio / divisor, other))

    def __rtruediv__(self, other: Number) -> Dual:
        return chain(other / self.value, (-other / self.value**2, self))

    def __pow__(self, exponent: Number) -> Dual:
        return _power(self, exponent)

    def __neg__(self) -> Dual:
        return chain(-self.value, (-1.0, self))

    __radd__ = __add__
    __rmul__ = __mul__


def plain(number: Number) -> Any:
    return number.value if type(number) is Dual else np.float64(number)


def chain(value: Any, *terms: tuple[Any, Number]) -> Dual:
    """A result, from its value and its partial derivative by each operand."""
    slopes: dict[Hashable, float] = {}
    term_size = 0.0
    for partial, operand in terms:
        # A zero factor wins over an infinite slope, as in a branch that a switch has turned off.
        if type(operand) is Dual and partial != 0:
            term_size += abs(partial) * operand.term_size
            for key, slope in operand.slopes.items():
                slopes[key] = slopes.get(key, 0.0) + partial * slope
    return Dual(value, slopes, term_size)


def seeded(values: Iterable[float], first: int = 0) -> list[Dual]:
    """Independent variables, numbered from `first`."""
    return [Dual(np.float64(value), {key: 1.0}) for key, value in enumerate(values, first)]


def slope_matrix(results: Sequence[Number], count: int) -> NDArray[np.float64]:
    """The Jacobian of `results` by the variables numbered below `count`."""
    matrix = np.zeros((len(results), count))
    for row, result in zip(matrix, results, strict=True):
        if type(result) is Dual:
            for key, slope in result.slopes.items():
                if isinstance(key, int) and key < count:
                    row[key] = slope
    return matrix


def _power(base: Number, exponent: Number) -> Dual:
    x, n = plain(base), plain(exponent)
    value = x**n
    by_exponent = value * np.log(x) if type(exponent) is Dual and value != 0 else 0.0
    return chain(value, (n * x ** (n - 1) if n else 0.0, base), (by_exponent, exponent))


def _atan2(y: Number, x: Number) -> Dual:
    a, b = plain(y), plain(x)
    return chain(np.arctan2(a, b), (b / (a * a + b * b), y), (-a / (a * a + b * b), x))


def _unary(function: Callable[[Any], Any], slope: Callable[[Any], Any]) -> Callable[[Number], Dual]:
    return lambda x: chain(function(plain(x)), (slope(plain(x)), x))


FUNCTIONS: dict[str, Callable[..., Number]] = {
    "sin": _unary(np.sin, np.cos),
    "cos": _unary(np.cos, lambda x: -np.sin(x)),
    "tan": _unary(np.tan, lambda x: np.cos(x) ** -2),
    "asin": _unary(np.arcsin, lambda x: (1 - x * x) ** -0.5),
    "acos": _unary(np.arccos, lambda x: -((1 - x * x) ** -0.5)),
    "atan": _unary(np.arctan, lambda x: 1 / (1 + x * x)),
    "sinh": _unary(np.sinh, np.cosh),
    "cosh": _unary(np.cosh, np.sinh),
    "tanh": _unary(np.tanh, lambda x: np.cosh(x) ** -2),
    "exp": _unary(np.exp, np.exp),
    "log": _unary(np.log, lambda x: 1 / x),
    "sqrt": _unary(np.sqrt, lambda x: 0.5 / np.sqrt(x)),
    "fabs": _unary(np.abs, np.sign),
    "sign": _unary(np.sign, lambda x: 0.0),
    "floor": _unary(np.floor, lambda x: 0.0),
    "atan2": _atan2,
    "pow": _power,
    # NumPy's choose a NaN if there is one, as the C runtime does.
    "min": lambda *numbers: numbers[np.argmin(list(map(plain, numbers)))],
    "max": lambda *numbers: numbers[np.argmax(list(map(plain, numbers)))],
    "plain": plain,
}
