"""The clocks of all members: how they are connected, and their part in each round of an event."""

from __future__ import annotations

import math
from collections.abc import Callable, Container
from fractions import Fraction
from typing import Any

from cobond.coupling.events.clocked import ClockedMember
from cobond.coupling.events.instant import Instant
from cobond.coupling.outcome import Outcome
from cobond.coupling.setup.startup import Context
from cobond.coupling.stepping.members import Members
from cobond.coupling.texts import as_text
from cobond.engine.memory import Register
from cobond.importer.times import exact
from cobond.system import Signal
from cobond_fmus.graphs import cycles_in_order


def _place_in_loop(member: ClockedMember) -> tuple[bool, str]:
    """A loop is cut at its first member. Where dependencies are undeclared, it may be no loop."""
    return all(output.feeds_from is not None for output in member.outputs), member.role.name


def _find_needs(member: ClockedMember, loop: Container[ClockedMember]) -> None:
    """Only in a loop are declared dependencies relied on, since many FMUs leave some out."""
    inputs = sorted(member.inputs, key=lambda input: not input.clock)
    looped = {v.name for v in inputs if any(other in loop for other, _ in member.origins[v.name])}
    for output in member.outputs:
        skipped = set() if output.feeds_from is None else looped.difference(output.feeds_from)
        member.needs[output.name] = (
            [v for v in inputs if v.name not in skipped] if skipped else inputs
        )


class Clocks:
    def __init__(self, context: Context, members: Members) -> None:
        self._r, self._timing, self._members = context.memory.registers, context.timing, members
        self._by_name = {
            instance.name: ClockedMember(number, context)
            for number, instance in enumerate(context.instances)
            if instance.clocks
        }
        context.holders.update({name: each.last_values for name, each in self._by_name.items()})
        for link in context.wiring.system.links:
            self._connect(link.target, [signal for signal, _ in link.terms])
        groups = cycles_in_order(
            {
                member: [other for origins in member.origins.values() for other, _ in origins]
                for member in self._by_name.values()
            }
        )
        for group in map(set, groups):
            for member in group:
                _find_needs(member, group)
        self.members = [m for group in groups for m in sorted(group, key=_place_in_loop)]
        """Each comes after those that feed it, loops aside."""
        self._stepping = [member for member in self.members if member.role.period is None]
        self._now, self._time = Fraction(), math.nan
        """The present event's exact time, and the nearest float."""

    def _connect(self, target: Signal, sources: list[Signal]) -> None:
        member = self._by_name.get(target.member)
        for source in sources if member and target.variable in member.origins else ():
            other = self._by_name.get(source.member)
            if member and other and source.variable in other.held:
                member.origins[target.variable].append((other, other.variables[source.variable]))
                if member.variables[target.variable].clock:
                    other.triggers.setdefault(source.variable, []).append((member, target.variable))

    def initialise(self, pass_inputs: Callable[[], object]) -> None:
        """In Initialization Mode. A clocked output's first value may depend on inputs."""
        for member in self.members:
            member.read_start_values()
        for _ in range(len(self.members) + 1):
            pass_inputs()
            has_changed = False
            for member in self.members:
                member.give_start_values()
                has_changed |= member.read_start_values()
            if not has_changed:
                break
        for member in self.members:
            member.start()
            member.calls.unseen = None if member.is_scheduled else []

    @property
    def next_time(self) -> float:
        """A member with its own step has its ticks at the ends of those steps."""
        return min([member.next_time for member in self._stepping], default=math.inf)

    @property
    def backlog(self) -> int:
        """At most how many rounds it takes to deliver what members have ticked by themselves."""
        return sum(len(m.waiting) + len(m.calls.unseen or ()) for m in self.members)

    def set(self, signal: Signal, value: float) -> None:
        self._by_name[signal.member].set(signal, value)

    def tick(self, resting: Container[int]) -> None:
        """Begin a round. The members in `resting` are within their own steps, and left out."""
        time, epsilon, has_ended = (
            self._r[Register.TIME],
            self._timing.epsilon,
            self._members.has_ended,
        )
        if not abs(time - self._time) <= epsilon:
            # Three steps of 0.1 end at 0.30000000000000004, and a countdown should start at 0.3.
            short = float(f"{time:.15g}")
            self._time = short if abs(short - time) <= 2 * math.ulp(time) else float(time)
            self._now = exact(self._time)
        present = [m for m in self.members if not (m.number in resting or has_ended(m.number))]
        for member in self.members:
            if member.calls.unseen:
                self._replay(member)
        for member in present:
            for tick in member.take_due(time):
                if abs(time - float(tick)) <= epsilon:
                    self._now, self._time = tick, float(tick)
        for member in present:
            member.calls.unseen = None
            member.retune(self._now)
        self._instant = Instant(present, self._now, self._time)
        self._instant.run()
        for member in present:
            member.keep_sent_values(self._time)

    def conclude(self) -> list[int]:
        """After the round's updates. Returns the members that have ticked, or are about to."""
        busy, until = [], self._r[Register.TIME] + self._timing.epsilon
        for member, visit in self._instant.visits.items():
            if self._members.has_ended(member.number):
                continue
            if not member.is_scheduled:
                member.follow(visit.active, self._now)
                member.reschedule(member.calls.new_intervals(), self._now)
                member.calls.unseen = []
            if visit.active or member.waiting or member.next_time <= until:
                busy.append(member.number)
        return busy

    def _replay(self, member: ClockedMember) -> None:
        """Pass on what its clocks did in events that it handled by itself."""
        activities, member.calls.unseen = member.calls.unseen or [], []
        for activity in activities:
            now = self._now if activity.time is None else exact(activity.time)
            for name, values in activity.values.items():
                member.hold(name, values, float(now))
            for name in activity.ticked:
                member.count(name, float(now))
            member.reschedule(activity.intervals, now)
            member.keep_sent_values(self._time)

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
