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
_FIRST_ALLOWANCE = 32
"""In steps. Noise is allowed for so long at first, and four times as long whenever it returns."""
_NOISY_SHARE = 0.05
"""Noise that lasts less than this share of the run was a passing roughness, as of a root at 0."""


class UnannouncedJumps(Stateful):
    """A jump is treated as an event. One that keeps coming is noise, such as rounding in a signal
    that should be zero, or an FMU's fixed internal steps, and is allowed for. Noise that keeps
    growing while no time passes is a divergence.
    """

    state_fields = ("times", "raises", "next_expiry", "_spells", "_lengths", "_past")

    def __init__(self, context: Context, locator: EventLocator) -> None:
        self._memory, self._wiring, self._timing = context.memory, context.wiring, context.timing
        self._locator = locator
        self.times: dict[int, list[float]] = {}
        """Of each signal's last three jumps."""
        self.raises: dict[int, tuple[float, float]] = {}
        """When each signal's noise level lately began to be raised, and to what."""
        self.next_expiry = math.inf
        """The number of the step after which `expire` is due."""
        self._spells: dict[int, tuple[float, float]] = {}
        """For each signal whose noise is allowed for: since what time, and up to which step."""
        self._lengths: dict[int, float] = {}
        self._past: dict[int, tuple[float, float]] = {}
        """Of each signal's expired spells: their time together, and the last one's noise."""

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
        if slot not in self._spells:
            length = self._lengths[slot] = 4 * self._lengths.get(slot, _FIRST_ALLOWANCE / 4)
            self._spells[slot] = time, self._memory.registers[Register.STEPS] + length
            self.next_expiry = min(self.next_expiry, self._spells[slot][1])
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

    def expire(self) -> None:
        """Stop allowing for noise that has had its time. If it remains, it is found again."""
        r, noise = self._memory.registers, self._memory.buffers[Buffer.NOISE]
        for slot in [j for j, (_, last) in self._spells.items() if last <= r[Register.STEPS]]:
            self._past[slot], noise[slot] = self._noise_of(slot), 0.0
            del self._spells[slot]
        self.next_expiry = min((last for _, last in self._spells.values()), default=math.inf)

    def _noise_of(self, slot: int) -> tuple[float, float]:
        """For how long the signal has been noisy, and its noise."""
        span, noise = self._past.get(slot, (0.0, 0.0))
        if slot not in self._spells:
            return span, noise
        span += self._memory.registers[Register.TIME] - self._spells[slot][0]
        return span, float(self._memory.buffers[Buffer.NOISE, slot])

    def noisy(self, tolerance: float) -> dict[int, float]:
        """By slot, the noise of the signals that have more than the tolerance allows."""
        elapsed = self._memory.registers[Register.TIME] - self._timing.first
        return {
            slot: noise
            for slot in self.raises
            for span, noise in [self._noise_of(slot)]
            if span >= _NOISY_SHARE * elapsed
            and noise > _AMPLIFICATION * tolerance * self._memory.scales(slot)
        }

    def warnings(self, tolerance: float) -> list[str]:
        return [
            f"{self._wiring.labels[slot]} moves in jumps however short the step, so its error is "
            f"not controlled below {noise:.1e}. If its FMU works in fixed internal steps, give "
            "that component its own step."
            for slot, noise in self.noisy(tolerance).items()
        ]
