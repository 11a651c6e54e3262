"""Steps under a tolerance that the engine accepts unasked, because a verdict has covered them."""

from __future__ import annotations

import math

from cobond.coupling.parts import Band
from cobond.coupling.setup.planner import MAX_DEGREE
from cobond.coupling.stepping.stepper import Stepper
from cobond.engine.memory import Register

R = Register

SEARCHED = 16
"""While a lower degree predicts best, a step in so many is judged, and searched for noise."""


class Coast:
    """They all have one length and one degree. The first that leaves the band awaits judging."""

    def __init__(self, stepper: Stepper, tolerance: float) -> None:
        self._stepper, self._r, self._tolerance = stepper, stepper.memory.registers, tolerance
        self._until = 0.0
        self.is_open = False

    def open(self, band: Band, step: float, is_of_spread: bool) -> None:
        """The band is of the prediction's error, or else of SPREAD ** 2 / 3, which has order 2."""
        r, tolerance, half_order = self._r, self._tolerance, (self._r[R.DEGREE] + 1) / 2
        least, most = max(band.least, 0.0), band.most
        if not (least <= most and band.until > r[R.TIME]):
            return
        # The other of the two must stay too small to be the one that counts.
        rival = min(least or most, 1.0) / tolerance
        if is_of_spread:
            errors, squares = (0.0, tolerance * rival**half_order), (least, most)
        else:
            errors, squares = (least, most), (0.0, tolerance * rival ** (1 / half_order))
        r[R.LEAST_ERROR], r[R.MOST_ERROR] = errors
        r[R.LEAST_SPREAD], r[R.MOST_SPREAD] = math.sqrt(3 * squares[0]), math.sqrt(3 * squares[1])
        r[R.BATCH_STEP], self._until, self.is_open = step, band.until, True
        if r[R.DEGREE] < MAX_DEGREE and self._stepper.planner.settings.degree is None:
            self._until = min(band.until, r[R.TIME] + (SEARCHED + 1) * step)

    def run(self, limit: float, count: int) -> bool:
        """Take up to so many steps, well short of `limit`. True if more may follow.

        It may end on a step that is attempted but not accepted, which leaves the stepper dirty.
        """
        stepper = self._stepper
        (first, last), guard = stepper.plan.batch, stepper.plan.attempt.last
        self._r[R.BATCH_UNTIL] = min(self._until, limit)
        index = stepper.engine_run(first, last, count)
        if index <= first:
            return index < 0
        stepper.is_dirty = True
        if index < guard:
            stepper.resume(index, guard)
            if stepper.arrivals.needs_attention:
                return False
            index = stepper.engine_run(guard, last, 1)
        if index == guard:
            return False
        stepper.is_dirty = False
        stepper.resume(index, last)
        return not stepper.arrivals.needs_attention
