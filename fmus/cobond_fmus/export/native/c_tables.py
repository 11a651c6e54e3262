"""The constant data in a model's C file."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from cobond_fmus.export.layout import Layout
from cobond_fmus.export.native.c_code import number, string
from cobond_fmus.language.arrays.slices import slice_of, width
from cobond_fmus.language.model import Model, Switch, Symbol, Table
from cobond_fmus.language.symbolic.kinks import Kinks
from cobond_fmus.language.symbolic.tables import Spline


def array(kind: str, name: str, items: Iterable[str]) -> str:
    """C has no empty arrays, so an empty one is a null pointer."""
    items = list(items)
    if not items:
        return f"#define {name} 0\n"
    count = {"int": 12, "double": 4, "CbSlopes": 4}.get(kind, 1)
    rows = "\n    ".join(", ".join(items[n : n + count]) + "," for n in range(0, len(items), count))
    return f"static const {kind} {name}[] = {{\n    {rows}\n}};\n"


def lookup_table(n: int, table: Table) -> str:
    return (
        array("double", f"table_{n}_x", map(number, table.x))
        + array("double", f"table_{n}_y", map(number, table.y))
        + f"static const CbTable table_{n} = {{{len(table.x)}, table_{n}_x, table_{n}_y}};\n"
    )


def spline_table(table: Spline) -> str:
    name, code, axes = table.name, "", ["{0, 1, 0}"] * 3
    for n, (degree, knots) in enumerate(zip(table.degrees, table.knots, strict=True)):
        code += array("double", f"{name}_knots{n}", map(number, knots))
        axes[n] = f"{{{degree}, {len(knots) - degree - 1}, {name}_knots{n}}}"
    return (
        code
        + array("double", f"{name}_values", map(number, table.coefficients))
        + f"static const CbSpline {name} = {{{{{', '.join(axes)}}}, {name}_values}};\n"
    )


class _Row(NamedTuple):
    fields: str
    width: int
    """How many elements of a long array it stands for."""
    elements: str = "0, 0"
    """The rest of its `CbArray`."""


def _table(kind: str, name: str, rows: Sequence[_Row]) -> str:
    long = [f"{{{n}, {row.width}, {row.elements}}}" for n, row in enumerate(rows) if row.width > 1]
    return array(kind, f"model_{name}", (f"{{{row.fields}}}" for row in rows)) + array(
        "CbArray", f"model_{name}_arrays", [*long, "{0, 0, 0, 0}"] if long else []
    )


def variable_table(model: Model, layout: Layout) -> str:
    computed = {start.target for start in model.starts}
    code, rows = "", []
    for slot in layout.slots:
        v, count, piece = slot.variable, width(slot.name), slice_of(slot.name)
        limits = ((v.minimum, -math.inf), (v.maximum, math.inf), (v.above, -math.inf))
        start = math.nan if v.symbol in computed else v.start or 0.0
        numbers = [start, *(none if given is None else given for given, none in limits)]
        fields = f"{string(piece.head if count > 1 else v.name)}, {', '.join(map(number, numbers))}"
        starts = f"starts_{slot.reference}" if v.starts else "0"
        if v.starts:
            code += array("double", starts, map(number, v.starts))
        rows.append(_Row(fields, count, f"{string(piece.tail)}, {starts}"))
    return code + _table("CbVariable", "variables", rows)


def switch_table(model: Model, layout: Layout, read: Iterable[Symbol]) -> str:
    """`read` is all that the equations read."""
    conditions = {slice_of(each.name).array for each in read}

    def kind(switch: Switch) -> str:
        if switch.at is not None:
            return "CB_TIMED"
        return "CB_CONDITION" if slice_of(switch.symbol.name).array in conditions else "CB_TRIGGER"

    slots = zip(model.unfired_at_start, layout.of("missed"), strict=True)
    missed = {switch.symbol: slot.reference for switch, slot in slots}
    rows = [
        _Row(
            f"{string(s.text)}, {kind(s)}, {int(s.inclusive)}, {int(s.at_start)}, "
            f"{missed.get(s.symbol, 0)}",
            width(s.symbol.name),
        )
        for s in model.switches
    ]
    return _table("CbSwitch", "switch_table", rows)


def kink_table(kinks: Kinks) -> str:
    rows = [
        _Row(f"{'0' if k.table is None else f'&table_{k.table}'}, {string(k.jump)}", k.count)
        for k in (*kinks.watched, *kinks.timed)
    ]
    return _table("CbKink", "kink_table", rows)
