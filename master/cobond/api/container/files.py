"""The container's description, and the C tables that `native/container.h` declares."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from lxml import etree

from cobond.api.container.program import Exposed, Program, Transferred
from cobond.importer.description import Description, Variable
from cobond.importer.variables import BASE_UNITS
from cobond.scenario.ssp.documents import Element
from cobond.scenario.ssp.writer import with_attributes
from cobond.scenario.values import spelled
from cobond.version import __version__
from cobond_fmus.export.native import c_code

_FMI2_TYPES = {"Float64": "Real", "Int32": "Integer"}


def _exposed_type(variable: Variable) -> str:
    """One of the four that every importer takes. A wider whole number passes as a real."""
    if variable.type in ("Boolean", "String"):
        return variable.type
    is_real = variable.type in ("Float64", "Float32", "UInt32", "Int64", "UInt64")
    return "Float64" if is_real else "Int32"


def _add(parent: Element | None, tag: str, /, **attributes: object) -> Element:
    element = etree.Element(tag) if parent is None else etree.SubElement(parent, tag)
    return with_attributes(element, {key: spelled(value) for key, value in attributes.items()})


def _variable(parent: Element, number: int, each: Exposed, program: Program, fmi: int) -> None:
    variable, kind = each.variable, _exposed_type(each.variable)
    causality = "output" if each.transferred is None else variable.causality
    is_smooth = kind == "Float64" and variable.is_continuous
    variability = "continuous" if is_smooth else "discrete"
    head = {
        "name": each.name,
        "valueReference": number,
        "description": variable.description or None,
        "causality": causality,
        "variability": variable.variability if causality == "parameter" else variability,
    }
    start = None if each.transferred is None else program.values[each.slot]
    unit = variable.unit.name if variable.unit and kind == "Float64" else None
    typed = {"unit": unit, "relativeQuantity": (unit and variable.difference) or None}
    if fmi == 2:
        element = _add(parent, "ScalarVariable", **head)
        _add(element, _FMI2_TYPES.get(kind, kind), **typed, start=start)
    elif kind == "String" and start is not None:
        _add(_add(parent, kind, **head), "Start", value=start)
    else:
        _add(parent, kind, **head, **typed, start=start)


def description(
    program: Program, name: str, identifier: str, about: str, token: str, fmi: int
) -> bytes:
    identity = {"guid" if fmi == 2 else "instantiationToken": token}
    root = _add(None, "fmiModelDescription", fmiVersion=f"{fmi}.0", modelName=name, **identity)
    with_attributes(root, {"description": about, "generationTool": f"cobond {__version__}"})
    interfaces = (member.fmu.co_simulation for member in program.members)
    _add(
        root,
        "CoSimulation",
        modelIdentifier=identifier,
        canHandleVariableCommunicationStepSize=True,
        canBeInstantiatedOnlyOncePerProcess=any(i and i.once_per_process for i in interfaces),
        canNotUseMemoryManagementFunctions=fmi == 2 or None,
        fixedInternalStepSize=program.step if fmi == 3 else None,
    )
    reals = (e.variable for e in program.exposed if _exposed_type(e.variable) == "Float64")
    if units := {variable.unit.name: variable.unit for variable in reals if variable.unit}:
        definitions = _add(root, "UnitDefinitions")
        for unit in units.values():
            element = _add(definitions, "Unit", name=unit.name)
            if unit.exponents is not None:
                powers = {b: n or None for b, n in zip(BASE_UNITS, unit.exponents, strict=True)}
                _add(element, "BaseUnit", **powers, factor=unit.factor, offset=unit.offset)
    settings = program.settings
    rows = max(round(settings.output_interval / program.step), 1) * program.step
    times = {"startTime": settings.start_time, "stopTime": settings.stop_time}
    _add(root, "DefaultExperiment", **times, stepSize=f"{rows:.15g}")
    variables, structure = _add(root, "ModelVariables"), _add(root, "ModelStructure")
    time = {"name": "time", "valueReference": 0, "causality": "independent"}
    element = _add(variables, "ScalarVariable" if fmi == 2 else "Float64", **time)
    if fmi == 2:
        _add(element, "Real")
    for number, each in enumerate(program.exposed, 1):
        _variable(variables, number, each, program, fmi)
    outputs = [n for n, each in enumerate(program.exposed, 1) if each.transferred is None]
    # An input takes effect in the next step, so no output follows one at once.
    for tag, needs in (("Output", ""), ("InitialUnknown", None)) if outputs else ():
        parent = _add(structure, f"{tag}s") if fmi == 2 else structure
        for number in outputs:
            place = {"index": number + 1} if fmi == 2 else {"valueReference": number}
            _add(parent, "Unknown" if fmi == 2 else tag, **place, dependencies=needs)
    text: bytes = etree.tostring(root, encoding="UTF-8", xml_declaration=True, pretty_print=True)
    return text


def _text(text: str) -> str:
    """A C literal. Unlike `c_code.string`, it keeps every byte: these are values and paths."""
    codes = text.encode(errors="surrogateescape")
    return (
        '"' + "".join(chr(c) if chr(c).isalnum() and c < 128 else f"\\{c:03o}" for c in codes) + '"'
    )


def _table(declaration: str, rows: Iterable[Sequence[object]]) -> str:
    """A row of zeros ends it, so that it is never empty."""
    lines = ("{" + ", ".join(map(str, row)) + "}," for row in rows)
    return "\n".join([f"static const {declaration}[] = {{", *lines, "{0}};"])


def _transferred(program: Program, each: Transferred) -> Sequence[object]:
    variable, fmi = each.variable, program.members[each.member].fmu.fmi
    kind = {"Enumeration": "Int64" if fmi == 3 else "Int32"}.get(variable.type, variable.type)
    moment = "LATE" if variable.causality == "input" and fmi == 2 else "EARLY"
    moment = "STRUCTURE" if variable.causality == "structuralParameter" else moment
    place = each.first, each.size
    return each.member, kind, f"{variable.reference}u", *place, moment, int(each.is_given)


def _prefix(fmu: Description) -> str:
    return f"{fmu.co_simulation.identifier}_" if fmu.fmi == 1 and fmu.co_simulation else ""


def tables(program: Program, places: Sequence[tuple[str, str]], token: str, fmi: int) -> str:
    """system.h. `places` has each member's folder in the resources, and its library in that."""
    members = [
        (
            *map(_text, (member.name, *places[m], member.fmu.token, _prefix(member.fmu))),
            *(member.fmu.fmi, program.periods[m], c_code.number(program.tolerances[m] or 0.0)),
            program.start_times.get(m, -1),
        )
        for m, member in enumerate(program.members)
    ]
    sums: list[Sequence[object]] = []
    terms: list[Sequence[object]] = []
    mappings: list[Sequence[object]] = []
    for slot, offset, own, pairs in program.sums:
        sums.append((slot, c_code.number(offset), len(terms), len(own), len(mappings), len(pairs)))
        terms += [(origin, c_code.number(gain)) for origin, gain in own]
        mappings += [(c_code.number(old), c_code.number(new)) for old, new in pairs.items()]
    loops, guessed = [], list[int]()
    for length, slots in program.loops:
        loops.append((length, len(guessed), len(slots)))
        guessed += slots
    exposed = (
        (e.slot, -1 if e.transferred is None else e.transferred, _exposed_type(e.variable))
        for e in program.exposed
    )
    values = [*program.values, 0.0]
    constants = {
        "FMI": fmi,
        "TOKEN": _text(token),
        "STEP_SIZE": c_code.number(program.step),
        "MEMBERS": len(members),
        "SLOTS": len(values),
        "VARIABLES": len(program.variables),
        "EXPOSED": len(program.exposed),
        "WIDEST": max((each.size for each in program.variables), default=0) + 1,
    }
    numbers = ("0" if isinstance(value, str) else c_code.number(value) for value in values)
    texts = ((slot, _text(value)) for slot, value in enumerate(values) if isinstance(value, str))
    parts = [
        *(f"#define {name} {value}" for name, value in constants.items()),
        _table("Member members", members),
        _table("Variable variables", (_transferred(program, each) for each in program.variables)),
        _table("Sum sums", sums),
        _table("Term terms", terms),
        _table("Mapping mappings", mappings),
        _table("Loop loops", loops),
        _table("Exposed exposed", exposed),
        _table("FirstText first_texts", texts),
        *(_table(f"Operation {name}", own) for name, own in program.lists.items()),
        f"static const int guessed[] = {{{', '.join(map(str, [*guessed, 0]))}}};",
        f"static const double first_values[] = {{{', '.join(numbers)}}};",
    ]
    return "\n".join(parts) + "\n"
