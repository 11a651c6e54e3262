"""Expressions as straight-line C, with their derivatives by the chain rule."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Mapping, MutableMapping
from typing import TypeAlias

import sympy

from cobond_fmus.errors import BuildError
from cobond_fmus.language.model import Expr
from cobond_fmus.language.symbolic.calculus import is_divisor

Changes: TypeAlias = MutableMapping[Expr, str | None]
"""The C name of each expression's change; None where it does not change."""
Gradient: TypeAlias = dict[int, str]
"""An expression's slopes in C, by the number of each variable that it depends on."""
Line: TypeAlias = tuple[str | None, str]
"""The name of a temporary and its value, or None and a statement."""

# Each function's name in C, and its slope in terms of the argument x and the value y.
_FUNCTIONS = {
    "sin": ("sin", "cos({x})"),
    "cos": ("cos", "(-sin({x}))"),
    "tan": ("tan", "(1 + {y} * {y})"),
    "asin": ("asin", "(1 / sqrt(1 - {x} * {x}))"),
    "acos": ("acos", "(-1 / sqrt(1 - {x} * {x}))"),
    "atan": ("atan", "(1 / (1 + {x} * {x}))"),
    "sinh": ("sinh", "cosh({x})"),
    "cosh": ("cosh", "sinh({x})"),
    "tanh": ("tanh", "(1 - {y} * {y})"),
    "exp": ("exp", "{y}"),
    "log": ("log", "(1 / {x})"),
    "Abs": ("fabs", "cb_sign({x})"),
    "sign": ("cb_sign", None),
    "floor": ("floor", None),
}
# Powers that are common in flow and contact, and several times faster than with pow().
_ROOTS = {0.25: "sqrt(sqrt({x}))", 0.5: "sqrt({x})", 1.5: "{x} * sqrt({x})"}
_LONGEST_SUM = 16
TEMPORARY = re.compile(r"\bt\d+\b")
_PLAIN = re.compile(rb"[^\w .,:;<>=+\-()\[\]&|!^*/]")


def number(value: float) -> str:
    value = float(value)
    text = "NAN" if math.isnan(value) else repr(value).replace("inf", "INFINITY")
    return f"({text})" if text.startswith("-") else text


def string(text: str) -> str:
    """A C literal in which no character of `text` has any meaning."""
    escaped = _PLAIN.sub(lambda m: b"\\%03o" % m[0][0], text[:300].encode(errors="replace"))
    return f'"{escaped.decode()}"'


class Body:
    """The statements of one C function. Each distinct expression is evaluated once."""

    def __init__(self, places: Mapping[Expr, str]) -> None:
        self.values = dict(places)
        self._lines: list[Line] = []
        self._partials: dict[Expr, list[tuple[Expr, str]]] = {}

    def add(self, statement: str) -> None:
        self._lines.append((None, statement))

    def name(self, code: str) -> str:
        name = f"t{len(self._lines)}"
        self._lines.append((name, code))
        return name

    def __len__(self) -> int:
        return len(self._lines)

    def lines(self) -> list[Line]:
        """Without the values that nothing uses."""
        used: set[str] = set()
        kept = []
        for name, code in reversed(self._lines):
            if name is None or name in used:
                used.update(TEMPORARY.findall(code))
                kept.append((name, code))
        return kept[::-1]

    def text(self) -> str:
        return "".join(
            f"    {code}\n" if name is None else f"    const double {name} = {code};\n"
            for name, code in self.lines()
        )

    def value(self, e: Expr) -> str:
        if e not in self.values:
            if e.is_Number or e.is_NumberSymbol:
                return number(e)
            self.values[e] = self.name(self._evaluate(e))
        return self.values[e]

    def change(self, e: Expr, changes: Changes, *, bound: bool = False) -> str | None:
        """How `e` changes with the symbols in `changes`, which gains what is derived on the way.

        With `bound`, nothing cancels, and each operation adds its own size. Times the machine's
        precision, that bounds the rounding error.
        """
        if e in changes or e.is_Atom:
            return changes.get(e)
        terms = []
        for argument, slope in self._slopes(e):
            if inner := self.change(argument, changes, bound=bound):
                factor = f"fabs({slope})" if bound else slope
                terms.append(inner if slope == "1" else f"cb_chain({factor}, {inner})")
        if terms and bound:
            terms += [f"fabs({self.value(part)})" for part in (e.args if e.is_Add else (e,))]
        changes[e] = self.name(self._sum(terms)) if terms else None
        return changes[e]

    def gradient(self, e: Expr, gradients: MutableMapping[Expr, Gradient]) -> Gradient:
        """From those of the symbols in `gradients`, which gains what is derived on the way."""
        if e in gradients or e.is_Atom:
            return gradients.get(e, {})
        terms: dict[int, list[str]] = {}
        for argument, slope in self._slopes(e):
            inner = self.gradient(argument, gradients)
            factor = self.name(slope) if inner and slope != "1" else None
            for n, code in inner.items():
                if factor:
                    code = factor if code == "1.0" else f"cb_chain({factor}, {code})"
                terms.setdefault(n, []).append(code)
        sums = {n: self._sum(codes) for n, codes in terms.items()}
        gradients[e] = {n: self.name(code) if " " in code else code for n, code in sums.items()}
        return gradients[e]

    def _evaluate(self, e: Expr) -> str:
        kind = type(e).__name__
        if e.is_Add:
            return self._sum(list(map(self.value, e.args)))
        if e.is_Mul or (e.is_Pow and is_divisor(e)):
            return self._product(e.args if e.is_Mul else (e,))
        if e.is_Pow:
            return self._power(e.base, e.exp)
        if kind in _FUNCTIONS:
            return f"{_FUNCTIONS[kind][0]}({self.value(e.args[0])})"
        if kind == "atan2":
            return f"atan2({self.value(e.args[0])}, {self.value(e.args[1])})"
        if kind in ("Min", "Max"):
            code, *others = map(self.value, e.args)
            for other in others:
                code = f"cb_{kind.lower()}({code}, {other})"
            return code
        if kind == "lookup":
            return f"cb_lookup(&table_{int(e.args[0])}, {self.value(e.args[1])})"
        if kind == "spline":
            return self._spline(e, 0)
        if kind == "Piecewise":
            return "".join(f"{self._test(c)} ? {self.value(a)} : " for a, c in e.args) + "NAN"
        raise BuildError(f"{e} cannot be written in C. Use the functions of cobond_fmus only.")

    def _spline(self, e: Expr, more_orders: int) -> str:
        table, orders, *point = e.args
        coordinates = ", ".join([*map(self.value, point), "0", "0"][:3])
        return f"cb_spline(&{table.name}, {int(orders) + more_orders}, {coordinates})"

    def _sum(self, codes: list[str]) -> str:
        """A long one is made of partial sums, since a long statement is slow to compile."""
        while len(codes) > _LONGEST_SUM:
            starts = range(0, len(codes), _LONGEST_SUM)
            codes = [self.name(" + ".join(codes[n : n + _LONGEST_SUM])) for n in starts]
        return " + ".join(codes)

    def _test(self, condition: Expr) -> str:
        if condition in (sympy.true, sympy.false):
            return str(int(bool(condition)))
        if condition.is_Relational:
            return f"({self.value(condition.lhs)} {condition.rel_op} {self.value(condition.rhs)})"
        raise BuildError(f"The condition {condition} cannot be written in C.")

    def _product(self, factors: Iterable[Expr]) -> str:
        above, below = [], []
        for factor in factors:
            if is_divisor(factor):
                below.append(self._power(factor.base, -factor.exp))
            else:
                above.append(self.value(factor))
        return " * ".join(above or ["1.0"]) + (f" / ({' * '.join(below)})" if below else "")

    def _power(self, base: Expr, exponent: Expr) -> str:
        x = self.value(base)
        if exponent.is_Number and float(exponent) in (0, 1, 2, 3, 4):
            return " * ".join([x] * int(exponent) or ["1.0"])
        if exponent.is_Number and float(exponent) in _ROOTS:
            return _ROOTS[float(exponent)].format(x=x)
        return f"pow({x}, {self.value(exponent)})"

    def _slopes(self, e: Expr) -> list[tuple[Expr, str]]:
        """Each argument of `e`, with the partial derivative by it."""
        if e not in self._partials:
            self._partials[e] = self._differentiate(e)
        return self._partials[e]

    def _differentiate(self, e: Expr) -> list[tuple[Expr, str]]:
        kind, args, y = type(e).__name__, e.args, self.value(e)
        if e.is_Add:
            return [(term, "1") for term in args]
        if e.is_Mul:
            return [(a, self._product(args[:n] + args[n + 1 :])) for n, a in enumerate(args)]
        if kind == "Piecewise":
            tests = [self._test(condition) for _, condition in args]
            return [
                (a, f"(double)({' && '.join([*(f'!{test}' for test in tests[:n]), tests[n]])})")
                for n, (a, _) in enumerate(args)
            ]
        if kind == "spline":
            return [(x, self._spline(e, 10**axis)) for axis, x in enumerate(args[2:])]
        codes = [self.value(argument) for argument in args]
        if e.is_Pow:
            x, p = codes
            lower = self._power(e.base, e.exp - 1) if e.exp.is_Number else f"pow({x}, {p} - 1)"
            return [(e.base, f"{p} * {lower}"), (e.exp, f"cb_chain({y}, log({x}))")]
        if kind == "atan2":
            a, b = codes
            radius = f"({a} * {a} + {b} * {b})"
            return [(args[0], f"{b} / {radius}"), (args[1], f"-{a} / {radius}")]
        if kind in ("Min", "Max"):
            return [
                (a, f"(double)({' && '.join([*(f'{c} != {y}' for c in codes[:n]), ''])}{x} == {y})")
                for n, (a, x) in enumerate(zip(args, codes, strict=True))
            ]
        if kind == "lookup":
            return [(args[1], f"cb_lookup_slope(&table_{int(args[0])}, {codes[1]})")]
        slope = _FUNCTIONS[kind][1] if kind in _FUNCTIONS else None
        return [(args[0], slope.format(x=codes[0], y=y))] if slope else []
