"""Step control by an exchangeable part, which is asked about every step outside its band."""

from __future__ import annotations

import math

from cobond.coupling.parts import Attempt, Band, Run, StepControl, Verdict
from cobond.coupling.predictors import BestDegree, FixedDegree
from cobond.coupling.setup.startup import Context
from cobond.coupling.state import Stateful
from cobond.coupling.stepping.executor import Executor
from cobond.engine import step_control
from cobond.engine.memory import Register
from cobond.errors import SimulationError

R = Register

_BATCH_AT_LOW_DEGREE = 17
"""Steps at a lowered degree are rough, and a batch of them ends after so many, for a review."""


class CustomControl(Stateful):
    state_fields = ("_until", "_verdict", "_is_spread_judged")

    def __init__(
        self, context: Context, executor: Executor, part: StepControl, view: Run, predictor: object
    ) -> None:
        self._part, self._executor, self._r = part, executor, context.memory.registers
        self._planner = context.planner
        # Anyone else's predictor must be asked after every step.
        self._may_batch = type(predictor) in (BestDegree, FixedDegree)
        self._given_size = part.begin(view)
        self._r[R.NEXT_STEP] = self._bounded(self._given_size or 0.0)
        self._until = -math.inf
        """The time up to which the last verdict's band holds."""
        self._verdict, self._is_spread_judged = Verdict(True, 0.0), False

    def _bounded(self, step: float) -> float:
        if math.isnan(step):
            raise SimulationError(
                f"{type(self._part).__name__} asked for a step of NaN at "
                f"t = {self._r[R.TIME]:.9g} s. A step control must give a number."
            )
        return step_control.bounded(self._r, step)

    def begin(self, limit: float) -> None:
        r = self._r
        if r[R.POINTS] > 1 and min(r[R.NEXT_STEP], limit - r[R.TIME]) > r[R.AGE1] * 30:
            # A polynomial through points that all but coincide is made of their rounding errors.
            self._executor.restart_history()
        if r[R.POINTS] == 1 and r[R.STEPS]:
            self._until = -math.inf
            if self._given_size is None:
                step_control.restart(r)

    def limit(self, limit: float) -> float:
        return limit

    def batch_until(self, limit: float) -> float | None:
        until = min(self._until, limit)
        return until if self._r[R.TIME] + 2 * self._r[R.NEXT_STEP] < until else None

    def next_end(self, limit: float) -> float:
        return step_control.end_before(self._r[R.TIME], self._r[R.NEXT_STEP], limit)

    def judge(self) -> tuple[bool, float]:
        r, self._until = self._r, -math.inf
        self._verdict = accepted, wanted, _ = self._ask()
        if accepted and r[R.POINTS] == 1 and r[R.STEPS]:
            r[R.FIRST_STEP] = wanted
        # A step that was cut short to land somewhere says little of how long the next may be.
        if not accepted or not wanted >= r[R.STEP] or r[R.STEP] > r[R.NEXT_STEP] / 2:
            r[R.NEXT_STEP] = self._bounded(wanted)
        return accepted, 1.0 if accepted else math.inf

    def _ask(self) -> Verdict:
        r, is_own_start = self._r, self._given_size is None
        if is_own_start and r[R.END] <= r[R.RESTART] + r[R.UNJUDGED]:
            return Verdict(True, step_control.MAX_FACTOR * r[R.STEP])
        error, order = step_control.prediction_error(r, (self._planner.degree + 1) * is_own_start)
        missed, tolerance = step_control.spread_error(r), r[R.TOLERANCE]
        self._is_spread_judged = (missed / tolerance) ** (order / 2) > error / tolerance
        if self._is_spread_judged:
            error, order = missed, 2.0
        verdict = self._part.judge(Attempt(r[R.TIME], r[R.STEP], error, order))
        # A band is of errors as the engine finds them with a full history.
        return verdict if r[R.POINTS] == 4 else verdict._replace(band=None)

    def after_step(self, degree: float) -> None:
        """Set the engine up for the verdict's band, of the prediction's error or the spread's."""
        r, (accepted, wanted, band) = self._r, self._verdict
        if not (accepted and band and self._may_batch and r[R.DEGREE] == degree):
            return
        step, tolerance, half_order = r[R.NEXT_STEP], r[R.TOLERANCE], (degree + 1) / 2
        if step < wanted:
            # It cannot grow, and the band was meant for longer steps, which may err more.
            band = Band(0.0, band.most * step / wanted, band.until)
        least, most = max(band.least, 0.0), band.most
        if not (least <= most and band.until > r[R.TIME]):
            return
        # The other of the two must stay too small to be the one that counts.
        rival = min(least or most, 1.0) / tolerance
        if self._is_spread_judged:
            errors, squares = (0.0, tolerance * rival**half_order), (least, most)
        else:
            errors, squares = (least, most), (0.0, tolerance * rival ** (1 / half_order))
        r[R.LEAST_ERROR], r[R.MOST_ERROR] = errors
        r[R.LEAST_SPREAD], r[R.MOST_SPREAD] = math.sqrt(3 * squares[0]), math.sqrt(3 * squares[1])
        self._until = band.until
        if degree < self._planner.degree:
            self._until = min(band.until, r[R.TIME] + _BATCH_AT_LOW_DEGREE * step)
