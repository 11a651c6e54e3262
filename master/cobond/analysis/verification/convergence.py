"""Error against step size, tolerance and cost, scheme by scheme."""

from __future__ import annotations

import dataclasses
import itertools
import math
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Unpack

from cobond.analysis.reference.kinds import ReferenceSpec, choose_reference, parse_reference, rerun
from cobond.analysis.reference.trust import Reference
from cobond.api.running import Job, prepare
from cobond.errors import InputError, SimulationError
from cobond.results import summary
from cobond.results.folder import Folder, write_whole
from cobond.results.rows import csv_cell
from cobond.scenario.build import Options, Source, configured
from cobond.scenario.settings import make_settings
from cobond.system import Settings

SCHEMES = ("jacobi", "gauss-seidel", "implicit")
DEGREES = (0, 1, 2)
TOLERANCES = (1e-3, 1e-4, 1e-5, 1e-6, 1e-7)
_STEP_SIZES = 5
_IMPLICIT_STEP_SIZES = 3
"""Fewer for the implicit scheme, which iterates each step in Python and so is slow."""
_PILOT_TOLERANCE = 1e-4
"""Of the first run, whose mean step is where the fixed steps start."""
_NOISE_FLOOR = 1e-10
"""Below this, the solvers inside the FMUs and the reference make the error, not the coupling."""


@dataclass(frozen=True)
class Point:
    """One run of a study."""

    scheme: str
    degree: int | None
    step: float | None
    tolerance: float | None
    error: float
    """Infinite for a run that failed."""
    steps: int
    do_steps: int
    seconds: float
    order: float | None = None
    """Observed between this step and the next larger one."""
    message: str = ""


@dataclass(frozen=True)
class Study:
    name: str
    reference: str
    points: tuple[Point, ...]
    warnings: tuple[str, ...] = ()
    """About the reference, such as why it took the place of a better kind."""

    @property
    def orders(self) -> dict[tuple[str, int | None], float]:
        """By scheme and degree, the order observed at the smallest steps that show one."""
        return {(p.scheme, p.degree): p.order for p in self.points if p.order is not None}

    def plot(self) -> Any:
        """A Plotly figure of the error against step, tolerance and cost."""
        from cobond.report.study import study_figure

        return study_figure(self)

    def report(self, path: str | os.PathLike[str]) -> Path:
        """Write the study's page, as one HTML file."""
        from cobond.report.study import render_study

        write_whole(Path(path), render_study(self))
        return Path(path)


def _csv(points: Sequence[Point]) -> bytes:
    rows = [[field.name for field in dataclasses.fields(Point)]]
    for values in map(dataclasses.astuple, points):
        cells = ("" if v is None else csv_cell(v) if isinstance(v, str) else v for v in values)
        rows.append(list(map(str, cells)))
    return "".join(",".join(row) + "\n" for row in rows).encode()


def _settings_with(job: Job, **master: Any) -> Settings:
    """The job's settings with these changed, and checked as a scenario's would be."""
    document = configured(job.scenario, master).document()
    return make_settings(document, job.system.members, job.system.settings.engine)


def _step_sizes(settings: Settings, pilot_steps: int) -> list[float]:
    """Each is half the last, from about the pilot's mean step. All divide the output interval."""
    mean = (settings.stop_time - settings.start_time) / max(pilot_steps, 1)
    power = min(0, math.floor(math.log2(mean / settings.output_interval)))
    return [settings.output_interval * 2.0 ** (power - k) for k in range(_STEP_SIZES)]


def _with_orders(points: list[Point]) -> list[Point]:
    found = points[:1]
    for coarse, fine in itertools.pairwise(points):
        order = None
        is_series = (coarse.scheme, coarse.degree) == (fine.scheme, fine.degree)
        errors = (coarse.error, fine.error)
        if is_series and coarse.step and fine.step and all(_NOISE_FLOOR < e < 1 for e in errors):
            order = math.log(coarse.error / fine.error) / math.log(coarse.step / fine.step)
        found.append(dataclasses.replace(fine, order=order))
    return found


def _point(job: Job, settings: Settings, reference: Reference) -> Point:
    # The reference measures the error, so passes are made only if they are asked for by name.
    global_error = job.system.global_error if settings.tolerance else None
    run = rerun(job, dataclasses.replace(job.system, settings=settings, global_error=global_error))
    outcome, error = run.outcome, math.inf
    if run.status == "done" and len(run.time) == len(reference.signals.time):
        error = max(found.error for found in reference.deviations(run).values())
    choices = (settings.scheme, settings.degree, settings.step, settings.tolerance)
    cost = (outcome.steps, outcome.do_steps, outcome.seconds)
    return Point(*choices, error, *cost, message=outcome.message)


def study(
    scenario: Source,
    *,
    schemes: Sequence[str] = SCHEMES,
    degrees: Sequence[int] = DEGREES,
    steps: Sequence[float | str] | None = None,
    tolerances: Sequence[float] = TOLERANCES,
    reference: ReferenceSpec | None = None,
    out: str | os.PathLike[str] | None = None,
    protected: bool = False,
    timeout: float | None = None,
    progress: Callable[[float], None] | None = None,
    **options: Unpack[Options],
) -> Study:
    """Run each scheme at fixed steps for each degree, and at each tolerance.

    `steps` defaults to a few halvings from about the step that the system asks for. Each run is
    one pass, unless `global_error` asks for more at the tolerances. With `out`, that folder gets
    `study.csv` and `study.html`.
    """
    job = prepare(scenario, options, protected, timeout)
    folder = None if out is None else Folder(out, ["study.csv", "study.html"])
    adaptive = [_settings_with(job, scheme=s, tolerance=t) for s in schemes for t in tolerances]
    pilot_settings = _settings_with(job, tolerance=_PILOT_TOLERANCE, scheme="auto", degree="auto")
    # A refined reference has to be finer than the best run of the study.
    tight = dataclasses.replace(pilot_settings, tolerance=1e-8)
    tight_job = dataclasses.replace(job, system=dataclasses.replace(job.system, settings=tight))
    solve = choose_reference(tight_job, parse_reference(reference))
    pilot = rerun(job, dataclasses.replace(job.system, settings=pilot_settings, global_error=None))
    if pilot.status != "done":
        raise SimulationError(pilot.outcome.message)
    step_sizes = _step_sizes(pilot_settings, pilot.steps)
    runs = []
    for scheme, degree in itertools.product(schemes, degrees):
        usual = step_sizes[:_IMPLICIT_STEP_SIZES] if scheme == "implicit" else step_sizes
        chosen = usual if steps is None else steps
        series = {_settings_with(job, scheme=scheme, degree=degree, step=step) for step in chosen}
        runs += sorted(series, key=lambda settings: -(settings.step or 0))
    runs += adaptive
    if not runs:
        raise InputError("there is nothing to study. Give a scheme, and steps or tolerances.")
    solved = solve(pilot)
    points = []
    for settings in runs:
        points.append(_point(job, settings, solved))
        if progress:
            progress(len(points) / len(runs))
    found = Study(job.system.name, solved.kind, tuple(_with_orders(points)), solved.warnings)
    if folder is not None:
        _save(found, folder, summary.before_run(job.scenario, job.system))
    return found


def _save(found: Study, folder: Folder, about: dict[str, Any]) -> None:
    try:
        folder.begin(about)
        with folder.adding("study.csv", about) as path:
            path.write_bytes(_csv(found.points))
        with folder.adding("study.html", about) as path:
            found.report(path)
        orders = [{"scheme": s, "degree": d, "order": o} for (s, d), o in found.orders.items()]
        about["warnings"] += found.warnings
        folder.describe({**about, "status": "done", "reference": found.reference, "orders": orders})
    finally:
        folder.close()
