"""Rows that share a time: a jump, or a clock that is coarser than the rows."""

from __future__ import annotations

import math

import numpy as np

from cobond.scenario.tables.contents import Array
from cobond.scenario.tables.numbers import AmbiguousCell

_LEAST_SHARE = 0.2
"""Up to this share of the rows may repeat a time as jumps, with no more than a note."""
_LEAST_REPEATS = 5
"""Fewer times than this may well have been typed twice by hand."""


def _tick(distinct: Array) -> float | None:
    """The clock's resolution, if the rows use it all up: a power of ten, a minute or an hour."""
    gap = float(np.median(np.diff(distinct)))
    ticks = (10.0 ** round(math.log10(gap)), 60.0, 3600.0)
    tick = next((each for each in ticks if math.isclose(gap, each, rel_tol=1e-3)), None)
    counts = (distinct - distinct[0]) / (tick or gap)
    return tick if np.allclose(counts, np.round(counts), rtol=0, atol=1e-2) else None


def check_jumps(times: Array, values: Array, is_stamped: bool) -> None:
    """Refuse repeated times that make no sense as jumps of `values`."""
    is_repeat, steps = np.diff(times) == 0, np.diff(values)
    is_jump = is_repeat & (steps != 0)
    if is_repeat.sum() <= _LEAST_SHARE * len(times) or not is_jump.any():
        return
    distinct, counts = np.unique(times, return_counts=True)
    # A jump has two sides, so a third value at the same time would be lost.
    loses_values = (is_jump[1:] & is_jump[:-1]).any() and 2 * counts[counts > 2].sum() > len(times)
    # Stairs are flat between their jumps, and a sawtooth runs against its own.
    goes_on = is_jump[1:] & (steps[1:] * steps[:-1] > 0) | is_jump[:-1] & (
        steps[1:] * steps[:-1] > 0
    )
    is_usual = is_stamped or (counts > 1).sum() >= _LEAST_REPEATS or (counts[:-1] > 1).all()
    is_sampled = 4 * goes_on.sum() >= is_jump.sum() and is_usual and _tick(distinct)
    if loses_values or is_sampled:
        raise AmbiguousCell(
            int(is_jump.argmax()) + 1,
            f"{len(times):,} rows share {len(distinct):,} times, so the clock seems coarser than "
            'the rows. Add repeated_times = "spread" to space them evenly, or "jumps" if each '
            "repeated time is a jump.",
        )


def spread(times: Array) -> Array:
    """Rows that share a time, spaced evenly up to the clock's next tick."""
    distinct, firsts, counts = np.unique(times, return_index=True, return_counts=True)
    gaps = np.diff(distinct, append=np.inf)
    ticks = np.minimum(gaps, np.median(gaps[:-1]))  # A longer gap is a pause in the recording.
    # The recording may begin and end within a tick, which then holds fewer rows.
    slots = counts.copy()
    slots[[0, -1]] = np.maximum(counts[[0, -1]], counts[[1, -2]])
    places = np.arange(len(times)) - np.repeat(firsts, counts)
    places[: counts[0]] += slots[0] - counts[0]
    spaced: Array = times + places * np.repeat(ticks / slots, counts)
    return spaced
