"""Noting how a scenario was written, while its components are still apart."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from cobond.scenario.components.connections import InputSources
from cobond.scenario.components.groups import group_of_each
from cobond.scenario.schema import Document
from cobond.system import System
from cobond.system.outline import Outline, Part, Wire
from cobond.system.sources import Table
from cobond_fmus.recipe import Recipe


def _quantities(document: Document, system: System) -> Iterator[tuple[str, Any]]:
    for check in document.checks:
        yield from ((check.signal, value) for value in (check.min, check.max, check.value))
    for name, entry in document.inputs.items():
        yield name, entry.unit and f"1 {entry.unit}"
    for (member, variable, _), source in system.drives:
        if isinstance(source, Table) and source.unit:
            yield f"{member}.{variable}", f"1 {source.unit}"
    for change in document.at:
        yield from change.set.items()


def outline_of(
    system: System, document: Document, overrides: Mapping[str, Any], sources: InputSources
) -> Outline:
    group_of = group_of_each(document.groups, sources.names.members)
    values = {
        f"{name}.{variable}": value
        for name, component in document.components.items()
        for variable, value in (*component.parameters.items(), *component.start.items())
    }
    values |= {name: e.value for name, e in document.inputs.items() if e.value is not None}
    return Outline(
        parts={
            member.name: Part(
                member.fmu.name,
                member.recipe.model if isinstance(member.recipe, Recipe) else "",
                tuple(member.ports),
                member.fmu.extensions.same_units,
                group_of.get(member.name, ""),
            )
            for member in system.members
        },
        bonds=tuple((ends[0].port.domain, tuple(e.key for e in ends)) for ends in sources.bonds),
        circuit=tuple((end.key, nodes) for end, nodes in sources.circuit),
        wires=tuple(
            Wire(source[:2], link.target[:2], gain, link.offset)
            for link in system.links
            for source, gain in link.terms
        ),
        values={**values, **overrides},
        quantities=tuple(_quantities(document, system)),
        inferred_units=sources.units,
        stop_time=document.experiment.stop_time,
    )
