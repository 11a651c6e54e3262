"""Stepping with a fixed step: in batches inside the engine, and singly around events."""

from __future__ import annotations

import math

import numpy as np

from cobond.coupling import faults
from cobond.coupling.setup.capabilities import is_multiple
from cobond.coupling.stepping.driver import Driver
from cobond.coupling.stepping.step_results import Cut
from cobond.engine.memory import TINY_SCALE, Buffer, Register

R = Register

_SHORTEST_BATCH, _LONGEST_BATCH = 8, 32768
_ROUGH = 0.05
"""A prediction error, as a share of the range, at which a signal is no longer resolved."""
_DIVERGED = 1e4


class FixedDriver(Driver):
    def begin(self, step: float, is_rigid: bool) -> None:
        self.step, self.is_rigid = step, is_rigid
        self.depth = 4 if self.stepper.planner.keeps_history else 1
        self.batch, self.left = _SHORTEST_BATCH, _SHORTEST_BATCH
        """The degree is chosen, and stability checked, after each batch."""
        signals = self.stepper.wiring.signals
        self.ranges, self.growth = np.zeros(signals), np.ones(signals)
        self.spurts = np.zeros(signals, int)
        self.worst = (0.0, 0, 0.0)

    def grid_before(self, time: float) -> int:
        return math.floor((time - self.timing.start + self.timing.snap) / self.step)

    def grid_time(self, number: int) -> float:
        return self.timing.start + number * self.step

    def advance(self, limit: float) -> None:
        r, snap = self.r, self.timing.snap
        if self.is_rigid and limit - self.grid_time(self.grid_before(limit)) > snap:
            limit = self.grid_time(self.grid_before(limit) + 1)
        while r[R.TIME] < limit - snap and not self.arrivals.needs_attention:
            time, steps = r[R.TIME], r[R.STEPS]
            grid, age = self.grid_before(time), time - r[R.RESTART]
            # A full step on a short history would cap the order at 2.
            is_cold = self.stepper.planner.degree > 0 and age < self.step / 2 and not self.is_rigid
            is_on_grid = time - self.grid_time(grid) <= snap
            short = max(3 * age, self.step / 1024, self.timing.instant) if is_cold else self.step
            if self.depth > 1 and self.outreaches_history(min(short, limit - time)):
                self.stepper.restart()
                continue
            count = self.grid_before(limit - 2 * snap) - grid
            is_plain = is_on_grid and not is_cold and not self.scheme.iterates
            if is_plain and count > 0:
                self._run_batch(grid, min(count, self.left))
            else:
                end = self.grid_time(grid + 1)
                is_whole = is_on_grid and not is_cold and end <= limit + snap
                if is_cold:
                    end = time + short if time + 1.5 * short < min(end, limit) else end
                end = limit if end >= limit - snap else end
                self.attempt(end, self.step if is_whole else end - time)
                self._accept(is_telling=not is_cold)
                self.note_step()
            self.left -= int(r[R.STEPS] - steps)
            if self.left <= 0 or self.arrivals.needs_attention or r[R.TIME] >= limit - snap:
                self._review()
            self.checkpoint()

    def _accept(self, is_telling: bool) -> None:
        r = self.r
        is_sound = is_telling and r[R.POINTS] >= self.depth and not self.arrivals.has_jumped
        self.stepper.accept()
        for degree in range(self.depth if is_sound else 0):
            r[R.WORST0 + degree] = max(r[R.WORST0 + degree], r[R.ERROR0 + degree])

    def _run_batch(self, grid: int, count: int) -> None:
        r, stepper, (first, last) = self.r, self.stepper, self.stepper.plan.batch
        r[R.GRID], r[R.STEP] = float(grid), self.step
        index = stepper.engine_run(first, last, min(count, self.steps_to_checkpoint))
        stepper.is_dirty = True
        try:
            stepper.resume(index, last)
            stepper.is_dirty = False
        except Cut as cut:
            self.retry(cut)
            self._accept(is_telling=True)

    def _review(self) -> None:
        r, buffers = self.r, self.stepper.memory.buffers
        self.note_step()
        if self.depth == 1 and len(self.ranges):
            swings = buffers[Buffer.SWING, : len(self.ranges)]
            shares = swings / np.maximum(self.stepper.memory.scales(slice(len(swings))), TINY_SCALE)
            r[R.WORST0], buffers[Buffer.MISS, : len(shares)], swings[:] = shares.max(), shares, 0.0
        errors = r[R.WORST0 : R.WORST0 + self.depth].tolist()
        if not any(errors) or self.arrivals.has_jumped:
            errors = [0.0] * self.depth
        used = int(r[R.DEGREE])
        error, is_whole = errors[used], self.left <= 0
        self.stepper.memory.cells[R.WORST0 : R.WORST3 + 1] = 0.0
        r[R.DEGREE] = float(self.predictor.choose(errors))
        # At first every change is all the range that a signal has had.
        if error > self.worst[0] and r[R.TIME] - self.timing.start > self.timing.duration / 2:
            self.worst = (error, self.stepper.culprit(), r[R.TIME])
        if r[R.DEGREE] < used:
            self.batch = _SHORTEST_BATCH
            self.left = min(self.left, self.batch)
        if is_whole:
            signals = len(self.ranges)
            ranges = buffers[Buffer.HIGH, :signals] - buffers[Buffer.LOW, :signals]
            is_growing = error > _ROUGH and self._check_growth(ranges)
            if error <= _ROUGH:
                self.growth[:], self.spurts[:] = 1.0, 0
            self.ranges = ranges
            self.batch = self.left = min(self.batch * (1 if is_growing else 2), _LONGEST_BATCH)

    def _check_growth(self, ranges: np.ndarray) -> bool:
        """Real growth is smooth. What is unresolved and keeps multiplying is an instability."""
        is_grown = self.stepper.memory.buffers[Buffer.GROWN, : len(ranges)] > 0
        spurting = is_grown & (ranges > 3 * self.ranges) & (self.ranges > 0)
        with np.errstate(all="ignore"):
            self.growth = np.where(spurting, self.growth * ranges / self.ranges, 1.0)
        self.spurts = np.where(spurting, self.spurts + 1, 0)
        diverged = np.where(self.spurts >= 3, self.growth, 0.0)
        if diverged.max() > _DIVERGED:
            raise faults.unstable(
                self.labels[int(diverged.argmax())],
                self.r[R.TIME],
                f"Give a tolerance in place of the step of {self.step:g} s, or a smaller step, or "
                'a lower degree. If no step helps, use scheme = "implicit".',
            )
        return bool(spurting.any())

    def warnings(self) -> list[str]:
        error, slot, time = self.worst
        # With no inputs to predict and no rows to interpolate, a prediction is never used.
        is_fed = any(self.stepper.wiring.inputs)
        if error <= _ROUGH or (
            not is_fed and is_multiple(self.settings.output_interval, self.step)
        ):
            return []
        return [
            f"The step of {self.step:g} s is too long for this system: near t = {time:.6g} s, "
            f"signals such as {self.labels[slot]} missed their prediction by {error:.0%} of their "
            "range. Give a smaller step, or a tolerance."
        ]
