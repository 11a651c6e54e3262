"""Telling rounding noise from motion, in signals that have hardly moved yet."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from cobond.coupling.setup.wiring import Wiring, slots_of
from cobond.engine.memory import ROUNDING, Buffer, Memory, Register

_MARGIN = 10


class Rounding:
    """The heat flow between two bodies at 293 K moves in steps of their last digit. While it is
    near zero, those steps are all of its range, and no step size predicts them.

    A signal is as coarse, for its range, as the coarsest thing that it is made from. A gap that a
    higher degree does not lessen, and that such coarseness could explain, is allowed from then on.
    """

    def __init__(self, wiring: Wiring, memory: Memory) -> None:
        self._wiring, self._memory = wiring, memory
        self._owners = {j: r.member for r in wiring.all_outputs() for j in r.slots}
        for input in wiring.all_inputs():
            self._owners.update(dict.fromkeys(input.slots, input.member))
        self._owners.update({slot: self._owners[fed] for slot, fed in wiring.echoes.items()})
        self._ingredients: dict[int, NDArray[np.intp]] = {}
        self.excused: list[int] = []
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
        buffers, slots = self._memory.buffers, np.append(self._made_from(self._owners[slot]), slot)
        low = np.minimum(buffers[Buffer.LOW, slots], buffers[Buffer.VALUE, slots])
        high = np.maximum(buffers[Buffer.HIGH, slots], buffers[Buffer.VALUE, slots])
        ranges = high - low
        coarseness = np.maximum(-low, high)[ranges > 0] / ranges[ranges > 0]
        return float(_MARGIN * ROUNDING * coarseness.max(initial=0.0) * ranges[-1])

    def excuses(self, slot: int, degree: int) -> bool:
        """Whether this signal's gap in the step just tried is newly allowed for."""
        # Looking costs as much as ten steps, so it grows rarer while it finds nothing.
        self._skips += 1
        if self._skips <= self._pause:
            return False
        is_excused = self._look(slot, degree)
        self._pause, self._skips = 0 if is_excused else min(self._pause + 1, 15), 0
        return is_excused

    def _look(self, slot: int, degree: int) -> bool:
        r, buffers = self._memory.registers, self._memory.buffers
        if slot not in self._owners:
            return False
        step, points = r[Register.STEP], int(r[Register.POINTS])
        spans = np.cumprod([1.0, step, step + r[Register.AGE1], step + r[Register.AGE2]])
        predictions = np.cumsum(spans * buffers[Buffer.HISTORY0 : Buffer.HISTORY3 + 1, slot])
        gaps = np.abs(buffers[Buffer.VALUE, slot] - predictions[:points])
        if points > 1 and gaps[-1] < 0.3 * gaps[-2]:
            return False
        allowance = min(self._most_noise(slot), 10 * _MARGIN * gaps.max())
        if not buffers[Buffer.NOISE, slot] < gaps[min(degree, points - 1)] <= allowance:
            return False
        buffers[Buffer.NOISE, slot] = allowance
        self.excused += [slot] * (slot not in self.excused)
        return True

    def review(self) -> None:
        """Take back what was allowed on suspicion, now that more has moved."""
        noise = self._memory.buffers[Buffer.NOISE]
        for slot in self.excused:
            noise[slot] = min(noise[slot], self._most_noise(slot))
