"""Choosing the size of the next step."""

from __future__ import annotations

import math

from cobond.coupling.parts import Attempt, Run, Verdict
from cobond.engine.step_control import MIN_FACTOR, SAFETY, growth, step_ratio

LOCAL_SHARE = 0.03
"""The share of a run's tolerance that each step's prediction error may have. Errors add up over the
steps, and the check of the whole run needs a margin. It only sets the cost: passes correct it."""
_ECCO_MAX_FACTOR = 1.5
"""As Sadjina and others have it."""
_TINY = 1e-10


class PredictionControl:
    """A PI controller that holds each step's prediction error to a share of the tolerance."""

    def __init__(self, tolerance: float) -> None:
        self.local_tolerance = LOCAL_SHARE * tolerance
        self.last_ratio = SAFETY

    def begin(self, run: Run) -> float | None:
        return None

    def judge(self, attempt: Attempt) -> Verdict:
        ratio = step_ratio(attempt.error, self.local_tolerance, attempt.order)
        if ratio > 1:
            return Verdict(False, attempt.step * max(MIN_FACTOR, SAFETY / ratio))
        factor, self.last_ratio = growth(ratio, self.last_ratio), ratio
        return Verdict(True, attempt.step * factor)


class Ecco:
    """Steps from the energy that the coupling makes or loses (Sadjina and others, 2017).

    Each step's residual energy is held near `tolerance` times the sum of the energy that it
    transmits and `energy_scale`, in J. With none given, that is the most that has passed through
    the bond so far. It never rejects a step, and its tolerance is no bound on the signals' error.
    """

    def __init__(self, tolerance: float, energy_scale: float | None = None) -> None:
        self._tolerance, self._energy_scale = tolerance, energy_scale
        self._last_error = 1.0
        self._passed: dict[int, float] = {}
        self._most_passed: dict[int, float] = {}

    def begin(self, run: Run) -> float | None:
        self._run = run
        return 1e-5 * (run.stop_time - run.start_time)

    def judge(self, attempt: Attempt) -> Verdict:
        step, squares = attempt.step, []
        for bond, (transmitted, residual) in enumerate(self._run.bond_powers()):
            self._passed[bond] = passed = self._passed.get(bond, 0.0) + transmitted * step
            self._most_passed[bond] = max(self._most_passed.get(bond, 0.0), abs(passed))
            scale = (self._energy_scale or self._most_passed[bond]) + abs(transmitted) * step
            squares.append((residual * step / (self._tolerance * scale)) ** 2 if scale else 0.0)
        error = math.sqrt(sum(squares) / max(len(squares), 1)) + _TINY
        order = attempt.order + 1
        factor = SAFETY * error ** (-0.7 / order) * self._last_error ** (0.4 / order)
        self._last_error = error
        return Verdict(True, step * min(max(factor, MIN_FACTOR), _ECCO_MAX_FACTOR))
