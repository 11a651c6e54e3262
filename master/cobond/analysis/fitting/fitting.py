"""A fit from start to end: read the data, search, check the answer, and say what it is worth."""

from __future__ import annotations

import itertools
import math
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Unpack

import numpy as np
from scipy.special import stdtrit

from cobond.analysis.fitting.differences import Model
from cobond.analysis.fitting.experiments import Experiment, read_experiment
from cobond.analysis.fitting.result import Curve, Estimate, Fit, fitted_keys, write_files
from cobond.analysis.fitting.runs import Runs
from cobond.analysis.fitting.search import LOSS_SCALES, Loss, Search
from cobond.analysis.fitting.uncertainty import Directions, covariance, directions, plain_words
from cobond.analysis.fitting.unknowns import unknowns_of
from cobond.analysis.reference.kinds import ReferenceSpec
from cobond.analysis.sweep.sweeping import SweepOptions, check_workers
from cobond.errors import InputError, SimulationError
from cobond.messages import at, shown, suggest
from cobond.results.folder import check_writable
from cobond.results.rows import Array
from cobond.scenario.build import Options, Source, configured
from cobond.scenario.definition import Scenario, plain
from cobond.scenario.names import Names
from cobond.scenario.reuse import reusing
from cobond.scenario.units import magnitude

_FINER = 30
"""The factor on the tolerance of the run that checks the answer."""
_HIGH_CORRELATION = 0.995


def _noise(given: Mapping[str, Any], experiments: Sequence[Experiment]) -> dict[str, float]:
    known = {each.column.name for experiment in experiments for each in experiment.series}
    found, names = {}, Names(experiments[0].system.members)
    for name, value in plain(given).items():
        with at(f"noise {name}"):
            if name not in known:
                raise InputError(f"the data hold no such signal. {suggest(name, known)}")
            found[name] = magnitude(value, names.one(name).variable.unit, difference=True)
            if found[name] <= 0:
                raise InputError("a standard deviation must be above 0.")
    return found


def fit(
    scenario: Source,
    data: ReferenceSpec | Sequence[ReferenceSpec],
    free: str | Sequence[str] | Mapping[str, Any],
    *,
    noise: Mapping[str, Any] | None = None,
    loss: Loss = "linear",
    out: str | os.PathLike[str] | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    timeout: float | None = None,
    progress: Callable[[float], None] | None = None,
    **options: Unpack[SweepOptions],
) -> Fit:
    """Find the values of `free` for which the scenario best follows the measured `data`.

    `data` is what `compare` takes as a reference, or a list with one for each experiment. `free`
    lists names as for `set`, or maps them to bounds: (low, high) or None. `noise` has standard
    deviations by signal; the others are estimated. The remaining options are those of `sweep`.
    """
    if loss not in LOSS_SCALES:
        raise InputError(f"there is no loss {shown(loss)}. Choose {', '.join(LOSS_SCALES)}.")
    check_workers(workers, scheduler)
    if out is not None:
        check_writable(Path(out))
    files: list[Any] = list(data) if isinstance(data, list | tuple) else [data]
    if not files:
        raise InputError("there are no data. Name a file, as in --data bench.csv.")
    scenario = configured(scenario, options)
    how: Options = {"backend": options.get("backend"), "engine": options.get("engine")}
    with reusing(), ExitStack() as cleanup:
        experiments = [read_experiment(scenario, each, how) for each in files]
        unknowns = unknowns_of(scenario, experiments[0].system, free)
        for experiment, unknown in itertools.product(experiments, unknowns):
            name, changes = unknown.name, experiment.scenario.changes
            if changes.get(name) != scenario.changes.get(name):
                raise InputError(f"{experiment.name}: {name} is both set and free. Choose one.")
        series = [each for experiment in experiments for each in experiment.series]
        signals = list(dict.fromkeys(each.column.name for each in series))
        kinds = np.concatenate([[signals.index(s.column.name)] * len(s.times) for s in series])
        measured = np.concatenate([each.values for each in series])
        if len(measured) <= len(unknowns):
            raise InputError(f"{len(measured)} values cannot fix {len(unknowns)} parameters.")
        own = [measured[kinds == n] for n in range(len(signals))]
        ranges = np.array([np.ptp(each) or abs(each).max() or 1.0 for each in own])
        given = _noise(noise or {}, experiments)
        runs = Runs(experiments, how, workers, scheduler, timeout, cleanup)
        model, steps = Model(runs, unknowns, ranges[kinds]), itertools.count(1)

        def on_step() -> None:
            if progress:
                progress(1 - 0.85 ** next(steps))

        search = Search(model, measured, signals, kinds, ranges, given, loss, on_step)
        if (initial := model.at(search.x)[0]) is None:
            raise SimulationError(f"the fit cannot begin from these values: {runs.failures[0]}")
        found = _concluded(scenario, experiments, search, initial)
    if out is not None:
        keys = fitted_keys(scenario, found.scenario, experiments[0].system, Path(out))
        write_files(found, keys, Path(out))
    if progress:
        progress(1.0)
    return found


def _refined(search: Search) -> tuple[bool, Directions, Array, Array, list[str]]:
    """Search, and tighten the runs for as long as their error moves the answer.

    Returns whether it converged, the directions, the point, its simulated values, and warnings.
    """
    model, runs, warnings = search.model, search.model.runs, []
    for tries_left in (2, 1, 0):
        has_converged, found = search.run(), directions(search)
        coarse, (finer,) = model.known(search.x), runs([model.settings(search.x)], _FINER)
        margin = 1e-6 * np.maximum(abs(search.x), 1)
        is_inside = (search.x - model.low > margin) & (model.high - search.x > margin)
        moves = found.seen if is_inside.all() else np.eye(len(search.x))[:, is_inside]
        slopes = found.slopes @ moves
        fine = coarse if finer is None else finer
        if finer is None:
            runs.failures.pop()
            warnings.append("No finer run could be made, to check the numerical error of the fit.")
        step, length = search.step_left(slopes, fine)
        shift = step - search.step_left(slopes, coarse)[0]
        error = np.linalg.norm(slopes @ shift / search.noise[search.kinds])
        if error < 1 or abs(moves @ shift).max() < 1e-4:
            break
        if runs.is_fixed or not tries_left or not model.tighten(search.x, _FINER):
            remedy = "a shorter step" if runs.is_fixed else "a tighter tolerance"
            warnings.append(
                f"The error of the runs moves the fit by about {error:.2g} standard errors, which "
                f"these do not include. Give {remedy}."
            )
            break
    # The last step is short enough to take without a run, and removes most of that error.
    x = search.x + moves @ step
    is_short = length < 2 or abs(moves @ step).max() < 1e-3
    if is_short and (model.low <= x).all() and (x <= model.high).all():
        return True, found, x, fine + slopes @ step, warnings
    return (
        has_converged and search.step_left(slopes, coarse)[1] < 2,
        found,
        search.x,
        coarse,
        warnings,
    )


def _concluded(
    scenario: Scenario, experiments: Sequence[Experiment], search: Search, initial: Array
) -> Fit:
    has_converged, found, x, simulated, doubts = _refined(search)
    model, runs = search.model, search.model.runs
    search.reweigh(simulated)
    errors, failures = covariance(search, found, simulated), [*runs.failures]
    warnings = list(plain_words(search, found, errors))
    undetermined = [n for group, _ in found.groups for n in group]
    spreads = np.sqrt(np.diag(errors))
    spreads[undetermined] = math.inf
    with np.errstate(all="ignore"):
        matrix = np.where(np.isinf(spreads + spreads[:, None]), np.nan, errors)
        matrix = np.clip(matrix / spreads / spreads[:, None], -1, 1)
    reach = float(stdtrit(len(simulated) - len(x), 0.975))
    parameters = {}
    for unknown, place, spread in zip(model.unknowns, x.tolist(), spreads.tolist(), strict=True):
        value, error = unknown.value(place), spread * unknown.slope(place)
        ends = max(value - reach * error, unknown.low), min(value + reach * error, unknown.high)
        parameters[unknown.name] = Estimate(value, error, ends, unknown.unit, unknown.start)
        if min(value - unknown.low, unknown.high - value) < 1e-2 * error < math.inf:
            warnings.append(
                f"{unknown.name} has ended on its bound, {value:.6g}, so the standard errors are "
                "only a guide. Widen the bound, or fix it there."
            )
        elif abs(unknown.start) and max(abs(value), abs(unknown.start)) < error < math.inf:
            warnings.append(
                f"The data hardly determine {unknown.name}: its error exceeds its size."
            )
    names = list(parameters)
    for a, b in np.argwhere(np.triu(abs(matrix) > _HIGH_CORRELATION, 1)):
        warnings.append(
            f"The data can hardly tell {names[a]} and {names[b]} apart: their correlation is "
            f"{matrix[a, b]:.4f}."
        )
    if not has_converged:
        warnings.insert(0, "The search has not converged. Start nearer, or give bounds.")
    curves, first = [], 0
    for experiment in experiments:
        for series in experiment.series:
            own = slice(first, first := first + len(series.times))
            column, noise = series.column, float(search.noise[search.kinds[own.start]])
            values = (series.times, series.values, simulated[own], initial[own])
            curves.append(Curve(experiment.name, column.name, column.unit, noise, *values))
    warnings += [*doubts, *_misfits(curves, search.loss)]
    if failures:
        warnings.append(
            f"{len(failures)} of {runs.count} runs failed, and were passed over. The first: "
            f"{failures[0]}"
        )
    warnings += [*(w for experiment in experiments for w in experiment.warnings), *runs.warnings]
    return Fit(
        name=scenario.name,
        parameters=parameters,
        correlations={
            name: dict(zip(names, row, strict=True))
            for name, row in zip(names, matrix.tolist(), strict=True)
        },
        indistinguishable=tuple(tuple(names[n] for n in group) for group, _ in found.groups),
        converged=has_converged,
        scenario=scenario.changed(model.settings(x)),
        curves=tuple(curves),
        loss=search.loss,
        runs=runs.count,
        failed_runs=len(failures),
        warnings=tuple(dict.fromkeys(warnings)),
        notes=tuple(dict.fromkeys(note for experiment in experiments for note in experiment.notes)),
    )


def _misfits(curves: Sequence[Curve], loss: str) -> Iterator[str]:
    """The standard errors hold only if the residuals are independent noise."""
    for curve in curves:
        misses, place = curve.measured - curve.fitted, f"{curve.signal} in {curve.experiment}"
        if curve.rms < 1e-4 * np.ptp(curve.measured) or not misses.any():
            continue
        excess = 1.25 + 4 / math.sqrt(len(misses))  # More than chance gives so few values.
        # By signs, which outliers leave alone. For normal noise the sine gives the correlation.
        agreement = float(np.mean(np.sign(misses[1:]) * np.sign(misses[:-1])))
        if agreement > max(0.25, 3.5 / math.sqrt(len(misses))):
            yield (
                f"The residuals of {place} are not independent noise: each is correlated with the "
                f"next by {math.sin(math.pi / 2 * agreement):.2f}, so the standard errors are too "
                "small. The model may lack something, or the search may need another start."
            )
        elif loss == "linear" and curve.rms > excess * 1.4826 * np.median(abs(misses)) > 0:
            yield f"{place} has outliers, or noise that varies. Try the loss huber."
        elif loss == "linear" and curve.rms > excess * curve.noise:
            yield f"{place} scatters by {curve.rms:.3g}, but is weighted for {curve.noise:.3g}."
