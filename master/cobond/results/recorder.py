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
from cobond.results import summary
from cobond.results.folder import Folder, partial, writing
from cobond.results.result import Result, Signals
from cobond.results.rows import Array, CsvWriter, ParquetWriter, RowStore, Writer, blocks
from cobond.scenario.definition import Scenario
from cobond.system import System

Format = Literal["csv", "parquet"]


class Recorder:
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
        names = [
            f"result.{format}",
            *[f"reference.{format}"] * reference,
            *["report.html"] * report,
        ]
        self._folder = None if out is None else Folder(out, names)
        self._store = RowStore(1 + len(system.columns), self._folder.path if self._folder else None)
        self._place = self._folder.path if self._folder else Path("the temporary folder")
        self._writer: Writer | None = None
        self._has_begun = False

    def __enter__(self) -> Recorder:
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        if self._folder is None:
            return
        if self._writer is not None:
            with contextlib.suppress(OSError):
                self._writer.close()
        if self._has_begun and self._summary["status"] == "running":
            status = "interrupted" if isinstance(error, KeyboardInterrupt) else "failed"
            # On a full disk this fails too, and the summary goes on saying "running".
            with contextlib.suppress(SimulationError):
                self._folder.describe({**self._summary, "status": status, "message": str(error)})
        self._folder.close()

    def _open(self, path: Path, signals: System | Signals) -> Writer:
        return (CsvWriter if self._format == "csv" else ParquetWriter)(path, signals.columns)

    def _begin(self, folder: Folder) -> Writer:
        if self._writer is None:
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
            start, stop = self._system.settings.start_time, self._system.settings.stop_time
            self._progress((float(rows[-1, 0]) - start) / (stop - start))

    def finish(self, outcome: Outcome) -> Result:
        """Close and rename the result file. The summary says "running" until `publish`."""
        with writing(self._place):
            if self._folder:
                self._begin(self._folder).close()
                self._writer = None
                path = self._folder.path / f"result.{self._format}"
                partial(path).replace(path)
            rows = self._store.finish()
        whole = {**self._summary, **summary.after_run(self._system, outcome, len(rows))}
        return Result(self._system, rows, outcome, whole)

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
