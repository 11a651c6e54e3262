"""Locating an event that a member reports inside a communication step."""

from __future__ import annotations

from cobond.coupling.setup.startup import Context
from cobond.coupling.state import Stateful
from cobond.coupling.stepping.members import Members
from cobond.coupling.stepping.step_outcome import INTERRUPTED, StepOutcome, StepRejected
from cobond.engine.memory import Buffer, Register, Report
from cobond.importer.instances.base import StepResult

R = Register


class EventLocator(Stateful):
    """The step is rejected and retried up to just short of the event. The next step meets the event
    again, and is retried as the shortest step across it. That serves both FMUs that return early
    and those that report afterwards. Without rollback the step stands, and others see it late.
    """

    state_fields = ("lags", "_was_approached", "_was_immediate")

    def __init__(self, context: Context, members: Members) -> None:
        self._memory, self._r = context.memory, context.memory.registers
        self._instances, self._timing, self._members = context.instances, context.timing, members
        is_one = context.instances[0].solver_size == len(context.instances)
        may_stop_short = not context.planner.iterates and not context.instances[0].is_rigid
        self._is_lone = is_one and may_stop_short
        self.lags: dict[str, float] = {}
        """For each source of events, the longest that the others saw one late."""
        self._was_approached = self._was_immediate = False

    def after_step(self, member: int, is_discarded: bool, may_reject: bool) -> StepOutcome:
        """The member's DoStep returned early, was discarded, or ended on an event."""
        r, instance, outcome = self._r, self._instances[member], INTERRUPTED
        reported = self._memory.reports[member, Report.EVENT : Report.REACHED + 1].tolist()
        result = self._members.interpret(member, StepResult(is_discarded, *reported))
        time, end, epsilon = r[R.TIME], r[R.END], self._timing.epsilon
        if result.discarded and not result.terminate:
            if may_reject and end - time > self._timing.resolution:
                raise StepRejected((time + end) / 2)
        elif result.reached < end - epsilon:
            if self._is_lone and result.reached > time + epsilon:
                r[R.END], r[R.STEP] = result.reached, result.reached - time
            elif not (result.terminate and instance.fmu.fmi == 2):
                outcome = self.land_on(member, result.reached, may_reject)
        if self._members.complete(member, result, r[R.END]):
            return outcome._replace(event_source=instance.event_owner)
        return outcome

    def land_on(self, member: int, event: float, may_reject: bool) -> StepOutcome:
        """The member had an event at this time, before the step's end."""
        time, end, shortest = self._r[R.TIME], self._r[R.END], self._timing.shortest_step
        is_ahead = event - time > 2 * shortest
        self._was_approached |= is_ahead
        self._was_immediate = not self._was_approached
        if may_reject and is_ahead:
            raise StepRejected(event - shortest)
        if may_reject:
            raise StepRejected(min(max(event, time) + shortest, end), crosses_event=True)
        source = self._instances[member].event_owner
        self.note_lag(source, end - event)
        return self.jump(source)

    def jump(self, source: str | None) -> StepOutcome:
        """Let the step stand with a discontinuity inside it, which no polynomial may span."""
        extremes = self._memory.buffers[[Buffer.LOW, Buffer.HIGH]]
        self._memory.forget_history()
        return StepOutcome(True, source, True, extremes)

    def note_lag(self, name: str, lag: float) -> None:
        if lag > 4 * self._timing.shortest_step:
            self.lags[name] = max(lag, self.lags.get(name, 0.0))

    def note_approach(self) -> None:
        """The coming event was known ahead, and has been stepped up to."""
        self._was_approached = True

    def close_event(self) -> bool:
        """Forget how the event was found. True if it came as a step began, from the new inputs."""
        was_immediate, self._was_approached, self._was_immediate = self._was_immediate, False, False
        return was_immediate
