"""Where a formula changes from one branch to another, found by sampling its values."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import TypeAlias

from cobond.system.sources import OPERATIONS, Formula

SHORTEST_SPAN = 1e-30
"""Floats crowd around zero; a span this short counts as an instant."""
_MAX_SECANT_STEPS = 12

_Function: TypeAlias = Callable[[float, float], float]
_Step: TypeAlias = tuple[_Function, int, int, int]
"""A function, the cells of its two operands, and that of its result."""


def _floor(x: float, _: float) -> float:
    return math.floor(x)


_DECISIONS: dict[str, tuple[_Function, _Function]] = {
    "less": (operator.sub, operator.lt),
    "less_equal": (operator.sub, operator.le),
    "min": (operator.sub, operator.lt),
    "max": (operator.sub, operator.lt),
    "modulo": (operator.truediv, _floor),
    "floor": (lambda x, _: x, _floor),
    "sign": (lambda x, _: x, lambda x, _: (x > 0) - (x < 0)),
    "abs": (lambda x, _: x, operator.lt),
}
"""For each branching operation: its event indicator, and the branch as f(indicator, 0)."""


def is_instant(start: float, end: float) -> bool:
    return end - start <= SHORTEST_SPAN or math.nextafter(start, end) == end


def _binary(name: str) -> _Function:
    count, function = OPERATIONS[name]
    return function if count == 2 else lambda a, _: function(a)


class Branches:
    def __init__(self, formula: Formula) -> None:
        self._cells = [0.0, 0.0]
        """The time, zero, the formula's numbers and results, and last the branches taken."""
        self._steps: list[_Step] = []
        self._decisions: list[tuple[_Function, int]] = []
        stack: list[int] = []
        for name, argument in formula.code:
            if name in ("time", "number"):
                stack.append(0 if name == "time" else self._new_cell(argument))
                continue
            count = OPERATIONS[name][0]
            operands, stack[-count:] = stack[-count:], []
            if name in _DECISIONS:
                measure, decide = _DECISIONS[name]
                self._decisions.append((decide, self._add(measure, operands[0], operands[-1])))
            if name == "where":
                condition, a, b = operands
                taken = self._add(lambda condition, a: a if condition else 0.0, condition, a)
                other = self._add(lambda condition, b: 0.0 if condition else b, condition, b)
                stack.append(self._add(operator.add, taken, other))
            else:
                stack.append(self._add(_binary(name), operands[0], operands[-1]))
        self._taken = slice(len(self._cells), None)
        needed = {self._add(decide, cell, 1) for decide, cell in self._decisions}
        for _, a, b, result in reversed(self._steps):
            if result in needed:
                needed |= {a, b}
        self._steps = [step for step in self._steps if step[-1] in needed]

    def _new_cell(self, value: float) -> int:
        self._cells.append(value)
        return len(self._cells) - 1

    def _add(self, function: _Function, a: int, b: int) -> int:
        self._steps.append((function, a, b, result := self._new_cell(math.nan)))
        return result

    def _at(self, time: float) -> list[float]:
        cells = self._cells.copy()
        cells[0] = time
        for function, a, b, result in self._steps:
            try:  # noqa: SIM105
                cells[result] = function(cells[a], cells[b])
            except (ArithmeticError, ValueError):
                pass  # The cell keeps `math.nan`, which lists compare by identity, as equal.
        return cells

    def first_change(self, start: float, end: float) -> tuple[float, float] | None:
        """A guess at the first instant at which some branch changes."""
        before, near, step = self._at(start), start, max(1e-6 * (end - start), SHORTEST_SPAN)
        while near < end:
            far = start + step if start + step < end else end
            if (after := self._at(far))[self._taken] != before[self._taken]:
                return self._narrow(before, after)
            before, near, step = after, far, 2 * step
        return None

    def some_change(self, start: float, end: float) -> tuple[float, float] | None:
        """An instant at which a branch changes, if one differs between the ends."""
        before, after = self._at(start), self._at(end)
        return None if before[self._taken] == after[self._taken] else self._narrow(before, after)

    def _narrow(self, before: list[float], after: list[float]) -> tuple[float, float]:
        """Bracket a change to one instant, by the secant method and then by bisection."""
        older, newer, tries = before, after, 0
        while not is_instant(start := before[0], end := after[0]):
            tries += 1
            time = (
                self._secant(before, after, older, newer)
                if tries <= _MAX_SECANT_STEPS
                else math.nan
            )
            if time in (start, end):
                time = math.nextafter(time, start if time == end else end)
            elif not start < time < end:
                time = start + (end - start) / 2
            older, newer = newer, self._at(time)
            if newer[self._taken] == before[self._taken]:
                before = newer
            else:
                after = newer
        return start, end

    def _secant(
        self, before: list[float], after: list[float], older: list[float], newer: list[float]
    ) -> float:
        """When the first decision that differs between `before` and `after` seems to change."""
        pairs = zip(self._decisions, before[self._taken], after[self._taken], strict=True)
        for (decide, cell), was, now in pairs:
            if was != now and newer[cell] != older[cell]:
                level = was + (now > was) if decide is _floor else 0.0
                share = (level - newer[cell]) / (newer[cell] - older[cell])
                return newer[0] + share * (newer[0] - older[0])
        return math.nan
