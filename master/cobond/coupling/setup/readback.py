"""Warnings that are read from an FMU: values that it has dropped, and events that it has missed."""

from __future__ import annotations

import math
from collections.abc import Container, Iterator, Sequence
from typing import Any

from cobond.importer.description import Variable
from cobond.importer.instances.base import FATAL, CallFailed, Instance
from cobond.messages import listed, shown
from cobond.system import Member

_SINGLE_PRECISION = 2.0**-23
"""Some FMUs store a Float64 in single precision, or in another unit."""


def _is_same(given: Any, read: Any) -> bool:
    if isinstance(given, float):
        return math.isclose(given, read, rel_tol=_SINGLE_PRECISION)
    return bool(given == read)


def _read(instance: Instance, variable: Variable, count: int) -> Sequence[Any] | None:
    """Some FMUs have no getter for a parameter, and return Error though they can go on."""
    before = instance.status, instance.has_logged_error
    try:
        return instance.get(variable.type, [variable.reference], count)
    except CallFailed as failure:
        if failure.status >= FATAL:
            raise
        instance.status, instance.has_logged_error = before
        return None


def _differences(member: Member, instance: Instance, fed: Container[str]) -> Iterator[str]:
    for name, value in member.values.items():
        variable, given = (
            member.fmu.variables[name],
            value if isinstance(value, tuple) else (value,),
        )
        if name in fed or variable.is_guess or not given:
            continue
        if (read := _read(instance, variable, len(given))) is None:
            yield f"{member.label(name)} cannot be read back"
            continue
        for element, (wanted, found) in enumerate(zip(given, read, strict=True), 1):
            if not _is_same(wanted, found):
                label = member.label(name) + f"[{element}]" * bool(variable.shape)
                yield f"{label} is {shown(found)}, not {shown(wanted)}"
                break


def dropped_values(member: Member, instance: Instance, fed: Container[str]) -> list[str]:
    """A warning, if a value did not last through initialisation. `fed` variables may change."""
    differences = list(_differences(member, instance, fed))
    if not differences:
        return []
    return [
        f"{member.name} may not have kept what it was given: after initialisation, "
        f"{listed(differences)}. An FMU can ignore, limit or recalculate such a value. "
        "Check whether it has any effect on the results."
    ]


def missed_events(member: Member, instance: Instance) -> list[str]:
    """A warning for each `When` of a model that was true at the start, and has never fired."""
    flags = [v for name, v in member.fmu.variables.items() if name.startswith("cobond.missed_")]
    return [
        f"{member.name}: the condition `{flag.description}` was true from the start, so its When "
        "never fired. To let it fire at the start, give it at_start=True."
        for flag in flags
        if instance.get(flag.type, [flag.reference], 1)[0]
    ]
