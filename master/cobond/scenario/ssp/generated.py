"""Models for what FMI and SSP cannot say in a connection: sums, formulas and tables.

Each has the output `y`. Every jump is an event, so that no solver steps over a short pulse.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence

import numpy as np
import sympy

from cobond.system.sources import OPERATIONS, Formula, Table, evaluate
from cobond_fmus.language import model
from cobond_fmus.language.model import TIME, Assignment, Event, Expr, Model, Switch, Variable
from cobond_fmus.language.symbolic.calculus import HALF, ONE, ZERO, apply, choose, number, symbol
from cobond_fmus.language.symbolic.linear import linear_form

_NEVER = 1e300
_ROUNDING = 1e-12
"""Relative slack in time, so that an event that fires a few floats early is not undone."""

_ARITHMETIC: dict[str, Callable[..., Expr]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": lambda a, b: sympy.nan if b == 0 else a / b,
    "negate": operator.neg,
    "power": lambda a, b: sympy.Pow(a, b, evaluate=False),
    "log10": lambda a: apply(sympy.log, a) / number(float(np.log(10))),
}
_FUNCTIONS = {"abs": sympy.Abs, "min": sympy.Min, "max": sympy.Max}


def sum_model(name: str, gains: Sequence[float], offset: float) -> Model:
    inputs = tuple(
        Variable(f"u{n}", symbol(f"u{n}"), None, f"Term with the weight {gain:g}", 0.0)
        for n, gain in enumerate(gains, 1)
    )
    total = sympy.Add(*(number(g) * u.symbol for g, u in zip(gains, inputs, strict=True)))
    y = Variable("y", symbol("y"), None, "The weighted sum")
    blocks = (Assignment(y.symbol, total + number(offset)),)
    return Model(
        name, "A junction.", (), inputs, (), (), (y,), blocks, equations=(f"y == {total}",)
    )


def source_model(name: str, source: Formula | Table, start_time: float) -> Model:
    builder = _Builder(start_time)
    value = builder.formula(source) if isinstance(source, Formula) else builder.table(source)
    y = Variable("y", symbol("y"), None, source.text)
    return Model(
        name=name,
        description=f"Follows {source.text}",
        parameters=(),
        inputs=(),
        states=(),
        derivatives=(),
        outputs=(y,),
        blocks=(*builder.blocks, Assignment(y.symbol, value)),
        discretes=tuple(builder.discretes),
        switches=tuple(builder.switches),
        events=tuple(builder.events),
        tables=tuple(builder.tables),
        equations=(f"y == {source.text}",),
    )


def _where(flag: Expr, then: Expr, otherwise: Expr) -> Expr:
    return choose(sympy.Gt(flag, HALF, evaluate=flag.is_number), then, otherwise)


def _floor(x: Expr) -> Expr:
    return sympy.floor(x, evaluate=False)


def _rate(x: Expr) -> float | None:
    """The slope of `x` where it is a straight line in time between events."""
    if any(TIME in part.free_symbols for part in x.atoms(sympy.Piecewise)):
        return None
    line = linear_form(x, [TIME])
    rate = line.coefficients.get(TIME, ZERO) if line else ZERO
    return float(rate) if rate.is_Number and rate != 0 and rate.is_finite else None


class _Builder:
    def __init__(self, start_time: float) -> None:
        self.start_time = start_time
        self.blocks: list[Assignment] = []
        self.discretes: list[Variable] = []
        self.switches: list[Switch] = []
        self.events: list[Event] = []
        self.tables: list[model.Table] = []

    def _switch(self, indicator: Expr, inclusive: bool, at: Expr | None = None) -> Expr:
        flag = symbol(f"switch{len(self.switches)}")
        self.switches.append(Switch(flag, indicator, inclusive, f"{indicator} > 0"[:200], at))
        return flag

    def _from(self, time: Expr) -> Expr:
        return self._switch(TIME - time, True, time)

    def _positive(self, x: Expr, inclusive: bool = False) -> Expr:
        """1 where x > 0, else 0. At a known instant it has the value that follows, as rows do."""
        if x.is_Number:
            return ONE if float(x) > 0 or (inclusive and x == 0) else ZERO
        if (rate := _rate(x)) is None:
            return self._switch(x, inclusive)
        flag = self._from(-x.xreplace({TIME: ZERO}) / number(rate))
        return flag if rate > 0 else 1 - flag

    def _is_true(self, x: Expr) -> Expr:
        if any(x == switch.symbol for switch in self.switches):
            return x
        return self._positive(x) + self._positive(-x)

    def _counter(self, start: float) -> Expr:
        name = f"count{len(self.discretes) + 1}"
        self.discretes.append(Variable(name, symbol(name), None, "Pieces passed", start))
        return symbol(name)

    def _count_or_recomputed(self, is_stale: Expr, count: Expr, recomputed: Expr) -> Expr:
        """The counter holds only in a run from the exported start time; others recompute it."""
        target = symbol(f"piece{len(self.blocks)}")
        self.blocks.append(Assignment(target, _where(is_stale, recomputed, count)))
        return target

    def _whole_part(self, x: Expr, start: float) -> Expr:
        rate = _rate(x)
        if rate is not None and rate < 0:
            return -self._whole_part(-x, -start) - 1
        count = self._counter(float(np.floor(start)) if np.isfinite(start) else 0.0)
        rounding = ZERO if rate is None else _ROUNDING * (1 + apply(sympy.Abs, number(rate) * TIME))
        above = self._positive(x - count - 1, inclusive=True)
        below = self._switch(count - x - rounding, False)
        recomputed = _floor(x + rounding)
        self.events.append(
            Event(above, (Assignment(count, apply(sympy.Max, recomputed, count + 1)),))
        )
        self.events.append(Event(below, (Assignment(count, recomputed),)))
        return self._count_or_recomputed(above + below, count, recomputed)

    def _operation(self, name: str, operands: list[Expr], starts: list[float]) -> Expr:
        a, b = operands[0], operands[-1]
        match name:
            case "less" | "less_equal":
                return self._positive(b - a, name == "less_equal")
            case "equal":
                return 1 - self._is_true(a - b)
            case "and":
                return self._is_true(a) * self._is_true(b)
            case "or":
                return 1 - (1 - self._is_true(a)) * (1 - self._is_true(b))
            case "not":
                return 1 - self._is_true(a)
            case "sign":
                return self._positive(a) - self._positive(-a)
            case "where":
                return _where(self._is_true(a), operands[1], b)
            case "floor":
                return self._whole_part(a, starts[0])
            case "modulo":
                quotient = _ARITHMETIC["divide"](a, b)
                return a - b * self._whole_part(quotient, evaluate(operator.truediv, *starts))
            case "sqrt":
                return sympy.Pow(a, HALF, evaluate=False)
        if name in _ARITHMETIC:
            return _ARITHMETIC[name](*operands)
        return apply(_FUNCTIONS.get(name) or getattr(sympy, name), *operands)

    def formula(self, formula: Formula) -> Expr:
        stack: list[Expr] = []
        starts: list[float] = []
        for name, argument in formula.code:
            if name in ("number", "time"):
                stack.append(TIME if name == "time" else number(argument))
                starts.append(self.start_time if name == "time" else argument)
                continue
            count, function = OPERATIONS[name]
            operands, start = stack[-count:], evaluate(function, *starts[-count:])
            if all(operand.is_Number for operand in operands):
                stack[-count:] = [number(start)]
            else:
                stack[-count:] = [self._operation(name, operands, starts[-count:])]
            starts[-count:] = [start]
        return stack[0]

    def _lookup(self, xs: np.ndarray, ys: np.ndarray, x: Expr) -> Expr:
        self.tables.append(
            model.Table(f"table{len(self.tables)}", tuple(xs.tolist()), tuple(ys.tolist()))
        )
        return model.lookup(len(self.tables) - 1, x)

    def table(self, table: Table) -> Expr:
        """Piece k runs from `times[k]`, and a count of the pieces passed says which one holds."""
        times, arriving, leaving = table.limits()
        slopes = np.append((arriving[1:] - leaving[:-1]) / np.diff(times), 0.0) * (not table.held)
        period = float(times[-1] - times[0]) if table.repeats else 0.0
        if not table.repeats:
            first = float(min(times[0], self.start_time))
            times = np.append(first - 1 - abs(first), times)
            leaving, slopes = np.append(arriving[0], leaving), np.append(0.0, slopes)
        rows, pieces = np.arange(float(len(times))), len(times) - 1
        turns = np.floor((self.start_time - times[0]) / period) if period else 0.0
        row = times.searchsorted(self.start_time - turns * period, side="right") - 1
        count = self._counter(float(turns * pieces + row))

        def split(piece: Expr) -> tuple[Expr, Expr]:
            """Its row, and the time that whole turns have taken."""
            turn = _floor((piece + HALF) / pieces) if period else ZERO
            return piece - turn * pieces, turn * number(period)

        turn = _floor((TIME - number(times[0])) / number(period)) if period else ZERO
        recomputed = turn * pieces + _floor(self._lookup(times, rows, TIME - turn * number(period)))
        place, shift = split(count)
        is_over = self._from(self._lookup(rows, np.append(times[1:], _NEVER), place) + shift)
        self.events.append(Event(is_over, (Assignment(count, count + 1),)))
        has_begun = self._from(number(self.start_time))
        place, shift = split(self._count_or_recomputed(is_over + 1 - has_begun, count, recomputed))
        value = self._lookup(rows, leaving, place)
        if table.held:
            return value
        since = TIME - shift - self._lookup(rows, times, place)
        return value + self._lookup(rows, slopes, place) * since
