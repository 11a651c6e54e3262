"""Landing on events, and settling them across all members."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from cobond.coupling import faults
from cobond.coupling.events.multirate import Ticker
from cobond.coupling.events.source_events import Timetable
from cobond.coupling.parts import Vector
from cobond.coupling.setup.strategy import unsettled
from cobond.coupling.stepping.step_results import MOST_ROUNDS
from cobond.coupling.stepping.stepper import Stepper
from cobond.engine.memory import Buffer, Register, Report
from cobond.importer.description import Extensions

R = Register

_KEPT_TIMES = 1000
_CHATTER_EVENTS = 200
"""This many events, each on the heels of the last, are chatter."""


def _references(stepper: Stepper, name_in: Callable[[Extensions], str | None]) -> dict[int, int]:
    """Of one announced variable, in each member that handles events without Event Mode."""
    fmus = {member: stepper.instances[member].fmu for member in stepper.planner.alarms}
    return {
        member: fmu.variables[name].reference
        for member, fmu in fmus.items()
        if (name := name_in(fmu.extensions))
    }


def _is_same(values: Vector, before: Vector) -> bool:
    return values.tobytes() == before.tobytes() or np.array_equal(values, before, equal_nan=True)


class Events:
    def __init__(self, stepper: Stepper, is_rigid: bool) -> None:
        planner, wiring, memory = stepper.planner, stepper.wiring, stepper.memory
        self._stepper, self._arrivals, self._timing = stepper, stepper.arrivals, stepper.timing
        self._r, self._instances = memory.registers, stepper.instances
        memory.reports[:, Report.NEXT_EVENT] = math.inf
        self._next_events: Any = memory.reports[:, Report.NEXT_EVENT].data
        is_fixed = planner.settings.step is not None
        self.timetable = Timetable(wiring.sources, memory, self._timing, is_fixed)
        self.tickers = [
            Ticker(m, wiring, memory, self._instances[m], self._timing, planner.degree == 0)
            for m in planner.alone
        ]
        self._modal = [m for m in planner.stepping if wiring.roles[m].event_mode]
        self._alarms = _references(stepper, lambda extensions: extensions.event_time)
        self._publishing = _references(stepper, lambda extensions: extensions.next_event_time)
        self._values = memory.buffers[Buffer.VALUE, : wiring.signals]
        lagging = {output.member for output in unsettled(wiring)}
        self._lag_depth = min(len(lagging), 3) if planner.degree and not is_rigid else 0
        self._echoes = 0
        """Steps of an instant still due, for a jump to pass through those that cannot settle."""
        self.count = 0
        self.times: list[float] = []
        self._burst = (0, -math.inf, 0.0)

    def next_stop(self) -> tuple[float, bool]:
        """The next time that a step must end on, and whether that step crosses an event."""
        time, instant = self._r[R.TIME], self._timing.instant
        if self._echoes:
            self._echoes -= 1
            return time + instant, True
        known, hidden = self.timetable.next_time, math.inf
        for member in self._modal:
            known = min(known, self._next_events[member])
        for ticker in self.tickers:
            known = min(known, ticker.next_time)
        # A member without Event Mode handles its event as it arrives, and hides what came before.
        for member in self._publishing:
            hidden = min(hidden, self._next_events[member])
        if hidden - time <= 2 * instant:
            return min(known, hidden), True
        return min(known, hidden - instant), False

    def begin(self) -> None:
        """Members leave initialisation in Event Mode, where they have it."""
        for member in self._stepper.planner.alone:
            if self._stepper.wiring.roles[member].event_mode:
                self._arrivals.finish_event(member)
        for ticker in self.tickers:
            ticker.begin()
        self._settle(self.tickers)

    def handle(self, is_last: bool = False) -> None:
        """Deal with whatever is due at the point just accepted."""
        time, arrivals, snap = self._r[R.TIME], self._arrivals, self._timing.snap
        culprit, has_jumped = arrivals.take()
        if arrivals.ending:
            return
        for member in self._modal:
            if self._next_events[member] <= time + snap:
                culprit = self._instances[member].name
        if culprit:
            # A clock that ticks just as its input jumps samples the value before the jump.
            self._enter_event_mode()
            self._r[R.END] = time
            self._stepper.run(self._stepper.plan.settle)
            for member in self._modal:
                self._update(member)
        passed = self.timetable.pass_by(time)
        for slot, point in passed:
            if time > point.time:
                arrivals.note_lag(self._stepper.wiring.labels[slot], time - point.time)
        due = [ticker for ticker in self.tickers if ticker.next_time <= time + snap]
        late = [t for t in self.tickers if is_last and t not in due and t.has_remainder()]
        for ticker in due + late:
            ticker.step(arrivals)
        if culprit or any(point.jumps for _, point in passed):
            self._count(culprit, time)
        elif not due and not late:
            if passed or has_jumped:
                self._stepper.restart()
            return
        if not culprit:
            self._enter_event_mode()
        self._settle(due)
        self._echoes = self._lag_depth

    def intervene(self, change: Callable[[], None] | None) -> None:
        """Make an event here and now, in which `change` may set what it likes."""
        self._enter_event_mode()
        if change:
            change()
            for ticker in self.tickers:
                ticker.read_again()
        self._settle([ticker for ticker in self.tickers if ticker.is_on_tick])
        self._echoes = self._lag_depth

    def _enter_event_mode(self) -> None:
        for member in self._modal:
            self._instances[member].enter_event_mode()

    def _count(self, culprit: str | None, time: float) -> None:
        self.count += 1
        if len(self.times) < _KEPT_TIMES:
            self.times.append(time)
        arrivals, steps = self._arrivals, self._r[R.STEPS]
        length, last_time, last_steps = self._burst
        # A relay in a sliding mode flips as soon as a step has shown it its own effect.
        is_reflex = arrivals.is_sudden and steps - last_steps <= 3
        is_hasty = time - last_time <= 1e-7 * self._timing.duration
        length = length + 1 if culprit and (is_reflex or is_hasty) else 0
        if length > _CHATTER_EVENTS:
            raise faults.chatter(culprit or "", time)
        self._burst, arrivals.is_foreseen, arrivals.is_sudden = (length, time, steps), False, False

    def _settle(self, due: list[Ticker]) -> None:
        stepper, arrivals = self._stepper, self._arrivals
        self._r[R.END] = self._r[R.TIME]
        before = None
        for round_ in range(MOST_ROUNDS + len(due)):
            stepper.run(stepper.plan.settle)
            # Sampled members can feed each other, but a loop of them is not iterated.
            for ticker in due if round_ <= len(due) else ():
                ticker.sample(arrivals)
            restless = [member for member in self._modal if self._update(member)]
            restless += [member for member in self._alarms if self._prompt(member)]
            if arrivals.ending or not (self._modal or due or restless):
                break
            if before is not None and not restless and _is_same(self._values, before):
                break
            changed = before is not None and (self._values != before)
            before = self._values.copy()
        else:
            names = [self._instances[member].name for member in restless]
            names += [stepper.wiring.labels[slot] for slot in np.flatnonzero(changed)[:5]]
            raise faults.chatter(", ".join(names), self._r[R.TIME])
        for member in self._modal if not arrivals.ending else ():
            self._instances[member].enter_step_mode()
        for member, reference in self._publishing.items():
            self._next_events[member] = self._instances[member].get("Float64", [reference], 1)[0]
        stepper.restart()

    def _update(self, member: int) -> bool:
        update = self._instances[member].update_discrete_states()
        is_ahead = update.next_time > self._r[R.TIME] + self._timing.snap
        self._next_events[member] = update.next_time if is_ahead else math.inf
        if update.terminate:
            self._arrivals.terminated(self._instances[member])
        return update.again

    def _prompt(self, member: int) -> bool:
        """Have a member without Event Mode handle what its inputs set off. True if there was any.

        It does so as a step begins, so it gets one that is lost in the rounding of the time.
        """
        instance, time = self._instances[member], self._r[R.TIME]
        step = math.ulp(time) / 8
        # At t = 0 that is a step of zero, which the standard forbids and only our Python FMUs take.
        if not (step or instance.fmu.is_python) or not instance.interface.variable_step:
            return False
        self._arrivals.step_alone(member, time, step)
        return bool(instance.get("Float64", [self._alarms[member]], 1)[0] >= time)
