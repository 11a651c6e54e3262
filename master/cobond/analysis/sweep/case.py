"""One case: its system, the run, and the cells of its row."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import hashlib
import math
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

from cobond.analysis.reference.kinds import Wanted, choose_reference
from cobond.analysis.reference.monolithic import preload
from cobond.analysis.sweep.cases import LABEL, Values
from cobond.analysis.verification.comparison import Comparison
from cobond.api.running import Job, prepare
from cobond.errors import Error, InputError
from cobond.importer import loading
from cobond.importer.description import Description
from cobond.results.checks import judge
from cobond.results.recorder import Recorder
from cobond.results.result import Result, RunFailed
from cobond.scenario.build import Options
from cobond.scenario.definition import Scenario
from cobond.scenario.reuse import once
from cobond.system.sources import Table
from cobond.version import __version__
from cobond_fmus.export.store import digest, file_digest
from cobond_fmus.workers import FORKS

Cells = dict[str, Any]


@dataclass(frozen=True)
class Record:
    """The result of one case."""

    cells: Cells
    """The case's row, without the varied values. `status` is done, failed or invalid."""
    units: dict[str, str] = dataclasses.field(default_factory=dict)
    key: str = ""
    """The fingerprint of the case: it changes with whatever could change the cells."""


def unfinished(status: str, message: object) -> Record:
    return Record({"status": status, "passed": False, "message": str(message)})


@dataclass(frozen=True)
class SweepSetup:
    """What all the cases share."""

    scenario: Scenario
    options: Options
    timeout: float | None
    wanted: Wanted | None
    from_state: Path | None = None

    def job(self, values: Values) -> Job:
        is_parameter = LABEL in self.scenario.data.get("parameters", ())
        changes = {name: x for name, x in values.items() if name != LABEL or is_parameter}
        job = prepare(
            self.scenario.changed(changes), self.options, True, self.timeout, self.from_state
        )
        # The cases already fill the cores.
        settings = dataclasses.replace(
            job.system.settings, threads=job.system.settings.threads or 1
        )
        # Without a fork, a process costs more than most cases, and our native FMUs need none.
        is_safe = all(m.recipe and not m.fmu.is_python for m in job.system.members)
        system = dataclasses.replace(job.system, settings=settings)
        return dataclasses.replace(job, system=system, protected=FORKS or not is_safe)

    def key(self, job: Job) -> str:
        """Stored sweeps resume by this, so the `repr` of each part must stay as released."""
        system = job.system
        members = [
            (m.name, m.fmu.sha256, m.values, m.ports, m.step, m.interface, m.get_after_set)
            for m in system.members
        ]
        drives = [
            (d.target, table_digest(d.source) if isinstance(d.source, Table) else d.source)
            for d in system.drives
        ]
        parts = (system.settings, system.columns, system.links, system.stop_when, job.checks)
        # Left out where they are not given, so that sweeps stored without them keep their keys.
        newer = (system.global_error, system.maps, "plain" * system.settings.plain)
        asked = [each for each in (*newer, system.clock_drives, system.settings.ecco) if each]
        asked += [system.resumption.sha256] if system.resumption else []
        source = self.wanted and self.wanted.source
        measured = file_digest(source) if isinstance(source, Path) else ""
        return digest(__version__, repr((members, drives, parts, self.wanted, *asked)), measured)[
            :32
        ]


def table_digest(table: Table) -> str:
    def make() -> str:
        manner = repr((table.text, table.held, table.repeats)).encode()
        return hashlib.sha256(table.times.tobytes() + table.values.tobytes() + manner).hexdigest()

    return once(table, make)


def _signal_cells(result: Result, comparison: Comparison | None, record: Record) -> None:
    for column in result.columns:
        name, values = column.name, result[column.name]
        least, most = result.outcome.extremes.get(name, (math.inf, -math.inf))
        found = {
            "min": min(float(values.min()), least),
            "max": max(float(values.max()), most),
            "final": float(values[-1]),
        }
        if comparison and name in comparison.deviations:
            found["error"] = comparison.deviations[name].absolute
        record.cells.update({f"{name}:{what}": value for what, value in found.items()})
        record.units.update({f"{name}:{what}": column.unit for what in found})


def _record(job: Job, result: Result, comparison: Comparison | None, fault: str) -> Record:
    failures = "; ".join(str(verdict) for verdict in result.checks if verdict.passed is False)
    warnings = [*result.outcome.warnings, *result.outcome.doubts]
    cells: Cells = {
        "status": "failed" if fault else "done",
        "passed": result.passed and not fault,
        "error_estimate": result.error_estimate,
        "tolerance_met": result.tolerance_met,
        "time": result.outcome.time,
        "steps": result.steps,
        "passes": result.passes,
        "message": fault or failures or result.outcome.message,
        "warnings": " ".join([*warnings, *(comparison.warnings if comparison else ())]),
    }
    record = Record(cells, {"time": "s"})
    if comparison:
        cells["error"] = comparison.error
    # The extremes of half a run would pass for those of a whole one.
    if result.status == "done":
        _signal_cells(result, comparison, record)
    for number, (check, verdict) in enumerate(zip(job.checks, result.checks, strict=True), 1):
        name = f"check{number}"
        cells[name] = verdict.passed
        is_limit = check.at is None and not check.is_final and check.max_error is None
        if is_limit and result.status == "done":
            least, most = cells[f"{check.signal}:min"], cells[f"{check.signal}:max"]
            cells[f"{name}:margin"] = min(check.high - most, least - check.low)
            record.units[f"{name}:margin"] = check.unit.strip()
    return record


def run_job(job: Job, wanted: Wanted | None) -> Record:
    """The FMUs run in a process that ends with the case, so that no case can affect the next."""
    comparison, fault = None, ""
    try:
        solve = choose_reference(job, wanted) if wanted else None
        with Recorder(job.scenario, job.system) as recorder:
            result = job.execute(recorder)
    except RunFailed as failure:
        return _record(job, failure.result, None, str(failure))
    except Error as error:
        return unfinished("invalid" if isinstance(error, InputError) else "failed", error)
    if solve:
        try:
            found = solve(result)
            comparison = Comparison(result, found.kind, found.signals, found.events, found.warnings)
            judge(job.checks, result, found.signals, found.events)
        except Error as error:
            fault = f"the run finished, but has no reference: {error}"
    return _record(job, result, comparison, fault)


def warm_up(job: Job, wanted: Wanted | None) -> None:
    """Load here, once, what each case's process would otherwise load for itself."""

    def load() -> None:
        if job.system.settings.engine == "kernel":
            from cobond.engine.kernel import library

            with contextlib.suppress(Exception):  # The case's own run will say what is wrong.
                library()
        is_solved = wanted and wanted.source in (None, "equations")
        if is_solved and any(member.recipe for member in job.system.members):
            preload(job.system)
        elif wanted and wanted.source == "model-exchange":
            import_module("cobond.analysis.reference.exchange")

    def open_library(fmu: Description) -> None:
        if fmu.co_simulation:
            with contextlib.suppress(Error), contextlib.ExitStack() as cleanup:
                loading.load(fmu, fmu.co_simulation, cleanup)

    once("warm", load)
    # Only the native FMUs built here are known to run nothing when they are loaded.
    for fmu in (m.fmu for m in job.system.members if m.recipe and not m.fmu.is_python):
        once(("loaded", fmu.sha256), functools.partial(open_library, fmu))


def run_case(setup: SweepSetup, values: Values) -> Record:
    try:
        job = setup.job(values)
    except InputError as error:
        return unfinished("invalid", error)
    warm_up(job, setup.wanted)
    return dataclasses.replace(run_job(job, setup.wanted), key=setup.key(job))
