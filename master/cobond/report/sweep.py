"""The plot of a sweep: a figure for notebooks, and a page that plots any two columns."""

from __future__ import annotations

import html
import math
from typing import Any

import numpy as np

from cobond.analysis.sweep.cases import LABEL
from cobond.analysis.sweep.table import Sweep, is_measure
from cobond.errors import InputError
from cobond.report.templates import fill
from cobond.scenario.units import split_quantity

_MOST_NUMBERS = 400_000
"""Keeps the page to a few megabytes. A larger sweep is plotted from a sample of its cases."""
_MOST_LISTED = 200
_COLOURS = {"passed": "#14713f", "a check failed": "#b3261e", "did not finish": "#8f5b00"}


def _outcomes(sweep: Sweep) -> list[str]:
    return [
        "passed" if passed else "a check failed" if status == "done" else "did not finish"
        for status, passed in zip(sweep["status"], sweep["passed"], strict=True)
    ]


def _axis(sweep: Sweep, name: str, rows: Any) -> dict[str, Any]:
    """Quantities of one unit are numbers on an axis; other text makes categories."""
    values, unit = sweep[name][rows].tolist(), sweep.units.get(name)
    if any(isinstance(value, str | list | dict) for value in values):
        try:
            numbers, units = zip(*(split_quantity(str(value)) for value in values), strict=True)
        except InputError:
            numbers, units = (), ()
        if len(set(units)) == 1 and name != LABEL:
            values, unit = list(numbers), units[0].name if units[0] else None
        else:
            # Plotly reads tags in its text.
            values = [html.escape(str(value), quote=False) for value in values]
    title = html.escape(f"{name} [{unit}]" if unit else name, quote=False)
    return {"name": name, "title": title, "values": values}


def default_axes(sweep: Sweep) -> tuple[str, str]:
    """A margin if there is one, else the maximum that the cases change most."""

    def spread(name: str) -> float:
        values = sweep[name][np.isfinite(sweep[name])]
        return float(np.ptp(values) / (np.abs(values).max() or 1)) if len(values) else 0.0

    margins = [name for name in sweep.names if name.endswith(":margin")]
    maxima = [name for name in sweep.names if name.endswith(":max")]
    y = margins[0] if margins else max(maxima, key=spread, default="case")
    return y, sweep.varied[0] if sweep.varied else "case"


def figure(sweep: Sweep, y: str | None, x: str | None) -> Any:
    from plotly.graph_objects import Figure, Scatter

    usual = default_axes(sweep)
    up, across = (_axis(sweep, name, slice(None)) for name in (y or usual[0], x or usual[1]))
    outcomes, drawn = _outcomes(sweep), Figure()
    for outcome, colour in _COLOURS.items():
        if rows := [row for row, found in enumerate(outcomes) if found == outcome]:
            xs, ys = ([axis["values"][row] for row in rows] for axis in (across, up))
            text = [f"case {sweep.row(row)['case']}" for row in rows]
            marker = {"color": colour}
            drawn.add_trace(
                Scatter(x=xs, y=ys, text=text, name=outcome, mode="markers", marker=marker)
            )
    return drawn.update_layout(
        template="plotly_white", xaxis_title=across["title"], yaxis_title=up["title"]
    )


def render(sweep: Sweep) -> bytes:
    names = ["case", *sweep.varied, *filter(is_measure, sweep.names)]
    stride = max(1, math.ceil(len(sweep) * len(names) / _MOST_NUMBERS))
    # At random, since every nth case of a grid could miss a whole value.
    rows = np.sort(np.random.default_rng(0).permutation(len(sweep))[::stride])
    outcomes = _outcomes(sweep)
    y, x = default_axes(sweep)
    data = {
        "columns": [_axis(sweep, name, rows) for name in dict.fromkeys(names)],
        "outcomes": [outcomes[row] for row in rows],
        "colours": _COLOURS,
        "varied": sweep.varied,
        "x": x,
        "y": y,
    }
    bad = [row for row, outcome in enumerate(outcomes) if outcome != "passed"]
    return fill(
        "sweep.html.jinja",
        sweep=sweep,
        data=data,
        shown=len(rows),
        bad=len(bad),
        listed=[sweep.row(row) for row in bad[:_MOST_LISTED]],
    )
