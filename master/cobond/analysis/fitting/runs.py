"""Running every experiment for trial values: one by one, on the sweep's runners, or on Dask."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import replace
from typing import Any

import numpy as np

from cobond.analysis.fitting.experiments import DEFAULT_TOLERANCE, Experiment
from cobond.analysis.sweep.case import Record, unfinished, warm_up
from cobond.analysis.sweep.runners import Runners
from cobond.api.running import Job, prepare
from cobond.coupling.stepping.threads import usable_cores
from cobond.errors import Error
from cobond.process.run import Runner
from cobond.results.rows import Array
from cobond.scenario.build import Options
from cobond.system import Refinement

_WORTH_A_RUNNER = 0.1
"""Seconds of stepping. Shorter runs are all done before other processes have started."""
_MOST_COST = 100
"""A trial may take this many times the steps or the time of the first run."""


def _rows(job: Job, runner: Runner) -> Record:
    blocks: list[Array] = []
    try:
        outcome = runner.run(job.system, blocks.append, None, job.timeout)
    except Error as error:
        return unfinished("failed", error)
    if outcome.status == "interrupted":
        raise KeyboardInterrupt
    settings = job.system.settings
    if outcome.status != "done" or outcome.time < settings.stop_time - settings.output_interval / 2:
        return unfinished("failed", outcome.message or f"it ended at t = {outcome.time:g} s.")
    return Record(
        {
            "status": "done",
            "rows": np.concatenate(blocks),
            "attempts": outcome.steps + outcome.rejected_steps,
            "seconds": outcome.seconds,
            "warnings": [*job.system.warnings, *outcome.warnings],
        }
    )


def rows_of(job: Job, _: object = None) -> Record:
    """What a runner does for a fit."""
    warm_up(job, None)
    with closing(Runner(True)) as runner:
        return _rows(job, runner)


class Runs:
    """Each run is one pass, so that no change in the number of passes comes between two trials."""

    def __init__(
        self,
        experiments: Sequence[Experiment],
        how: Options,
        workers: int | None,
        scheduler: str | None,
        timeout: float | None,
        cleanup: ExitStack,
    ) -> None:
        self._experiments, self._how, self._timeout = experiments, how, timeout
        settings = experiments[0].system.settings
        self.tolerance = settings.tolerance or DEFAULT_TOLERANCE
        self.is_fixed = settings.step is not None
        self.count, self.failures = 0, list[str]()
        self.warnings: list[str] = []
        """Of the newest runs that finished."""
        self._workers, self._first_cost = workers, (math.inf, 0.0)
        # Equations neither crash nor hang, and run faster in this process.
        self._is_protected = not all(m.has_equations for m in experiments[0].system.members)
        self._runner = cleanup.enter_context(closing(Runner(self._is_protected)))
        self._threads = cleanup.enter_context(ThreadPoolExecutor(workers or usable_cores()))
        self._runners, self._cluster = cleanup.enter_context(closing(Runners())), None
        if scheduler is not None:
            from cobond.analysis.sweep.cluster import Submitter, connected

            self._cluster = cleanup.enter_context(
                Submitter(cleanup.enter_context(connected(scheduler)), "Start the fit again.")
            )

    def _job(self, experiment: Experiment, values: Mapping[str, Any], finer: float) -> Job:
        attempts, seconds = self._first_cost
        job = prepare(experiment.scenario.changed(values), self._how, True, self._timeout)
        settings = replace(job.system.settings, threads=job.system.settings.threads or 1)
        if settings.step is None:
            tolerance = max(self.tolerance / finer, 1e-12)
            settings = replace(settings, tolerance=tolerance)
        elif finer > 1:
            settings = replace(settings, step=settings.step / 2)
        refinement = Refinement(max_attempts=_MOST_COST * finer * (attempts + 100))
        system = replace(job.system, settings=settings, refinement=refinement)
        may_hang = self._is_protected and attempts < math.inf
        patience = _MOST_COST * finer * (seconds + 0.5) if may_hang else None
        return replace(job, system=system, timeout=self._timeout or patience)

    def _records(self, jobs: Sequence[Job]) -> list[Record]:
        if cluster := self._cluster:
            return list(map(cluster.record, [cluster.submit(job, None, rows_of) for job in jobs]))
        is_worth = self._first_cost[1] > _WORTH_A_RUNNER and usable_cores() > 1
        if len(jobs) > 1 and (is_worth if self._workers is None else self._workers > 1):
            return list(self._threads.map(lambda job: self._runners.call(rows_of, job), jobs))
        return [_rows(job, self._runner) for job in jobs]

    def __call__(
        self, trials: Sequence[Mapping[str, Any]], finer: float = 1.0
    ) -> list[Array | None]:
        """For each trial, the simulated values of all series end to end; None if a run failed."""
        jobs, found = {}, list[Array | None]()
        for number, values in enumerate(trials):
            try:
                jobs[number] = [self._job(each, values, finer) for each in self._experiments]
            except Error as error:  # Such as values that a model's requirements forbid.
                self.count += 1
                self.failures.append(str(error))
        records = self._records([job for own in jobs.values() for job in own])
        self.count += len(records)
        self.failures += [r.cells["message"] for r in records if r.cells["status"] != "done"]
        done = [record.cells for record in records if record.cells["status"] == "done"]
        if done and self._first_cost[0] == math.inf:
            self._first_cost = max(c["attempts"] for c in done), max(c["seconds"] for c in done)
        if done:
            self.warnings = [w for c in done[-len(self._experiments) :] for w in c["warnings"]]
        waiting = iter(records)
        for number in range(len(trials)):
            own = [next(waiting).cells.get("rows") for _ in jobs.get(number, ())]
            found.append(self._simulated(own) if own and all(r is not None for r in own) else None)
        return found

    def _simulated(self, results: Sequence[Any]) -> Array:
        return np.concatenate(
            [
                series.simulated(rows[:, 0], rows[:, place])
                for experiment, rows in zip(self._experiments, results, strict=True)
                for place, series in enumerate(experiment.series, 1)
            ]
        )
