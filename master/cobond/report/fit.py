"""The page of a fit: the values, and for each signal the data, the fit and the residuals."""

from __future__ import annotations

import math

import numpy as np

from cobond.analysis.fitting.result import Fit
from cobond.report.figures import thinned
from cobond.report.templates import fill

_MOST_POINTS = 3000


def render_fit(fit: Fit) -> bytes:
    data = [
        {
            name: list(map(np.ascontiguousarray, thinned(curve.time, values, _MOST_POINTS)))
            for name, values in (
                ("measured", curve.measured),
                ("fitted", curve.fitted),
                ("initial", curve.initial),
                ("residual", curve.measured - curve.fitted),
            )
        }
        for curve in fit.curves
    ]
    return fill("fit.html.jinja", fit=fit, math=math, data=data)
