"""Keeping the last plans, since passes, sweeps and fits run the same structure again and again."""

from __future__ import annotations

from collections import deque
from dataclasses import replace
from typing import Any

from cobond.coupling.parts import Parts
from cobond.coupling.setup.plan_writer import PlanWriter
from cobond.coupling.setup.planner import Planner
from cobond.coupling.setup.wiring import Wiring
from cobond.engine.plan import Plan
from cobond.system import Member, Refinement

_recent: deque[tuple[object, Plan]] = deque(maxlen=4)


def _structure(member: Member) -> Member:
    """Without its real scalars. Whole numbers may size arrays, whose open elements a plan holds."""
    kept = {name: value for name, value in member.values.items() if not isinstance(value, float)}
    return replace(member, values=kept)


def planned(wiring: Wiring, parts: Parts, **choices: Any) -> tuple[Planner, Plan]:
    """`choices` are the planner's other arguments."""
    planner = PlanWriter(wiring, parts=parts, **choices)
    if parts != Parts():
        return planner, planner.plan()
    members = tuple(map(_structure, wiring.system.members))
    system = replace(wiring.system, members=members, refinement=Refinement(), resumption=None)
    roles = tuple(replace(role, member=m) for role, m in zip(wiring.roles, members, strict=True))
    key = system, roles, choices
    for known, plan in tuple(_recent):
        if known == key:
            return planner, plan
    # It is made from its key alone, so that it cannot depend on anything else.
    plan = PlanWriter(Wiring(system, roles), parts=parts, **choices).plan()
    _recent.appendleft((key, plan))
    return planner, plan
