"""A model as Python source, for `solvers.program` to run.

Each function takes the time, `y` (states, then integrated meters), the inputs (then the delayed
signals), the knowns (parameters, discretes, switches) and the last roots of the implicit blocks,
and returns a list:

- `rates`: the derivatives, then the integrated meters' rates;
- `outputs`: the outputs, then the derivatives;
- `energies`: the stored energies;
- `indicators`: each switch's indicator, or the time from which it is on;
- `kinks`: each kink's argument, then the rates of the timed ones;
- `timings`: each clock's period and offset;
- `signals`: what each delay records, then their times, then their values before;
- `starts`: the start values that are computed from parameters;
- `event_N` and `clock_N`: the new values of what they update.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

import sympy

from cobond_fmus.errors import BuildError
from cobond_fmus.language.model import TIME, Assignment, Expr, Implicit, Model, Symbol
from cobond_fmus.language.symbolic.calculus import (
    free_symbols,
    is_divisor,
    needed_blocks,
    reads,
    splines_in,
)
from cobond_fmus.language.symbolic.kinks import kinks_of
from cobond_fmus.language.symbolic.tables import Spline
from cobond_fmus.solvers.duals import FUNCTIONS

_RENAMED = {"Abs": "fabs", "Min": "min", "Max": "max"}
_CALLABLE = {*FUNCTIONS, "lookup", "spline"} - {"plain"}


def python_source(model: Model) -> str:
    return _Writer(model).module()


class _Writer:
    def __init__(self, model: Model) -> None:
        self.model = model
        self.names: dict[Symbol, str] = {TIME: "time"}
        self.places: dict[Symbol, str] = {}
        knowns = [v.symbol for v in (*model.parameters, *model.discretes)]
        self.groups = {
            "y": [v.symbol for v in model.states],
            "inputs": [v.symbol for v in model.inputs] + [d.symbol for d in model.delays],
            "knowns": knowns + [switch.symbol for switch in model.switches],
        }
        for group, symbols in self.groups.items():
            self.places |= {symbol: f"{group}[{n}]" for n, symbol in enumerate(symbols)}
        self.implicit = [block for block in model.blocks if isinstance(block, Implicit)]

    def name(self, symbol: Symbol) -> str:
        """Readable in a traceback, and never anything but a fresh identifier."""
        if symbol not in self.names:
            stem = re.sub(r"[^A-Za-z0-9]+", "_", symbol.name).strip("_")[:60]
            self.names[symbol] = f"{stem if stem[:1].isalpha() else 'v' + stem}__{len(self.names)}"
        return self.names[symbol]

    def module(self) -> str:
        model = self.model
        stores = [meter for meter in model.meters if meter.kind == "stored"]
        integrals = [meter for meter in model.meters if meter.kind != "stored"]
        sinks = {m.owner: n for n, m in enumerate(integrals) if m.kind == "dissipated"}
        places = {id(m): n for meters in (stores, integrals) for n, m in enumerate(meters)}
        switches = {switch.symbol: n for n, switch in enumerate(model.switches)}
        kinks = kinks_of(model)
        constants = {
            **{
                group.upper(): [float(v.start or 0.0) for v in getattr(model, group)]
                for group in ("parameters", "inputs", "states", "discretes")
            },
            "DELAYS": len(model.delays),
            "INTEGRALS": len(integrals),
            "METERS": [(m.kind == "stored", places[id(m)]) for m in model.meters],
            "LOSSES": [(n, sinks[m.owner]) for n, m in enumerate(stores) if m.owner in sinks],
            "SWITCHES": [(s.text, s.inclusive, s.at is not None) for s in model.switches],
            "EVENTS": [
                (switches[event.switch], f"event_{n}", self.updated(event.updates))
                for n, event in enumerate(model.events)
            ],
            "CLOCKS": [(f"clock_{n}", self.updated(c.updates)) for n, c in enumerate(model.clocks)],
            "WATCHED_KINKS": [kink.table for kink in kinks.watched],
            "TIMED_KINKS": [kink.table for kink in kinks.timed],
            "IMPLICIT": [(b.names, [float(g) for g in b.guesses]) for b in self.implicit],
            "TABLES": [(list(map(float, t.x)), list(map(float, t.y))) for t in model.tables],
            **{t.name: (t.degrees, t.knots, t.coefficients) for t in splines_in(model)},
            "STARTS": self.updated(model.starts),
            "AT_START": [n for n, switch in enumerate(model.switches) if switch.at_start],
            "NOT_AT_START": [switches[switch.symbol] for switch in model.unfired_at_start],
        }
        functions = {
            "rates": [*model.derivatives, *(meter.value for meter in integrals)],
            "outputs": [*(v.symbol for v in model.outputs), *model.derivatives],
            "energies": [meter.value for meter in stores],
            "indicators": [s.indicator if s.at is None else s.at for s in model.switches],
            "kinks": kinks.values(),
            "signals": model.delay_values,
            "starts": [start.value for start in model.starts],
            "timings": [value for c in model.clocks for value in (c.period, c.offset)],
            **{f"event_{n}": [u.value for u in e.updates] for n, e in enumerate(model.events)},
            **{f"clock_{n}": [u.value for u in c.updates] for n, c in enumerate(model.clocks)},
        }
        parts = ["\n".join(f"{name} = {value!a}" for name, value in constants.items())]
        parts += [self.function(name, results) for name, results in functions.items()]
        parts += [self.residual(n, block) for n, block in enumerate(self.implicit)]
        return "\n\n\n".join(parts) + "\n"

    def updated(self, updates: Iterable[Assignment]) -> list[tuple[bool, int]]:
        states, knowns = self.groups["y"], self.groups["knowns"]
        return [
            (u.target in states, (states if u.target in states else knowns).index(u.target))
            for u in updates
        ]

    def function(self, name: str, results: Sequence[Expr]) -> str:
        """It evaluates only the blocks that its results need."""
        results = [sympy.sympify(result) for result in results]
        needed = free_symbols(results)
        blocks = [self.model.blocks[n] for n in needed_blocks(self.model.blocks, needed)]
        lines = [f"{self.name(s)} = {place}" for s, place in self.places.items() if s in needed]
        for block in blocks:
            if isinstance(block, Assignment):
                lines.append(f"{self.name(block.target)} = {self.text(block.value)}")
            else:
                call = f"solve({self.implicit.index(block)}, roots, {self.listed(_reads(block))})"
                lines.append(f"[{self.listed(block.unknowns)}] = {call}")
        return self.define(f"{name}(time, y, inputs, knowns, roots)", lines, results)

    def residual(self, number: int, block: Implicit) -> str:
        lines = [
            f"[{self.listed(block.unknowns)}] = unknowns",
            f"[{self.listed(_reads(block))}] = arguments",
        ]
        return self.define(f"residual_{number}(unknowns, arguments)", lines, block.residuals)

    def define(self, signature: str, lines: list[str], results: Iterable[Expr]) -> str:
        lines = [*lines, "return [", *(f"    {self.text(result)}," for result in results), "]"]
        return "\n    ".join([f"def {signature}:", *lines])

    def listed(self, expressions: Iterable[Expr]) -> str:
        return ", ".join(map(self.text, expressions))

    def text(self, expression: Expr) -> str:
        expression = sympy.sympify(expression)
        arguments = expression.args
        if expression.is_Symbol:
            return self.name(expression)
        if isinstance(expression, Spline):
            return expression.name
        if expression in (sympy.true, sympy.false):
            return str(bool(expression))
        if (expression.is_Atom and expression.is_extended_real) or expression is sympy.nan:
            return repr(float(expression))
        if expression.is_Add:
            return " + ".join(map(self.text, arguments)).replace(" + -", " - ")
        if expression.is_Mul or (expression.is_Pow and is_divisor(expression)):
            return self.product(sympy.Mul.make_args(expression))
        if expression.is_Pow:
            return self.power(*arguments)
        if isinstance(expression, sympy.Piecewise):
            pieces = [f"{self.text(value)} if {self.text(test)} else " for value, test in arguments]
            return f"({''.join(pieces)}nan)"
        if expression.is_Relational:
            left, right = map(self.text, arguments)
            return f"(plain({left}) {expression.rel_op} plain({right}))"
        name = type(expression).__name__
        if _RENAMED.get(name, name) in _CALLABLE:
            return f"{_RENAMED.get(name, name)}({self.listed(arguments)})"
        raise BuildError(
            f"{self.model.name}: {expression} has no form in Python. Write it with the functions "
            "that cobond_fmus exports."
        )

    def factor(self, expression: Expr) -> str:
        text = self.text(expression)
        compound = expression.is_Add or expression.is_Mul or expression.is_Pow or text[0] == "-"
        return f"({text})" if compound else text

    def product(self, factors: Sequence[Expr]) -> str:
        sign = ""
        if factors[0].is_Number and factors[0] < 0:
            sign, factors = "-", [*([-factors[0]] if factors[0] != -1 else []), *factors[1:]]
        above = [self.factor(factor) for factor in factors if not is_divisor(factor)]
        below = [
            self.factor(f.base) if f.exp == -1 else self.power(f.base, -f.exp)
            for f in factors
            if is_divisor(f)
        ]
        return sign + " / ".join([" * ".join(above) or "1.0", *below])

    def power(self, base: Expr, exponent: Expr) -> str:
        if exponent.is_Integer:
            return f"{self.factor(base)} ** {exponent}"
        if exponent == sympy.S.Half:
            return f"sqrt({self.text(base)})"
        # `**` would give a complex number for a negative base.
        return f"pow({self.text(base)}, {self.text(exponent)})"


def _reads(block: Assignment | Implicit) -> list[Symbol]:
    return sorted(reads(block), key=sympy.default_sort_key)
