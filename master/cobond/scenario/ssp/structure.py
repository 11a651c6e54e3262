"""The hierarchy of an SSD, flattened into FMUs and the connectors that lead from one to another."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from urllib.parse import unquote

from cobond.errors import InputError
from cobond.importer import open_fmu
from cobond.importer.description import Description, Unit, Variable
from cobond.messages import at, shown, suggest
from cobond.scenario.foreign import without_proxy
from cobond.scenario.schema import MAX_COMPONENTS
from cobond.scenario.ssp import documents as xml
from cobond.scenario.ssp.documents import Base, Element
from cobond.scenario.ssp.values import BoundValue, Transform, bound_values, read_transform

MAX_DEPTH = 32
MAX_ELEMENTS = 2 * MAX_COMPONENTS

_FMU = "application/x-fmu-sharedlibrary"
_SSD = "application/x-ssp-definition"
_SSP = "application/x-ssp-package"
_GIVING = ("output", "local", "constant", "calculatedParameter")
_TAKING = ("input", "parameter", "structuralParameter")


@dataclass(eq=False)
class Node:
    """Where a value can be: an FMU's variable, a system's connector or a dictionary's entry."""

    label: str
    unit: Unit | None = None
    leaf: Leaf | None = None
    variable: Variable | None = None
    binding: BoundValue | None = None
    feeder: Node | None = None
    transforms: tuple[Transform, ...] = ()
    """Applied on the way from its feeder to it."""


@dataclass(frozen=True)
class _Connector:
    node: Node
    kind: str
    unit: Unit | None


@dataclass(eq=False)
class Leaf:
    """One FMU instance."""

    path: tuple[str, ...]
    element: Element
    fmu: Description
    is_proxied: bool
    nodes: dict[str, Node] = field(default_factory=dict)

    def node(self, name: str) -> Node:
        name = self.fmu.variables[name].main_name
        if name not in self.nodes:
            variable = self.fmu.variables[name]
            self.nodes[name] = Node(".".join((*self.path, name)), variable.unit, self, variable)
        return self.nodes[name]


@dataclass
class _Part:
    connectors: dict[str, _Connector] = field(default_factory=dict)
    parts: dict[str, _Part] = field(default_factory=dict)
    leaf: Leaf | None = None

    def named(self, name: str) -> Iterator[Node]:
        """Every node of this dotted name. There can be several, as names may hold dots."""
        if self.leaf is not None:
            if name in self.leaf.fmu.variables:
                yield self.leaf.node(name)
            return
        if name in self.connectors:
            yield self.connectors[name].node
        for cut in (n for n, character in enumerate(name) if character == "."):
            if name[:cut] in self.parts:
                yield from self.parts[name[:cut]].named(name[cut + 1 :])


@dataclass(frozen=True)
class _Scope:
    root: Element
    base: Base
    units: dict[str, Unit]
    path: tuple[str, ...] = ()
    depth: int = 0
    dictionaries: Mapping[str, dict[str, Node]] = field(default_factory=dict)


def open_system(path: Path, base: Base, variant: str = "") -> tuple[Element, Base]:
    """The root element of an .ssd, or of one in an .ssp, and where its references start."""
    if path.suffix.lower() != ".ssd":
        base = xml.unpacked(path)
        variant = variant or xml.DEFAULT_SSD
        variants = sorted(found.name for found in base.folder.glob("*.ssd"))
        if variants and "/" not in variant and variant not in variants:
            raise InputError(
                f"there is no {shown(variant)} in it. Name a variant, as in "
                f"{path.name}#{variants[0]}. {suggest(variant, variants)}"
            )
        path = base.path(variant)
    return xml.parse(path, "SystemStructureDescription"), replace(base, folder=path.parent)


def _declared_unit(element: Element, units: dict[str, Unit]) -> Unit | None:
    return next((xml.unit_named(e.get("unit"), units) for e in element if e.get("unit")), None)


def _top_system(root: Element) -> Element:
    system = xml.first(root, "System")
    if system is None:
        raise InputError("there is no System in it. Export it again.")
    return system


class Structure:
    def __init__(self, root: Element, base: Base) -> None:
        self.leaves: list[Leaf] = []
        self.systems: list[Element] = []
        self.unmatched: list[str] = []
        """Bound parameters that name nothing. The standard has them ignored."""
        self._fmus: dict[Path, Description] = {}
        self._count = 0
        self._element(_top_system(root), _Scope(root, base, xml.units_of(root)))

    def _element(self, element: Element, scope: _Scope) -> _Part:
        self._count += 1
        if scope.depth > MAX_DEPTH or self._count > MAX_ELEMENTS:
            raise InputError(
                f"systems nest more than {MAX_DEPTH} deep, or hold over {MAX_ELEMENTS:,} elements. "
                "Look for one that refers to itself."
            )
        own = None
        match xml.tag(element):
            case "System":
                part = self._system(element, scope)
            case "Component":
                part, own = self._component(element, scope)
            case "SignalDictionaryReference":
                part = self._dictionary_reference(element, scope)
            case other:
                raise InputError(f"{other} is not an element of SSP 1.0 or 2.0. Remove it.")
        # What is inside has been bound by now, so that this level overrides it.
        for name, binding in bound_values(element, scope.base, own):
            nodes, given = list(part.named(name)), binding.transforms or (Transform(),)
            for node in nodes:
                transforms = tuple(replace(each, unit=node.unit) for each in given)
                node.binding = replace(binding, transforms=transforms, depth=scope.depth)
            if not nodes:
                self.unmatched.append(".".join((*scope.path, name)))
        return part

    def _system(self, element: Element, scope: _Scope) -> _Part:
        self.systems.append(element)
        part = _Part()
        for connector in xml.every(element, "Connectors/Connector"):
            name, unit = xml.required(connector, "name"), _declared_unit(connector, scope.units)
            node = Node(".".join((*scope.path, name)), unit)
            part.connectors[name] = _Connector(node, xml.required(connector, "kind"), unit)
        dictionaries = {**scope.dictionaries, **dict(_dictionaries(element, scope))}
        for child in xml.every(element, "Elements/*"):
            name = xml.required(child, "name")
            if name in part.parts:
                raise InputError(f"two elements are named {name}. Rename one.")
            inner = replace(
                scope, path=(*scope.path, name), depth=scope.depth + 1, dictionaries=dictionaries
            )
            with at(name):
                part.parts[name] = self._element(child, inner)
        wanted: dict[Node, set[Unit | None]] = {}
        for connection in xml.every(element, "Connections/Connection"):
            ends = [
                ".".join(filter(None, map(connection.get, (f"{s}Element", f"{s}Connector"))))
                for s in ("start", "end")
            ]
            with at(f"connection of {ends[0]} and {ends[1]}"):
                source, transform = _connect(connection, part)
            wanted.setdefault(source, set()).add(transform.unit if transform.converts else None)
        # An input of the system that names no unit has that of all it feeds.
        for connector in part.connectors.values():
            units = wanted.get(connector.node, set())
            if connector.node.unit is None and connector.kind in _TAKING and len(units) == 1:
                connector.node.unit = units.pop()
        return part

    def _component(self, element: Element, scope: _Scope) -> tuple[_Part, Base]:
        kind, source = element.get("type", _FMU), element.get("source")
        if not source:
            raise InputError("has no source, so it is only a design. Give it an FMU.")
        if kind not in (_FMU, _SSD, _SSP):
            raise InputError(f"a component of type {kind} is not supported. Export it as an FMU.")
        source, is_proxied = without_proxy(source)
        file, _, fragment = source.partition("#")
        fragment, deeper = unquote(fragment), replace(scope, depth=scope.depth + 1)
        if not file:
            found = [s for s in scope.root.iter("{*}System") if s.get("id") == fragment]
            if not found:
                raise InputError(f"no System has the id {fragment}. Correct the source.")
            return _with_outer_units(element, self._element(found[0], deeper), scope), scope.base
        path = scope.base.path(file)
        if kind == _FMU and path.suffix.lower() not in (".ssd", ".ssp"):
            if path not in self._fmus:
                self._fmus[path] = open_fmu(path)
            leaf = Leaf(scope.path, element, self._fmus[path], is_proxied)
            self.leaves.append(leaf)
            return _fmu_part(leaf, scope), xml.base_of(leaf.fmu.folder)
        root, base = open_system(path, scope.base, fragment)
        inner = replace(deeper, root=root, base=base, units=xml.units_of(root))
        return _with_outer_units(element, self._element(_top_system(root), inner), scope), base

    @staticmethod
    def _dictionary_reference(element: Element, scope: _Scope) -> _Part:
        name = xml.required(element, "dictionary")
        if name not in scope.dictionaries:
            raise InputError(f"there is no dictionary {name}. {suggest(name, scope.dictionaries)}")
        part, entries = _Part(), scope.dictionaries[name]
        for connector in xml.every(element, "Connectors/Connector"):
            entry = xml.required(connector, "name")
            if entry not in entries:
                raise InputError(f"{name} has no entry {entry}. {suggest(entry, entries)}")
            kind, unit = xml.required(connector, "kind"), _declared_unit(connector, scope.units)
            part.connectors[entry] = _Connector(entries[entry], kind, unit)
        return part


def _dictionaries(system: Element, scope: _Scope) -> Iterator[tuple[str, dict[str, Node]]]:
    for holder in xml.every(system, "SignalDictionaries/SignalDictionary"):
        xml.check_type(holder, "application/x-ssp-signal-dictionary")
        name, source = xml.required(holder, "name"), holder.get("source")
        root = xml.parse(scope.base.path(source), "SignalDictionary") if source else holder
        inline = xml.first(root, "SignalDictionary")
        root = root if inline is None else inline
        units, entries = {**scope.units, **xml.units_of(root)}, {}
        for entry in xml.every(root, "DictionaryEntry"):
            key = xml.required(entry, "name")
            entries[key] = Node(f"{name}.{key}", _declared_unit(entry, units))
        yield name, entries


def _with_outer_units(component: Element, part: _Part, scope: _Scope) -> _Part:
    """A system, with the units that the component which stands for it gives its connectors."""
    for connector in xml.every(component, "Connectors/Connector"):
        name, unit = connector.get("name"), _declared_unit(connector, scope.units)
        if unit and name in part.connectors:
            part.connectors[name] = replace(part.connectors[name], unit=unit)
    return part


def _fmu_part(leaf: Leaf, scope: _Scope) -> _Part:
    part = _Part(leaf=leaf)
    for connector in xml.every(leaf.element, "Connectors/Connector"):
        name, unit = xml.required(connector, "name"), _declared_unit(connector, scope.units)
        if name in leaf.fmu.variables:
            node = leaf.node(name)
            node.unit = node.unit or unit
            part.connectors[name] = _Connector(node, leaf.fmu.variables[name].causality, unit)
    return part


def _end(connection: Element, side: str, system: _Part) -> tuple[_Connector, bool | None]:
    """A connector, and whether values leave it for the connection; None if it may go both ways."""
    if connection.get(f"{side}Indices") is not None:
        raise InputError(
            f"{side}Indices is not supported, as SSP does not say whether they count from 0 or 1. "
            "Connect whole arrays, or join the elements in a scenario that extends this system."
        )
    owner, name = connection.get(f"{side}Element"), xml.required(connection, f"{side}Connector")
    if owner and owner not in system.parts:
        raise InputError(f"there is no element {owner}. {suggest(owner, system.parts)}")
    part = system.parts[owner] if owner else system
    if name in part.connectors:
        connector = part.connectors[name]
    elif part.leaf and name in part.leaf.fmu.variables:
        connector = _Connector(part.leaf.node(name), part.leaf.fmu.variables[name].causality, None)
    else:
        known = part.leaf.fmu.variables if part.leaf else part.connectors
        raise InputError(f"{owner or 'the system'} has no connector {name}. {suggest(name, known)}")
    if connector.kind not in (*_GIVING, *_TAKING):
        return connector, None
    return connector, (connector.kind in _GIVING) == bool(owner)


def _connect(connection: Element, system: _Part) -> tuple[Node, Transform]:
    (source, gives), (target, other_gives) = (_end(connection, s, system) for s in ("start", "end"))
    if gives == other_gives:
        raise InputError(
            f"joins kinds {source.kind} and {target.kind}, which give it no direction. "
            "Join an output to an input."
        )
    if other_gives or gives is False:
        source, target = target, source
    if target.node.feeder is not None:
        raise InputError(
            f"{target.node.label} is already fed by {target.node.feeder.label}. Remove one."
        )
    transform = replace(read_transform(connection), unit=target.unit or target.node.unit)
    target.node.feeder = source.node
    to_connector = (Transform(source.node.unit), Transform(source.unit))
    target.node.transforms = (*to_connector, transform, Transform(target.node.unit))
    return source.node, transform
