"""What happens to a value on its way: conversions of units, and the standard's transformations."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from cobond.errors import InputError
from cobond.importer.description import Unit
from cobond.scenario.ssp.documents import Element, boolean, every, integer, real, required, tag
from cobond.scenario.units import conversion, to_si

_KEYS: dict[str, Callable[[str], Any]] = {
    "BooleanMappingTransformation": boolean,
    "IntegerMappingTransformation": integer,
    "EnumerationMappingTransformation": str,
}
_KINDS = {
    "LinearTransformation": ("Real",),
    "BooleanMappingTransformation": ("Boolean",),
    "IntegerMappingTransformation": ("Integer", "Enumeration"),
    "EnumerationMappingTransformation": ("Enumeration",),
}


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
    transform = Transform(converts=not boolean(element.get("suppressUnitConversion", "false")))
    found = [child for child in element if tag(child).endswith("Transformation")]
    if not found:
        return transform
    if len(found) > 1:
        raise InputError("has several transformations. Keep one.")
    child, name = found[0], tag(found[0])
    if name == "LinearTransformation":
        factor, offset = real(child.get("factor", "1")), real(child.get("offset", "0"))
        return replace(transform, name=name, factor=factor, offset=offset)
    if name not in _KEYS:
        raise InputError(f"{name} is not a transformation of SSP 1.0 or 2.0. Remove it.")
    read, entries = _KEYS[name], list(every(child, "MapEntry"))
    table = {read(required(e, "source")): read(required(e, "target")) for e in entries}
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
    if transform.name and kind not in _KINDS[transform.name]:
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
        elif any(source != target for source, target in transform.table.items()):
            raise InputError(
                f"{transform.name} is supported for parameters, but not between running FMUs. "
                "Put the mapping into an FMU of its own."
            )
        for factor, shift in (*maps, (transform.factor, transform.offset)):
            gain, offset = factor * gain, factor * offset + shift
    return gain, offset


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

    def through(self, *transforms: Transform) -> BoundValue:
        return replace(self, transforms=(*self.transforms, *transforms))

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
