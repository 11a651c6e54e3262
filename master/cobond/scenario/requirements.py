"""The relations that an FMU requires of its parameters."""

from __future__ import annotations

from collections.abc import Mapping

from cobond.errors import InputError
from cobond.importer.description import Description, Requirement, Value
from cobond.messages import listed
from cobond.scenario.formulas import parse_formula


def _check(requirement: Requirement, fmu: Description, values: Mapping[str, Value]) -> None:
    damaged = InputError(f"{fmu.origin.name} has a damaged requirement. Build it again.")
    numbers: dict[str, float] = {}
    for name in requirement.variables:
        value = values.get(name, fmu.variables[name].start) if name in fmu.variables else None
        if not isinstance(value, int | float):
            raise damaged
        numbers[name] = float(value)
    places = {f"x{place}": place for place in range(len(numbers))}
    try:
        formula = parse_formula(requirement.formula, signal=places.__getitem__)
    except (InputError, KeyError):
        raise damaged from None
    if formula(0.0, list(numbers.values())) != 1:
        units = {name: unit.name for name in numbers if (unit := fmu.variables[name].unit)}
        given = (
            f"{name} = {number:.15g}" + f" {units.get(name)}" * (units.get(name, "1") != "1")
            for name, number in numbers.items()
        )
        raise InputError(
            f"{fmu.name} requires {requirement.text}, but {listed(given)}. Change a value."
        )


def check_requirements(fmu: Description, values: Mapping[str, Value]) -> None:
    """`values` are those that differ from the FMU's own."""
    for requirement in fmu.extensions.requirements:
        _check(requirement, fmu, values)
