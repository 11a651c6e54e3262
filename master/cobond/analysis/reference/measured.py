"""A table of measurements as a reference."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cobond.analysis.reference.trust import Reference, Solver
from cobond.errors import InputError, TableKeyNeeded, TableUnitNeeded
from cobond.messages import at, listed, shown, suggest
from cobond.results.result import Result, Signals
from cobond.scenario import schema
from cobond.scenario.definition import normalised
from cobond.scenario.tables.drive import check_span
from cobond.scenario.tables.header import Heading, matching, named
from cobond.scenario.tables.sheet import Array, Sheet
from cobond.system import Column, System
from cobond.system.sources import Table

_FILE_KEYS = ("time", "time_unit", "from_first_row", "decimal", "dates", "repeated_times", "sheet")
_COLUMN_KEYS = ("column", "unit")


def _checked(keys: Any, known: tuple[str, ...], also: tuple[str, ...] = ()) -> schema.Input:
    if not isinstance(keys, dict):
        raise InputError(f"must be a table of keys, not {shown(keys)}.")
    for key in keys:
        if key not in known:
            raise InputError(f"{key}: unknown key. {suggest(str(key), (*known, *also))}")
    try:
        return schema.validate({"inputs": {"table": keys}}).inputs["table"]
    except InputError as error:
        raise InputError(str(error).removeprefix("inputs.table.")) from None


def _reading_keys(keys: Mapping[str, Any]) -> tuple[schema.Input, dict[str, schema.Input]]:
    """The keys for the whole file, and those for each signal under `signals`."""
    rest = dict(keys)
    signals = normalised({"inputs": rest.pop("signals", {})})["inputs"]
    with at("the reference"):
        of_file, of_signals = _checked(rest, _FILE_KEYS, ("table", "signals")), {}
        if not isinstance(signals, dict):
            raise InputError('write signals = { "copper.T" = "its column" }.')
        for name, entry in signals.items():
            with at(f"signals.{name}"):
                entry = {"column": entry} if isinstance(entry, str | int) else entry
                of_signals[name] = _checked(entry, _COLUMN_KEYS)
    return of_file, of_signals


@contextmanager
def _pointing_to_keys(path: Path, keys: Mapping[str, Any]) -> Iterator[None]:
    """Where reading the table needs a key, say how to give one for a reference."""
    try:
        yield
    except TableKeyNeeded as error:
        if isinstance(error, TableUnitNeeded):
            more = 'signals = { "NAME" = { unit = "..." } }'
        elif not keys:
            more = "KEY = VALUE"
        else:
            raise
        raise InputError(
            f'{error} Give the reference as {{ table = "{path.name}", {more} }}.'
        ) from None


class Measurements(NamedTuple):
    sheet: Sheet
    times: Array
    pairs: list[tuple[Column, Heading]]
    tables: list[Table]
    """For each pair, in its signal's unit."""

    @property
    def unused(self) -> list[Heading]:
        return [h for h in self.sheet.headings if all(h is not used for _, used in self.pairs)]


def read_measurements(system: System, path: Path, keys: Mapping[str, Any]) -> Measurements:
    """The file's columns that are named like recorded signals, or paired with them."""
    members = {member.name: member for member in system.members}
    of_file, of_signals = _reading_keys(keys)
    names = {column.name for column in system.columns}
    for name in of_signals:
        if name not in names:
            raise InputError(f"the reference: {name} is not recorded. {suggest(name, names)}")
    with at(path.name), _pointing_to_keys(path, keys):
        sheet = Sheet(path, of_file)
        pairs = []
        for column in system.columns:
            if column.name in of_signals:
                written = of_signals[column.name].column or column.name
                pairs.append((column, named(sheet.headings, written)))
                continue
            # cart.M must not take the column of cart.m.
            free = [h for h in sheet.headings if h.name == column.name or h.name not in names]
            if matching(free, column.name):
                pairs.append((column, named(free, column.name)))
        if not pairs:
            first = sheet.headings[0].name if sheet.headings else ""
            known = suggest(first, (column.name for column in system.columns))
            raise InputError(
                f"no column is named like a recorded signal. {known} Rename one, or pair them "
                f'with signals = {{ "{system.columns[0].name}" = "{first}" }}.'
            )
        sheet.load([heading for _, heading in pairs])
        times = sheet.times(system.settings.start_time)
        tables = []
        for column, heading in pairs:
            variable = members[column.signal.member].fmu.variables[column.signal.variable]
            unit = of_signals[column.name].unit if column.name in of_signals else None
            values = sheet.values(heading, variable, unit)
            tables.append(Table(heading.name, times, values, not variable.is_continuous))
    return Measurements(sheet, times, pairs, tables)


def measured_reference(system: System, path: Path, keys: Mapping[str, Any]) -> Solver:
    sheet, times, pairs, tables = read = read_measurements(system, path, keys)
    with at(path.name), _pointing_to_keys(path, keys):
        check_span(sheet, times, system.settings, "Stop the run sooner.")
    warnings = []
    if unused := [heading.name for heading in read.unused]:
        warnings.append(f"{path.name}: no recorded signal is named {listed(unused)}.")
    if (spacing := float(np.median(np.diff(times)))) > 1.5 * system.settings.output_interval:
        warnings.append(
            f"{path.name} has a row only every {spacing:g} s, and is interpolated in between, "
            "which adds to the error. Use that as the output interval."
        )
    note = f"The reference is {path.name} ({'; '.join(sheet.notes)})."

    def solve(run: Result) -> Reference:
        curves = [
            table.values[np.maximum(times.searchsorted(run.time, side="right") - 1, 0)]
            if table.held
            else np.interp(run.time, times, table.values)
            for table in tables
        ]
        signals = Signals([column for column, _ in pairs], np.column_stack([run.time, *curves]))
        return Reference("measured", signals, warnings=tuple(warnings), notes=(note,))

    return solve
