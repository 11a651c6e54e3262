"""Passing strings and binaries from member to member. No slot can hold them."""

from __future__ import annotations

from typing import Any

from cobond.coupling.setup.startup import Context
from cobond.coupling.stepping.members import Members
from cobond.system import Signal


def pass_strings(context: Context, members: Members, is_initial: bool) -> None:
    """Between steps a value passes one link. At the start it goes through a whole chain."""
    for _ in range(len(context.wiring.string_links) if is_initial else 1):
        # All is read first: between steps, a Get after a Set is forbidden.
        changes = _changes(context)
        for member, values in changes.items():
            if members.has_ended(member):
                continue
            instance = context.instances[member]
            needs_event_mode = context.wiring.roles[member].event_mode and not is_initial
            if needs_event_mode:
                instance.enter_event_mode()
            for name, value in values.items():
                instance.write(instance.fmu.variables[name], tuple(value))
            if needs_event_mode:
                members.finish_event(member)
        if not changes:
            return


def _changes(context: Context) -> dict[int, dict[str, list[Any]]]:
    changes: dict[int, dict[str, list[Any]]] = {}
    for link in context.wiring.string_links:
        origin: Signal = link.terms[0][0]
        target, value = link.target, context.read(origin)[origin.element]
        if value != (held := context.read(target))[target.element]:
            own = changes.setdefault(context.wiring.index[target.member], {})
            own.setdefault(target.variable, held)[target.element] = value
    return changes
