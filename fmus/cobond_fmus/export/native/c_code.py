"""Expressions as C, with their derivatives by the chain rule.

The code for a slice of an array is in terms of its position n. A value that depends on n is
computed inside each loop that needs it, and any other value once, before.
"""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Mapping, MutableMapping, Sequence
from typing import NamedTuple, TypeAlias

import sympy

from cobond_fmus.errors import BuildError
from cobond_fmus.language.model import Expr, total
from cobond_fmus.language.symbolic.calculus import is_divisor

Changes: TypeAlias = MutableMapping[Expr, str | None]
"""The C name of each expression's change; None where it does not change."""
Gradient: TypeAlias = "dict[Columns, str]"
"""An expression's slopes in C, by the variables that it depends on."""
Line: TypeAlias = tuple[str | None, str]
"""The name of a temporary and its value or the loop that sums it, or None and a statement."""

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
_IN_LOOP = re.compile(r"\b(?:n|u\d+)\b")
_PLAIN = re.compile(rb"[^\w .,:;<>=+\-()\[\]&|!^*/]")


class Columns(NamedTuple):
    """The variable with the number `first + step * n`."""

    first: int
    step: int = 0
    summed: int = 0
    """If a sum has taken them in, how many. Otherwise n is the expression's own position."""


def along(numbers: range) -> str:
    """The number at the position n."""
    if len(numbers) == 1:
        return str(numbers[0])
    factor = f"{abs(numbers.step)} * " if abs(numbers.step) > 1 else ""
    return f"{numbers[0]} {'+' if numbers.step > 0 else '-'} {factor}n"


def is_sum(line: Line) -> bool:
    return line[0] is not None and line[1].startswith("for (")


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
        self._in_loops: dict[str, str] = {}
        self._partials: dict[Expr, list[tuple[Expr, str]]] = {}

    def add(self, statement: str) -> None:
        self._lines.append((None, statement))

    def name(self, code: str) -> str:
        if ("n" in code or "u" in code) and _IN_LOOP.search(code):
            self._in_loops[name := f"u{len(self._in_loops)}"] = code
        else:
            self._lines.append((name := f"t{len(self._lines)}", code))
        return name

    def repeat(self, statements: Sequence[str], count: int) -> None:
        """Add statements that hold at so many positions."""
        for statement in statements if count == 1 else [self._loop(statements, count)]:
            self.add(statement)

    def _loop(self, statements: Sequence[str], count: int) -> str:
        needed: set[str] = set()
        codes = list(statements)
        for code in codes:
            new = set(_IN_LOOP.findall(code)) - needed - {"n"}
            needed |= new
            codes += (self._in_loops[name] for name in new)
        names = sorted(needed, key=lambda name: int(name[1:]))
        lines = [*(f"const double {name} = {self._in_loops[name]};" for name in names), *statements]
        inside = "".join(f"        {line}\n" for line in lines)
        return f"for (int n = 0; n < {count}; n++) {{\n{inside}    }}"

    def _total(self, code: str, count: int) -> str:
        name = f"t{len(self._lines)}"
        self._lines.append((name, self._loop([f"{name} += {code};"], count)))
        return name

    def __len__(self) -> int:
        return len(self._lines) + len(self._in_loops)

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
        def written(name: str | None, code: str) -> str:
            if is_sum((name, code)):
                return f"double {name} = 0;\n    {code}"
            return code if name is None else f"const double {name} = {code};"

        return "".join(f"    {written(*line)}\n" for line in self.lines())

    def value(self, e: Expr) -> str:
        if e not in self.values:
            if e.is_Number or e.is_NumberSymbol:
                return number(e)
            if isinstance(e, total):
                self.values[e] = self._total(self.value(e.args[0]), int(e.args[1]))
            else:
                self.values[e] = self.name(self._evaluate(e))
        return self.values[e]

    def change(self, e: Expr, changes: Changes, *, bound: bool = False) -> str | None:
        """How `e` changes with the symbols in `changes`, which gains what is derived on the way.

        With `bound`, nothing cancels, and each operation adds its own size. Times the machine's
        precision, that bounds the rounding error.
        """
        if e in changes or e.is_Atom:
            return changes.get(e)
        if isinstance(e, total):
            if inner := self.change(e.args[0], changes, bound=bound):
                size = f" + fabs({self.value(e.args[0])})" if bound else ""
                changes[e] = self._total(inner + size, int(e.args[1]))
            return changes.setdefault(e, None)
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
        if isinstance(e, total):
            count, gradients[e] = int(e.args[1]), {}
            for columns, code in self.gradient(e.args[0], gradients).items():
                if columns.step:
                    gradients[e][columns._replace(summed=count)] = code
                else:
                    gradients[e][columns] = self._total(code, count)
            return gradients[e]
        terms: dict[Columns, list[str]] = {}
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
