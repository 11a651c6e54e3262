"""The lines of a diagram, and the parts inside a component, which only its class knows."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from cobond.system import System
from cobond.system.outline import Terminal
from cobond_fmus.errors import ModelError
from cobond_fmus.recipe import GROUND

if TYPE_CHECKING:
    from cobond_fmus.language.component import Contents


class Line(NamedTuple):
    first: Terminal
    second: Terminal
    kind: str
    """A bond's domain, or Signal."""
    node: str = ""
    """Of a circuit. All lines that bear this name are one conductor."""


def lines_of(
    bonds: Iterable[tuple[str, Sequence[Terminal]]],
    circuit: Iterable[tuple[Terminal, tuple[str, str]]],
    signals: Iterable[tuple[Terminal, Terminal]],
) -> list[Line]:
    """A circuit's node is a chain through its ports. As in a schematic, ground is not drawn."""
    lines = [Line(ends[0], end, domain) for domain, ends in bonds for end in ends[1:]]
    nodes: dict[str, list[Terminal]] = {}
    for end, pair in circuit:
        for node in pair:
            nodes.setdefault(node, []).append(end)
    nodes.pop(GROUND, None)
    for node, ends in nodes.items():
        lines += [Line(*two, "Electrical", node) for two in itertools.pairwise(ends)]
    lines += [Line(source, target, "Signal") for source, target in signals]
    return [line for line in dict.fromkeys(lines) if line.first[0] != line.second[0]]


@dataclass(frozen=True)
class Inside:
    parts: dict[str, tuple[str, Inside | None]]
    """Each one's model, and what it holds."""
    lines: list[Line]
    served: dict[str, Terminal]
    """For a port or a variable of the whole, the part's that it is joined to."""

    def serving(self, name: str) -> Terminal | None:
        part, _, rest = name.partition(".")
        return (part, rest) if part in self.parts else self.served.get(name)


def _signals(contents: Contents) -> Iterator[tuple[str, str]]:
    """From each variable that an equation reads, to the one on its left."""
    from cobond_fmus.language.declarations import Declaration, Parameter

    for equation in (*contents.equations, *contents.feeds()):
        left, right = equation.operands
        for node in right.walk() if isinstance(left, Declaration) else ():
            if isinstance(node, Declaration) and not isinstance(node, Parameter):
                yield node.name, repr(left)


def _inside(contents: Contents, known: dict[type, Inside | None]) -> Inside | None:
    """`known` holds what has been found for other parts, by the class."""
    if not contents.parts:
        return None

    def terminal(name: str) -> Terminal:
        """The whole is the part named ""."""
        part, _, rest = name.partition(".")
        return (part, rest) if part in contents.parts else ("", name)

    parts = {}
    for name, part in contents.parts.items():
        key = part._component
        if key not in known:
            known[key] = _inside(contents.of_part(name), known)
        parts[name] = key.__name__, known[key]
    bonds, circuit = [], list[tuple[Terminal, tuple[str, str]]]()
    for connection in contents.connections:
        ends = [terminal(port.name) for port in connection.ports]
        if connection.nodes:
            circuit += zip(ends, connection.nodes, strict=True)
        else:
            bonds.append((connection.ports[0].domain, sorted(ends, key=lambda end: not end[0])))
    circuit.sort(key=lambda branch: not branch[0][0])
    signals = [(terminal(source), terminal(target)) for source, target in _signals(contents)]
    lines, served = [], dict[str, Terminal]()
    for line in lines_of(bonds, circuit, signals):
        outer, inner = sorted(line[:2])
        if outer[0]:
            lines.append(line)
        else:
            served.setdefault(outer[1], inner)
    return Inside(parts, lines, served)


class Insides:
    """Loads only the classes whose variables' names show that they have parts."""

    def __init__(self, system: System) -> None:
        self._parts = system.outline.parts
        self._composite: set[str] = set()
        self._loaded: dict[str, Inside | None] = {}
        for member in (member for member in system.members if member.recipe):
            for variable in member.fmu.variables.values():
                component, *words = member.label(variable.name).split(".")
                part = self._parts.get(component)
                is_nested = len(words) > 1 and "(" not in variable.name and not variable.is_internal
                if part and is_nested and words[0] not in part.ports:
                    self._composite.add(component)

    def of(self, component: str) -> Inside | None:
        source = self._parts[component].source
        if component in self._composite and source not in self._loaded:
            from cobond_fmus.export.loading import load_class
            from cobond_fmus.language.component import contents_of

            try:
                self._loaded[source] = _inside(contents_of(load_class(source)), {})
            except ModelError:  # Its file has been changed or removed since the run.
                self._loaded[source] = None
        return self._loaded.get(source)
