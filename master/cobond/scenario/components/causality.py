"""Bonds and circuits that state no causality, given one: by turning ports, or by merging models."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Mapping, Sequence

from cobond.errors import InputError
from cobond.messages import at, listed
from cobond.scenario.components.bonds import Branch, End, fault_of, is_causal, make_bond, refusal
from cobond.scenario.components.groups import check_alike, group_of_each, kept_values, relocated
from cobond.scenario.components.members import Backend, built
from cobond.scenario.components.turning import Conflict, Turns, turns_for
from cobond.system import Link, Member, System
from cobond_fmus.graphs import connected
from cobond_fmus.recipe import GROUND, Assembly, Joint, Network, Recipe, Wire


def causal(
    system: System,
    bonds: Sequence[Sequence[End]],
    circuit: Sequence[Branch],
    groups: Mapping[str, list[str]],
    backend: Backend,
) -> tuple[System, dict[str, list[str]]]:
    """`system` with the links of its bonds, and the user's groups that are still to be made."""
    merging = _Merging(system, bonds, circuit, groups, backend)
    while True:
        merged, ends = merging.attempt()
        turns, conflicts = turns_for(list(ends.values()))
        if not conflicts:
            break
        merging.widen(conflicts, ends)
    members = {member.name: member for member in merged.members}
    members |= _turned(members, turns, backend)
    made = []
    for number, bond in ends.items():
        with at(merging.place(number)):
            now = [End(m := members[e.member.name], m.ports[e.port.name]) for e in bond]
            made.append(make_bond(now))
    notes = merging.notes()
    if turns:
        inputs = sorted(End(members[m], members[m].ports[port]).takes for m, port in turns)
        notes.append(f"Ports were turned round, to take {listed(inputs, 40)}.")
    system = dataclasses.replace(
        merged,
        members=tuple(members.values()),
        bonds=tuple(bond for bond, _ in made),
        links=(*(link for _, links in made for link in links), *merged.links),
        notes=(*merged.notes, *notes),
    )
    return system, merging.groups_left()


def _letter(end: End, *, shared: bool) -> str:
    return (end.port.shared if shared else end.port.summed).rpartition(".")[2]


def _turned(members: Mapping[str, Member], turns: Turns, backend: Backend) -> dict[str, Member]:
    recipes: dict[str, Recipe | Assembly] = {}
    for name in sorted({name for name, _ in turns}):
        member, recipe = members[name], members[name].recipe
        ends = [End(member, port) for port in member.ports.values()]
        takes = {e.port.name: _letter(e, shared=e.gives == (e.key in turns)) for e in ends}
        if isinstance(recipe, Recipe):
            changed = {port: letter for port, letter in takes.items() if (name, port) in turns}
            choices = tuple(sorted((dict(recipe.takes) | changed).items()))
            recipes[name] = dataclasses.replace(recipe, takes=choices)
        elif recipe and recipe.network:
            ports = tuple((port, like, takes[port]) for port, like, _ in recipe.network.ports)
            network = dataclasses.replace(recipe.network, ports=ports)
            recipes[name] = dataclasses.replace(recipe, network=network)
    fmus = built({f"components.{name}": recipe for name, recipe in recipes.items()}, backend)
    return {
        name: dataclasses.replace(
            members[name],
            fmu=(fmu := fmus[f"components.{name}"]),
            recipe=recipe,
            values=kept_values(members[name].values, fmu),
        )
        for name, recipe in recipes.items()
    }


class _Merging:
    """The sets of components that share one FMU. They grow until every bond can be mended."""

    def __init__(
        self,
        system: System,
        bonds: Sequence[Sequence[End]],
        circuit: Sequence[Branch],
        groups: Mapping[str, list[str]],
        backend: Backend,
    ) -> None:
        self._system, self._bonds, self._circuit, self._backend = system, bonds, circuit, backend
        self._members = {member.name: member for member in system.members}
        self._group_of = group_of_each(groups, self._members)
        self._reasons: dict[frozenset[str], str] = {}
        """Why each set of components must be together."""
        self._forced: set[int] = set()
        """Bonds with a port that cannot change, to which the merged components must adapt."""
        self._sets: dict[str, list[str]] = {}
        self._home: dict[str, str] = {}
        self._beside: dict[int, str] = {}
        """For each branch that has no equations, a component of its circuit that has."""
        bonded = {end.key for ends in bonds for end in ends}
        # A branch stands for itself by its number, which no node's name can equal.
        cliques = ([n, *sorted(set(b.nodes) - {GROUND})] for n, b in enumerate(circuit))
        for found in connected(cliques):
            branches = {n: circuit[n].end for n in found if isinstance(n, int)}
            names = sorted({end.member.name for end in branches.values() if end.has_equations})
            boxes = {n: end for n, end in branches.items() if not end.has_equations}
            if not names or not bonded.isdisjoint(end.key for end in boxes.values()):
                raise InputError(
                    f"connections.circuit: {listed(map(str, boxes.values()))} have no equations. "
                    "Such a port needs a model in its circuit, and cannot be in a bond as well."
                )
            self._reasons[frozenset(names)] = "they form a circuit"
            self._beside |= dict.fromkeys(boxes, names[0])

    def place(self, bond: int) -> str:
        return f"connections.bonds[{bond + 1}]" if bond >= 0 else "connections.circuit"

    def groups_left(self) -> dict[str, list[str]]:
        left: dict[str, list[str]] = {}
        for name, group in self._group_of.items():
            if name not in self._home:
                left.setdefault(group, []).append(name)
        return left

    def _why(self, name: str) -> str:
        own = (why for names, why in self._reasons.items() if self._home[min(names)] == name)
        return "; ".join(itertools.islice(dict.fromkeys(own), 5))

    def notes(self) -> list[str]:
        return [
            f"One FMU, {name}, holds {listed(parts)}, because {self._why(name)}."
            for name, parts in self._sets.items()
        ]

    def widen(self, conflicts: Sequence[Conflict], bonds: Mapping[int, Sequence[End]]) -> None:
        """Merge what each conflict has reached. Refuse if that changes nothing."""
        numbers, has_changed = list(bonds), False
        for conflict in conflicts:
            ends = bonds[numbers[conflict.bond]]
            free = [end for _, end in conflict.ends if end.has_equations and not end.is_fixed]
            units, keys = {end.member.name for end in free}, {end.key for end in free}
            forced = {numbers[bond] for bond, end in conflict.ends if end.key not in keys}
            if all(end.ignores_its_input for end in ends) or not units:
                raise self._refusal(numbers[conflict.bond], ends)
            is_new = len(units) > 1 or units.isdisjoint(self._sets) or not forced <= self._forced
            has_changed |= is_new
            self._forced |= forced
            names = frozenset(name for unit in units for name in self._sets.get(unit, [unit]))
            self._reasons.setdefault(names, fault_of(ends))
        if not has_changed:
            raise self._refusal(number := numbers[conflicts[0].bond], bonds[number])

    def _refusal(self, number: int, ends: Sequence[End]) -> InputError:
        """In the user's own ports, where those show the fault."""
        written = self._bonds[number] if number >= 0 else ends
        shown = ends if is_causal(written) else written
        return InputError(f"{self.place(number)}: {refusal(shown)}")

    def _generators(self) -> dict[str, set[str]]:
        """For each component, the models that feed it and are themselves fed by nothing else.

        They go with it, since a constraint may need the rate of their signal.
        """
        sources: dict[str, set[str]] = {}
        for link in self._system.links:
            sources.setdefault(link.target.member, set()).update(s.member for s, _ in link.terms)
        driven = {drive.target.member for drive in self._system.drives}
        plain = [m for m in self._system.members if m.has_equations and not m.ports]
        pending = {m.name for m in plain if m.name not in driven and m.name not in self._group_of}
        chains: dict[str, set[str]] = {}
        while ready := [name for name in pending if sources.get(name, set()) <= chains.keys()]:
            for name in ready:
                chains[name] = {name}.union(*(chains[s] for s in sources.get(name, ())))
            pending.difference_update(ready)

        def pace(name: str) -> object:
            return self._members[name].step, self._members[name].interface

        return {
            name: {m for s in found if s in chains for m in chains[s] if pace(m) == pace(name)}
            for name, found in sources.items()
        }

    def _gather(self) -> None:
        """Name the sets. One that touches a user's group takes in all of it, and its name."""
        cliques = [set(names) for names in self._reasons]
        needed = set().union(*cliques)
        for group in {self._group_of[name] for name in needed if name in self._group_of}:
            cliques.append({name for name, own in self._group_of.items() if own == group})
        generators = self._generators()
        cliques += [{name, *generators.get(name, ())} for name in set().union(*cliques)]
        order = {name: n for n, name in enumerate(self._members)}
        sets = [sorted(names, key=order.__getitem__) for names in connected(cliques)]
        taken = {*self._members, *self._group_of.values()}
        fresh = (name for n in itertools.count(1) if (name := f"joined{n}") not in taken)
        self._sets = {}
        for names in sorted(sets, key=lambda names: order[names[0]]):
            group = next((self._group_of[n] for n in names if n in self._group_of), "")
            self._sets[group or next(fresh)] = names
        self._home = {name: home for home, names in self._sets.items() for name in names}

    def attempt(self) -> tuple[System, dict[int, list[End]]]:
        """The system with each set as one member, and the bonds that are left, by their numbers.

        A bond between a circuit and a port that has no equations has a negative number.
        """
        self._gather()
        home = self._home
        joints: dict[str, list[Joint]] = {name: [] for name in self._sets}
        ports: dict[str, list[tuple[str, str, str]]] = {name: [] for name in self._sets}
        outer: dict[int, list[tuple[str, str]]] = {}

        def open_up(name: str, number: int, named: End, like: End, *, shared: bool) -> str:
            port = f"{name}.{str(named).replace('.', '_')}"
            ports[name].append((port, str(like), _letter(like, shared=shared)))
            outer[number].append((name, port))
            return port

        for number, ends in enumerate(self._bonds):
            outer[number] = [end.key for end in ends if end.member.name not in home]
            for name in dict.fromkeys(home[e.member.name] for e in ends if e.member.name in home):
                inner = [end for end in ends if home.get(end.member.name) == name]
                names = list(map(str, inner))
                if len(inner) < len(ends):
                    shared = not any(end.gives for end in inner)
                    if number in self._forced:
                        shared = any(end.gives for end in ends if str(end) not in names)
                    names.append(open_up(name, number, inner[0], inner[0], shared=shared))
                joints[name].append(Joint(tuple(names)))
        for n, (end, nodes) in enumerate(self._circuit):
            name, port = home[self._beside.get(n, end.member.name)], str(end)
            if n in self._beside:
                like = next(b.end for b in self._circuit if b.end.member.name == self._beside[n])
                outer[-1 - n] = [end.key]
                port = open_up(name, -1 - n, end, like, shared=end.gives)
            joints[name].append(Joint((port,), nodes))

        system = relocated(self._system, home)
        wires: dict[str, list[Wire]] = {name: [] for name in self._sets}
        links: list[Link] = []
        for link in system.links:
            name = link.target.member
            if name in wires and all(source.member == name for source, _ in link.terms):
                terms = tuple((source.variable, gain) for source, gain in link.terms)
                wires[name].append(Wire(link.target.variable, terms, link.offset))
            else:
                links.append(link)
        fed = {link.target.variable for link in system.links if link.target.member in wires}
        fed |= {drive.target.variable for drive in system.drives if drive.target.member in wires}
        merged = {}
        for name in self._sets:
            network = Network(tuple(joints[name]), tuple(wires[name]), tuple(ports[name]))
            merged[name] = self._member(name, network, fed)
        order = dict.fromkeys(home.get(name, name) for name in self._members)
        members = {name: merged.get(name) or self._members[name] for name in order}
        bonds = {
            number: [End(members[name], members[name].ports[port]) for name, port in keys]
            for number, keys in outer.items()
            if keys
        }
        system = dataclasses.replace(system, members=tuple(members.values()), links=tuple(links))
        return system, bonds

    def _member(self, name: str, network: Network, fed: set[str]) -> Member:
        parts = [self._members[part] for part in self._sets[name]]
        place = f"{listed(self._sets[name], 6)} must be one FMU, because {self._why(name)}"
        with at(place):
            check_alike(parts)
        joined = {port for joint in network.joints for port in joint.ports}
        inputs = (
            part.label(variable.name)
            for part in parts
            for variable in part.fmu.variables.values()
            if variable.causality == "input"
        )
        held = tuple(x for x in inputs if x not in fed and x.rpartition(".")[0] not in joined)
        recipes = tuple((part.name, part.recipe) for part in parts if part.recipe)
        recipe = Assembly(name, recipes, network=dataclasses.replace(network, held=held))
        fmu = built({place: recipe}, self._backend)[place]
        values = {part.label(key): value for part in parts for key, value in part.values.items()}
        ports = dict(fmu.ports)
        for part in parts:
            for key, port in part.ports.items():
                if key not in part.fmu.ports:
                    raise InputError(
                        f"{place}: the scenario declares the port {part.label(port.name)}, which "
                        "cannot be merged. Declare it in the class."
                    )
        step, interface = parts[0].step, parts[0].interface
        return Member(name, fmu, kept_values(values, fmu), ports, step, interface, recipe=recipe)
