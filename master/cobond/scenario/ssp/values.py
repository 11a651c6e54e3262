"""Values in an SSP: bound from parameter sets, then converted and transformed on their way."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from cobond.errors import InputError
from cobond.importer.description import Unit, Variable
from cobond.messages import at, shown
from cobond.scenario.ssp import documents as xml
from cobond.scenario.ssp.documents import Base, Element
from cobond.scenario.units import conversion, to_si

_TRANSFORMATIONS: dict[str, tuple[Callable[[str], Any], tuple[str, ...]]] = {
    "LinearTransformation": (xml.real, ("Real",)),
    "BooleanMappingTransformation": (xml.boolean, ("Boolean",)),
    "IntegerMappingTransformation": (xml.integer, ("Integer", "Enumeration")),
    "EnumerationMappingTransformation": (str, ("Enumeration",)),
}
"""How each one's values are read, and the types that it can act on."""


def kind_of(type_name: str) -> str:
    """Real, Integer, Boolean, String, Enumeration, Binary or Clock, for a type of any size."""
    if type_name.startswith("Float"):
        return "Real"
    return "Integer" if "Int" in type_name else type_name


@dataclass(frozen=True)
class Transform:
    """A conversion to `unit`, where there is one, and then a transformation."""

    unit: Unit | None = None
    converts: bool = True
    name: str = ""
    factor: float = 1.0
    offset: float = 0.0
    table: Mapping[Any, Any] = field(default_factory=dict)


def read_transform(element: Element) -> Transform:
    """`element` is a Connection or a MappingEntry."""
    transform = Transform(converts=not xml.boolean(element.get("suppressUnitConversion", "false")))
    found = [child for child in element if xml.tag(child).endswith("Transformation")]
    if not found:
        return transform
    if len(found) > 1:
        raise InputError("has several transformations. Keep one.")
    child, name = found[0], xml.tag(found[0])
    if name == "LinearTransformation":
        factor, offset = xml.real(child.get("factor", "1")), xml.real(child.get("offset", "0"))
        return replace(transform, name=name, factor=factor, offset=offset)
    if name not in _TRANSFORMATIONS:
        raise InputError(f"{name} is not a transformation of SSP 1.0 or 2.0. Remove it.")
    read, entries = _TRANSFORMATIONS[name][0], list(xml.every(child, "MapEntry"))
    table = {read(xml.required(e, "source")): read(xml.required(e, "target")) for e in entries}
    if len(table) < len(entries):
        raise InputError(f"its {name} maps one value twice. Keep one entry for each.")
    return replace(transform, name=name, table=table)


def _conversion(source: Unit | None, target: Unit | None, difference: bool) -> tuple[float, float]:
    if source and target and source.name == target.name:
        # Files often get the exponents of a unit wrong, and seldom its scale.
        a, b = to_si(source), to_si(target)
        if a is None or b is None or (a.factor, a.offset) == (b.factor, b.offset):
            return 1.0, 0.0
    try:
        return conversion(source, target, difference=difference)
    except InputError as error:
        raise InputError(f'{error} If this is meant, set suppressUnitConversion="true".') from None


def _check_kind(transform: Transform, kind: str) -> None:
    if transform.name and kind not in _TRANSFORMATIONS[transform.name][1]:
        raise InputError(f"a {transform.name} cannot act on a value of type {kind}. Remove it.")


def linear_map(
    transforms: Iterable[Transform], kind: str, unit: Unit | None, difference: bool
) -> tuple[float, float]:
    """The gain and offset that do to a signal what all the transforms do."""
    gain, offset = 1.0, 0.0
    for transform in transforms:
        _check_kind(transform, kind)
        maps = [_conversion(unit, transform.unit, difference)] if transform.converts else []
        unit = transform.unit or (unit if transform.converts else None)
        if kind == "Boolean":
            low, high = (float(transform.table.get(value, value)) for value in (False, True))
            maps.append((high - low, low))
        for factor, shift in (*maps, (transform.factor, transform.offset)):
            gain, offset = factor * gain, factor * offset + shift
    return gain, offset


def value_map(transforms: tuple[Transform, ...], source: Variable) -> dict[str, int | str]:
    """What the transforms make of the whole numbers, or items, that they change."""
    numbers = dict(source.items)
    olds = tuple(numbers or dict.fromkeys(old for each in transforms for old in each.table))
    news = BoundValue(kind_of(source.type), olds, None, transforms, numbers).values(False)
    return {str(old): new for old, new in zip(olds, news, strict=True) if new != old}


@dataclass(frozen=True)
class BoundValue:
    """A parameter's value, with the transforms that are still to be applied to it."""

    kind: str
    items: tuple[Any, ...]
    """For an enumeration, the items' names."""
    unit: Unit | None = None
    transforms: tuple[Transform, ...] = ()
    numbers: Mapping[str, int] = field(default_factory=dict)
    """The numbers of its enumeration's items, where its file defines them."""
    depth: int = 0
    """How deep its element is nested. An outer binding overrides an inner one."""

    def values(self, difference: bool) -> list[Any]:
        if self.kind == "Real":
            gain, offset = linear_map(self.transforms, "Real", self.unit, difference)
            return [gain * item + offset for item in self.items]
        items = list(self.items)
        for transform in self.transforms:
            _check_kind(transform, self.kind)
            if transform.name == "IntegerMappingTransformation":
                items = [self._number(item) for item in items]
            items = [transform.table.get(item, item) for item in items]
        return items

    def _number(self, item: int | str) -> int:
        if isinstance(item, str) and item not in self.numbers:
            raise InputError(f"the item {item} has no number to map. Define its enumeration.")
        return self.numbers[item] if isinstance(item, str) else item


def _bytes(text: str) -> bytes:
    try:
        return bytes.fromhex(text)
    except ValueError:
        raise InputError(f"{shown(text)} is not hexadecimal. Correct it.") from None


_READERS: dict[str, Callable[[str], Any]] = {
    "Real": xml.double,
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
