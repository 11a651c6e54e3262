"""Parameter bindings: values from SSV files, renamed and transformed by SSM files."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from cobond.errors import InputError
from cobond.messages import at, shown
from cobond.scenario.ssp import documents as xml
from cobond.scenario.ssp.documents import Base, Element
from cobond.scenario.ssp.transformations import BoundValue, kind_of, read_transform


def _bytes(text: str) -> bytes:
    try:
        return bytes.fromhex(text)
    except ValueError:
        raise InputError(f"{shown(text)} is not hexadecimal. Correct it.") from None


_READERS: dict[str, Callable[[str], Any]] = {
    "Real": xml.real,
    "Integer": xml.integer,
    "Boolean": xml.boolean,
    "String": str,
    "Enumeration": str,
    "Binary": _bytes,
}


def _content(holder: Element, inline: str, kind: str, base: Base, own: Base | None) -> Element:
    """What `holder` refers to, or has inside it. `own` is the inside of its component."""
    source, inside = holder.get("source"), xml.first(holder, inline)
    if not source:
        if inside is None:
            raise InputError(f"a {xml.tag(holder)} has neither a source nor a {kind}. Add one.")
        return inside
    if inside is not None:
        raise InputError(f"a {xml.tag(holder)} has both a source and a {kind}. Remove one.")
    if holder.get("sourceBase", "SSD") != "SSD":
        if holder.get("sourceBase") != "component" or own is None:
            raise InputError('sourceBase must be "SSD", or "component" on a component.')
        base = own
    return xml.parse(base.path(source), kind)


def _parameter_set(root: Element) -> Iterator[tuple[str, BoundValue]]:
    units = xml.units_of(root)
    enumerations = {
        element.get("name"): {
            xml.required(item, "name"): xml.integer(xml.required(item, "value"))
            for item in xml.every(element, "Item")
        }
        for element in xml.every(root, "Enumerations/Enumeration")
    }
    for parameter in xml.every(root, "Parameters/Parameter"):
        name = xml.required(parameter, "name")
        with at(f"parameter {name}"):
            typed = next((e for e in parameter if kind_of(xml.tag(e)) in _READERS), None)
            if typed is None:
                raise InputError("has no value of a known type. Give it one, such as Real.")
            kind = kind_of(xml.tag(typed))
            texts = [xml.required(value, "value") for value in xml.every(typed, "Value")]
            if not texts:
                text = xml.required(typed, "value")
                texts = text.split() if kind in ("Real", "Integer", "Boolean") else [text]
            elif typed.get("value") is not None:
                raise InputError("has both a value and Value elements. Remove one of the two.")
            items = tuple(map(_READERS[kind], texts))
        unit = xml.unit_named(typed.get("unit"), units)
        yield name, BoundValue(kind, items, unit, numbers=enumerations.get(typed.get("name"), {}))


def bound_values(
    element: Element, base: Base, own: Base | None
) -> Iterator[tuple[str, BoundValue]]:
    """The values bound to an element, by their names within it. A later one overrides."""
    for binding in xml.every(element, "ParameterBindings/ParameterBinding"):
        xml.check_type(binding, "application/x-ssp-parameter-set")
        root = _content(binding, "ParameterValues/ParameterSet", "ParameterSet", base, own)
        prefix = binding.get("prefix", "")
        values = {prefix + name: value for name, value in _parameter_set(root)}
        holder = xml.first(binding, "ParameterMapping")
        if holder is None:
            yield from values.items()
            continue
        xml.check_type(holder, "application/x-ssp-parameter-mapping")
        mapping = _content(holder, "ParameterMapping", "ParameterMapping", base, own)
        sources: dict[str, str] = {}
        for entry in xml.every(mapping, "MappingEntry"):
            source, target = xml.required(entry, "source"), xml.required(entry, "target")
            with at(f"mapping of {source} to {target}"):
                if source not in values:
                    continue
                if sources.setdefault(target, source) != source:
                    raise InputError(f"{sources[target]} is mapped to it too. Remove one entry.")
                mapped = replace(values[source], transforms=(read_transform(entry),))
            yield target, mapped
