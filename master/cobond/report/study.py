"""The plot of a study, and its page."""

from __future__ import annotations

import itertools
import math
from typing import Any

from cobond.analysis.reference.kinds import MEANINGS
from cobond.analysis.verification.convergence import Study
from cobond.report.templates import fill
from cobond.results.wording import duration

_COLOURS = {None: "#16202c", 0: "#d9730d", 1: "#1c66c2", 2: "#1a8a55", 3: "#8a4fc7"}
_STYLES = {
    "jacobi": ("solid", "circle"),
    "gauss-seidel": ("dash", "square-open"),
    "implicit": ("dot", "x-thin-open"),
}
_TITLES = {"xaxis": "fixed step [s]", "xaxis2": "tolerance", "xaxis3": "stepping time [s]"}


def _figure(study: Study) -> dict[str, Any]:
    traces = []
    series = itertools.groupby(study.points, lambda p: (p.scheme, p.degree, p.step is None))
    for (scheme, degree, is_adaptive), group in series:
        points = [point for point in group if 0 < point.error < math.inf]
        dash, symbol = _STYLES.get(scheme, ("dashdot", "diamond"))
        name = f"{scheme}, tolerance" if is_adaptive else f"{scheme}, degree {degree}"
        if not is_adaptive and (scheme, degree) in study.orders:
            name += f" (order {study.orders[scheme, degree]:.2f})"
        line = {"color": _COLOURS[None if is_adaptive else degree], "dash": dash, "width": 1.5}
        for key, on in [("tolerance", "x2") if is_adaptive else ("step", "x"), ("seconds", "x3")]:
            trace = {
                "type": "scatter",
                "mode": "lines+markers",
                "x": [getattr(point, key) for point in points],
                "y": [point.error for point in points],
                "xaxis": on,
                "name": name,
                "legendgroup": name,
                "showlegend": key == "seconds",
                "line": line,
                "marker": {"symbol": symbol, "size": 7},
            }
            traces.append(trace)
    if asked := sorted({point.tolerance for point in study.points if point.tolerance}):
        guide = {"color": "#b6bfca", "width": 1}
        name = "error = tolerance"
        traces.append(
            {"x": asked, "y": asked, "xaxis": "x2", "mode": "lines", "line": guide, "name": name}
        )
    axis = {"type": "log", "exponentformat": "power", "gridcolor": "#e8ecf1"}
    layout = {
        "height": 600,
        "margin": {"t": 10, "r": 10},
        "plot_bgcolor": "white",
        "legend": {"orientation": "h", "y": -0.16, "yanchor": "top", "tracegroupgap": 0},
        "yaxis": {**axis, "dtick": 1, "title": {"text": "error"}},
    }
    for panel, (key, title) in enumerate(_TITLES.items()):
        domain, ticks = [0.345 * panel, 0.345 * panel + 0.31], 1 if panel else "D2"
        layout[key] = {**axis, "dtick": ticks, "domain": domain, "title": {"text": title}}
    return {"data": traces, "layout": layout}


def study_figure(study: Study) -> Any:
    from plotly.graph_objects import Figure

    return Figure(_figure(study))


def render_study(study: Study) -> bytes:
    meaning = MEANINGS[study.reference]
    return fill(
        "study.html.jinja", study=study, meaning=meaning, duration=duration, data=_figure(study)
    )
