"""One member with clocks: what feeds its clocked inputs, what waits to tick, and what it holds."""

from __future__ import annotations

import math
from array import array
from bisect import bisect_right
from fractions import Fraction
from operator import itemgetter
from typing import Any

from cobond.coupling import faults
from cobond.coupling.setup.startup import Context
from cobond.coupling.setup.wiring import size_of
from cobond.coupling.state import Stateful
from cobond.engine.memory import Buffer
from cobond.errors import InputError, MemberError
from cobond.importer.description import Clock, Variable
from cobond.importer.instances.base import as_signal
from cobond.importer.instances.clocks import Timetable
from cobond.importer.times import exact
from cobond.system import Link, Signal
from cobond.system.sources import Formula, Table

_SET = ("input", "parameter")
_LASTING = (
    *("coming", "periods", "next_tick", "held", "waiting", "retuned"),
    *("overrides", "orders_until", "activated_at"),
)

Values = dict[str, list[Any]]
"""By variable, the values of its elements."""
Place = tuple["ClockedMember", Variable]


class ClockedMember(Timetable, Stateful):
    """A clocked variable has a value only while its clock ticks. The master holds it in between."""

    state_fields = (*_LASTING, "samples", "lags", "cut")

    def __init__(self, number: int, context: Context) -> None:
        self.instance, wiring = context.instances[number], context.wiring
        assert self.instance.clocks
        super().__init__(self.instance.clocks, context.timing.epsilon)
        self.number, self.role, self._context = number, wiring.roles[number], context
        member, system = self.role.member, wiring.system
        self.variables = member.fmu.variables
        clocked = [v for v in self.variables.values() if member.is_clocked(v) and not v.alias_of]
        self._columns: dict[str, list[tuple[str, int]]] = {}
        for column in (*system.columns, *system.texts):
            if column.signal.member == member.name and wiring.is_clocked(column.signal):
                own = self._columns.setdefault(column.signal.variable, [])
                own.append((column.name, column.signal.element))
        self._slots: dict[str, list[tuple[int, int]]] = {}
        for signal, slot in wiring.held.items():
            if signal.member == member.name:
                self._slots.setdefault(signal.variable, []).append((slot, signal.element))
        self.inputs = [v for v in clocked if v.causality in _SET]
        followed = {*self._columns, *self._slots}
        followed.update([clock for name in followed for clock in self.variables[name].clocks])
        self.outputs = [
            v
            for v in clocked
            if v.causality == "output" or (v.name in followed and v.causality not in _SET)
        ]
        self.is_scheduled = self.role.is_scheduled
        self.clocks = [v for v in (*self.inputs, *self.outputs) if v.clock]
        self.clocked = [v for v in (*self.inputs, *self.outputs) if not v.clock]
        self.origins: dict[str, list[Place]] = {v.name: [] for v in self.inputs}
        """For each input, the clocked variables that feed it."""
        self.triggers: dict[str, list[tuple[ClockedMember, str]]] = {}
        """For each clock, those that tick with it."""
        self.needs: dict[str, list[Variable]] = {}
        """For each output, the inputs to set before it is read."""
        self.calls.watched = [v.name for v in self.outputs if v.clock]
        self.calls.read = {v.name: v for v in self.outputs if not v.clock}
        self.feeds: dict[str, dict[int, Link | Formula | Table]] = {v.name: {} for v in self.inputs}
        """By input and element."""
        for target, feed in (*((k.target, k) for k in system.links), *system.drives):
            if target.member == member.name and target.variable in self.feeds:
                self.feeds[target.variable][target.element] = feed
        self._maps: dict[Signal, dict[float, int]] = {
            target: dict(pairs) for target, pairs in system.maps
        }
        self._drives = [d for d in system.clock_drives if d.target.member == member.name]
        self._orders = sorted(
            (time, drive.target.variable, interval)
            for drive in self._drives
            for time, interval in (*((tick, 0.0) for tick in drive.ticks), *drive.changes)
        )
        """What the scenario asks for at each time: a new interval, or with 0, a tick."""
        self.orders_until = math.nextafter(context.timing.start, -math.inf)
        """Those up to this time have been carried out."""

        self.held: Values = {v.name: self._first_values(v) for v in (*self.inputs, *self.outputs)}
        self.waiting: list[tuple[str, Values | None]] = []
        """The ticks that are due. One that has had to wait keeps its inputs' values with it."""
        self.retuned: dict[str, Fraction] = {}
        """The intervals that the FMU has yet to be given."""
        self.overrides: dict[tuple[str, int], float] = {}
        """By input and element, what a `Simulation` has set."""
        self.samples: dict[str, tuple[array[float], Any]] = {
            name: (array("d"), array("d") if variable in self._slots else [])
            for variable, columns in self._columns.items()
            for name, _ in columns
        }
        """For each of its recorded columns, the time and the value at every tick."""
        self.lags: dict[str, float] = {}
        """For each clock that has ticked late, by how much at most."""
        self.cut: dict[str, None] = {}
        """The inputs at which a loop has been cut."""
        self.activated_at: dict[str, float] = {}
        """In scheduled execution, the time that each partition was last given."""

    def _timing_given(self) -> list[tuple[str, float | None, float | None]]:
        return [(d.target.variable, d.interval, d.shift) for d in self._drives if d.interval]

    def lasting_state(self) -> dict[str, Any]:
        """For a state on disk, whose format holds these names."""
        return {"given": self._timing_given(), **{name: getattr(self, name) for name in _LASTING}}

    def go_on_from(self, state: dict[str, Any]) -> None:
        if state["given"] != self._timing_given():
            raise InputError(
                f"{self.role.name}'s clocks had other intervals in the saved state. Give the same, "
                "and change a tunable one on the timeline."
            )
        vars(self).update({name: state[name] for name in _LASTING})
        for times, values in self.samples.values():
            del times[:], values[:]

    def _first_values(self, variable: Variable) -> list[Any]:
        value = self.role.member.values.get(variable.name, variable.start)
        if value is None:
            value = {"String": "", "Binary": b""}.get(variable.type, 0)  # type: ignore[assignment]
        values, size = value if isinstance(value, tuple) else (value,), self._size(variable)
        return list(values if len(values) == size else values[:1] * size)

    def _size(self, variable: Variable) -> int:
        return size_of(self.role.member, variable)

    def read_start_values(self) -> bool:
        """In Initialization Mode. True if any has changed."""
        before = dict(self.held)
        for variable in self.outputs:
            if variable.is_initialised and not variable.clock:
                self.held[variable.name] = self.calls.value(variable.name)
        for name in self._slots:
            self._publish(name)
        return self.held != before

    def give_start_values(self) -> None:
        """To the inputs that are fed one before any tick. A message would count twice."""
        for input in self.inputs:
            origins = (origin for _, origin in self.origins[input.name])
            is_known = all(origin.is_initialised or origin.start is not None for origin in origins)
            if not (is_known and self._is_fed(input)) or input.type in ("Clock", "Binary"):
                continue
            self.held[input.name] = self.offered(input, self._context.timing.start)
            self.instance.write(input, tuple(self.held[input.name]))
            self._publish(input.name)

    def start(self) -> None:
        """In Initialization Mode, once the parameters and inputs are what they will be."""
        given: dict[str, Clock] = {}
        for drive in self._drives:
            if drive.interval is not None:
                clock = self.calls.clocks[drive.target.variable]
                shift = clock.shift if drive.shift is None else exact(drive.shift)
                given[drive.target.variable] = clock._replace(
                    interval=exact(drive.interval), shift=shift
                )
        self.begin(exact(self._context.timing.start), given)

    def _coming_order(self) -> tuple[float, str, float]:
        place = bisect_right(self._orders, self.orders_until, key=itemgetter(0))
        return self._orders[place] if place < len(self._orders) else (math.inf, "", 0.0)

    @property
    def next_time(self) -> float:
        return min(self.next_tick, self._coming_order()[0]) if self._orders else self.next_tick

    def take_due(self, time: float) -> list[Fraction]:
        """Put what is due by now among the waiting ticks. Returns the time of each."""
        until = time + self._context.timing.epsilon
        if until < self.next_time:
            return []
        due = list(self.pass_by(until).items())
        for name, _ in due:
            if name in self.periods and self.coming[name] <= until:
                raise MemberError(
                    f"{self.role.member.label(name)} ticks every {float(self.periods[name]):g} s, "
                    "which is more than once in a step that cannot be shortened. Give a step "
                    "that divides that interval.",
                    self.role.name,
                )
        places = (
            bisect_right(self._orders, t, key=itemgetter(0)) for t in (self.orders_until, until)
        )
        for order_time, name, interval in self._orders[slice(*places)]:
            if interval:
                self.retuned[name] = exact(interval)
            else:
                due.append((name, exact(order_time)))
        self.orders_until = until
        for name, tick in due:
            self.waiting.append((name, None))
            if (lag := time - float(tick)) > 4 * self._context.timing.shortest_step:
                self.lags[name] = max(lag, self.lags.get(name, 0.0))
        return [tick for _, tick in due]

    def retune(self, now: Fraction) -> None:
        for name, interval in self.retuned.items():
            if self.calls.clocks[name].kind != "triggered":
                self.calls.set("Interval", name, interval)
        if self.retuned:
            self.reschedule(self.retuned, now)
            self.retuned = {}

    def inputs_of(self, clock: str) -> list[Variable]:
        """In scheduled execution, a variable that names no clock belongs to all."""
        return [v for v in self.inputs if not v.clock and (clock in v.clocks or not v.clocks)]

    def outputs_of(self, clock: str) -> list[Variable]:
        return [v for v in self.calls.read.values() if clock in v.clocks or not v.clocks]

    def take_waiting(self, clock: str) -> Values:
        """Remove its oldest tick, and return the values that this has kept."""
        place = next(n for n, (name, _) in enumerate(self.waiting) if name == clock)
        return self.waiting.pop(place)[1] or {}

    def count(self, clock: str, time: float) -> None:
        """Note a tick, and pass it on."""
        self.hold(clock, [self.held[clock][0] + 1], time)
        for other, name in self.triggers.get(clock, ()):
            other.waiting.append((name, None))

    def keep_sent_values(self, time: float) -> None:
        """With the ticks that it has passed on and that still wait, so that its next tick does
        not replace a message before it has been delivered."""
        for other, clock in (target for targets in self.triggers.values() for target in targets):
            for place, (name, values) in enumerate(other.waiting):
                if name == clock and values is None:
                    offers = {v.name: other.offered(v, time) for v in other.inputs_of(clock)}
                    other.waiting[place] = name, offers

    def _is_fed(self, input: Variable) -> bool:
        return bool(self.feeds[input.name]) or any(name == input.name for name, _ in self.overrides)

    def offered(self, input: Variable, time: float) -> list[Any]:
        """What it would be given now."""
        values = list(self.held[input.name])
        for element, feed in self.feeds[input.name].items():
            values[element] = self._value_of(feed, input, time)
        for (name, element), value in self.overrides.items():
            if name == input.name:
                values[element] = input.converted(value)
        return values

    def _value_of(self, feed: Link | Formula | Table, input: Variable, time: float) -> Any:
        context = self._context
        if not isinstance(feed, Link):
            # A jump at the tick's own time counts, on whichever side of it rounding has put it.
            here, after, later = (feed(time + n * context.timing.epsilon) for n in range(3))
            is_jump = not math.isclose(here, after, abs_tol=100 * abs(later - after))
            value = after if is_jump else here
        elif input.type in ("String", "Binary"):
            origin = feed.terms[0][0]
            return context.read(origin)[origin.element]
        else:
            values, slot = context.memory.buffers[Buffer.VALUE], context.wiring.slot
            value = feed.offset + sum(gain * values[slot(s)] for s, gain in sorted(feed.terms))
            value = self._maps.get(feed.target, {}).get(value, value)
        if not math.isfinite(value):
            raise MemberError(
                f"{self.role.member.label(input.name)} would be given {value} at t = {time:.9g} s. "
                "Correct what feeds it.",
                self.role.name,
            )
        if input.items and value not in dict(input.items).values():
            raise faults.no_item(self.role.member.label(input.name), value, time)
        return input.converted(value)

    def give(self, input: Variable, kept: Values, time: float) -> None:
        if self._is_fed(input):
            values = kept.get(input.name) or self.offered(input, time)
            self.instance.write(input, tuple(values))
            self.hold(input.name, values, time)

    def hold(self, name: str, values: list[Any], time: float) -> None:
        """Keep a variable's values at a tick."""
        self.held[name] = values
        self._publish(name)
        for column, element in self._columns.get(name, ()):
            times, kept = self.samples[column]
            times.append(time)
            kept.append(values[element])

    def _publish(self, name: str) -> None:
        signals, labels = self._context.memory.buffers[Buffer.VALUE], self._context.wiring.labels
        for slot, element in self._slots.get(name, ()):
            signals[slot] = as_signal(labels[slot], self.held[name][element])

    def last_values(self, name: str) -> list[Any]:
        if name not in self.held:
            raise InputError(
                f"{self.role.member.label(name)} has a value only while its clock ticks. "
                "Name it in experiment.record, and it is read then."
            )
        return list(self.held[name])

    def set(self, signal: Signal, value: float) -> None:
        """Tick a triggered clock, give a tunable one an interval, or change a clocked input."""
        clock = self.variables[signal.variable].clock
        if clock is None:
            self.overrides[signal.variable, signal.element] = value
        elif clock.kind != "triggered":
            self.retuned[signal.variable] = exact(value)
        elif value:
            self.waiting.append((signal.variable, None))
