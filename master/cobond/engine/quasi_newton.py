"""Broyden's method for `guess = result`, on a part of the workspace.

`native/kernel_iteration.h` does the same arithmetic. The inverse Jacobian outlives each solution,
so the next begins with what the last has learnt. Its updates are projected (Gay and Schnabel),
which solves a linear problem of n unknowns in at most n + 1 improvements.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import Any

MAX_UNKNOWNS = 64
"""The Jacobian is dense. Larger problems are left to Python, which then costs no more."""
INDEPENDENCE = 0.1
"""A secant starts a new basis if the earlier ones explain all but this share of it."""

LEAST, STALLED, PRECISION, RANK, ROUND = range(5)
"""The first cells: the least residual so far, the rounds since that last halved, the residual that
is sought, the number of secants in the basis, and the number of rounds."""
_HEAD = ROUND + 1


def cells_for(unknowns: int) -> int:
    return _HEAD + 5 * unknowns + 2 * unknowns * unknowns


def _dot(first: Iterable[float], second: Iterable[float]) -> float:
    total = 0.0
    for a, b in zip(first, second, strict=True):
        total += a * b
    return total


class QuasiNewton:
    def __init__(self, workspace: Any, offset: int, n: int) -> None:
        self.head = workspace[offset : offset + _HEAD]
        rows = [workspace[offset + _HEAD + n * row :][:n] for row in range(5 + 2 * n)]
        self.guess, self.first_guess, self.weights, self._residual, self._result = rows[:5]
        self._inverse, self._basis = rows[5 : 5 + n], rows[5 + n :]
        """How the result changes with the residual; and this solution's secants, orthonormal."""

    def begin(self, guess: Sequence[float]) -> None:
        for i, value in enumerate(guess):
            self.guess[i] = self.first_guess[i] = value
        self.head[LEAST] = math.inf
        self.head[STALLED] = self.head[RANK] = self.head[ROUND] = 0.0

    def note(self, residual: float) -> None:
        is_progress = residual < self.head[LEAST] / 2
        self.head[STALLED] = 0.0 if is_progress else self.head[STALLED] + 1
        self.head[LEAST] = residual if is_progress else self.head[LEAST]
        self.head[ROUND] += 1

    def forget(self) -> None:
        for row in self._inverse:
            for j in range(len(row)):
                row[j] = 0.0

    def learn(self, result: Sequence[float]) -> None:
        """Take in the secant from the last guess to this one."""
        residual = [value - guess for value, guess in zip(result, self.guess, strict=True)]
        if self.head[ROUND] > 1:
            self._update(
                [now - last for now, last in zip(residual, self._residual, strict=True)], result
            )
        for i, value in enumerate(result):
            self._residual[i], self._result[i] = residual[i], value

    def _update(self, change: list[float], result: Sequence[float]) -> None:
        scaled = [each * weight for each, weight in zip(change, self.weights, strict=True)]
        whole, rank, rest = _dot(scaled, scaled), int(self.head[RANK]), scaled
        # So near the precision sought, a secant is mostly noise.
        if not 100 * self.head[PRECISION] * self.head[PRECISION] < whole < math.inf:
            return
        for direction in self._basis[:rank]:
            share = _dot(direction, rest)
            rest = [each - share * along for each, along in zip(rest, direction, strict=True)]
        square = _dot(rest, rest)
        if rank == len(result) or not square > INDEPENDENCE * INDEPENDENCE * whole:
            rest, square, rank = scaled, whole, 0
        for row, value, last in zip(self._inverse, result, self._result, strict=True):
            miss = (value - last - _dot(row, change)) / square
            for j, each in enumerate(rest):
                row[j] += miss * (each * self.weights[j])
        for j, each in enumerate(rest):
            self._basis[rank][j] = each / math.sqrt(square)
        self.head[RANK] = rank + 1.0

    def improve(self) -> list[float]:
        for i, row in enumerate(self._inverse):
            self.guess[i] = self._result[i] - _dot(row, self._residual)
        return list(self.guess)
