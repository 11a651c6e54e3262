"""Choosing the degree of the polynomials that inputs follow."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class FixedDegree:
    degree: int

    def choose(self, errors: Sequence[float]) -> int:
        return self.degree


class BestDegree:
    """The degree that would have predicted the last step best.

    Higher degrees are less stable, and an instability shows first in their own errors.
    """

    def choose(self, errors: Sequence[float]) -> int:
        least = min(errors)
        # While the highest degree known is best, the one above it is worth trying.
        return 3 if errors[-1] == least else errors.index(least)
