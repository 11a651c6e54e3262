"""The step control that the Open Simulation Platform calls ECCO."""

from __future__ import annotations

import math

from cobond.coupling.parts import Attempt, Run, Verdict
from cobond.system import EccoSettings


def _in_nanoseconds(seconds: float) -> float:
    """OSP counts time in whole ones."""
    return max(math.floor(seconds * 1e9), 1) / 1e9


class OspEcco:
    """A PI controller on the bonds' residual energies. Unlike `Ecco`, it measures them against the
    largest among them, and not against the energy that is transmitted.
    """

    def __init__(self, settings: EccoSettings) -> None:
        self._settings = settings
        self._last_error, self._is_first = 1.0, True

    def begin(self, run: Run) -> float:
        self._run = run
        return _in_nanoseconds(self._settings.first_step)

    def judge(self, attempt: Attempt) -> Verdict:
        own, start, count = self._settings, round(attempt.time * 1e9), round(attempt.step * 1e9)
        # Rounded as in OSP, since a nanosecond more or less soon leads to other steps.
        step, same = (start + count) / 1e9 - start / 1e9, Verdict(True, count / 1e9)
        residuals = [abs(bond.residual) * step for bond in self._run.bond_powers()]
        is_first, self._is_first = self._is_first, False
        if is_first or not residuals:
            return same
        allowed = own.absolute_tolerance + own.relative_tolerance * max(residuals)
        error = math.hypot(*residuals) / math.sqrt(len(residuals)) / (allowed or 1.0)
        last_error, self._last_error = self._last_error, error
        if not (error and last_error):
            return same
        gain = own.proportional_gain
        factor = own.safety * error ** (-own.integral_gain - gain) * last_error**gain
        return Verdict(
            True, _in_nanoseconds(step * min(max(factor, own.min_change), own.max_change))
        )
