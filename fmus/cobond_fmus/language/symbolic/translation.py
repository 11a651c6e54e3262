"""From terms to SymPy. Every quantity enters in SI, so that mixed scales come out right."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any

import sympy

from cobond_fmus.errors import ModelError
from cobond_fmus.language.arrays.slices import Slice, slice_of, whole
from cobond_fmus.language.arrays.vectors import ARANGE, Counter, Total
from cobond_fmus.language.component import Contents
from cobond_fmus.language.declarations import (
    Computed,
    Declaration,
    Discrete,
    ListParameter,
    Parameter,
    Quantity,
    Trigger,
)
from cobond_fmus.language.functions import Interpolation
from cobond_fmus.language.model import (
    TIME,
    Assignment,
    Delay,
    Expr,
    Switch,
    Symbol,
    Table,
    Variable,
    lookup,
    total,
)
from cobond_fmus.language.symbolic.calculus import (
    FUNCTIONS,
    HALF,
    ZERO,
    apply,
    choose,
    number,
    symbol,
)
from cobond_fmus.language.symbolic.linear import linear_form
from cobond_fmus.language.symbolic.slicing import width_of
from cobond_fmus.language.symbolic.tables import fitted, gridded, spline
from cobond_fmus.language.terms import Node, Number, Time
from cobond_fmus.language.units import Unit
from cobond_fmus.recipe import Values

_OPERATIONS: dict[str, Callable[..., Expr]] = {
    **{function.__name__: functools.partial(apply, function) for function in FUNCTIONS},
    "abs": functools.partial(apply, sympy.Abs),
    "minimum": functools.partial(apply, sympy.Min),
    "maximum": functools.partial(apply, sympy.Max),
    "sqrt": sympy.sqrt,
    "negative": operator.neg,
    "==": operator.sub,
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "**": operator.pow,
    "where": lambda flag, a, b: choose(sympy.Gt(flag, HALF, evaluate=flag.is_number), a, b),
    "&": operator.mul,
    "|": lambda a, b: a + b - a * b,
    "~": lambda a: 1 - a,
}
_NOT_REAL = (sympy.I, sympy.nan, sympy.zoo, sympy.oo, -sympy.oo)


class Translation:
    """Translates one component's terms, and collects the switches and tables that they need."""

    def __init__(self, contents: Contents, lists: Mapping[str, Values]) -> None:
        self._contents = contents
        self._lists = lists
        self._constant_between_events = {ARANGE} | {
            slice_of(variable.name).array
            for kind in (Parameter, Computed, Discrete, ListParameter)
            for variable in contents.of_kind(kind)
        }
        self._updated: dict[str, Expr] = {}
        self.switches: dict[tuple[Expr, bool], Switch] = {}
        self.tables: list[Table] = []
        self.delays: dict[tuple[Expr, ...], Delay] = {}
        self.constants: dict[str, Variable] = {}

    def expression(self, node: Node) -> Expr:
        """A term's value in SI, an equation's residual, or a condition as 0 or 1."""
        result = self._translate(node)
        if result.has(*_NOT_REAL):
            raise ModelError(
                f"{self._contents.name}: `{node!r}` is never a finite real number. "
                "Look for a division by zero, or a root or logarithm of a negative constant."
            )
        return result

    def updates(self, trigger: Trigger) -> tuple[Assignment, ...]:
        self._updated = {}
        for update in trigger.updates:
            target, value = update.operands
            self._updated[repr(target.operands[0])] = self.expression(value)
        return tuple(
            Assignment(symbol(name), value / self.scale(name))
            for name, value in self._updated.items()
        )

    def starts(self) -> tuple[Assignment, ...]:
        """The start values that are computed from parameters."""
        return tuple(
            Assignment(symbol(v.name), self.expression(v.formula) / self.scale(v.name))
            for v in self._contents.of_kind(Quantity)
            if v.formula is not None and not isinstance(v, Computed)
        )

    def trigger(self, condition: Node) -> Symbol:
        """A switch that turns on when the condition becomes true."""
        flag = self.expression(condition)
        return flag if flag.is_Symbol else self._switch(flag - HALF, False, repr(condition))

    def _translate(self, node: Node) -> Expr:
        if isinstance(node, Number):
            return number(node.value * _factor(node.unit))
        if isinstance(node, ListParameter):
            values: Any = node.values
            name = whole(slice_of(node.name).array, len(values))
            self.constants[name] = Variable(name, symbol(name), None, "", starts=values)
        if isinstance(node, Counter):
            return symbol(Slice(ARANGE, node.values).name)
        if isinstance(node, Total):
            return total(self._translate(node.operands[0]), node.count)
        if isinstance(node, Declaration):
            return self.scale(node.name) * symbol(node.name)
        if isinstance(node, Time):
            return TIME
        if isinstance(node, Interpolation):
            return self._interpolate(node)
        match node.operator:
            case "der":
                return self.scale(repr(node.operands[0])) * symbol(repr(node))
            case "after":
                return self._updated[repr(node.operands[0])]
            case "delay":
                signal, time, *before = key = tuple(map(self._translate, node.operands))
                delayed = symbol(f"#delay{len(self.delays)}")
                entry = Delay(delayed, signal, time, before[0] if before else signal)
                return self.delays.setdefault(key, entry).symbol
            case "at_start":
                # Inclusive, so that it is never the switch of a When that waits for a change.
                indicator = self._translate(node.operands[0]) - HALF
                new = Switch(self._new_switch(indicator), indicator, True, repr(node))
                key = (indicator, True)
                return self.switches.setdefault(key, replace(new, at_start=True)).symbol
            case "<" | "<=" | ">" | ">=":
                return self._compare(node)
        return _OPERATIONS[node.operator](*map(self._translate, node.operands))

    def scale(self, name: str) -> Expr:
        """A variable's value in SI, over that in its own unit."""
        return number(_factor(self._contents.variables[name].unit))

    def _compare(self, node: Node) -> Expr:
        left, right = map(self._translate, node.operands)
        indicator = left - right if node.operator[0] == ">" else right - left
        inclusive = node.operator.endswith("=")
        row = linear_form(indicator, {TIME})
        read = {slice_of(each.name).array for each in row.constant.free_symbols} if row else set()
        if row and row.coefficients and read <= self._constant_between_events:
            rate = row.coefficients[TIME]
            if rate.is_Number:
                # A row at an event holds the value after it, so > and >= are the same here.
                at = row.solved_for(TIME)
                passed = self._switch(TIME - at, True, repr(node), at)
                return passed if rate > 0 else 1 - passed
        return self._switch(indicator, inclusive, repr(node))

    def _switch(self, indicator: Expr, inclusive: bool, text: str, at: Expr = None) -> Symbol:
        new = Switch(self._new_switch(indicator), indicator, inclusive, text, at)
        return self.switches.setdefault((indicator, inclusive), new).symbol

    def _new_switch(self, indicator: Expr) -> Symbol:
        return symbol(whole(f"#switch{len(self.switches)}", width_of(indicator)))

    def _interpolate(self, node: Interpolation) -> Expr:
        count = len(node.operands) // 2
        point = list(map(self._translate, node.operands[:count]))
        names = list(map(repr, node.operands[count:]))
        try:
            axes, values = gridded(names, [self._lists[name] for name in names])
        except ModelError as error:
            raise ModelError(f"{self._contents.name}: {error}") from None
        *axes, values = (
            array * _factor(self._contents.variables[name].unit)
            for name, array in zip(names, (*axes, values), strict=True)
        )
        if count == 1 and not node.smooth:
            return lookup(self._table(names[1], axes[0], values), point[0])
        # A table of an axis over itself holds the ends, and tells the solver where the kinks are.
        kinks = [axis[[0, -1]] if node.smooth else axis for axis in axes]
        inside = (
            apply(lookup, sympy.Integer(self._table(name, knots, knots)), x)
            for name, knots, x in zip(names, kinks, point, strict=False)
        )
        return apply(spline, fitted(axes, values, node.smooth), ZERO, *inside)

    def _table(self, name: str, x: Iterable[float], y: Iterable[float]) -> int:
        table = Table(name, tuple(map(float, x)), tuple(map(float, y)))
        if table not in self.tables:
            self.tables.append(table)
        return self.tables.index(table)


def _factor(unit: Unit | None) -> float:
    return unit.factor if unit else 1.0
