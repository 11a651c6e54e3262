"""What a sweep gives to Python, and its CSV file."""

from __future__ import annotations

import json
import math
import os
import re
from array import array
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cobond.analysis.sweep.case import Cells
from cobond.analysis.sweep.cases import Values
from cobond.errors import InputError
from cobond.messages import suggest
from cobond.results.folder import write_whole, writing
from cobond.results.result import UnknownSignal
from cobond.results.rows import csv_cell

_FIRST = ("status", "passed", "error_estimate", "tolerance_met", "error")
_LAST = ("time", "steps", "passes", "message", "warnings")


def is_measure(name: str) -> bool:
    """Whether a column holds a number measured in each case, such as `cart.x:max`."""
    return ":" in name or name in ("error_estimate", "error", "time")


def _cell(value: Any) -> str:
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, bool | list | dict):
        return csv_cell(json.dumps(value))
    if isinstance(value, int | float):
        return repr(value)
    text = str(value).replace("\n", " ")
    # csv_cell escapes a leading minus, lest a spreadsheet run it; "-3 m" needs no escape.
    return f'"{text}"' if re.fullmatch(r"-[\d.e+-]+ [\w°%/*^.]+", text) else csv_cell(text)


class Sweep:
    """One row a case: `sweep["cart.m"]`, `sweep["status"]`, `sweep["cart.x:max"]`."""

    def __init__(
        self,
        name: str,
        varied: Sequence[str],
        rows: Iterable[tuple[int, Values, Cells]],
        units: Mapping[str, str],
    ) -> None:
        self.name = name
        reserved = {"case", *_FIRST, *_LAST}
        titles = {
            key: f"parameters.{key}" if key in reserved or re.fullmatch(r"check\d+", key) else key
            for key in varied
        }
        self.varied = tuple(titles.values())
        """The columns that hold each case's values, as they were given."""
        self.summary: dict[str, Any] = {}
        """What `sweep.json` holds."""
        self._count = 0
        columns: dict[str, Any] = {key: [] for key in ("case", *self.varied, "status", "passed")}
        for index, values, cells in rows:
            row = {"case": index + 1, **{titles[k]: x for k, x in values.items()}, **cells}
            for key in (key for key in row if key not in columns):
                # Plain arrays, since a million cases must fit in memory.
                columns[key] = (array("d", [math.nan]) if is_measure(key) else [None]) * self._count
            for key, column in columns.items():
                cell = row.get(key)
                column.append(math.nan if cell is None and isinstance(column, array) else cell)
            self._count += 1
        checks = sorted(
            (key for key in columns if re.fullmatch(r"check\d+(:margin)?", key)),
            key=lambda key: (int(key[5:].partition(":")[0]), key),
        )
        front = ("case", *self.varied, *_FIRST, *checks)
        order = (*front, *(key for key in columns if key not in _LAST), *_LAST)
        self._columns = {key: columns[key] for key in order if key in columns}
        self.units = {key: units[key] for key in self._columns if units.get(key)}

    @property
    def names(self) -> tuple[str, ...]:
        """The columns' names."""
        return tuple(self._columns)

    @property
    def passed(self) -> bool:
        """Every case finished, and no check failed."""
        return all(self._columns["passed"])

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[str]:
        """The columns' names, as with a result or a DataFrame."""
        return iter(self._columns)

    def __contains__(self, name: object) -> bool:
        return name in self._columns

    def __getitem__(self, name: str) -> NDArray[Any]:
        """A column. A number that a case lacks is NaN, and anything else None."""
        if name not in self._columns:
            raise UnknownSignal(f"the sweep has no column {name}. {suggest(str(name), self.names)}")
        column = self._columns[name]
        kinds = {float} if isinstance(column, array) else set(map(type, column))
        if kinds <= {int, float} or kinds == {bool}:
            return np.array(column)
        return np.fromiter(column, object, len(column))

    def row(self, index: int) -> dict[str, Any]:
        """Counted from zero, like the entries of a column."""
        return {name: column[index] for name, column in self._columns.items()}

    def to_pandas(self) -> Any:
        """A DataFrame indexed by case, with the units in `attrs["units"]`."""
        try:
            import pandas
        except ImportError:
            raise InputError("to_pandas needs pandas. Run: pip install pandas") from None
        frame = pandas.DataFrame({name: self[name] for name in self.names}).set_index("case")
        frame.attrs["units"] = dict(self.units)
        return frame

    def plot(self, y: str | None = None, x: str | None = None) -> Any:
        """A Plotly figure of one column against another; by default a result against a value."""
        from cobond.report.sweep import figure

        return figure(self, y, x)

    def report(self, path: str | os.PathLike[str]) -> Path:
        """Write the page that plots any two columns, as one HTML file."""
        from cobond.report.sweep import render

        write_whole(Path(path), render(self))
        return Path(path)

    def __repr__(self) -> str:
        passed = sum(self._columns["passed"])
        return f"<Sweep {self.name}: {self._count} cases, of which {passed} passed>"


def write_csv(sweep: Sweep, path: Path) -> None:
    with writing(path), path.open("w", encoding="utf-8", errors="replace", newline="") as file:
        file.write(",".join(map(csv_cell, sweep.names)) + "\n")
        for index in range(len(sweep)):
            file.write(",".join(map(_cell, sweep.row(index).values())) + "\n")
