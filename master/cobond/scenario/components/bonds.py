"""Bonds between ports, written out as links so that no user wires a sign."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from cobond.errors import InputError
from cobond.importer.description import Description, Port, Variable
from cobond.importer.ports import EXPONENTS
from cobond.messages import listed, suggest
from cobond.scenario import schema
from cobond.scenario.names import Names
from cobond.scenario.units import may_count_turns, to_si
from cobond.system import Bond, Link, Member, Signal
from cobond_fmus.recipe import Recipe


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


class End(NamedTuple):
    """One port of a bond."""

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

    @property
    def key(self) -> tuple[str, str]:
        return self.member.name, self.port.name

    @property
    def gives(self) -> bool:
        """Whether the shared quantity is its output."""
        return self.shared.causality != "input"

    @property
    def takes(self) -> str:
        return self.member.label(self.port.summed if self.gives else self.port.shared)

    @property
    def has_equations(self) -> bool:
        is_own = self.member.fmu.ports.get(self.port.name) == self.port
        return is_own and self.member.recipe is not None

    @property
    def is_fixed(self) -> bool:
        return self.port.name in self.member.fmu.extensions.fixed_ports

    @property
    def is_wished(self) -> bool:
        recipe = self.member.recipe
        return isinstance(recipe, Recipe) and self.port.name in dict(recipe.takes)

    @property
    def ignores_its_input(self) -> bool:
        """At the start values, though its equations read it: a winding's loss at no current."""
        return self.member.fmu.extensions.port_slopes.get((self.port.name, self.port.name)) == 0


class Branch(NamedTuple):
    """A port between the plus and the minus node of a circuit."""

    end: End
    nodes: tuple[str, str]


def end_of(names: Names, written: str) -> End:
    member, name = names.split(written)
    if name in member.ports:
        return End(member, member.ports[name])
    if name in member.fmu.variables:
        raise InputError(f"{written} is a variable, not a port. Use connections.signals for it.")
    remedy = suggest(name, member.ports) if member.ports else "Declare one with the key ports."
    raise InputError(f"{member.name} has no port {name}. {remedy}")


def fault_of(ends: Sequence[End]) -> str:
    """Why a bond lacks the one port that gives its shared quantity."""
    givers = [end for end in ends if end.gives]
    culprits = givers or ends
    subject = f"{listed(map(str, culprits))} {'both' if len(culprits) == 2 else 'all'}"
    return f"{subject} {'give' if givers else 'take'} {_DOMAINS[ends[0].port.domain].shared}"


def refusal(ends: Sequence[End]) -> InputError:
    """For a bond that neither turning nor merging mends."""
    domain = _DOMAINS[ends[0].port.domain]
    culprits = [end for end in ends if end.gives] or ends
    why = ""
    if boxes := [end.member.name for end in culprits if not end.has_equations]:
        why = f" There are no equations for {listed(boxes)} that could be solved another way."
    elif fixed := [str(end) for end in culprits if end.is_fixed]:
        why = f" {listed(fixed)} cannot be turned round."
    if not culprits[0].gives:
        remedy = f"Bond them to a port that gives it, such as {domain.example}."
        return InputError(f"{fault_of(ends)}.{why} {remedy}")
    return InputError(
        f"{fault_of(ends)}, so they are rigidly joined.{why} Put {domain.between} between them."
    )


def si_scale(variable: Variable) -> tuple[float, float]:
    """A port's variable that names no unit is in SI."""
    unit = to_si(variable.unit)
    return (unit.factor, unit.offset) if unit else (1.0, 0.0)


def ends_of(names: Names, written: list[str]) -> list[End]:
    if len(written) < 2:
        raise InputError('a bond joins two or more ports, as in ["a.shaft", "b.shaft"].')
    ends = [end_of(names, name) for name in written]
    if len({str(end) for end in ends}) < len(ends):
        raise InputError("a port is named twice. Name each once.")
    for end in ends:
        if end.port.domain != ends[0].port.domain:
            raise InputError(
                f"{ends[0]} is {ends[0].port.domain}, but {end} is {end.port.domain}. "
                "A bond stays in one domain: put a converter between them."
            )
    return ends


def is_causal(ends: Sequence[End]) -> bool:
    return sum(end.gives for end in ends) == 1


def make_bond(ends: Sequence[End]) -> tuple[Bond, list[Link]]:
    if not is_causal(ends):
        raise refusal(ends)
    giver = next(end for end in ends if end.gives)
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
