"""Passing strings and binaries from member to member. They have no slots."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from cobond.coupling.setup.wiring import Wiring, size_of
from cobond.coupling.stepping.step_results import Arrivals
from cobond.importer.instances.base import Instance
from cobond.system import Link, Signal


class Relays:
    def __init__(self, wiring: Wiring, instances: Sequence[Instance], arrivals: Arrivals) -> None:
        self._wiring, self._instances, self._arrivals = wiring, instances, arrivals

    def pass_on(self, is_initial: bool) -> None:
        """Between steps a value passes one link. At the start it goes through a whole chain."""
        for _ in range(len(self._wiring.relays) if is_initial else 1):
            # All is read first: between steps, a Get after a Set is forbidden.
            changes = self._changes()
            for member, values in changes.items():
                instance = self._instances[member]
                pauses = self._wiring.roles[member].event_mode and not is_initial
                if pauses:
                    instance.enter_event_mode()
                for name, value in values.items():
                    instance.write(instance.fmu.variables[name], tuple(value))
                if pauses:
                    self._arrivals.finish_event(member)
            if not changes:
                return

    def _changes(self) -> dict[int, dict[str, list[Any]]]:
        changes: dict[int, dict[str, list[Any]]] = {}
        for link in self._wiring.relays:
            target, value = link.target, self._value(link)
            if value != (held := self._read(target))[target.element]:
                own = changes.setdefault(self._wiring.index[target.member], {})
                own.setdefault(target.variable, held)[target.element] = value
        return changes

    def _value(self, link: Link) -> Any:
        ((origin, _),) = link.terms
        return self._read(origin)[origin.element]

    def _read(self, signal: Signal) -> list[Any]:
        number, variable = self._wiring.index[signal.member], self._wiring.variable(signal)
        count = size_of(self._wiring.roles[number].member, variable)
        return list(self._instances[number].get(variable.type, [variable.reference], count))
