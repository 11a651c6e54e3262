"""Comparing a result with its baseline, the result that was accepted earlier."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

import numpy as np

from cobond.importer.description import Unit, Variable
from cobond.messages import at, listed
from cobond.results.checks import CheckResult
from cobond.results.error import deviation, first_excess, scale_of
from cobond.results.jumps import UNKNOWN, EventTimes
from cobond.results.result import Signals
from cobond.results.rows import Array
from cobond.scenario import schema
from cobond.scenario.tables.header import Heading, clean, folded
from cobond.scenario.tables.sheet import Sheet
from cobond.system import Column


def _envelope(times: Array, values: Array, at: Array, shift: float) -> tuple[Array, Array]:
    """The least and greatest of a curve within `shift` of each time in `at`."""
    before, after = np.interp(at - shift, times, values), np.interp(at + shift, times, values)
    low, high = np.minimum(before, after), np.maximum(before, after)
    first, last = times.searchsorted(at - shift), times.searchsorted(at + shift, side="right")
    has_rows = last > first
    spans, padded = np.column_stack([first, last]).ravel(), np.append(values, values[-1])
    low = np.where(has_rows, np.minimum(low, np.minimum.reduceat(padded, spans)[::2]), low)
    high = np.where(has_rows, np.maximum(high, np.maximum.reduceat(padded, spans)[::2]), high)
    return low, high


def _nearest(times: Array, values: Array, at: Array, others: Array, shift: float) -> Array:
    """For each of `others`, the nearest value that the curve has within `shift` of its time."""
    return np.clip(others, *_envelope(times, values, at, shift))


def _paired(sheet: Sheet, result: Signals) -> dict[Heading, Column]:
    """The baseline's columns that the run has too, in any letter case if that is unambiguous."""
    exact = {clean(column.name): column for column in result.columns}
    pairs = {}
    for heading in sheet.headings:
        if heading.text in exact:  # The name may end in what looks like a unit.
            pairs[heading] = exact[heading.text]
        else:
            alike = [c for name, c in exact.items() if folded(name) == folded(heading.name)]
            pairs |= {heading: alike[0]} if len(alike) == 1 else {}
    return pairs


def _stored(sheet: Sheet, heading: Heading, column: Column) -> Array:
    """Converted if someone has given the heading a unit."""
    if heading.text == clean(column.name):
        heading = replace(heading, name=heading.text, unit=None)
    unit = Unit(column.unit, None) if column.unit else None
    variable = Variable(heading.name, 0, "Float64", "output", "continuous", False, None, unit)
    return sheet.values(heading, variable)


def against_baseline(
    result: Signals, path: Path, tolerance: float, shift: float, events: EventTimes = UNKNOWN
) -> CheckResult:
    """`tolerance` bounds the error. A curve may also be early or late by `shift` seconds."""
    claim = f"matches {path.name} to {tolerance:g}"
    with at(path.name):
        sheet = Sheet(path, schema.Input(), is_result=True)
        columns = _paired(sheet, result)
        # Someone may have added a column of remarks.
        if missing := [
            h.text for h in sheet.headings if h not in columns and sheet.holds_numbers(h)
        ]:
            return CheckResult(missing[0], claim, False, f"the run lacks {listed(missing)}")
        sheet.load(list(columns))
        times = sheet.times(float(result.time[0]))
        baseline = {c.name: _stored(sheet, h, c) for h, c in columns.items()}
    slack = shift + 1e-9 * (times[-1] - times[0])
    if not np.allclose(result.time[[0, -1]], times[[0, -1]], rtol=0, atol=slack):
        spans = (f"{span[0]:g} to {span[-1]:g} s" for span in (result.time, times))
        finding = "the run covers {}, but the baseline {}".format(*spans)
        return CheckResult("time", claim, False, finding, float(min(result.time[-1], times[-1])))
    worst, worst_error, first_time, first_name = "", 0.0, np.inf, ""
    for name, stored in baseline.items():
        scale = scale_of(stored) if np.isfinite(stored).all() else 1.0
        values = result[name]
        tests = [(result.time, values, _nearest(times, stored, result.time, values, shift))]
        if shift:
            # Both ways, or a short pulse that has vanished would stay inside the tube.
            tests.append((times, _nearest(result.time, values, times, stored, shift), stored))
        for curves in tests:
            if (error := deviation(*curves, events=events, scale=scale).error) >= worst_error:
                worst, worst_error = name, error
            bad = first_excess(*curves, tolerance, events=events, scale=scale)
            if bad is not None and bad < first_time:
                first_time, first_name = bad, name
    if not first_name:
        return CheckResult(worst, claim, True, f"it differs by {worst_error:.2g}")
    finding = (
        f"{worst} is worst, with an error of {worst_error:.2g}; "
        f"{first_name} departs first, at {first_time:g} s"
    )
    return CheckResult(worst, claim, False, finding, first_time)
