"""Everything that a chart could show: the recorded signals, and the driven inputs."""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass

import numpy as np

from cobond.analysis.verification.comparison import Comparison
from cobond.importer.description import Unit
from cobond.results.envelope import row_extremes
from cobond.results.error import Deviation
from cobond.results.result import Result
from cobond.results.rows import Array, blocks, release
from cobond.scenario.names import elements
from cobond.system import Signal, System
from cobond.system.sources import Formula, Table

_MOST_DRIVES = 100
"""Each is evaluated in Python, at thousands of times."""
_SAMPLES = 64
_ROUNDING = 2.0**-32
"""Signals are the same if they differ by this share of their magnitude at most."""


@dataclass(eq=False)
class Series:
    name: str
    signal: Signal
    description: str
    unit: Unit | None
    is_difference: bool
    is_state: bool
    column: int | None
    """Its place in the rows. None for a driven input that is not recorded."""
    source: Formula | Table | None = None
    final: float = math.nan
    least: float = math.nan
    greatest: float = math.nan
    estimate: float | None = None
    deviation: Deviation | None = None
    original: Series | None = None
    """An earlier one that it only repeats, times `sign`."""
    sign: float = 1.0

    @property
    def unit_name(self) -> str:
        return "" if self.unit is None or self.unit.name == "1" else self.unit.name

    @property
    def root(self) -> Series:
        return self.original or self

    @property
    def error(self) -> float:
        return self.deviation.error if self.deviation else self.estimate or 0.0


def _series(system: System, replaced: frozenset[Signal]) -> list[Series]:
    members = {member.name: member for member in system.members}

    def make(name: str, signal: Signal, text: str, column: int | None) -> Series:
        variable = members[signal.member].fmu.variables[signal.variable]
        unit = variable.unit or system.outline.inferred_units.get(name)
        return Series(name, signal, text, unit, variable.difference, variable.is_state, column)

    found = [make(c.name, c.signal, c.description, k) for k, c in enumerate(system.columns, 1)]
    recorded, driven = {series.signal: series for series in found}, list[Series]()
    firsts: dict[object, Series] = {}
    for signal, source in system.drives:
        if signal in replaced:
            continue
        if signal in recorded:
            recorded[signal].source = source
        elif len(firsts) < _MOST_DRIVES:
            member = members[signal.member]
            variable = member.fmu.variables[signal.variable]
            name = next(itertools.islice(elements(member, variable), signal.element, None)).name
            driven.append(series := make(name, signal, variable.description, None))
            series.source = source
            if (first := firsts.setdefault((source, series.unit_name), series)) is not series:
                series.original = first
    return driven + found


def sampled(source: Formula | Table, times: Array) -> Array:
    return np.array([source(time) for time in times.tolist()])


def _measure(series: Series, result: Result, low: Array, high: Array) -> None:
    outcome = result.outcome
    if series.column is not None:
        series.final = float(result.rows[-1, series.column])
        of_rows = float(low[series.column - 1]), float(high[series.column - 1])
        series.least, series.greatest = outcome.extremes.get(series.name, of_rows)
        return
    if first := series.original:
        series.final, series.least, series.greatest = first.final, first.least, first.greatest
        return
    assert series.source is not None
    values = sampled(series.source, result.time[:: len(result.rows) // 1000 + 1]).tolist()
    series.final = series.source(float(result.time[-1]))
    if outcome.envelope:
        place = outcome.envelope.places[series.signal]
        values += [outcome.envelope.low[:, place].min(), outcome.envelope.high[:, place].max()]
    series.least, series.greatest = min(series.final, *values), max(series.final, *values)


def _is_alike(one: Series, other: Series, sign: float) -> bool:
    """In all but their rows: in what lies between those, and in their references."""
    ends = sorted((sign * other.least, sign * other.greatest))
    gap = max(abs(one.least - ends[0]), abs(one.greatest - ends[1]))
    if gap > 0.01 * (one.greatest - one.least) + _ROUNDING * abs(one.greatest):
        return False
    if one.deviation and other.deviation:
        return math.isclose(one.deviation.error, other.deviation.error, rel_tol=0.01, abs_tol=1e-9)
    return one.deviation is other.deviation


def _find_repeats(recorded: list[Series], rows: Array) -> None:
    """A few rows suggest which signals are equal or opposite, and all rows then confirm it."""
    samples = rows[np.linspace(0, len(rows) - 1, _SAMPLES, dtype=int)].T[1:]
    sizes = np.array([max(-series.least, series.greatest) for series in recorded])
    with np.errstate(all="ignore"):
        units = np.exp2(np.ceil(np.log2(np.abs(samples).max(axis=1)) + 0.3)) * _ROUNDING
        digits = np.nan_to_num(np.round(samples / units[:, None]))
    signs = np.where(digits[range(len(digits)), np.abs(digits).argmax(axis=1)] < 0, -1.0, 1.0)
    firsts: dict[object, int] = {}
    pairs = []
    for k, series in enumerate(recorded):
        key = series.unit_name, float(units[k]), (signs[k] * digits[k] + 0.0).tobytes()
        first = firsts.setdefault(key, k)
        if first != k and _is_alike(series, recorded[first], signs[k] * signs[first]):
            pairs.append((k, first))
    later, earlier = np.array(pairs, int).reshape(-1, 2).T
    factors, is_same = signs[later] * signs[earlier], np.ones(len(pairs), bool)
    for block in blocks(rows, 2**20) if pairs else ():
        gaps = np.abs(block[:, 1 + later] - factors * block[:, 1 + earlier]).max(axis=0)
        is_same &= gaps <= _ROUNDING * sizes[later]
        release(rows)
    for k, first, factor in zip(later[is_same], earlier[is_same], factors[is_same], strict=True):
        recorded[k].original, recorded[k].sign = recorded[first], float(factor)


def all_series(result: Result, comparison: Comparison | None) -> list[Series]:
    if not len(result.rows):
        return []
    found = _series(result.system, result.outcome.replaced_drives)
    estimates = result.error_estimates
    low, high = row_extremes(result.time[[0, -1]], result.rows)
    for series in found:
        _measure(series, result, low[0], high[0])
        series.estimate = estimates.get(series.name)
        series.deviation = comparison.deviations.get(series.name) if comparison else None
    if result.columns:
        _find_repeats([series for series in found if series.column], result.rows)
    return found
