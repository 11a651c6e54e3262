"""The report's section on signals: what its cards and its table say, and what its script draws."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from cobond.analysis.verification.comparison import Comparison
from cobond.report.signals.curves import Curves, packed
from cobond.report.signals.grouping import MOST_SERIES, Chart, arrange
from cobond.report.signals.series import Series, all_series
from cobond.report.signals.units import Display, WrittenUnits, display, time_display
from cobond.results.checks import Check, CheckResult
from cobond.results.result import Result

_MOST_LIMITS, _MOST_REPEATS, _LONGEST_NAME = 8, 40, 200


@dataclass(frozen=True)
class Card:
    chart: Chart
    unit: str
    notes: list[str]
    is_ranked: bool
    """Its notes name the highest and then the lowest member."""
    has_band: bool


def _key(series: Series) -> tuple[Series, float]:
    """Equal for signals that one line stands for."""
    return series.root, series.sign


class Section:
    def __init__(self, result: Result, comparison: Comparison | None) -> None:
        self._checks: dict[str, list[tuple[Check, CheckResult]]] = {}
        for check, verdict in zip(result.judged, result.checks, strict=False):
            if check.max_error is None:
                self._checks.setdefault(check.signal, []).append((check, verdict))
        everything, written = all_series(result, comparison), WrittenUnits(result.system)
        self._charts = arrange(result.system, everything, set(self._checks))
        self._end, self.time = result.outcome.time, time_display(result.system)
        self._shown: dict[Chart, dict[Series, Display]] = {}
        self._lines: dict[Chart, dict[tuple[Series, float], Series]] = {}
        homes: dict[Series, int] = {}
        for number, chart in enumerate(self._charts):
            repeats = [series for _, members in chart.repeats for series in members]
            unit = written.of([*chart.members, *repeats])
            self._shown[chart] = {series: display(series, unit) for series in chart.members}
            self._lines[chart] = {_key(series): series for series in reversed(chart.members)}
            homes |= {series: number for series in chart.members if series not in homes}
        drawn = [series for lines in self._lines.values() for series in lines.values()]
        self._curves = Curves(result, comparison, list(dict.fromkeys(drawn)))
        self.is_thinned = self._curves.is_thinned
        self.cards = [self._card(chart) for chart in self._charts]

        repeated = {s for chart in self._charts for _, members in chart.repeats for s in members}
        others = [series for series in everything if series not in homes and series not in repeated]
        constant = [series for series in others if series.least == series.greatest]
        self.counts = {
            "all": len(everything),
            "repeated": len(repeated - homes.keys()),
            "constant": len(constant),
            "left_out": len(others) - len(constant),
        }
        self.homes = {series.name: number for series, number in homes.items()}
        self.rows = [
            *((series, self._shown[self._charts[n]][series], n) for series, n in homes.items()),
            *((s, display(s, written.of([s])), None) for s in constant[: MOST_SERIES // 4]),
        ]
        """Of the table: each signal, how it is shown, and the number of its chart, if any."""

    def _card(self, chart: Chart) -> Card:
        shown, lines, notes = self._shown[chart], self._lines[chart], []

        def extreme(label: str, series: Series, value: float) -> str:
            equal = sum(_key(other) == _key(series) for other in chart.members) - 1
            others = f" and {equal} equal to it" * (equal > 0)
            amount = f"{shown[series].of(value) + 0.0:.6g} {shown[series].unit}".rstrip()
            return f"{label}: {series.name}{others}, {amount}"

        if chart.is_family and len(lines) == 1:
            notes.append(f"All {chart.count:,} are equal.")
        elif chart.is_family:
            highest, lowest = chart.highest, chart.lowest
            notes.append(extreme(f"Highest of {chart.count:,}", highest, highest.greatest))
            if _key(lowest) != _key(highest):
                notes.append(extreme("Lowest", lowest, lowest.least))
        has_band = any(map(self._curves.has_band, lines.values()))
        return Card(
            chart, shown[chart.members[0]].unit, notes, chart.is_family and len(lines) > 1, has_band
        )

    def _limits(self, chart: Chart) -> Iterator[dict[str, Any]]:
        """Failed checks come first. One line stands for all those of the same bounds."""
        found = [(s, *pair) for s in chart.members for pair in self._checks.get(s.name, ())]
        found.sort(key=lambda item: (bool(item[2].passed), item[2].time or 0.0))
        seen: set[object] = set()
        for series, check, verdict in found:
            time, shown = self._end if check.is_final else check.at, self._shown[chart][series]
            if (check.low, check.high, time) not in seen and len(seen) < _MOST_LIMITS:
                seen.add((check.low, check.high, time))
                yield {
                    "bounds": [shown.of(x) for x in (check.low, check.high) if math.isfinite(x)],
                    "at": None if time is None else self.time.of(time),
                    "claim": check.claim[:_LONGEST_NAME],
                    "passed": verdict.passed,
                    "failed": None if verdict.time is None else self.time.of(verdict.time),
                    "member": chart.members.index(series),
                }

    def _chart_data(self, chart: Chart) -> dict[str, Any]:
        shown, lines = self._shown[chart], self._lines[chart]
        places = {key: place for place, key in enumerate(lines)}
        titles = [title for title, _ in chart.repeats]
        names = [series.name for _, members in chart.repeats for series in members]
        components = {name.partition(".")[0] for name in names} | chart.components
        return {
            "unit": shown[chart.members[0]].unit,
            "isFamily": chart.is_family,
            "members": [
                {
                    "name": series.name[:_LONGEST_NAME],
                    "line": places[_key(series)],
                    "isDriven": series.source is not None,
                }
                for series in chart.members
            ],
            "lines": [self._curves.of(series, shown[series]) for series in lines.values()],
            "marked": [chart.members.index(s) for s in (chart.highest, chart.lowest, chart.worst)],
            "limits": list(self._limits(chart)),
            "aliases": [n[:_LONGEST_NAME] for n in dict.fromkeys(titles + names)][:_MOST_REPEATS],
            "components": sorted(components),
        }

    def data(self) -> dict[str, Any]:
        return {
            "time": packed(self.time.of(self._curves.time), is_exact=True),
            "edges": packed(self.time.of(self._curves.edges), is_exact=True),
            "timeUnit": self.time.unit,
            "charts": [self._chart_data(chart) for chart in self._charts],
        }
