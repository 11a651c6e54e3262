"""Packs the foreign_*.c files as FMUs such as other people's tools would make."""

import shutil
import sys
from pathlib import Path
from typing import NamedTuple

from cobond.importer.binary import PLATFORM, SUFFIX
from cobond_fmus.export.compiler import cached_library, find_compiler
from support.optional import need

SOURCES = Path(__file__).parent
INTEGERS = ("Int8", "Int16", "Int32", "Int64", "UInt8", "UInt16", "UInt32", "UInt64")


class Row(NamedTuple):
    name: str
    reference: int
    causality: str
    type: str = "Float64"
    start: object = None
    more: str = ""
    """Attributes of its type."""
    inside: str = ""
    discrete: bool = False
    tunable: bool = False


def _variable(row, fmi):
    causality, variability = row.causality, "continuous"
    if "arameter" in causality:
        causality, variability = ("internal", "parameter") if fmi == 1 else (causality, "fixed")
        variability = "tunable" if row.tunable else variability
    elif row.discrete or row.type != "Float64":
        variability = "discrete"
    head = f'name="{row.name}" valueReference="{row.reference}" causality="{causality}"'
    head += f' variability="{variability}"'
    head += ' initial="exact"' * (fmi > 1 and causality == "output" and row.start is not None)
    typed = row.more + ("" if row.start is None else f' start="{row.start}"')
    if fmi == 3:
        return f"<{row.type} {head} {typed}>{row.inside}</{row.type}>"
    kind = {"Float64": "Real", "Int32": "Integer"}.get(row.type, row.type)
    head = head.replace('"local"', '"internal"') if fmi == 1 else head
    return f"<ScalarVariable {head}><{kind} {typed}/></ScalarVariable>"


def _pack(folder, fmi, name, rows, interface, *, top="", before="", structure="", flags=()):
    need(find_compiler(), "needs a C compiler")
    source = {"oscillator": "exchange"}.get(name, name)
    library = cached_library(name, [SOURCES / f"foreign_{source}.c"], [f"-DFMI={fmi}", *flags])
    (folder / "binaries" / PLATFORM).mkdir(parents=True)
    shutil.copy(library, folder / "binaries" / PLATFORM / f"{name}{SUFFIX}")
    token = {1: f'modelIdentifier="{name}" guid', 2: "guid", 3: "instantiationToken"}[fmi]
    variables = f"<ModelVariables>{''.join(_variable(row, fmi) for row in rows)}</ModelVariables>"
    body = f"{interface}{before}{variables}<ModelStructure>{structure}</ModelStructure>"
    (folder / "modelDescription.xml").write_text(
        f'<fmiModelDescription fmiVersion="{fmi}.0" modelName="{name}" {token}="t" {top}>'
        f"{variables + interface if fmi == 1 else body}</fmiModelDescription>"
    )
    return folder


_UNITS = """<UnitDefinitions>
<Unit name="mm/s"><BaseUnit m="1" s="-1" factor="0.001"/></Unit>
<Unit name="dekanewton"><BaseUnit kg="1" m="1" s="-2" factor="10"/></Unit>
</UnitDefinitions>"""


def oscillator(folder, fmi, rollback=True, nominal=None):
    """Its speed is in mm/s, and its input in units of 10 N.

    With a `nominal` for its states, it also has directional derivatives, and counts its calls.
    """
    rows = [
        Row("x", 0, "output", start=0),
        Row("v", 1, "output", start=0, more='unit="mm/s"'),
        Row("dx", 2, "local", more=f'derivative="{int(fmi < 3)}"'),
        Row("dv", 3, "local", more=f'derivative="{1 + (fmi < 3)}"'),
        Row("u", 4, "input", start=0, more='unit="dekanewton"'),
        *(
            Row(name, n, "parameter", start=0)
            for n, name in enumerate(("k", "d", "g", "period"), 5)
        ),
        *(Row(name, n, "parameter", start=1e300) for n, name in enumerate(("mark", "wall"), 9)),
        Row("friction", 30, "parameter", start=0),
        Row("gear", 11, "input", "Int32", 1),
        *(Row(name, n, "parameter", "Int32", 0) for n, name in enumerate(("floor", "last"), 12)),
        *(
            Row(name, n, "output", "Int32")
            for n, name in enumerate(("ticks", "bounces", "marked"), 14)
        ),
    ]
    claim = f'canGetAndSetFMU{"S" if fmi == 3 else "s"}tate="{str(rollback).lower()}"'
    if nominal:
        rows += [Row("rate_calls", 17, "local", "Int32"), Row("slope_calls", 18, "local", "Int32")]
        claim += f' providesDirectionalDerivative{"s" * (fmi == 3)}="true"'
    interface = f'<ModelExchange modelIdentifier="oscillator" {claim}/>' * (fmi > 1)
    top = 'numberOfEventIndicators="1"' * (fmi < 3) + ' numberOfContinuousStates="2"' * (fmi == 1)
    structure = '<Derivatives><Unknown index="3"/><Unknown index="4"/></Derivatives>' * (fmi == 2)
    if fmi == 3:
        structure = "".join(f'<ContinuousStateDerivative valueReference="{n}"/>' for n in (2, 3))
    more = {"top": top, "before": _UNITS, "structure": structure}
    flags = [f"-DNOMINAL={nominal}"] if nominal else []
    return _pack(folder, fmi, "oscillator", rows, interface, flags=flags, **more)


def passer(folder, more_rows=(), attributes="", flags=()):
    rows = []
    for pair, kind in enumerate(("Float64", "Float32", *INTEGERS, "Boolean", "Enumeration")):
        rows += [Row(f"{kind}_in", 2 * pair, "input", kind, 0)]
        rows += [Row(f"{kind}_out", 2 * pair + 1, "output", kind)]
    sized, empty = '<Dimension valueReference="100"/>', '<Start value=""/>'
    rows += [
        Row("size", 100, "structuralParameter", "UInt64", 2),
        Row("array_in", 26, "input", start=0, inside=sized),
        Row("array_out", 27, "output", inside=sized),
        *(
            Row(name, reference, "output", "Int32")
            for reference, name in enumerate(("length", "checksum", "resource", "steps"), 101)
        ),
        Row("String_in", 200, "input", "String", inside=empty),
        Row("String_out", 201, "output", "String"),
        Row("tally", 202, "output", "String"),
        Row("Binary_in", 210, "input", "Binary", inside=empty),
        Row("Binary_out", 211, "output", "Binary"),
        *more_rows,
    ]
    interface = (
        '<CoSimulation modelIdentifier="types" hasEventMode="true" '
        f'canHandleVariableCommunicationStepSize="true" {attributes}/>'
    )
    return _pack(folder, 3, "types", rows, interface, flags=flags)


def lag(folder, fmi, discrete=False, slopes=False):
    rows = [
        Row("x", 0, "output", start=1, discrete=discrete),
        Row("u", 1, "input", start=0, discrete=discrete),
        Row("euler", 2, "parameter", start=0),
        Row("fails", 3, "parameter", start=1e300),
    ]
    varies = 'canHandleVariableCommunicationStepSize="true"'
    if fmi == 1:
        rows += [Row(f"in{n}", n, "input", "Boolean", "false") for n in (0, 1)]
        rows += [Row(f"out{n}", 2 + n, "output", "Boolean") for n in (0, 1)]
        inside = f"<CoSimulation_StandAlone><Capabilities {varies}/></CoSimulation_StandAlone>"
        return _pack(folder, 1, "lag", rows, f"<Implementation>{inside}</Implementation>")
    varies += ' canInterpolateInputs="true"' * slopes
    return _pack(
        folder,
        2,
        "lag",
        rows,
        f'<CoSimulation modelIdentifier="lag" {varies}/>',
        before='<LogCategories><Category name="logStatusError"/></LogCategories>',
        structure='<Outputs><Unknown index="1" dependencies=""/></Outputs>',
    )


def twofold(folder, states=True):
    rows = [
        Row("x", 0, "local"),
        Row("y", 1, "output"),
        Row("dx", 2, "local", more='derivative="1"' * states),
        Row("rate", 3, "parameter", start=1),
        *(Row(name, n, "parameter", start=1e300) for n, name in enumerate(("nan", "fails"), 4)),
    ]
    interfaces = (
        '<ModelExchange modelIdentifier="twofold"/>'
        '<CoSimulation modelIdentifier="twofold" canHandleVariableCommunicationStepSize="true"/>'
    )
    structure = '<Outputs><Unknown index="2"/></Outputs>'
    structure += '<Derivatives><Unknown index="3"/></Derivatives>' * states
    return _pack(folder, 2, "twofold", rows, interfaces, structure=structure)


HABITS = ("", "discard", "error", "fatal", "crash", "end in a step", "end in an event", "print")


def habits(folder, fmi, event_mode=False, rollback=False, unit=("m", 'm="1"'), gears=None):
    """`unit` is the name and definition of that of u, y, z and p. `gears` are the input's items."""
    kinds = {"Gear": gears or {"reverse": -1, "low": 10, "high": 20}}
    kinds["Lever"] = {"high": 1, "reverse": 2, "low": 3}
    types = ""
    for name, items in kinds.items():
        items = "".join(f'<Item name="{item}" value="{n}"/>' for item, n in items.items())
        old = f'<SimpleType name="{name}"><Enumeration>{items}</Enumeration></SimpleType>'
        types += old if fmi == 2 else f'<EnumerationType name="{name}">{items}</EnumerationType>'
    before = (
        f'<UnitDefinitions><Unit name="{unit[0]}"><BaseUnit {unit[1]}/></Unit></UnitDefinitions>'
    )
    before += f"<TypeDefinitions>{types}</TypeDefinitions>"
    measured, gear = f'unit="{unit[0]}"', 'declaredType="Gear"'
    rows = [
        Row("x", 0, "output", start=0),
        Row("y", 1, "output", more=measured, inside='<Alias name="y2"/>'),
        Row("z", 2, "output", more=measured),
        Row("u", 3, "input", start=0, more=measured, inside='<Alias name="u2"/>'),
        Row("k", 4, "parameter", start=1, tunable=True),
        Row("p", 5, "parameter", start=1, more=measured, inside='<Alias name="p2"/>'),
        *(Row(name, n, "parameter", start=0) for n, name in enumerate(("fault", "fault_time"), 6)),
        Row("gear", 8, "input", "Enumeration", 10, gear),
        Row("seen", 9, "output", "Enumeration", more=gear),
        Row("lever", 10, "output", "Enumeration", more='declaredType="Lever"'),
        Row("mode", 11, "parameter", "Enumeration", 10, gear),
        Row("phase", 12, "output", "String"),
        Row("count", 10, "output", "Int32") if fmi == 2 else Row("time", 13, "independent"),
    ]
    needs = {0: "", 1: 3, 2: "", 9: 8, 10: "", 12: ""}
    structure = "".join(
        f'<Output valueReference="{n}" dependencies="{d}"/>' for n, d in needs.items()
    )
    flags = 'canHandleVariableCommunicationStepSize="true"' + ' hasEventMode="true"' * event_mode
    flags += ' canGetAndSetFMUState="true"' * rollback
    interface = f'<CoSimulation modelIdentifier="habits" {flags}/>'
    return _pack(
        folder, fmi, "habits", rows, interface, before=before, structure=structure * (fmi == 3)
    )


def part(folder, start=None, **parameters):
    return {"fmu": str(folder), "parameters": parameters, "start": start or {}}


def scenario(components, signals=(), stop_time=1.0, **more):
    return {
        "experiment": {"stop_time": stop_time, "output_interval": stop_time / 20},
        "components": components,
        "connections": {"signals": [list(pair) for pair in signals]},
        **more,
    }


def zipped(folder, to=None):
    archive = Path(shutil.make_archive(str(to or folder), "zip", folder))
    return archive.rename(archive.with_suffix(".fmu"))


def with_companion(folder):
    """An FMU whose library needs another, which lies beside it and is returned."""
    need(sys.platform == "linux" and find_compiler(), "needs Linux and a C compiler")
    binaries = passer(folder) / "binaries" / PLATFORM
    (folder / "companion.c").write_text("int companion(void) { return 7; }\n")
    shared = ["-shared", "-Wl,-soname,libcompanion.so", "-o", "libcompanion.so"]
    find_compiler().run([folder / "companion.c", *shared], binaries)
    linked = ["-shared", "-DCOMPANION", "-o", "types.so", "-L.", "-lcompanion"]
    find_compiler().run([SOURCES / "foreign_types.c", *linked], binaries)
    return binaries / "libcompanion.so"
