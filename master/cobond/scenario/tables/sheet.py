"""A table file as times in seconds and columns in the units that are wanted."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from cobond.errors import InputError, TableKeyNeeded, TableUnitNeeded
from cobond.importer.description import Variable
from cobond.scenario import schema
from cobond.scenario.tables import header, repeats
from cobond.scenario.tables.column_units import shown_unit, stated_unit, time_unit_in_name
from cobond.scenario.tables.contents import Array as Array
from cobond.scenario.tables.formats import open_table
from cobond.scenario.tables.header import TIME_UNITS, Heading
from cobond.scenario.tables.numbers import BadCell, is_number
from cobond.scenario.tables.timestamps import (
    date_part,
    has_date,
    is_packed_clock,
    is_timestamp,
    read_timestamps,
)
from cobond.scenario.units import ONE, SECOND, conversion, parse_unit

_SERIAL_DAYS = (25569, 73051)
"""1970 and 2100, as spreadsheets count."""


def _respelling(heading: Heading, first: str, unit: str | None) -> Callable[[str], str] | None:
    """What puts the separators into timestamps that are written as bare numbers."""
    if (unit or heading.unit or "").lower() == "hhmmss":
        return lambda cell: re.sub(r"^0*(\d\d)(\d\d)(\d\d)\b", r"\1:\2:\3", f"00000{cell.strip()}")
    if not unit and "date" in heading.text.lower() and re.fullmatch(r"(19|20)\d{6}", first.strip()):
        return lambda cell: f"{cell} 00:00"
    return None


class Sheet:
    """An opened table. `load` reads the chosen columns, and `notes` then says how.

    With `is_result`, the file is one of cobond's: it may have a single row, and values that are
    not finite.
    """

    def __init__(self, path: Path, keys: schema.Input, *, is_result: bool = False) -> None:
        self._keys, self._is_result = keys, is_result
        known = [name for name in (keys.time, keys.column) if isinstance(name, str)]
        self._contents = contents = open_table(path, keys.sheet, known=known)
        headings, first = contents.headings, contents.first_cell
        if keys.time:
            self.time = header.named(headings, keys.time)
        elif contents.has_names:
            self.time = contents.time or header.time_column(headings, first)
        else:
            raise TableKeyNeeded(
                f"row {contents.first_row}: values come before any names. Add a row such as "
                "time,u, or number the columns, as in time = 1."
            )
        self._respelling = _respelling(self.time, first(self.time), keys.time_unit)
        self._is_stamped = is_timestamp(first(self.time)) or bool(self._respelling)
        is_clock = self._is_stamped and not has_date(first(self.time))
        dated = [h for h in headings if is_clock and has_date(first(h))]
        self._date = dated[0] if len(dated) == 1 else None
        self.headings = [h for h in headings if h.name and h not in (self.time, self._date)]
        self.notes = contents.notes
        self.units: dict[int, str] = {}
        """By the column's index: the unit from which `values` has converted it."""
        self._times = np.empty(0)

    @property
    def row_numbers(self) -> Sequence[int]:
        return self._contents.row_numbers

    def with_values(self) -> list[Heading]:
        """Of the `headings`, those that are not the title of a note."""
        first = self._contents.first_cell
        return [heading for heading in self.headings if first(heading)] or self.headings

    def holds_numbers(self, heading: Heading) -> bool:
        cell = self._contents.first_cell(heading)
        return is_number(cell) or cell.strip("+- ").lower() in ("nan", "inf")

    def load(self, headings: Sequence[Heading]) -> None:
        self._contents.load([h for h in (self.time, self._date, *headings) if h])
        if len(self.row_numbers) < (1 if self._is_result else 2):
            raise InputError("has fewer than two rows of values. For a constant, give a value.")
        self.notes.append(f"rows {self.row_numbers[0]} to {self.row_numbers[-1]}")

    def _stamps(self) -> Array:
        cells = self._contents.texts(self.time)
        if self._respelling:
            cells = list(map(self._respelling, cells))
        if self._date:
            pairs = zip(self._contents.texts(self._date), cells, strict=True)
            cells = [f"{date_part(date)} {clock}" if clock.strip() else "" for date, clock in pairs]
        layout = self.time.unit if ":" in (self.time.unit or "") else None
        times = read_timestamps(cells, self._keys.dates, self._keys.time_unit or layout)
        self.notes.append(f"{self.time.name or 'time'} counted from {cells[0].strip()}")
        return times

    def _seconds(self) -> Array:
        given = self._keys.time_unit
        numbers, written = self._contents.numbers(self.time, self._keys.decimal)
        written = written or self.time.unit or (not given and time_unit_in_name(self.time)) or ""
        written, given = (
            TIME_UNITS.get(written.lower(), written),
            TIME_UNITS.get(given or "", given),
        )
        unit = stated_unit(self.time, written, given, SECOND, "time_unit")
        unit = unit or shown_unit(self.time, SECOND)
        is_date = re.search("(?i)date|datum|^stamp", self.time.name)
        if unit is None and is_date and _SERIAL_DAYS[0] < numbers[0] < _SERIAL_DAYS[1]:
            raise TableKeyNeeded(
                f"{numbers[0]:.10g} looks like a date that a spreadsheet shows as a count of days. "
                'Add time_unit = "day" and from_first_row = true, or time_unit = "s".'
            )
        if unit is None and is_packed_clock(numbers):
            raise TableKeyNeeded(
                "its numbers run like a clock's, with 110759 followed by 110800. "
                'Add time_unit = "hhmmss", or time_unit = "s".'
            )
        unit = unit or SECOND
        gain = conversion(unit, SECOND)[0]
        if self._keys.from_first_row:
            numbers = numbers - numbers[0]
        self.notes.append(
            f"{self.time.name if self.time.name[:1].isalpha() else 'time'} in {unit.name}"
        )
        # Dividing by 1000 gives the float nearest to the decimal; times 0.001 need not.
        return numbers / round(1 / gain) if gain in (1e-3, 1e-6, 1e-9) else numbers * gain

    def times(self, start_time: float) -> Array:
        """Non-decreasing seconds. Dates and clock times count from `start_time`."""
        with self._contents.reading(self.time):
            times = self._stamps() if self._is_stamped else self._seconds()
            if len(falls := np.flatnonzero(times[1:] < times[:-1])):
                row = int(falls[0]) + 1
                cells = self._contents.cells[self.time.index]
                change = "from {} to {}".format(*(str(c).strip() for c in cells[row - 1 : row + 1]))
                raise BadCell(row, f"time runs backwards, {change}. Sort or correct the rows.")
            if not (0 < times[-1] - times[0] < np.inf or self._is_result):
                raise InputError("its times span nothing. Check that this column is the time.")
        if count := int((times[1:] == times[:-1]).sum()):
            is_spread = self._keys.repeated_times == "spread"
            times = repeats.spread(times) if is_spread else times
            what = "spread evenly" if is_spread else "as jumps" if count > 1 else "as a jump"
            self.notes.append(f"{count} repeated time{'s' * (count > 1)} {what}")
        if self._is_stamped or self._keys.from_first_row:
            times = times - times[0] + start_time
        self._times = times
        return times

    def _check_repeats(self, numbers: Array) -> None:
        is_settled = self._keys.repeated_times or self._contents.has_events or self._is_result
        if not is_settled and len(self._times):
            with self._contents.reading(self.time):
                repeats.check_jumps(self._times, numbers, self._is_stamped)

    def values(
        self,
        heading: Heading,
        variable: Variable,
        stated: str | None = None,
        scaling: tuple[float, float] = (1, 0),
    ) -> Array:
        """A column in the unit of `variable`, to be asked for after the `times`.

        `stated` stands in for the key `unit`. `scaling` is the gain and offset that will follow.
        """
        contents = self._contents
        with contents.reading(heading):
            if items := dict(variable.items):
                cells = contents.texts(heading)
                contents.cells[heading.index] = [str(items.get(c.strip(), c)) for c in cells]
            numbers, own = contents.numbers(heading, self._keys.decimal, finite=not self._is_result)
        self._check_repeats(numbers)
        written, target, given = own or heading.unit, variable.unit, stated or self._keys.unit
        name = heading.name if heading.name[:1].isalpha() else f"column {heading.label}"
        with contents.reading(heading):
            if target is None and written and given:
                target, given = parse_unit(given), None
            unit = stated_unit(heading, written, given, target, "unit")
            if unit is None and target:
                unit = shown_unit(heading, target, variable.name, scaling)
            if unit is None:
                assumed = f"taken to be in {target.name}" if target else "without a unit"
                self.notes.append(f"{name} {assumed}")
                return numbers
            if target is None and unit.exponents == ONE.exponents:
                target = ONE
            if target is None and (unit.factor, unit.offset) != (1, 0) and not given:
                raise TableUnitNeeded(
                    f"it is in {unit.name}, but {variable.name} declares no unit. Say which it "
                    f'expects, such as unit = "{unit.name}" to leave the numbers as they are.'
                )
            try:
                gain, offset = conversion(unit, target, difference=variable.difference)
            except InputError as error:
                raise TableUnitNeeded(f'{error} If another is meant, add unit = "...".') from None
        converted = f", converted to {target.name}" if target and (gain, offset) != (1, 0) else ""
        self.notes.append(f"{name} in {unit.name}{converted}")
        self.units[heading.index] = unit.name
        return numbers * gain + offset
