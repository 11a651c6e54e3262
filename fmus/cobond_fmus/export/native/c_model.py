"""The one C file that differs between native FMUs. It fills in `CbModel` of model.h."""

from __future__ import annotations

import re
from collections import ChainMap, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeAlias

import sympy

from cobond_fmus.export.layout import layout, token
from cobond_fmus.export.native import c_tables
from cobond_fmus.export.native.c_code import (
    Body,
    Changes,
    Columns,
    Gradient,
    along,
    number,
    string,
)
from cobond_fmus.export.native.c_loops import as_parts
from cobond_fmus.export.native.c_tables import array
from cobond_fmus.language.arrays.slices import pick, slice_of, width
from cobond_fmus.language.arrays.vectors import ARANGE
from cobond_fmus.language.model import Assignment, Expr, Implicit, Model, Symbol
from cobond_fmus.language.symbolic.calculus import (
    expressions_in,
    free_symbols,
    needed_blocks,
    reads,
    splines_in,
)
from cobond_fmus.language.symbolic.kinks import kinks_of
from cobond_fmus.language.symbolic.slicing import pieces_of

Goals: TypeAlias = Sequence[tuple[range, Expr]]
"""Places in `out`, and their values. Several places take the positions along the value's slices."""

_ORDER = ("time", "parameter", "input", "state", "discrete", "output", "derivative", "meter")
_LONGEST_FUNCTION = 500
"""In statements. A longer one is written as loops and parts."""
_MOST_SLOPES = 20
"""For each of the derivatives' expressions, on average. Beyond it the Jacobian gets no code."""


def model_source(model: Model) -> str:
    return _Generator(model).source()


def _in_turn(pieces: Iterable[Goals]) -> Goals:
    """Each value's places follow those of the one before."""
    goals, first = [], 0
    for own in pieces:
        places = range(first, first := first + sum(len(positions) for positions, _ in own))
        goals += [(pick(places, positions), value) for positions, value in own]
    return goals


def _assign(body: Body, codes: Iterable[tuple[range, str]]) -> None:
    """Those of one width share a loop."""
    statements = defaultdict(list)
    for places, code in codes:
        statements[len(places)].append(f"out[{along(places)}] = {code};")
    for count, own in statements.items():
        body.repeat(own, count)


class _Generator:
    def __init__(self, model: Model) -> None:
        self.model = model
        self.layout = layout(model, "native", 3)
        self.kinks = kinks_of(model)
        self.reads = list(map(reads, model.blocks))
        self.implicit = {n: b for n, b in enumerate(model.blocks) if isinstance(b, Implicit)}
        self.read = free_symbols(expressions_in(model))
        self.knowns = {x: known for x in self.read if (known := self.layout.known(x))}
        self.index = {symbol: references for symbol, (_, references) in self.knowns.items()}
        self.value_count = self.variable_count = self.layout.count()
        self._reserve(switch.symbol for switch in model.switches)
        self.switch_count = self.value_count - self.variable_count
        switches = {slice_of(s.symbol.name).array: s.symbol for s in model.switches}
        for symbol in self.read.difference(self.index):
            if (piece := slice_of(symbol.name)).array in switches:
                self.index[symbol] = pick(self.index[switches[piece.array]], piece.positions)
        self.places = {symbol: self._place(symbol) for symbol in self.index} | self._constants()
        self._reserve(z for block in self.implicit.values() for z in block.unknowns)
        self.first_delayed = self.value_count
        self._reserve(delay.symbol for delay in model.delays)
        self.places |= {delay.symbol: self._place(delay.symbol) for delay in model.delays}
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
            self.index[symbol] = range(self.value_count, self.value_count + width(symbol.name))
            self.value_count = self.index[symbol].stop

    def _place(self, symbol: Symbol) -> str:
        return f"v[{along(self.index[symbol])}]"

    def _constants(self) -> dict[Symbol, str]:
        """The code for each slice of a list or of an `arange`."""
        lists = {slice_of(each.name).array: n for n, each in enumerate(self.model.constants)}
        places = {}
        for symbol in (symbol for symbol in self.read if width(symbol.name) > 1):
            if (piece := slice_of(symbol.name)).array == ARANGE:
                places[symbol] = f"(double)({along(piece.elements)})"
            elif piece.array in lists:
                places[symbol] = f"list_{lists[piece.array]}[{along(piece.positions)}]"
        return places

    def _listed(self, values: Iterable[Expr]) -> Goals:
        return _in_turn(pieces_of(self.model, value) for value in values)

    def _at(self, references: range, value: Expr) -> Goals:
        return [(pick(references, at), piece) for at, piece in pieces_of(self.model, value)]

    def _in_slots(self, role: str, values: Iterable[Expr]) -> Goals:
        pairs = zip(self.layout.of(role), values, strict=True)
        return [goal for slot, value in pairs for goal in self._at(slot.references, value)]

    def _assigned(self, assignment: Assignment) -> Goals:
        known = self.layout.known(assignment.target)
        assert known
        return self._at(known[1], assignment.value)

    def source(self) -> str:
        model, kinks = self.model, self.kinks
        rates = [*model.derivatives, *(meter.value for _, meter in self.integrals)]
        monitored = [s.indicator if s.at is None else s.at for s in model.switches]
        timings = [e for clock in model.clocks for e in (clock.period, clock.offset)]
        arguments = [[(range(n), e)] for n, e in zip(kinks.counts(), kinks.values(), strict=True)]
        rounded = [pieces_of(model, value) for value in (*model.derivatives, *monitored)]
        calculated = [
            *self._in_slots("output", (output.symbol for output in model.outputs)),
            *((slot.references, meter.value) for slot, meter in self.stores),
            *self._in_slots("indicator", (s.indicator for s in model.switches if s.at is None)),
        ]
        derivatives = self._in_slots("derivative", model.derivatives)
        functions = [
            self._values("rates", self._listed(rates)),
            self._values("calculate", calculated),
            self._values("monitor", self._listed([*monitored, *timings])),
            self._values("kinks", _in_turn(arguments)),
            self._changes("rounding", _in_turn(rounded + arguments[: len(kinks.watched)]), True),
            self._changes("tangent", [*calculated, *derivatives], False),
            self._update(),
            self._values("signals", self._listed(model.delay_values)),
            self._values("start", [goal for s in model.starts for goal in self._assigned(s)]),
        ]
        jacobian, jacobian_fields = self._jacobian()
        functions.append(jacobian)
        # Only what is used is defined, so that the file compiles without warnings.
        used = set(re.findall(r"&block_(\d+)", "".join(functions)))
        functions[:0] = [self._implicit(n) for n in self.implicit if str(n) in used]
        used = set(re.findall(r"\blist_(\d+)\[", "".join(functions)))
        lists = ((n, each.starts) for n, each in enumerate(model.constants) if str(n) in used)
        tables = [array("double", f"list_{n}", map(number, values)) for n, values in lists]
        functions.append(self._declaration(jacobian_fields))
        used = set(re.findall(r"&table_(\d+)", "".join(functions)))
        tables += [
            c_tables.lookup_table(n, t) for n, t in enumerate(model.tables) if str(n) in used
        ]
        used = set(re.findall(r"&(spline_\w+)", "".join(functions)))
        tables += [c_tables.spline_table(t) for t in splines_in(model) if t.name in used]
        head = '/* Generated by cobond from the model\'s equations. */\n#include "model.h"\n'
        return "\n".join([head, *tables, *functions])

    def _evaluate(self, body: Body, n: int) -> None:
        block = self.model.blocks[n]
        if isinstance(block, Assignment):
            body.values[block.target] = body.value(block.value)
            return
        operands = self.reads[n].difference(self.places)
        for symbol in sorted(operands, key=lambda operand: self.index[operand].start):
            if body.value(symbol) != self._place(symbol):
                body.add(f"{self._place(symbol)} = {body.value(symbol)};")
        body.add(f"if (!cb_solve(s, &block_{n})) return 0;")
        body.values.update({z: self._place(z) for z in block.unknowns})

    def _needed(self, goals: Goals) -> list[int]:
        return needed_blocks(self.model.blocks, free_symbols(value for _, value in goals))

    def _body(self, goals: Goals) -> Body:
        body = Body(self.places)
        for n in self._needed(goals):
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

    def _values(self, name: str, goals: Goals) -> str:
        body = self._body(goals)
        _assign(body, [(places, body.value(e)) for places, e in goals])
        return self._function(name, body)

    def _changes(self, name: str, goals: Goals, bound: bool) -> str:
        body = Body(self.places)
        changes: Changes = {}
        for symbol, (role, references) in self.knowns.items():
            if not bound:
                changes[symbol] = f"out[{along(references)}]"
            elif role in ("time", "input", "state"):
                changes[symbol] = f"fabs({self.places[symbol]})"
        for n in self._needed(goals):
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
        _assign(body, [(at, body.change(e, changes, bound=bound) or "0") for at, e in goals])
        return self._function(name, body)

    def _state_slopes(self, body: Body) -> list[tuple[range, Gradient]] | None:
        """Rows of the Jacobian, with their slopes. None if it is too full for code of its own."""
        model, first = self.model, self.layout.count(*_ORDER[: _ORDER.index("state")])
        gradients: dict[Expr, Gradient] = {
            symbol: {Columns(at[0] - first, at.step if len(at) > 1 else 0): "1.0"}
            for symbol, (role, at) in self.knowns.items()
            if role == "state"
        }
        goals = self._listed(model.derivatives)
        needed = self._needed(goals)
        for n in needed:
            self._evaluate(body, n)
        most = _MOST_SLOPES * len(body) + _LONGEST_FUNCTION
        slope_count = 0
        for n in needed:
            block = model.blocks[n]
            if isinstance(block, Assignment):
                found = gradients[block.target] = body.gradient(block.value, gradients)
                slope_count += len(found)
                # Each of many elements would depend on each of many states.
                if width(block.target.name) > 1 and any(columns.summed for columns in found):
                    return None
            else:
                held = ChainMap({}, gradients)
                drifts = [body.gradient(residual, held) for residual in block.residuals]
                gradients.update({z: {} for z in block.unknowns})
                for j in sorted(set().union(*drifts)):
                    if j.summed:
                        return None
                    places = self._divided(body, n, (drift.get(j, "0") for drift in drifts))
                    for z, place in zip(block.unknowns, places, strict=True):
                        gradients[z][j] = body.name(f"-{place}")
            if max(len(body), slope_count) > most:
                return None
        return [(rows, gradients.get(derivative, {})) for rows, derivative in goals]

    def _jacobian(self) -> tuple[str, dict[str, object]]:
        """The function and its slopes' places, and their fields. Nothing for a full matrix."""
        body = Body(self.places)
        if not (found := self._state_slopes(body)):
            return "", {}
        runs, slopes = [], []
        for rows, gradient in found:
            for columns, code in sorted(gradient.items()):
                count, step = columns.summed or len(rows), rows.step if len(rows) > 1 else 0
                runs.append(f"{{{count}, {rows[0]}, {step}, {columns.first}, {columns.step}}}")
                slopes.append([(range(count), code)])
        _assign(body, _in_turn(slopes))
        read = {place for _, code in body.lines() for place in re.findall(r"\bv\[.*?\]", code)}
        steady = {
            self.places[symbol]
            for symbol, at in self.index.items()
            if self.variable_count <= at[0] < self.variable_count + self.switch_count
            or self.knowns.get(symbol, ("",))[0] in ("parameter", "discrete")
        }
        return self._function("jacobian", body) + array("CbSlopes", "model_slopes", runs), {
            "jacobian": "model_jacobian",
            "slopes": "model_slopes",
            "slope_runs": len(runs),
            # A sign() of a state has no slope, but is a watched kink.
            "is_linear": int(read <= steady and not any(kink.jump for kink in self.kinks.watched)),
        }

    def _update(self) -> str:
        model, first = self.model, self.variable_count
        groups = [(self.index[event.switch], event.updates) for event in model.events]
        clocks = enumerate(model.clocks, first + self.switch_count)
        groups += [(range(n, n + 1), clock.updates) for n, clock in clocks]
        body = self._body([goal for update in model.updates for goal in self._assigned(update)])
        for causes, updates in groups:
            fired = range(causes.start - first, causes.stop - first, causes.step)
            for update in updates:
                pieces = zip(pieces_of(model, update.value), self._assigned(update), strict=True)
                for (positions, _), (places, value) in pieces:
                    test = f"fired[{along(pick(fired, positions) if len(fired) > 1 else fired)}]"
                    statement = f"if ({test} != 0) out[{along(places)}] = {body.value(value)};"
                    body.repeat([statement], len(places))
        return self._function("update", body, "const double *fired")

    def _implicit(self, n: int) -> str:
        block = self.implicit[n]
        body = Body({z: self._place(z) for z in free_symbols(block.residuals)})
        count = len(block.unknowns)
        sizes: Changes = {z: f"fabs({self._place(z)})" for z in block.unknowns}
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
            + array("double", f"guesses_{n}", map(number, block.guesses))
            + f"static const CbImplicit block_{n} = {{{string(', '.join(block.names))}, "
            f"{{{self.index[block.unknowns[0]][0]}, {count}}}, guesses_{n}, residuals_{n}}};\n"
        )

    def _range(self, role: str) -> str:
        return f"{{{self.layout.count(*_ORDER[: _ORDER.index(role)])}, {self.layout.count(role)}}}"

    def _declaration(self, more_fields: Mapping[str, object]) -> str:
        model, count = self.model, self.variable_count
        sinks = {m.owner: slot.reference for slot, m in self.integrals if m.kind == "dissipated"}
        stores = [f"{{{slot.reference}, {sinks.get(m.owner, -1)}}}" for slot, m in self.stores]
        sizes = [len(block.unknowns) for block in self.implicit.values()]
        indicators = self.layout.count("indicator")
        first_kink = count - self.layout.count("kink", "next_kink_time")
        tables = ("variables", "switch_table", "kink_table")
        fields = {
            "token": f'"{token(model)}"',
            "variable_count": count,
            "value_count": self.value_count + self.scratch_count,
            "scratch_count": self.scratch_count,
            **{f"{role}s": self._range(role) for role in _ORDER[1:-1]},
            "indicators": f"{{{first_kink - indicators}, {indicators}}}",
            "watched_kinks": f"{{{first_kink}, {self.layout.count('kink')}}}",
            "timed_kink_count": sum(kink.count for kink in self.kinks.timed),
            "switches": f"{{{count}, {self.switch_count}}}",
            "roots": f"{{{count + self.switch_count}, {sum(sizes)}}}",
            "event_time": next((slot.reference for slot in self.layout.of("event_time")), -1),
            "delayed": f"{{{self.first_delayed}, {len(model.delays)}}}",
            "clock_count": len(model.clocks),
            "integral_count": len(self.integrals),
            "store_count": len(self.stores),
            "largest_implicit": self.largest_implicit,
            **{name: f"model_{name}" for name in (*tables, "integrals", "stores")},
            **{f"{name}_arrays": f"model_{name}_arrays" for name in tables},
            **{n: f"model_{n}" for n in ("rates", "calculate", "monitor", "rounding", "tangent")},
            **{name: f"model_{name}" for name in ("kinks", "update", "start", "signals")},
            **more_fields,
        }
        return (
            c_tables.variable_table(model, self.layout)
            + c_tables.switch_table(model, self.layout, self.read)
            + c_tables.kink_table(self.kinks)
            + array("int", "model_integrals", (str(slot.reference) for slot, _ in self.integrals))
            + array("CbStore", "model_stores", stores)
            + "\nCB_SHARED const CbModel *cb_model(void) {\n    static const CbModel model = {\n"
            + "".join(f"        .{name} = {value},\n" for name, value in fields.items())
            + "    };\n    return &model;\n}\n"
        )
