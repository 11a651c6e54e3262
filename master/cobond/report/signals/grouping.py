"""Which signals share a chart, and which only repeat another chart's."""

from __future__ import annotations

import bisect
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from cobond.messages import listed
from cobond.report.signals.series import Series
from cobond.scenario.units import are_compatible, conversion
from cobond.system import System
from cobond.system.outline import Terminal, Wire

MOST_CHARTS, MOST_SERIES = 500, 2000
LEAST_FAMILY = 3
"""So many names that differ only in their numbers are shown as one."""
_MOST_COMPARED = 4


@dataclass(eq=False)
class Chart:
    title: str
    members: list[Series]
    is_family: bool = False
    components: set[str] = field(default_factory=set)
    """Those that it belongs to beside its members' own: the ones that compare them."""
    repeats: list[tuple[str, list[Series]]] = field(default_factory=list)
    """The title and the members of each chart that it stands in for."""
    count: int = 0
    """Of its members, before any were left out."""

    def __post_init__(self) -> None:
        self.count = len(self.members)

    @property
    def highest(self) -> Series:
        return max(self.members, key=lambda series: (series.greatest, series.final))

    @property
    def lowest(self) -> Series:
        return min(self.members, key=lambda series: (series.least, series.final))

    @property
    def worst(self) -> Series:
        return max(self.members, key=lambda series: series.error)


def family_name(name: str) -> str:
    """`pack2.cells[7].u1` gives `pack*.cells[*].u1`: a variable's own digits are no index."""
    owner, dot, variable = name.rpartition(".")
    return re.sub(r"\d+", "*", owner) + dot + re.sub(r"(?<=[\[,]) ?\d+(?=[\],])", "*", variable)


def _compared(system: System, by_name: dict[str, Series]) -> Iterator[Chart]:
    """Signals that one component compares, such as a measurement and its set point."""
    outline = system.outline
    terms = Counter(wire.target for wire in outline.wires)
    inputs: dict[str, dict[str, Series]] = {name: {} for name in outline.parts}

    def named(terminal: Terminal) -> Series | None:
        return by_name.get(".".join(terminal))

    def is_unscaled(wire: Wire, series: Series) -> bool:
        unit = units.get(".".join(wire.target))
        is_known = are_compatible(series.unit, unit)
        return (wire.gain, wire.offset) == (1, 0) or (
            is_known and (wire.gain, wire.offset) == conversion(series.unit, unit)
        )

    units = {
        member.label(variable.name): variable.unit
        for member in system.members
        for variable in member.fmu.variables.values()
        if variable.causality == "input" and variable.unit and variable.unit.name != "1"
    }
    for wire in outline.wires:
        series = named(wire.source) or named(wire.target)
        if series and terms[wire.target] == 1 and is_unscaled(wire, series):
            inputs[wire.target[0]][wire.target[1]] = series
    for series in by_name.values():
        component, _, variable = series.name.partition(".")
        if series.source and component in inputs:
            inputs[component][variable] = series
    for component, fed in inputs.items():
        part = outline.parts[component]
        sets = [[fed[name] for name in names if name in fed] for names in part.same_units]
        # Without such knowledge: a driven input, and the connected ones in the same unit.
        by_unit: dict[str, list[Series]] = {}
        for variable, series in fed.items():
            unit = units.get(f"{component}.{variable}")
            if unit and variable.rpartition(".")[0] not in part.ports:
                by_unit.setdefault(unit.name, []).append(series)
        sets += [s for s in by_unit.values() if len({each.source is None for each in s}) == 2]
        for members in (list(dict.fromkeys(each)) for each in sets):
            members.sort(key=lambda series: series.source is not None)
            is_alike = all(are_compatible(members[0].unit, series.unit) for series in members)
            if is_alike and 2 <= len({series.root for series in members}) <= _MOST_COMPARED:
                yield Chart(listed(s.name for s in members), members, components={component})


def _families(everything: Sequence[Series]) -> Iterator[Chart]:
    families: dict[tuple[str, str], list[Series]] = {}
    for series in everything:
        families.setdefault((family_name(series.name), series.unit_name), []).append(series)
    for (title, _), members in families.items():
        if len(members) >= LEAST_FAMILY:
            yield Chart(title, members, is_family=True)
        else:
            yield from (Chart(series.name, [series]) for series in members)


def _repeat_title(repeat: Chart, shown: Chart) -> str:
    """Such as `-gear.a.tau`, or `rod.left.T = rod.T[1]` where the chart has other curves too."""
    first = repeat.members[0]
    twin = next(series for series in shown.members if series.root is first.root)
    minus = "−" * (first.sign != twin.sign)
    if len({s.root for s in repeat.members}) < len({s.root for s in shown.members}):
        return f"{repeat.title} = {minus}{twin.name}"
    return minus + repeat.title


def _without_repeats(charts: list[Chart], pinned: set[Series]) -> list[Chart]:
    """A chart gives way to one that has all its curves, unless it alone has a `pinned` member."""

    def rank(chart: Chart) -> tuple[bool, int, bool, bool, int]:
        first, curves = chart.members[0], len({series.root for series in chart.members})
        is_pinned = not pinned.isdisjoint(chart.members)
        return not chart.components, -curves, not is_pinned, not first.is_state, len(chart.title)

    homes: dict[Series, Chart] = {}
    members: dict[Chart, set[Series]] = {}
    for chart in sorted(charts, key=rank):
        found = {homes.get(series.root) for series in chart.members}
        home = found.pop() if len(found) == 1 else None
        if home is None or not pinned.intersection(chart.members) <= members[home]:
            members[chart] = set(chart.members)
            for series in chart.members:
                homes.setdefault(series.root, chart)
        elif members[home].issuperset(chart.members):
            home.components |= chart.components
        else:
            home.repeats.append((_repeat_title(chart, home), chart.members))
    return [chart for chart in charts if chart in members]


def _thin_out(chart: Chart, most: int, pinned: set[Series]) -> None:
    """Keep the members that stand out, and others at even intervals."""
    if len(chart.members) > most:
        kept = {chart.highest, chart.lowest, chart.worst}
        kept.update([series for series in chart.members if series in pinned][: most // 2])
        places = np.linspace(0, len(chart.members) - 1, max(most - len(kept), 0), dtype=int)
        kept.update(chart.members[place] for place in places)
        chart.members = [series for series in chart.members if series in kept]


def arrange(system: System, everything: Sequence[Series], checked: set[str]) -> list[Chart]:
    """In the page's order. Signals that are constant, unchecked and right get none."""
    if not everything:
        return []
    worst = max(everything, key=lambda series: series.error)
    pinned = {s for s in everything if s.name in checked or s.source or (s is worst and s.error)}
    charts = [*_compared(system, {s.name: s for s in everything}), *_families(everything)]
    charts = [
        chart
        for chart in charts
        if any(s in pinned or s.error or s.least != s.greatest for s in chart.members)
    ]

    def order(chart: Chart) -> tuple[bool, bool, bool]:
        has_check = any(series.name in checked for series in chart.members)
        return not chart.components, not has_check, not any(s.source for s in chart.members)

    charts = sorted(_without_repeats(charts, pinned), key=order)
    if len(charts) > MOST_CHARTS:
        kept = set(sorted(charts, key=lambda c: (order(c), -c.worst.error))[:MOST_CHARTS])
        charts = [chart for chart in charts if chart in kept]
    sizes = np.array([len(chart.members) for chart in charts])
    most = bisect.bisect(
        range(1, MOST_SERIES + 1), MOST_SERIES, key=lambda n: int(np.minimum(sizes, n).sum())
    )
    for chart in charts:
        _thin_out(chart, most, pinned)
    return charts
