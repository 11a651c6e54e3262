"""Loops that are closed through sampled parts, made linear about a point."""

from __future__ import annotations

import math
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
from scipy.linalg import expm
from scipy.sparse.csgraph import connected_components

from cobond.analysis.reference.equations import FlatSystem
from cobond_fmus.solvers import Failure
from cobond_fmus.solvers.duals import seeded, slope_matrix
from cobond_fmus.solvers.integrator import Vector

_MAX_TICKS = 1000
"""The most ticks of one clock in the clocks' common period. Each costs a matrix exponential."""


@dataclass(frozen=True)
class _Clock:
    period: float
    offset: float
    targets: list[int]
    values: list[float]
    """What a tick would give its targets."""
    slopes: Vector


class SampledLoops:
    """The clocks that lie in a feedback loop. Vectors hold the states, then the discretes."""

    def __init__(self, flat: FlatSystem, time: float, y: Vector) -> None:
        model, first = flat.model, len(flat.model.parameters)
        self.names = [variable.name for variable in (*model.states, *model.discretes)]
        self.point = np.array([*y, *flat.knowns[first : flat.first_switch]])
        self._count = count = len(y)
        seeds = seeded(self.point)
        knowns = [
            *map(np.float64, flat.knowns[:first]),
            *seeds[count:],
            *map(np.float64, flat.knowns[flat.first_switch :]),
        ]
        arguments = (seeds[:count], list(map(np.float64, flat.inputs(time))), knowns)

        def slopes(function: str) -> Vector:
            return slope_matrix(flat.on_duals(function, np.float64(time), *arguments), len(seeds))

        self._rates = flat.rates(time, y)
        self._integrate = np.vstack([slopes("rates"), np.zeros((len(seeds) - count, len(seeds)))])
        timings = flat.call("timings", time, y, flat.knowns)
        clocks = [
            _Clock(
                timings[2 * n],
                timings[2 * n + 1],
                [index if is_state else count + index - first for is_state, index in targets],
                flat.call(function, time, y, flat.knowns),
                slopes(function),
            )
            for n, (function, targets) in enumerate(flat.program.fast["CLOCKS"])
        ]
        depends = self._integrate != 0
        for clock in clocks:
            depends[clock.targets] |= clock.slopes != 0
        loop = connected_components(depends, connection="strong")[1]
        self._clocks = [c for c in clocks if np.isin(loop[c.targets], loop[:count]).any()]
        read, unit = depends.any(axis=0), np.eye(len(seeds))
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
        rates, jacobian = np.zeros(len(self.point)), self._integrate.copy()
        rates[: self._count] = self._rates
        for clock in self._clocks:
            if min(clock.targets) < self._count:
                raise Failure(
                    f"{self.names[min(clock.targets)]} is set anew at every tick, so no steady "
                    "state is sought. Linearise at the start."
                )
            rates[clock.targets] += (clock.values - self.point[clock.targets]) / clock.period
            change = clock.slopes - np.eye(len(rates))[clock.targets]
            jacobian[clock.targets] += change / clock.period
        return rates, jacobian

    def transition(self) -> tuple[float, Vector]:
        """The common period, and the transition matrix of `moving` over it, from after a tick."""
        base, size = self._clocks[0], len(self.point)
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
                jump = ticks.setdefault(round(share, 10) or 1.0, np.eye(size))
                jump[clock.targets] = clock.slopes
        matrix, reached = np.eye(size), 0.0
        with np.errstate(all="ignore"):
            for share, jump in sorted(ticks.items()):
                matrix = jump @ expm(self._integrate * (share - reached) * period) @ matrix
                reached = share
        if not np.isfinite(matrix).all():
            raise Failure(
                "a sampled loop has no finite slope at this point, or overflows "
                "between its ticks. Start the states elsewhere."
            )
        return period, matrix[np.ix_(self.moving, self.moving)]
