"""Capability probes: tests, on spare instances, of what an FMU claims or does not declare."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from typing import TypeVar

import numpy as np

from cobond.coupling.parts import Vector
from cobond.coupling.setup.capabilities import Role
from cobond.coupling.setup.wiring import size_of
from cobond.coupling.timing import Timing
from cobond.engine.memory import LEAST_RANGE
from cobond.engine.plan import TAIL
from cobond.importer.description import Variable
from cobond.importer.instances.base import (
    CallFailed,
    EventIterationFailed,
    Instance,
    InstanceOptions,
    Logger,
)
from cobond.importer.instances.factory import make_instance, prepare

Finding = TypeVar("Finding")

_TRIES = ((1.0, 1e-2), (1.0, 0.0), (0.1, 1e-2), (1e-2, 1e-2), (1e-3, 0.0))
"""Shares of the step, and changes of the inputs. An FMU may refuse either for good reasons."""


class _Refused(Exception):
    pass


class Probes:
    def __init__(
        self, role: Role, timing: Timing, step: float, tolerance: float | None, logger: Logger
    ) -> None:
        self._role, self._timing, self._step = role, timing, step
        self._tolerance, self._log_to = tolerance, logger

    def replays(self) -> bool:
        """Whether it repeats a few steps exactly, after others with different inputs.

        The claim that it can roll back is often false, with every call saying OK.
        """

        def test(step: float, perturbation: float) -> bool:
            with self._spare() as spare:
                spare.take(step, perturbation)
                spare.instance.save()
                time, runs = spare.time, []
                for amount in (perturbation, -perturbation, perturbation):
                    runs.append(np.array([spare.take(step, n * amount) for n in (1, 2, 3)]))
                    spare.instance.restore()
                    spare.time = time
            return bool(np.all(np.abs(runs[2] - runs[0]) <= 1e-9 * np.abs(runs[0]).max(axis=0)))

        return self._first_finding(test, False)

    def own_error(self) -> float:
        """By what share of their range its outputs change when a step is taken in parts.

        Many FMUs have no solver but one Euler step, or one difference, at each call. That error
        is hidden from the master. Infinite if it could not be found out.
        """

        def test(step: float, perturbation: float) -> float:
            ends = []
            for shares in ((1.0,), (0.5, 0.5 - TAIL, TAIL)):
                with self._spare() as spare:
                    before = spare.take(step, 0.0)
                    ends.append([spare.take(share * step, perturbation) for share in shares][-1])
            whole, parts = ends
            unexplained = np.abs(parts - whole) - 10 * (self._tolerance or 1e-6) * np.abs(whole)
            scales = np.maximum(np.abs(whole - before), LEAST_RANGE * np.abs(whole))
            is_moving = spare.is_real & (scales > 0)
            return float((unexplained[is_moving] / scales[is_moving]).max(initial=0.0))

        return self._first_finding(test, math.inf)

    def feeds_through(self, inputs: Sequence[Variable], output: Variable) -> bool:
        """Whether changing these inputs moves the output as much in a short step as in a long."""

        def effect(step: float) -> float:
            values = []
            for perturbation in (0.0, _TRIES[0][1]):
                with self._spare() as spare:
                    spare.take(step, perturbation, only=inputs)
                    count = size_of(self._role.member, output)
                    values.append(spare.instance.get(output.type, [output.reference], count))
            return float(np.abs(np.diff(np.array(values, float), axis=0)).max())

        return self._first_finding(
            lambda step, _: effect(1e-5 * step) > effect(1e-3 * step) / 2, False
        )

    def discards(self) -> bool:
        """Whether it refuses the step."""
        try:
            with self._spare() as spare:
                spare.take(self._step, 0.0)
        except (CallFailed, EventIterationFailed, _Refused) as fault:
            return isinstance(fault, _Refused)
        return False

    def highest_order(self) -> int:
        """Of the input derivatives that it takes. OpenModelica's FMUs refuse all but the first."""
        variables = self._role.member.fmu.variables.values()
        references = [v.reference for v in variables if v.causality == "input" and v.is_continuous]
        for order in (3, 2, 1):
            each = [reference for reference in references for _ in range(order)]
            orders = [*range(1, order + 1)] * len(references)
            try:
                with self._spare() as spare:
                    spare.instance.set_input_derivatives(each, orders, [0.0] * len(each))
            except CallFailed as failure:
                if "InputDerivatives" in failure.function:
                    continue
            return order
        return 0

    def _first_finding(self, test: Callable[[float, float], Finding], failing: Finding) -> Finding:
        for share, perturbation in _TRIES:
            try:
                return test(share * self._step, perturbation)
            except (CallFailed, EventIterationFailed, _Refused):
                continue
        return failing

    @contextmanager
    def _spare(self) -> Iterator[_SpareInstance]:
        role, timing = self._role, self._timing
        options = InstanceOptions(event_mode=role.event_mode, is_compiled=role.is_compiled)
        instance = make_instance(role.name, role.member.fmu, role.interface, options, self._log_to)
        with closing(instance):
            prepare(instance, role.member.values, timing.start, timing.stop, self._tolerance)
            instance.exit_initialization()
            yield _SpareInstance(instance, role, timing.start)


class _SpareInstance:
    def __init__(self, instance: Instance, role: Role, start: float) -> None:
        self.instance, self.time = instance, start
        sized = [(v, size_of(role.member, v)) for v in instance.fmu.variables.values()]
        self._inputs = [(v, n) for v, n in sized if v.causality == "input" and v.is_continuous]
        self._outputs = [
            (v, n)
            for v, n in sized
            if (v.causality == "output" or v.is_state) and v.type.startswith(("Float", "Int"))
        ]
        kinds = [v.type.startswith("Float") for v, n in self._outputs for _ in range(n)]
        self.is_real = np.array(kinds, bool)
        if role.event_mode:
            self._finish_event()
        self._resting = [np.array(instance.get(v.type, [v.reference], n)) for v, n in self._inputs]

    def _finish_event(self) -> None:
        self.instance.iterate_event()
        self.instance.enter_step_mode()

    def take(self, step: float, perturbation: float, only: Sequence[Variable] = ()) -> Vector:
        """The outputs after a step. At rest it would pass any test, so its inputs are perturbed."""
        instance, end = self.instance, self.time + step
        for (variable, _), resting in zip(self._inputs, self._resting, strict=True):
            perturbed = resting + perturbation * np.where(resting == 0, 1.0, resting)
            if not only or variable in only:
                instance.write(variable, tuple(perturbed.tolist()))
        piece = step
        for _ in range(1000):
            result = instance.do_step(self.time, piece)
            if result.terminate or result.discarded:
                raise _Refused
            if result.event:
                instance.enter_event_mode()
                self._finish_event()
            self.time, piece = result.reached, end - result.reached
            if piece <= 1e-9 * step:
                read = (instance.get(v.type, [v.reference], n) for v, n in self._outputs)
                outputs = np.array([value for values in read for value in values], float)
                if np.isfinite(outputs).all():
                    return outputs
                break
        raise _Refused
