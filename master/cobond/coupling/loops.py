"""Solving an algebraic loop at one instant."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from cobond.coupling.memory import Memory, Plane
from cobond.coupling.parts import Vector

_PRECISION = 1e-13
_ACCEPTABLE = 1e-9
"""Rounding inside an FMU can stall the iteration short of the precision sought."""
_AMPLIFIED = 1e-6
_MOST_ITERATIONS = 50
_NUDGE = 1e-7


class Unsolved(Exception):
    def __init__(self, slots: tuple[int, ...], residual: Vector) -> None:
        self.slots, self.residual = slots, residual


class LoopSolver:
    """Damped Newton iteration on `guess = evaluate(guess)`, keeping its Jacobian while it serves.

    Discrete signals have no Jacobian, and are simply passed round until they stop changing.
    """

    def __init__(self, slots: tuple[int, ...], continuous: int, memory: Memory) -> None:
        self._slots, self._memory = slots, memory
        self._smooth = np.array([slot for slot in slots if slot < continuous], np.intp)
        self._discrete = [slot for slot in slots if slot >= continuous]
        self._values = memory.planes[Plane.VALUE]
        self.inverse: Vector | None = None
        self._solved: tuple[Vector, Vector] | None = None
        """The last solution, and the values that it gave."""

    def solve(self, evaluate: Callable[[], None]) -> None:
        values = self._values
        for _ in range(_MOST_ITERATIONS):
            assumed = values[self._discrete]

            def residual(guess: Vector, assumed: Vector = assumed) -> Vector:
                values[self._smooth], values[self._discrete] = guess, assumed
                evaluate()
                return np.asarray(values[self._smooth] - guess)

            with np.errstate(all="ignore"):
                solution = self._newton(residual, self._first_guess())
            self._solved = (solution, values[self._smooth])
            if np.array_equal(values[self._discrete], assumed):
                return
        raise Unsolved(tuple(self._discrete), values[self._discrete] - assumed)

    def _first_guess(self) -> Vector:
        """Solving again must give the same digits, or an event's iteration would never rest."""
        values: Vector = self._values[self._smooth]
        if self._solved and np.array_equal(values, self._solved[1]):
            return self._solved[0]
        return values

    def _newton(self, residual: Callable[[Vector], Vector], guess: Vector) -> Vector:
        missing = residual(guess)
        if not missing.any():
            return guess
        known = np.maximum(self._memory.scales(self._smooth), np.abs(guess))
        is_fresh = is_nearest = False
        for _ in range(_MOST_ITERATIONS):
            scales = np.maximum(known, np.maximum(np.abs(guess), np.abs(guess + missing)))
            scales[scales == 0] = 1.0
            size = np.abs(missing / scales).max()
            if size <= _PRECISION:
                return guess
            if not np.isfinite(size):
                break
            if self.inverse is None:
                self.inverse, is_fresh = self._invert(residual, guess, missing, scales), True
            change = self.inverse @ missing
            is_nearest = is_fresh and np.abs(change / scales).max() <= _PRECISION
            for share in 0.5 ** np.arange(20 if is_fresh and not is_nearest else 1):
                trial = residual(guess - share * change)
                trial_size = np.abs(trial / scales).max()
                if trial_size < size:
                    guess, missing = guess - share * change, trial
                    break
            else:
                if is_fresh or size <= _ACCEPTABLE / 100:
                    break
            if not trial_size < 0.01 * size and not trial_size <= _PRECISION:
                self.inverse = None
            is_fresh = False
        missing = residual(guess)
        # A high gain turns the last digit of the best guess there is into a larger residual.
        if not np.abs(missing / scales).max() <= (_AMPLIFIED if is_nearest else _ACCEPTABLE):
            self.inverse = None
            raise Unsolved(tuple(self._smooth), missing)
        return guess

    @staticmethod
    def _invert(
        residual: Callable[[Vector], Vector], guess: Vector, missing: Vector, scales: Vector
    ) -> Vector:
        nudged = [residual(guess + nudge) for nudge in np.diag(_NUDGE * scales)]
        scaled = (np.array(nudged) - missing).T / (_NUDGE * scales[:, None])
        # Where the loop does not determine a signal, the pseudo-inverse leaves it alone.
        inverse: Vector = np.linalg.pinv(np.nan_to_num(scaled, posinf=0, neginf=0), rcond=1e-8)
        return scales[:, None] * inverse / scales
