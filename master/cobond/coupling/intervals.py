"""Bounds on a formula and its slope over a span of time, and whether it is smooth there.

The bounds are those of the formula as floating point evaluates it. Rounding is monotone, so they
need no outward rounding, and on a span of two neighbouring floats they are exact.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

from cobond.coupling.sources import OPERATIONS, Formula

Interval: TypeAlias = tuple[float, float]

ANYTHING: Interval = (-math.inf, math.inf)
UNDEFINED: Interval = (math.nan, math.nan)
ZERO: Interval = (0.0, 0.0)
ONE: Interval = (1.0, 1.0)


class Enclosure(NamedTuple):
    first: float
    last: float
    """The values at the span's ends."""
    value: Interval
    slope: Interval
    smooth: bool
    """Certainly without a jump or a kink."""
    angle: Interval | None = None
    """Where the value is the sine of this, whose turning points `asin` and `acos` make kinks."""


def _hull(*values: float) -> Interval:
    return ANYTHING if any(map(math.isnan, values)) else (min(values), max(values))


def _add(a: Interval, b: Interval) -> Interval:
    return _hull(a[0] + b[0], a[1] + b[1])


def _negate(a: Interval) -> Interval:
    return -a[1], -a[0]


def _multiply(a: Interval, b: Interval) -> Interval:
    if ZERO in (a, b):
        return ZERO
    return _hull(a[0] * b[0], a[0] * b[1], a[1] * b[0], a[1] * b[1])


def _divide(a: Interval, b: Interval) -> Interval:
    if b[0] <= 0 <= b[1]:
        return UNDEFINED if b == ZERO else ANYTHING
    return _hull(a[0] / b[0], a[0] / b[1], a[1] / b[0], a[1] / b[1])


def _abs(a: Interval) -> Interval:
    return max(a[0], -a[1], 0.0), max(-a[0], a[1])


def _at(function: Callable[..., float], *operands: float) -> float:
    try:
        result = function(*operands)
    except (ArithmeticError, ValueError):
        return math.nan
    return result if math.isfinite(result) else math.nan


def _monotone(function: Callable[[float], float], a: Interval) -> Interval:
    low, high = _at(function, a[0]), _at(function, a[1])
    if math.isnan(low) and math.isnan(high) and a[0] * a[1] > 0:
        return UNDEFINED
    return _hull(low, high)


def _passes(a: Interval, phase: float, period: float) -> bool:
    """Whether `a` holds `phase` plus a multiple of `period`."""
    if a[0] == a[1] or not a[1] - a[0] < period:
        return a[0] != a[1]
    return math.floor((a[0] - phase) / period) != math.floor((a[1] - phase) / period)


def _wave(function: Callable[[float], float], crest: float, a: Interval) -> Interval:
    ends = _monotone(function, a)
    return (
        -1.0 if _passes(a, crest + math.pi, math.tau) else ends[0],
        1.0 if _passes(a, crest, math.tau) else ends[1],
    )


def _sin(a: Interval) -> Interval:
    return _wave(math.sin, math.pi / 2, a)


def _cos(a: Interval) -> Interval:
    return _wave(math.cos, 0.0, a)


def _raise(a: Interval, exponent: float) -> Interval:
    if exponent < 0 and a[0] <= 0 <= a[1]:
        return ANYTHING
    return _monotone(lambda x: math.pow(x, exponent), _abs(a) if exponent % 2 == 0 else a)


def _arcsine_slope(a: Interval) -> Interval:
    return _raise(_add(ONE, _negate(_raise(a, 2))), -0.5)


_SLOPES: dict[str, Callable[[Interval], Interval]] = {
    "negate": lambda a: (-1.0, -1.0),
    "sqrt": lambda a: _multiply((0.5, 0.5), _raise(a, -0.5)),
    "exp": lambda a: _monotone(math.exp, a),
    "log": lambda a: _divide(ONE, a),
    "log10": lambda a: _divide((1 / math.log(10),) * 2, a),
    "sin": _cos,
    "cos": lambda a: _negate(_sin(a)),
    "tan": lambda a: _raise(_cos(a), -2),
    "asin": _arcsine_slope,
    "acos": lambda a: _negate(_arcsine_slope(a)),
    "atan": lambda a: _divide(ONE, _add(ONE, _raise(a, 2))),
    "sinh": lambda a: _monotone(math.cosh, _abs(a)),
    "cosh": lambda a: _monotone(math.sinh, a),
    "tanh": lambda a: _add(ONE, _negate(_raise(_monotone(math.tanh, a), 2))),
}

_Bounds: TypeAlias = tuple[Interval, Interval, bool]
"""Value, slope and smoothness."""


def _function(name: str, a: Enclosure) -> _Bounds:
    smooth = a.smooth
    if name in ("sin", "cos"):
        value = (_sin if name == "sin" else _cos)(a.value)
    elif name == "tan" and (cosine := _cos(a.value))[0] <= 0 <= cosine[1]:
        return ANYTHING, ANYTHING, False
    else:
        value = _monotone(OPERATIONS[name][1], _abs(a.value) if name == "cosh" else a.value)
    if name in ("asin", "acos") and a.angle is not None:
        smooth = smooth and not _passes(a.angle, math.pi / 2, math.pi)
    return value, _multiply(_SLOPES[name](a.value), a.slope), smooth


def _arithmetic(name: str, a: Enclosure, b: Enclosure) -> _Bounds:
    smooth = a.smooth and b.smooth
    if name == "add":
        return _add(a.value, b.value), _add(a.slope, b.slope), smooth
    if name == "subtract":
        return _add(a.value, _negate(b.value)), _add(a.slope, _negate(b.slope)), smooth
    if name == "multiply":
        slope = _add(_multiply(a.slope, b.value), _multiply(a.value, b.slope))
        return _multiply(a.value, b.value), slope, smooth or ZERO in (a.value, b.value)
    if name == "divide":
        value = _divide(a.value, b.value)
        return value, _divide(_add(a.slope, _negate(_multiply(value, b.slope))), b.value), smooth
    if name == "atan2":
        if b.value[0] <= 0 and a.value[0] < 0 <= a.value[1]:
            return (-math.pi, math.pi), ANYTHING, False
        corners = (math.atan2(y, x) for y in a.value for x in b.value)
        turn = _add(_multiply(b.value, a.slope), _negate(_multiply(a.value, b.slope)))
        return _hull(*corners), _divide(turn, _add(_raise(a.value, 2), _raise(b.value, 2))), smooth
    if b.value[0] == b.value[1]:
        rate = _multiply(b.value, _raise(a.value, b.value[0] - 1))
        return _raise(a.value, b.value[0]), _multiply(rate, a.slope), smooth
    if a.value[0] <= 0:
        return ANYTHING, ANYTHING, smooth
    value = _hull(*(_at(math.pow, x, y) for x in a.value for y in b.value))
    rate = _add(
        _multiply(b.slope, _monotone(math.log, a.value)),
        _multiply(b.value, _divide(a.slope, a.value)),
    )
    return value, _multiply(value, rate), smooth


def _constant(value: float) -> Enclosure:
    return Enclosure(value, value, (value, value), ZERO, True)


def _level(low: float, high: float) -> _Bounds:
    """A piecewise constant result, which is smooth whatever its operands do while it stays."""
    return ((low, high), ZERO, True) if low == high else ((low, high), ANYTHING, False)


def _truth(a: Interval) -> Interval:
    return ZERO if a == ZERO else (0.0, 1.0) if a[0] <= 0 <= a[1] else ONE


def _either(a: Enclosure, b: Enclosure) -> _Bounds:
    return _hull(*a.value, *b.value), ANYTHING, False


def _floor(a: Interval) -> Interval:
    if math.isfinite(a[0] + a[1]):
        return float(math.floor(a[0])), float(math.floor(a[1]))
    return ANYTHING


class _Span:
    """Applies operations to enclosures."""

    def __init__(self, ends_only: bool) -> None:
        self.ends_only = ends_only
        self.grain = 0.0
        """The longest time that any result takes to move by its own rounding error."""

    def run(self, formula: Formula, start: float, end: float) -> Enclosure:
        stack: list[Enclosure] = []
        for name, argument in formula.code:
            if name == "number":
                stack.append(_constant(argument))
            elif name == "time":
                stack.append(Enclosure(start, end, (start, end), ONE, True))
            else:
                count = OPERATIONS[name][0]
                stack[-count:] = [self.apply(name, *stack[-count:])]
        return stack[0]

    def apply(self, name: str, *operands: Enclosure) -> Enclosure:
        function = OPERATIONS[name][1]
        first = _at(function, *[operand.first for operand in operands])
        last = _at(function, *[operand.last for operand in operands])
        if name == "where":
            bounds = self._where(*operands)
        elif any(math.isnan(operand.value[0]) for operand in operands):
            bounds = self._undefined(name, first, operands)
        elif self.ends_only and name in ("equal", "not", "and", "or"):
            bounds = _level(*_hull(first, last))
        elif name in _SLOPES:
            bounds = _function(name, *operands)
        elif name in ("add", "subtract", "multiply", "divide", "power", "atan2"):
            bounds = _arithmetic(name, *operands)
        else:
            bounds = self._branching(name, operands[0], operands[-1])
        value, slope, smooth = bounds
        # Bounds on `t - 0.999 * t` are far too wide, but a monotone value lies between its ends.
        is_monotone = smooth and (slope[0] >= 0 or slope[1] <= 0) and value != ANYTHING
        if (self.ends_only or is_monotone) and not math.isnan(value[0]):
            value = _hull(first, last)
        if abs(slope[0]) > 0:
            size = max(abs(first), abs(operands[0].first) if name in ("add", "subtract") else 0.0)
            self.grain = max(self.grain, math.ulp(size) / abs(slope[0]))
        angle = None
        if name in ("sin", "cos"):
            angle = _add(operands[0].value, ZERO if name == "sin" else (math.pi / 2,) * 2)
        return Enclosure(first, last, value, slope, smooth, angle)

    @staticmethod
    def _undefined(name: str, first: float, operands: tuple[Enclosure, ...]) -> _Bounds:
        if name in ("and", "or", "min", "max"):
            settled = all(a.smooth and not a.value[0] < a.value[1] for a in operands)
            return ((first, first), ZERO, True) if settled else (ANYTHING, ANYTHING, False)
        return (first, first), ZERO, True

    @staticmethod
    def _where(condition: Enclosure, a: Enclosure, b: Enclosure) -> _Bounds:
        truth = _truth(condition.value)
        if truth[0] != truth[1]:
            return _either(a, b)
        chosen = a if truth == ONE else b
        return chosen.value, chosen.slope, chosen.smooth

    def _branching(self, name: str, a: Enclosure, b: Enclosure) -> _Bounds:
        low, high = a.value
        if name == "floor":
            return _level(*_floor(a.value))
        if name == "sign":
            return _level(OPERATIONS[name][1](low), OPERATIONS[name][1](high))
        if name == "abs":
            if low < 0 <= high:
                return _abs(a.value), ANYTHING, False
            return _abs(a.value), a.slope if low >= 0 else _negate(a.slope), a.smooth
        if name == "not":
            return _level(*_add(ONE, _negate(_truth(a.value))))
        if name in ("and", "or"):
            return _level(*map(min if name == "and" else max, _truth(a.value), _truth(b.value)))
        if name == "modulo":
            turns = _floor(self.apply("divide", a, b).value)
            if turns[0] != turns[1]:
                return _hull(0.0, *b.value), ANYTHING, False
            rest = self.apply("subtract", a, self.apply("multiply", b, _constant(turns[0])))
            return rest.value, rest.slope, rest.smooth
        low, high = self.apply("subtract", a, b).value
        if name == "less":
            return _level(float(high < 0), float(low < 0))
        if name == "less_equal":
            return _level(float(high <= 0), float(low <= 0))
        if name == "equal":
            return _level(float(low == high == 0), float(low <= 0 <= high))
        if low < 0 <= high:
            pick = min if name == "min" else max
            return (pick(a.value[0], b.value[0]), pick(a.value[1], b.value[1])), ANYTHING, False
        chosen = a if (high < 0) == (name == "min") else b
        return chosen.value, chosen.slope, chosen.smooth


def enclose(formula: Formula, start: float, end: float, ends_only: bool = False) -> Enclosure:
    """With `ends_only`, every value is taken to lie between those at the two ends."""
    return _Span(ends_only).run(formula, start, end)


def grain(formula: Formula, time: float) -> float:
    """How finely the formula, with its rounding errors, resolves time around `time`."""
    span = _Span(ends_only=True)
    span.run(formula, time, time)
    return max(span.grain, math.ulp(time))
