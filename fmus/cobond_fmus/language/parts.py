"""Components inside a component, and the bonds and circuits that join their ports."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from cobond_fmus.errors import ModelError
from cobond_fmus.language.declarations import Declaration, Input
from cobond_fmus.language.ports import Electrical, Port
from cobond_fmus.language.terms import Equation, Term, caller


class Part:
    """What calling a component class gives. Its attributes are those of the class, renamed.

    Its own all start with an underscore, so that they hide no variable of the class.
    """

    def __init__(self, component: type, values: Mapping[str, Any], within: Part | None = None):
        self._component, self._values, self._within = component, dict(values), within
        self._name, self._place = "", caller()
        self._members: dict[str, Any] = {}

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name not in self._members:
            self._members[name] = self._own_copy(name, getattr(self._component, name, None))
            name_declared(self._members[name], f"{self!r}.{name}")
        return self._members[name]

    def __repr__(self) -> str:
        return self._name or f"{self._component.__name__}(...)"

    def _feeds(self) -> list[Equation]:
        """An equation for each of its inputs that was given an expression."""
        return [
            Equation(getattr(self, key), value)
            for key, value in self._values.items()
            if isinstance(value, Term) and isinstance(getattr(self._component, key, None), Input)
        ]

    def _own_copy(self, name: str, declared: Any) -> Any:
        if isinstance(declared, Part):
            return Part(declared._component, declared._values, self)
        if parts_in(declared, name):
            return [self._own_copy(name, entry) for entry in declared]
        if not isinstance(declared, Declaration):
            raise ModelError(
                f"{caller()}: {self._component.__name__} has no variable, port or part {name}."
            )
        own = copy.copy(declared)
        own.part = self
        if isinstance(own, Port):
            own.hold({k: self._own_copy(k, quantity) for k, quantity in own.quantities.items()})
        return own


def parts_in(value: object, name: str) -> dict[str, Part]:
    """The parts in an attribute's value, by their names. Those in lists count from 1."""
    if isinstance(value, Part):
        return {name: value}
    if not isinstance(value, list | tuple):
        return {}
    found = (parts_in(entry, f"{name}[{n}]") for n, entry in enumerate(value, 1))
    return {key: part for parts in found for key, part in parts.items()}


def name_declared(value: object, name: str) -> None:
    """Name a variable, a port, a part or a list of parts, whatever it was called before."""
    if isinstance(value, Declaration):
        value.name = ""
        value.__set_name__(None, name)
    for key, part in parts_in(value, name).items():
        part._name = key
        for member, declared in part._members.items():
            name_declared(declared, f"{key}.{member}")


def name_new_parts(value: object, name: str) -> None:
    """A part takes the name of the first attribute that holds it. Others only refer to it."""
    for key, part in parts_in(value, name).items():
        if not part._name:
            name_declared(part, key)


def outermost(part: Part) -> Part:
    return outermost(part._within) if part._within else part


@dataclass(frozen=True, eq=False)
class Connection:
    """Ports that are bonded to each other, or that lie between the nodes of a circuit."""

    ports: tuple[Port, ...]
    nodes: tuple[tuple[str, str], ...]
    """In a circuit, the plus and the minus node of each port."""
    place: str

    def __repr__(self) -> str:
        return "circuit(...)" if self.nodes else f"bond({', '.join(map(repr, self.ports))})"


def bond(*ports: Port) -> Connection:
    """Join ports of one domain: those of parts, and the component's own, which they then serve."""
    _check_ports(ports)
    if len(ports) < 2:
        raise ModelError(f"{caller()}: a bond joins two or more ports.")
    for port in ports:
        if port.domain != ports[0].domain:
            raise ModelError(
                f"{caller()}: {ports[0]!r} is {ports[0].domain}, but {port!r} is {port.domain}. "
                "A bond stays in one domain: put a converter between them."
            )
    return Connection(ports, (), caller())


def circuit(branches: Mapping[Electrical, tuple[str | int, str | int]]) -> Connection:
    """Put each electrical port between its plus and its minus node. Node "0" is ground."""
    if not isinstance(branches, Mapping) or not branches:
        raise ModelError(f'{caller()}: write circuit({{R1.port: ("a", "b"), ...}}).')
    _check_ports(tuple(branches))
    for port, nodes in branches.items():
        if not isinstance(port, Electrical):
            raise ModelError(f"{caller()}: {port!r} is no electrical port. Join it with bond().")
        is_pair = isinstance(nodes, tuple | list) and len(nodes) == 2
        if not is_pair or not all(isinstance(node, str | int) for node in nodes):
            raise ModelError(
                f"{caller()}: {port!r} is given {nodes!r}. Name its plus and its minus node, "
                'as in ("a", "0").'
            )
    pairs = tuple((str(plus), str(minus)) for plus, minus in branches.values())
    return Connection(tuple(branches), pairs, caller())


def _check_ports(ports: tuple[object, ...]) -> None:
    for port in ports:
        if not isinstance(port, Port):
            raise ModelError(
                f"{caller()}: `{port!r}` is not a port. Name a port, such as gear.a. "
                "Signals are joined by an equation, as in gain.u == sine.y."
            )
