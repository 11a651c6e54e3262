"""Making a fixed-point iteration converge."""

from __future__ import annotations

import numpy as np

from cobond.coupling.parts import Vector

_INDEPENDENCE = 1e-3
"""A secant is dropped when newer ones explain all but this share of it."""


class IqnIls:
    """Interface quasi-Newton with an inverse Jacobian from least squares (Degroote, 2009).

    Secants outlive their step, so that a linear system is solved by the second sweep.
    """

    def __init__(self, most_secants: int = 50) -> None:
        self._most = most_secants
        self._secants: list[tuple[Vector, Vector]] = []
        """Changes of the residual and of the result, newest first."""
        self._last: tuple[Vector, Vector] | None = None
        self._scales = np.ones(1)
        self._basis: tuple[Vector, Vector] | None = None

    def begin(self, scales: Vector) -> None:
        self._last, self._scales = None, scales

    def improve(self, guess: Vector, result: Vector) -> Vector:
        residual = result - guess
        if self._last is not None:
            self._secants.insert(0, (residual - self._last[0], result - self._last[1]))
        if self._last is not None or self._basis is None:
            self._basis = self._orthogonalise()
        self._last = residual, result
        directions, effects = self._basis
        return result - (directions @ residual) @ effects

    def _orthogonalise(self) -> tuple[Vector, Vector]:
        size = len(self._scales)
        directions, effects, kept = np.empty((0, size)), np.empty((0, size)), []
        for secant in self._secants[: self._most]:
            # Scale first, or kelvins swamp amperes.
            change = secant[0] / self._scales
            shares = directions @ change
            rest = change - shares @ directions
            length = np.linalg.norm(rest)
            if length > _INDEPENDENCE * np.linalg.norm(change):
                directions = np.vstack([directions, rest / length])
                effects = np.vstack([effects, (secant[1] - shares @ effects) / length])
                kept.append(secant)
        self._secants = kept
        return directions / self._scales, effects
