"""The unit in which each signal is shown: the one that the scenario wrote."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from cobond.errors import InputError
from cobond.importer.description import Unit
from cobond.report.signals.series import Series
from cobond.scenario.names import Names
from cobond.scenario.units import SECOND, are_compatible, conversion, split_quantity
from cobond.system import System


class Display(NamedTuple):
    """`shown = gain * value + offset`, in the unit of this name."""

    unit: str
    gain: float = 1.0
    offset: float = 0.0

    def of(self, value: Any) -> Any:
        return value * self.gain + self.offset


def _unit_in(value: Any) -> Unit | None:
    with suppress(InputError):  # Text, or the name of an enumeration's item.
        if isinstance(value, list):
            return _unit_in(value[0]) if value else None
        return split_quantity(value)[1] if isinstance(value, str) else None
    return None


def display(series: Series, unit: Unit | None) -> Display:
    if unit is None or series.unit is None or not are_compatible(unit, series.unit):
        return Display(series.unit_name)
    if unit.name.startswith(("delta_", "Δ")) or (series.is_difference and unit.offset):
        return Display(series.unit_name)
    gain, offset = conversion(unit, series.unit, difference=series.is_difference)
    return Display("" if unit.name == "1" else unit.name, 1 / gain, -offset / gain)


def time_display(system: System) -> Display:
    unit = _unit_in(system.outline.stop_time) or SECOND
    return Display(unit.name, 1 / conversion(unit, SECOND)[0])


def _is_prefixed(unit: Unit, own: Unit) -> bool:
    """As mm is to m. A gap of 5 mm says nothing about how to show the length of a road."""
    gain, offset = conversion(unit, own, difference=True)[0], unit.offset - own.offset
    decades = round(math.log10(gain), 9) if gain > 0 else 0.5
    return not offset and decades != 0 and (decades % 3 == 0 or decades == -2)


class WrittenUnits:
    def __init__(self, system: System) -> None:
        outline, names = system.outline, Names(system.members)
        self._by_name: dict[str, Unit] = {}
        self._by_kind: dict[tuple[str, bool], set[Unit]] = {}
        for name, value in (*outline.quantities, *outline.values.items()):
            with suppress(InputError):  # A list parameter is no variable.
                for named in names.find(name) if (unit := _unit_in(value)) else ():
                    own = named.variable.unit or outline.inferred_units.get(named.name)
                    if unit and own and are_compatible(unit, own):
                        self._by_name.setdefault(named.name, unit)
                        if own.name != "1" and not _is_prefixed(unit, own):
                            kind = own.name, named.variable.difference
                            self._by_kind.setdefault(kind, set()).add(unit)

    def of(self, together: Sequence[Series]) -> Unit | None:
        """That written for one of these, or else the only one written for their kind."""
        first = together[0]
        for series in together:
            if series.name in self._by_name:
                return self._by_name[series.name]
        units = self._by_kind.get((first.unit_name, first.is_difference), ())
        if len(units) != 1:
            return first.unit
        (unit,) = units
        # An FMU may not say that a signal is a difference, and a rise of 5 K is not -268 degC.
        offset = display(first, unit).offset / display(first, unit).gain
        is_nearer = all(abs(s.least + offset) <= abs(s.least) for s in together)
        return unit if is_nearer else first.unit
