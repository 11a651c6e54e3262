"""Members that communicate at their own step."""

from __future__ import annotations

from cobond.coupling.setup.capabilities import FeedThrough
from cobond.coupling.setup.startup import Context
from cobond.coupling.setup.wiring import WiredInput, WiredOutput
from cobond.coupling.state import Stateful
from cobond.coupling.stepping.members import Members
from cobond.engine.memory import Buffer, Register
from cobond.importer.instances.base import as_signal


class MultirateMember(Stateful):
    """A member with its own step, taken once the others have passed it, so it never rolls back.

    What feeds through it is sampled and held, as by a digital controller. Its other inputs are
    their exact means over its step, which conserves what flows in, and its other outputs go on in
    straight lines until its next tick (communication point).
    """

    state_fields = ("ticks",)

    def __init__(self, member: int, context: Context, members: Members) -> None:
        wiring, memory, is_held = context.wiring, context.memory, context.planner.degree == 0
        role = wiring.roles[member]
        assert role.period is not None
        self.member, self._role, self.period = member, role, role.period
        self._buffers, self._r = memory.buffers, memory.registers
        self._instance, self._timing = context.instances[member], context.timing
        self._members = members
        self._inputs = list(wiring.inputs[member].values())
        self._outputs = list(wiring.outputs[member].values())
        self._fed_through = [output for output in self._outputs if wiring.needs(output)]
        linked = [output for output in self._outputs if output.users]
        through = {input for output in linked for input in wiring.needs(output)}
        through = through if linked else wiring.feeding_through(member)
        smooth = [] if is_held else [f for f in self._inputs if f.variable.is_continuous]
        self._averaged = [input for input in smooth if input not in through]
        is_plain = context.planner.settings.is_plain
        event_time = None if is_plain else role.member.fmu.extensions.event_time
        self._event_time = role.member.fmu.variables[event_time].reference if event_time else None
        self._extrapolated = [
            output
            for output in self._outputs
            if output.variable.is_continuous and output not in self._fed_through and not is_held
        ]
        self.ticks = 0

    @property
    def next_time(self) -> float:
        return self._timing.start + (self.ticks + 1) * self.period

    @property
    def last_time(self) -> float:
        return self._timing.start + self.ticks * self.period

    def _write(self, input: WiredInput, buffer: Buffer, factor: float = 1.0) -> None:
        if self._members.has_ended(self.member):
            return
        values = (factor * self._buffers[buffer, input.slots]).tolist()
        self._instance.write(input.variable, tuple(map(input.variable.converted, values)))

    def _read(self, output: WiredOutput, span: float | None = None) -> None:
        buffers, variable, slots = self._buffers, output.variable, output.slots
        read = self._instance.get(variable.type, [variable.reference], len(slots))
        values = [as_signal(self._role.member.label(variable.name), value) for value in read]
        change = values - buffers[Buffer.LINE_VALUE, slots]
        buffers[Buffer.LINE_SLOPE, slots] = change / span if span else 0.0
        buffers[Buffer.LINE_VALUE, slots] = values
        buffers[Buffer.LINE_TIME, slots] = self._r[Register.TIME]

    def begin(self) -> None:
        for output in self._outputs:
            self._read(output)

    def step(self) -> None:
        """Catch up with the others."""
        time = self._r[Register.TIME]
        span = time - self.last_time
        for input in self._inputs:
            if input in self._averaged:
                self._write(input, Buffer.INTEGRAL, 1 / span)
            elif not self._role.event_mode:
                self._write(input, Buffer.TAKEN)
            self._buffers[Buffer.INTEGRAL, input.slots] = 0.0
        is_whole = time >= self.next_time - self._timing.epsilon
        # A line drawn across a jump would go on to overshoot by as much again.
        is_smooth = not self._catch_up(self.period if is_whole else span)
        for output in self._outputs:
            if is_whole or output not in self._fed_through:
                self._read(output, span if is_smooth and output in self._extrapolated else None)
        self.ticks += is_whole

    def _catch_up(self, step: float) -> bool:
        """Take the step. True if it tells of an event within it."""
        time, shortest_step, had_event = self.last_time, self._timing.shortest_step, False
        if self._event_time is not None and self._inputs and step > 2 * shortest_step:
            # Its own clock or switch should see the present at the step's end.
            had_event = self._take(time, step - shortest_step)
            values = self._buffers[Buffer.VALUE]
            for input in self._inputs:
                values[list(input.slots)] = input.due(values)
                self._write(input, Buffer.VALUE)
            time, step = time + (step - shortest_step), shortest_step
        return self._take(time, step) or had_event

    def _take(self, time: float, step: float) -> bool:
        self._members.step(self.member, time, step)
        if self._event_time is None:
            return False
        return bool(
            self._instance.get("Float64", [self._event_time], 1)[0] >= time - self._timing.epsilon
        )

    @property
    def is_on_tick(self) -> bool:
        return bool(self._r[Register.TIME] - self.last_time <= self._timing.epsilon)

    def read_again(self) -> None:
        """Move its outputs' lines by what a change of a parameter or open input did to them."""
        for output in self._outputs if self._role.feed_through is FeedThrough.DIRECT else ():
            if output not in self._fed_through:
                line = self._buffers[Buffer.LINE_SLOPE : Buffer.LINE_TIME + 1]
                kept = line[:, output.slots]
                self._read(output)
                line[:, output.slots] = kept

    def has_remainder(self) -> bool:
        """Whether it can and should take a short last step."""
        return not self.is_on_tick and self._role.interface.variable_step

    def sample(self) -> None:
        """Take the inputs for its next step, and pass them through if it can."""
        for input in self._inputs:
            self._buffers[Buffer.TAKEN, input.slots] = self._buffers[Buffer.VALUE, input.slots]
        can_settle = self._role.feed_through in (FeedThrough.DIRECT, FeedThrough.EVENT_MODE)
        if not can_settle or self._members.has_ended(self.member):
            return
        if self._role.event_mode:
            self._instance.enter_event_mode()
        for input in self._inputs:
            self._write(input, Buffer.VALUE)
        if self._role.event_mode:
            self._members.finish_event(self.member)
        for output in self._fed_through:
            self._read(output)
