"""Members' start values, made to meet the constraints of their models."""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Sequence

from cobond.errors import InputError
from cobond.messages import listed
from cobond.scenario.formulas import parse_formula
from cobond.system import Member, System
from cobond.system.sources import Formula
from cobond_fmus.errors import ModelError
from cobond_fmus.starts import consistent_starts


def started(system: System) -> System:
    """With values only for what can be set, and a warning about defaults that had to move."""
    if not any(member.fmu.extensions.constraints for member in system.members):
        return system
    _check_drives(system)
    moved: list[str] = []
    members = tuple(_started(m, system.settings.start_time, moved) for m in system.members)
    warning = (
        f"To meet the constraints, {listed(moved)} differ from their declared start values. "
        "Give under `start` those that must hold."
    )
    warnings = (*system.warnings, *([warning] if moved else []))
    return dataclasses.replace(system, members=members, warnings=warnings)


def _check_drives(system: System) -> None:
    """A constraint was differentiated with its parameters constant, so they must not glide."""
    members = {member.name: member for member in system.members}
    for drive in system.drives:
        member, name = members[drive.target.member], drive.target.variable
        for constraint in (
            c for each in member.fmu.extensions.constraints for c in each.constraints
        ):
            if name in constraint.variables:
                raise InputError(
                    f"{member.label(name)} cannot follow a formula or a table, since it stands in "
                    f"{constraint.text}, which ties states to each other. Give it a constant, or "
                    "write its course into that equation, as a function of the time."
                )


@functools.lru_cache(maxsize=4096)
def _parsed(formula: str) -> Formula:
    return parse_formula(formula, signal=lambda name: int(name.removeprefix("x")))


def _value(formula: str, operands: Sequence[float]) -> float:
    return _parsed(formula)(0.0, operands)


def _started(member: Member, time: float, moved: list[str]) -> Member:
    levels, variables = member.fmu.extensions.constraints, member.fmu.variables
    # A finished FMU may have been exported with other start values than its classes declare.
    if not levels or (not member.recipe and all(variables[k].settable for k in member.values)):
        return member
    defaults = {k: v.start for k, v in variables.items() if isinstance(v.start, float)}
    given = {k: value for k, value in member.values.items() if isinstance(value, float)}
    try:
        found = consistent_starts(levels, defaults | {"time": time}, given, _value)
    except ModelError as error:
        raise InputError(f"{member.name}: {error}") from None
    except (KeyError, IndexError, TypeError, ValueError):
        raise InputError(f"{member.fmu.origin.name} has a damaged constraint.") from None
    moved += [
        f"{member.label(u.name)} = {found[u.name]:.6g}"
        for level in levels
        for u in level.unknowns
        if u.is_state and u.value and u.name not in given
        if not math.isclose(u.value, found[u.name], rel_tol=1e-6)
    ]
    values = {**member.values, **found}
    kept = {k: value for k, value in values.items() if k in variables and variables[k].settable}
    return dataclasses.replace(member, values=kept)
