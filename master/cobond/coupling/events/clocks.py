"""Ticking the clocks of all members, and passing clocked values on within the same instant.

An event is a series of instants, each ended by an update of the discrete states. In each, a
member's clocks are activated, its clocked inputs set and its clocked outputs read, every variable
once and after what it depends on. A loop is cut where it closes: an output there is read before its
input is set, and a triggered clock waits for the next instant.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Container, Iterator
from dataclasses import dataclass, field
from fractions import Fraction
from functools import partial
from typing import Any

from cobond.coupling import faults
from cobond.coupling.events.clocked import ClockedMember, Values
from cobond.coupling.outcome import Outcome
from cobond.coupling.setup.startup import Context
from cobond.coupling.stepping.members import Members
from cobond.coupling.texts import as_text
from cobond.engine.memory import Register
from cobond.importer.description import Variable
from cobond.importer.instances.base import MAX_EVENT_ITERATIONS
from cobond.importer.instances.scheduled import Fmi3Scheduled
from cobond.importer.times import exact
from cobond.system import Link, Signal
from cobond_fmus.graphs import cycles_in_order

_Place = tuple[ClockedMember, Variable]


@dataclass
class _Visit:
    """What has been done with a member in the present instant."""

    active: set[str] = field(default_factory=set)
    done: set[str] = field(default_factory=set)
    kept: Values = field(default_factory=dict)
    """The inputs' values that came with ticks that had to wait."""
    reading: set[str] = field(default_factory=set)
    """The outputs that wait for their inputs."""
    is_evaluated: bool = True
    """No clock has been activated, and no input set, since an output was read."""
    is_read: bool = False
    """Its outputs have been worked out, and another tick would not show in them."""


def _place_in_loop(member: ClockedMember) -> tuple[bool, str]:
    """A loop is cut at its first member. Where dependencies are undeclared, it may be no loop."""
    return all(output.feeds_from is not None for output in member.outputs), member.role.name


class Clocks:
    def __init__(self, context: Context, members: Members) -> None:
        self._r, self._timing, self._members = context.memory.registers, context.timing, members
        self._by_name = {
            instance.name: ClockedMember(number, context)
            for number, instance in enumerate(context.instances)
            if instance.clocks
        }
        context.holders.update({name: each.last_values for name, each in self._by_name.items()})
        self._origins: dict[tuple[int, str], list[_Place]] = {}
        """For each clocked input, the clocked variables that feed it."""
        self._triggers: dict[tuple[int, str], list[_Place]] = {}
        """For each clock, those that tick with it."""
        feeders: dict[ClockedMember, list[ClockedMember]] = {}
        for member in self._by_name.values():
            feeders[member] = []
            for input in member.inputs:
                links = (
                    feed for feed in member.feeds[input.name].values() if isinstance(feed, Link)
                )
                signals = (s for k in links for s, _ in k.terms if context.wiring.is_clocked(s))
                origins = self._origins[member.number, input.name] = list(map(self._place, signals))
                feeders[member] += [other for other, _ in origins]
                for other, clock in origins if input.clock else ():
                    self._triggers.setdefault((other.number, clock.name), []).append(
                        (member, input)
                    )
        groups = cycles_in_order(feeders)
        self.members = [m for group in groups for m in sorted(group, key=_place_in_loop)]
        """Each comes after those that feed it, loops aside."""
        self._needs = {
            (member.number, output.name): list(self._needs_of(member, output, set(group)))
            for group in groups
            for member in group
            for output in member.outputs
        }
        self._stepping = [member for member in self.members if member.role.period is None]
        self._visits: dict[ClockedMember, _Visit] = {}
        self._now, self._time = Fraction(), math.nan
        """The present instant's exact time, and the nearest float."""

    def _place(self, signal: Signal) -> _Place:
        member = self._by_name[signal.member]
        return member, member.variables[signal.variable]

    def _needs_of(
        self, member: ClockedMember, output: Variable, loop: Container[ClockedMember]
    ) -> Iterator[Variable]:
        """The inputs to set before it is read. Only in a loop are its declared dependencies relied
        on, since many FMUs leave some out."""
        for input in sorted(member.inputs, key=lambda input: not input.clock):
            is_looped = any(other in loop for other, _ in self._origins[member.number, input.name])
            if not is_looped or output.feeds_from is None or input.name in output.feeds_from:
                yield input

    def initialise(self, pass_inputs: Callable[[], object]) -> None:
        """In Initialization Mode. A clocked output's first value may depend on inputs."""
        for member in self.members:
            member.read_start_values()
        for _ in range(len(self.members) + 1):
            pass_inputs()
            for member in self.members:
                member.give_start_values(filter(partial(self._has_start, member), member.inputs))
            if not [member for member in self.members if member.read_start_values()]:
                break
        for member in self.members:
            member.start()
            member.calls.unseen = None if member.role.is_scheduled else []

    def _has_start(self, member: ClockedMember, input: Variable) -> bool:
        """Whether it is fed a value before any tick. A message is none, as it would count twice."""
        origins = (origin for _, origin in self._origins[member.number, input.name])
        is_known = all(origin.is_initialised or origin.start is not None for origin in origins)
        return is_known and member.is_fed(input) and input.type not in ("Clock", "Binary")

    @property
    def next_time(self) -> float:
        """A member with its own step has its ticks at the ends of those steps."""
        return min((member.next_time for member in self._stepping), default=math.inf)

    @property
    def backlog(self) -> int:
        """At most how many instants it takes to deliver what members have ticked by themselves."""
        return sum(len(m.waiting) + len(m.calls.unseen or ()) for m in self.members)

    def set(self, signal: Signal, value: float) -> None:
        self._by_name[signal.member].set(signal, value)

    def tick(self, resting: Container[int]) -> None:
        """Begin an instant. The members in `resting` are within their own steps, and left out."""
        time = self._r[Register.TIME]
        if not abs(time - self._time) <= self._timing.epsilon:
            # Three steps of 0.1 end at 0.30000000000000004, and a countdown should start at 0.3.
            short = float(f"{time:.15g}")
            self._time = short if abs(short - time) <= 2 * math.ulp(time) else float(time)
            self._now = exact(self._time)
        present = [m for m in self.members if m.number not in resting]
        self._visits = {m: _Visit() for m in present if not self._members.has_ended(m.number)}
        for member in self.members:
            self._replay(member)
        for member in self._visits:
            for tick in member.take_due(time):
                if abs(time - float(tick)) <= self._timing.epsilon:
                    self._now, self._time = tick, float(tick)
        for member in self._visits:
            member.calls.unseen = None
            member.retune(self._now)
        for member in self._visits:
            if member.waiting and not member.role.is_scheduled:
                self._activate(member, list(dict.fromkeys(name for name, _ in member.waiting)))
        for member in self._visits:
            for is_clock in (True, False):
                for variable in (*member.inputs, *member.outputs):
                    if bool(variable.clock) == is_clock:
                        self._visit(member, variable)
        for member, visit in self._visits.items():
            if not visit.is_evaluated:
                member.calls.evaluate()
        self._keep_values_of_waiting()

    def conclude(self) -> list[int]:
        """After the instant's updates. Returns the members that have ticked, or are about to."""
        busy, until = [], self._r[Register.TIME] + self._timing.epsilon
        for member, visit in self._visits.items():
            if self._members.has_ended(member.number):
                continue
            if not member.role.is_scheduled:
                member.follow(visit.active, self._now)
                member.reschedule(member.calls.new_intervals(), self._now)
                member.calls.unseen = []
            if visit.active or member.waiting or member.next_time <= until:
                busy.append(member.number)
        return busy

    def _replay(self, member: ClockedMember) -> None:
        """Pass on what its clocks did in events that it handled by itself."""
        for activity in member.calls.unseen or ():
            now = self._now if activity.time is None else exact(activity.time)
            for name, values in activity.values.items():
                member.hold(name, values, float(now))
            for name in activity.ticked:
                self._count(member, name, float(now))
            member.reschedule(activity.intervals, now)
            self._keep_values_of_waiting()
        if member.calls.unseen:
            member.calls.unseen = []

    def _keep_values_of_waiting(self) -> None:
        """So that a later tick does not replace a message before it has been delivered."""
        for member in self.members:
            for place in reversed(range(len(member.waiting))):
                clock, values = member.waiting[place]
                if values is None and self._origins[member.number, clock]:
                    inputs = (v for v in member.inputs if clock in v.clocks and not v.clock)
                    values = {v.name: member.offered(v, self._time) for v in inputs}
                    member.waiting[place] = clock, values

    def _count(self, member: ClockedMember, clock: str, time: float) -> None:
        member.hold(clock, [member.held[clock][0] + 1], time)
        for other, input in self._triggers.get((member.number, clock), ()):
            other.waiting.append((input.name, None))

    def _activate(self, member: ClockedMember, clocks: list[str]) -> None:
        visit = self._visits[member]
        for clock in clocks:
            visit.kept |= member.take_waiting(clock) or {}
        member.calls.activate(clocks)
        visit.active.update(clocks)
        visit.is_evaluated = False
        for clock in clocks:
            self._count(member, clock, self._time)

    def _visit(self, member: ClockedMember, variable: Variable) -> None:
        """Bring it up to date in this instant, and first whatever it needs."""
        visit, name = self._visits.get(member), variable.name
        if visit is None or name in visit.done:
            return
        if member.role.is_scheduled:
            self._run_partitions(member, visit)
        elif variable.clock and variable.causality == "input":
            visit.done.add(name)
            if name not in visit.active:
                self._trigger(member, variable, visit)
        elif self._is_accessible(member, variable) and name not in visit.done:
            if variable.causality == "input":
                self._give(member, variable, visit)
            else:
                visit.done.add(name)
                self._read(member, variable, visit)

    def _visit_origins(self, member: ClockedMember, input: Variable) -> bool:
        """False if one of them cannot be read yet, because it needs this input."""
        origins = self._origins[member.number, input.name]
        for origin in origins:
            self._visit(*origin)
        visits = ((self._visits.get(other), origin.name) for other, origin in origins)
        return not any(visit and name in visit.reading for visit, name in visits)

    def _trigger(self, member: ClockedMember, clock: Variable, visit: _Visit) -> None:
        """It ticks with the clock that feeds it, if what it brings can be had in this instant."""
        self._visit_origins(member, clock)
        if any(name == clock.name for name, _ in member.waiting):
            brought = (v for v in member.inputs if clock.name in v.clocks and not v.clock)
            if all(self._visit_origins(member, v) for v in brought) and not visit.is_read:
                self._activate(member, [clock.name])

    def _is_accessible(self, member: ClockedMember, variable: Variable) -> bool:
        """An output clock is looked at in any case, as FMUs use `clocks` for its causes too."""
        if variable.clock:
            return True
        for name in variable.clocks:
            self._visit(member, member.variables[name])
        return not self._visits[member].active.isdisjoint(variable.clocks)

    def _give(self, member: ClockedMember, input: Variable, visit: _Visit) -> None:
        if input.name not in visit.kept and not self._visit_origins(member, input):
            # Its turn comes again, when what feeds it has been read.
            member.cut[input.name] = None
            return
        if input.name not in visit.done:
            visit.done.add(input.name)
            visit.is_evaluated = False
            self._write(member, input, visit.kept)

    def _write(self, member: ClockedMember, input: Variable, kept: Values) -> None:
        if member.is_fed(input):
            member.give(
                input, kept.get(input.name) or member.offered(input, self._time), self._time
            )

    def _read(self, member: ClockedMember, output: Variable, visit: _Visit) -> None:
        visit.reading.add(output.name)
        for input in self._needs[member.number, output.name]:
            self._visit(member, input)
        visit.reading.remove(output.name)
        visit.is_read = visit.is_evaluated = True
        if not output.clock:
            member.hold(output.name, member.calls.value(output.name), self._time)
        elif member.calls.is_active(output.name):
            visit.active.add(output.name)
            self._count(member, output.name, self._time)

    def _run_partitions(self, member: ClockedMember, visit: _Visit) -> None:
        """All that are due, by priority. One may make others due, which then take their turn."""
        visit.done.update(member.held)
        for input in member.inputs:
            if input.clock:
                self._visit_origins(member, input)
        for _ in range(MAX_EVENT_ITERATIONS + len(member.waiting)):
            if not member.waiting:
                return
            clocks = member.calls.clocks
            clock = min((name for name, _ in member.waiting), key=lambda n: clocks[n].priority)
            visit.active.add(clock)
            self._run_partition(member, clock)
            list(member.take_due(self._r[Register.TIME]))
        raise faults.chatter(member.role.member.label(clock), self._time)

    def _run_partition(self, member: ClockedMember, clock: str) -> None:
        """A variable that names no clock belongs to every partition."""
        instance, kept = member.instance, member.take_waiting(clock) or {}
        assert isinstance(instance, Fmi3Scheduled)
        for input in member.inputs:
            if not input.clock and (clock in input.clocks or not input.clocks):
                self._visit_origins(member, input)
                self._write(member, input, kept)
        self._keep_values_of_waiting()
        # The standard wants the times of a partition's activations to rise strictly.
        last = member.activated_at.get(clock, -math.inf)
        time = member.activated_at[clock] = max(self._time, math.nextafter(last, math.inf))
        ticked, intervals = instance.run_partition(clock, time)
        member.follow([clock], self._now)
        member.reschedule(intervals, self._now)
        ticked = [clock, *ticked]
        for output in member.calls.read.values():
            if not output.clocks or not set(ticked).isdisjoint(output.clocks):
                member.hold(output.name, member.calls.value(output.name), self._time)
        for name in ticked:
            self._count(member, name, self._time)

    def report(self, outcome: Outcome) -> None:
        for member in self.members:
            for name, (times, values) in member.samples.items():
                kept: Any = list(map(as_text, values)) if isinstance(values, list) else values[:]
                outcome.ticks[name] = times[:], kept
            outcome.warnings += [
                f"The clocked variables through {member.role.member.label(name)} form a loop "
                f"within one tick, so {member.role.name}'s outputs are read before that input is "
                "set. If they follow it at once, they lag it by a tick."
                for name in member.cut
            ]
            outcome.warnings += [
                f"{member.role.member.label(name)} ticked up to {lag:.3g} s late, as a step could "
                "not end on its ticks. Give a step that divides its intervals."
                for name, lag in member.lags.items()
            ]
