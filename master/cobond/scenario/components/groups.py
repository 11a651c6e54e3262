"""Groups: several components flattened into one FMU."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence

from cobond.errors import InputError
from cobond.importer.description import Description, Value
from cobond.messages import at, listed, suggest
from cobond.scenario.components.members import Backend, built, tied_states
from cobond.scenario.names import assembled_name, matches
from cobond.system import Bond, Condition, Link, Member, Signal, System
from cobond_fmus.recipe import Assembly, Wire


def group_of_each(groups: Mapping[str, list[str]], members: Mapping[str, Member]) -> dict[str, str]:
    """The group of each component that is in one."""
    group_of: dict[str, str] = {}
    for group, patterns in groups.items():
        with at(f"groups.{group}"):
            for pattern in patterns:
                found = [name for name in members if matches(name, pattern)]
                if not found:
                    raise InputError(
                        f"there is no component {pattern}. {suggest(pattern, members)}"
                    )
                for name in found:
                    if members[name].recipe is None:
                        raise InputError(f"{name} is a finished FMU, with no equations to merge.")
                    if group_of.setdefault(name, group) != group:
                        raise InputError(f"{name} is in {group_of[name]} too. Put it in one group.")
            if group in members and group_of.get(group) != group:
                raise InputError("a component outside the group has this name. Rename the group.")
            check_alike([members[name] for name in group_of if group_of[name] == group])
    return group_of


def check_alike(parts: Sequence[Member]) -> None:
    if len({(part.step, part.interface) for part in parts}) > 1:
        raise InputError(
            f"{listed(part.name for part in parts)} differ in step or interface, but will "
            "be one FMU. Give them all the same."
        )


def kept_values(values: Mapping[str, Value], fmu: Description) -> dict[str, Value]:
    """Without those of inputs that have become outputs, which take no start value."""
    tied = tied_states(fmu)
    return {key: x for key, x in values.items() if fmu.variables[key].settable or key in tied}


def relocated(system: System, group_of: Mapping[str, str]) -> System:
    """With each signal of these components as a signal of its group. Members are left alone."""

    def moved(signal: Signal) -> Signal:
        if signal.member not in group_of:
            return signal
        return Signal(group_of[signal.member], assembled_name(signal.member, signal.variable))

    stop = system.stop_when
    return dataclasses.replace(
        system,
        links=tuple(
            Link(moved(link.target), tuple((moved(s), gain) for s, gain in link.terms), link.offset)
            for link in system.links
        ),
        drives=tuple(d._replace(target=moved(d.target)) for d in system.drives),
        columns=tuple(c._replace(signal=moved(c.signal)) for c in system.columns),
        stop_when=Condition(stop.formula, tuple(map(moved, stop.signals))) if stop else None,
    )


def _merged(name: str, parts: list[Member], recipe: Assembly, fmu: Description) -> Member:
    values = {part.label(key): value for part in parts for key, value in part.values.items()}
    values = kept_values(values, fmu)
    rests = {wire.target: wire.rest for wire in recipe.wires if wire.rest}
    ports = {
        part.label(key): port._replace(
            name=part.label(key),
            shared=part.label(port.shared),
            summed=rests.get(part.label(port.summed), part.label(port.summed)),
        )
        for part in parts
        for key, port in part.ports.items()
    }
    return Member(name, fmu, values, ports, parts[0].step, parts[0].interface, recipe=recipe)


def grouped(system: System, groups: Mapping[str, list[str]], backend: Backend) -> System:
    """`system` with each group as one member. Its columns keep their names."""
    members = {member.name: member for member in system.members}
    group_of = group_of_each(groups, members)
    system = relocated(system, group_of)
    wires: dict[str, list[Wire]] = {group: [] for group in group_of.values()}
    links = []
    for link in system.links:
        target, terms = link.target, link.terms
        inner = tuple((s.variable, gain) for s, gain in terms if s.member == target.member)
        if target.member not in wires or not inner:
            links.append(link)
            continue
        # If a bond joins a.p and b.p in the group to c.p outside it, a.p.i = -b.p.i - c.p.i is
        # split: b's term is wired inside the FMU, and c's feeds a new input, a.p.outside.i.
        outer = tuple((s, gain) for s, gain in terms if s.member != target.member)
        rest = "{0}.outside.{2}".format(*target.variable.rpartition(".")) if outer else ""
        wires[target.member].append(Wire(target.variable, inner, link.offset, rest))
        if outer:
            links.append(Link(Signal(target.member, rest), outer))

    parts = {g: [m for m in system.members if group_of.get(m.name) == g] for g in wires}
    recipes = {
        g: Assembly(g, tuple((m.name, m.recipe) for m in parts[g] if m.recipe), tuple(wires[g]))
        for g in wires
    }
    fmus = built({f"groups.{group}": recipe for group, recipe in recipes.items()}, backend)
    merged = {g: _merged(g, parts[g], recipes[g], fmus[f"groups.{g}"]) for g in wires}
    order = dict.fromkeys(group_of.get(name, name) for name in members)

    bonds = []
    for bond in system.bonds:
        ends = tuple((group_of[m], f"{m}.{p}") if m in group_of else (m, p) for m, p in bond.ports)
        if ends[0][0] not in merged or any(member != ends[0][0] for member, _ in ends):
            bonds.append(Bond(bond.domain, ends))
    return dataclasses.replace(
        system,
        members=tuple(merged.get(name) or members[name] for name in order),
        links=tuple(links),
        bonds=tuple(bonds),
    )
