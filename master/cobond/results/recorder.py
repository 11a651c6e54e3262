"""Takes a run's rows as they come, and writes its folder so that the summary is always true."""

from __future__ import annotations

import contextlib
import importlib.util
import os
from collections.abc import Callable
from pathlib import Path
from typing import Literal

from cobond.coupling.outcome import Outcome
from cobond.errors import InputError, SimulationError
from cobond.messages import shown
from cobond.process.interrupts import interrupting_on_sigterm
from cobond.results import summary
from cobond.results.envelope import sparse_rows_warnings
from cobond.results.folder import Folder, partial, writing
from cobond.results.result import Result, Signals
from cobond.results.rows import (
    Array,
    CsvWriter,
    ParquetWriter,
    RowStore,
    Writer,
    append_texts,
    blocks,
)
from cobond.results.ticks import TICKS, write_ticks
from cobond.scenario.definition import Scenario
from cobond.system import System

Format = Literal["csv", "parquet"]


class Progress(float):
    """The share of a run that is done. Each pass fills half of what the ones before have left."""

    pass_number: int | None
    pass_share: float

    def __new__(cls, share: float, number: int | None) -> Progress:
        self = super().__new__(cls, share if number is None else 1 - (2 - share) / 2**number)
        self.pass_number, self.pass_share = number, share
        return self

    def __reduce__(self) -> tuple[type[float], tuple[float]]:
        return float, (float(self),)


class Recorder:
    """Each pass streams into the partial file, which replaces the result if the pass is kept."""

    def __init__(
        self,
        scenario: Scenario,
        system: System,
        out: str | os.PathLike[str] | None = None,
        format: Format = "csv",
        *,
        reference: bool = False,
        report: bool = False,
        progress: Callable[[float], None] | None = None,
    ) -> None:
        if format not in ("csv", "parquet"):
            raise InputError(f"there is no format {shown(format)}. Choose csv or parquet.")
        if format == "parquet" and importlib.util.find_spec("pyarrow") is None:
            raise InputError("Parquet files need pyarrow. Run: pip install pyarrow")
        if out is None and (report or format != "csv"):
            raise InputError("no files are written without a folder. Pass out=... too.")
        self._system, self._format, self._progress = system, format, progress
        self._has_report = report
        self._summary = summary.before_run(scenario, system)
        clocked = set(system.clocked_signals)
        names = [
            f"result.{format}",
            *[f"reference.{format}"] * reference,
            *["report.html"] * report,
            *[TICKS] * any(c.signal in clocked for c in (*system.columns, *system.texts)),
        ]
        self._folder = None if out is None else Folder(out, names)
        self._store = self._new_store()
        self._pass: int | None = None
        self._place = self._folder.path if self._folder else Path("the temporary folder")
        self._writer: Writer | None = None
        self._has_begun = False

    def __enter__(self) -> Recorder:
        self._signals = contextlib.ExitStack()
        if self._folder:
            self._signals.enter_context(interrupting_on_sigterm())
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        with self._signals:
            if self._folder:
                self._close(self._folder, error)

    def _close(self, folder: Folder, error: BaseException | None) -> None:
        self._abandon_writer()
        if self._has_begun and self._summary["status"] == "running":
            status = "interrupted" if isinstance(error, KeyboardInterrupt) else "failed"
            # On a full disk this fails too, and the summary goes on saying "running".
            with contextlib.suppress(SimulationError):
                folder.describe({**self._summary, "status": status, "message": str(error)})
        folder.close()

    def _abandon_writer(self) -> None:
        if self._writer is not None:
            with contextlib.suppress(OSError):
                self._writer.close()
            self._writer = None

    def _new_store(self) -> RowStore:
        return RowStore(1 + len(self._system.columns), self._folder.path if self._folder else None)

    def _open(self, path: Path, signals: System | Signals) -> Writer:
        return (CsvWriter if self._format == "csv" else ParquetWriter)(path, signals.columns)

    def _begin(self, folder: Folder) -> Writer:
        if self._writer is None:
            if not self._has_begun:
                folder.begin(self._summary)
            self._has_begun = True
            self._writer = self._open(partial(folder.path / f"result.{self._format}"), self._system)
        return self._writer

    def add(self, rows: Array) -> None:
        if not len(rows):
            return
        with writing(self._place):
            if self._folder:
                self._begin(self._folder).write(rows)
            self._store.add(rows)
        if self._progress:
            start, stop = self._system.first_time, self._system.settings.stop_time
            self._progress(Progress((float(rows[-1, 0]) - start) / (stop - start), self._pass))

    def begin_pass(self, number: int | None) -> None:
        """The number is None where there is only one."""
        self._abandon_writer()
        self._store.discard()
        self._store, self._pass = self._new_store(), number

    def end_pass(self) -> Signals:
        with writing(self._place):
            if self._folder:
                self._begin(self._folder).close()
                self._writer = None
            return Signals(self._system.columns, self._store.finish())

    def keep_pass(self) -> None:
        if self._folder:
            path = self._folder.path / f"result.{self._format}"
            with writing(self._place):
                partial(path).replace(path)

    def result(self, system: System, rows: Array, outcome: Outcome) -> Result:
        """Of the pass that was kept last. The summary on disk says "running" until `publish`."""
        self._abandon_writer()
        self._store.discard()
        if self._folder:
            partial(self._folder.path / f"result.{self._format}").unlink(missing_ok=True)
        if self._progress and self._pass and outcome.status == "done":
            self._progress(Progress(1.0, None))
        outcome.warnings += sparse_rows_warnings(system, rows, outcome)
        whole = {**self._summary, **summary.after_run(self._system, outcome, len(rows))}
        result = Result(system, rows, outcome, whole)
        if self._folder and result.texts and len(rows):
            with writing(self._place):
                append_texts(self._folder.path / f"result.{self._format}", result.texts)
        return result

    def publish(
        self,
        result: Result,
        reference: Signals | None = None,
        write_report: Callable[[Path], object] | None = None,
    ) -> None:
        """Write the reference, then the summary that calls the run complete, then the report.

        `write_report` writes the page in place of `result.report`.
        """
        if self._folder is None:
            return
        if result.ticks:
            with self._folder.adding(TICKS, self._summary) as path:
                write_ticks(path, result.ticks)
        if reference is not None:
            with (
                self._folder.adding(f"reference.{self._format}", self._summary) as path,
                contextlib.closing(self._open(path, reference)) as writer,
            ):
                for block in blocks(reference.rows, 2**20):
                    writer.write(block)
        self._folder.describe(result.summary)
        self._summary = result.summary
        # After Ctrl-C, do not keep the user waiting for a page, which can take seconds.
        if self._has_report and result.summary["status"] != "interrupted":
            with self._folder.adding("report.html", result.summary) as path:
                (write_report or result.report)(path)
