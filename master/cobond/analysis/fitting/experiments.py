"""A file of measurements, and the scenario that repeats its experiment."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from cobond.analysis.reference.kinds import ReferenceSpec, parse_reference
from cobond.analysis.reference.measured import Measurements, read_measurements
from cobond.errors import InputError
from cobond.messages import at, listed
from cobond.results.rows import Array
from cobond.scenario.build import Options, build_system
from cobond.scenario.definition import Scenario, normalised
from cobond.scenario.names import Names
from cobond.scenario.tables.header import matching
from cobond.scenario.text import locate, working_folder
from cobond.scenario.units import seconds
from cobond.system import Column, System
from cobond.system.sources import Table

DEFAULT_TOLERANCE = 1e-5
_FEWEST_ROWS, _MOST_ROWS = 2000, 200_000
"""Of a run whose rows are interpolated to uneven times."""
_LATEST_START = 100
"""Of the data, in their own spans. Later ones are surely counted from something else."""


@dataclass(frozen=True, eq=False)
class Series:
    """One measured signal."""

    column: Column
    times: Array
    values: Array
    is_held: bool

    def simulated(self, times: Array, values: Array) -> Array:
        """A run's signal at the measured times."""
        slack = 1e-6 * (times[1] - times[0])
        rows = np.maximum(times.searchsorted(self.times + slack, side="right") - 1, 0)
        if self.is_held or (abs(times[rows] - self.times) <= slack).all():
            return np.array(values[rows])
        from scipy.interpolate import CubicSpline

        return np.asarray(CubicSpline(times, values)(self.times))


@dataclass(frozen=True, eq=False)
class Experiment:
    name: str
    scenario: Scenario
    """It records just the measured signals, up to the last of their times."""
    system: System
    series: tuple[Series, ...]
    notes: tuple[str, ...]
    warnings: tuple[str, ...]


def _interval(times: Array, start: float) -> float:
    """Between rows: such that every time is a row, or else fine enough to interpolate."""
    offsets = np.unique(times) - start
    span, gaps = offsets[-1], np.diff(offsets, prepend=0.0)
    gaps = gaps[gaps > 1e-9 * span]
    if (count := round(span / gaps.min())) <= max(_MOST_ROWS, len(times)):
        places = offsets * count / span
        if (abs(places - places.round()) < 1e-6).all():
            return float(span / count)
    return float(span / int(np.clip(4 * span / np.quantile(gaps, 0.05), _FEWEST_ROWS, _MOST_ROWS)))


def _inputs(
    scenario: Scenario, read: Measurements, path: Path, keys: Mapping[str, Any], driven: list[str]
) -> dict[str, Any]:
    """The entries under [inputs] that follow this file."""
    of_file = {key: value for key, value in keys.items() if key != "signals"}
    of_signals = normalised({"inputs": keys.get("signals", {})})["inputs"]
    headings = {column.name: heading for column, heading in read.pairs}
    entries = {}
    for name, entry in scenario.document().inputs.items():
        # A table of the scenario's gives way to this experiment's column of the same name.
        found = matching(read.sheet.headings, str(entry.column)) if entry.table else []
        if entry.table and (name in driven or (found and found[0] not in headings.values())):
            kept = {"column", "unit", "interpolation", "gain", "offset"}
            kept = kept if found else {"interpolation"}
            entries[name] = entry.model_dump(include=kept, exclude_none=True)
    for name in driven:
        unit = own.get("unit") if isinstance(own := of_signals.get(name), dict) else None
        entries[name] = {"column": headings[name].text, "unit": unit, **entries.get(name, {})}
    return {f"inputs.{k}": {**x, **of_file, "table": str(path)} for k, x in entries.items()}


def read_experiment(scenario: Scenario, data: ReferenceSpec, how: Options) -> Experiment:
    wanted = parse_reference(data)
    keys, path = dict(wanted.keys), locate(str(wanted.source), working_folder())
    if not isinstance(changes := keys.pop("set", {}), dict):
        raise InputError(f'{path.name}: write set = {{ "motor.u" = 6 }}.')
    scenario = copy.deepcopy(
        scenario.changed(normalised({"at": [{"set": changes}]})["at"][0]["set"])
    )
    scenario.data.pop("checks", None)
    document = scenario.document()
    if document.master.step is None and document.master.tolerance is None:
        scenario = scenario.changed({"master.tolerance": DEFAULT_TOLERANCE})
    own_stop, experiment = document.experiment.stop_time, scenario.data.setdefault("experiment", {})
    for key in ("stop_time", "stop_when", "output_interval"):
        experiment.pop(key, None)
    # Only the data say how long the run is, and reading them needs the system's units.
    everything = [*experiment.get("record", ()), "*"]
    brief = {"experiment.default_duration": 1e-3, "experiment.record": everything}
    system = build_system(scenario.changed(brief), **how)
    read = read_measurements(system, path, keys)
    start, times, notes, warnings = system.settings.start_time, read.times, [], []
    stop = float(times[-1]) if own_stop is None else min(float(times[-1]), seconds(own_stop))
    is_used = (times >= start) & (times <= stop + 1e-9 * (stop - start))
    if is_used.sum() < 2 or times[0] - start > _LATEST_START * (times[-1] - times[0]):
        raise InputError(
            f"{path.name}: its times, {times[0]:.10g} to {times[-1]:.10g} s, do not match the run, "
            f"which starts at {start:.10g} s. Check their unit, or give the data as "
            f'{{ table = "{path.name}", from_first_row = true }}.'
        )
    if not is_used.all():
        warnings.append(
            f"{path.name}: {(~is_used).sum():,} of {len(times):,} rows lie outside the run, from "
            f"{start:g} to {stop:g} s, and are not fitted. Change the stop time to use them."
        )

    names, linked = Names(system.members), {link.target for link in system.links}
    fixed = {d.target for d in system.drives if not isinstance(d.source, Table)}
    series, driven = [], []
    for (column, _), table in zip(read.pairs, read.tables, strict=True):
        if names.one(column.name).variable.causality != "input" or column.signal in linked:
            series.append(Series(column, times[is_used], table.values[is_used], table.held))
        elif column.signal in fixed or column.name in scenario.overrides:
            warnings.append(
                f"{path.name}: its column {column.name} is not used, as the scenario "
                "gives that input a formula, or it is set."
            )
        else:
            driven.append(column.name)
    if not series:
        raise InputError(f"{path.name}: it holds only inputs, and nothing measured to fit them to.")
    inputs = _inputs(scenario, read, path, keys, driven)
    used = [entry["column"] for entry in inputs.values()]
    used_too = [h for column in used for h in matching(read.sheet.headings, str(column))]
    if unused := [heading.name for heading in read.unused if heading not in used_too]:
        warnings.append(f"{path.name}: no signal is named {listed(unused)}, so that is not fitted.")
    scenario = scenario.changed(
        {
            **inputs,
            "experiment.stop_time": float(times[is_used][-1]),
            "experiment.output_interval": _interval(times[is_used], start),
            "experiment.record": [each.column.name for each in series],
        }
    )
    with at(path.name):
        system = build_system(scenario, **how)
    measured = listed(each.column.name for each in series)
    notes = [f"{measured}: measured in {path.name} ({'; '.join(read.sheet.notes)}).", *system.notes]
    return Experiment(path.name, scenario, system, tuple(series), tuple(notes), tuple(warnings))
