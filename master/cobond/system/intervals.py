"""Interval arithmetic: bounds on a formula and its slope over a time span, and its smoothness.

The bounds are those of the formula as floating point evaluates it. Rounding is monotone, so they
need no outward rounding, and on a span of two neighbouring floats they are exact.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

from cobond.system.sources import OPERATIONS, Formula, evaluate

Interval: TypeAlias = tuple[float, float]

ANYTHING: Interval = (-math.inf, math.inf)
UNDEFINED: Interval = (math.nan, math.nan)
ZERO: Interval = (0.0, 0.0)
ONE: Interval = (1.0, 1.0)


@dataclass(slots=True)
class Enclosure:
    first: float
    last: float
    """The values at the span's ends."""
    value: Interval
    slope: Interval
    smooth: bool
    """Certainly without a jump or a kink."""
    angle: Interval | None = None
    """If the value is a sine, its argument: `asin` or `acos` of it has kinks at the peaks."""


def _hull(*values: float) -> Interval:
    return ANYTHING if any(map(math.isnan, values)) else (min(values), max(values))


def _between(a: float, b: float) -> Interval:
    """`_hull` for two values, at a fifth of its cost."""
    return (a, b) if a <= b else (b, a) if b < a else ANYTHING


def _add(a: Interval, b: Interval) -> Interval:
    return _between(a[0] + b[0], a[1] + b[1])


def _negate(a: Interval) -> Interval:
    return -a[1], -a[0]


def _multiply(a: Interval, b: Interval) -> Interval:
    if ZERO in (a, b):
        return ZERO
    if a[0] == a[1] or b[0] == b[1]:
        return _between(a[0] * b[0], a[1] * b[1])
    return _hull(a[0] * b[0], a[0] * b[1], a[1] * b[0], a[1] * b[1])


def _divide(a: Interval, b: Interval) -> Interval:
    if b[0] <= 0 <= b[1]:
        return UNDEFINED if b == ZERO else ANYTHING
    return _hull(a[0] / b[0], a[0] / b[1], a[1] / b[0], a[1] / b[1])


def _abs(a: Interval) -> Interval:
    return max(a[0], -a[1], 0.0), max(-a[0], a[1])


def _monotone(function: Callable[[float], float], a: Interval) -> Interval:
    low, high = evaluate(function, a[0]), evaluate(function, a[1])
    if math.isnan(low) and math.isnan(high) and a[0] * a[1] > 0:
        return UNDEFINED
    return _between(low, high)


def _passes(a: Interval, phase: float, period: float) -> bool:
    """Whether `a` holds `phase` plus a multiple of `period`."""
    if a[0] == a[1] or not a[1] - a[0] < period:
        return a[0] != a[1]
    return math.floor((a[0] - phase) / period) != math.floor((a[1] - phase) / period)


def _sinusoid(function: Callable[[float], float], crest: float, a: Interval) -> Interval:
    ends = _monotone(function, a)
    return (
        -1.0 if _passes(a, crest + math.pi, math.tau) else ends[0],
        1.0 if _passes(a, crest, math.tau) else ends[1],
    )


_sin = partial(_sinusoid, math.sin, math.pi / 2)
_cos = partial(_sinusoid, math.cos, 0.0)


def _power(a: Interval, exponent: float) -> Interval:
    if exponent < 0 and a[0] <= 0 <= a[1]:
        return ANYTHING
    return _monotone(lambda x: math.pow(x, exponent), _abs(a) if exponent % 2 == 0 else a)


def _arcsine_slope(a: Interval) -> Interval:
    return _power(_add(ONE, _negate(_power(a, 2))), -0.5)


_SLOPES: dict[str, Callable[[Interval], Interval]] = {
    "negate": lambda a: (-1.0, -1.0),
    "sqrt": lambda a: _multiply((0.5, 0.5), _power(a, -0.5)),
    "exp": lambda a: _monotone(math.exp, a),
    "log": lambda a: _divide(ONE, a),
    "log10": lambda a: _divide((1 / math.log(10),) * 2, a),
    "sin": _cos,
    "cos": lambda a: _negate(_sin(a)),
    "tan": lambda a: _power(_cos(a), -2),
    "asin": _arcsine_slope,
    "acos": lambda a: _negate(_arcsine_slope(a)),
    "atan": lambda a: _divide(ONE, _add(ONE, _power(a, 2))),
    "sinh": lambda a: _monotone(math.cosh, _abs(a)),
    "cosh": lambda a: _monotone(math.sinh, a),
    "tanh": lambda a: _add(ONE, _negate(_power(_monotone(math.tanh, a), 2))),
}

_LINEAR = frozenset(("add", "subtract", "multiply", "divide"))
_ARITHMETIC = _LINEAR | {"power", "atan2"}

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
        return _hull(*corners), _divide(turn, _add(_power(a.value, 2), _power(b.value, 2))), smooth
    if b.value[0] == b.value[1]:
        rate = _multiply(b.value, _power(a.value, b.value[0] - 1))
        return _power(a.value, b.value[0]), _multiply(rate, a.slope), smooth
    if a.value[0] <= 0:
        return ANYTHING, ANYTHING, smooth
    value = _hull(*(evaluate(math.pow, x, y) for x in a.value for y in b.value))
    rate = _add(
        _multiply(b.slope, _monotone(math.log, a.value)),
        _multiply(b.value, _divide(a.slope, a.value)),
    )
    return value, _multiply(value, rate), smooth


def _constant(value: float) -> Enclosure:
    return Enclosure(value, value, (value, value), ZERO, True)


def _piecewise_constant(low: float, high: float) -> _Bounds:
    """A piecewise constant result, which is smooth whatever its operands do while it stays."""
    return ((low, high), ZERO, True) if low == high else ((low, high), ANYTHING, False)


def _truth(a: Interval) -> Interval:
    return ZERO if a == ZERO else (0.0, 1.0) if a[0] <= 0 <= a[1] else ONE


def _floor(a: Interval) -> Interval:
    if math.isfinite(a[0] + a[1]):
        return float(math.floor(a[0])), float(math.floor(a[1]))
    return ANYTHING


def _linear(name: str, a: Enclosure, b: Enclosure) -> Enclosure | None:
    """A fast path for the commonest case: arithmetic with a constant, and all of it finite."""
    if b.slope is ZERO and b.smooth and b.first == b.value[0] == b.value[1]:
        c, moving = b.first, a
    elif a.slope is ZERO and a.smooth and a.first == a.value[0] == a.value[1] and name != "divide":
        c, moving = a.first, b
    else:
        return None
    first, last, (low, high), slope = moving.first, moving.last, moving.value, moving.slope
    if name == "subtract" and moving is not a:
        first, last, low, high, slope = c - first, c - last, c - high, c - low, _negate(slope)
    elif name in ("add", "subtract"):
        c = c if name == "add" else -c
        first, last, low, high = first + c, last + c, low + c, high + c
    elif not c:
        return None
    elif name == "multiply":
        first, last, low, high = first * c, last * c, low * c, high * c
        slope = slope if slope is ZERO else _between(slope[0] * c, slope[1] * c)
    else:
        first, last, low, high = first / c, last / c, low / c, high / c
        slope = slope if slope is ZERO else _between(slope[0] / c, slope[1] / c)
    if not math.isfinite(first + last + low + high):
        return None
    return Enclosure(first, last, (low, high) if low <= high else (high, low), slope, moving.smooth)


class _IntervalEvaluator:
    """Applies operations to enclosures."""

    def __init__(self, ends_only: bool, tracks_resolution: bool = False) -> None:
        self.ends_only, self.tracks_resolution = ends_only, tracks_resolution
        self.resolution = 0.0
        """The longest time that any intermediate result takes to change by one rounding error."""

    def run(self, formula: Formula, start: float, end: float) -> Enclosure:
        stack: list[Enclosure] = []
        for name, argument in formula.code:
            if name == "number":
                stack.append(_constant(argument))
            elif name == "time":
                stack.append(Enclosure(start, end, (start, end), ONE, True))
            elif name == "where":
                stack[-3:] = [self._choose(*stack[-3:])]
            else:
                b = stack.pop() if OPERATIONS[name][0] == 2 else None
                stack[-1] = self.apply(name, stack[-1], b)
        return stack[0]

    def apply(self, name: str, a: Enclosure, b: Enclosure | None) -> Enclosure:
        result = (b and name in _LINEAR and _linear(name, a, b)) or self._general(name, a, b)
        if self.tracks_resolution and abs(result.slope[0]) > 0:
            size = max(abs(result.first), abs(a.first) if name in ("add", "subtract") else 0.0)
            self.resolution = max(self.resolution, math.ulp(size) / abs(result.slope[0]))
        return result

    def _general(self, name: str, a: Enclosure, b: Enclosure | None) -> Enclosure:
        function = OPERATIONS[name][1]
        if b is None:
            first, last, b = evaluate(function, a.first), evaluate(function, a.last), a
        else:
            first, last = evaluate(function, a.first, b.first), evaluate(function, a.last, b.last)
        if (math.isnan(a.value[0]) or math.isnan(b.value[0])) and name not in ("and", "or"):
            # No comparison with what is undefined holds, so `min` and `max` give their first.
            is_first = name in ("min", "max")
            bounds = (a.value, a.slope, a.smooth) if is_first else ((first, first), ZERO, True)
        elif self.ends_only and name in ("equal", "not", "and", "or"):
            bounds = _piecewise_constant(*_between(first, last))
        elif name in _SLOPES:
            bounds = _function(name, a)
        elif name in _ARITHMETIC:
            bounds = _arithmetic(name, a, b)
        else:
            bounds = self._branching(name, a, b)
        result = self._narrowed(first, last, bounds)
        if name in ("sin", "cos"):
            result.angle = _add(a.value, ZERO if name == "sin" else (math.pi / 2,) * 2)
        return result

    def _narrowed(self, first: float, last: float, bounds: _Bounds) -> Enclosure:
        value, slope, smooth = bounds
        # Bounds on `t - 0.999 * t` are far too wide, but a monotone value lies between its ends.
        is_monotone = smooth and (slope[0] >= 0 or slope[1] <= 0) and value != ANYTHING
        if (self.ends_only or is_monotone) and not math.isnan(value[0]):
            value = _between(first, last)
        return Enclosure(first, last, value, slope, smooth)

    def _choose(self, condition: Enclosure, a: Enclosure, b: Enclosure) -> Enclosure:
        first, last = (a if condition.first else b).first, (a if condition.last else b).last
        truth = _truth(condition.value)
        if truth[0] != truth[1]:
            return self._narrowed(first, last, (_hull(*a.value, *b.value), ANYTHING, False))
        chosen = a if truth == ONE else b
        return self._narrowed(first, last, (chosen.value, chosen.slope, chosen.smooth))

    def _branching(self, name: str, a: Enclosure, b: Enclosure) -> _Bounds:
        low, high = a.value
        if name == "floor":
            return _piecewise_constant(*_floor(a.value))
        if name == "sign":
            return _piecewise_constant(OPERATIONS[name][1](low), OPERATIONS[name][1](high))
        if name == "abs":
            if low < 0 <= high:
                return _abs(a.value), ANYTHING, False
            return _abs(a.value), a.slope if low >= 0 else _negate(a.slope), a.smooth
        if name == "not":
            return _piecewise_constant(*_add(ONE, _negate(_truth(a.value))))
        if name in ("and", "or"):
            return _piecewise_constant(
                *map(min if name == "and" else max, _truth(a.value), _truth(b.value))
            )
        if name == "modulo":
            turns = _floor(self.apply("divide", a, b).value)
            if turns[0] != turns[1]:
                return _hull(0.0, *b.value), ANYTHING, False
            rest = self.apply("subtract", a, self.apply("multiply", b, _constant(turns[0])))
            return rest.value, rest.slope, rest.smooth
        low, high = self.apply("subtract", a, b).value
        if name == "less":
            return _piecewise_constant(float(high < 0), float(low < 0))
        if name == "less_equal":
            return _piecewise_constant(float(high <= 0), float(low <= 0))
        if name == "equal":
            return _piecewise_constant(float(low == high == 0), float(low <= 0 <= high))
        if low < 0 <= high:
            pick = min if name == "min" else max
            return (pick(a.value[0], b.value[0]), pick(a.value[1], b.value[1])), ANYTHING, False
        chosen = a if (high < 0) == (name == "min") else b
        return chosen.value, chosen.slope, chosen.smooth


def enclose(formula: Formula, start: float, end: float, ends_only: bool = False) -> Enclosure:
    """With `ends_only`, every value is taken to lie between those at the two ends."""
    return _IntervalEvaluator(ends_only).run(formula, start, end)


def resolution_and_slope(formula: Formula, time: float) -> tuple[float, float]:
    """The least change of time that rounding lets the formula notice here, and its slope."""
    span = _IntervalEvaluator(ends_only=True, tracks_resolution=True)
    slope = span.run(formula, time, time).slope[0]
    return max(span.resolution, math.ulp(time)), slope
