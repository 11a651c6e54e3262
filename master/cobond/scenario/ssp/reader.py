"""An .ssp or .ssd, as the keys of a scenario. None of its FMUs' code runs."""

from __future__ import annotations

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from cobond.errors import InputError
from cobond.importer.description import Unit, Variable
from cobond.messages import at, listed, suggest
from cobond.scenario.foreign import scaling, unused_name
from cobond.scenario.ssp import documents as xml
from cobond.scenario.ssp import vendors
from cobond.scenario.ssp.structure import Leaf, Node, Structure, open_system
from cobond.scenario.ssp.values import BoundValue, Transform, kind_of, linear_map, value_map
from cobond.scenario.units import noting_doubts
from cobond.scenario.values import spelled

_INTERFACES = {
    "any": None,
    "CoSimulation": "co-simulation",
    "ModelExchange": "model-exchange",
    "ScheduledExecution": "scheduled-execution",
}


def _names(leaves: list[Leaf]) -> dict[Leaf, str]:
    """Each path as one word, with no dot and no space."""
    wanted = {
        leaf: re.sub(r"^(?=[\d-]|$)|[^\w-]", "_", "_".join(leaf.path))[-90:] for leaf in leaves
    }
    names: dict[Leaf, str] = {}
    taken: set[str] = set()
    # Those that need no change keep their names.
    for leaf in sorted(leaves, key=lambda leaf: (wanted[leaf],) != leaf.path):
        names[leaf] = unused_name(wanted[leaf], taken)
        taken.add(names[leaf])
    return names


def _trace(node: Node) -> tuple[Node, tuple[Transform, ...], BoundValue | None]:
    """The origin of `node`'s value, the transforms from there, and the value bound on the way."""
    transforms: tuple[Transform, ...] = ()
    binding, seen = node.binding, {node}
    while node.feeder is not None:
        node, transforms = node.feeder, node.transforms + transforms
        if node in seen:
            raise InputError(f"its connections run in a circle through {node.label}. Open it.")
        seen.add(node)
        bound = node.binding if node.variable is None else None
        if bound and (binding is None or bound.depth <= binding.depth):
            binding = replace(bound, transforms=bound.transforms + transforms)
    return node, transforms, binding


def _value(binding: BoundValue, variable: Variable) -> Any:
    given, taken = binding.kind, kind_of(variable.type)
    if given != taken and not (given == "Integer" and taken in ("Real", "Enumeration")):
        raise InputError(f"takes a value of type {taken}, not {given}. Correct the binding.")
    values = [spelled(value) for value in binding.values(variable.difference)]
    if given == "Enumeration":
        numbers = dict(variable.items)
        for item in values:
            if isinstance(item, str) and item not in numbers:
                raise InputError(f"has no item {item}. {suggest(item, numbers)}")
        values = [numbers.get(item, item) for item in values]
    return values[0] if len(values) == 1 else values


def _signal(source: Node, transforms: tuple[Transform, ...], target: Variable) -> dict[str, Any]:
    given = source.variable
    assert given is not None
    if given.causality != "output" or target.causality != "input":
        raise InputError(
            f"a connection from a {given.causality} ({source.label}) to a {target.causality} is "
            "not supported. Connect an output to an input, or bind the value."
        )
    difference = given.difference and target.difference
    gain, offset = linear_map(transforms, kind_of(given.type), source.unit, difference)
    if kind_of(given.type) in ("Integer", "Enumeration") and (
        table := value_map(transforms, given)
    ):
        return {"map": table}
    return scaling(given, target, gain, offset)


def _constant(
    given: Variable,
    items: tuple[Any, ...],
    unit: Unit | None,
    transforms: tuple[Transform, ...],
    target: Variable,
) -> BoundValue:
    """Between two enumerations, a constant goes by its item's name."""
    names = {number: name for name, number in given.items}
    if target.items and names.keys() >= set(items):
        named = tuple(names[item] for item in items)
        return BoundValue("Enumeration", named, None, transforms, dict(given.items))
    return BoundValue(
        kind_of(given.type).replace("Enumeration", "Integer"), items, unit, transforms
    )


class _Translation:
    def __init__(self, structure: Structure, base_step: float | None) -> None:
        self.names = _names(structure.leaves)
        self.components: dict[str, Any] = {}
        self.signals: list[dict[str, Any]] = []
        self.inputs: dict[str, Any] = {}
        self.calculated: list[str] = []
        for leaf in structure.leaves:
            with at(".".join(leaf.path)):
                self.components[self.names[leaf]] = _component(leaf, base_step)
            for node in leaf.nodes.values():
                with at(node.label):
                    self._feed(leaf, node)

    def _name(self, node: Node) -> str:
        assert node.leaf is not None
        assert node.variable is not None
        return f"{self.names[node.leaf]}.{node.variable.name}"

    def _feed(self, leaf: Leaf, node: Node) -> None:
        variable = node.variable
        assert variable is not None
        source, transforms, binding = _trace(node)
        given = None if source is node else source.variable
        is_linked = False
        if given and given.variability == "constant" and given.start is not None:
            items = given.start if isinstance(given.start, tuple) else (given.start,)
            binding = _constant(given, items, source.unit, transforms, variable)
        elif given:
            is_linked = True
            ends = {"from": self._name(source), "to": self._name(node)}
            self.signals.append({**ends, **_signal(source, transforms, variable)})
        if binding is None:
            return
        if not variable.settable:
            self.calculated.append(node.label)
            return
        value = _value(binding, variable)
        if variable.causality == "input" and not is_linked:
            self.inputs[self._name(node)] = {"value": value}
        else:
            is_parameter = variable.causality in ("parameter", "structuralParameter")
            key = "parameters" if is_parameter else "start"
            self.components[self.names[leaf]].setdefault(key, {})[variable.name] = value


def _component(leaf: Leaf, base_step: float | None) -> dict[str, Any]:
    implementation = leaf.element.get("implementation", "any")
    if implementation not in _INTERFACES:
        raise InputError(
            f"the implementation {implementation} is not supported. "
            "Choose CoSimulation, ModelExchange or ScheduledExecution."
        )
    return {
        "fmu": str(leaf.fmu.origin),
        "interface": _INTERFACES[implementation],
        **vendors.component_settings(leaf.element, base_step),
        **({"process": True} if leaf.is_proxied else {}),
    }


def read_ssp(path: Path, variant: str = "") -> dict[str, Any]:
    warnings: list[str] = []
    with noting_doubts(warnings):
        root, base = open_system(path, xml.Base(path.parent.resolve()), variant)
        structure = Structure(root, base)
        if not structure.leaves:
            raise InputError("there is no FMU in this system. Add a Component.")
        sections = vendors.settings(root, structure.systems, warnings)
        found = _Translation(structure, sections["master"].get("step"))
    if record := sections["experiment"].get("record"):
        renamed = {leaf.path: name for leaf, name in found.names.items()}
        parts = (name.partition(".") for name in record)
        record[:] = [renamed.get((head,), head) + dot + rest for head, dot, rest in parts]
    if structure.unmatched:
        warnings.append(f"Bound values that match nothing: {listed(structure.unmatched)}.")
    if found.calculated:
        warnings.append(
            f"Bound values without effect, as the FMU calculates them: {listed(found.calculated)}."
        )
    return {
        "description": structure.systems[0].get("description") or root.get("description", ""),
        **sections,
        "components": found.components,
        "connections": {"signals": found.signals},
        "inputs": found.inputs,
        "warnings": [f"{path.name}: {warning}" for warning in warnings],
    }
