"""The members that have equations, and the links among them, as the recipe of one model."""

from __future__ import annotations

from collections.abc import Collection

from cobond.importer.description import Value
from cobond.system import Signal, System
from cobond_fmus.recipe import Assembly, Wire


class Flattening:
    def __init__(self, system: System) -> None:
        self._members = {member.name: member for member in system.members if member.has_equations}
        self.links = [k for k in system.links if self.holds(k.target, *(s for s, _ in k.terms))]

    def holds(self, *signals: Signal) -> bool:
        return all(signal.member in self._members for signal in signals)

    def name(self, signal: Signal) -> str:
        """The signal's variable in the one model."""
        label = self._members[signal.member].label
        if signal.variable.startswith("der("):
            return f"der({label(signal.variable[4:-1])})"
        return "time" if signal.variable == "time" else label(signal.variable)

    def values(self) -> dict[str, Value]:
        """The parameters, start values and constant inputs that the scenario gives."""
        return {
            member.label(name): value
            for member in self._members.values()
            for name, value in member.values.items()
        }

    def assembly(self, name: str, probed: Collection[Signal] = ()) -> Assembly:
        """To each `probed` input, a new one is added, whose name ends in `.probe`."""
        parts = tuple(
            ("" if isinstance(member.recipe, Assembly) else member.name, member.recipe)
            for member in self._members.values()
            if member.recipe is not None
        )
        wires = tuple(
            Wire(
                self.name(link.target),
                tuple((self.name(source), gain) for source, gain in link.terms),
                link.offset,
                f"{self.name(link.target)}.probe" if link.target in probed else "",
            )
            for link in self.links
        )
        return Assembly(name, parts, wires)
