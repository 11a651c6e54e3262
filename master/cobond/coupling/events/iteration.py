"""Iterating each event across all members until it rests."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from cobond.coupling import faults
from cobond.coupling.events.multirate import MultirateMember
from cobond.coupling.events.queue import TimeEvents
from cobond.coupling.events.source_events import SourceEvents
from cobond.coupling.parts import Vector
from cobond.coupling.setup.startup import Context
from cobond.coupling.setup.strategy import unsettled
from cobond.coupling.state import Stateful
from cobond.coupling.stepping.event_location import EventLocator
from cobond.coupling.stepping.executor import Executor
from cobond.coupling.stepping.members import Members
from cobond.coupling.stepping.step_outcome import StepOutcome
from cobond.engine.memory import Buffer, Register, Report
from cobond.importer.description import Extensions
from cobond.importer.instances.base import MAX_EVENT_ITERATIONS

if TYPE_CHECKING:
    from cobond.coupling.events.clocks import Clocks

R = Register

_CHATTER_EVENTS = 200
"""More events than this, each immediately after the last, are chatter."""


def _references(context: Context, name_in: Callable[[Extensions], str | None]) -> dict[int, int]:
    """Of one announced variable, in each member that handles events without Event Mode."""
    fmus = {member: context.instances[member].fmu for member in context.planner.event_time_slots}
    return {
        member: fmu.variables[name].reference
        for member, fmu in fmus.items()
        if (name := name_in(fmu.extensions))
    }


def _is_same(values: Vector, before: Vector) -> bool:
    return values.tobytes() == before.tobytes() or np.array_equal(values, before, equal_nan=True)


class Events(Stateful):
    state_fields = ("_lag_steps", "_burst")

    def __init__(
        self, context: Context, executor: Executor, members: Members, locator: EventLocator
    ) -> None:
        planner, wiring, memory = context.planner, context.wiring, context.memory
        self._context, self._executor = context, executor
        self._members, self._locator = members, locator
        self._r, self._instances, self._timing = memory.registers, context.instances, context.timing
        memory.reports[:, Report.NEXT_EVENT] = math.inf
        self._next_events: Any = memory.reports[:, Report.NEXT_EVENT].data
        is_fixed = planner.settings.step is not None
        self.sources = SourceEvents(wiring.sources, memory, self._timing, is_fixed)
        self.multirate = [MultirateMember(m, context, members) for m in planner.multirate]
        self._with_event_mode = [m for m in planner.stepping if wiring.roles[m].event_mode]
        self.clocks: Clocks | None = None
        if any(instance.clocks for instance in context.instances):
            from cobond.coupling.events import clocks  # Not at the top: it loads FMPy.

            self.clocks = clocks.Clocks(context, members)
        self._last_time_of = _references(context, lambda extensions: extensions.event_time)
        self._next_time_of = _references(context, lambda extensions: extensions.next_event_time)
        self._queue = TimeEvents(
            context, self.sources, self.multirate, self.clocks, list(self._next_time_of)
        )
        self._values = memory.buffers[Buffer.VALUE, : wiring.signals]
        lagging = {output.member for output in unsettled(wiring)}
        may_split = planner.degree and not context.is_step_constant
        self._lag_depth = min(len(lagging), 3) if may_split else 0
        self._lag_steps = 0
        """Shortest steps still due, for a jump to pass through members that lag by a step."""
        self._burst = (0, -math.inf, 0.0)
        """How many events came in immediate succession, and the last one's time and step."""

    def next_stop(self) -> tuple[float, bool]:
        """The next time that a step must end on, and whether that step crosses an event."""
        time = self._r[R.TIME]
        if self._lag_steps:
            self._lag_steps -= 1
            return min(time + self._timing.shortest_step, self._queue.next_tick), True
        return self._queue.next_stop(time)

    def initialise(self) -> None:
        """Give all members their first inputs, and find when their clocks tick first."""
        self.sources.pass_by(self._timing.start)
        start = partial(self._executor.run, self._context.plan.start)
        if self.clocks:
            self.clocks.initialise(start)
        else:
            start()

    def begin(self) -> None:
        """Members leave initialisation in Event Mode, where they have it."""
        for member in self._context.planner.multirate:
            if self._context.wiring.roles[member].event_mode:
                self._members.finish_event(member)
        for slow in self.multirate:
            slow.begin()
        self._iterate(self.multirate)

    def handle(self, outcome: StepOutcome, is_last: bool) -> None:
        """Deal with whatever is due at the end of the step just accepted."""
        time, epsilon, source = self._r[R.TIME], self._timing.epsilon, outcome.event_source
        if self._members.termination:
            return
        # Until the event has been iterated, a limiter may pass on a jump that it will cut off.
        if outcome.extremes is not None:
            self._context.memory.buffers[[Buffer.LOW, Buffer.HIGH]] = outcome.extremes
            self._context.watcher.forget_breaches_beyond_extremes()
        for member in self._with_event_mode:
            if self._next_events[member] <= time + epsilon:
                source = self._instances[member].name
        is_tick = self._queue.next_tick <= time + epsilon or self._members.has_unseen_ticks
        if source or is_tick:
            # A clock that ticks just as its input jumps samples the value before the jump.
            self._enter_event_mode()
            self._r[R.END] = time
            self._executor.run(self._context.plan.settle)
            self._end_instant([])
        passed = self.sources.pass_by(time)
        for slot, point in passed:
            self._locator.note_lag(self._context.wiring.labels[slot], time - point.time)
        due = [slow for slow in self.multirate if slow.next_time <= time + epsilon]
        late = [s for s in self.multirate if is_last and s not in due and s.has_remainder()]
        for slow in due + late:
            slow.step()
        if source or is_tick or any(point.jumps for _, point in passed):
            self._count(source, time)
        elif not due and not late:
            if passed or outcome.has_jumped or self._queue.kinks.is_reached(time):
                self._executor.restart_history()
            return
        if not (source or is_tick):
            self._enter_event_mode()
        self._iterate(due)
        self._lag_steps = self._lag_depth

    def intervene(self, change: Callable[[], None] | None) -> None:
        """Make an event here and now, in which `change` may set what it likes."""
        self._enter_event_mode()
        if change:
            change()
            for slow in self.multirate:
                slow.read_again()
        self._iterate([slow for slow in self.multirate if slow.is_on_tick])
        self._lag_steps = self._lag_depth

    def _enter_event_mode(self) -> None:
        for member in self._with_event_mode:
            if not self._members.has_ended(member):
                self._instances[member].enter_event_mode()

    def _count(self, source: str | None, time: float) -> None:
        self._context.memory.log_event()
        steps, (length, last_time, last_steps) = self._r[R.STEPS], self._burst
        # A relay in a sliding mode flips as soon as a step has shown it its own effect.
        is_sliding = self._locator.close_event() and steps - last_steps <= 3
        is_crowded = time - last_time <= 1e-7 * self._timing.duration
        length = length + 1 if source and (is_sliding or is_crowded) else 0
        if length > _CHATTER_EVENTS:
            raise faults.chatter(source or "", time)
        self._burst = (length, time, steps)

    def _iterate(self, due: list[MultirateMember]) -> None:
        """Pass signals on and update discrete states, until nothing changes any more."""
        self._r[R.END] = self._r[R.TIME]
        before = None
        backlog = self.clocks.backlog if self.clocks else 0
        for iteration in range(MAX_EVENT_ITERATIONS + len(due) + backlog):
            self._executor.run(self._context.plan.settle)
            # Sampled members can feed each other, but a loop of them is not iterated.
            for slow in due if iteration <= len(due) else ():
                slow.sample()
            active = self._end_instant(due)
            active += [member for member in self._last_time_of if self._zero_step(member)]
            if self._members.termination or not (self._with_event_mode or due or active):
                break
            if before is not None and not active and _is_same(self._values, before):
                break
            changed = before is not None and (self._values != before)
            before = self._values.copy()
        else:
            names = [self._instances[member].name for member in active]
            names += [self._context.wiring.labels[slot] for slot in np.flatnonzero(changed)[:5]]
            raise faults.chatter(", ".join(names), self._r[R.TIME])
        for member in self._with_event_mode if not self._members.termination else ():
            self._instances[member].enter_step_mode()
        for member, reference in self._next_time_of.items():
            self._next_events[member] = self._instances[member].get("Float64", [reference], 1)[0]
        self._executor.restart_history()

    def _end_instant(self, due: list[MultirateMember]) -> list[int]:
        """Tick the clocks, and update the discrete states. Returns the members that go on."""
        if not self.clocks:
            return [member for member in self._with_event_mode if self._update(member)]
        instances, has_ended = self._instances, self._members.has_ended
        joining = [s for s in due if instances[s.member].clocks and not has_ended(s.member)]
        for slow in joining:
            instances[slow.member].enter_event_mode()
        self.clocks.tick({slow.member for slow in self.multirate if slow not in joining})
        updated = [*self._with_event_mode, *(slow.member for slow in joining)]
        active = [member for member in updated if self._update(member)]
        ticking = self.clocks.conclude()
        for slow in joining:
            if not has_ended(slow.member):
                self._members.finish_event(slow.member)
            if slow.member in ticking:
                slow.begin()
        return active + [member for member in ticking if member not in active]

    def _update(self, member: int) -> bool:
        if self._members.has_ended(member):
            return False
        update = self._instances[member].update_discrete_states()
        is_ahead = update.next_time > self._r[R.TIME] + self._timing.epsilon
        self._next_events[member] = update.next_time if is_ahead else math.inf
        if update.terminate:
            self._members.note_termination(member)
        return update.again

    def _zero_step(self, member: int) -> bool:
        """Have a member without Event Mode handle what its inputs set off. True if there was any.

        It does so as a step begins, so it gets one that is lost in the rounding of the time.
        """
        instance, time = self._instances[member], self._r[R.TIME]
        step = math.ulp(time) / 8
        # At t = 0 that is a step of zero, which the standard forbids and only our Python FMUs take.
        if not (step or instance.fmu.is_python) or not instance.interface.variable_step:
            return False
        self._members.step(member, time, step)
        return bool(instance.get("Float64", [self._last_time_of[member]], 1)[0] >= time)
