"""Plots for notebooks, and the thinning that keeps any plot small."""

from __future__ import annotations

import html
from collections.abc import Sequence
from typing import Any

import numpy as np

from cobond.results.result import Signals
from cobond.results.rows import Array

MOST_POINTS = 6000
MOST_PANELS = 24


def thinned(times: Array, values: Array, most: int = MOST_POINTS) -> tuple[Array, Array]:
    """At most `most` of the points: both ends, and the least and greatest of each stretch."""
    if len(times) <= most:
        return times, values
    edges = np.linspace(0, len(times), most // 2, dtype=int)
    kept = [0, len(times) - 1]
    for start, stop in zip(edges[:-1].tolist(), edges[1:].tolist(), strict=True):
        stretch = values[start:stop]
        kept += [start + int(stretch.argmin()), start + int(stretch.argmax())]
    places = np.unique(kept)
    return times[places], values[places]


def signal_figure(signals: Signals, names: Sequence[str], reference: Signals | None = None) -> Any:
    """One panel for each signal on a shared time axis; one for each unit where they are many."""
    from plotly import colors, graph_objects, subplots

    units = signals.units
    is_crowded = len(names) > MOST_PANELS
    panels: dict[str, list[str]] = {}
    for name in names:
        title = units[name] if is_crowded else f"{name} [{units[name] or '-'}]"
        panels.setdefault(title, []).append(name)
    count = max(len(panels), 1)
    # Plotly reads tags in its text.
    titles = [html.escape(title, quote=False) for title in panels]
    figure = subplots.make_subplots(
        count, 1, shared_xaxes=True, subplot_titles=titles, vertical_spacing=0.25 / count
    )
    for row, members in enumerate(panels.values(), 1):
        for place, name in enumerate(members):
            label, colour = html.escape(name, quote=False), colors.qualitative.D3[place % 10]
            curves = [(signals, label, {"color": colour})]
            if reference is not None and name in reference:
                curves.append(
                    (reference, f"{label} (reference)", {"color": "black", "dash": "dot"})
                )
            for source, text, line in curves:
                x, y = thinned(source.time, source[name])
                trace = graph_objects.Scatter(x=x, y=y, name=text, mode="lines", line=line)
                figure.add_trace(trace, row, 1)
    figure.update_xaxes(title="time [s]", row=count, col=1)
    figure.update_annotations(font_size=13)
    return figure.update_layout(
        template="plotly_white", height=140 + 170 * count, showlegend=is_crowded, margin={"t": 40}
    )
