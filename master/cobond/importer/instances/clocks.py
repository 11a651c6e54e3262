"""The clocks of one FMI 3 instance: the calls on them, and the exact times of their ticks."""

from __future__ import annotations

import copy
import math
from collections.abc import Iterable, Mapping, Sequence
from ctypes import byref, c_bool, c_double, c_int, c_uint64
from dataclasses import dataclass
from fractions import Fraction
from typing import TYPE_CHECKING, Any

from cobond.errors import MemberError
from cobond.importer.description import Clock
from cobond.importer.loading import is_exported
from cobond.importer.times import exact

if TYPE_CHECKING:
    from cobond.importer.instances.loaded import LibraryInstance

_NOT_YET_KNOWN, _UNCHANGED, _CHANGED = range(3)
"""The values of fmi3IntervalQualifier."""


@dataclass
class Activity:
    """What an FMU's clocks did in an event that it handled by itself."""

    ticked: list[str]
    values: dict[str, list[Any]]
    """Of the variables of those clocks."""
    intervals: dict[str, Fraction]
    time: float | None = None
    """None is the end of the present step."""


class ClockCalls:
    """Clocks go by their names, and times are in seconds."""

    def __init__(self, instance: LibraryInstance) -> None:
        self._instance, self._handle, fmu = instance, instance.handle, instance.fmu
        self.name, self.clocks = instance.name, fmu.clocks
        self._variables, self._unit = fmu.variables, exact(fmu.time_unit)
        self.watched = [name for name in self.clocks if fmu.variables[name].causality == "output"]
        """The clocks that the FMU ticks, and that are looked at."""
        self.read = {
            v.name: v
            for v in fmu.variables.values()
            if v.clocks and not v.clock and v.causality == "output" and not v.alias_of
        }
        """The clocked variables that are read whenever they tick."""
        self.unseen: list[Activity] | None = None
        """While this is a list, updates of the discrete states note there what the clocks do."""
        self._has_looked = False
        self._rescheduled = [name for name, clock in self.clocks.items() if clock.is_rescheduled]

    def _addressed(self, *names: str) -> tuple[Any, Any, int]:
        return self._instance.addressed([self._variables[name].reference for name in names])

    def activate(self, names: Sequence[str]) -> None:
        states = (c_bool * len(names))(*(c_bool(True) for _ in names))
        self._handle.fmi3SetClock(*self._addressed(*names), states)

    def evaluate(self) -> None:
        """The standard makes this call optional, but some FMUs that offer it do nothing without."""
        if self._instance.interface.evaluates_states:
            self._handle.fmi3EvaluateDiscreteStates(self._handle.component)

    def is_active(self, name: str) -> bool:
        """Many FMUs say so only once for each tick."""
        self._handle.fmi3GetClock(*self._addressed(name), byref(state := c_bool()))
        return state.value

    def value(self, name: str) -> list[Any]:
        variable, instance = self._variables[name], self._instance
        return list(instance.get(variable.type, [variable.reference], instance.size(variable)))

    def _get(self, what: str, name: str, *more: Any) -> Fraction | None:
        """An Interval or a Shift. None if it is no time."""
        if self.clocks[name].has_fractions:
            counter, resolution = c_uint64(), c_uint64()
            call = getattr(self._handle, f"fmi3Get{what}Fraction")
            call(*self._addressed(name), byref(counter), byref(resolution), *more)
            return self._unit * counter.value / resolution.value if resolution.value else None
        call = getattr(self._handle, f"fmi3Get{what}Decimal")
        call(*self._addressed(name), byref(time := c_double(math.nan)), *more)
        return self._unit * exact(time.value) if 0 <= time.value < math.inf else None

    def set(self, what: str, name: str, seconds: Fraction) -> None:
        """An Interval or a Shift."""
        time = seconds / self._unit
        if self.clocks[name].has_fractions and max(time.as_integer_ratio()) < 1 << 64:
            parts = (byref(c_uint64(part)) for part in time.as_integer_ratio())
            getattr(self._handle, f"fmi3Set{what}Fraction")(*self._addressed(name), *parts)
        else:
            call = getattr(self._handle, f"fmi3Set{what}Decimal")
            call(*self._addressed(name), byref(c_double(float(time))))

    def shift(self, name: str) -> Fraction:
        clock = self.clocks[name]
        function = "fmi3GetShiftFraction" if clock.has_fractions else "fmi3GetShiftDecimal"
        found = self._get("Shift", name) if is_exported(self._handle, function) else None
        return clock.shift if found is None else found

    def interval(self, name: str, is_needed: bool = False) -> Fraction | None:
        """None if it has no new one, unless one `is_needed`."""
        interval = self._get("Interval", name, byref(qualifier := c_int(_NOT_YET_KNOWN)))
        if qualifier.value != _CHANGED and not is_needed:
            return None
        if interval is None or qualifier.value == _NOT_YET_KNOWN:
            raise MemberError(
                f"{self.name}.{name}: its FMU has to give this clock's interval, and gave none, or "
                "one that is negative or not finite. Check its parameters and inputs.",
                self.name,
            )
        return interval

    def new_intervals(self, kinds: Sequence[str] = ("countdown", "tunable")) -> dict[str, Fraction]:
        """Of the clocks of these kinds that the FMU may set anew whenever it likes."""
        asked = (name for name in self._rescheduled if self.clocks[name].kind in kinds)
        return {name: new for name in asked if (new := self.interval(name)) is not None}

    def note_ticks(self, is_before_update: bool) -> bool:
        """Whether any of its clocks is active. Between two updates, they are looked at once."""
        has_looked, self._has_looked = self._has_looked, False
        if self.unseen is None or (has_looked and is_before_update):
            return False
        if ticked := [name for name in self.watched if self.is_active(name)]:
            due = (v.name for v in self.read.values() if not set(ticked).isdisjoint(v.clocks))
            self.unseen.append(Activity(ticked, {name: self.value(name) for name in due}, {}))
            self._has_looked = not is_before_update
        return bool(ticked)

    def note_intervals(self) -> bool:
        """Whether it has any new ones."""
        if self.unseen is None or not (intervals := self.new_intervals()):
            return False
        self.unseen.append(Activity([], {}, intervals))
        return True


class Timetable:
    """When an instance's input clocks tick next. Times are fractions, so no tick ever drifts."""

    def __init__(self, calls: ClockCalls, resolution: float) -> None:
        """Ticks that are no more than `resolution` apart cannot be told apart."""
        self.calls, self._resolution = calls, resolution
        self.coming: dict[str, Fraction] = {}
        self.periods: dict[str, Fraction] = {}
        self.next_tick = math.inf

    def copy(self) -> Timetable:
        twin = copy.copy(self)
        twin.coming, twin.periods = dict(self.coming), dict(self.periods)
        return twin

    def begin(self, start: Fraction, given: Mapping[str, Clock]) -> None:
        """In Initialization Mode. `given` has the clocks whose timing the user has chosen."""
        calls = self.calls
        for name, declared in calls.clocks.items():
            clock = given.get(name, declared)
            if clock.interval is not None:
                if name in given and declared.kind != "triggered":
                    calls.set("Interval", name, clock.interval)
                    if clock.shift != declared.shift:
                        calls.set("Shift", name, clock.shift)
                self._set_period(name, clock.interval)
                self.coming[name] = start + clock.shift
            elif clock.is_periodic:
                self._set_period(name, calls.interval(name, is_needed=True) or Fraction())
                self.coming[name] = start + calls.shift(name)
            elif clock.kind != "triggered":
                first = calls.interval(name, is_needed=clock.kind == "changing")
                if first is not None:
                    self.coming[name] = start + first
        self._look_ahead()

    def _set_period(self, name: str, period: Fraction) -> None:
        if period <= self._resolution:
            raise MemberError(
                f"{self.calls.name}.{name}: an interval of {float(period):g} s is lost in the "
                "rounding of the time. Give the clock a longer one.",
                self.calls.name,
            )
        self.periods[name] = period

    def _look_ahead(self) -> None:
        self.next_tick = min(map(float, self.coming.values()), default=math.inf)

    def pass_by(self, time: float) -> dict[str, Fraction]:
        """The clocks that are due by this time, each with the time of one tick, which is past."""
        if time < self.next_tick:
            return {}
        due = {name: tick for name, tick in self.coming.items() if float(tick) <= time}
        for name, tick in due.items():
            if name in self.periods:
                self.coming[name] = tick + self.periods[name]
            else:
                del self.coming[name]
        self._look_ahead()
        return due

    def reschedule(self, intervals: Mapping[str, Fraction], now: Fraction) -> None:
        """Each new interval counts from now, as the standard says."""
        for name, interval in intervals.items():
            if self.calls.clocks[name].kind in ("tunable", "triggered"):
                if interval == self.periods.get(name):
                    continue
                self._set_period(name, interval)
            tick = now + interval
            # Sums of fractions with ever other denominators would grow without bound.
            self.coming[name] = tick if tick.denominator < 1 << 256 else Fraction(float(tick))
        if intervals:
            self._look_ahead()

    def follow(self, ticked: Iterable[str], now: Fraction) -> None:
        """Ask the changing clocks among these for their next intervals."""
        changing = (name for name in ticked if self.calls.clocks[name].kind == "changing")
        intervals = {name: self.calls.interval(name, is_needed=True) for name in changing}
        self.reschedule({name: each or Fraction() for name, each in intervals.items()}, now)
