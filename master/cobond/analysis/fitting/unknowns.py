"""The free parameters, and the scaled coordinates in which the search moves."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from cobond.errors import InputError
from cobond.messages import at, shown, suggest
from cobond.scenario.components.members import assigned
from cobond.scenario.definition import Scenario, plain
from cobond.scenario.names import Names
from cobond.scenario.units import magnitude, split_quantity
from cobond.system import System


@dataclass(frozen=True)
class Unknown:
    """Its coordinate is 1 at the start. What must stay positive moves by factors."""

    name: str
    start: float
    unit: str
    low: float
    high: float
    is_logarithmic: bool

    @property
    def has_scale(self) -> bool:
        return bool(self.start) or self.high - self.low < math.inf

    @property
    def _scale(self) -> float:
        return abs(self.start) or (self.high - self.low if self.has_scale else 1.0)

    def value(self, x: float) -> float:
        if self.is_logarithmic:
            value = self.start * math.exp(min(max(x - 1, -200), 200))
        else:
            value = self.start + self._scale * (float(x) - 1)
        return min(max(value, self.low), self.high)

    def coordinate(self, value: float) -> float:
        if self.is_logarithmic:
            return 1 + math.log(value / self.start) if value > 0 else -math.inf
        return 1 + (value - self.start) / self._scale

    def slope(self, x: float) -> float:
        """Of the value by the coordinate."""
        return self.value(x) if self.is_logarithmic else self._scale

    def written(self, value: float) -> float | str:
        """As `set` takes it. One of the scenario's own parameters keeps its unit."""
        return f"{value!r} {self.unit}" if self.unit and "." not in self.name else value


def _bounds(given: Any, convert: Callable[[Any], float]) -> tuple[float, float]:
    ends = given.split(":") if isinstance(given, str) else (None, None) if given is None else given
    if not isinstance(ends, list | tuple) or len(ends) != 2:
        raise InputError(f"{shown(given)} are no bounds. Write LOW:HIGH, or leave one out.")
    low, high = (
        default if end in (None, default) or not str(end).strip() else convert(end)
        for end, default in zip(ends, (-math.inf, math.inf), strict=True)
    )
    if not low < high:
        raise InputError(f"the lower bound, {low:g}, must be below the upper one, {high:g}.")
    return low, high


def _inside(start: float, low: float, high: float) -> float:
    if low <= start <= high:
        return start
    if high - low == math.inf:
        return min(max(start, low), high)
    return math.sqrt(low * high) if low > 0 else (low + high) / 2


def _own_parameter(scenario: Scenario, name: str, bounds: Any) -> Unknown:
    parameters = scenario.document().parameters
    if name not in parameters:
        hint = f" {suggest(name, parameters)}" if parameters else ""
        raise InputError(f"it is not under [parameters].{hint} Write component.variable.")
    if type(parameters[name]) not in (int, float, str):
        raise InputError("only real numbers can be fitted.")
    start, unit = split_quantity(parameters[name])
    low, high = _bounds(bounds, lambda end: magnitude(end, unit))
    return Unknown(name, _inside(start, low, high), unit.name if unit else "", low, high, low > 0)


def _variable(system: System, name: str, bounds: Any) -> Unknown:
    names = Names(system.members)
    _, signal, variable = names.one(name)
    member, own_name = names.split(name)
    if not variable.type.startswith("Float"):
        raise InputError(f"only real numbers can be fitted, and this is a {variable.type}.")
    if signal in (*(k.target for k in system.links), *(d.target for d in system.drives)):
        raise InputError("it follows a connection, a formula or a table, so it has no one value.")
    start = member.values.get(signal.variable, variable.start)
    start = start[signal.element % len(start)] if isinstance(start, tuple) else start
    assigned(member, own_name, float(start or 0.0))  # Raises for what cannot be set.
    low, high = _bounds(
        bounds, lambda end: magnitude(end, variable.unit, difference=variable.difference)
    )
    low = max(x for x in (low, variable.minimum, variable.above) if x is not None)
    high = high if variable.maximum is None else min(high, variable.maximum)
    if not low < high:
        raise InputError("its own limits leave it no room within these bounds.")
    if variable.causality in ("output", "local") and system.starts_steady:
        raise InputError(
            'experiment.start = "steady" replaces start values. Remove one of the two.'
        )
    return Unknown(
        name,
        _inside(float(start or 0.0), low, high),
        variable.unit.name if variable.unit and variable.unit.name != "1" else "",
        *(low, high, low > 0 or variable.above == 0),
    )


def unknowns_of(
    scenario: Scenario, system: System, free: str | Sequence[str] | Mapping[str, Any]
) -> list[Unknown]:
    if not isinstance(free, Mapping):
        pairs = [str(each).partition("=") for each in ([free] if isinstance(free, str) else free)]
        given = [(name.strip(), bounds or None) for name, _, bounds in pairs]
    else:
        given = [(name, plain(bounds)) for name, bounds in free.items()]
    if not given:
        raise InputError("nothing is free. Name what is to be fitted, as in --free motor.R.")
    found: dict[str, Unknown] = {}
    for name, bounds in given:
        with at(f"free {name}"):
            name = name.removeprefix("parameters.")
            if (main := Names(system.members).main_name(name)) in found:
                raise InputError("it is named twice. Name it once.")
            is_own = "." not in name
            found[main] = (
                _own_parameter(scenario, name, bounds)
                if is_own
                else _variable(system, name, bounds)
            )
    return list(found.values())
