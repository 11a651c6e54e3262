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
"""or this share in so many of the spans. Rows three to a period miss a quarter of a sine's."""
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


def missed_shares(envelope: Envelope, places: list[int], rows: Array) -> Array:
    """By span and column: how far the steps go beyond the rows, as a share of the signal's range.

    `places` are the columns' places in the envelope.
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
    return np.where(is_known & (shares > 0), shares, 0.0)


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


def sparse_rows_warnings(system: System, rows: Array, outcome: Outcome) -> list[str]:
    envelope, columns = outcome.envelope, system.columns
    if envelope is None or len(rows) < 2 or not columns:
        return []
    if any(column.signal not in envelope.places for column in columns):
        return []
    shares = missed_shares(envelope, [envelope.places[c.signal] for c in columns], rows)
    worst, swings = shares.max(axis=0), (shares > _LOST_SWING).sum(axis=0)
    is_sparse = (worst > _LOST_PEAK) | (swings >= max(_OFTEN * len(shares), _FEWEST_SPANS))
    found = np.flatnonzero(is_sparse).tolist()
    noise = noise_columns(system, outcome) if found else set()
    found = sorted((k for k in found if columns[k].name not in noise), key=lambda k: -worst[k])
    if not found:
        return []
    settings, first, names = system.settings, found[0], [columns[k].name for k in found]
    interval = settings.output_interval
    mean_step = (outcome.time - settings.start_time) / max(outcome.steps, 1)
    enough = settings.step or float(f"{min(mean_step, interval / 10):.0e}")
    time = envelope.edges[(shares[:, first] > 0.9 * worst[first]).argmax()]
    return [
        f"Rows {interval:g} s apart are too sparse for {listed(names, 5)}: near t = {time:.4g} s "
        f"they miss {worst[first]:.0%} of the range of {names[0]}. The extremes, the limits of "
        "checks and the report's envelopes cover every step. For rows that do, give a shorter "
        f"experiment.output_interval, such as {enough:g}."
    ]
