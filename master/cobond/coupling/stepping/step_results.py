"""What to do when a member does not simply arrive at the end of its step."""

from __future__ import annotations

from collections.abc import Sequence

from cobond.coupling import faults
from cobond.coupling.parts import Vector
from cobond.coupling.setup.planner import Planner
from cobond.coupling.timing import Timing
from cobond.engine.memory import Buffer, Memory, Register, Report
from cobond.errors import SimulationError
from cobond.importer.instances.base import DISCARD, CallFailed, Instance, StepResult

R = Register

MOST_ROUNDS = 100
"""Of an event's iteration."""
_MOST_PIECES = 10_000
"""Into which one member may break one step."""


class Cut(Exception):
    """The step has to be tried again, ending at `end`."""

    def __init__(self, end: float, is_crossing: bool = False) -> None:
        self.end, self.is_crossing = end, is_crossing


class Arrivals:
    """An event inside a step is met in two steps: one that ends just short of it, and is judged
    like any other, and one of an instant across it. That serves FMUs that return early and those
    that only tell afterwards alike. Without rollback the member goes on, and the lag is noted.
    """

    def __init__(
        self, planner: Planner, memory: Memory, instances: Sequence[Instance], timing: Timing
    ) -> None:
        self._memory, self._r, self._instances = memory, memory.registers, instances
        self._timing, self._roles = timing, planner.wiring.roles
        self._is_lone = len(instances) == 1 and not planner.iterates
        self.may_cut = planner.saves
        self.needs_attention = False
        """Something happened that a run of plain steps must stop for."""
        self.culprit: str | None = None
        """The member that has an event at the end of this step, or had one within it."""
        self.has_jumped = False
        """The step's signals are from after an event, so its error estimate means nothing."""
        self.is_foreseen = False
        """The coming event has been stepped up to."""
        self.is_sudden = False
        """The event came with a step's very start, from the inputs that had just been set."""
        self.ending: tuple[float, str] | None = None
        self.lags: dict[str, float] = {}
        self._ranges: Vector | None = None
        """The signals' lows and highs before a step in which something jumped."""

    def forget(self) -> None:
        """The step has been undone."""
        self.culprit, self.has_jumped, self.ending, self._ranges = None, False, None, None

    def take(self) -> tuple[str | None, bool]:
        """The culprit of the step just accepted, and whether something jumped in it."""
        taken = self.culprit, self.has_jumped
        # Until the event is settled, a limiter may pass on a jump that it is about to cut off.
        if self._ranges is not None and not self.ending:
            self._memory.buffers[[Buffer.LOW, Buffer.HIGH]] = self._ranges
        self.culprit, self.has_jumped, self.needs_attention, self._ranges = None, False, False, None
        return taken

    def end(self, time: float, reason: str) -> None:
        self.ending, self.needs_attention = self.ending or (time, reason), True

    def note_lag(self, name: str, lag: float) -> None:
        if lag > 4 * self._timing.instant:
            self.lags[name] = max(lag, self.lags.get(name, 0.0))

    def _cut_for(self, event: float) -> None:
        time, instant = self._r[R.TIME], self._timing.instant
        self.is_foreseen |= event - time > 2 * instant
        self.is_sudden = not self.is_foreseen
        if not self.may_cut:
            return
        if event - time > 2 * instant:
            raise Cut(event - instant)
        raise Cut(min(max(event, time) + instant, self._r[R.END]), is_crossing=True)

    def jump(self, culprit: str | None) -> None:
        """Something has jumped within this step."""
        self.culprit, self.needs_attention, self.has_jumped = culprit or self.culprit, True, True
        self._ranges = self._memory.buffers[[Buffer.LOW, Buffer.HIGH]]
        self._memory.forget_history()

    def _jump(self, member: int, event: float) -> None:
        self.jump(self._roles[member].name)
        self.note_lag(self._roles[member].name, self._r[R.END] - event)

    def after_hidden_event(self, member: int, event: float) -> None:
        self._cut_for(float(event))
        self._jump(member, float(event))

    def after_step(self, member: int, is_discarded: bool) -> None:
        r, instance = self._r, self._instances[member]
        event, terminate, reached = self._memory.reports[member, Report.EVENT :][:3].tolist()
        result = self._explain(instance, StepResult(is_discarded, event, terminate, reached))
        time, end, snap = r[R.TIME], r[R.END], self._timing.snap
        self.needs_attention = True
        if result.discarded and not result.terminate:
            if self.may_cut and end - time > self._timing.resolution:
                raise Cut((time + end) / 2)
        elif result.reached < end - snap:
            if self._is_lone and result.reached > time + snap:
                r[R.END], r[R.STEP] = result.reached, result.reached - time
            elif not (result.terminate and instance.fmu.fmi == 2):
                self._cut_for(result.reached)
                self._jump(member, result.reached)
        if self.carry_on(member, result, r[R.END]):
            self.culprit = instance.name

    def _explain(self, instance: Instance, result: StepResult) -> StepResult:
        """FMI 2 says Discard for a wish to stop, and pythonfmu says that for an exception."""
        ended = instance.ended_at() if result.discarded else None
        if ended is None:
            return result
        if instance.has_logged_error:
            raise CallFailed(instance, "fmi2DoStep", DISCARD)
        return StepResult(True, False, True, ended)

    def step_alone(self, member: int, time: float, step: float) -> None:
        """A step of one member, outside the plan."""
        instance = self._instances[member]
        self._memory.reports[member, Report.DO_STEPS] += 1
        result = self._explain(instance, instance.do_step(time, step))
        if self.carry_on(member, result, time + step):
            instance.enter_event_mode()
            self.finish_event(member)

    def carry_on(self, member: int, result: StepResult, end: float) -> bool:
        """Bring one member to `end` by itself. True if it has an event to handle there."""
        instance, step = self._instances[member], end - result.reached
        for _ in range(_MOST_PIECES):
            time = result.reached
            if result.terminate:
                self.end(end, f"{instance.name} ended the run at t = {time:.9g} s.")
                return False
            if time >= end - self._timing.snap:
                return bool(result.event)
            if result.discarded:
                step /= 2
                self._check_discard(instance, time, step)
            if result.event:
                instance.enter_event_mode()
                self.finish_event(member)
            self._memory.reports[member, Report.DO_STEPS] += 1
            result = instance.do_step(time, end - time if end - time < 1.01 * step else step)
        raise faults.chatter(instance.name, result.reached)

    def _check_discard(self, instance: Instance, time: float, step: float) -> None:
        # An FMI 2 FMU that discards has moved on, and may only be rolled back.
        is_stuck = instance.fmu.fmi < 3 or not instance.interface.variable_step
        if is_stuck or step < self._timing.instant:
            raise SimulationError(
                f"{instance.name}: fmi{instance.fmu.fmi}DoStep discarded a step of "
                f"{2 * step:.3g} s at t = {time:.9g} s, and it cannot be tried again any shorter. "
                "Give a smaller master.step or master.max_step, or a tolerance if it can roll back."
            )

    def after_update(self, member: int) -> None:
        """A member's routine visit to Event Mode turned out to be an event, or announced one."""
        report, instance = self._memory.reports[member], self._instances[member]
        self.needs_attention = True
        if report[Report.TERMINATE]:
            self.terminated(instance)
            return
        if report[Report.EVENT]:
            self.culprit = instance.name
        self.finish_event(member)

    def terminated(self, instance: Instance) -> None:
        time = self._r[R.END]
        self.end(time, f"{instance.name} ended the run at t = {time:.9g} s.")

    def finish_event(self, member: int, is_real: bool = True) -> None:
        """Iterate one member's event by itself, and return it to Step Mode."""
        instance = self._instances[member]
        for _ in range(MOST_ROUNDS):
            update = instance.update_discrete_states()
            if is_real and update.terminate:
                self.terminated(instance)
            if not update.again:
                if is_real:
                    self._memory.reports[member, Report.NEXT_EVENT] = update.next_time
                instance.enter_step_mode()
                return
        raise faults.chatter(instance.name, self._r[R.END])
