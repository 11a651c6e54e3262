"""Solving an algebraic loop at one instant."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from cobond.coupling.parts import Vector
from cobond.coupling.state import Stateful
from cobond.engine.memory import Buffer, Memory

_PRECISION = 1e-13
"""The scaled residual that Newton's method aims for."""
_ACCEPTABLE = 1e-9
"""Rounding inside an FMU can stall the iteration short of the precision sought."""
_AMPLIFIED = 1e-6
"""What is acceptable where the guess cannot get any nearer, because of a high loop gain."""
_MOST_ITERATIONS = 50
_DIFFERENCE_STEP = 1e-7
_BRACKETS = np.outer(1e-6 * 8.0 ** np.arange(24), (1, -1)).ravel()
"""The distances from a guess, relative to its scale, at which a change of sign is looked for."""
_MOST_KINKS = 100
_KINK = 0.1
"""A residual has left its straight line once it is off by this share of its way along it."""

ResidualFunction: TypeAlias = Callable[[Vector], Vector]


class Unsolved(Exception):
    def __init__(self, slots: tuple[int, ...], residual: Vector) -> None:
        self.slots, self.residual = slots, residual


class LoopSolver(Stateful):
    """Damped Newton iteration on `guess = evaluate(guess)`, keeping its Jacobian while it serves.

    Discrete signals have no Jacobian, and are simply passed round until they stop changing.
    """

    state_fields = ("inverse", "_solved")

    def __init__(self, slots: tuple[int, ...], continuous: int, memory: Memory) -> None:
        self._memory = memory
        self._smooth = np.array([slot for slot in slots if slot < continuous], np.intp)
        self._discrete = [slot for slot in slots if slot >= continuous]
        self._values = memory.buffers[Buffer.VALUE]
        self.inverse: Vector | None = None
        self._solved: tuple[Vector, Vector] | None = None
        """The last solution, and the values that it gave."""

    def solve(self, evaluate: Callable[[], object]) -> None:
        values = self._values
        for _ in range(_MOST_ITERATIONS):
            assumed = values[self._discrete]

            def residual_at(guess: Vector, assumed: Vector = assumed) -> Vector:
                values[self._smooth], values[self._discrete] = guess, assumed
                evaluate()
                return np.asarray(values[self._smooth] - guess)

            with np.errstate(all="ignore"):
                guess = self._first_guess()
                try:
                    solution = self._newton(residual_at, guess)
                except Unsolved:
                    found = self._bisect(residual_at, guess) if len(guess) == 1 else None
                    if found is None and (found := self._follow(residual_at, guess)) is None:
                        raise
                    solution = found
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

    def _newton(self, evaluate: ResidualFunction, guess: Vector) -> Vector:
        residual = evaluate(guess)
        if not residual.any():
            return guess
        known = np.maximum(self._memory.scales(self._smooth), np.abs(guess))
        is_fresh = is_nearest = False
        for _ in range(_MOST_ITERATIONS):
            scales = _scales(known, guess, residual)
            size = np.abs(residual / scales).max()
            if size <= _PRECISION:
                return guess
            if not np.isfinite(size):
                break
            if self.inverse is None:
                self.inverse, is_fresh = (
                    _invert(evaluate, guess, residual, scales, _DIFFERENCE_STEP),
                    True,
                )
            change = self.inverse @ residual
            is_nearest = is_fresh and np.abs(change / scales).max() <= _PRECISION
            for share in 0.5 ** np.arange(20 if is_fresh and not is_nearest else 1):
                trial = evaluate(guess - share * change)
                trial_size = np.abs(trial / scales).max()
                if trial_size < size:
                    guess, residual = guess - share * change, trial
                    break
            else:
                if is_fresh or size <= _ACCEPTABLE / 100:
                    break
            if not trial_size < 0.01 * size and not trial_size <= _PRECISION:
                self.inverse = None
            is_fresh = False
        residual = evaluate(guess)
        # A high gain turns the last digit of the best guess there is into a larger residual.
        if not np.abs(residual / scales).max() <= (_AMPLIFIED if is_nearest else _ACCEPTABLE):
            self.inverse = None
            raise Unsolved(tuple(self._smooth), residual)
        return guess

    def _bisect(self, evaluate: ResidualFunction, guess: Vector) -> Vector | None:
        """For one signal: the nearest change of the residual's sign, if that is a solution.

        Only signs count here, so it copes with a diode's exponential, which is flat on one side
        of the solution and overflows on the other.
        """
        near, known = np.nan_to_num([guess, self._memory.scales(self._smooth)], posinf=0, neginf=0)
        scale = _scales(known, near, np.zeros(1))
        side = np.sign(evaluate(near))
        ends = (near + distance * scale for distance in _BRACKETS)
        if (far := next((end for end in ends if side * evaluate(end) <= 0), None)) is None:
            return None
        while abs(far - near) > np.spacing(np.maximum(abs(near), _PRECISION * scale)):
            middle = (near + far) / 2
            near, far = (middle, far) if side * evaluate(middle) > 0 else (near, middle)
        residual = evaluate(far)
        return far if abs(residual) <= _AMPLIFIED * np.maximum(known, abs(far)) else None

    def _follow(self, evaluate: ResidualFunction, guess: Vector) -> Vector | None:
        """Shrink the residual along a straight line, with a new Jacobian just past each kink.

        Newton's steps overshoot from limit to limit, and their damping can stall at a kink. This
        is slower, but crosses any number of them (Katzenelson's method).
        """
        residual, known, delta = evaluate(guess), np.abs(guess), _DIFFERENCE_STEP
        for _ in range(_MOST_KINKS):
            scales = _scales(known, guess, residual)
            change = _invert(evaluate, guess, residual, scales, delta) @ residual
            size, length = np.abs(residual / scales).max(), np.abs(change / scales).max()
            if size <= (_AMPLIFIED if length <= _PRECISION else _PRECISION):
                evaluate(guess)
                return guess
            if not 0 < length < np.inf:
                break
            straight, bent, share = 0.0, 1.0, 1.0
            while (bent - straight) * length > _PRECISION / 100:
                miss = evaluate(guess - share * change) - (1 - share) * residual
                stray = np.abs(miss / scales).max() / (share * size)
                straight, bent = (share, bent) if stray <= _KINK else (straight, share)
                if _KINK < stray <= 2 * _KINK:
                    break
                share = (straight + bent) / 2
            if straight < 1:
                # The Jacobian's differences must not reach back across the kink.
                delta = min(
                    max(_KINK**2 * (bent - straight) * length, _PRECISION), _DIFFERENCE_STEP
                )
                bent = min(bent + 4 * delta / length, 1.0)
            guess = guess - bent * change
            residual = evaluate(guess)
        return None


def _scales(known: Vector, guess: Vector, residual: Vector) -> Vector:
    scales: Vector = np.maximum(known, np.maximum(np.abs(guess), np.abs(guess + residual)))
    scales[scales == 0] = 1.0
    return scales


def _invert(
    evaluate: ResidualFunction, guess: Vector, residual: Vector, scales: Vector, delta: float
) -> Vector:
    perturbed = [evaluate(guess + each) for each in np.diag(delta * scales)]
    scaled = (np.array(perturbed) - residual).T / (delta * scales[:, None])
    # Where the loop does not determine a signal, the pseudo-inverse leaves it alone.
    inverse: Vector = np.linalg.pinv(np.nan_to_num(scaled, posinf=0, neginf=0), rcond=1e-8)
    return scales[:, None] * inverse / scales
