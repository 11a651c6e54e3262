"""A table as the source of an input."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from cobond.errors import InputError, TableKeyNeeded
from cobond.importer.description import Variable
from cobond.messages import at, listed
from cobond.scenario import schema
from cobond.scenario.tables.header import Heading, named
from cobond.scenario.tables.sheet import Array, Sheet
from cobond.scenario.text import locate
from cobond.scenario.units import magnitude
from cobond.scenario.values import scalar_for
from cobond.system import Settings
from cobond.system.sources import Table


def check_span(sheet: Sheet, times: Array, settings: Settings, remedy: str | None) -> None:
    """Refuse a table that does not cover the run. A logger may begin one sample late.

    `remedy` is for a table that ends too early; None allows that, for one that repeats.
    """
    slack = 1e-9 * (settings.stop_time - settings.start_time)
    if times[0] - settings.start_time > times[1] - times[0] + slack:
        raise TableKeyNeeded(
            f"row {sheet.row_numbers[0]}: the table starts at {times[0]:.10g} s, but the run at "
            f"{settings.start_time:.10g} s. Check the unit of its times; then add a first row, "
            "or from_first_row = true to count from this one."
        )
    if remedy and times[-1] < settings.stop_time - slack:
        raise InputError(
            f"row {sheet.row_numbers[-1]}: the table ends at {times[-1]:.10g} s, but the run at "
            f"{settings.stop_time:.10g} s. {remedy}"
        )


def _scaling(keys: schema.Input, variable: Variable) -> tuple[float, float]:
    with at("gain"):
        gain = 1 if keys.gain is None else magnitude(keys.gain, None)
    with at("offset"):
        offset = (
            0 if keys.offset is None else magnitude(keys.offset, variable.unit, difference=True)
        )
    return gain, offset


def tick_times(keys: schema.Input, folder: Path, settings: Settings) -> tuple[float, ...]:
    """A clock ticks at each row where the chosen column is not 0."""
    assert keys.table is not None
    path = locate(keys.table, folder)
    if unused := keys.model_fields_set & {"interpolation", "repeat", "unit", "gain", "offset"}:
        raise InputError(f"{listed(sorted(unused))} cannot take effect on a clock. Remove it.")
    with at(path.name):
        sheet = Sheet(path, keys)
        sheet.load([heading := _heading(sheet, keys)])
        flags = sheet.values(heading, Variable("", 0, "Boolean", "input", "discrete", True))
        return tuple(sheet.times(settings.start_time)[flags != 0].tolist())


def _heading(sheet: Sheet, keys: schema.Input) -> Heading:
    if keys.column is not None:
        return named([*sheet.headings, sheet.time], keys.column)
    if len(columns := sheet.with_values()) != 1:
        known = listed(heading.name for heading in columns) or "none but the time"
        raise InputError(f'say which column is meant, with column = "...". It has {known}.')
    return columns[0]


def table_for(
    keys: schema.Input, variable: Variable, folder: Path, settings: Settings
) -> tuple[Table, str]:
    """The table in the variable's unit, and a line on how its file was understood."""
    assert keys.table is not None
    path = locate(keys.table, folder)
    if keys.interpolation == "linear" and not variable.type.startswith("Float"):
        raise InputError(f'a {variable.type} cannot be interpolated. Use interpolation = "hold".')
    with at(path.name):
        sheet = Sheet(path, keys)
        sheet.load([heading := _heading(sheet, keys)])
        times, (gain, offset) = sheet.times(settings.start_time), _scaling(keys, variable)
        values = sheet.values(heading, variable, scaling=(gain, offset))
        if keys.gain is not None:
            values = values * gain
            sheet.notes.append(f"times {gain:g}")
        if keys.offset is not None:
            values = values + offset
            sheet.notes.append(f"plus {offset:g}")
        suspects = [values.argmin(), values.argmax()]
        if not variable.type.startswith("Float"):
            suspects += list(np.flatnonzero(values != np.round(values))[:1])
        if variable.items:
            suspects += list(np.flatnonzero(~np.isin(values, [n for _, n in variable.items]))[:1])
        for index in suspects:
            with at(f"row {sheet.row_numbers[int(index)]}"):
                scalar_for(variable, float(values[index]))
        remedy = None if keys.repeat else "Add rows, stop sooner, or add repeat = true."
        check_span(sheet, times, settings, remedy)
    is_held = keys.interpolation == "hold" or not (keys.interpolation or variable.is_continuous)
    manner = ("held" if is_held else "linear") + (", repeating" if keys.repeat else "")
    span = f"{times[0]:g} to {times[-1]:g} s, {manner}"
    text, unit = f"{path.name}: {heading.name}", sheet.units.get(heading.index, "")
    table = Table(text, times, values, is_held, bool(keys.repeat), unit)
    return table, f"{path.name} ({'; '.join([*sheet.notes, span])})."
