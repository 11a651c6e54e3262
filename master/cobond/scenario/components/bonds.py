"""Bonds between ports, written out as links so that no user wires a sign."""

from __future__ import annotations

from typing import NamedTuple

from cobond.errors import InputError
from cobond.importer.description import Description, Port, Variable
from cobond.importer.ports import EXPONENTS
from cobond.messages import listed, suggest
from cobond.scenario import schema
from cobond.scenario.names import Names
from cobond.scenario.units import may_count_turns, to_si
from cobond.system import Bond, Link, Member, Signal


class _Domain(NamedTuple):
    shared: str
    summed: str
    shares_effort: bool
    example: str
    """Whose port gives the shared quantity, for messages."""
    between: str
    """What can stand between two ports that both give the shared quantity."""


_DOMAINS = {
    "Electrical": _Domain("u", "i", True, "a Capacitor's", "a resistance"),
    "Translational": _Domain("v", "F", False, "a Mass's", "a compliance"),
    "Rotational": _Domain("w", "tau", False, "an Inertia's", "a compliance"),
    "Hydraulic": _Domain("p", "Qv", True, "an Accumulator's", "a restriction"),
    "Thermal": _Domain("T", "Phi", True, "a ThermalNode's", "a wall"),
}


def declared_port(name: str, port: schema.Port, fmu: Description) -> Port:
    domain, both = _DOMAINS[port.domain], EXPONENTS[port.domain]
    effort, flow = both if domain.shares_effort else reversed(both)
    for role, written, exponents in (("effort", port.effort, effort), ("flow", port.flow, flow)):
        if written not in fmu.variables:
            raise InputError(f"{fmu.name} has no {written}. {suggest(written, fmu.variables)}")
        variable = fmu.variables[written]
        if variable.shape or not variable.type.startswith("Float"):
            raise InputError(f"{written} is not a real scalar, as a port's {role} must be.")
        unit = to_si(variable.unit)
        if unit and unit.exponents and (unit.exponents[:5] != exponents or may_count_turns(unit)):
            raise InputError(
                f"{written} is in {unit.name}, which is no {port.domain.lower()} {role}. "
                "Check the domain, and which variable is the effort and which the flow."
            )
    if {fmu.variables[v].causality for v in (port.effort, port.flow)} != {"input", "output"}:
        raise InputError(f"one of {port.effort} and {port.flow} must be an input, one an output.")
    names = [fmu.variables[written].main_name for written in (port.effort, port.flow)]
    shared, summed = names if domain.shares_effort else reversed(names)
    return Port(name, port.domain, shared, summed, 1.0 if port.positive == "inward" else -1.0)


class _End(NamedTuple):
    member: Member
    port: Port

    def __str__(self) -> str:
        return self.member.label(self.port.name)

    @property
    def shared(self) -> Variable:
        return self.member.fmu.variables[self.port.shared]

    @property
    def summed(self) -> Variable:
        return self.member.fmu.variables[self.port.summed]


def _end(names: Names, written: str) -> _End:
    member, name = names.split(written)
    if name in member.ports:
        return _End(member, member.ports[name])
    if name in member.fmu.variables:
        raise InputError(f"{written} is a variable, not a port. Use connections.signals for it.")
    remedy = suggest(name, member.ports) if member.ports else "Declare one with the key ports."
    raise InputError(f"{member.name} has no port {name}. {remedy}")


def _giver(ends: list[_End]) -> _End:
    """The one port of a bond that has the shared quantity as its output."""
    domain = _DOMAINS[ends[0].port.domain]
    givers = [end for end in ends if end.shared.causality != "input"]
    if len(givers) == 1:
        return givers[0]
    culprits = givers or ends
    subject = f"{listed(map(str, culprits))} {'both' if len(culprits) == 2 else 'all'}"
    if not givers:
        raise InputError(
            f"{subject} take {domain.shared}. Bond them to a port that gives it, such as "
            f'{domain.example}, or turn one round with takes = {{ PORT = "{domain.summed}" }}.'
        )
    what = "store" if domain.shares_effort else "mass"
    raise InputError(
        f"{subject} give {domain.shared}, so they are rigidly joined. Put {domain.between} between "
        f"them, or use one merged {what}. A port that stores nothing can be turned round with "
        f'takes = {{ PORT = "{domain.shared}" }}.'
    )


def si_scale(variable: Variable) -> tuple[float, float]:
    """A port's variable that names no unit is in SI."""
    unit = to_si(variable.unit)
    return (unit.factor, unit.offset) if unit else (1.0, 0.0)


def make_bond(names: Names, written: list[str]) -> tuple[Bond, list[Link]]:
    if len(written) < 2:
        raise InputError('a bond joins two or more ports, as in ["a.shaft", "b.shaft"].')
    ends = [_end(names, name) for name in written]
    if len({str(end) for end in ends}) < len(ends):
        raise InputError("a port is named twice. Name each once.")
    for end in ends:
        if end.port.domain != ends[0].port.domain:
            raise InputError(
                f"{ends[0]} is {ends[0].port.domain}, but {end} is {end.port.domain}. "
                "A bond stays in one domain: put a converter between them."
            )
    giver = _giver(ends)
    takers = [end for end in ends if end is not giver]
    factor, offset = si_scale(giver.shared)
    source = Signal(giver.member.name, giver.port.shared)
    links, terms = [], []
    for taker in takers:
        own_factor, own_offset = si_scale(taker.shared)
        target = Signal(taker.member.name, taker.port.shared)
        shift = (offset - own_offset) / own_factor
        links.append(Link(target, ((source, factor / own_factor),), shift))
        sign = -taker.port.inward * giver.port.inward
        gain = sign * si_scale(taker.summed)[0] / si_scale(giver.summed)[0]
        terms.append((Signal(taker.member.name, taker.port.summed), gain))
    links.append(Link(Signal(giver.member.name, giver.port.summed), tuple(terms)))
    ports = tuple((end.member.name, end.port.name) for end in (giver, *takers))
    return Bond(giver.port.domain, ports), links
