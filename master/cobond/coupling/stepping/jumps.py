"""Changes that no step resolves, and that no FMU announced: jumps, noise, or divergence."""

from __future__ import annotations

import math

from cobond.coupling import faults
from cobond.coupling.stepping.stepper import Stepper
from cobond.engine.memory import Buffer, Register

_AMPLIFICATION = 30
"""A cubic's prediction can be off by about this many times the noise in its points."""
_DIVERGED = 1e8
_SLIGHT = 0.05
"""A jump below this share of the range is not worth calling an event."""


class Jumps:
    """A jump is treated as an event. One that keeps coming is noise, such as rounding in a signal
    that should be zero, or an FMU's fixed internal steps, and is allowed for. Noise that keeps
    growing while no time passes is a divergence.
    """

    def __init__(self, stepper: Stepper) -> None:
        self._stepper = stepper
        self.times: dict[int, list[float]] = {}
        self.raises: dict[int, tuple[float, float]] = {}
        """When each signal's noise lately began to be raised, and to what."""

    def accept(self, slot: int, share: float) -> None:
        """Take the step as it is, with a jump of this share of the signal's range."""
        stepper, buffers = self._stepper, self._stepper.memory.buffers
        time, timing = stepper.memory.registers[Register.END], stepper.timing
        label = stepper.wiring.labels[slot]
        stepper.arrivals.jump(label if share > _SLIGHT else None)
        times = self.times[slot] = [*self.times.get(slot, [])[-2:], time]
        if len(times) < 3:
            return
        is_incessant = time - times[0] < max(1e-6 * timing.duration, 5 * timing.grace)
        is_slight = share < _SLIGHT and slot < stepper.wiring.continuous
        if not is_incessant and not (is_slight and time - times[0] < timing.duration / 50):
            return
        # A staircase also misses its prediction by standing still.
        change = abs(buffers[Buffer.VALUE, slot] - buffers[Buffer.HISTORY0, slot])
        size = change or min(share, 1.0) * float(stepper.memory.scales(slot))
        buffers[Buffer.NOISE, slot] = max(2 * buffers[Buffer.NOISE, slot], _AMPLIFICATION * size)
        self.times[slot] = []
        first_time, first_noise = self.raises.get(slot, (-math.inf, 0.0))
        if time - first_time > 1000 * timing.grace or not (is_incessant and first_noise):
            self.raises[slot] = (time, float(buffers[Buffer.NOISE, slot]))
        elif buffers[Buffer.NOISE, slot] > _DIVERGED * first_noise:
            raise faults.unstable(
                label,
                time,
                "No step is short enough, as when an algebraic loop has a gain above 1. "
                'Use scheme = "implicit", which needs FMUs that can roll back, '
                "or break the loop with a state.",
            )

    def warnings(self, tolerance: float) -> list[str]:
        noise, labels = self._stepper.memory.buffers[Buffer.NOISE], self._stepper.wiring.labels
        return [
            f"{labels[slot]} moves in jumps however short the step, so its error is not "
            f"controlled below {noise[slot]:.1e}. If its FMU works in fixed internal steps, give "
            "that component its own step."
            for slot in self.raises
            if noise[slot] > _AMPLIFICATION * tolerance * self._stepper.memory.scales(slot)
        ]
