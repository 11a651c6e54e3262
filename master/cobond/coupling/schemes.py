"""The ways of attempting a step."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import count

import numpy as np

from cobond.coupling.acceleration import IqnIls
from cobond.coupling.parts import Acceleration, Graph, Step
from cobond.engine.plan import FINEST
from cobond_fmus.graphs import cycles_in_order, post_order


class Jacobi:
    """All components step at once, on predicted inputs."""

    name = "jacobi"
    iterates = False

    def stages(self, graph: Graph) -> Sequence[Sequence[str]]:
        return [list(graph.feeders)]

    def attempt(self, step: Step) -> bool:
        step.sweep()
        return True


class GaussSeidel(Jacobi):
    """Neighbours step in turn, the later one on the earlier one's new outputs."""

    name = "gauss-seidel"

    def stages(self, graph: Graph) -> Sequence[Sequence[str]]:
        place = {name: number for number, name in enumerate(graph.feeders)}
        neighbours = {name: set(feeders) for name, feeders in graph.feeders.items()}
        for name, feeders in graph.feeders.items():
            for feeder in feeders:
                neighbours[feeder].add(name)
        stage: dict[str, int] = {}
        for cycle in cycles_in_order(graph.feeders):
            inside = set(cycle)
            lags = {name: [n for n in graph.lags_behind[name] if n in inside] for name in cycle}
            for tree in post_order(lags, sorted(cycle, key=place.__getitem__)):
                for name in tree:
                    before = [n for n in graph.feeders[name] if n not in inside] + lags[name]
                    earliest = 1 + max((stage.get(n, -1) for n in before), default=-1)
                    # Within a cycle, the first stage free of neighbours: few stages suit threads.
                    taken = {stage.get(n) for n in neighbours[name]}
                    stage[name] = next(s for s in count(earliest) if s not in taken)
        stages: dict[int, list[str]] = {}
        for name in place:
            stages.setdefault(stage[name], []).append(name)
        return [stages[number] for number in sorted(stages)]


class Implicit(GaussSeidel):
    """Each step is repeated until the inputs end on the outputs that they lead to."""

    name = "implicit"
    iterates = True

    def __init__(self, acceleration: Acceleration | None = None, most_sweeps: int = 50) -> None:
        self.acceleration = acceleration or IqnIls()
        self._most_sweeps = most_sweeps

    def attempt(self, step: Step) -> bool:
        step.sweep()
        guess, scales = step.predicted(), step.scales()
        self.acceleration.begin(scales)
        least, stalled, precision = math.inf, 0, None
        for _ in range(self._most_sweeps):
            result = step.coupled()
            residual = np.abs((result - guess) / scales).max(initial=0.0)
            # The first residual is the prediction error. Far below it, iterating gains nothing.
            precision = precision or min(max(1e-3 * residual, FINEST), step.tolerance)
            least, stalled = (residual, 0) if residual < least / 2 else (least, stalled + 1)
            # Rounding and the FMUs' own solvers can stall it short of the precision sought.
            if residual <= precision or (stalled > 2 and residual <= step.tolerance):
                return True
            guess = self.acceleration.improve(guess, result)
            step.repeat(guess)
            scales = step.scales() if stalled or least > step.tolerance else scales
        return False
