"""The variables of a model description, in the same terms for FMI 1, 2 and 3."""

from __future__ import annotations

import math
from collections.abc import Mapping
from fractions import Fraction
from typing import Any

from cobond.importer.description import Clock, Scalar, Unit, Value, Variable
from cobond.importer.times import exact, seconds_in

BASE_UNITS = ("kg", "m", "s", "A", "K", "mol", "cd", "rad")
_FMI3_TYPES = {"Real": "Float64", "Integer": "Int32"}
_INTEGERS = tuple(f"{sign}Int{bits}" for sign in ("", "U") for bits in (8, 16, 32, 64))
_TYPES = ("Float64", "Float32", *_INTEGERS, "Boolean", "Enumeration", "String", "Binary", "Clock")
_CLOCK_KINDS = ("constant", "fixed", "tunable", "changing", "countdown", "triggered")
_OLD_TYPES = ("Real", "Integer", "Boolean", "String", "Enumeration")

_Dependencies = dict[int, tuple[str, ...] | None]


def is_true(text: str | None) -> bool:
    return text is not None and text.strip() in ("true", "1")


def number(text: str | None) -> float | None:
    return None if text is None else float(text)


def _units(root: Any, is_foreign: bool) -> dict[str, Unit]:
    units = {}
    for element in root.iterfind("UnitDefinitions/Unit"):
        name, base = element.get("name"), element.find("BaseUnit")
        if base is not None:
            exponents = tuple(int(base.get(key, 0)) for key in BASE_UNITS)
            factor, offset = float(base.get("factor", 1)), float(base.get("offset", 0))
            if not (factor and math.isfinite(factor + offset)):
                continue  # It is then known by its name alone.
            units[name] = Unit(name, exponents, factor, offset, is_foreign)
    return units


def _declared_types(root: Any) -> dict[str, Mapping[str, str]]:
    return {
        element.get("name"): (
            element[0] if element.tag in ("SimpleType", "Type") and len(element) else element
        ).attrib
        for element in root.iterfind("TypeDefinitions/*")
    }


def _enumerations(root: Any) -> dict[str, tuple[tuple[str, int], ...]]:
    """The items of each declared type. FMI 1 numbers them by position."""
    return {
        element.get("name"): tuple(
            (item.get("name"), int(item.get("value", position)))
            for position, item in enumerate(element.iter("Item"), 1)
        )
        for element in root.iterfind("TypeDefinitions/*")
    }


def _scalar(kind: str, text: str) -> Scalar:
    if kind == "String":
        return text
    if kind == "Binary":
        return bytes.fromhex(text)
    if kind == "Boolean":
        return is_true(text.lower())
    return float(text) if kind.startswith("Float") else int(text)


def _start(kind: str, typed: Any, is_array: bool) -> Value | None:
    text = typed.get("start")
    if text is None:
        texts = [start.get("value", "") for start in typed.iterfind("Start")]
    else:
        texts = text.split() if is_array else [text]
    values = tuple(_scalar(kind, text) for text in texts)
    return None if not values else values if is_array else values[0]


def _typed(element: Any, fmi: int) -> Any:
    """The element that carries a variable's type and start value."""
    if fmi == 3:
        return element
    for child in element:
        if child.tag in _OLD_TYPES:
            return child
    raise ValueError(f"the variable {element.get('name')} has no type")


def _role(element: Any, kind: str, fmi: int) -> tuple[str, str]:
    causality, variability = element.get("causality", "local"), element.get("variability")
    if fmi == 1 and variability == "parameter":
        return "parameter", "fixed"
    if causality in ("internal", "none"):
        causality = "local"
    if variability is None and fmi == 3 and "arameter" in causality:
        variability = "fixed"
    if variability in (None, "continuous"):
        variability = "continuous" if kind.startswith("Float") else "discrete"
    return causality, variability


def _dependencies(root: Any, fmi: int, elements: list[Any]) -> tuple[_Dependencies, _Dependencies]:
    """The inputs on which each output depends, in general and during initialisation."""
    if fmi == 1:
        direct = {i: e.find("DirectDependency") for i, e in enumerate(elements, 1)}
        found: _Dependencies = {
            i: tuple(name.text for name in element)
            for i, element in direct.items()
            if element is not None
        }
        return found, found
    inputs = {
        _key(element, index, fmi): element.get("name")
        for index, element in enumerate(elements, 1)
        if element.get("causality") == "input"
    }

    def read(path: str) -> _Dependencies:
        listed: _Dependencies = {}
        for unknown in root.iterfind(path):
            text = unknown.get("dependencies")
            key = int(unknown.get("valueReference" if fmi == 3 else "index"))
            keys = None if text is None else map(int, text.split())
            listed[key] = None if keys is None else tuple(inputs[k] for k in keys if k in inputs)
        return listed

    if fmi == 3:
        return read("ModelStructure/Output"), read("ModelStructure/InitialUnknown")
    return read("ModelStructure/Outputs/Unknown"), read("ModelStructure/InitialUnknowns/Unknown")


def _key(element: Any, index: int, fmi: int) -> int:
    """How the description refers to a variable: FMI 3 by value reference, others by position."""
    return int(element.get("valueReference")) if fmi == 3 else index


def _unsupported(element: Any, has_clocks: bool) -> str | None:
    if not has_clocks and (element.tag == "Clock" or _clock_keys(element)):
        return f"a clock{'ed variable' * (element.tag != 'Clock')} of an FMU without Event Mode"
    # It shares a value reference, and would be read with the wrong sign.
    return "a negated alias" if element.get("alias") == "negatedAlias" else None


def _may_have_clocks(root: Any) -> bool:
    """Co-simulation ticks clocks only in Event Mode, which the standard demands of an FMU with any.
    One that does not declare it can still do without those that are merely triggered."""
    stepping = root.find("CoSimulation")
    kinds = (e.get("intervalVariability", "triggered") for e in root.iter("Clock", "ClockType"))
    is_timed = any(kind != "triggered" for kind in kinds)
    return stepping is None or is_true(stepping.get("hasEventMode")) or is_timed


def left_out(root: Any) -> dict[str, str]:
    has_clocks = _may_have_clocks(root)
    found = (
        (e.get("name"), _unsupported(e, has_clocks)) for e in root.iterfind("ModelVariables/*")
    )
    return {name: kind for name, kind in found if kind}


def _clock_keys(element: Any) -> list[int]:
    """A parameter is set whenever its value changes, whatever clocks it names."""
    is_parameter = "arameter" in element.get("causality", "")
    return [] if is_parameter else [int(key) for key in element.get("clocks", "").split()]


def _clock(name: str, attributes: Mapping[str, str], time_unit: Fraction) -> Clock:
    def time(what: str) -> Fraction | None:
        counter, resolution = attributes.get(f"{what}Counter"), int(attributes.get("resolution", 0))
        decimal = number(attributes.get(f"{what}Decimal"))
        # Exporters write out a counter's default of 0 beside a decimal.
        if resolution and counter is not None and (int(counter) or not decimal):
            return Fraction(int(counter), resolution) * time_unit
        return None if decimal is None else exact(decimal) * time_unit

    is_input = attributes.get("causality") == "input"
    clock = Clock(
        attributes.get("intervalVariability", "") if is_input else "triggered",
        priority=int(attributes.get("priority", 0)),
        has_fractions=is_true(attributes.get("supportsFraction")),
    )
    if clock.is_periodic:
        clock = clock._replace(interval=time("interval") or None, shift=time("shift") or Fraction())
    if clock.kind not in _CLOCK_KINDS or min(clock.interval or 0, clock.shift) < 0:
        raise ValueError(f"the clock {name} is of no known kind, or has a negative time")
    return clock


def _rate_path(fmi: int) -> tuple[str, str]:
    """Where the derivatives of the states are listed, and the attribute that refers to each."""
    if fmi == 3:
        return "ModelStructure/ContinuousStateDerivative", "valueReference"
    return "ModelStructure/Derivatives/Unknown", "index"


def derivatives(
    root: Any, fmi: int, variables: Mapping[str, Variable]
) -> tuple[tuple[str, str], ...]:
    """Each state with its derivative. Empty if the list is faulty, as an FMU can run without it."""
    elements = enumerate(root.iterfind("ModelVariables/*"), 1)
    by_key = {str(_key(element, index, fmi)): element for index, element in elements}
    path, key = _rate_path(fmi)
    try:
        rates = [by_key[unknown.get(key)] for unknown in root.iterfind(path)]
        pairs = [(by_key[_typed(rate, fmi).get("derivative")], rate) for rate in rates]
        return tuple(
            (variables[state.get("name")].name, variables[rate.get("name")].name)
            for state, rate in pairs
        )
    except KeyError:
        return ()


def float_dependencies(root: Any, fmi: int) -> dict[int | None, tuple[int, ...]]:
    references = {
        _key(element, index, fmi): int(element.get("valueReference"))
        for index, element in enumerate(root.iterfind("ModelVariables/*"), 1)
        if element.tag.startswith("Float") or element.find("Real") is not None
    }
    paths, key = ("Outputs/Unknown", "Derivatives/Unknown"), "index"
    if fmi == 3:
        paths, key = ("Output", "ContinuousStateDerivative"), "valueReference"
    return {
        references[own]: tuple(references[k] for k in map(int, text.split()) if k in references)
        for path in paths
        for unknown in root.iterfind(f"ModelStructure/{path}")
        if (own := int(unknown.get(key))) in references
        and (text := unknown.get("dependencies")) is not None
    }


def read_variables(
    root: Any, fmi: int, above: Mapping[str, float], is_foreign: bool
) -> dict[str, Variable]:
    elements = list(root.iterfind("ModelVariables/*"))
    units, types, enumerations = (
        _units(root, is_foreign),
        _declared_types(root),
        _enumerations(root),
    )
    feeds, starts = _dependencies(root, fmi, elements)
    names = {_key(e, index, fmi): e.get("name") for index, e in enumerate(elements, 1)}
    states = {int(key) for e in elements if (key := _typed(e, fmi).get("derivative")) is not None}
    # An FMU may give the derivative of a variable that is no state, and that follows its inputs.
    rates = {element.get(_rate_path(fmi)[1]) for element in root.iterfind(_rate_path(fmi)[0])}
    integrated = {
        int(_typed(element, fmi).get("derivative", -1))
        for index, element in enumerate(elements, 1)
        if str(_key(element, index, fmi)) in rates
    }
    has_inputs = any(element.get("causality") == "input" for element in elements)
    undeclared = None if has_inputs else ()
    has_clocks = _may_have_clocks(root)
    time_unit = next((e.get("unit") for e in elements if e.get("causality") == "independent"), None)
    seconds = exact(seconds_in(time_unit and units.get(time_unit, Unit(time_unit, None))) or 1.0)
    variables: dict[str, Variable] = {}
    for index, element in enumerate(elements, 1):
        if _unsupported(element, has_clocks):
            continue
        typed, key = _typed(element, fmi), _key(element, index, fmi)
        kind = _FMI3_TYPES.get(typed.tag, typed.tag)
        causality, variability = _role(element, kind, fmi)
        if kind not in _TYPES:
            raise ValueError(f"the variable {element.get('name')} is of no known type")
        attributes = {**types.get(typed.get("declaredType"), {}), **typed.attrib}
        clocks = tuple(names[key] for key in _clock_keys(element))
        shape = tuple(
            int(d.get("start")) if d.get("start") else names[int(d.get("valueReference"))]
            for d in element.iterfind("Dimension")
        )
        start = _start(kind, typed, bool(shape))
        is_exact = element.get("initial") == "exact"
        unit = attributes.get("unit")
        calculated = causality in ("output", "local") and variability != "constant"
        feeds_from = feeds.get(key, undeclared) if calculated else ()
        if feeds_from is None and (not has_inputs or key in integrated):
            feeds_from = ()
        main_name = element.attrib["name"]
        for name in (main_name, *(alias.get("name") for alias in element.iterfind("Alias"))):
            variables[name] = Variable(
                name=name,
                reference=int(element.get("valueReference")),
                type=kind,
                causality=causality,
                variability="discrete" if clocks else variability,
                settable=variability != "constant"
                and kind != "Clock"
                and element.get("initial") != "calculated"
                and (start is not None or causality == "input"),
                start=start,
                unit=units.get(unit, Unit(unit, None)) if unit else None,
                difference=is_true(attributes.get("relativeQuantity")),
                description=element.get("description", ""),
                minimum=number(attributes.get("min")),
                maximum=number(attributes.get("max")),
                above=above.get(name),
                shape=shape,
                is_state=key in states,
                is_internal=name.startswith(("cobond.", "der(cobond.")) or ".cobond." in name,
                intermediate_update=is_true(element.get("intermediateUpdate")),
                feeds_from=feeds_from,
                starts_from=() if is_exact or not calculated else starts.get(key, feeds_from),
                alias_of=None if name == main_name else main_name,
                items=enumerations.get(typed.get("declaredType"), ()),
                is_guess=element.get("initial") == "approx",
                clock=_clock(name, attributes, seconds) if kind == "Clock" else None,
                clocks=clocks,
                is_initialised=key in starts,
            )
    for variable in variables.values():
        if not all(variables[name].clock for name in variable.clocks):
            raise ValueError(f"one of the clocks of {variable.name} is no clock")
        for each in variable.shape:
            size = each if isinstance(each, int) else variables[each].start
            if not isinstance(size, int) or size < 0:
                raise ValueError(f"the array {variable.name} has a dimension of {size!r}")
    return variables
