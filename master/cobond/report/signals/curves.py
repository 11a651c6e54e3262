"""The numbers behind the charts, thinned and packed so that a page's size is bounded."""

from __future__ import annotations

import base64
import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from cobond.analysis.verification.comparison import Comparison
from cobond.report.figures import MOST_POINTS
from cobond.report.signals.series import Series, sampled
from cobond.report.signals.units import Display
from cobond.results.envelope import missed_shares, noise_columns, row_extremes, sparse_columns
from cobond.results.result import Result
from cobond.results.rows import Array, release

_MOST_NUMBERS = 1_100_000
"""At 5.3 bytes each, beside Plotly's 5 MB and the tables, this keeps a page under 15 MB."""
_VISIBLE_SHARE = 0.03
"""An envelope is drawn if the rows miss this share of the signal's range."""


def packed(values: Array, is_exact: bool = False) -> list[Any]:
    """An offset, a scale, and the rest in single precision, which resolves any range finely."""
    finite = values[np.isfinite(values)]
    low, high = (float(finite.min()), float(finite.max())) if len(finite) else (0.0, 0.0)
    offset = low if min(abs(low), abs(high)) > high - low else 0.0
    scale = 2.0 ** (math.frexp(max(abs(low - offset), abs(high - offset)))[1] - 1)
    rest = ((values - offset) / scale).astype("<f8" if is_exact else "<f4")
    return [offset, scale, rest.itemsize, base64.b64encode(rest.tobytes()).decode()]


def _peaks(stretch: Array) -> Array:
    """Two rows: each column's least and greatest value, in the order in which they come."""
    places = np.sort([stretch.argmin(axis=0), stretch.argmax(axis=0)], axis=0)
    return np.take_along_axis(stretch, places, axis=0)


class Curves:
    """All at the same times. Many rows are cut into stretches, of which only the peaks are kept."""

    def __init__(
        self, result: Result, comparison: Comparison | None, drawn: Sequence[Series]
    ) -> None:
        self._result, self._comparison = result, comparison
        recorded = [series for series in drawn if series.column]
        compared = [series for series in recorded if series.deviation]
        most = min(MOST_POINTS, _MOST_NUMBERS // max(len(drawn) + 2 * len(compared), 1))
        self.is_thinned = len(result.rows) > most
        self.time, *parts = self._thinned(recorded, compared, most // 2)
        self._values = dict(zip(recorded, parts[0].T, strict=True))
        self._references = dict(
            zip(compared, zip(parts[1].T, parts[2].T, strict=True), strict=True)
        )
        self._values |= {
            s: sampled(s.source, self.time) for s in drawn if s.source and not s.column
        }
        self._bands: dict[Series, tuple[Array, Array]] = {}
        self.edges = np.empty(0)
        """The times that bound the spans of the envelopes."""
        if result.outcome.envelope and len(result.rows) > 1:
            self._find_bands(drawn)

    def _thinned(self, recorded: list[Series], compared: list[Series], count: int) -> list[Array]:
        """The times, the values, the references and the differences."""
        result, rows = self._result, self._result.rows
        expected = self._comparison.expected if self._comparison else result
        places = {name: k for k, name in enumerate(expected.names, 1)}
        own = [0, *(series.column or 0 for series in recorded)]
        ours, theirs = [s.column or 0 for s in compared], [places[s.name] for s in compared]

        def table(start: int, stop: int) -> Array:
            block, reference = rows[start:stop], expected.rows[start:stop][:, theirs]
            return np.hstack([block[:, own], reference, block[:, ours] - reference])

        if self.is_thinned:
            parts = [table(0, 1)]
            for start, stop in itertools.pairwise(np.linspace(1, len(rows) - 1, count, dtype=int)):
                parts.append(_peaks(table(start, stop)))
                if len(parts) % 64 == 0:
                    release(rows)
                    release(expected.rows)
            whole = np.vstack([*parts, table(len(rows) - 1, len(rows))])
        else:
            whole = table(0, len(rows))
        return [whole[:, 0], *np.hsplit(whole[:, 1:], [len(recorded), len(recorded) + len(ours)])]

    def _find_bands(self, drawn: Sequence[Series]) -> None:
        result, envelope = self._result, self._result.outcome.envelope
        assert envelope is not None
        self.edges = np.minimum(envelope.edges, self.time[-1])
        noise = noise_columns(result.system, result.outcome)
        followed = [s for s in drawn if s.signal in envelope.places and s.name not in noise]
        lines = np.column_stack([self.time, *(self._values[series] for series in followed)])
        places = [envelope.places[series.signal] for series in followed]
        worst = missed_shares(envelope, places, lines)[0].max(axis=0)
        sparse = sparse_columns(result.system, result.rows, result.outcome)
        is_sparse = np.array([series.name in sparse for series in followed], bool)
        low, high = row_extremes(envelope.edges, lines)
        for k in np.flatnonzero((worst > _VISIBLE_SHARE) | is_sparse).tolist():
            self._bands[followed[k]] = (
                np.minimum(low[:, k], envelope.low[:, places[k]]),
                np.maximum(high[:, k], envelope.high[:, places[k]]),
            )

    def has_band(self, series: Series) -> bool:
        return series in self._bands

    def of(self, series: Series, shown: Display) -> dict[str, Any]:
        curves = {"value": packed(shown.of(self._values[series]))}
        if series in self._references:
            reference, difference = self._references[series]
            curves["reference"] = packed(shown.of(reference))
            curves["error"] = packed(shown.gain * difference)
        if series in self._bands:
            curves["low"], curves["high"] = (packed(shown.of(x)) for x in self._bands[series])
        return curves
