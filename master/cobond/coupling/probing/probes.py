"""Capability probes: tests, on spare instances, of what an FMU claims or does not declare."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from typing import NamedTuple, TypeVar

import numpy as np

from cobond.coupling.parts import Vector
from cobond.coupling.setup.capabilities import Role
from cobond.coupling.setup.wiring import size_of
from cobond.coupling.timing import Timing
from cobond.engine.memory import LEAST_RANGE, TINY_SCALE
from cobond.engine.plan import TAIL
from cobond.importer.description import Variable
from cobond.importer.instances.base import (
    MAX_EVENT_ITERATIONS,
    CallFailed,
    EventIterationFailed,
    Instance,
    InstanceOptions,
)
from cobond.importer.instances.clocks import Timetable
from cobond.importer.instances.factory import make_instance, prepare
from cobond.importer.times import exact

Finding = TypeVar("Finding")

_TRIES = ((1.0, 1e-2), (1.0, 0.0), (0.1, 1e-2), (1e-2, 1e-2), (1e-3, 0.0))
"""Shares of the step, and changes of the inputs. An FMU may refuse either for good reasons."""


_SHORT = 1e-4
"""The share of the step in which a continuous model hardly moves."""
_SHORTER_DECADES = 10
"""How many powers of ten below that a step may still have to be."""
_ROUNDING = 1e-12
"""The share of its largest output that rounding may leave in another."""
_MOST_IDLE_STEPS = 50
"""How long to wait for outputs to move. Some controllers idle at first."""


class _Refused(Exception):
    pass


_FAULTS = (CallFailed, EventIterationFailed, _Refused)


class StepLimits(NamedTuple):
    habit: str | None = None
    """Why it needs steps of one length, if it does."""
    least: float = 0.0
    """Otherwise, the shortest step that it takes."""


class _Unheard:
    """What a spare instance logs says nothing of the run."""

    def note(self, member: str, call: str) -> None: ...

    def log(self, member: str, status: int, message: str) -> None: ...


class Probes:
    """A test that returns None has found out nothing."""

    def __init__(self, role: Role, timing: Timing, step: float, tolerance: float | None) -> None:
        self._role, self._timing, self._step, self._tolerance = role, timing, step, tolerance
        self.name, member = role.name, role.member
        # Parameters can switch on the very part that fails.
        fmu = (member.fmu.sha256, member.values, role.is_exchange, role.is_compiled)
        self.identity = repr((fmu, role.event_mode, timing.start, timing.stop, step, tolerance))
        """Probes that agree in this find the same."""

    def rollback_error(self) -> float | None:
        """By what share of their range its outputs differ when it repeats a few steps, after
        others with different inputs.

        The claim that it can roll back is often false, with every call saying OK.
        """

        def test(step: float, perturbation: float) -> float:
            with self._spare(may_rewind=True) as spare:
                before = spare.take(step, perturbation)
                spare.instance.save()
                time, ticks, runs = spare.time, spare.timetable, []
                for amount in (perturbation, -perturbation, perturbation):
                    spare.timetable = ticks and ticks.copy()
                    runs.append(np.array([spare.take(step, n * amount) for n in (1, 2, 3)]))
                    spare.instance.restore()
                    spare.time = time
            gaps = np.abs(runs[2] - runs[0]).max(axis=0) - self._noise(runs[0]).max(axis=0)
            scales = np.maximum(
                np.ptp([before, *runs[0], *runs[1]], axis=0), LEAST_RANGE * np.abs(before)
            )
            return float((gaps / np.maximum(scales, TINY_SCALE)).max(initial=0.0))

        return self._first_finding(test)

    def _noise(self, outputs: Vector) -> Vector:
        """What the FMU's solver may get wrong in each, or rounding in one that should be zero."""
        sizes = np.abs(outputs)
        rounding = _ROUNDING * float(sizes.max(initial=0.0))
        return np.asarray(10 * (self._tolerance or 1e-6) * sizes + rounding)

    def step_limits(self) -> StepLimits | None:
        """Whether it bears steps that are far shorter than the others."""
        stop = self._timing.stop

        def test(step: float, perturbation: float) -> StepLimits:
            with self._spare() as spare:
                ends = [spare.take(step, perturbation) for _ in range(2)]
                while np.array_equal(ends[-2], ends[-1]) and len(ends) < _MOST_IDLE_STEPS:
                    if spare.time + 2 * step > stop:
                        break
                    ends.append(spare.take(step, perturbation))
                if spare.time + step > stop:
                    raise _Refused
                return self._after_short_steps(spare, step, perturbation, *ends[-2:])

        return self._first_finding(test)

    def _after_short_steps(
        self, spare: _SpareInstance, step: float, perturbation: float, before: Vector, last: Vector
    ) -> StepLimits:
        """`before` and `last` are the outputs after its last two whole steps."""
        keeps_time = spare.has_kept_time
        try:
            # An input may take a few calls to reach an output.
            outputs = [spare.take(_SHORT * step, perturbation) for _ in range(5)]
        except _FAULTS:
            return StepLimits("refuses short steps")
        if keeps_time and not spare.has_kept_time:
            return StepLimits("works in fixed steps")
        moved = np.abs(np.diff(outputs[2:], axis=0)).min(axis=0) - self._noise(last)
        if ((last != before) & (moved > np.abs(last - before) / 50)).any():
            return StepLimits("advances with each call, however short its step")
        return StepLimits(least=self._least_step(spare, _SHORT * step, perturbation))

    def _least_step(self, spare: _SpareInstance, step: float, perturbation: float) -> float:
        while step / 10 > max(self._timing.epsilon, 10**-_SHORTER_DECADES * _SHORT * self._step):
            try:
                spare.take(step / 10, perturbation)
            except _FAULTS:
                return step
            step /= 10
        return 0.0

    def own_error(self) -> float | None:
        """By what share of their range its outputs change when a step is taken in parts.

        Many FMUs have no solver but one Euler step, or one difference, at each call. That error
        is hidden from the master. Outputs that stay at rest show nothing.
        """

        def test(step: float, perturbation: float) -> float | None:
            ends = []
            for shares in ((1.0,), (0.5, 0.5 - TAIL, TAIL)):
                with self._spare() as spare:
                    before = spare.take(step, 0.0)
                    ends.append([spare.take(share * step, perturbation) for share in shares][-1])
            whole, parts = ends
            unexplained = np.abs(parts - whole) - self._noise(whole)
            scales = np.maximum(np.abs(whole - before), LEAST_RANGE * np.abs(whole))
            is_moving = spare.is_real & (scales > 0)
            if np.array_equal(whole, before) and np.array_equal(parts, before):
                return None
            return float((unexplained[is_moving] / scales[is_moving]).max(initial=0.0))

        return self._first_finding(test)

    def feeds_through(self, inputs: Sequence[Variable], output: Variable) -> bool | None:
        """Whether changing these inputs moves the output as much in a short step as in a long."""

        def effect(step: float) -> float:
            values = []
            for perturbation in (0.0, _TRIES[0][1]):
                with self._spare() as spare:
                    spare.take(step, perturbation, only=inputs)
                    count = size_of(self._role.member, output)
                    values.append(spare.instance.get(output.type, [output.reference], count))
            return float(np.abs(np.diff(np.array(values, float), axis=0)).max())

        return self._first_finding(lambda step, _: effect(1e-5 * step) > effect(1e-3 * step) / 2)

    def discards(self) -> bool:
        """Whether it refuses the step."""
        try:
            with self._spare() as spare:
                spare.take(self._step, 0.0)
        except _FAULTS as fault:
            return isinstance(fault, _Refused)
        return False

    def followed_order(self) -> int | None:
        """The highest order of input derivatives that is seen to move its outputs.

        OpenModelica's FMUs refuse all but the first. Dymola's drop the whole call, with Warning.
        """

        def outputs(step: float, perturbation: float, order: int = 0) -> Vector:
            with self._spare() as spare:
                if order:
                    return spare.take(step, 0.0, curve=(order, perturbation))
                return spare.take(step, perturbation)

        def test(step: float, perturbation: float) -> int:
            perturbation = perturbation or _TRIES[0][1]
            resting = outputs(step, 0.0)
            held = np.abs(outputs(step, perturbation) - resting)
            held[held < _ROUNDING * np.abs(resting).max(initial=0.0)] = 0.0
            for order in (3, 2, 1):
                with suppress(*_FAULTS):
                    effect = np.abs(outputs(step, perturbation, order) - resting)
                    # Through three integrators, a cubic still has 1/120 of a constant's effect.
                    if ((held > 0) & (effect > 1e-3 * held)).any():
                        return order
            return 0

        return self._first_finding(test)

    def _first_finding(self, test: Callable[[float, float], Finding]) -> Finding | None:
        for share, perturbation in _TRIES:
            with suppress(*_FAULTS):
                return test(share * self._step, perturbation)
        return None

    @contextmanager
    def _spare(self, may_rewind: bool = False) -> Iterator[_SpareInstance]:
        role, timing = self._role, self._timing
        options = InstanceOptions(
            event_mode=role.event_mode,
            is_compiled=role.is_compiled,
            process=role.member.process,
            may_rewind=may_rewind,
        )
        instance = make_instance(role.name, role.member.fmu, role.interface, options, _Unheard())
        with closing(instance):
            prepare(instance, role.member.values, timing.start, timing.stop, self._tolerance)
            timetable = Timetable(instance.clocks, timing.epsilon) if instance.clocks else None
            if timetable:
                timetable.begin(exact(timing.start), {})
            instance.exit_initialization()
            yield _SpareInstance(instance, role, timing.start, timetable)


class _SpareInstance:
    def __init__(
        self, instance: Instance, role: Role, start: float, timetable: Timetable | None
    ) -> None:
        self.instance, self.time, self.timetable = instance, start, timetable
        self.has_kept_time = False
        """It has said how far its last step went, and that is about as far as it was asked."""
        variables = (v for v in instance.fmu.variables.values() if not role.member.is_clocked(v))
        sized = [(v, size_of(role.member, v)) for v in variables]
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
        if self.timetable:
            self._tick(self.timetable)
        else:
            self.instance.iterate_event()
        self.instance.enter_step_mode()

    def _tick(self, timetable: Timetable) -> None:
        """An FMU may insist that its clocks tick on time. Those that are triggered never do."""
        until, now = self.time + 8 * math.ulp(self.time), exact(self.time)
        for _ in range(MAX_EVENT_ITERATIONS):
            if due := list(timetable.pass_by(until)):
                timetable.calls.activate(due)
            if self.instance.iterate_event().terminate:
                break
            timetable.follow(due, now)
            timetable.reschedule(timetable.calls.new_intervals(), now)
            if timetable.next_tick > until:
                return
        raise _Refused

    def read(self) -> Vector:
        read = (self.instance.get(v.type, [v.reference], n) for v, n in self._outputs)
        return np.array([value for values in read for value in values], float)

    def _perturbed(self, perturbation: float) -> Iterator[tuple[Variable, Vector, Vector]]:
        """Each input, its resting value, and a change that keeps it within its limits."""
        for (variable, _), resting in zip(self._inputs, self._resting, strict=True):
            change = perturbation * np.where(resting == 0, 1.0, resting)
            low = -np.inf if variable.minimum is None else variable.minimum
            high = np.inf if variable.maximum is None else variable.maximum
            turned = np.where((resting + change < low) | (resting + change > high), -change, change)
            yield variable, resting, np.clip(resting + turned, low, high) - resting

    def _set_curves(self, step: float, order: int, perturbation: float) -> None:
        """Have the inputs reach their perturbed values at the step's end, by that power of time."""
        rows = [
            (variable.reference, n, (n == order) * math.factorial(order) * change[0] / step**order)
            for variable, _, change in self._perturbed(perturbation)
            for n in range(1, order + 1)
        ]
        self.instance.set_input_derivatives(*map(list, zip(*rows, strict=True)))

    def take(
        self,
        step: float,
        perturbation: float,
        only: Sequence[Variable] = (),
        curve: tuple[int, float] | None = None,
    ) -> Vector:
        """The outputs after a step. At rest it would pass any test, so its inputs are perturbed."""
        instance, end = self.instance, self.time + step
        for variable, resting, change in self._perturbed(perturbation):
            if not only or variable in only:
                instance.write(variable, tuple((resting + change).tolist()))
        if curve:
            self._set_curves(step, *curve)
        piece = step
        for _ in range(1000):
            tick = self.timetable.next_tick if self.timetable else math.inf
            piece = piece if instance.is_rigid else min(piece, tick - self.time)
            result = instance.do_step(self.time, piece)
            if result.terminate or result.discarded:
                raise _Refused
            own_time = instance.own_time
            self.has_kept_time = own_time is not None and abs(own_time - result.reached) < piece / 2
            self.time, piece = result.reached, end - result.reached
            if result.event or tick <= self.time + 8 * math.ulp(self.time):
                instance.enter_event_mode()
                self._finish_event()
            if piece <= 1e-9 * step:
                if np.isfinite(outputs := self.read()).all():
                    return outputs
                break
        raise _Refused
