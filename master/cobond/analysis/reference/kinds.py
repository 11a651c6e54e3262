"""What a run can be held against: a monolithic solution, a finer run, or a measurement."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from cobond.analysis.reference.measured import Wanted, reading_keys
from cobond.analysis.reference.monolithic import reference_kind, solve_reference
from cobond.api.running import Job
from cobond.coupling.outcome import Outcome
from cobond.errors import InputError, SimulationError, TableKeyNeeded, TableUnitNeeded
from cobond.messages import at, listed, suggest
from cobond.process.call import call_in_worker
from cobond.process.run import simulate
from cobond.results.result import Signals
from cobond.results.rows import Array, RowStore
from cobond.scenario.text import locate
from cobond.system import Settings, System
from cobond.system.sources import Table

MEANINGS = {
    "equations": "the monolithic solution of the same equations",
    "model-exchange": "the FMUs' own derivatives under one solver",
    "refined": "a rerun with smaller steps, which gives only an estimate",
    "measured": "the measured table",
}
_TIGHTEST = 1e-12


@dataclass(frozen=True)
class Yardstick:
    kind: str
    solve: Callable[[Array], Signals]
    """The reference at the times of a run's rows."""
    warnings: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()


def _monolithic(job: Job, system: System, kind: str) -> Yardstick:
    def solve(times: Array) -> Signals:
        times = np.array(times)
        if job.protected:
            values = call_in_worker("the reference", job.timeout, solve_reference, system, times)
        else:
            values = solve_reference(system, times)
        return Signals(system.columns, np.column_stack([times, values]))

    return Yardstick(kind, solve)


def _finer(system: System) -> Settings:
    settings = system.settings
    if settings.tolerance is not None:
        if settings.tolerance < 10 * _TIGHTEST:
            raise InputError(f"a tolerance of {settings.tolerance:g} is too tight to refine.")
        return dataclasses.replace(
            settings,
            tolerance=max(settings.tolerance / 100, _TIGHTEST),
            min_step=settings.min_step and settings.min_step / 10,
            max_step=settings.max_step and settings.max_step / 10,
        )
    assert settings.step is not None
    offers = (member.fmu.co_simulation for member in system.members if member.step is None)
    grids = [o.internal_step for o in offers if o and o.internal_step and not o.variable_step]
    for divisor in (10, 8, 5, 4, 3, 2):
        counts = [settings.step / divisor / grid for grid in grids]
        if all(count > 0.5 and abs(count - round(count)) < 1e-6 for count in counts):
            return dataclasses.replace(settings, step=settings.step / divisor)
    raise InputError(
        f"the step of {settings.step:g} s cannot be refined, as an FMU's own step is fixed. "
        "Use a multiple of it, or compare with a measured table."
    )


def rerun(job: Job, settings: Settings) -> tuple[Outcome, Signals]:
    """The job's system under other settings, to their stop time whatever its `stop_when`."""
    system = dataclasses.replace(job.system, settings=settings, stop_when=None)
    store = RowStore(1 + len(system.columns))
    try:
        outcome = simulate(system, store.add, protected=job.protected, timeout=job.timeout)
    except InputError as error:  # Such as a scheme that these FMUs cannot serve.
        outcome = Outcome("failed", str(error))
    if outcome.status == "interrupted":
        raise KeyboardInterrupt
    return outcome, Signals(system.columns, store.finish())


def _refined(job: Job) -> Yardstick:
    finer = _finer(job.system)

    def solve(times: Array) -> Signals:
        # The run may have ended early; the rerun follows it to the same instant.
        stop = float(times[-1]) if len(times) > 1 else finer.stop_time
        settings = dataclasses.replace(finer, stop_time=stop)
        outcome, signals = rerun(job, settings)
        if outcome.status != "done" or len(signals.rows) < len(times):
            raise SimulationError(f"the refined run did not finish: {outcome.message}")
        return Signals(signals.columns, signals.rows[: len(times)])

    return Yardstick("refined", solve)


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


def _measured(system: System, path: Path, keys: Mapping[str, Any]) -> Yardstick:
    from cobond.scenario.tables.drive import check_span
    from cobond.scenario.tables.header import matching, named
    from cobond.scenario.tables.sheet import Sheet

    members = {member.name: member for member in system.members}
    of_file, of_signals = reading_keys(keys)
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
        check_span(sheet, times, system.settings, "Stop the run sooner.")
        tables = []
        for column, heading in pairs:
            variable = members[column.signal.member].fmu.variables[column.signal.variable]
            unit = of_signals[column.name].unit if column.name in of_signals else None
            values = sheet.values(heading, variable, unit)
            tables.append(Table(heading.name, times, values, not variable.is_continuous))
    warnings = []
    if unused := [h.name for h in sheet.headings if all(h is not used for _, used in pairs)]:
        warnings.append(f"{path.name}: no recorded signal is named {listed(unused)}.")
    if (spacing := float(np.median(np.diff(times)))) > 1.5 * system.settings.output_interval:
        warnings.append(
            f"{path.name} has a row only every {spacing:g} s, and is interpolated in between, "
            "which adds to the error. Use that as the output interval."
        )

    def solve(at_times: Array) -> Signals:
        curves = [
            table.values[np.maximum(times.searchsorted(at_times, side="right") - 1, 0)]
            if table.held
            else np.interp(at_times, times, table.values)
            for table in tables
        ]
        return Signals([column for column, _ in pairs], np.column_stack([at_times, *curves]))

    note = f"The reference is {path.name} ({'; '.join(sheet.notes)})."
    return Yardstick("measured", solve, tuple(warnings), (note,))


def choose(job: Job, asked: Wanted) -> Yardstick:
    system, wanted = job.system, asked.source
    if not system.columns:
        raise InputError("nothing is recorded, so nothing can be compared. Set experiment.record.")
    if wanted == "model-exchange":
        sealed = tuple(dataclasses.replace(member, recipe=None) for member in system.members)
        system = dataclasses.replace(system, members=sealed)
    if wanted in (None, "equations", "model-exchange"):
        kind = reference_kind(system)
        if kind is not None and wanted in (None, kind):
            return _monolithic(job, system, kind)
        if wanted is not None:
            raise InputError(
                f"not every component offers {wanted}, as that reference needs. "
                "Leave the choice open, or choose refined."
            )
    if wanted in (None, "refined"):
        return _refined(job)
    assert wanted is not None
    written = os.fspath(wanted)
    if not Path(written).suffix and not os.path.lexists(written):
        kinds = suggest(written, ("equations", "model-exchange", "refined"))
        raise InputError(f"the reference {written} is neither a kind nor a file. {kinds}")
    return _measured(system, locate(written, Path.cwd()), asked.keys)
