"""Stepping with a fixed step: in batches inside the engine, and singly around events."""

from __future__ import annotations

import math

import numpy as np

from cobond.coupling import faults
from cobond.coupling.setup.capabilities import is_multiple
from cobond.coupling.stepping.driver import Driver
from cobond.coupling.stepping.step_outcome import SMOOTH, StepOutcome
from cobond.engine.memory import TINY_SCALE, Buffer, Register

R = Register

_SHORTEST_BATCH, _LONGEST_BATCH = 8, 32768
"""In steps. The degree is chosen, and stability checked, after each batch."""
_UNRESOLVED = 0.05
"""The prediction error, as a share of its range, from which the step is too long for a signal."""
_DIVERGED = 1e4
"""An unresolved signal whose range has grown by this factor, batch after batch, is diverging."""


class FixedDriver(Driver):
    state_fields = ("_batch", "_left", "_ranges", "_growth", "_growing_batches", "_worst")

    def begin(self, size: float) -> None:
        self._size, self._signals = size, self._context.wiring.signals
        self._degrees = 4 if self._context.planner.keeps_history else 1
        """For how many the prediction error is known."""
        self._batch = self._left = _SHORTEST_BATCH
        self._ranges, self._growth = np.zeros(self._signals), np.ones(self._signals)
        self._growing_batches = np.zeros(self._signals, int)
        self._worst = (0.0, 0, 0.0)
        """The largest prediction error, with its slot and time."""

    def _grid_before(self, time: float) -> int:
        return math.floor((time - self._timing.start + self._timing.epsilon) / self._size)

    def _grid_time(self, number: int) -> float:
        return self._timing.start + number * self._size

    def advance(self, limit: float) -> StepOutcome:
        r, epsilon, size, outcome = self._r, self._timing.epsilon, self._size, SMOOTH
        is_constant = self._context.is_step_constant
        if is_constant and limit - self._grid_time(self._grid_before(limit)) > epsilon:
            limit = self._grid_time(self._grid_before(limit) + 1)
        while r[R.TIME] < limit - epsilon and not outcome.interrupts:
            time, steps = r[R.TIME], r[R.STEPS]
            grid, age = self._grid_before(time), time - r[R.RESTART]
            # A full step on a short history would cap the order at 2, so it is taken in parts.
            is_cold = self._context.planner.degree > 0 and age < size / 2 and not is_constant
            part = max(3 * age, size / 1024, self._timing.shortest_step) if is_cold else size
            if self._degrees > 1 and self._step.outreaches_history(min(part, limit - time)):
                outcome = self._executor.restart_history()
                continue
            count = self._grid_before(limit - 2 * epsilon) - grid
            is_regular = time - self._grid_time(grid) <= epsilon and not is_cold
            if is_regular and count > 0 and not self._step.scheme.iterates:
                r[R.GRID], r[R.STEP] = float(grid), size
                count = min(count, self._left, self._monitor.steps_to_checkpoint)
                outcome = self._step.run_batch(count)
                if self._step.is_pending:
                    outcome = self._accept(outcome, is_cold)
            else:
                end = self._grid_time(grid + 1)
                is_whole = is_regular and end <= limit + epsilon
                if is_cold and time + 1.5 * part < min(end, limit):
                    end = time + part
                end = limit if end >= limit - epsilon else end
                outcome = self._step.attempt(end, size if is_whole else end - time)
                outcome = self._accept(outcome, is_cold)
                self._monitor.note_step()
            self._left -= int(r[R.STEPS] - steps)
            if self._left <= 0 or outcome.interrupts or r[R.TIME] >= limit - epsilon:
                self._review(outcome)
            self._monitor.checkpoint()
        return outcome

    def _accept(self, outcome: StepOutcome, is_cold: bool) -> StepOutcome:
        r = self._r
        if not is_cold and r[R.POINTS] >= self._degrees and not outcome.has_jumped:
            for degree in range(self._degrees):
                r[R.WORST0 + degree] = max(r[R.WORST0 + degree], r[R.ERROR0 + degree])
        return outcome.then(self._step.accept())

    def _review(self, outcome: StepOutcome) -> None:
        """Choose the degree and the length of the next batch, from the errors of the last."""
        r, buffers = self._r, self._memory.buffers[:, : self._signals]
        self._monitor.note_step()
        if self._degrees == 1 and self._signals:
            scales = np.maximum(self._memory.scales(slice(self._signals)), TINY_SCALE)
            buffers[Buffer.SIGNAL_ERROR] = buffers[Buffer.MAX_CHANGE] / scales
            r[R.WORST0], buffers[Buffer.MAX_CHANGE] = buffers[Buffer.SIGNAL_ERROR].max(), 0.0
        errors = r[R.WORST0 : R.WORST0 + self._degrees].tolist()
        if outcome.has_jumped:
            errors = [0.0] * self._degrees
        used = int(r[R.DEGREE])
        error, is_whole = errors[used], self._left <= 0
        self._memory.cells[R.WORST0 : R.WORST3 + 1] = 0.0
        r[R.DEGREE] = float(self._predictor.choose(errors))
        # At first every change is all the range that a signal has had.
        if error > self._worst[0] and r[R.TIME] - self._timing.start > self._timing.duration / 2:
            self._worst = (error, self._worst_signal(), r[R.TIME])
        if r[R.DEGREE] < used:
            self._batch = _SHORTEST_BATCH
            self._left = min(self._left, self._batch)
        if is_whole:
            ranges = buffers[Buffer.HIGH] - buffers[Buffer.LOW]
            is_growing = error > _UNRESOLVED and self._check_growth(ranges)
            if error <= _UNRESOLVED:
                self._growth[:], self._growing_batches[:] = 1.0, 0
            self._ranges = ranges
            self._batch = self._left = min(self._batch * (1 if is_growing else 2), _LONGEST_BATCH)

    def _check_growth(self, ranges: np.ndarray) -> bool:
        """Real growth is smooth. What is unresolved and keeps multiplying is an instability."""
        is_grown = self._memory.buffers[Buffer.GROWN, : len(ranges)] > 0
        is_growing = is_grown & (ranges > 3 * self._ranges) & (self._ranges > 0)
        with np.errstate(all="ignore"):
            self._growth = np.where(is_growing, self._growth * ranges / self._ranges, 1.0)
        self._growing_batches = np.where(is_growing, self._growing_batches + 1, 0)
        diverged = np.where(self._growing_batches >= 3, self._growth, 0.0)
        if diverged.max() > _DIVERGED:
            raise faults.unstable(
                self._context.wiring.labels[int(diverged.argmax())],
                self._r[R.TIME],
                f"Give a tolerance in place of the step of {self._size:g} s, or a smaller step, or "
                'a lower degree. If no step helps, use scheme = "implicit".',
            )
        return bool(is_growing.any())

    def warnings(self) -> list[str]:
        (error, slot, time), wiring = self._worst, self._context.wiring
        # With no inputs to predict and no rows to interpolate, a prediction is never used.
        is_used = any(wiring.inputs) or not is_multiple(self._settings.output_interval, self._size)
        if error <= _UNRESOLVED or not is_used:
            return []
        return [
            f"The step of {self._size:g} s is too long for this system: near t = {time:.6g} s, "
            f"signals such as {wiring.labels[slot]} missed their prediction by {error:.0%} of "
            "their range. Give a smaller step, or a tolerance."
        ]
