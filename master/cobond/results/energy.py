"""The energy ledger of a run, from the meters that the FMUs keep."""

from __future__ import annotations

import math
from collections import defaultdict
from typing import Any, TypeAlias

from cobond.coupling.outcome import Outcome
from cobond.scenario.components.bonds import si_scale
from cobond.system import Bond, Member, System
from cobond_fmus.recipe import Assembly

_Readings: TypeAlias = dict[str, dict[str, float]]
"""For each kind of meter, what it gained over the run, by component or by port."""


def ledger(system: System, outcome: Outcome) -> dict[str, Any] | None:
    """Where the energy went, in joules and ready for JSON. None if nothing was metered.

    The totals obey `stored = supplied - dissipated + boundary + created + residual`.
    """
    readings = _readings(system, outcome)
    if not readings or not all(math.isfinite(x) for r in readings.values() for x in r.values()):
        return None
    components = _components(readings)
    # What a black box does with the energy that its ports take in is not known.
    boxes = [m.name for m in system.members if m.ports and not m.fmu.extensions.meters]
    opaque = {label: x for label, x in readings["inflow"].items() if label.split(".")[0] in boxes}
    components = {name: c for name, c in components.items() if name.split(".")[0] not in boxes}
    members = {member.name: member for member in system.members}
    bonds = [_bond(bond, members, readings) for bond in system.bonds]
    totals = {
        kind: math.fsum(readings[kind].values()) for kind in ("stored", "dissipated", "supplied")
    }
    made = [bond["created"] for bond in bonds if bond["created"] is not None]
    residuals = [component["residual"] for component in components.values()]
    kinds = ("moved", "dissipated", "supplied")
    moved = max((abs(x) for kind in kinds for x in readings[kind].values()), default=0.0)
    # A closed, lossless system moves energy only inside itself, where no meter sees it.
    scale = moved or max(map(abs, readings["initial"].values()), default=0.0)
    imbalance = max(map(abs, [*made, *residuals, math.fsum([*made, *residuals])]))
    return {
        "components": components,
        "bonds": bonds,
        **totals,
        "boundary": math.fsum(readings["inflow"].values()) - math.fsum([*made, *opaque.values()]),
        "created": math.fsum(made),
        "residual": math.fsum(residuals),
        "moved": moved,
        "closure": imbalance / scale if scale else None if imbalance else 0.0,
        "unmetered": boxes,
        "unmetered_ports": opaque,
    }


def _label(member: Member, owner: str) -> str:
    if isinstance(member.recipe, Assembly):
        return owner or member.name
    return member.label(owner) if owner else member.name


def _readings(system: System, outcome: Outcome) -> _Readings:
    readings: _Readings = defaultdict(dict)
    for member in system.members:
        taken = outcome.meters.get(member.name, {})
        for meter in member.fmu.extensions.meters:
            if meter.variable in taken:
                first, last = taken[meter.variable]
                readings[meter.kind][_label(member, meter.owner)] = float(last - first)
                if meter.kind == "stored":
                    readings["initial"][_label(member, meter.owner)] = float(first)
        for name, port in member.ports.items():
            if integrals := outcome.port_integrals.get((member.name, name)):
                parts = [port.summed] if port.domain == "Thermal" else [port.summed, port.shared]
                factor = math.prod(si_scale(member.fmu.variables[part])[0] for part in parts)
                readings["inflow"][member.label(name)] = port.inward * factor * integrals[0]
                readings["moved"][member.label(name)] = abs(factor) * integrals[1]
    return readings


def _components(readings: _Readings) -> dict[str, dict[str, Any]]:
    ports: dict[str, dict[str, float]] = defaultdict(dict)
    for label, inflow in readings["inflow"].items():
        name, _, port = label.rpartition(".")
        ports[name][port] = inflow
    kinds = ("stored", "dissipated", "supplied")
    components = {}
    for name in dict.fromkeys([*ports, *(name for kind in kinds for name in readings[kind])]):
        entry: dict[str, Any] = {kind: readings[kind].get(name, 0.0) for kind in kinds}
        gained = math.fsum([*ports[name].values(), entry["supplied"], -entry["dissipated"]])
        entry |= {"ports": ports[name], "residual": entry["stored"] - gained}
        entropies = [readings["entropy"].get(f"{name}.{port}") for port in ports[name]]
        if any(entropy is not None for entropy in entropies):
            entry["entropy"] = -math.fsum(entropy or 0.0 for entropy in entropies)
        components[name] = entry
    return components


def _bond(bond: Bond, members: dict[str, Member], readings: _Readings) -> dict[str, Any]:
    labels = [_label(members[member], port) for member, port in bond.ports]

    def total(kind: str) -> float | None:
        known = readings[kind]
        return math.fsum(map(known.__getitem__, labels)) if known.keys() >= set(labels) else None

    entry = {
        "ports": labels,
        "domain": bond.domain,
        "moved": max(readings["moved"].get(label, 0.0) for label in labels),
        "created": total("inflow"),
    }
    return entry | {"entropy": total("entropy")} if bond.domain == "Thermal" else entry
