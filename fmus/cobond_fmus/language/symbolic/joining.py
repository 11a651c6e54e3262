"""Unsolved parts put side by side, with the equations of the bonds and circuits between them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple

import sympy

from cobond_fmus.errors import ModelError
from cobond_fmus.graphs import connected
from cobond_fmus.language.model import Expr, Meter, Model, Port, Symbol, Variable, meter
from cobond_fmus.language.symbolic.calculus import ZERO, apply, number, symbol
from cobond_fmus.language.symbolic.renaming import Renaming
from cobond_fmus.recipe import GROUND, Joint, Wire

_LISTS = [field.name for field in fields(Model) if field.type != "str"]


class Residual(NamedTuple):
    value: Expr
    text: str
    """The equation as the user knows it."""


@dataclass(frozen=True)
class Unsolved:
    model: Model
    """It has no blocks, and both quantities of each port are among its inputs."""
    residuals: tuple[Residual, ...]
    potentials: tuple[Symbol, ...] = ()
    """Those of circuits' nodes. They are unknowns, but no variables of the FMU."""
    given: frozenset[str] = frozenset()
    """The states whose start values were set on purpose."""
    has_parts: bool = False


class Whole:
    """A component or an assembly, while its parts are added and joined."""

    def __init__(self, own: Unsolved) -> None:
        self._own = own.model
        self._lists: dict[str, list[Any]] = {key: list(getattr(own.model, key)) for key in _LISTS}
        self._residuals = list(own.residuals)
        self._potentials: list[Symbol] = []
        self._given: set[str] = set()
        self._outer = {port.name: port for port in own.model.ports}
        self._inner: dict[str, Port] = {}
        self._joined: set[str] = set()
        """The ports, inner and outer, that are in a joint."""
        self._count = 0

    def add(self, name: str, part: Unsolved, passed: Mapping[str, Expr] | None = None) -> None:
        tables = len(self._lists["tables"])
        renaming = Renaming(name, self._count, tables, part.model, passed, part.potentials)
        self._count += 1
        renamed = renaming.renamed(part.model)
        for key in _LISTS:
            self._lists[key] += getattr(renamed, key)
        self._inner |= {port.name: port for port in renamed.ports}
        for value, text in part.residuals:
            self._residuals.append(Residual(renaming.renamed(value), renaming.text(text)))
        self._potentials += renaming.renamed(part.potentials)
        self._given.update(map(renaming.name, part.given))

    def add_port(self, name: str, like: Port, variables: Mapping[str, Variable]) -> None:
        """A port of the whole, which a joint can then name. It takes nothing yet."""
        shared, summed = (f"{name}.{old.rpartition('.')[2]}" for old in (like.shared, like.summed))
        for new, old in ((shared, like.shared), (summed, like.summed)):
            self._lists["inputs"].append(replace(variables[old], name=new, symbol=symbol(new)))
        port = self._outer[name] = Port(name, like.domain, shared, summed)
        self._lists["ports"].append(port)
        power = _power(port)
        self._lists["meters"] += [
            meter("inflow", name, power),
            meter("moved", name, apply(sympy.Abs, power)),
        ]

    def port(self, name: str) -> Port:
        if port := self._outer.get(name) or self._inner.get(name):
            return port
        raise ModelError(f"there is no port {name} to connect.")

    def inputs(self) -> dict[str, Variable]:
        return {variable.name: variable for variable in self._lists["inputs"]}

    def join(self, joints: Sequence[Joint]) -> None:
        """A bond that holds a port of a circuit puts its other ports between the same nodes."""
        for in_circuit in (False, True):
            counts = Counter(p for j in joints if bool(j.nodes) == in_circuit for p in j.ports)
            if twice := [name for name, count in counts.items() if count > 1]:
                raise ModelError(f"{twice[0]} is connected twice. Put all that meet into one bond.")
        nodes_of = {name: joint.nodes for joint in joints if joint.nodes for name in joint.ports}
        for joint in (joint for joint in joints if not joint.nodes):
            placed = [name for name in joint.ports if name in nodes_of]
            if len(placed) > 1:
                raise ModelError(
                    f"{placed[0]} and {placed[1]} are both in the circuit, and bonded as well. "
                    "Remove the bond, and give them the same nodes."
                )
            if placed:
                nodes_of |= dict.fromkeys(joint.ports, nodes_of[placed[0]])
            else:
                self._bond([self.port(name) for name in joint.ports])
        self._circuit(nodes_of)
        self._joined.update(name for joint in joints for name in joint.ports)

    def _equate(self, value: Expr, text: str) -> None:
        self._residuals.append(Residual(value, text))
        self._lists["equations"].append(text)

    def _balance(self, flows: Iterable[tuple[Port, int]], place: str = "") -> None:
        """What enters the whole through a port of its own is what its parts take in."""
        signed = [(-sign if p.name in self._outer else sign, p.summed) for p, sign in flows]
        text = " ".join(f"{'+' if sign > 0 else '-'} {name}" for sign, name in signed)
        total = sympy.Add(*(symbol(name) if sign > 0 else -symbol(name) for sign, name in signed))
        self._equate(total, f"{place}{text.removeprefix('+ ')} == 0")

    def _bond(self, ports: Sequence[Port]) -> None:
        first = ports[0].shared
        for port in ports[1:]:
            self._equate(symbol(port.shared) - symbol(first), f"{port.shared} == {first}")
        self._balance((port, 1) for port in ports)

    def _circuit(self, nodes_of: Mapping[str, tuple[str, ...]]) -> None:
        """Kirchhoff's laws. A circuit that does not reach the ground gets a node as its own."""
        flows: dict[str, list[tuple[Port, int]]] = {}
        for name, nodes in nodes_of.items():
            for node, sign in zip(nodes, (1, -1), strict=True):
                flows.setdefault(node, []).append((self.port(name), sign))
        potentials = {node: symbol(f"node({node})") for node in flows}
        for island in connected(nodes_of.values()):
            potentials[GROUND if GROUND in island else island[0]] = ZERO
        for name, (plus, minus) in nodes_of.items():
            voltage = self.port(name).shared
            value = symbol(voltage) - potentials[plus] + potentials[minus]
            self._equate(value, f"{voltage} == node({plus}) - node({minus})")
        for node, potential in potentials.items():
            if potential != ZERO:
                self._potentials.append(potential)
                self._balance(flows[node], f"node {node}: ")

    def wire(self, wire: Wire) -> None:
        self._equate(symbol(wire.target) - wired_value(wire), wire_text(wire))

    def _passed_on(self, owner: str, driven: Iterable[Port] = ()) -> Meter:
        """The power that the whole hands to its parts, as if that were one more of its ports."""
        through = [port for port in self._outer.values() if port.name in self._joined]
        return meter("inflow", owner, -sympy.Add(*map(_power, (*through, *driven))))

    def enclosed(self, fed: Collection[str]) -> Unsolved:
        """As a component. Parts' inputs that are neither joined nor `fed` become parameters."""
        own = {variable.name for variable in self._own.inputs}
        loose = [port for port in self._inner.values() if port.name not in self._joined]
        of_ports = {name for port in self._inner.values() for name in (port.shared, port.summed)}
        held = {port.takes or port.summed for port in loose} | (self.inputs().keys() - of_ports)
        held -= {*own, *fed}
        driven = [port for port in loose if (port.takes or port.summed) in fed]
        if driven or not self._joined.isdisjoint(self._outer):
            self._lists["meters"].append(self._passed_on("parts", driven))
        self._lists["parameters"] += [v for v in self._lists["inputs"] if v.name in held]
        self._lists["inputs"] = [v for v in self._lists["inputs"] if v.name not in held]
        return self._finished(self.inputs().keys() - own, self._outer)

    def assembled(self, wired: Collection[str]) -> Unsolved:
        """As an assembly. What is neither joined nor `wired` stays open to the outside."""
        if self._outer:
            self._lists["meters"].append(self._passed_on(f"{self._own.name}.parts"))
        joined = [port for port in self._inner.values() if port.name in self._joined]
        calculated = {*wired, *(name for port in joined for name in (port.shared, port.summed))}
        loose = [port for port in self._inner.values() if port.name not in self._joined]
        closed = [port for port in loose if port.takes in wired]
        calculated.update(name for port in closed for name in (port.shared, port.summed))
        return self._finished(
            calculated, {*self._outer, *(p.name for p in loose if p not in closed)}
        )

    def _finished(self, calculated: Collection[str], ports: Collection[str]) -> Unsolved:
        lists, inputs = self._lists, self._lists["inputs"]
        lists["outputs"] += [v.calculated() for v in inputs if v.name in calculated]
        lists["inputs"] = [v for v in inputs if v.name not in calculated]
        lists["ports"] = [port for port in lists["ports"] if port.name in ports]
        entries: dict[str, Any] = {key: tuple(values) for key, values in lists.items()}
        return Unsolved(
            replace(self._own, **entries),
            tuple(self._residuals),
            tuple(self._potentials),
            frozenset(self._given),
            has_parts=True,
        )


def _power(port: Port) -> Expr:
    flow = symbol(port.summed)
    return flow if port.domain == "Thermal" else symbol(port.shared) * flow


def wired_value(wire: Wire) -> Expr:
    terms = [number(gain) * symbol(source) for source, gain in wire.terms]
    return sympy.Add(number(wire.offset), *terms, *([symbol(wire.rest)] if wire.rest else []))


def wire_text(wire: Wire) -> str:
    terms = [source if gain == 1 else f"{gain:g} * {source}" for source, gain in wire.terms]
    if wire.rest:
        terms.append(wire.rest)
    if wire.offset or not terms:
        terms.append(f"{wire.offset:g}")
    return f"{wire.target} == {' + '.join(terms)}"
