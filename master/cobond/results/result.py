"""A run's result, as Python sees it."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from cobond.coupling.outcome import Outcome
from cobond.errors import InputError, SimulationError
from cobond.messages import suggest
from cobond.results.folder import write_whole
from cobond.results.rows import Array, Texts, held_texts
from cobond.results.ticks import Ticks
from cobond.scenario.names import matches
from cobond.system import Column, System

if TYPE_CHECKING:
    from cobond.results.checks import Check, CheckResult


class UnknownSignal(InputError, KeyError):
    """No signal of this name was recorded."""

    __str__ = InputError.__str__


class Signals:
    """Named signals over time: `signals.time`, `signals["cart.x"]`."""

    def __init__(self, columns: Sequence[Column], rows: Array) -> None:
        self.columns = tuple(columns)
        self.rows = rows
        """One row an instant: the time, then each signal."""
        self._places = {"time": 0, **{column.name: k for k, column in enumerate(columns, 1)}}

    @property
    def time(self) -> Array:
        return self.rows[:, 0]

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(column.name for column in self.columns)

    @property
    def units(self) -> dict[str, str]:
        return {column.name: column.unit for column in self.columns}

    def __getitem__(self, name: str) -> Array:
        if name not in self._places:
            raise UnknownSignal(f"{name} was not recorded. {suggest(str(name), self.names)}")
        return self.rows[:, self._places[name]]

    def __contains__(self, name: object) -> bool:
        return name in self._places

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def select(self, patterns: Sequence[str]) -> list[str]:
        """The names that these names or globs stand for; all of them for none."""
        chosen = []
        for pattern in patterns:
            found = [name for name in self.names if matches(name, pattern)]
            if not found:
                raise UnknownSignal(f"{pattern} was not recorded. {suggest(pattern, self.names)}")
            chosen += found
        return list(dict.fromkeys(chosen or self.names))

    def to_pandas(self) -> Any:
        """A DataFrame indexed by time, with the units in `attrs["units"]`."""
        try:
            import pandas
        except ImportError:
            raise InputError("to_pandas needs pandas. Run: pip install pandas") from None
        index = pandas.Index(self.time, name="time")
        frame = pandas.DataFrame(self.rows[:, 1:], index, list(self.names), copy=True)
        frame.attrs["units"] = self.units
        return frame

    def plot(self, *names: str) -> Any:
        """A Plotly figure of these names or globs. Outside a notebook, call its `.show()`."""
        from cobond.report.figures import signal_figure

        return signal_figure(self, self.select(names))


class Result(Signals):
    """The recorded signals of a run, and how it went."""

    def __init__(
        self, system: System, rows: Array, outcome: Outcome, summary: dict[str, Any]
    ) -> None:
        super().__init__(system.columns, rows)
        self.system = system
        self.outcome = outcome
        self.summary = summary
        """What `summary.json` holds."""
        self.checks: tuple[CheckResult, ...] = ()
        self.judged: Sequence[Check] = ()
        """What the first so many of `checks` are the verdicts on."""
        self.texts: Texts = held_texts(outcome.texts, self.time)
        """The recorded strings, and binaries in hexadecimal, with one entry for each row."""
        self.ticks = {
            name: Ticks(np.array(times), np.array(values, object if name in self.texts else float))
            for name, (times, values) in outcome.ticks.items()
        }
        """Each recorded clock and clocked variable at every tick, between the rows as well."""

    def __getitem__(self, name: str) -> Any:
        return self.texts[name] if name in self.texts else super().__getitem__(name)

    def __contains__(self, name: object) -> bool:
        return name in self.texts or super().__contains__(name)

    def to_pandas(self) -> Any:
        frame = super().to_pandas()
        for name, values in self.texts.items():
            frame[name] = values
        return frame

    @property
    def status(self) -> str:
        return self.outcome.status

    @property
    def steps(self) -> int:
        return self.outcome.steps

    @property
    def error_estimate(self) -> float | None:
        """Of the worst signal, from a second pass. None if there was none."""
        return self.summary["error_estimate"]  # type: ignore[no-any-return]

    @property
    def error_estimates(self) -> dict[str, float]:
        return dict(self.summary["error_estimates"])

    @property
    def tolerance_met(self) -> bool | None:
        """None without an estimate, or with a source of error that the estimate does not cover."""
        return self.summary["tolerance_met"]  # type: ignore[no-any-return]

    @property
    def passes(self) -> int:
        return int(self.summary["passes"])

    @property
    def warnings(self) -> list[str]:
        return list(self.summary["warnings"])

    @property
    def passed(self) -> bool:
        """The run finished, and no check failed."""
        return self.status == "done" and all(check.passed is not False for check in self.checks)

    def report(self, path: str | os.PathLike[str]) -> Path:
        """Write the report, as one HTML file."""
        from cobond.report.page import render

        write_whole(Path(path), render(self, None))
        return Path(path)

    def __repr__(self) -> str:
        size = f"{len(self.rows)} rows of {len(self.columns)} signals"
        return f"<Result {self.system.name}: {self.status}, {size}, {self.steps} steps>"


class RunFailed(SimulationError):
    """A run could not finish. `result` holds its rows up to then."""

    def __init__(self, result: Result) -> None:
        super().__init__(result)
        self.result = result

    def __str__(self) -> str:
        return self.result.outcome.message
