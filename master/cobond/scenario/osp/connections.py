"""OSP's connections and functions, as the signals, ports and bonds of a scenario."""

from __future__ import annotations

import itertools
import re
from collections.abc import Container, Iterable, Mapping
from typing import Any, NamedTuple

from cobond.errors import InputError
from cobond.importer.description import Variable
from cobond.messages import at, suggest
from cobond.scenario import schema
from cobond.scenario.components.bonds import declared_port, si_scale
from cobond.scenario.foreign import scaling, unused_name
from cobond.scenario.osp.simulators import Simulator, subgroups
from cobond.scenario.ssp import documents as xml
from cobond.scenario.ssp.documents import Element
from cobond.scenario.units import are_compatible, note_doubt
from cobond.scenario.values import is_numeric

_PORTS = {
    "LinearMechanicalPort": ("Translational", "Force"),
    "AngularMechanicalPort": ("Rotational", "Torque"),
    "ElectromagneticPort": ("Electrical", "Voltage"),
    "HydraulicPort": ("Hydraulic", "Pressure"),
}
"""The groups that carry power, each with its domain and the subgroup that holds its effort."""


class _End(NamedTuple):
    simulator: Simulator
    variable: Variable

    def __str__(self) -> str:
        return f"{self.simulator.name}.{self.variable.name}"


class _Wire(NamedTuple):
    source: _End
    target: _End


class Route(NamedTuple):
    """A signal, by the names of its ends."""

    source: str
    target: str
    gain: float
    offset: float


def _directed(one: _End, other: _End) -> _Wire:
    """OSP names the two ends in any order."""
    source, target = (one, other) if one.variable.causality == "output" else (other, one)
    if (source.variable.causality, target.variable.causality) != ("output", "input"):
        raise InputError(
            f"a connection of {one} ({one.variable.causality}) and {other} "
            f"({other.variable.causality}) is not supported. Connect an output to an input."
        )
    return _Wire(source, target)


def _ends_in(simulator: Simulator, group: Element) -> list[_End]:
    """The variables of a group and of its subgroups, in the order of the file."""
    names = (xml.required(element, "ref") for element in group.iter("{*}Variable"))
    return [_End(simulator, simulator.variable(name)) for name in names]


def _two(connection: Element, tag: str) -> list[Element]:
    found = list(xml.every(connection, tag))
    if len(found) != 2:
        raise InputError(f"has {len(found)} elements {tag}. Give it two.")
    return found


def _one(connection: Element, tag: str) -> Element:
    found = xml.first(connection, tag)
    if found is None:
        raise InputError(f"has no {tag}. Add one.")
    return found


class Connections:
    def __init__(
        self, root: Element, simulators: Mapping[str, Simulator], changed: Container[str]
    ) -> None:
        """No bond is made of the `changed` variables, as a timeline can change only signals."""
        self.routes: list[Route] = []
        self._changed = changed
        self.signals: list[dict[str, Any]] = []
        self.bonds: list[list[str]] = []
        self.ports: dict[str, dict[str, Any]] = {each.name: {} for each in simulators.values()}
        self.fed: set[str] = set()
        self._simulators = simulators
        self._marked: dict[str, list[_Wire]] = {}
        """The connections that carry each value of the attribute powerBond."""
        self._at_functions: dict[str, dict[str, list[_End]]] = {}
        """The variables that are connected to each signal of each function."""
        for connection in xml.every(root, "Connections/*"):
            with at(f"line {connection.sourceline}: {xml.tag(connection)}"):
                self._read(connection)
        for name, wires in self._marked.items():
            self._marked_bond(name, wires)
        for function in xml.every(root, "Functions/*"):
            with at(f"function {(name := xml.required(function, 'name'))}"):
                self._function(function, self._at_functions.pop(name, {}))
        for name in self._at_functions:
            raise InputError(f"there is no function {name}. Add it under Functions.")

    def _simulator(self, element: Element) -> Simulator:
        name = xml.required(element, "simulator")
        if name not in self._simulators:
            raise InputError(f"there is no simulator {name}. {suggest(name, self._simulators)}")
        return self._simulators[name]

    def _end(self, element: Element) -> _End:
        simulator = self._simulator(element)
        return _End(simulator, simulator.variable(xml.required(element, "name")))

    def _group(self, element: Element) -> tuple[Simulator, Element]:
        simulator = self._simulator(element)
        return simulator, simulator.group(xml.required(element, "name"))

    def _read(self, connection: Element) -> None:
        match xml.tag(connection):
            case "VariableConnection":
                wire = _directed(*map(self._end, _two(connection, "Variable")))
                if name := connection.get("powerBond"):
                    self._marked.setdefault(name, []).append(wire)
                else:
                    self._signal(wire)
            case "VariableGroupConnection":
                one, other = map(self._group, _two(connection, "VariableGroup"))
                self._join_groups(*one, *other)
            case "SignalConnection":
                end = self._end(_one(connection, "Variable"))
                self._attach(_one(connection, "Signal"), "", end)
            case "SignalGroupConnection":
                ends = _ends_in(*self._group(_one(connection, "VariableGroup")))
                for index, end in enumerate(ends):
                    self._attach(_one(connection, "SignalGroup"), f"[{index}]", end)
            case _:
                raise InputError("is no kind of connection that OSP has. Remove it.")

    def _attach(self, signal: Element, index: str, end: _End) -> None:
        signals = self._at_functions.setdefault(xml.required(signal, "function"), {})
        signals.setdefault(xml.required(signal, "name") + index, []).append(end)

    def _signal(self, wire: _Wire, gain: float = 1.0, offset: float = 0.0, **keys: bool) -> None:
        given, taken = wire.source.variable, wire.target.variable
        scaled = scaling(given, taken, gain, offset) if is_numeric(given) else {}
        is_bare = (gain, offset) == (1, 0)
        if is_bare and scaled and given.unit and taken.unit:
            note_doubt(
                f"{wire.source} is in {given.unit.name} and feeds {wire.target}, which is in "
                f"{taken.unit.name}. As in OSP, the number passes unconverted."
            )
        self.signals.append({"from": str(wire.source), "to": str(wire.target), **scaled, **keys})
        self.routes.append(Route(str(wire.source), str(wire.target), gain, offset))
        self.fed.add(str(wire.target))

    def _join_groups(
        self, one: Simulator, group: Element, other: Simulator, other_group: Element
    ) -> None:
        """Subgroups pair up by their order, and so do variables."""
        ends, other_ends = _ends_in(one, group), _ends_in(other, other_group)
        inner, other_inner = subgroups(group), subgroups(other_group)
        if (len(ends), len(inner)) != (len(other_ends), len(other_inner)):
            raise InputError(
                f"the group {group.get('name')} of {one.name} has {len(ends)} variables and "
                f"{len(inner)} subgroups, but {other_group.get('name')} of {other.name} has "
                f"{len(other_ends)} and {len(other_inner)}. Connect groups of one shape."
            )
        wires = list(map(_directed, ends, other_ends))
        sizes = [len(_ends_in(one, each)) for each in inner]
        if xml.tag(group) in _PORTS and sizes == [len(wires) / 2] * 2:
            domain, effort = _PORTS[xml.tag(group)]
            halves = wires[: sizes[0]], wires[sizes[0] :]
            names = {other: other_group.get("name", ""), one: group.get("name", "")}
            for pair in zip(
                *(halves if xml.tag(inner[0]) == effort else halves[::-1]), strict=True
            ):
                if not self._bond(domain, pair[0], pair[1], names):
                    self._signals(pair)
        elif inner and sum(sizes) == len(wires):
            for each, other_each in zip(inner, other_inner, strict=True):
                self._join_groups(one, each, other, other_each)
        else:
            self._signals(wires)

    def _signals(self, wires: Iterable[_Wire]) -> None:
        for wire in wires:
            self._signal(wire)

    def _marked_bond(self, name: str, wires: list[_Wire]) -> None:
        """The file names neither domain nor effort, so take the first that the units fit."""
        if len(wires) != 2:
            raise InputError(f"the powerBond {name} has {len(wires)} connections. Give it two.")
        names = {end.simulator: name for end in wires[0]}
        for (domain, _), (effort, flow) in itertools.product(_PORTS.values(), (wires, wires[::-1])):
            if self._bond(domain, effort, flow, names):
                return
        note_doubt(f"The powerBond {name} fits no domain or is changed, and runs as two signals.")
        self._signals(wires)

    def _bond(self, domain: str, effort: _Wire, flow: _Wire, names: dict[Simulator, str]) -> bool:
        """Declare two ports and bond them, if that passes the same numbers as the wires would."""
        taker, giver = effort.target.simulator, effort.source.simulator
        if taker is giver or (flow.source.simulator, flow.target.simulator) != (taker, giver):
            return False
        if any(str(end) in self._changed for end in (*effort, *flow)):
            return False
        for source, target in (effort, flow):
            given, taken = source.variable, target.variable
            if not are_compatible(given.unit, taken.unit) or si_scale(given) != si_scale(taken):
                return False
        # OSP flips no sign, so what is inward for one port is outward for the other.
        sides = ((effort.target, flow.source, "inward"), (effort.source, flow.target, "outward"))
        ports = {
            e.simulator: {
                "domain": domain,
                "effort": e.variable.name,
                "flow": f.variable.name,
                "positive": positive,
            }
            for e, f, positive in sides
        }
        try:
            for simulator, port in ports.items():
                declared_port("", schema.Port.model_validate(port), simulator.fmu)
        except InputError:
            return False
        self.bonds.append([])
        for simulator, port in ports.items():
            own = self.ports[simulator.name]
            wanted = re.sub(r"^(?=\d|$)|\W", "_", names[simulator])[:90]
            name = unused_name(wanted, {*own, *simulator.fmu.ports})
            own[name] = port
            self.bonds[-1].append(f"{simulator.name}.{name}")
        self.fed |= {str(effort.target), str(flow.target)}
        return True

    def _function(self, function: Element, attached: dict[str, list[_End]]) -> None:
        """A function acts without lag, so it becomes signals from its inputs to its outputs."""

        def count(key: str) -> range:
            number = xml.integer(xml.required(function, key))
            if number < 1:
                raise InputError(f"{key} is {number}. Give 1 or more.")
            # Beyond the signals that are connected, one more is enough to be found missing.
            return range(min(number, len(attached) + 1))

        def take(signal: str) -> list[_End]:
            if signal not in attached:
                raise InputError(f"nothing is connected to its signal {signal}. Connect it.")
            return attached.pop(signal)

        gain, offset = 1.0, 0.0
        match xml.tag(function):
            case "LinearTransformation":
                gain = xml.real(function.get("factor", "1"))
                offset = xml.real(function.get("offset", "0"))
                sums = {"out": ["in"]}
            case "Sum":
                sums = {"out": [f"in[{i}]" for i in count("inputCount")]}
            case "VectorSum":
                inputs = count("inputCount")
                sums = {f"out[{j}]": [f"in[{i}][{j}]" for i in inputs] for j in count("dimension")}
            case other:
                raise InputError(f"{other} is no function that OSP has. Remove it.")
        for output, terms in sums.items():
            targets = take(output)
            for number, term in enumerate(terms):
                source, *others = take(term)
                if others or source.variable.causality != "output":
                    raise InputError(f"its signal {term} takes one output. Correct it.")
                for target in targets:
                    self._signal(_directed(source, target), gain, offset, add=number > 0)
        for signal in attached:
            raise InputError(f"has no signal {signal}. Correct the connection.")
