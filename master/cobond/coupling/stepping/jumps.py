"""Changes that no step resolves, and that no FMU announced: jumps, noise, or divergence."""

from __future__ import annotations

import math

from cobond.coupling import faults
from cobond.coupling.setup.startup import Context
from cobond.coupling.state import Stateful
from cobond.coupling.stepping.event_location import EventLocator
from cobond.coupling.stepping.step_outcome import StepOutcome
from cobond.engine.memory import Buffer, Register

_AMPLIFICATION = 30
"""A cubic's prediction can be off by about this many times the noise in its points."""
_DIVERGED = 1e8
"""Noise that grows by this factor, and beyond 1, while no time passes is a divergence."""
_SLIGHT = 0.05
"""A jump below this share of the range is not worth calling an event."""


class UnannouncedJumps(Stateful):
    """A jump is treated as an event. One that keeps coming is noise, such as rounding in a signal
    that should be zero, or an FMU's fixed internal steps, and is allowed for. Noise that keeps
    growing while no time passes is a divergence.
    """

    state_fields = ("times", "raises")

    def __init__(self, context: Context, locator: EventLocator) -> None:
        self._memory, self._wiring, self._timing = context.memory, context.wiring, context.timing
        self._locator = locator
        self.times: dict[int, list[float]] = {}
        """Of each signal's last three jumps."""
        self.raises: dict[int, tuple[float, float]] = {}
        """When each signal's noise level lately began to be raised, and to what."""

    def accept(self, slot: int, share: float) -> StepOutcome:
        """Take the step as it is, with a jump of this share of the signal's range."""
        outcome = self._locator.jump(self._wiring.labels[slot] if share > _SLIGHT else None)
        self._raise_noise_if_repeated(slot, share)
        return outcome

    def _raise_noise_if_repeated(self, slot: int, share: float) -> None:
        buffers, time, timing = (
            self._memory.buffers,
            self._memory.registers[Register.END],
            self._timing,
        )
        times = self.times[slot] = [*self.times.get(slot, [])[-2:], time]
        if len(times) < 3:
            return
        is_incessant = time - times[0] < max(1e-6 * timing.duration, 5 * timing.unjudged_interval)
        is_slight = share < _SLIGHT and slot < self._wiring.continuous
        if not is_incessant and not (is_slight and time - times[0] < timing.duration / 50):
            return
        # A staircase also misses its prediction by standing still.
        change = abs(buffers[Buffer.VALUE, slot] - buffers[Buffer.HISTORY0, slot])
        size = change or min(share, 1.0) * float(self._memory.scales(slot))
        buffers[Buffer.NOISE, slot] = max(2 * buffers[Buffer.NOISE, slot], _AMPLIFICATION * size)
        self.times[slot] = []
        first_time, first_noise = self.raises.get(slot, (-math.inf, 0.0))
        if time - first_time > 1000 * timing.unjudged_interval or not (
            is_incessant and first_noise
        ):
            self.raises[slot] = (time, float(buffers[Buffer.NOISE, slot]))
        elif buffers[Buffer.NOISE, slot] > max(_DIVERGED * first_noise, 1.0):
            raise faults.unstable(
                self._wiring.labels[slot],
                time,
                "No step is short enough, as when an algebraic loop has a gain above 1. "
                'Use scheme = "implicit", which needs FMUs that can roll back, '
                "or break the loop with a state.",
            )

    def noisy(self, tolerance: float) -> list[int]:
        """The slots of the signals whose noise is more than the tolerance allows."""
        noise, scales = self._memory.buffers[Buffer.NOISE], self._memory.scales
        return [j for j in self.raises if noise[j] > _AMPLIFICATION * tolerance * scales(j)]

    def warnings(self, tolerance: float) -> list[str]:
        noise, labels = self._memory.buffers[Buffer.NOISE], self._wiring.labels
        return [
            f"{labels[slot]} moves in jumps however short the step, so its error is not "
            f"controlled below {noise[slot]:.1e}. If its FMU works in fixed internal steps, give "
            "that component its own step."
            for slot in self.noisy(tolerance)
        ]
