"""Newton's method for equations without a closed form. No tolerance here has a unit."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from .duals import Number, chain, plain, seeded, slope_matrix

Vector: TypeAlias = NDArray[np.float64]
Residual: TypeAlias = Callable[[Sequence[Number], Sequence[Number]], list[Number]]
"""The residuals as a function of the unknowns and the known arguments."""

# The method and its limits are those of native/newton.c, so that both find the same root.
_MAX_ITERATIONS = 300
_MAX_HALVINGS = 50
_SHIFTS = (0.0, *(sign * x for x in (1, 1e-3, 1e3, 10, 100, 1e6, 1e-6, 1e9) for sign in (1, -1)))
"""From the guess, which may sit where the slope is zero or undefined, or outside a domain."""
_EPSILON = float(np.finfo(float).eps)
_NEAR_ROUNDING = 1e-13
"""A residual norm below this is a solution, if a full step does not reduce it."""


def _linearised(
    residual: Residual, point: Vector, arguments: Sequence[Number]
) -> tuple[Vector, Vector, Vector]:
    """The residuals, the sizes of their terms, and their Jacobian."""
    results = residual(seeded(point), arguments)
    sizes = np.array([getattr(result, "term_size", 0.0) for result in results])
    return np.array([plain(r) for r in results]), sizes, slope_matrix(results, len(point))


def _norm(residuals: Vector, sizes: Vector) -> float:
    """Measured against the sizes of their terms, residuals of any unit can be compared."""
    return float((abs(residuals) / np.where(sizes > 0, sizes, np.inf)).sum())


def _iterate(residual: Residual, point: Vector, arguments: Sequence[Number]) -> Vector | None:
    residuals, sizes, jacobian = _linearised(residual, point, arguments)
    for _ in range(_MAX_ITERATIONS):
        before, weights, start = _norm(residuals, sizes), sizes, point
        if not np.isfinite(before + sizes.sum()):
            return None
        if before <= 2 * len(point) * _EPSILON:
            return point
        try:
            step = np.linalg.solve(jacobian, residuals)
        except np.linalg.LinAlgError:
            return None
        if (abs(step) + abs(point)).sum() < 1e-40:  # A multiple root at zero is never reached.
            return point
        for halving in range(_MAX_HALVINGS + 1):
            length = 0.5**halving
            point = start - length * step
            residuals, sizes, jacobian = _linearised(residual, point, arguments)
            if _norm(residuals, weights) < (1 - length / 10) * before:
                break
            if before < _NEAR_ROUNDING:
                return start
        else:
            return None
    return None


def find_root(
    residual: Residual, arguments: Sequence[float], last: Sequence[float], guess: Sequence[float]
) -> list[float] | None:
    """The root that continues the `last` one, else one near the declared `guess`, else None."""
    known = [np.float64(argument) for argument in arguments]
    spread = 1 + 0.1 * np.arange(len(guess))
    with np.errstate(all="ignore"):
        for start, shift in ((last, 0.0), *((guess, shift) for shift in _SHIFTS)):
            root = _iterate(residual, np.array(start, float) + shift * spread, known)
            if root is not None:
                return list(root.tolist())
    return None


def with_slopes(residual: Residual, root: list[float], arguments: Sequence[Number]) -> list[Number]:
    """The root with its derivatives, by the implicit function theorem."""
    point = np.array(root)
    *_, jacobian = _linearised(residual, point, [plain(argument) for argument in arguments])
    try:
        inverse = np.linalg.inv(jacobian)
    except np.linalg.LinAlgError:
        inverse = np.full_like(jacobian, np.nan)
    results = residual(list(point), arguments)
    return [
        chain(value, *zip(-row, results, strict=True))
        for value, row in zip(point, inverse, strict=True)
    ]
