"""Power ports and bus transceivers, read from an FMU's terminals."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from cobond.importer.archive import parse_xml
from cobond.importer.description import Port, Variable

_KIND = "org.cobond."

EXPONENTS: dict[str, tuple[tuple[int, ...], tuple[int, ...]]] = {
    "Electrical": ((1, 2, -3, -1, 0), (0, 0, 0, 1, 0)),
    "Translational": ((0, 1, -1, 0, 0), (1, 1, -2, 0, 0)),
    "Rotational": ((0, 0, -1, 0, 0), (1, 2, -2, 0, 0)),
    "Hydraulic": ((1, -1, -2, 0, 0), (0, 3, -1, 0, 0)),
    "Thermal": ((0, 0, 0, 0, 1), (1, 2, -3, 0, 0)),
}
"""The exponents of kg, m, s, A and K in each domain's shared and summed quantities."""
_DOMAINS = {exponents: domain for domain, exponents in EXPONENTS.items()}


def _domain_by_units(shared: Variable, summed: Variable) -> str | None:
    # A frequency has the dimension of an angular speed, but counts whole turns.
    if shared.unit and "Hz" in shared.unit.name:
        return None
    if shared.unit and summed.unit and shared.unit.exponents and summed.unit.exponents:
        return _DOMAINS.get((shared.unit.exponents[:5], summed.unit.exponents[:5]))
    return None


def _terminals(parent: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Each terminal with its name, which is dotted if it is nested in another."""
    for terminal in () if parent is None else parent.iterfind("Terminal"):
        yield (name := prefix + terminal.attrib["name"]), terminal
        yield from _terminals(terminal, f"{name}.")


def _all_terminals(folder: Path, place: str) -> Iterator[tuple[str, Any]]:
    path = folder / "terminalsAndIcons" / "terminalsAndIcons.xml"
    if path.is_file():
        yield from _terminals(parse_xml(path, f"{place}: {path.name}").find("Terminals"))


def read_transceivers(folder: Path, place: str) -> dict[str, dict[str, str]]:
    return {
        name: {
            member.get("memberName"): member.get("variableName")
            for member in terminal.iterfind("TerminalMemberVariable")
        }
        for name, terminal in _all_terminals(folder, place)
        if terminal.get("matchingRule") == "org.fmi-ls-bus.transceiver"
    }


def read_ports(folder: Path, place: str, variables: Mapping[str, Variable]) -> dict[str, Port]:
    """The terminals that hold one signal and one flow, one of them an input, of a known domain."""
    ports = {}
    for name, terminal in _all_terminals(folder, place):
        members = terminal.findall("TerminalMemberVariable")
        names = {member.get("variableKind"): member.get("variableName") for member in members}
        shared = variables.get(names.get("signal", ""))
        summed = variables.get(names.get("inflow") or names.get("outflow", ""))
        if len(members) != 2 or shared is None or summed is None:
            continue
        if any(v.shape or not v.type.startswith("Float") for v in (shared, summed)):
            continue
        kind = terminal.get("terminalKind", "")
        ours = kind.startswith(_KIND) and kind.removeprefix(_KIND) in EXPONENTS
        domain = kind.removeprefix(_KIND) if ours else _domain_by_units(shared, summed)
        if domain and (ours or {shared.causality, summed.causality} == {"input", "output"}):
            inward = 1.0 if "inflow" in names else -1.0
            ports[name] = Port(name, domain, shared.main_name, summed.main_name, inward)
    return ports
