"""The modes of a linear system."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from cobond.analysis.linear.response import Matrix

_VANISHED = 1e-6
"""An eigenvalue of a transition matrix below this cannot be told from zero, for rounding."""


@dataclass(frozen=True)
class Mode:
    """A motion proportional to `shape * exp(eigenvalue * t)`; of a conjugate pair, the upper."""

    eigenvalue: complex
    shape: Mapping[str, complex]
    """By state, scaled so that the largest entry is 1."""

    @property
    def angular_frequency(self) -> float:
        """Of the oscillation, in rad/s."""
        return self.eigenvalue.imag

    @property
    def frequency(self) -> float:
        """In Hz."""
        return self.angular_frequency / math.tau

    @property
    def damping(self) -> float:
        """The damping ratio: 1 for a pure decay, 0 for no decay, negative for growth."""
        return -self.eigenvalue.real / abs(self.eigenvalue) if self.eigenvalue.real else 0.0

    @property
    def time_constant(self) -> float:
        """In s: infinite for no decay, negative for growth."""
        return -1 / self.eigenvalue.real if self.eigenvalue.real else math.inf

    @property
    def grows(self) -> bool:
        return self.eigenvalue.real > 1e-9 * abs(self.eigenvalue)

    def largest(self, count: int) -> list[str]:
        """The states that move most, the largest first."""
        names = sorted(self.shape, key=lambda name: -abs(self.shape[name]))[:count]
        return [name for name in names if abs(self.shape[name]) > 1e-7]


Spectrum: TypeAlias = tuple[NDArray[np.complex128], tuple[Mode, ...]]
"""The eigenvalues and the modes, the slowest first."""


def modes_of_flow(A: Matrix, names: Sequence[str]) -> Spectrum:
    """The modes of `dx/dt = A x`."""
    values, vectors = np.linalg.eig(A)
    return _spectrum(values.astype(complex), vectors, abs(values).max(initial=0.0), names)


def modes_of_map(transition: Matrix, period: float, names: Sequence[str]) -> Spectrum:
    """The modes of `x(t + period) = transition x(t)`, except those that vanish within a period."""
    factors, vectors = np.linalg.eig(transition)
    kept = abs(factors) > _VANISHED
    # Adding 0j turns an imaginary -0.0 into 0.0, so that a negative factor gets +pi.
    return _spectrum(np.log(factors[kept] + 0j) / period, vectors[:, kept], 1 / period, names)


def _spectrum(
    values: NDArray[np.complex128], vectors: NDArray[Any], scale: float, names: Sequence[str]
) -> Spectrum:
    # Zero what is only rounding error, or a lossless mode would seem to grow or to decay.
    noise = 8 * len(names) * np.finfo(float).eps * scale
    values.real[abs(values.real) <= noise] = 0.0
    values.imag[abs(values.imag) <= noise] = 0.0
    order = np.lexsort((-values.imag, abs(values)))
    modes = []
    for n in order[values[order].imag >= 0]:
        shape = vectors[:, n] / vectors[abs(vectors[:, n]).argmax(), n]
        modes.append(Mode(complex(values[n]), dict(zip(names, map(complex, shape), strict=True))))
    return values[order], tuple(modes)
