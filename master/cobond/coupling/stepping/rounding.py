"""Telling rounding noise from motion, in signals that have hardly moved yet."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from cobond.coupling.setup.wiring import Wiring, slots_of
from cobond.coupling.state import Stateful
from cobond.engine.memory import ROUNDING, Buffer, Memory, Register

_MARGIN = 10
"""The safety factor on the noise that rounding can explain."""


class RoundingNoise(Stateful):
    """The heat flow between two bodies at 293 K moves in steps of their last digit. While it is
    near zero, those steps are all of its range, and no step size predicts them.

    A signal is as coarse, for its range, as the coarsest thing that it is made from. A gap that a
    higher degree does not lessen, and that such coarseness could explain, is allowed from then on.
    """

    state_fields = ("noisy", "_pause", "_skips")

    def __init__(self, wiring: Wiring, memory: Memory) -> None:
        self._wiring, self._memory = wiring, memory
        self._ingredients: dict[int, NDArray[np.intp]] = {}
        self.noisy: list[int] = []
        self._pause = self._skips = 0

    def _made_from(self, member: int) -> NDArray[np.intp]:
        if member not in self._ingredients:
            wiring, members = self._wiring, [member]
            slots: set[int] = set()
            for each in members:
                slots.update(slots_of(wiring.outputs[each].values()))
                for input in wiring.inputs[each].values():
                    slots.update(slots_of(input.origins))
                    passing = {o.member for o in input.origins if wiring.needs(o)}
                    members += sorted(passing.difference(members))
            self._ingredients[member] = np.array(sorted(slots), np.intp)
        return self._ingredients[member]

    def _most_noise(self, slot: int) -> float:
        buffers, slots = (
            self._memory.buffers,
            np.append(self._made_from(self._wiring.owner(slot)), slot),
        )
        low = np.minimum(buffers[Buffer.LOW, slots], buffers[Buffer.VALUE, slots])
        high = np.maximum(buffers[Buffer.HIGH, slots], buffers[Buffer.VALUE, slots])
        ranges = high - low
        coarseness = np.maximum(-low, high)[ranges > 0] / ranges[ranges > 0]
        return float(_MARGIN * ROUNDING * coarseness.max(initial=0.0) * ranges[-1])

    def explains(self, slot: int) -> bool:
        """Whether rounding explains this signal's error in the pending step. If so, allow it."""
        # Looking costs as much as ten steps, so it grows rarer while it finds nothing.
        self._skips += 1
        if self._skips <= self._pause:
            return False
        is_noise = self._examine(slot)
        self._pause, self._skips = 0 if is_noise else min(self._pause + 1, 15), 0
        return is_noise

    def _examine(self, slot: int) -> bool:
        r, buffers = self._memory.registers, self._memory.buffers
        if slot in self._wiring.sources or not self._wiring.signals:
            return False
        step, points = r[Register.STEP], int(r[Register.POINTS])
        spans = np.cumprod([1.0, step, step + r[Register.AGE1], step + r[Register.AGE2]])
        predictions = np.cumsum(spans * buffers[Buffer.HISTORY0 : Buffer.HISTORY3 + 1, slot])
        gaps = np.abs(buffers[Buffer.VALUE, slot] - predictions[:points])
        if points > 1 and gaps[-1] < 0.3 * gaps[-2]:
            return False
        allowance = min(self._most_noise(slot), 10 * _MARGIN * gaps.max())
        if (
            not buffers[Buffer.NOISE, slot]
            < gaps[min(int(r[Register.DEGREE]), points - 1)]
            <= allowance
        ):
            return False
        buffers[Buffer.NOISE, slot] = allowance
        self.noisy += [slot] * (slot not in self.noisy)
        return True

    def review(self) -> None:
        """Take back what was allowed on suspicion, now that more has moved."""
        noise = self._memory.buffers[Buffer.NOISE]
        for slot in self.noisy:
            noise[slot] = min(noise[slot], self._most_noise(slot))
