"""Weighted least squares by SciPy's trust region, with each signal's noise estimated in turn."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Literal

import numpy as np
from scipy.optimize import least_squares

from cobond.analysis.fitting.differences import Model
from cobond.results.rows import Array

Loss = Literal["linear", "huber", "soft_l1", "cauchy"]
LOSS_SCALES = {"linear": 1.0, "huber": 1.345, "soft_l1": 1.287, "cauchy": 2.385}
"""In units of the noise. Each loses 5% of the efficiency of least squares on normal noise."""

_NEAR_ENOUGH = 0.03
"""A step of Gauss and Newton, in standard errors."""
_LEAST_NOISE = 1e-7
"""As a share of the signal's range. No run is more exact."""
_PULL = 1e-3
"""Towards the start. It holds only a parameter that the data say nothing about."""
_MOST_ROUNDS, _MOST_STEPS = 12, 100


class _Arrived(Exception):
    pass


class Search:
    def __init__(
        self,
        model: Model,
        measured: Array,
        signals: Sequence[str],
        kinds: Array,
        ranges: Array,
        noise: Mapping[str, float],
        loss: Loss,
        on_step: Callable[[], None],
    ) -> None:
        """`kinds` has, for each measured value, the index of its signal."""
        self.model, self.measured, self.kinds, self.loss = model, measured, kinds.astype(int), loss
        self._ranges, self._on_step = ranges, on_step
        self.given = np.array([noise.get(name, np.nan) for name in signals])
        self.noise = np.where(np.isnan(self.given), ranges / 10, self.given)
        self.x = np.ones(len(model.unknowns))

    def residuals(self, simulated: Array) -> Array:
        """In units of the noise."""
        return np.asarray((simulated - self.measured) / self.noise[self.kinds])

    def weights(self, residuals: Array) -> tuple[Array, Array]:
        """The loss's slope over the residual, and its curvature. Least squares has 1 for both."""
        z = (residuals / LOSS_SCALES[self.loss]) ** 2
        if self.loss == "huber":
            return np.maximum(z, 1) ** -0.5, (z <= 1).astype(float)
        if self.loss == "soft_l1":
            return (1 + z) ** -0.5, (1 + z) ** -1.5
        if self.loss == "cauchy":
            return 1 / (1 + z), (1 - z) / (1 + z) ** 2
        return np.ones_like(z), np.ones_like(z)

    def scatter(self, simulated: Array) -> Array:
        """Of each signal about the fit. Under a robust loss, outliers do not count."""
        misses, count = abs(simulated - self.measured), len(self.measured)
        own = [misses[self.kinds == n] for n in range(len(self.noise))]
        if self.loss == "linear":
            sizes = np.array([np.sqrt(np.mean(each**2)) for each in own])
        else:
            sizes = 1.4826 * np.array([np.median(each) for each in own])
        freedom = np.sqrt(count / max(count - len(self.x), 1))
        return np.asarray(np.maximum(sizes * freedom, _LEAST_NOISE * self._ranges))

    def reweigh(self, simulated: Array) -> bool:
        """True if that changed a weight by much."""
        before = self.noise
        self.noise = np.where(np.isnan(self.given), self.scatter(simulated), self.given)
        return bool((abs(np.log(self.noise / before)) > 0.05).any())

    def step_left(self, slopes: Array, simulated: Array) -> tuple[Array, float]:
        """That of Gauss and Newton along these slopes, and its length in standard errors."""
        residuals = self.residuals(simulated)
        roots = np.sqrt(self.weights(residuals)[0])
        matrix = slopes * (roots / self.noise[self.kinds])[:, None]
        norms = np.linalg.norm(matrix, axis=0) + 1e-300
        step = -np.linalg.lstsq(matrix / norms, roots * residuals, rcond=1e-9)[0] / norms
        spread = max(float(np.sqrt(np.mean((roots * residuals) ** 2))), 1.0)
        return step, float(np.linalg.norm(matrix @ step)) / spread

    def is_same(self, simulated: Array, other: Array) -> bool:
        """To within the error of the runs."""
        allowed = 10 * self.model.runs.tolerance * self._ranges[self.kinds]
        return bool((abs(simulated - other) <= allowed).all())

    def run(self) -> bool:
        """True if it converged."""
        for _ in range(_MOST_ROUNDS):
            has_converged = self._descend()
            if not self.reweigh(self.model.known(self.x)):
                return has_converged
        return False

    def _descend(self) -> bool:
        model = self.model
        pull = np.array([_PULL if each.has_scale else 1e-12 for each in model.unknowns])

        def residuals(x: Array) -> Array:
            (simulated,) = model.at(x)
            if simulated is None:  # SciPy then tries a shorter step.
                return np.full(len(self.measured) + len(x), np.inf)
            return np.append(self.residuals(simulated), pull * (x - 1))

        def jacobian(x: Array) -> Array:
            self.x, simulated, slopes = x.copy(), model.known(x), model.slopes(x)
            self._on_step()
            if self.step_left(slopes, simulated)[1] < _NEAR_ENOUGH:
                raise _Arrived
            return np.vstack([slopes / self.noise[self.kinds, None], np.diag(pull)])

        try:
            with np.errstate(over="ignore", invalid="ignore"):
                found = least_squares(
                    residuals,
                    self.x,
                    jacobian,
                    (model.low, model.high),
                    loss=self.loss,
                    f_scale=LOSS_SCALES[self.loss],
                    ftol=_NEAR_ENOUGH**2 / len(self.measured),
                    xtol=1e-9,
                    gtol=None,
                    max_nfev=_MOST_STEPS + 10 * len(self.x),
                )
        except _Arrived:
            return True
        self.x = found.x
        return bool(found.status > 0)
