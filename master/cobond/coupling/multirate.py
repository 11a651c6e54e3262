"""Members that communicate at their own step."""

from __future__ import annotations

from cobond.coupling.arrivals import Arrivals
from cobond.coupling.memory import Memory, Plane, Register
from cobond.coupling.roles import Settling
from cobond.coupling.timing import Timing
from cobond.coupling.wiring import Feed, Reading, Wiring
from cobond.importer.instance import Instance, as_signal


class Ticker:
    """It takes each step once the others have been through that time, so it never rolls back.

    What feeds through it is sampled and held, as by a digital controller. Its other inputs are
    their exact means over its step, which conserves what flows in, and its other outputs go on in
    straight lines until its next tick.
    """

    def __init__(
        self,
        member: int,
        wiring: Wiring,
        memory: Memory,
        instance: Instance,
        timing: Timing,
        is_held: bool,
    ) -> None:
        role = wiring.roles[member]
        assert role.period is not None
        self._member, self._role, self._period = member, role, role.period
        self._planes, self._r = memory.planes, memory.registers
        self._instance, self._timing = instance, timing
        self._feeds = list(wiring.feeds[member].values())
        self._readings = list(wiring.readings[member].values())
        self._passing = [reading for reading in self._readings if wiring.needs(reading)]
        linked = [reading for reading in self._readings if reading.users]
        through = {feed for reading in linked for feed in wiring.needs(reading)}
        through = through if linked else wiring.feeding_through(member)
        smooth = [] if is_held else [f for f in self._feeds if f.variable.is_continuous]
        self._averaged = [feed for feed in smooth if feed not in through]
        event_time = role.member.fmu.extensions.event_time
        self._alarm = role.member.fmu.variables[event_time].reference if event_time else None
        self._sloping = [
            reading
            for reading in self._readings
            if reading.variable.is_continuous and reading not in self._passing and not is_held
        ]
        self.ticks = 0

    @property
    def next_time(self) -> float:
        return self._timing.start + (self.ticks + 1) * self._period

    @property
    def _last_time(self) -> float:
        return self._timing.start + self.ticks * self._period

    def _write(self, feed: Feed, plane: Plane, factor: float = 1.0) -> None:
        values = (factor * self._planes[plane, feed.slots]).tolist()
        self._instance.write(feed.variable, tuple(map(feed.variable.converted, values)))

    def _read(self, reading: Reading, span: float | None = None) -> None:
        planes, variable, slots = self._planes, reading.variable, reading.slots
        read = self._instance.get(variable.type, [variable.reference], len(slots))
        values = [as_signal(self._role.member.label(variable.name), value) for value in read]
        change = values - planes[Plane.LINE_VALUE, slots]
        planes[Plane.LINE_SLOPE, slots] = change / span if span else 0.0
        planes[Plane.LINE_VALUE, slots] = values
        planes[Plane.LINE_TIME, slots] = self._r[Register.TIME]

    def begin(self) -> None:
        for reading in self._readings:
            self._read(reading)

    def step(self, arrivals: Arrivals) -> None:
        """Catch up with the others."""
        time = self._r[Register.TIME]
        span = time - self._last_time
        for feed in self._feeds:
            if feed in self._averaged:
                self._write(feed, Plane.INTEGRAL, 1 / span)
            elif not self._role.event_mode:
                self._write(feed, Plane.TAKEN)
            self._planes[Plane.INTEGRAL, feed.slots] = 0.0
        is_whole = time >= self.next_time - self._timing.snap
        # A line drawn across a jump would go on to overshoot by as much again.
        is_smooth = not self._catch_up(arrivals, self._period if is_whole else span)
        for reading in self._readings:
            if is_whole or reading not in self._passing:
                self._read(reading, span if is_smooth and reading in self._sloping else None)
        self.ticks += is_whole

    def _catch_up(self, arrivals: Arrivals, step: float) -> bool:
        """Take the step. True if it tells of an event within it."""
        time, instant, had_event = self._last_time, self._timing.instant, False
        if self._alarm is not None and self._feeds and step > 2 * instant:
            # Its own clock or switch should see the present at the step's end.
            had_event = self._take(arrivals, time, step - instant)
            values = self._planes[Plane.VALUE]
            for feed in self._feeds:
                values[list(feed.slots)] = feed.due(values)
                self._write(feed, Plane.VALUE)
            time, step = time + (step - instant), instant
        return self._take(arrivals, time, step) or had_event

    def _take(self, arrivals: Arrivals, time: float, step: float) -> bool:
        arrivals.step_alone(self._member, time, step)
        if self._alarm is None:
            return False
        return bool(self._instance.get("Float64", [self._alarm], 1)[0] >= time - self._timing.snap)

    @property
    def is_on_tick(self) -> bool:
        return bool(self._r[Register.TIME] - self._last_time <= self._timing.snap)

    def read_again(self) -> None:
        """Move its outputs' lines by what a change of a parameter or open input did to them."""
        for reading in self._readings if self._role.settling is Settling.DIRECT else ():
            if reading not in self._passing:
                line = self._planes[Plane.LINE_SLOPE : Plane.LINE_TIME + 1]
                kept = line[:, reading.slots]
                self._read(reading)
                line[:, reading.slots] = kept

    def has_remainder(self) -> bool:
        """Whether it can and should take a short last step."""
        return not self.is_on_tick and self._role.interface.variable_step

    def sample(self, arrivals: Arrivals) -> None:
        """Take the inputs for its next step, and pass them through if it can."""
        for feed in self._feeds:
            self._planes[Plane.TAKEN, feed.slots] = self._planes[Plane.VALUE, feed.slots]
        if self._role.settling not in (Settling.DIRECT, Settling.EVENT_MODE):
            return
        if self._role.event_mode:
            self._instance.enter_event_mode()
        for feed in self._feeds:
            self._write(feed, Plane.VALUE)
        if self._role.event_mode:
            arrivals.finish_event(self._member)
        for reading in self._passing:
            self._read(reading)
