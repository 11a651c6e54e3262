"""Stepping with a fixed step: in batches inside the engine, and singly around events."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray

from cobond.coupling import faults
from cobond.coupling.divergence import UNRESOLVED, DivergenceTest
from cobond.coupling.setup.capabilities import is_multiple
from cobond.coupling.setup.wiring import slots_of
from cobond.coupling.stepping.driver import Driver
from cobond.coupling.stepping.step_outcome import SMOOTH, StepOutcome
from cobond.engine.memory import TINY_SCALE, Buffer, Register

R = Register

_SHORTEST_BATCH, _LONGEST_BATCH = 8, 32768
"""In steps. The degree is chosen after each batch."""
_SHORTEST_CHECK = 2
"""The fewest steps between checks for divergence: it takes two to swing to both sides."""


class FixedDriver(Driver):
    state_fields = (
        "_batch",
        "_left",
        "_check_steps",
        "_next_check",
        "_misses",
        "_spans",
        "_checked",
    )

    def begin(self, size: float) -> None:
        self._size, self._signals = size, self._context.wiring.signals
        self._degrees = 4 if self._context.planner.keeps_history else 1
        """For how many the prediction error is known."""
        instances, stepping = self._context.instances, self._context.planner.stepping
        self._is_rigid = any(instances[member].is_rigid for member in stepping)
        self._batch = self._left = _SHORTEST_BATCH
        self._divergence = DivergenceTest(self._context.wiring, self._memory)
        self.parts.append(self._divergence)
        self._misses, self._checked = np.zeros(self._signals), self._timing.first
        """Each signal's largest miss at the last check, and the time of that check."""
        self._spans = np.zeros((self._signals, 2))
        """The times of the two checks between which each of those misses happened."""
        self._plan_check(_SHORTEST_CHECK)

    def _grid_before(self, time: float) -> int:
        return math.floor((time - self._timing.start + self._timing.epsilon) / self._size)

    def _grid_time(self, number: int) -> float:
        return self._timing.start + number * self._size

    def advance(self, limit: float) -> StepOutcome:
        r, epsilon, size, outcome = self._r, self._timing.epsilon, self._size, SMOOTH
        is_constant = self._context.is_step_constant
        if is_constant and limit - self._grid_time(self._grid_before(limit)) > epsilon:
            limit = min(self._grid_time(self._grid_before(limit) + 1), self._timing.end)
        halt = min(limit, self._timing.pause)
        while r[R.TIME] < halt - epsilon and not outcome.interrupts:
            time, steps = r[R.TIME], r[R.STEPS]
            grid, age = self._grid_before(time), time - r[R.RESTART]
            # A full step on a short history would cap the order at 2, so it is taken in parts.
            is_cold = self._context.planner.degree > 0 and age < size / 2 and not is_constant
            part = max(3 * age, size / 1024, self._timing.shortest_step) if is_cold else size
            if self._degrees > 1 and self._step.outreaches_history(min(part, limit - time)):
                outcome = self._executor.restart_history()
                continue
            count = self._grid_before(min(limit - 2 * epsilon, halt)) - grid
            is_regular = time - self._grid_time(grid) <= epsilon and not is_cold
            if is_regular and count > 0 and self._step.can_batch:
                r[R.GRID], r[R.STEP] = float(grid), size
                to_check = self._next_check - int(steps)
                count = min(count, self._left, to_check, self._monitor.steps_to_checkpoint)
                outcome = self._step.run_batch(count)
                if self._step.is_pending:
                    outcome = self._accept(outcome, is_cold)
            else:
                end = self._grid_time(grid + 1)
                is_whole = is_regular and end <= limit + epsilon
                if is_cold and time + 1.5 * part < min(end, limit):
                    end = time + part
                end = limit if end >= limit - epsilon else end
                length = size if is_whole else end - time
                r[R.TIME], length = self._timing.fitted(time, length, self._is_rigid)
                outcome = self._attempt(end, length)
                outcome = self._accept(outcome, is_cold)
                self._executor.run(self._context.plan.log)
            self._left -= int(r[R.STEPS] - steps)
            is_at_limit = limit - epsilon <= r[R.TIME] and limit != self._timing.end
            if self._left <= 0 or outcome.interrupts or is_at_limit:
                self._review(outcome)
            if r[R.STEPS] >= self._next_check:
                self._check()
            self._monitor.checkpoint()
        return outcome

    def _attempt(self, end: float, size: float) -> StepOutcome:
        if self._degrees > 1:
            return self._step.attempt(end, size)
        # Without a history, the engine takes a repeat of this step for the step after it.
        changes, misses = (
            self._memory.buffers[b] for b in (Buffer.LAST_CHANGE, Buffer.MAX_SMOOTH_MISS)
        )
        old_changes, old_misses = changes.copy(), misses.copy()
        outcome = self._step.attempt(end, size)
        np.maximum(old_misses, np.minimum(old_changes, changes), out=misses)
        return outcome

    def _accept(self, outcome: StepOutcome, is_cold: bool) -> StepOutcome:
        r = self._r
        if not is_cold and r[R.POINTS] >= self._degrees and not outcome.has_jumped:
            for degree in range(self._degrees):
                r[R.WORST0 + degree] = max(r[R.WORST0 + degree], r[R.ERROR0 + degree])
        return outcome.then(self._step.accept())

    def _review(self, outcome: StepOutcome) -> None:
        """Choose the degree and the length of the next batch, from the errors of the last."""
        r = self._r
        self._executor.run(self._context.plan.log)
        if self._degrees == 1 and self._signals:
            r[R.WORST0] = (
                self._memory.buffers[Buffer.LAST_CHANGE, : self._signals] / self._scales()
            ).max()
        errors = r[R.WORST0 : R.WORST0 + self._degrees].tolist()
        if outcome.has_jumped:
            errors = [0.0] * self._degrees
        used, is_whole = r[R.DEGREE], self._left <= 0
        self._memory.cells[R.WORST0 : R.WORST3 + 1] = 0.0
        r[R.DEGREE] = float(self._predictor.choose(errors))
        if r[R.DEGREE] < used:
            self._batch = _SHORTEST_BATCH
            self._left = min(self._left, self._batch)
        if is_whole:
            self._batch = self._left = min(2 * self._batch, _LONGEST_BATCH)

    def _scales(self) -> NDArray[np.float64]:
        return np.maximum(self._memory.scales(slice(self._signals)), TINY_SCALE)

    def _plan_check(self, steps: float) -> None:
        """Checks close in on the run's end, so that a late instability meets several of them."""
        remaining = (self._timing.stop - self._r[R.TIME]) / self._size
        self._check_steps = max(int(min(steps, remaining / 2, _LONGEST_BATCH)), _SHORTEST_CHECK)
        self._next_check = int(self._r[R.STEPS]) + self._check_steps

    def _check(self) -> None:
        """Note when signals missed their predictions most, and fail if one diverges."""
        time, misses = self._r[R.TIME], self._memory.buffers[Buffer.MAX_SMOOTH_MISS]
        self._spans[misses[: self._signals] > self._misses] = self._checked, time
        self._misses, self._checked = misses[: self._signals].copy(), time
        decades = self._divergence.update(solves_loops=self._step.choice.scheme.iterates)
        slot = self._divergence.diverged() if decades else None
        if slot is not None and not self._settings.plain:
            raise faults.unstable(
                self._context.wiring.labels[slot],
                time,
                f"Give a tolerance in place of the step of {self._size:g} s, or a smaller step, or "
                'a lower degree. If no step helps, use scheme = "implicit".',
            )
        # While a suspect grows, look again when it should have grown tenfold.
        self._plan_check(self._check_steps / decades if decades else 2 * self._check_steps)

    def warnings(self) -> list[str]:
        wiring, misses = self._context.wiring, self._memory.buffers[Buffer.MAX_SMOOTH_MISS]
        errors = misses[: self._signals] / self._scales()
        if is_multiple(self._settings.output_interval, self._size):
            # No row is interpolated, so only what feeds an input is ever predicted.
            feeding = [*slots_of(r for r in wiring.all_outputs() if r.users), *wiring.sources]
            errors[np.isin(range(self._signals), feeding, invert=True)] = 0.0
        if not errors.max(initial=0.0) > UNRESOLVED:
            return []
        slot = int(errors.argmax())
        is_new = misses[slot] > self._misses[slot]
        first, last = (self._checked, self._r[R.TIME]) if is_new else self._spans[slot]
        return [
            f"The step of {self._size:g} s is too long for this system: between t = {first:.4g} s "
            f"and {last:.4g} s, {wiring.labels[slot]} missed its prediction by {errors[slot]:.0%} "
            "of its range. Give a smaller step, or a tolerance."
        ]
