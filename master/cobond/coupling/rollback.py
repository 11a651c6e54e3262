"""Testing an FMU's claim that it can roll back, which is often false with every call saying OK."""

from __future__ import annotations

from contextlib import closing

import numpy as np

from cobond.coupling.roles import Role
from cobond.coupling.timing import Timing
from cobond.coupling.wiring import size_of
from cobond.importer.instance import CallFailed, Instance, Wishes, Witness
from cobond.importer.instances import make_instance, prepare

_STEPS = 4
_AGREEMENT = 1e-9


class _Interrupted(Exception):
    pass


def replays(
    role: Role, timing: Timing, step: float, tolerance: float | None, witness: Witness
) -> bool:
    """Whether a spare instance repeats a few steps exactly, after others with different inputs."""
    member = role.member
    for stir in (1e-2, 0.0):
        wishes = Wishes(event_mode=role.event_mode)
        spare = make_instance(member.name, member.fmu, role.interface, wishes, witness)
        try:
            with closing(spare):
                prepare(spare, member.values, timing.start, timing.stop, tolerance)
                spare.exit_initialization()
                return _Probe(spare, role, timing.start, step).replays(stir)
        except (CallFailed, _Interrupted):
            # The stirred inputs may be to blame.
            continue
    return False


class _Probe:
    def __init__(self, spare: Instance, role: Role, start: float, step: float) -> None:
        self._spare, self._start, self._step = spare, start, step
        sized = [(v, size_of(role.member, v)) for v in spare.fmu.variables.values()]
        self._inputs = [(v, n) for v, n in sized if v.causality == "input" and v.is_continuous]
        self._outputs = [
            (v, n)
            for v, n in sized
            if (v.causality == "output" or v.is_state) and v.type.startswith(("Float", "Int"))
        ]
        if role.event_mode:
            self._finish_event()
        self._resting = [np.array(spare.get(v.type, [v.reference], n)) for v, n in self._inputs]

    def _finish_event(self) -> None:
        for _ in range(100):
            if not self._spare.update_discrete_states().again:
                break
        self._spare.enter_step_mode()

    def replays(self, stir: float) -> bool:
        self._take(0, stir)
        self._spare.save()
        runs = []
        for amount in (stir, -stir, stir):
            runs.append(np.array([self._take(n, amount * n) for n in range(1, _STEPS + 1)]))
            self._spare.restore()
        size = np.abs(runs[0]).max(axis=0, initial=0.0)
        return bool(np.all(np.abs(runs[2] - runs[0]) <= _AGREEMENT * size))

    def _take(self, number: int, stir: float) -> list[float]:
        spare = self._spare
        # A system at rest would replay perfectly whatever it forgot.
        for (variable, _), resting in zip(self._inputs, self._resting, strict=True):
            stirred = resting + stir * np.where(resting == 0, 1.0, resting)
            spare.write(variable, tuple(stirred.tolist()))
        time, end = self._start + number * self._step, self._start + (number + 1) * self._step
        step = self._step
        for _ in range(1000):
            result = spare.do_step(time, step)
            if result.terminate or (result.discarded and spare.fmu.fmi < 3):
                raise _Interrupted
            if result.event:
                spare.enter_event_mode()
                self._finish_event()
            time = result.reached
            if time >= end - 1e-9 * self._step:
                return [x for v, n in self._outputs for x in spare.get(v.type, [v.reference], n)]
            step = step / 2 if result.discarded else min(step, end - time)
        raise _Interrupted
