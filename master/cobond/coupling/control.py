"""Choosing the size of the next step."""

from __future__ import annotations

import math

from cobond.coupling.parts import Attempt, Run, Verdict

_SAFETY = 0.8
_GENTLE = _SAFETY**0.3
MOST_SHRINKING = 0.2
_MOST_GROWTH = 2.5
_TINY = 1e-10
_new = tuple.__new__

_CONSTANTS = 30
"""The errors of this many time constants may add up."""
_EARLY = 0.3
"""So may this many more each time the run's age grows e-fold. Ranges are still small at first."""
_LEAST_SHARE = 1e-3
_HELD = 0.125
"""Held inputs always err the same way, so fewer of their time constants are allowed for."""


class PredictionControl:
    """Holds the whole run's error, by a PI controller on the prediction error of each step.

    A step's error is made again in each of the system's time constants, and where damping is
    light the errors add up. A step that just meets the tolerance shows how long that time constant
    is, so each step gets the share of the tolerance that its time constant has of the run.
    """

    def __init__(self, tolerance: float) -> None:
        self._tolerance = tolerance
        self._last_ratio = self._order = 1.0
        self._stretch = 1 / tolerance

    def begin(self, run: Run) -> float | None:
        self._start, self._rate = run.start_time, _CONSTANTS / (run.stop_time - run.start_time)
        return None

    def judge(self, attempt: Attempt) -> Verdict:
        time, step, error, order = attempt
        if order != self._order:
            self._order, self._stretch = order, self._tolerance ** (-1 / order)
        time_constant = step * self._stretch
        if order == 1:
            # Here error and share would shrink alike with the step, so none would ever be enough.
            time_constant = _HELD * step / (error + _TINY * self._tolerance)
        share = time_constant * (self._rate + _EARLY / (time + step - self._start))
        share = 1.0 if share > 1 else share if share > _LEAST_SHARE else _LEAST_SHARE
        ratio = error / (share * self._tolerance) + _TINY
        if ratio > 1:
            return Verdict(False, step * max(MOST_SHRINKING, _SAFETY * ratio ** (-1 / order)))
        growth = _GENTLE * ratio ** (-0.7 / order) * self._last_ratio ** (0.4 / order)
        self._last_ratio = ratio if ratio > 1e-2 else 1e-2
        step *= growth if growth < _MOST_GROWTH else _MOST_GROWTH
        # The plain constructor of a tuple takes half the time of Verdict's own.
        return _new(Verdict, (True, step))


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
        growth = _SAFETY * error ** (-0.7 / order) * self._last_error ** (0.4 / order)
        self._last_error = error
        return Verdict(True, step * min(max(growth, MOST_SHRINKING), 1.5))
