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
_PANELS = (("step", "fixed step [s]"), ("tolerance", "tolerance"), ("seconds", "stepping time [s]"))


def _figure(study: Study) -> dict[str, Any]:
    traces = []
    series = itertools.groupby(study.points, lambda p: (p.scheme, p.degree, p.step is None))
    for (scheme, degree, is_adaptive), group in series:
        points = [point for point in group if 0 < point.error < math.inf]
        dash, symbol = _STYLES.get(scheme, ("dashdot", "diamond"))
        name = f"{scheme}, tolerance" if is_adaptive else f"{scheme}, degree {degree}"
        if not is_adaptive and (scheme, degree) in study.orders:
            name += f" (order {study.orders[scheme, degree]:.2f})"
        for panel in (1 if is_adaptive else 0, 2):
            traces.append(
                {
                    "type": "scatter",
                    "mode": "lines+markers",
                    "x": [getattr(point, _PANELS[panel][0]) for point in points],
                    "y": [point.error for point in points],
                    "xaxis": ("x", "x2", "x3")[panel],
                    "name": name,
                    "legendgroup": name,
                    "showlegend": panel == 2,
                    "line": {
                        "color": _COLOURS[None if is_adaptive else degree],
                        "dash": dash,
                        "width": 1.5,
                    },
                    "marker": {"symbol": symbol, "size": 7},
                }
            )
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
    for panel, (key, (_, title)) in enumerate(
        zip(("xaxis", "xaxis2", "xaxis3"), _PANELS, strict=True)
    ):
        domain = [0.345 * panel, 0.345 * panel + 0.31]
        ticks = {"dtick": "D2"} if panel == 0 else {"dtick": 1}
        layout[key] = {**axis, **ticks, "domain": domain, "title": {"text": title}}
    return {"data": traces, "layout": layout}


def study_figure(study: Study) -> Any:
    from plotly.graph_objects import Figure

    return Figure(_figure(study))


def render_study(study: Study) -> bytes:
    meaning = MEANINGS[study.reference]
    return fill(
        "study.html.jinja", study=study, meaning=meaning, duration=duration, data=_figure(study)
    )
