"""Choosing the size of the next step."""

from __future__ import annotations

import math

from cobond.coupling.parts import Attempt, Band, Run, Verdict

_AIM = 0.8
"""The load that steps are steered to. A step's load is its share of the longest that would pass."""
_LIGHTEST, _HEAVIEST = 0.7, 0.95
"""Between these loads the step is left as it is."""
_AGEING = 1.5
"""Until the run is this many times as old."""
_WIDENING, _WIDEST = 0.85, 0.45
"""The lower bound falls by this factor whenever a longer step proved premature, as far as this."""
_WARY = 4
"""After a rejection, this many steps are each judged."""
MOST_SHRINKING = 0.2
_MOST_GROWTH = 2.5
_TINY = 1e-10
_ECCO_SAFETY = 0.8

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

    Each verdict has a band, within which the step stays as it is. Following an error that only
    swings with the signals would gain nothing, so the band widens until such swings fit in it.
    """

    def __init__(self, tolerance: float) -> None:
        self._tolerance = tolerance
        self._last_load, self._last_end = 1.0, math.inf
        self._lightest, self._least_error = _LIGHTEST, 0.0
        self._wariness = 0
        self._was_light = False
        """The band was last left downwards."""

    def begin(self, run: Run) -> float | None:
        self._start, self._rate = run.start_time, _CONSTANTS / (run.stop_time - run.start_time)
        return None

    def _allowance(self, age: float, step: float, order: float) -> float:
        share = step * self._tolerance ** (-1 / order) * (self._rate + _EARLY / age)
        if order == 1:
            # Error and share would shrink alike with the step, so none would ever be enough.
            share = math.sqrt(_HELD * share)
        return self._tolerance * (
            1.0 if share > 1 else share if share > _LEAST_SHARE else _LEAST_SHARE
        )

    def judge(self, attempt: Attempt) -> Verdict:
        time, step, error, order = attempt
        age = time + step - self._start
        # At order 1 the allowance grows with the root of the step, which is too much to ignore.
        power = 0.5 if order == 1 else order
        load = (error / self._allowance(age, step, order) + _TINY) ** (1 / power)
        was_batched, self._last_end = time > self._last_end + step / 2, time + step
        if load > 1:
            self._was_light, self._last_end, self._wariness = False, time, _WARY
            return Verdict(False, step * max(MOST_SHRINKING, _AIM / load))
        if was_batched and self._is_falling(error, load):
            growth = (_AIM / load) ** 0.8
        else:
            growth = (_AIM / load) ** 0.3 * (self._last_load / load) ** 0.4
        self._last_load = max(load * growth if was_batched else load, 1e-2 ** (1 / order))
        step *= min(growth, _MOST_GROWTH)
        if self._wariness:
            self._wariness -= 1
            return Verdict(True, step)
        allowance = self._allowance(_AGEING * age, step, order)
        self._least_error = allowance * self._lightest**power
        until = self._start + _AGEING * age
        return Verdict(True, step, Band(self._least_error, allowance * _HEAVIEST**power, until))

    def _is_falling(self, error: float, load: float) -> bool:
        """Learn from how the band was left. Twice downwards is a trend, down and up a swing."""
        was_light = self._was_light
        if error < self._least_error:
            self._was_light = True
            if was_light:
                self._lightest = min(self._lightest / math.sqrt(_WIDENING), _LIGHTEST)
            return was_light
        if load > _HEAVIEST**2:
            self._was_light = False
            if was_light:
                self._lightest = max(self._lightest * _WIDENING, _WIDEST)
        return False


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
        growth = _ECCO_SAFETY * error ** (-0.7 / order) * self._last_error ** (0.4 / order)
        self._last_error = error
        return Verdict(True, step * min(max(growth, MOST_SHRINKING), 1.5))
