"""How much of its signals a run's rows miss, as the envelope of its steps shows."""

from __future__ import annotations

import numpy as np

from cobond.coupling.outcome import Envelope, Outcome
from cobond.engine.memory import LEAST_RANGE
from cobond.messages import listed
from cobond.results.rows import Array, blocks, release
from cobond.system import System

_LOST_PEAK = 0.5
"""Rows are too sparse if they miss this share of a signal's range even once,"""
_LOST_SWING, _OFTEN, _FEWEST_SPANS = 0.1, 0.25, 8
"""or this share in so many of the spans."""
_JAGGED_PACE = 1 / 3
"""A wave with under six rows a period moves by more than this share of its range in each."""
_NOISE_SHARE = 1e-9
"""A range this small, beside the largest signal of its FMU, may be nothing but rounding."""
_VALUES_PER_BLOCK = 2**20


def row_extremes(edges: Array, rows: Array) -> tuple[Array, Array]:
    """Of each span between these times, for each column after the first, which is the time."""
    shape = len(edges) - 1, rows.shape[1]
    low, high = np.full(shape, np.inf), np.full(shape, -np.inf)
    for block in blocks(rows, _VALUES_PER_BLOCK):
        spans = edges[1:-1].searchsorted(block[:, 0], side="right")
        starts = np.flatnonzero(np.diff(spans, prepend=-1))
        own = spans[starts]
        low[own] = np.minimum(low[own], np.minimum.reduceat(block, starts))
        high[own] = np.maximum(high[own], np.maximum.reduceat(block, starts))
        release(rows)
    return low[:, 1:], high[:, 1:]


def missed_shares(envelope: Envelope, places: list[int], rows: Array) -> tuple[Array, Array]:
    """By span and column: how far the steps go beyond the rows, as a share of the signal's range.

    Those ranges come second. `places` are the columns' places in the envelope.
    """
    low, high = row_extremes(envelope.edges, rows)
    # The rows beside a span count as its own: a line joins them, and one may follow a jump.
    for seen, extreme in ((low, np.minimum), (high, np.maximum)):
        seen[1:] = extreme(seen[1:], seen[:-1])
        seen[:-1] = extreme(seen[:-1], seen[1:])
    true_low, true_high = envelope.low[:, places], envelope.high[:, places]
    least, most = np.minimum(low, true_low).min(axis=0), np.maximum(high, true_high).max(axis=0)
    scales = np.maximum(most - least, LEAST_RANGE * np.maximum(-least, most))
    with np.errstate(all="ignore"):
        shares = np.maximum(low - true_low, true_high - high) / scales
    # Steps may go on after the last row.
    is_known = np.isfinite(shares) & (envelope.edges[:-1, None] < rows[-1, 0])
    return np.where(is_known & (shares > 0), shares, 0.0), scales


def noise_columns(system: System, outcome: Outcome) -> set[str]:
    """The names of those that move by no more than rounding."""
    largest: dict[str, float] = {}
    extremes = [outcome.extremes.get(column.name, (0.0, np.inf)) for column in system.columns]
    for column, (low, high) in zip(system.columns, extremes, strict=True):
        largest[column.signal.member] = max(largest.get(column.signal.member, 0.0), -low, high)
    return {
        column.name
        for column, (low, high) in zip(system.columns, extremes, strict=True)
        if high - low < _NOISE_SHARE * largest[column.signal.member]
    }


def _travel(rows: Array) -> Array:
    """For each column after the time, the sum of the sizes of its changes from row to row."""
    total, last = np.zeros(rows.shape[1]), rows[:1]
    for block in blocks(rows, _VALUES_PER_BLOCK):
        total += np.abs(np.diff(block, axis=0, prepend=last)).sum(axis=0)
        last = block[-1:].copy()
        release(rows)
    return total[1:]


def sparse_columns(system: System, rows: Array, outcome: Outcome) -> dict[str, str]:
    """Those that the rows are too sparse for, each with what the rows do to it."""
    envelope, columns = outcome.envelope, system.columns
    if envelope is None or len(rows) < 2 or not columns:
        return {}
    if any(column.signal not in envelope.places for column in columns):
        return {}
    places = [envelope.places[column.signal] for column in columns]
    shares, scales = missed_shares(envelope, places, rows)
    worst, swings = shares.max(axis=0), (shares > _LOST_SWING).sum(axis=0)
    is_cut = (worst > _LOST_PEAK) | (swings >= max(_OFTEN * len(shares), _FEWEST_SPANS))
    with np.errstate(all="ignore"):
        travel = _travel(rows)
        seen, pace = travel / envelope.travel[places], travel / scales / len(rows)
    # Rows that drift through a fast signal's phases reach its extremes, but show too few swings.
    is_aliased = (seen < 1 - _LOST_PEAK) & (pace > _LOST_SWING * _OFTEN)
    is_jagged = (pace > _JAGGED_PACE) & (len(rows) > 2 * _FEWEST_SPANS)
    suspects = np.flatnonzero(is_cut | is_aliased | is_jagged).tolist()
    noise = noise_columns(system, outcome) if suspects else set()
    found, variables = {}, {member.name: member.fmu.variables for member in system.members}
    for k in sorted(suspects, key=lambda k: -worst[k]):
        name, (member, variable, _), _, _ = columns[k]
        if name in noise:
            continue
        if is_cut[k]:
            time = envelope.edges[(shares[:, k] > 0.9 * worst[k]).argmax()]
            found[name] = f"near t = {time:.4g} s they miss {worst[k]:.0%} of the range of {name}"
        elif is_aliased[k]:
            found[name] = f"they miss {1 - seen[k]:.0%} of the movement of {name}"
        elif variables[member][variable].is_continuous:
            found[name] = f"{name} moves by {pace[k]:.0%} of its range from one to the next"
    return found


def sparse_rows_warnings(system: System, rows: Array, outcome: Outcome) -> list[str]:
    if not (found := sparse_columns(system, rows, outcome)):
        return []
    settings, interval = system.settings, system.settings.output_interval
    mean_step = (outcome.time - settings.start_time) / max(outcome.steps, 1)
    shorter = settings.step or float(f"{min(mean_step, interval / 10):.0e}")
    return [
        f"Rows {interval:g} s apart are too sparse for {listed(found, 5)}: "
        f"{next(iter(found.values()))}. The extremes, the limits of checks and the report's "
        "envelopes cover every step. For rows that do, give a shorter experiment.output_interval, "
        f"such as {shorter:g}."
    ]
