"""One round of an event, up to the updates of the discrete states that end it.

Each member's clocks are activated, its clocked inputs set and its clocked outputs read, every
variable once and after what it depends on. A loop is cut where it closes: an output there is read
before its input is set, and a triggered clock waits for the next round.
"""

from __future__ import annotations

import math
from collections.abc import Generator, Iterable, Iterator
from dataclasses import dataclass, field
from fractions import Fraction

from cobond.coupling import faults
from cobond.coupling.events.clocked import ClockedMember, Place, Values
from cobond.importer.description import Variable
from cobond.importer.instances.base import MAX_EVENT_ITERATIONS
from cobond.importer.instances.scheduled import Fmi3Scheduled

_Needs = Iterator[Place]
"""A task yields each variable that has to be up to date before it goes on. A long chain of FMUs
would exhaust Python's stack if it called for them itself."""


@dataclass(slots=True)
class Visit:
    """What has been done with a member in this round."""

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


class Instant:
    def __init__(self, members: Iterable[ClockedMember], now: Fraction, time: float) -> None:
        """`time` is the float that is nearest to `now`."""
        self.visits = {member: Visit() for member in members}
        self._now, self._time = now, time

    def run(self) -> None:
        for member in self.visits:
            if member.waiting and not member.is_scheduled:
                self._activate(member, list(dict.fromkeys(name for name, _ in member.waiting)))
        for member, visit in self.visits.items():
            for variable in (*member.clocks, *member.clocked):
                if variable.name not in visit.done and (variable.clock or visit.active):
                    self._complete(member, variable)
        for member, visit in self.visits.items():
            if not visit.is_evaluated:
                member.calls.evaluate()

    def _complete(self, member: ClockedMember, variable: Variable) -> None:
        tasks = [self._visit(member, variable)]
        while tasks:
            if (needed := next(tasks[-1], None)) is None:
                tasks.pop()
            elif (visit := self.visits.get(needed[0])) and needed[1].name not in visit.done:
                tasks.append(self._visit(*needed))

    def _visit(self, member: ClockedMember, variable: Variable) -> _Needs:
        visit, name = self.visits[member], variable.name
        if member.is_scheduled:
            yield from self._run_partitions(member, visit)
        elif variable.clock and variable.causality == "input":
            visit.done.add(name)
            yield from self._trigger(member, variable, visit)
        elif variable.clock:
            # It is looked at in any case, as FMUs name its causes among its clocks too.
            yield from self._read(member, variable, visit)
        else:
            yield from ((member, member.variables[clock]) for clock in variable.clocks)
            if name not in visit.done and not visit.active.isdisjoint(variable.clocks):
                task = self._give if variable.causality == "input" else self._read
                yield from task(member, variable, visit)

    def _origins(self, member: ClockedMember, input: Variable) -> Generator[Place, None, bool]:
        """Returns False if one of them cannot be read yet, because it needs this input."""
        origins = member.origins[input.name]
        yield from origins
        visits = ((self.visits.get(other), origin.name) for other, origin in origins)
        return not any(visit and name in visit.reading for visit, name in visits)

    def _activate(self, member: ClockedMember, clocks: list[str]) -> None:
        visit = self.visits[member]
        for clock in clocks:
            visit.kept |= member.take_waiting(clock)
        member.calls.activate(clocks)
        visit.active.update(clocks)
        visit.done.update(clocks)
        visit.is_evaluated = False
        for clock in clocks:
            member.count(clock, self._time)

    def _trigger(self, member: ClockedMember, clock: Variable, visit: Visit) -> _Needs:
        """It ticks with the clock that feeds it, if what it brings can be had in this round."""
        yield from member.origins[clock.name]
        if not any(name == clock.name for name, _ in member.waiting):
            return
        for input in member.inputs_of(clock.name):
            if not (yield from self._origins(member, input)):
                return
        if not visit.is_read:
            self._activate(member, [clock.name])

    def _give(self, member: ClockedMember, input: Variable, visit: Visit) -> _Needs:
        if input.name not in visit.kept and not (yield from self._origins(member, input)):
            # Its turn comes again, when what feeds it has been read.
            member.cut[input.name] = None
        elif input.name not in visit.done:
            visit.done.add(input.name)
            visit.is_evaluated = False
            member.give(input, visit.kept, self._time)

    def _read(self, member: ClockedMember, output: Variable, visit: Visit) -> _Needs:
        visit.done.add(output.name)
        visit.reading.add(output.name)
        yield from ((member, input) for input in member.needs[output.name])
        visit.reading.remove(output.name)
        visit.is_read = True
        if not output.clock:
            visit.is_evaluated = True
            member.hold(output.name, member.calls.value(output.name), self._time)
        elif member.calls.is_active(output.name):
            visit.active.add(output.name)
            member.count(output.name, self._time)

    def _run_partitions(self, member: ClockedMember, visit: Visit) -> _Needs:
        """All that are due, by priority. One may make others due, which then take their turn."""
        visit.done.update(member.held)
        for clock in member.clocks:
            yield from member.origins.get(clock.name, ())
        declared = member.calls.clocks
        for _ in range(MAX_EVENT_ITERATIONS + len(member.waiting)):
            if not member.waiting:
                return
            name = min((name for name, _ in member.waiting), key=lambda n: declared[n].priority)
            visit.active.add(name)
            yield from self._give_partition(member, name, visit)
            self._run_partition(member, name)
            member.take_due(self._time)
        raise faults.chatter(member.role.member.label(name), self._time)

    def _give_partition(self, member: ClockedMember, clock: str, visit: Visit) -> _Needs:
        kept = member.take_waiting(clock)
        visit.reading.update(output.name for output in member.outputs_of(clock))
        for input in member.inputs_of(clock):
            is_own = all(other is member for other, _ in member.origins[input.name])
            if not (yield from self._origins(member, input)) and not is_own:
                member.cut[input.name] = None
            member.give(input, kept, self._time)
        visit.reading.clear()

    def _run_partition(self, member: ClockedMember, clock: str) -> None:
        assert isinstance(member.instance, Fmi3Scheduled)
        member.keep_sent_values(self._time)
        # The standard wants the times of a partition's activations to rise strictly.
        last = member.activated_at.get(clock, -math.inf)
        time = member.activated_at[clock] = max(self._time, math.nextafter(last, math.inf))
        ticked, intervals = member.instance.run_partition(clock, time)
        member.follow([clock], self._now)
        member.reschedule(intervals, self._now)
        names = (output.name for each in (clock, *ticked) for output in member.outputs_of(each))
        for name in dict.fromkeys(names):
            member.hold(name, member.calls.value(name), self._time)
        for name in (clock, *ticked):
            member.count(name, self._time)
