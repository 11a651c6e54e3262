"""Solving an algebraic loop at one instant."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import TypeAlias

import numpy as np

from cobond.coupling.parts import Vector
from cobond.coupling.state import Stateful
from cobond.engine.memory import Buffer, Memory
from cobond.engine.plan import Loop, Program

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
_SHARES = 0.5 ** np.arange(60)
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

    state_fields = ("inverse", "_solved", "_is_steep")

    def __init__(self, loop: Loop, continuous: int, memory: Memory) -> None:
        self._loop, self._memory, slots = loop, memory, loop.slots
        self._all_smooth = [j for own, _ in loop.outputs for j in own if j < continuous]
        self._smooth = np.array([slot for slot in slots if slot < continuous], np.intp)
        self._discrete = [slot for slot in slots if slot >= continuous]
        self._values = memory.buffers[Buffer.VALUE]
        self.inverse: Vector | None = None
        self._solved: tuple[Vector, Vector] | None = None
        """The last solution, and the values that it gave."""
        self._is_steep = False
        """The last solution was found only with all outputs as unknowns."""

    def solve(self, run: Callable[[Program], object]) -> None:
        values = self._values
        for _ in range(_MOST_ITERATIONS):
            assumed = values[self._discrete]

            def residual_at(guess: Vector, assumed: Vector = assumed) -> Vector:
                values[self._smooth], values[self._discrete] = guess, assumed
                run(self._loop.evaluate)
                return np.asarray(values[self._smooth] - guess)

            with np.errstate(all="ignore"):
                solution = self._solve_smooth(run, residual_at)
            self._solved = (solution, values[self._smooth])
            if np.array_equal(values[self._discrete], assumed):
                return
        raise Unsolved(tuple(self._discrete), values[self._discrete] - assumed)

    def _solve_smooth(self, run: Callable[[Program], object], evaluate: ResidualFunction) -> Vector:
        guess, assumed = self._first_guess(), self._values[self._discrete]
        known = np.maximum(self._memory.scales(self._smooth), np.abs(guess))

        def untorn() -> Vector | None:
            near, found = self._untorn(run, guess, assumed), None
            with suppress(Unsolved):
                found = near if near is None else self._newton(evaluate, near, known)
            self._is_steep = found is not None
            return found

        is_new = self._solved and guess is not self._solved[0]
        if self._is_steep and is_new and (found := untorn()) is not None:
            return found
        try:
            return self._newton(evaluate, guess, known)
        except Unsolved:
            found = self._bisect(evaluate, guess, known) if len(guess) == 1 else None
            found = untorn() if found is None else found
            if found is None and (found := self._follow(evaluate, guess)) is None:
                raise
            return found

    def _first_guess(self) -> Vector:
        """Solving again must give the same digits, or an event's iteration would never rest."""
        values: Vector = self._values[self._smooth]
        if self._solved and np.array_equal(values, self._solved[1]):
            return self._solved[0]
        return values

    def _newton(self, evaluate: ResidualFunction, guess: Vector, known: Vector) -> Vector:
        """`known` is how large the signals have been.

        The iteration also counts the size of the first result, or it could not finish with a signal
        that cancels to zero. But that result may lie far up an exponential. So a residual that is
        large without it must be one that the last digits of the guess explain.
        """
        guess, residual = self._iterate(evaluate, guess)
        scales = _scales(known, guess, residual)
        if (is_large := np.abs(residual) > _ACCEPTABLE * scales).any():
            moved = np.array([evaluate(guess + each) for each in np.diag(_ACCEPTABLE * scales)])
            explained = np.abs(moved - residual).sum(axis=0) * (10 * _PRECISION / _ACCEPTABLE)
            if not (np.abs(residual) <= explained)[is_large].all():
                self.inverse = None
                raise Unsolved(tuple(self._smooth), residual)
            evaluate(guess)
        return guess

    def _iterate(self, evaluate: ResidualFunction, guess: Vector) -> tuple[Vector, Vector]:
        residual = evaluate(guess)
        if not residual.any():
            return guess, residual
        known = np.maximum(self._memory.scales(self._smooth), np.abs(guess))
        is_fresh = is_nearest = False
        for _ in range(_MOST_ITERATIONS):
            scales = _scales(known, guess, residual)
            size = np.abs(residual / scales).max()
            if size <= _PRECISION:
                return guess, residual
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
        return guess, residual

    def _untorn(
        self, run: Callable[[Program], object], guess: Vector, assumed: Vector
    ) -> Vector | None:
        """Solve for all the loop's outputs at once, each computed from guesses of the others.

        Round the loop, one diode's exponential feeds another's, which no Newton step can follow.
        Taken one by one, the members' laws are as mild as in a circuit simulator.
        """
        values, slots = self._values, self._all_smooth

        def residual_at(point: Vector) -> Vector:
            results = {}
            for own, program in self._loop.outputs:
                values[slots], values[self._discrete] = point, assumed
                run(program)
                results.update({j: values[j] for j in own})
            return np.asarray([results[j] for j in slots] - point)

        if len(slots) <= len(self._smooth):
            return None
        torn = [slots.index(j) for j in self._smooth]
        for first in (self._solved[0] if self._solved else guess, 0.0):
            start = np.zeros(len(slots))
            start[torn] = first
            if (found := _damped_newton(residual_at, start)) is not None:
                return found[torn]
        return None

    def _bisect(self, evaluate: ResidualFunction, guess: Vector, known: Vector) -> Vector | None:
        """For one signal: the nearest change of the residual's sign, if that is a solution.

        Only signs count here, so it copes with a diode's exponential, which is flat on one side
        of the solution and overflows on the other.
        """
        near, known = np.nan_to_num([guess, known], posinf=0, neginf=0)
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
            while (bent - straight) * length > _PRECISION / 100 and bent - straight > 1e-15 * bent:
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


def _damped_newton(evaluate: ResidualFunction, point: Vector) -> Vector | None:
    """A step is halved until the next correction would be shorter (Deuflhard's test)."""
    residual = evaluate(point)
    for _ in range(_MOST_ITERATIONS):
        deltas = _DIFFERENCE_STEP * np.where(point == 0, 1.0, np.abs(point))
        jacobian = (np.array([evaluate(point + d) for d in np.diag(deltas)]) - residual).T / deltas
        # An output's slope by its own guess is known, even if its residual swamps the difference.
        jacobian[np.diag(jacobian.diagonal() == 0)] = -1.0
        try:
            inverse = np.linalg.inv(jacobian)
        except np.linalg.LinAlgError:
            return None
        change = inverse @ residual
        scales = _scales(np.zeros(len(point)), point, -change)
        length = np.linalg.norm(change / scales)
        if not np.isfinite(length):
            return None
        for share in _SHARES:
            residual = evaluate(trial := point - share * change)
            if np.linalg.norm(inverse @ residual / scales) < length:
                break
        else:
            return point if length <= _AMPLIFIED else None
        point = np.asarray(trial)
        if length <= _ACCEPTABLE:
            return point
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
