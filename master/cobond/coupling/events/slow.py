"""Slow members beside fast ones, which take one step for thousands of the master's.

Such a member takes its step once the others have passed it, on the exact means of its inputs.
Meanwhile its signals follow straight lines. Each line starts where the last one ended, so that the
others see no event. Passes shorten that step, and so measure its error like any other.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from cobond.coupling.faults import FoundSlow, NotSlow
from cobond.coupling.parts import Vector
from cobond.coupling.setup.startup import Context
from cobond.coupling.setup.wiring import slots_of
from cobond.coupling.stepping.members import Members
from cobond.engine.memory import LEAST_RANGE, TINY_SCALE, Buffer, Register
from cobond.engine.step_control import SAFETY
from cobond.importer.instances.base import Instance

R = Register

_FIRST_STRIDE = 4096
"""How many steps the others take for each of a slow member's, in the first pass."""
_LEAST_STRIDE = 100
"""A slow member's step goes through Python, and costs about as much as this many in the engine."""
_FREE_STEPS = 64
"""So many of its steps are allowed beyond that, since the first ones are short."""
FIRST_SEARCH = 8 * _FIRST_STRIDE
"""After how many steps the first pass looks for slow members."""
_MOST_COVERED = 1 / 8
"""The pass begins again for their sake only if it has covered less than this share of the run."""
_MISS_SHARE = 0.1
"""The share of a pass's tolerance by which a line should miss. It bounds the ripple that lines
leave out, which would be missing from all passes alike."""
_MOST_DECAY = 0.5
"""The longest step, as a share of the shortest time constant. A state that is faster than the step
would follow its inputs' ripple and forget it, and no line's miss would show that."""
_RATE_STEPS, _RATE_ROUNDS = 16, 6
"""Time constants are measured once in so many steps, by twice so many power iterations."""


def _fastest_rate(instance: Instance) -> float:
    """The spectral radius of the Jacobian of its states' rates."""
    variables = instance.fmu.variables
    states, rates = (
        [variables[pair[n]].reference for pair in instance.fmu.derivatives] for n in (0, 1)
    )
    vector, growths = np.cos(np.arange(1.0, len(states) + 1) ** 2), []
    for _ in range(2 * _RATE_ROUNDS):
        vector = np.array(
            instance.directional_derivative(rates, states, vector.tolist(), len(rates))
        )
        growths.append(float(np.abs(vector).max()))
        if not 0 < growths[-1] < math.inf:
            return growths[-1]
        vector /= growths[-1]
    return math.prod(growth ** (1 / _RATE_ROUNDS) for growth in growths[_RATE_ROUNDS:])


def _may_be_slow(context: Context, member: int) -> bool:
    wiring, role = context.wiring, context.wiring.roles[member]
    return (
        role.member.fmu.extensions.takes_means
        and not role.is_exchange
        and role.interface.directional_derivatives
        and all(input.variable.is_continuous for input in wiring.inputs[member].values())
        and not any(map(wiring.needs, wiring.outputs[member].values()))
    )


def search(context: Context) -> float:
    """Raise FoundSlow if the pass had better begin again, or say at which step to ask again."""
    r, timing, planner = context.memory.registers, context.timing, context.planner
    covered = r[R.TIME] - timing.start
    if covered > _MOST_COVERED * timing.duration or not planner.retries:
        return math.inf
    step = _FIRST_STRIDE * covered / r[R.STEPS]
    slow = [
        context.wiring.roles[member].name
        for member in planner.stepping
        if _may_be_slow(context, member)
        and step * _fastest_rate(context.instances[member]) <= _MOST_DECAY
    ]
    if 0 < len(slow) < len(planner.stepping):
        raise FoundSlow(tuple(slow), step)
    return float(4 * r[R.STEPS])


class _SlowMember:
    def __init__(self, member: int, context: Context) -> None:
        inputs, outputs = (
            context.wiring.inputs[member].values(),
            context.wiring.outputs[member].values(),
        )
        self.number, self.instance = member, context.instances[member]
        self.input_references = [input.variable.reference for input in inputs]
        self.output_references = [output.variable.reference for output in outputs]
        self.inputs, self.outputs = (np.array(slots_of(x), np.intp) for x in (inputs, outputs))

    def read(self) -> Sequence[float]:
        return self.instance.get("Float64", self.output_references, len(self.outputs))


class SlowMembers:
    """All of a pass's slow members, which step together. Raises NotSlow for one that is not."""

    def __init__(self, context: Context, members: Members) -> None:
        self._context, self._members, wiring = context, members, context.wiring
        self._r, self._buffers = context.memory.registers, context.memory.buffers
        self._slow = [_SlowMember(member, context) for member in context.planner.slow]
        self._slots = slots = np.concatenate([slow.outputs for slow in self._slow])
        seen = [column.signal for column in wiring.system.columns]
        seen += wiring.system.stop_when.signals if wiring.system.stop_when else ()
        linked = slots_of(output for output in wiring.all_outputs() if output.users)
        self._is_used = np.isin(slots, [*linked, *map(wiring.slot, seen)])
        self._tolerance = (context.planner.settings.tolerance or 0.0) * context.refinement.tolerance
        self._longest, self._count = context.refinement.slow_step, 0
        self._time = self._last_event = context.timing.start
        self._values = self._low = self._high = self._read()
        self._length = self._longest / _FIRST_STRIDE
        """Of the step that is under way. With no slope known, it is as short as the others'."""
        self._buffers[Buffer.LINE_VALUE, slots] = self._values
        self._buffers[Buffer.LINE_TIME, slots] = self._time

    @property
    def next_time(self) -> float:
        return self._time + self._length

    def _read(self) -> Vector:
        return np.array([value for slow in self._slow for value in slow.read()])

    def follow(self) -> None:
        """Call it whenever the others have paused, and any event has been handled."""
        time, is_lone_event = self._r[R.TIME], False
        if self._r[R.RESTART] == time:
            # Events in quick succession are part of the ripple. A lone one may change the means.
            is_lone_event, self._last_event = time - self._last_event > self._longest, time
        if is_lone_event or time >= self.next_time - self._context.timing.epsilon:
            self.catch_up(self._longest / _FIRST_STRIDE if is_lone_event else self._longest)

    def catch_up(self, longest: float = math.inf) -> None:
        """Step them to the others' time, and aim their lines at where they are heading."""
        time, buffers, slots = self._r[R.TIME], self._buffers, self._slots
        step = time - self._time
        if step <= self._context.timing.epsilon:
            return
        for slow in self._slow:
            means = (buffers[Buffer.INTEGRAL][slow.inputs] / step).tolist()
            buffers[Buffer.INTEGRAL][slow.inputs] = 0.0
            buffers[Buffer.TAKEN][slow.inputs] = means
            slow.instance.set("Float64", slow.input_references, means)
            self._members.step(slow.number, self._time, step)
        values, shown = self._read(), buffers[Buffer.HISTORY0][slots]
        misses = values - shown
        share = self._worst_miss(values, misses) / (_MISS_SHARE * self._tolerance)
        self._check_pace()
        # A line misses by the square of its length.
        factor = max(0.5, SAFETY / math.sqrt(max(share, (SAFETY / 2) ** 2)))
        self._length = min(factor * self._length, longest)
        buffers[Buffer.LINE_SLOPE][slots] = (values - self._values) / step + misses / self._length
        buffers[Buffer.LINE_VALUE][slots] = shown
        buffers[Buffer.LINE_TIME][slots] = time
        self._time, self._values = time, values

    def _worst_miss(self, values: Vector, misses: Vector) -> float:
        """As a share of the range in the pass before. In the first, ranges are taken to grow."""
        self._low, self._high = np.minimum(self._low, values), np.maximum(self._high, values)
        context, ranges = self._context, self._high - self._low
        if context.refinement.ranges:
            ranges = np.maximum(ranges, self._buffers[Buffer.LAST_RANGE][self._slots])
        else:
            ranges *= context.timing.duration / (self._r[R.TIME] - context.timing.start)
        scales = np.maximum(ranges, LEAST_RANGE * np.abs(values) + TINY_SCALE)
        shares = np.abs(misses) * self._is_used / scales
        if not (worst := float(shares.max())) <= self._tolerance:
            owner = context.wiring.owner(int(self._slots[shares.argmax()]))
            raise NotSlow((context.instances[owner].name,))
        return worst

    def _check_pace(self) -> None:
        self._count += 1
        if self._count > _FREE_STEPS + self._r[R.STEPS] / _LEAST_STRIDE:
            raise NotSlow(tuple(slow.instance.name for slow in self._slow))
        for slow in self._slow if self._count % _RATE_STEPS == 0 else ():
            if not self._longest * _fastest_rate(slow.instance) <= _MOST_DECAY:
                raise NotSlow((slow.instance.name,))
