"""One step of RK45 (Dormand and Prince) on plain lists, with SciPy's coefficients.

Most communication steps need only a few, and setting up a solver for them on small arrays
costs several times as much as the steps do.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from scipy.integrate import RK45

Stages: TypeAlias = tuple[list[float], ...]
"""The rates that a step evaluated. The last are those at its end."""

_TABLEAU: Any = RK45
_, (_A1, *_), (_B1, _B2, *_), (_C1, _C2, _C3, *_), (_D1, _D2, _D3, _D4, _), _LAST = (
    _TABLEAU.A.tolist()
)
_F1, _F2, _F3, _F4, _F5 = _LAST
_, _T2, _T3, _T4, _T5, _ = _TABLEAU.C.tolist()
_W1, _, _W3, _W4, _W5, _W6 = _TABLEAU.B.tolist()
_E1, _, _E3, _E4, _E5, _E6, _E7 = _TABLEAU.E.tolist()


def rk45_step(
    rates: Callable[[float, list[float]], list[float]],
    time: float,
    y: list[float],
    k1: list[float],
    h: float,
) -> tuple[list[float], Stages, list[float]]:
    """From the states and their rates to the new states, the stages and the states' errors."""
    each = range(len(y))
    k2 = rates(time + _T2 * h, [y[i] + h * _A1 * k1[i] for i in each])
    k3 = rates(time + _T3 * h, [y[i] + h * (_B1 * k1[i] + _B2 * k2[i]) for i in each])
    k4 = rates(time + _T4 * h, [y[i] + h * (_C1 * k1[i] + _C2 * k2[i] + _C3 * k3[i]) for i in each])
    k5 = rates(
        time + _T5 * h,
        [y[i] + h * (_D1 * k1[i] + _D2 * k2[i] + _D3 * k3[i] + _D4 * k4[i]) for i in each],
    )
    k6 = rates(
        time + h,
        [
            y[i] + h * (_F1 * k1[i] + _F2 * k2[i] + _F3 * k3[i] + _F4 * k4[i] + _F5 * k5[i])
            for i in each
        ],
    )
    new = [
        y[i] + h * (_W1 * k1[i] + _W3 * k3[i] + _W4 * k4[i] + _W5 * k5[i] + _W6 * k6[i])
        for i in each
    ]
    k7 = rates(time + h, new)
    errors = [
        h * (_E1 * k1[i] + _E3 * k3[i] + _E4 * k4[i] + _E5 * k5[i] + _E6 * k6[i] + _E7 * k7[i])
        for i in each
    ]
    return new, (k1, k2, k3, k4, k5, k6, k7), errors


def dense_output(first: Any, last: Any, stages: Stages, h: float) -> Callable[[float], Any]:
    """RK45's interpolant: the states as a function of the time since the step began."""
    terms = h * np.dot(_TABLEAU.P.T, stages)

    def states(time: float) -> Any:
        if not 0 < time < h:
            return first if time <= 0 else last
        s = time / h
        return first + np.dot((s, s * s, s**3, s**4), terms)

    return states
