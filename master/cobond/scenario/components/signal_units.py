"""The units that variables without one take from their connections, as in the signal blocks.

Numbers pass such variables as they are, and a scenario may rely on that. So only what cannot be
right is refused: two scales of one quantity that are added or compared. The rest gets a warning.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from cobond.errors import InputError
from cobond.importer.description import Description, Unit, Variable
from cobond.scenario import schema
from cobond.scenario.units import are_compatible, conversion, magnitude, note_doubt, to_si
from cobond_fmus.graphs import connected

_ROUNDED = 0.01
"""A factor that is this close to a conversion is meant as that."""


class _Arrival(NamedTuple):
    """A signal with a unit, where it has got to."""

    unit: Unit
    origin: str
    signal: tuple[str, str]
    """The last connection that it has passed, from and to."""
    target: str
    factor: float | None = None
    """The product of the parameters that have scaled it on its way, if any has."""


def inferred_units(
    document: schema.Document,
    fmus: Mapping[str, Description],
    values: Mapping[str, Mapping[str, Any]],
) -> dict[str, Unit]:
    """By `component.variable`. `values` are those that each component is given.

    Variables have one unit if their equations add or compare them. It is that of the signals that
    come in, or else that of all the inputs that they feed.
    """
    if not any(fmu.extensions.same_units for fmu in fmus.values()):
        return {}
    flow = _Flow(fmus, values)
    for signal in document.connections.signals:
        if signal.gain is None and signal.offset is None:
            flow.connect(signal.source, signal.to)
    return flow.units()


class _Flow:
    """A group of variables with one unit is known by its first."""

    def __init__(
        self, fmus: Mapping[str, Description], values: Mapping[str, Mapping[str, Any]]
    ) -> None:
        self._fmus, self._values = fmus, values
        cliques: list[list[str]] = []
        scaled = []
        for component, fmu in fmus.items():
            for terms in fmu.extensions.same_units:
                plain = [f"{component}.{term}" for term in terms if "*" not in term]
                alike = defaultdict(list)
                for weight, name in (term.split("*") for term in terms if "*" in term):
                    if factor := self._weight(component, weight):
                        alike[factor].append(f"{component}.{name}")
                        scaled += [(f"{component}.{name}", to, factor) for to in plain[:1]]
                cliques += filter(None, (plain, *alike.values()))
        self._group = {name: names[0] for names in connected(cliques) for name in names}
        self._entering: list[_Arrival] = []
        self._onward: dict[str, list[tuple[str, str, float | None]]] = defaultdict(list)
        for source, target, factor in scaled:
            self._onward[self._group_of(source)].append((source, target, factor))

    def _weight(self, component: str, name: str) -> float:
        """The size of a parameter, or 0 where that is not known."""
        if variable := self._variable(f"{component}.{name}"):
            value = self._values[component].get(name, variable.start)
            with suppress(InputError):
                return abs(magnitude(value, None)) if isinstance(value, int | float | str) else 0
        return 0

    def _variable(self, name: str) -> Variable | None:
        component, _, rest = name.partition(".")
        return self._fmus[component].variables.get(rest) if component in self._fmus else None

    def _declared(self, name: str) -> Unit | None:
        variable = self._variable(name)
        if variable and variable.unit and variable.difference:
            return variable.unit._replace(offset=0.0)
        return variable.unit if variable else None

    def _group_of(self, name: str) -> str:
        return self._group.setdefault(name, name)

    def connect(self, source: str, target: str) -> None:
        if not (self._variable(source) and self._variable(target)):
            return
        if not (unit := self._declared(source)):
            self._onward[self._group_of(source)].append((source, target, None))
        elif not self._declared(target):
            self._entering.append(_Arrival(unit, source, (source, target), target))

    def _arrivals(self) -> dict[str, list[_Arrival]]:
        """At each group, the first in each unit, scaled and not."""
        found: dict[str, list[_Arrival]] = defaultdict(list)
        queue = sorted(self._entering, key=lambda arrival: arrival.target)
        for arrival in queue:
            if wanted := self._declared(arrival.target):
                _check_leaving(arrival, wanted)
                continue
            earlier = found[group := self._group_of(arrival.target)]
            kinds = {(each.unit, each.factor is None) for each in earlier}
            if (arrival.unit, arrival.factor is None) in kinds:
                continue
            for other in earlier:
                _check_meeting(other, arrival)
            earlier.append(arrival)
            for source, target, weight in self._onward[group]:
                signal = arrival.signal if weight else (source, target)
                factor = weight * (arrival.factor or 1) if weight else arrival.factor
                queue.append(arrival._replace(signal=signal, target=target, factor=factor))
        return found

    def units(self) -> dict[str, Unit]:
        given = {
            group: {arrival.unit for arrival in arrivals if arrival.factor is None}
            for group, arrivals in self._arrivals().items()
        }
        given = {group: units for group, units in given.items() if units}
        fed: dict[str, set[Unit]] = defaultdict(set)
        feeders, queue = defaultdict(list), []
        for group, links in self._onward.items():
            for target in (target for _, target, weight in links if weight is None):
                if unit := self._declared(target):
                    queue.append((group, unit))
                elif (other := self._group_of(target)) in given:
                    queue += [(group, unit) for unit in given[other]]
                else:
                    feeders[other].append(group)
        for group, unit in queue:
            if group not in given and unit not in fed[group]:
                fed[group].add(unit)
                queue += [(feeder, unit) for feeder in feeders[group]]
        single = {group: units.pop() for group, units in (fed | given).items() if len(units) == 1}
        return {name: single[group] for name, group in self._group.items() if group in single}


def _converts(factor: float, unit: Unit, wanted: Unit) -> bool:
    return math.isclose(factor, conversion(unit, wanted)[0], rel_tol=_ROUNDED)


def _check_leaving(arrival: _Arrival, wanted: Unit) -> None:
    """A signal that nothing has scaled is converted, unless the two units' zeros differ."""
    if not are_compatible(arrival.unit, wanted):
        return
    gain, offset = conversion(arrival.unit, wanted)
    is_unconverted = (
        gain != 1 and arrival.factor and not _converts(arrival.factor, arrival.unit, wanted)
    )
    if offset or is_unconverted:
        note_doubt(
            f"{arrival.target} takes {wanted.name}, but its numbers come from {arrival.origin} in "
            f"{arrival.unit.name}, and are not converted. {_remedy(arrival, gain, offset)}"
        )


def _check_meeting(first: _Arrival, second: _Arrival) -> None:
    wanted, unit = first.unit, second.unit
    is_scaled = first.factor is not None or second.factor is not None
    place = f"{first.target} and {second.target} are added or compared, but get"
    if first.target == second.target:
        place = f"{first.target} is a sum, but gets"
    fault = f"{place} {wanted.name} from {first.origin} and {unit.name} from {second.origin}."
    if not are_compatible(unit, wanted):
        a, b = to_si(unit), to_si(wanted)
        # Units that differ only in naming the radian are alike, and a weight may have any unit.
        if is_scaled or not (a and b and a.exponents and b.exponents):
            return
        if (a.exponents[:7], a.factor) != (b.exponents[:7], b.factor):
            note_doubt(f"{fault} If that is meant, say with a gain on one signal how they convert.")
        return
    gain, offset = conversion(unit, wanted)
    if gain != 1 and not offset and not is_scaled:
        raise InputError(f"connections.signals: {fault} {_remedy(second, gain, 0)}")
    ratio = (second.factor or 1) / (first.factor or 1)
    if offset or (gain != 1 and not _converts(ratio, unit, wanted)):
        note_doubt(f"{fault} {_remedy(second, gain, offset)}")


def _remedy(arrival: _Arrival, gain: float, offset: float) -> str:
    source, target = arrival.signal
    shift = f", offset = {offset:.12g}" if offset else ""
    signal = f'{{ from = "{source}", to = "{target}", gain = {gain:.12g}{shift} }}'
    hint = "" if arrival.factor is None and not offset else " If it is meant so, give it gain = 1."
    return f"To convert, write {signal}.{hint}"
