"""The one C file that differs between native FMUs. It fills in `CbModel` of model.h."""

from __future__ import annotations

import math
import re
from collections import ChainMap
from collections.abc import Iterable, Mapping

import sympy

from cobond_fmus.export.layout import Slot, layout, token
from cobond_fmus.export.native.c_code import Body, Changes, Gradient, number, string
from cobond_fmus.export.native.c_loops import as_parts
from cobond_fmus.export.native.sparsity import factor_pattern
from cobond_fmus.language.model import Assignment, Expr, Implicit, Model, Switch, Symbol
from cobond_fmus.language.symbolic.calculus import free_symbols, needed_blocks, reads, splines_in
from cobond_fmus.language.symbolic.kinks import kinks_of
from cobond_fmus.language.symbolic.tables import Spline

_ORDER = ("time", "parameter", "input", "state", "discrete", "output", "derivative", "meter")
_LONGEST_FUNCTION = 500
"""In statements. A longer one is written as loops and parts."""
_MOST_SLOPES = 20
"""For each of the derivatives' expressions, on average. Beyond it the Jacobian gets no code."""


def model_source(model: Model) -> str:
    return _Generator(model).source()


def _array(kind: str, name: str, items: Iterable[str]) -> str:
    """C has no empty arrays, so an empty one is a null pointer."""
    items = list(items)
    if not items:
        return f"#define {name} 0\n"
    width = {"int": 12, "double": 4, "CbRow": 4}.get(kind, 1)
    rows = "\n    ".join(", ".join(items[n : n + width]) + "," for n in range(0, len(items), width))
    return f"static const {kind} {name}[] = {{\n    {rows}\n}};\n"


class _Generator:
    def __init__(self, model: Model) -> None:
        self.model = model
        self.layout = layout(model, "native", 3)
        self.kinks = kinks_of(model)
        self.computed = {start.target for start in model.starts}
        self.reads = list(map(reads, model.blocks))
        self.implicit = {n: b for n, b in enumerate(model.blocks) if isinstance(b, Implicit)}
        knowns = self.layout.of("time", "parameter", "input", "state", "discrete")
        self.knowns = {slot.variable.symbol: slot for slot in knowns}
        self.index = {symbol: slot.reference for symbol, slot in self.knowns.items()}
        self.value_count = len(self.layout.slots)
        self._reserve(switch.symbol for switch in model.switches)
        self.places = {symbol: f"v[{n}]" for symbol, n in self.index.items()}
        self._reserve(z for block in self.implicit.values() for z in block.unknowns)
        self.first_delayed = self.value_count
        self._reserve(delay.symbol for delay in model.delays)
        self.places |= {delay.symbol: f"v[{self.index[delay.symbol]}]" for delay in model.delays}
        for n in self.implicit:
            operands = self.reads[n].difference(self.index)
            self._reserve(sorted(operands, key=sympy.default_sort_key))
        # The scratch space starts with what `cb_divide` works on.
        self.largest_implicit = max((len(b.unknowns) for b in self.implicit.values()), default=0)
        self.scratch_count = self.largest_implicit
        meters = list(zip(self.layout.of("meter"), model.meters, strict=True))
        self.stores = [(slot, meter) for slot, meter in meters if meter.kind == "stored"]
        self.integrals = [(slot, meter) for slot, meter in meters if meter.kind != "stored"]

    def _reserve(self, symbols: Iterable[Symbol]) -> None:
        for symbol in symbols:
            self.index[symbol] = self.value_count
            self.value_count += 1

    def source(self) -> str:
        model = self.model
        rates = [*model.derivatives, *(meter.value for _, meter in self.integrals)]
        monitored = [s.indicator if s.at is None else s.at for s in model.switches]
        monitored += [e for clock in model.clocks for e in (clock.period, clock.offset)]
        rounded = [*model.derivatives, *monitored[: len(model.switches)]]
        rounded += [kink.argument for kink in self.kinks.watched]
        indicators = [s.indicator for s in model.switches if s.at is None]
        calculated = {
            **{s.reference: s.variable.symbol for s in self.layout.of("output")},
            **{slot.reference: meter.value for slot, meter in self.stores},
            **{
                s.reference: e for s, e in zip(self.layout.of("indicator"), indicators, strict=True)
            },
        }
        derivatives = {s.reference: s.variable.symbol for s in self.layout.of("derivative")}
        functions = [
            self._values("rates", dict(enumerate(rates))),
            self._values("calculate", calculated),
            self._values("monitor", dict(enumerate(monitored))),
            self._values("kinks", dict(enumerate(self.kinks.values()))),
            self._changes("rounding", dict(enumerate(rounded)), bound=True),
            self._changes("tangent", calculated | derivatives, bound=False),
            self._update(),
            self._values("signals", dict(enumerate(model.delay_values))),
            self._values("start", {self.index[s.target]: s.value for s in model.starts}),
        ]
        jacobian, jacobian_fields = self._jacobian()
        functions.append(jacobian)
        # Only what is used is defined, so that the file compiles without warnings.
        used = set(re.findall(r"&block_(\d+)", "".join(functions)))
        functions[:0] = [self._implicit(n) for n in self.implicit if str(n) in used]
        functions.append(self._declaration(jacobian_fields))
        used = set(re.findall(r"&table_(\d+)", "".join(functions)))
        tables = [self._table(n) for n in range(len(model.tables)) if str(n) in used]
        used = set(re.findall(r"&(spline_\w+)", "".join(functions)))
        tables += [self._spline(table) for table in splines_in(model) if table.name in used]
        head = '/* Generated by cobond from the model\'s equations. */\n#include "model.h"\n'
        return "\n".join([head, *tables, *functions])

    def _table(self, n: int) -> str:
        table = self.model.tables[n]
        return (
            _array("double", f"table_{n}_x", map(number, table.x))
            + _array("double", f"table_{n}_y", map(number, table.y))
            + f"static const CbTable table_{n} = {{{len(table.x)}, table_{n}_x, table_{n}_y}};\n"
        )

    @staticmethod
    def _spline(table: Spline) -> str:
        name, code, axes = table.name, "", ["{0, 1, 0}"] * 3
        for n, (degree, knots) in enumerate(zip(table.degrees, table.knots, strict=True)):
            code += _array("double", f"{name}_knots{n}", map(number, knots))
            axes[n] = f"{{{degree}, {len(knots) - degree - 1}, {name}_knots{n}}}"
        return (
            code
            + _array("double", f"{name}_values", map(number, table.coefficients))
            + f"static const CbSpline {name} = {{{{{', '.join(axes)}}}, {name}_values}};\n"
        )

    def _evaluate(self, body: Body, n: int) -> None:
        block = self.model.blocks[n]
        if isinstance(block, Assignment):
            body.values[block.target] = body.value(block.value)
            return
        operands = self.reads[n].difference(self.places)
        for symbol in sorted(operands, key=self.index.__getitem__):
            if body.value(symbol) != f"v[{self.index[symbol]}]":
                body.add(f"v[{self.index[symbol]}] = {body.value(symbol)};")
        body.add(f"if (!cb_solve(s, &block_{n})) return 0;")
        body.values.update({z: f"v[{self.index[z]}]" for z in block.unknowns})

    def _body(self, goals: Iterable[Expr]) -> Body:
        body = Body(self.places)
        for n in needed_blocks(self.model.blocks, free_symbols(goals)):
            self._evaluate(body, n)
        return body

    def _function(self, name: str, body: Body, *extra: str) -> str:
        parameters = ["CbInstance *s", "double *v", *extra, "double *out"]
        names = [parameter.partition("*")[2] for parameter in parameters]
        unused = ", ".join(f"(void){name}" for name in names)

        recall = "    cb_recall(s);\n" * bool(self.model.delays)

        def defined(head: str, text: str) -> str:
            return f"{head}({', '.join(parameters)}) {{\n    {unused};\n{text}    return 1;\n}}\n"

        lines = body.lines()
        if len(lines) <= _LONGEST_FUNCTION:
            return defined(f"static int model_{name}", recall + body.text())
        texts, scratch = as_parts(lines, self.value_count + self.largest_implicit)
        self.scratch_count = max(self.scratch_count, self.largest_implicit + scratch)
        parts = {f"model_{name}_{n}": text for n, text in enumerate(texts)}
        calls = "".join(f"    if (!{part}({', '.join(names)})) return 0;\n" for part in parts)
        helpers = [defined(f"NOINLINE static int {part}", text) for part, text in parts.items()]
        return "".join([*helpers, defined(f"static int model_{name}", recall + calls)])

    def _divided(self, body: Body, n: int, drifts: Iterable[str]) -> list[str]:
        """Divide changes of a block's residuals by its Jacobian. Name the results at once."""
        places = []
        for i, drift in enumerate(drifts):
            places.append(f"v[{self.value_count + i}]")
            body.add(f"{places[i]} = {drift};")
        body.add(f"cb_divide(s, &block_{n}, v + {self.value_count});")
        return places

    def _values(self, name: str, goals: dict[int, Expr]) -> str:
        body = self._body(goals.values())
        for n, code in [(n, body.value(e)) for n, e in goals.items()]:
            body.add(f"out[{n}] = {code};")
        return self._function(name, body)

    def _changes(self, name: str, goals: dict[int, Expr], *, bound: bool) -> str:
        body = Body(self.places)
        changes: Changes = {}
        for symbol, slot in self.knowns.items():
            if not bound:
                changes[symbol] = f"out[{slot.reference}]"
            elif slot.role in ("time", "input", "state"):
                changes[symbol] = f"fabs(v[{slot.reference}])"
        for n in needed_blocks(self.model.blocks, free_symbols(goals.values())):
            self._evaluate(body, n)
            block = self.model.blocks[n]
            if isinstance(block, Assignment):
                changes[block.target] = body.change(block.value, changes, bound=bound)
                continue
            # The unknowns change so as to undo what the operands do to the residuals.
            held: Changes = ChainMap({}, changes)
            drifts = [body.change(r, held, bound=bound) or "0" for r in block.residuals]
            for z, place in zip(block.unknowns, self._divided(body, n, drifts), strict=True):
                changes[z] = body.name(f"fabs({place})" if bound else f"-{place}")
        for n, code in [(n, body.change(e, changes, bound=bound)) for n, e in goals.items()]:
            body.add(f"out[{n}] = {code or 0};")
        return self._function(name, body)

    def _state_slopes(self, body: Body) -> list[Gradient]:
        """Each derivative's slopes by the states. Empty if their code would be too long."""
        model = self.model
        gradients: dict[Expr, Gradient] = {x.symbol: {j: "1.0"} for j, x in enumerate(model.states)}
        needed = needed_blocks(model.blocks, free_symbols(model.derivatives))
        for n in needed:
            self._evaluate(body, n)
        most = _MOST_SLOPES * len(body) + _LONGEST_FUNCTION
        slope_count = 0
        for n in needed:
            block = model.blocks[n]
            if isinstance(block, Assignment):
                gradients[block.target] = body.gradient(block.value, gradients)
                slope_count += len(gradients[block.target])
            else:
                held = ChainMap({}, gradients)
                drifts = [body.gradient(residual, held) for residual in block.residuals]
                gradients.update({z: {} for z in block.unknowns})
                for j in sorted(set().union(*drifts)):
                    places = self._divided(body, n, (drift.get(j, "0") for drift in drifts))
                    for z, place in zip(block.unknowns, places, strict=True):
                        gradients[z][j] = body.name(f"-{place}")
            if max(len(body), slope_count) > most:
                return []
        return [gradients.get(derivative, {}) for derivative in model.derivatives]

    def _jacobian(self) -> tuple[str, dict[str, object]]:
        """The function and its pattern, and their fields. Nothing if a full matrix must serve."""
        body = Body(self.places)
        slopes = self._state_slopes(body)
        pattern = factor_pattern(slopes) if slopes else None
        if pattern is None:
            return "", {}
        rows = [""] * len(slopes)
        columns: list[int] = []
        for i in pattern.order:
            first = len(columns)
            columns += pattern.columns[i]
            rows[i] = f"{{{first}, {first + pattern.columns[i].index(i)}, {len(columns)}}}"
            for entry, j in enumerate(pattern.columns[i], first):
                if j in slopes[i]:
                    body.add(f"out[{entry}] = {slopes[i][j]};")
        read = {place for _, code in body.lines() for place in re.findall(r"v\[\d+\]", code)}
        steady = [v.symbol for v in (*self.model.parameters, *self.model.discretes)]
        steady += [switch.symbol for switch in self.model.switches]
        is_constant = read <= {self.places[symbol] for symbol in steady}
        code = (
            self._function("jacobian", body)
            + _array("int", "model_order", map(str, pattern.order))
            + _array("CbRow", "model_rows", rows)
            + _array("int", "model_columns", map(str, columns))
        )
        return code, {
            "jacobian": "model_jacobian",
            "pattern": f"{{{len(columns)}, model_order, model_rows, model_columns}}",
            # A sign() of a state has no slope, but is a watched kink.
            "is_linear": int(is_constant and not any(kink.jump for kink in self.kinks.watched)),
        }

    def _update(self) -> str:
        model = self.model
        position = {switch.symbol: n for n, switch in enumerate(model.switches)}
        groups = [(position[event.switch], event.updates) for event in model.events]
        groups += [(len(position) + n, clock.updates) for n, clock in enumerate(model.clocks)]
        body = self._body(update.value for _, updates in groups for update in updates)
        for n, updates in groups:
            for update in updates:
                code = body.value(update.value)
                body.add(f"if (fired[{n}] != 0) out[{self.index[update.target]}] = {code};")
        return self._function("update", body, "const double *fired")

    def _implicit(self, n: int) -> str:
        block = self.implicit[n]
        body = Body({z: f"v[{self.index[z]}]" for z in free_symbols(block.residuals)})
        count = len(block.unknowns)
        sizes: Changes = {z: f"fabs(v[{self.index[z]}])" for z in block.unknowns}
        for i, residual in enumerate(block.residuals):
            body.add(f"residual[{i}] = {body.value(residual)};")
            body.add(f"size[{i}] = {body.change(residual, sizes, bound=True) or 0};")
        for j, z in enumerate(block.unknowns):
            seed: Changes = {z: "1.0"}
            for i, residual in enumerate(block.residuals):
                body.add(f"jacobian[{i * count + j}] = {body.change(residual, seed) or 0};")
        return (
            f"static void residuals_{n}(const double *v, double *residual, double *size, "
            f"double *jacobian) {{\n{body.text()}}}\n"
            + _array("double", f"guesses_{n}", map(number, block.guesses))
            + f"static const CbImplicit block_{n} = {{{string(', '.join(block.names))}, "
            f"{{{self.index[block.unknowns[0]]}, {count}}}, guesses_{n}, residuals_{n}}};\n"
        )

    def _switches(self) -> list[str]:
        model = self.model
        read = free_symbols(
            [
                *(update.value for update in model.updates),
                *(meter.value for meter in model.meters),
                *model.delay_values,
                *(e for s in model.switches for e in (s.indicator, s.at) if e is not None),
                *(e for clock in model.clocks for e in (clock.period, clock.offset)),
            ]
        ).union(*self.reads)

        def kind(switch: Switch) -> str:
            if switch.at is not None:
                return "CB_TIMED"
            return "CB_CONDITION" if switch.symbol in read else "CB_TRIGGER"

        slots = zip(model.unfired_at_start, self.layout.of("missed"), strict=True)
        missed = {switch.symbol: slot.reference for switch, slot in slots}
        return [
            f"{{{string(s.text)}, {kind(s)}, {int(s.inclusive)}, {int(s.at_start)}, "
            f"{missed.get(s.symbol, 0)}}}"
            for s in model.switches
        ]

    def _variable(self, slot: Slot) -> str:
        v = slot.variable
        limits = ((v.minimum, -math.inf), (v.maximum, math.inf), (v.above, -math.inf))
        start = math.nan if v.symbol in self.computed else v.start or 0.0
        numbers = [start, *(none if given is None else given for given, none in limits)]
        return f"{{{string(v.name)}, {', '.join(map(number, numbers))}}}"

    def _range(self, role: str) -> str:
        first = len(self.layout.of(*_ORDER[: _ORDER.index(role)]))
        return f"{{{first}, {len(self.layout.of(role))}}}"

    def _declaration(self, more_fields: Mapping[str, object]) -> str:
        model, slots = self.model, self.layout.slots
        sinks = {m.owner: slot.reference for slot, m in self.integrals if m.kind == "dissipated"}
        stores = [f"{{{slot.reference}, {sinks.get(m.owner, -1)}}}" for slot, m in self.stores]
        sizes = [len(block.unknowns) for block in self.implicit.values()]
        indicators = len(self.layout.of("indicator"))
        first_kink = len(slots) - len(self.layout.of("kink", "next_kink_time"))
        kinks = [
            f"{{{'0' if k.table is None else f'&table_{k.table}'}, {string(k.jump)}}}"
            for k in (*self.kinks.watched, *self.kinks.timed)
        ]
        fields = {
            "token": f'"{token(model)}"',
            "variable_count": len(slots),
            "value_count": self.value_count + self.scratch_count,
            "scratch_count": self.scratch_count,
            **{f"{role}s": self._range(role) for role in _ORDER[1:-1]},
            "indicators": f"{{{first_kink - indicators}, {indicators}}}",
            "watched_kinks": f"{{{first_kink}, {len(self.kinks.watched)}}}",
            "timed_kink_count": len(self.kinks.timed),
            "switches": f"{{{len(slots)}, {len(model.switches)}}}",
            "roots": f"{{{len(slots) + len(model.switches)}, {sum(sizes)}}}",
            "event_time": next((slot.reference for slot in self.layout.of("event_time")), -1),
            "delayed": f"{{{self.first_delayed}, {len(model.delays)}}}",
            "clock_count": len(model.clocks),
            "integral_count": len(self.integrals),
            "store_count": len(self.stores),
            "largest_implicit": self.largest_implicit,
            **{
                name: f"model_{name}"
                for name in ("variables", "switch_table", "kink_table", "integrals", "stores")
            },
            **{n: f"model_{n}" for n in ("rates", "calculate", "monitor", "rounding", "tangent")},
            **{name: f"model_{name}" for name in ("kinks", "update", "start", "signals")},
            **more_fields,
        }
        return (
            _array("CbVariable", "model_variables", map(self._variable, slots))
            + _array("CbSwitch", "model_switch_table", self._switches())
            + _array("CbKink", "model_kink_table", kinks)
            + _array("int", "model_integrals", (str(slot.reference) for slot, _ in self.integrals))
            + _array("CbStore", "model_stores", stores)
            + "\nCB_SHARED const CbModel *cb_model(void) {\n    static const CbModel model = {\n"
            + "".join(f"        .{name} = {value},\n" for name, value in fields.items())
            + "    };\n    return &model;\n}\n"
        )
