"""A table file as times in seconds and columns in the units that are wanted."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from cobond.errors import InputError, TableKeyNeeded, TableUnitNeeded
from cobond.importer.description import Unit, Variable
from cobond.scenario import schema
from cobond.scenario.tables import header
from cobond.scenario.tables.grid import MAX_ROWS, SAMPLE_ROWS, is_comment, read_grid
from cobond.scenario.tables.header import TIME_UNITS, Heading
from cobond.scenario.tables.numbers import AmbiguousCell, BadCell, proven_mark, read_numbers
from cobond.scenario.tables.timestamps import has_date, is_timestamp, read_timestamps
from cobond.scenario.units import ONE, SECOND, are_compatible, conversion, parse_unit

Array = NDArray[np.float64]

# Letter case tells milli from mega, so only words that it cannot change are taken in any case.
_CASELESS = {
    unit.lower(): unit
    for unit in (
        *("rpm", "bar", "psi", "deg", "rad", "rad/s", "deg/s", "degC", "degF", "°C", "°F"),
        *("Ohm", "kOhm", "V", "W", "kW", "kPa", "Hz", "kHz", "kg", "km/h", "l/min", "volts"),
    )
}


class Sheet:
    """An opened table. `load` reads the chosen columns, and `notes` then says how."""

    def __init__(self, path: Path, keys: schema.Input) -> None:
        self._keys = keys
        self._grid = read_grid(path, keys.sheet)
        sample = list(itertools.islice(self._grid.rows(), SAMPLE_ROWS))
        headings, self._header_end = header.find_header(sample)
        body = [row for n, row in sample if n > self._header_end and not is_comment(row)]
        self._mark = proven_mark(itertools.chain(*body))
        self._all_headings = headings
        self.time = (
            header.named(headings, keys.time)
            if keys.time
            else header.time_column(headings, body[0])
        )
        first = dict(enumerate(body[0]))
        dated = [h for h in headings if has_date(first.get(h.index, "")) and h != self.time]
        clock = first.get(self.time.index, "")
        self._date = (
            dated[0] if len(dated) == 1 and is_timestamp(clock) and not has_date(clock) else None
        )
        self.headings = [h for h in headings if h.name and h not in (self.time, self._date)]
        self.row_numbers: list[int] = []
        self.notes = [self._grid.form]
        self._cells: dict[int, list[str]] = {}

    def load(self, headings: Sequence[Heading]) -> None:
        wanted = (self.time, self._date, *headings)
        self._cells = {heading.index: [] for heading in wanted if heading}
        width = max(heading.index for heading in self._all_headings if heading.text) + 1
        remarks: list[tuple[int, str]] = []
        for number, cells in self._grid.rows():
            if number <= self._header_end or is_comment(cells):
                continue
            # A line of words, such as may close a table.
            is_alone = len(cells) == 1 or not "".join(cells[1:]).strip()
            if is_alone and re.match(r"\W*[^\W\d]{3}", cells[0]):
                remarks.append((number, cells[0]))
                continue
            if remarks:
                row, text = remarks[0]
                raise InputError(f"row {row}: {text[:40]!r} stands among the values. Delete it.")
            if len(cells) > width and "".join(cells[width:]).strip():
                raise InputError(
                    f"row {number}: has {len(cells)} cells under {width} names. "
                    "Name every column; with decimal commas, separate the cells by semicolons."
                )
            self.row_numbers.append(number)
            if len(self.row_numbers) > MAX_ROWS:
                raise InputError(f"has more than {MAX_ROWS:,} rows. Thin it out.")
            for index, column in self._cells.items():
                column.append(cells[index] if index < len(cells) else "")
        if len(self.row_numbers) < 2:
            raise InputError("has fewer than two rows of values. For a constant, give a value.")
        self.notes.append(f"rows {self.row_numbers[0]} to {self.row_numbers[-1]}")

    @contextmanager
    def _reading(self, heading: Heading) -> Iterator[None]:
        try:
            yield
        except BadCell as error:
            row = self.row_numbers[error.index]
            kind = TableKeyNeeded if isinstance(error, AmbiguousCell) else InputError
            raise kind(f"row {row}, column {heading.name}: {error}") from None
        except InputError as error:
            raise type(error)(f"column {heading.name}: {error}") from None

    def _numbers(self, heading: Heading) -> tuple[Array, str | None]:
        values, mark, unit = read_numbers(
            self._cells[heading.index],
            given=self._keys.decimal,
            likely=self._mark,
            may_be_point=self._grid.may_be_point,
        )
        if mark == "," and "decimal commas" not in self.notes:
            self.notes.insert(1, "decimal commas")
        return values, unit or heading.unit

    def times(self, start_time: float) -> Array:
        """Non-decreasing seconds. Dates and clock times count from `start_time`."""
        cells, given = self._cells[self.time.index], self._keys.time_unit
        with self._reading(self.time):
            if is_timestamp(cells[0]):
                if self._date:
                    dates = self._cells[self._date.index]
                    cells = [
                        f"{d} {c}" if c.strip() else c for d, c in zip(dates, cells, strict=True)
                    ]
                layout = self.time.unit if ":" in (self.time.unit or "") else None
                times = start_time + read_timestamps(cells, self._keys.dates, given or layout)
                self.notes.append(f"{self.time.name} counted from {cells[0].strip()}")
            else:
                numbers, written = self._numbers(self.time)
                written = TIME_UNITS.get((written or "").lower(), written)
                unit = _unit(written, TIME_UNITS.get(given or "", given), "time_unit") or SECOND
                gain = conversion(unit, SECOND)[0]
                if self._keys.from_first_row:
                    numbers = numbers - numbers[0]
                # Dividing by 1000 gives the float nearest to the decimal; times 0.001 need not.
                times = numbers / round(1 / gain) if gain in (1e-3, 1e-6, 1e-9) else numbers * gain
                times += start_time if self._keys.from_first_row else 0
                self.notes.append(f"{self.time.name} in {unit.name}")
            if len(falls := np.flatnonzero(times[1:] < times[:-1])):
                row = int(falls[0]) + 1
                change = f"from {cells[row - 1].strip()} to {cells[row].strip()}"
                raise BadCell(row, f"time runs backwards, {change}. Sort or correct the rows.")
            if not 0 < times[-1] - times[0] < np.inf:
                raise InputError("its times span nothing. Check that this column is the time.")
        return times

    def values(self, heading: Heading, variable: Variable, stated: str | None = None) -> Array:
        """A column in the unit of `variable`. `stated` stands in for the key `unit`."""
        with self._reading(heading):
            if items := dict(variable.items):
                cells = self._cells[heading.index]
                self._cells[heading.index] = [str(items.get(c.strip(), c)) for c in cells]
            numbers, written = self._numbers(heading)
            target, given = variable.unit, stated or self._keys.unit
            if target is None and written and given:
                target, given = parse_unit(given), None
            unit = _unit(written, given, "unit")
            if unit is None:
                _refuse_unit_in_name(heading, target)
                assumed = f"taken to be in {target.name}" if target else "without a unit"
                self.notes.append(f"{heading.name} {assumed}")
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
        self.notes.append(f"{heading.name} in {unit.name}{converted}")
        return numbers * gain + offset


def _unit(written: str | None, given: str | None, key: str) -> Unit | None:
    """The unit that the file names, or the one that the scenario gives under `key`."""
    chosen = parse_unit(given) if given else None
    try:
        found = parse_unit(_CASELESS.get(written.lower(), written)) if written else None
    except InputError as error:
        if chosen is None:
            kind = TableUnitNeeded if key == "unit" else TableKeyNeeded
            raise kind(f'{error} Or say which is meant, with {key} = "...".') from None
        return chosen
    # The scenario may correct a unit that is misread, as C for Celsius, but not contradict one.
    if chosen and found and are_compatible(found, chosen) and conversion(found, chosen) != (1, 0):
        raise InputError(f"the file says {written}, but {key} says {given}. Remove the key {key}.")
    return chosen or found


def _refuse_unit_in_name(heading: Heading, target: Unit | None) -> None:
    """`speed_rpm` must not pass for rad/s, yet `i_d` is not in days, so the user must say."""
    ending = re.search(r"[_ /,]([^_ /,]{2,12}|[%C])$", heading.name)
    if ending is None or target is None:
        return
    written = "degC" if ending[1] == "C" else ending[1]
    try:
        is_same = conversion(parse_unit(written), target) == (1, 0)
    except InputError:
        return
    if not is_same:
        raise TableUnitNeeded(
            f'its name ends like a unit. Add unit = "{written}" or "{target.name}".'
        )
