"""A user's value for a variable: converted to its type and unit, and held to its limits."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

from cobond.errors import InputError
from cobond.importer.description import Description, Scalar, Value, Variable
from cobond.messages import listed, shown, suggest
from cobond.scenario.formulas import parse_formula
from cobond.scenario.units import magnitude

MAX_ELEMENTS = 10_000_000
_INFINITIES: dict[object, float] = {"INF": math.inf, "-INF": -math.inf}
"""As XML spells them. A number that is infinite is more likely an overflow, and is refused."""


def is_numeric(variable: Variable) -> bool:
    return variable.type not in ("String", "Binary")


def spelled(value: Any) -> Any:
    """A value as a scenario or an SSP gives it."""
    if not isinstance(value, float) or math.isfinite(value):
        return value
    return "NaN" if math.isnan(value) else "INF" if value > 0 else "-INF"


def shape_of(variable: Variable, fmu: Description, values: Mapping[str, Value]) -> tuple[int, ...]:
    sizes = []
    for size in variable.shape:
        value = values.get(size, fmu.variables[size].start) if isinstance(size, str) else size
        sizes.append(int(value) if isinstance(value, int | float) else 0)
    if math.prod(sizes) > MAX_ELEMENTS:
        raise InputError(f"{variable.name} would have more than {MAX_ELEMENTS:,} elements.")
    return tuple(sizes)


def _check_limits(number: float, variable: Variable) -> None:
    unit = f" {variable.unit.name}" if variable.unit and variable.unit.name != "1" else ""
    if variable.above is not None and number <= variable.above:
        rule = f"above {variable.above:g}"
    elif variable.minimum is not None and number < variable.minimum:
        rule = f"at least {variable.minimum:g}"
    elif variable.maximum is not None and number > variable.maximum:
        rule = f"at most {variable.maximum:g}"
    else:
        return
    what = f" ({variable.description})" if variable.description else ""
    raise InputError(f"{variable.name}{what} must be {rule}{unit}, not {number:g}{unit}.")


def _whole(value: Any, variable: Variable) -> int:
    number = value if isinstance(value, int) else magnitude(value, variable.unit)
    if number != int(number):
        raise InputError(f"{variable.name} takes a whole number, not {shown(value)}.")
    low, high = variable.whole_range
    if not low <= number <= high:
        raise InputError(f"{variable.name} takes {low} to {high}, not {shown(value)}.")
    return int(number)


def item_number(variable: Variable, value: Any) -> int:
    """Of an enumeration's item, which is given by its name or by its number."""
    numbers = dict(variable.items)
    if isinstance(value, str) and value in numbers:
        return numbers[value]
    for number in numbers.values():
        if value in (number, str(number)) and not isinstance(value, bool):
            return number
    known = f"Its items are {listed(f'{name} = {number}' for name, number in variable.items)}."
    nearest = suggest(value, numbers) if isinstance(value, str) else ""
    remedy = nearest if nearest.endswith("?") else known
    raise InputError(f"{variable.name} has no item {shown(value)}. {remedy}")


def scalar_for(variable: Variable, value: Any) -> Scalar:
    if variable.type == "Boolean":
        if value not in (0, 1):
            raise InputError(f"{variable.name} takes true or false, not {shown(value)}.")
        return bool(value)
    if variable.type == "String" and isinstance(value, str) and "\0" not in value:
        return value
    if variable.type == "Binary":
        try:
            return value if isinstance(value, bytes) else bytes.fromhex(value)
        except (TypeError, ValueError):
            raise InputError(f"{variable.name} takes bytes, as hexadecimal text.") from None
    if not is_numeric(variable) or not isinstance(value, int | float | str):
        kind = "a number" if is_numeric(variable) else f"a {variable.type}"
        raise InputError(f"{variable.name} takes {kind}, not {shown(value)}.")
    number: float
    if variable.type.startswith("Float"):
        if isinstance(value, bool):
            raise InputError(f"{variable.name} takes a number, not {str(value).lower()}.")
        if value in _INFINITIES:
            number = _INFINITIES[value]
        else:
            number = magnitude(value, variable.unit, difference=variable.difference)
    elif variable.items:
        number = item_number(variable, value)
    else:
        number = _whole(value, variable)
    _check_limits(number, variable)
    return number


def _flat(value: Any) -> list[Any]:
    return [leaf for item in value for leaf in _flat(item)] if isinstance(value, list) else [value]


def _nesting(value: Any) -> tuple[int, ...]:
    return (len(value), *_nesting(value[0])) if isinstance(value, list) and value else ()


def value_for(variable: Variable, shape: tuple[int, ...], value: Any) -> Value:
    """A scalar, or an array's elements in row-major order. One value fills a whole array."""
    if not shape:
        return scalar_for(variable, value)
    count = math.prod(shape)
    if not isinstance(value, list):
        return (scalar_for(variable, value),) * count
    items, nesting = _flat(value), _nesting(value)
    if len(items) != count or (len(nesting) > 1 and nesting != shape):
        wanted, given = ("×".join(map(str, sizes)) or "0" for sizes in (shape, nesting))
        raise InputError(f"{variable.name} has {wanted} elements, but {given} are given.")
    return tuple(scalar_for(variable, item) for item in items)


def check_requirements(fmu: Description, values: Mapping[str, Value]) -> None:
    """The relations that an FMU requires of its parameters. `values` override its own."""
    damaged = InputError(f"{fmu.origin.name} has a damaged requirement. Build it again.")
    for requirement in fmu.extensions.requirements:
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
