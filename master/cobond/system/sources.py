"""Inputs known ahead of the run: formulas and tables, as data that either engine evaluates."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

OPERATIONS: dict[str, tuple[int, Callable[..., float]]] = {
    "add": (2, lambda a, b: a + b),
    "subtract": (2, lambda a, b: a - b),
    "multiply": (2, lambda a, b: a * b),
    "divide": (2, lambda a, b: a / b),
    "power": (2, math.pow),
    "modulo": (2, lambda a, b: a - b * float(math.floor(a / b))),
    "min": (2, lambda a, b: b if b < a else a),
    "max": (2, lambda a, b: b if b > a else a),
    "atan2": (2, math.atan2),
    "less": (2, lambda a, b: float(a < b)),
    "less_equal": (2, lambda a, b: float(a <= b)),
    "equal": (2, lambda a, b: float(a == b)),
    "and": (2, lambda a, b: float(a != 0 and b != 0)),
    "or": (2, lambda a, b: float(a != 0 or b != 0)),
    "not": (1, lambda a: float(a == 0)),
    "negate": (1, lambda a: -a),
    "abs": (1, abs),
    "sign": (1, lambda a: float((a > 0) - (a < 0))),
    "floor": (1, lambda a: float(math.floor(a))),
    "sqrt": (1, math.sqrt),
    "exp": (1, math.exp),
    "log": (1, math.log),
    "log10": (1, math.log10),
    "sin": (1, math.sin),
    "cos": (1, math.cos),
    "tan": (1, math.tan),
    "asin": (1, math.asin),
    "acos": (1, math.acos),
    "atan": (1, math.atan),
    "sinh": (1, math.sinh),
    "cosh": (1, math.cosh),
    "tanh": (1, math.tanh),
    "where": (3, lambda condition, a, b: a if condition != 0 else b),
}
"""Each operation's number of operands and its meaning. The kernel has the same, in this order."""

MAX_STACK = 128
"""The depth of the stack on which the kernel evaluates a formula."""


def evaluate(function: Callable[..., float], *operands: float) -> float:
    """NaN, not an exception, where the result is not finite: a `where` may yet discard it."""
    try:
        result = function(*operands)
    except (ArithmeticError, ValueError):
        return math.nan
    return result if math.isfinite(result) else math.nan


@dataclass(frozen=True)
class Formula:
    """A parsed expression in postfix order.

    Each instruction is ("number", value), ("time", 0), ("signal", index) or (operation, 0).
    An operation whose result is not finite gives NaN.
    """

    text: str
    code: tuple[tuple[str, float], ...]

    def __call__(self, time: float, signals: Sequence[float] = ()) -> float:
        stack: list[float] = []
        for name, argument in self.code:
            if name == "number":
                stack.append(argument)
            elif name == "time":
                stack.append(time)
            elif name == "signal":
                stack.append(signals[int(argument)])
            else:
                count, function = OPERATIONS[name]
                stack[-count:] = [evaluate(function, *stack[-count:])]
        return stack[0]


@dataclass(frozen=True, eq=False)
class Table:
    """Values at non-decreasing times. A repeated time is a jump, and holds the later value."""

    text: str
    times: NDArray[np.float64]
    values: NDArray[np.float64]
    held: bool = False
    repeats: bool = False
    unit: str = ""
    """The one in which its file gave the values, if it named one."""

    def __call__(self, time: float) -> float:
        times, values = self.times, self.values
        if self.repeats:
            period = float(times[-1] - times[0])
            time -= period * math.floor((time - float(times[0])) / period)
        row = int(times.searchsorted(time, side="right")) - 1
        if row < 0 or self.held or row == len(times) - 1:
            return float(values[max(row, 0)])
        share = (time - times[row]) / (times[row + 1] - times[row])
        return float(values[row] + share * (values[row + 1] - values[row]))

    def limits(self) -> tuple[NDArray[np.float64], NDArray[np.float64], NDArray[np.float64]]:
        """The distinct times, and the first and the last value given for each."""
        is_new = np.diff(self.times) > 0
        first, last = np.append(True, is_new), np.append(is_new, True)
        return self.times[first], self.values[first], self.values[last]


@dataclass(frozen=True)
class Breakpoint:
    """An instant at which a source jumps or bends.

    Rounding can put the change a few floats away from `time`: the source is still on its old
    branch at `before`, and on its new one at `after`. Changes up to `until` count as this one.
    """

    time: float
    before: float
    after: float
    jumps: bool
    until: float = -math.inf


def only_jumps(source: Formula | Table | None) -> bool:
    """It is constant between known times, as the changes of a timeline are."""
    return isinstance(source, Table) and source.held
