"""The frequency response of a linear system, and the margins of a loop."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Matrix: TypeAlias = NDArray[np.float64]

_POINTS_PER_DECADE = 40
_DECADES_BEYOND = 2
"""How far the search reaches past the slowest and the fastest pole or zero."""


@dataclass(frozen=True)
class Margins:
    """Of several crossings, each is the one nearest to instability. With none it is infinite."""

    gain_margin: float
    """The factor on the loop's gain at which the closed loop is on the edge of stability."""
    phase_margin: float
    """In degrees."""
    crossover: float
    """In rad/s: where the gain is 1, and the phase margin is taken. NaN if there is none."""
    phase_crossover: float
    """In rad/s: where the phase is -180°, and the gain margin is taken. NaN if there is none."""
    is_stable: bool
    """Whether the closed loop is, by its poles. Margins alone cannot tell."""


@dataclass(frozen=True, eq=False)
class StateSpace:
    A: Matrix
    B: Matrix
    C: Matrix
    D: Matrix
    period: float | None = None
    """None in continuous time."""

    def between(self, inputs: list[int], outputs: list[int]) -> StateSpace:
        """With only the states that lie on a path from these inputs to these outputs."""
        B, C, depends = self.B[:, inputs], self.C[outputs], self.A != 0

        def reached(found: Any, edges: Any) -> Any:
            while (more := found | edges[:, found].any(axis=1)).sum() > found.sum():
                found = more
            return found

        kept = reached(B.any(axis=1), depends) & reached(C.any(axis=0), depends.T)
        D = self.D[np.ix_(outputs, inputs)]
        return StateSpace(self.A[np.ix_(kept, kept)], B[kept], C[:, kept], D, self.period)

    def response(self, frequencies: Matrix) -> NDArray[np.complex128]:
        """By angular frequency, output and input. It is infinite at a pole."""
        points = 1j * frequencies if self.period is None else np.exp(1j * frequencies * self.period)
        found, unit = np.empty((len(points), *self.D.shape), complex), np.eye(len(self.A))
        for n, point in enumerate(points):
            try:
                found[n] = self.C @ np.linalg.solve(point * unit - self.A, self.B) + self.D
            except np.linalg.LinAlgError:
                found[n] = math.inf
        return found

    def _as_rates(self, values: NDArray[Any]) -> NDArray[np.complex128]:
        """Finite poles or zeros, in 1/s."""
        values = values[np.isfinite(values)].astype(complex)
        if self.period:
            values = np.log(values[abs(values) > 1e-12]) / self.period
        return np.asarray(values, complex)

    def closed_poles(self) -> NDArray[np.complex128]:
        """Of one input and one output, under negative feedback."""
        gain = 1 + self.D[0, 0]
        return self._as_rates(np.linalg.eigvals(self.A - self.B @ self.C / (gain or 1e-300)))

    def frequencies(self, is_loop: bool = False) -> Matrix:
        """Of one input and one output: enough to show every feature, sharp resonances too."""
        from scipy.linalg import eigvals

        whole = np.block([[self.A, self.B], [self.C, self.D]])
        with np.errstate(all="ignore"):
            zeros = self._as_rates(eigvals(whole, np.diag([*[1.0] * len(self.A), 0.0])))
        poles = self._as_rates(np.linalg.eigvals(self.A))
        poles = np.append(poles, self.closed_poles() if is_loop else [])
        # Rounding moves a zero at infinity to a finite place, and a pole at 0 off it.
        fastest = abs(poles).max(initial=0.0) or 1.0
        features = np.append(poles, zeros[abs(zeros) < 1e4 * fastest])
        features = features[abs(features) > 1e-9 * fastest]
        sizes = abs(features) if len(features) else np.ones(1)
        high = math.pi / self.period if self.period else sizes.max() * 10**_DECADES_BEYOND
        low = min(sizes.min(), high) / 10**_DECADES_BEYOND
        grid = [np.geomspace(low, high, int(_POINTS_PER_DECADE * math.log10(high / low)))]
        for sharp in features[features.imag > 5 * abs(features.real)]:
            width = max(abs(sharp.real), 1e-7 * sharp.imag)
            grid.append(sharp.imag + width * np.sinh(np.linspace(-3, 3, 14)))
        found = np.unique(np.concatenate(grid))
        return np.extract((low <= found) & (found <= high), found)

    def margins(self) -> Margins:
        """Of one input and one output, as the open loop of a negative feedback."""
        from scipy.optimize import brentq

        def at(frequency: float) -> complex:
            return complex(self.response(np.array([frequency]))[0, 0, 0])

        grid = self.frequencies(is_loop=True)
        values = self.response(grid)[:, 0, 0]

        def roots(function: Callable[[Any], Any]) -> list[float]:
            signs = np.sign(function(values))
            return [
                brentq(lambda w: function(at(w)), grid[n], grid[n + 1], xtol=1e-14 * grid[n])
                for n in np.flatnonzero((signs[:-1] * signs[1:] <= 0) & (signs[:-1] != 0))
            ]

        phases = {w: np.degrees(np.angle(at(w))) % 360 - 180 for w in roots(lambda z: abs(z) - 1)}
        # The response is real at both ends. A pole on the axis also turns its sign, and is none.
        ends = [0.0] * bool(abs(values[0].imag) < 0.1 * abs(values[0].real))
        ends += [float(grid[-1])] * bool(self.period)
        gains = {
            w: -1 / z.real
            for w in (*ends, *roots(np.imag))
            if -1e9 < (z := at(w)).real < -1e-12 and abs(z.imag) < -1e-6 * z.real
        }
        crossover = min(phases, key=lambda w: abs(phases[w]), default=math.nan)
        phase_crossover = min(gains, key=lambda w: abs(math.log(gains[w])), default=math.nan)
        poles = self.closed_poles()
        return Margins(
            gains.get(phase_crossover, math.inf),
            float(phases.get(crossover, math.inf)),
            crossover,
            phase_crossover,
            bool((poles.real <= 1e-12 * abs(poles).max(initial=0.0)).all()),
        )
