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

_MAX_ITERATIONS = 200
_MAX_HALVINGS = 60


def _linearised(
    residual: Residual, point: Vector, arguments: Sequence[Number]
) -> tuple[Vector, Vector]:
    results = residual(seeded(point), arguments)
    return np.array([plain(r) for r in results]), slope_matrix(results, len(point))


def _is_rounding(residual: Residual, point: Vector, arguments: Sequence[Number]) -> bool:
    """Whether the residuals are no more than the rounding of their terms."""
    results = residual(seeded(point), seeded(arguments, len(point)))
    return all(abs(plain(r)) <= 1e-14 * getattr(r, "term_size", 0.0) < np.inf for r in results)


def _iterate(residual: Residual, point: Vector, arguments: Sequence[Number]) -> Vector | None:
    floor = 1e-17 * abs(point)
    residuals, jacobian = _linearised(residual, point, arguments)
    for _ in range(_MAX_ITERATIONS):
        if not residuals.any():
            return point
        try:
            inverse = np.linalg.inv(jacobian)
        except np.linalg.LinAlgError:
            break
        step = inverse @ residuals
        if not (np.isfinite(step).all() and np.isfinite(jacobian).all()):
            break
        if (abs(step) <= 1e-10 * abs(point) + floor).all():
            return point - step
        # Residuals differ in unit, so progress is judged by the step that they would cause.
        weights = 1 / (abs(point) + abs(step) + 1e-300)
        size = np.linalg.norm(weights * step)
        for halving in range(_MAX_HALVINGS):
            damping = 0.5**halving
            trial = point - damping * step
            residuals, jacobian = _linearised(residual, trial, arguments)
            if np.linalg.norm(weights * (inverse @ residuals)) <= (1 - damping / 2) * size:
                break
            if halving == 0 and _is_rounding(residual, point, arguments):
                return point
        else:
            break
        point = trial
    return point if _is_rounding(residual, point, arguments) else None


def find_root(
    residual: Residual, arguments: Sequence[float], last: Sequence[float], guess: Sequence[float]
) -> list[float] | None:
    """The root that continues the `last` one, else one near the declared `guess`, else None."""
    known = [np.float64(argument) for argument in arguments]
    with np.errstate(all="ignore"):
        # The shifts leave a guess at which the slope is zero or infinite, as for q·|q| at 0.
        for start, shift in ((last, 0.0), (guess, 0.0), (guess, 1.0), (guess, -1.0)):
            root = _iterate(residual, np.array(start, float) + shift, known)
            if root is not None:
                return list(root.tolist())
    return None


def with_slopes(residual: Residual, root: list[float], arguments: Sequence[Number]) -> list[Number]:
    """The root with its derivatives, by the implicit function theorem."""
    point = np.array(root)
    _, jacobian = _linearised(residual, point, [plain(argument) for argument in arguments])
    try:
        inverse = np.linalg.inv(jacobian)
    except np.linalg.LinAlgError:
        inverse = np.full_like(jacobian, np.nan)
    results = residual(list(point), arguments)
    return [
        chain(value, *zip(-row, results, strict=True))
        for value, row in zip(point, inverse, strict=True)
    ]
