"""A sweep from start to end: check it, run what is not yet done, and write the table."""

from __future__ import annotations

import contextlib
import os
import tempfile
import time
from array import array
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, Unpack

from cobond.analysis.reference.kinds import (
    MEANINGS,
    ReferenceSpec,
    Wanted,
    choose_reference,
    parse_reference,
)
from cobond.analysis.sweep.case import Record, SweepSetup
from cobond.analysis.sweep.cases import Cases, Sampling, Values
from cobond.analysis.sweep.journal import PAGE, TABLE, Journal
from cobond.analysis.sweep.runners import run_locally
from cobond.analysis.sweep.table import Sweep, write_csv
from cobond.api.running import Job
from cobond.coupling.stepping.threads import usable_cores
from cobond.errors import InputError, SimulationError
from cobond.messages import shown
from cobond.process.interrupts import interrupting_on_sigterm
from cobond.results.folder import partial, writing
from cobond.scenario.build import Options, Source, configured
from cobond.scenario.reuse import reusing

_MOST_TRIED = 32
"""A sweep is refused if this many cases, spread evenly over it, are all invalid."""
_MOST_WORKERS = 1024


class SweepOptions(Options, total=False):
    scheme: str | None
    control: str | None


def check_workers(workers: int | None, scheduler: str | None) -> None:
    if workers is not None and scheduler is not None:
        raise InputError("a cluster has its own workers. Give workers or a scheduler, not both.")
    if workers is not None and not (type(workers) is int and 0 < workers <= _MOST_WORKERS):
        raise InputError(f"the number of workers is 1 to {_MOST_WORKERS}, not {shown(workers)}.")


def _first_valid(setup: SweepSetup, cases: Cases) -> Job:
    """Raises if no case is valid, as with a misspelt name. A bad value spoils only its cases."""
    faults = []
    count = min(len(cases), _MOST_TRIED)
    for index in dict.fromkeys(n * (len(cases) - 1) // max(count - 1, 1) for n in range(count)):
        try:
            job = setup.job(cases[index])
            if setup.wanted:
                choose_reference(job, setup.wanted)
            return job
        except InputError as error:
            faults.append(error)
    raise faults[0]


def _wanted(reference: ReferenceSpec | None) -> Wanted:
    """With the absolute path of a measured table, which a cluster sends along."""
    wanted = parse_reference(reference)
    if (source := wanted.source) and source not in MEANINGS and Path(source).is_file():
        return Wanted(Path(source).resolve(), wanted.keys)
    return wanted


class _Tracker:
    """Which cases have ended, and the offset of each one's entry in the journal."""

    def __init__(
        self,
        setup: SweepSetup,
        cases: Cases,
        journal: Journal,
        progress: Callable[[float], None] | None,
    ) -> None:
        self._setup, self._cases, self._journal, self._progress = setup, cases, journal, progress
        self._offsets = array("q", [-1]) * len(cases)
        self._ended = self._reused = 0

    def _note(self, index: int, offset: int) -> None:
        self._offsets[index] = offset
        self._ended += 1
        if self._progress:
            self._progress(self._ended / len(self._cases))

    def pending(self) -> Iterator[tuple[int, Values]]:
        """The cases to run. One is kept from before only if its whole system is still the same."""
        for index in range(len(self._cases)):
            values = self._cases[index]
            if earlier := self._journal.earlier(values):
                with contextlib.suppress(InputError):
                    if self._setup.key(self._setup.job(values)) == earlier[1]:
                        self._reused += 1
                        self._note(index, earlier[0])
                        continue
            yield index, values

    def _table(self) -> Sweep:
        ended = [index for index, offset in enumerate(self._offsets) if offset >= 0]
        cells = (self._journal.entry(self._offsets[index])["cells"] for index in ended)
        rows = ((index, self._cases[index], own) for index, own in zip(ended, cells, strict=True))
        return Sweep(self._setup.scenario.name, self._cases.names, rows, self._journal.units)

    def complete(
        self, records: Iterator[tuple[int, Record]], summary: Mapping[str, Any], has_folder: bool
    ) -> Sweep:
        """Journal each record as it comes, and then write the table."""
        journal = self._journal
        began, path = time.monotonic(), journal.folder / TABLE
        try:
            with contextlib.closing(records):  # type: ignore[type-var]
                for index, record in records:
                    self._note(index, journal.add(self._cases[index], record))
        except BaseException as error:
            status = "interrupted" if isinstance(error, KeyboardInterrupt) else "failed"
            # On a full disk this fails too, and the summary goes on saying "running".
            with contextlib.suppress(SimulationError):
                journal.describe({**summary, "status": status, "message": str(error)})
                write_csv(self._table(), partial(path))
            raise
        table = self._table()
        met = table["tolerance_met"].tolist() if "tolerance_met" in table else []
        table.summary = {
            **summary,
            "status": "done",
            "counts": {"passed": int(table["passed"].sum()), **Counter(table["status"])},
            "tolerance_missed": met.count(False),
            "reused": self._reused,
            "seconds": time.monotonic() - began,
            "units": table.units,
        }
        if has_folder:
            write_csv(table, partial(path))
            with writing(path):
                partial(path).replace(path)
            journal.describe(table.summary)
            table.report(journal.folder / PAGE)
        return table


def sweep(
    scenario: Source,
    vary: Mapping[str, Any] | None = None,
    *,
    cases: Any = None,
    sample: Mapping[str, str] | None = None,
    samples: int | None = None,
    sampling: Sampling = "latin-hypercube",
    seed: int = 0,
    from_state: str | os.PathLike[str] | None = None,
    compare: bool = False,
    reference: ReferenceSpec | None = None,
    out: str | os.PathLike[str] | None = None,
    resume: bool = True,
    workers: int | None = None,
    scheduler: str | None = None,
    timeout: float | None = None,
    progress: Callable[[float], None] | None = None,
    **options: Unpack[SweepOptions],
) -> Sweep:
    """Run every combination of a row of `cases`, one of the `samples`, and the values in `vary`.

    Names are as for `set`. `vary` gives each a list or "FIRST:LAST:COUNT"; `sample` a distribution
    such as "uniform(1, 2)"; `cases` is a file, a DataFrame or a list of dicts. A case that fails
    becomes a row that says so. With `out`, cases that are already done there are not run again.
    `scheduler` is the address of a Dask cluster; `timeout` is in seconds for each case.
    With `from_state`, every case goes on from that saved state, and its values apply from then on.
    """
    check_workers(workers, scheduler)
    design = Cases(vary or {}, cases, sample or {}, samples, sampling, seed)
    scenario = configured(scenario, options)
    for name in design.names:
        if name in scenario.changes:
            raise InputError(f"{name} is both set and varied. Remove one of the two.")
    wanted = _wanted(reference) if compare or reference is not None else None
    how: Options = {"backend": options.get("backend"), "engine": options.get("engine")}
    state = None if from_state is None else Path(from_state).absolute()
    setup = SweepSetup(scenario, how, timeout, wanted, state)
    with interrupting_on_sigterm(), reusing(), contextlib.ExitStack() as stack:
        first = _first_valid(setup, design)
        folder = out or stack.enter_context(tempfile.TemporaryDirectory(prefix="cobond-"))
        journal = stack.enter_context(contextlib.closing(Journal(Path(folder))))
        tracker = _Tracker(setup, design, journal, progress)
        if scheduler is None:
            records = run_locally(setup, tracker.pending(), workers or usable_cores())
        else:
            from cobond.analysis.sweep.cluster import connected, run_on_cluster

            client = stack.enter_context(connected(scheduler))
            records = run_on_cluster(setup, tracker.pending(), client)
        summary = {
            "name": scenario.name,
            "scenario": str(scenario.path) if scenario.path else None,
            "changes": scenario.changes,
            "from_state": state and str(state),
            "cases": len(design),
            "varied": list(design.names),
            "sampling": {"method": sampling, "seed": seed, "of": dict(sample)} if sample else None,
            "checks": {f"check{n}": check.claim for n, check in enumerate(first.checks, 1)},
            "checked_signals": {f"check{n}": c.signal for n, c in enumerate(first.checks, 1)},
            "warnings": list(first.system.warnings),
        }
        journal.begin(summary, resume)
        return tracker.complete(records, summary, has_folder=bool(out))
