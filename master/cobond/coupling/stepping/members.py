"""Stepping one member by itself, through its events and discards, where none can roll back."""

from __future__ import annotations

from collections.abc import Iterable

from cobond.coupling import faults
from cobond.coupling.setup.startup import Context
from cobond.coupling.state import Stateful
from cobond.engine.memory import Register, Report
from cobond.errors import MemberError
from cobond.importer.instances.base import DISCARD, CallFailed, EventIterationFailed, StepResult

_MAX_SUBSTEPS = 10_000
"""A member that breaks one step into more pieces than this is chattering."""


class Members(Stateful):
    state_fields = ("termination", "_ended")

    def __init__(self, context: Context) -> None:
        self._instances, self._timing = context.instances, context.timing
        self._reports, self._r = context.memory.reports, context.memory.registers
        self.termination: tuple[float, str] | None = None
        """When and why the run ends early, once a member or `stop_when` has asked for that."""
        self._ended: tuple[int, ...] = ()
        self.cut_short: set[str] = set()
        """The members that returned early, although they can take no shorter step to make up."""
        self._clocks = {m: each.clocks for m, each in enumerate(self._instances) if each.clocks}

    @property
    def has_unseen_ticks(self) -> bool:
        """A member's clocks have been active in an event that it handled by itself."""
        return bool(self._clocks) and any(clocks.unseen for clocks in self._clocks.values())

    def forget_ticks(self, members: Iterable[int]) -> None:
        """Those of a step that these members take back."""
        for member in self._clocks.keys() & members if self._clocks else ():
            if self._clocks[member].unseen:
                self._clocks[member].unseen = []

    def _date_ticks(self, time: float) -> None:
        for clocks in self._clocks.values():
            for activity in clocks.unseen or ():
                activity.time = time if activity.time is None else activity.time

    def terminate(self, time: float, reason: str, member: int | None = None) -> None:
        self._ended = self._ended if self.termination else ()
        self._ended += () if member is None else (member,)
        self.termination = self.termination or (time, reason)

    def has_ended(self, member: int | None) -> bool:
        """It has asked to end the run, and so may now only be read, rolled back or terminated."""
        return self.termination is not None and member in self._ended

    def note_termination(self, member: int) -> None:
        name, time = self._instances[member].name, self._r[Register.END]
        self.terminate(time, f"{name} ended the run at t = {time:.9g} s.", member)

    def interpret(self, member: int, result: StepResult) -> StepResult:
        """FMI 2 says Discard for a wish to stop, and pythonfmu says that for an exception."""
        instance = self._instances[member]
        ended = instance.ended_at() if result.discarded else None
        if ended is None:
            return result
        if instance.has_logged_error:
            raise CallFailed(instance, "fmi2DoStep", DISCARD)
        return StepResult(True, False, True, ended)

    def step(self, member: int, time: float, step: float) -> None:
        """A step of one member, outside the plan."""
        if self.has_ended(member):
            return
        instance = self._instances[member]
        self._reports[member, Report.DO_STEPS] += 1
        time, step = self._timing.fitted(time, step, instance.is_rigid)
        if self.complete(member, self.interpret(member, instance.do_step(time, step)), time + step):
            instance.enter_event_mode()
            self.finish_event(member)

    def complete(self, member: int, result: StepResult, end: float) -> bool:
        """Bring a member that stopped short to `end`. True if it has an event to handle there."""
        instance, step = self._instances[member], end - result.reached
        for _ in range(_MAX_SUBSTEPS):
            time = result.reached
            if result.terminate:
                self.terminate(end, f"{instance.name} ended the run at t = {time:.9g} s.", member)
                return False
            if time >= end - self._timing.epsilon:
                return bool(result.event)
            if instance.is_rigid and not result.discarded:
                self.cut_short.add(instance.name)
                return bool(result.event)
            if result.discarded:
                step /= 2
                self._check_discard(member, time, step)
            if result.event:
                instance.enter_event_mode()
                self.finish_event(member)
                self._date_ticks(time)
                if self.has_ended(member):
                    return False
            self._reports[member, Report.DO_STEPS] += 1
            piece = end - time if end - time < 1.01 * step else step
            result = instance.do_step(*self._timing.fitted(time, piece), is_continued=True)
        raise faults.chatter(instance.event_owner, result.reached)

    def _check_discard(self, member: int, time: float, step: float) -> None:
        # An FMI 2 FMU that discards has moved on, and may only be rolled back.
        instance = self._instances[member]
        can_retry = instance.fmu.fmi == 3 and instance.interface.variable_step
        if not can_retry or step < self._timing.shortest_step:
            raise MemberError(
                f"{instance.name}: fmi{instance.fmu.fmi}DoStep discarded a step of "
                f"{2 * step:.3g} s at t = {time:.9g} s, and it cannot be tried again any shorter. "
                "Give a smaller master.step or master.max_step, or a tolerance if it can "
                "roll back.",
                instance.name,
            )

    def finish_event(self, member: int, is_kept: bool = True) -> None:
        """Iterate one member's event, and return it to Step Mode. A rollback keeps none of it."""
        if self.has_ended(member):
            return
        instance = self._instances[member]
        try:
            update = instance.iterate_event()
        except EventIterationFailed:
            raise faults.chatter(instance.name, self._r[Register.END]) from None
        if is_kept:
            self._reports[member, Report.NEXT_EVENT] = update.next_time
            if update.terminate:
                self.note_termination(member)
        if not update.terminate:
            instance.enter_step_mode()
