"""Loops that are closed through sampled parts, made linear about a point."""

from __future__ import annotations

import math
from fractions import Fraction

import numpy as np
from scipy.linalg import expm
from scipy.sparse.csgraph import connected_components

from cobond.analysis.linear.plant import Clock, Plant, Slopes
from cobond.analysis.linear.response import StateSpace
from cobond.messages import listed
from cobond_fmus.solvers import Failure
from cobond_fmus.solvers.integrator import Vector

_MAX_TICKS = 1000
"""The most ticks of one clock in the clocks' common period. Each costs a matrix exponential."""


class SampledLoops:
    """The clocks that lie in a feedback loop. Vectors hold the plant's point, then the inputs."""

    def __init__(self, plant: Plant, slopes: Slopes, is_cut: bool = False) -> None:
        """If `is_cut`, the loop that the one output would close through the one input counts."""
        self._plant, self._slopes = plant, slopes
        count, self._size = plant.count, len(plant.names)
        width = self._size + len(slopes.inputs)
        self._integrate = np.vstack([slopes.rates, np.zeros((width - count, width))])
        depends = self._integrate != 0
        for clock in slopes.clocks:
            depends[clock.targets] |= clock.slopes != 0
        if is_cut:
            depends[-1] = slopes.outputs[0] != 0
        loop = connected_components(depends, connection="strong")[1]
        looped = [*loop[:count], *loop[self._size :]]
        self._clocks = [c for c in slopes.clocks if np.isin(loop[c.targets], looped).any()]
        self.following = [
            clock
            for clock in slopes.clocks
            if clock not in self._clocks and np.delete(clock.slopes, clock.targets, axis=1).any()
            if min(clock.targets) >= count and depends[:, clock.targets].any()
        ]
        """The clocks outside loops, which pass on what they sample."""
        read, unit = depends.any(axis=0), np.eye(width)
        changed = {
            target
            for clock in self._clocks
            for target, row in zip(clock.targets, clock.slopes, strict=True)
            if read[target] and (row != unit[target]).any()
        }
        self.moving = sorted({*range(count), *changed})
        """The indices of the states, and of the discretes that these clocks set and others read."""

    def __bool__(self) -> bool:
        return bool(self._clocks)

    def relaxation(self) -> tuple[Vector, Vector]:
        """A continuous system with the same equilibria: its rates and their Jacobian.

        Each discrete becomes a first-order lag towards the value that its next tick would give it.
        """
        plant, size = self._plant, self._size
        rates, jacobian, point = np.zeros(size), self._integrate[:size, :size].copy(), plant.point
        rates[: plant.count] = plant.rates()
        for clock in self._slopes.clocks:
            if min(clock.targets) < plant.count and clock in self._clocks:
                raise Failure(
                    f"{plant.names[min(clock.targets)]} is set anew at every tick, so no steady "
                    "state is sought. Linearise at the start."
                )
            samples = np.delete(clock.slopes, clock.targets, axis=1).any()
            if min(clock.targets) >= plant.count and (samples or clock in self._clocks):
                rates[clock.targets] += (clock.values - point[clock.targets]) / clock.period
                change = clock.slopes[:, :size] - np.eye(size)[clock.targets]
                jacobian[clock.targets] += change / clock.period
        return rates, jacobian

    def _ticks(self, base: Clock) -> tuple[float, dict[float, Vector]]:
        """The common period, and the jump at each share of it. It ends with a tick of `base`."""
        ratios = [Fraction(c.period / base.period).limit_denominator(10**6) for c in self._clocks]
        multiple = math.lcm(*(ratio.numerator for ratio in ratios))
        if not 0 < multiple <= _MAX_TICKS * min(ratios):
            periods = ", ".join(f"{p:.9g}" for p in sorted({c.period for c in self._clocks}))
            raise Failure(
                f"loops are sampled every {periods} s, which repeat together only after more than "
                f"{_MAX_TICKS} ticks, too rarely for modes. Give periods in a simple ratio."
            )
        period = multiple * base.period
        ticks: dict[float, Vector] = {}
        for clock, ratio in zip(self._clocks, ratios, strict=True):
            for n in range(int(multiple / ratio)):
                share = round((clock.offset - base.offset + n * clock.period) / period, 10) % 1
                jump = ticks.setdefault(round(share, 10) or 1.0, np.eye(len(self._integrate)))
                jump[clock.targets] = clock.slopes
        return period, ticks

    def _over_period(self, base: Clock) -> tuple[float, Vector, Vector]:
        """The period, the transition from after a tick to before the last, and that last jump."""
        period, ticks = self._ticks(base)
        matrix, jump, reached = np.eye(len(self._integrate)), np.eye(len(self._integrate)), 0.0
        with np.errstate(all="ignore"):
            for share in sorted(ticks):
                matrix = expm(self._integrate * (share - reached) * period) @ jump @ matrix
                jump, reached = ticks[share], share
        if not np.isfinite(matrix).all():
            raise Failure("a sampled loop overflows between its ticks. Start the states elsewhere.")
        return period, matrix, jump

    def transition(self) -> tuple[float, Vector]:
        """The common period, and the transition matrix of `moving` over it, from after a tick."""
        period, flow, jump = self._over_period(self._clocks[0])
        return period, (jump @ flow)[np.ix_(self.moving, self.moving)]

    def _system(self, period: float, transition: Vector, outputs: Vector) -> StateSpace:
        size = self._size
        A, B, C, D = (*np.hsplit(transition[:size], [size]), *np.hsplit(outputs, [size]))
        return StateSpace(A, B, C, D, period)

    def closed(self) -> StateSpace:
        """Inputs change just before a tick and are then held. Outputs are read just after it."""
        period, flow, jump = self._over_period(max(self._clocks, key=lambda clock: clock.period))
        return self._system(period, flow @ jump, self._slopes.outputs @ jump)

    def opened(self) -> StateSpace:
        """That is exact only for a signal that is held for a period, or read once in it."""
        returned = self._slopes.outputs
        setters = [clock for clock in self._clocks if returned[:, clock.targets].any()]
        readers = [clock for clock in self._clocks if clock.slopes[:, -1].any()]
        is_held = not returned[:, : self._plant.count].any() and not returned[0, -1]
        is_sampled = not self._integrate[:, -1].any() and not returned[0, -1]
        for clocks, is_output in ((setters * is_held, True), (readers * is_sampled, False)):
            if len({(clock.period, clock.offset) for clock in clocks}) == 1:
                period, flow, jump = self._over_period(clocks[0])
                if math.isclose(period, clocks[0].period):
                    return self._system(period, jump @ flow if is_output else flow @ jump, returned)
        slowest = max(self._clocks, key=lambda clock: clock.period)
        owners = {self._plant.names[target].partition(".")[0] for target in slowest.targets}
        raise Failure(
            f"the loop is sampled every {slowest.period:g} s, but {self._slopes.inputs[0]} acts "
            "between those ticks, so it has no single frequency response there. Open the loop at "
            f"an input or output of {listed(sorted(owners))}."
        )
