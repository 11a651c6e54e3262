"""Taking a run's state by the names of its members and signals, and putting it into another run."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any

from cobond.coupling.events.iteration import Events
from cobond.coupling.probing.adjusting import solver_tolerance
from cobond.coupling.resuming import internals
from cobond.coupling.resuming.encoding import as_json, decoded, encoded
from cobond.coupling.setup.capabilities import FeedThrough, Role
from cobond.coupling.setup.startup import Context
from cobond.coupling.setup.wiring import slots_of
from cobond.coupling.state import Restorable
from cobond.coupling.stepping.executor import Executor
from cobond.engine.memory import Buffer, Register, Report
from cobond.errors import InputError, MemberError
from cobond.importer.instances.solved import SolvedInstance
from cobond.system import Refinement, Signal
from cobond.system.saved import Internals, Resumption, SavedMember, SavedState

R = Register

_LINE = {"line": Buffer.LINE_VALUE, "slope": Buffer.LINE_SLOPE, "since": Buffer.LINE_TIME}
_OF_SIGNALS = {"value": Buffer.VALUE, **_LINE}
_OF_INPUTS = {"held": Buffer.TAKEN, "integral": Buffer.INTEGRAL}


class StateKeeper:
    def __init__(self, context: Context, executor: Executor, events: Events) -> None:
        self._context, self._executor, self._events = context, executor, events
        self._wiring, self._memory = context.wiring, context.memory
        self._slow = dict(zip(context.planner.multirate, events.multirate, strict=True))
        self._clocked = {m.number: m for m in events.clocks.members} if events.clocks else {}
        self.changed: set[tuple[str, str]] = set()
        """Each member and variable that the caller has set, in this run or in one before it."""

    def _named(self, slot: int, buffers: dict[str, Buffer]) -> dict[str, float]:
        return {key: float(self._memory.buffers[buffer, slot]) for key, buffer in buffers.items()}

    def _saved_member(self, number: int, role: Role) -> SavedMember:
        context, instance = self._context, self._context.instances[number]
        fed, slow = self._wiring.fed(number), self._slow.get(number)
        clocked = self._clocked.get(number)
        next_event = float(self._memory.reports[number, Report.NEXT_EVENT])
        return SavedMember(
            sha256=role.member.fmu.sha256,
            interface=role.member.interface,
            serialised=instance.serialise(),
            time=slow.last_time if slow else self._memory.registers[R.TIME],
            next_event=next_event if math.isfinite(next_event) else None,
            event_mode=role.event_mode,
            tolerance=solver_tolerance(role, context.planner.settings, context.refinement),
            values={name: as_json(x) for name, x in role.member.values.items() if name not in fed},
            changed=sorted({*fed, *(name for owner, name in self.changed if owner == role.name)}),
            clocks=encoded(clocked.lasting_state()) if clocked else None,
        )

    def _inputs(self) -> Iterator[tuple[str, dict[str, float]]]:
        for input in self._wiring.all_inputs():
            is_slow, role = input.member in self._slow, self._wiring.roles[input.member]
            if is_slow or role.feed_through is FeedThrough.DERIVATIVE:
                kept = _OF_INPUTS if is_slow else {"held": Buffer.TAKEN}
                yield from ((self._wiring.labels[j], self._named(j, kept)) for j in input.slots)

    def save(self, parts: Sequence[Restorable] | None) -> SavedState:
        """With the master's `parts`, the state can be resumed to the bit."""
        context, wiring = self._context, self._wiring
        lines = {*slots_of(o for m in self._slow for o in wiring.outputs[m].values())}
        lines.update(j for j in wiring.sources if self._memory.buffers[Buffer.PINNED, j])
        signals = {
            wiring.labels[j]: self._named(j, _OF_SIGNALS if j in lines else {"value": Buffer.VALUE})
            for j in range(wiring.signals)
        }
        own = None
        if parts is not None:
            solved = (each for each in context.instances if isinstance(each, SolvedInstance))
            own = Internals(
                course=internals.course(context),
                layout=internals.layout(context, parts),
                solvers={each.name: encoded(each.solver_state()) for each in solved},
                parts=internals.save(context, parts),
            )
        members = {role.name: self._saved_member(n, role) for n, role in enumerate(wiring.roles)}
        time = self._memory.registers[R.TIME]
        return SavedState(time, members, signals, dict(self._inputs()), own)

    def load(self, resumption: Resumption) -> None:
        """Replace the state of a run that has just been initialised. `go_on` has to follow."""
        context, state, r = self._context, resumption.state, self._memory.registers
        r[R.TIME] = r[R.END] = state.time
        context.timing.follow(state.time)
        context.publish_timing()
        self._events.sources.skip_to(state.time)
        self._internals = None
        if state.internals and not any(resumption.changes.values()):
            is_same = state.internals.course == internals.course(context)
            self._internals = state.internals if is_same else None
        for number, role in enumerate(self._wiring.roles):
            self._load_member(number, role, state.members[role.name])
        self._executor.run(context.plan.read)
        self._check_outputs(state)
        self._load_signals(state)
        for number, instance in enumerate(context.instances):
            if isinstance(instance, SolvedInstance):
                if self._internals:
                    instance.restore_solver(decoded(self._internals.solvers[instance.name]))
                else:
                    instance.restart(state.members[self._wiring.roles[number].name].time)
        self._restart_rows()
        context.watcher.clear()

    def _load_member(self, number: int, role: Role, saved: SavedMember) -> None:
        context, instance, fmu = self._context, self._context.instances[number], role.member.fmu
        if saved.event_mode != role.event_mode and not role.is_ours:
            raise InputError(
                f"{role.name} was saved {'with' if saved.event_mode else 'without'} Event Mode, "
                f"and has to go on so. {'Drop' if saved.event_mode else 'Pass'} --plain."
            )
        if slow := self._slow.get(number):
            slow.ticks = round((saved.time - context.timing.start) / slow.period)
        reached = slow.last_time if slow else self._memory.registers[R.TIME]
        if abs(saved.time - reached) > 2 * context.timing.epsilon:
            raise InputError(
                f"{role.name} was saved at t = {saved.time:g} s, and none of its steps begins "
                f"there. Give components.{role.name}.step as it was."
            )
        instance.deserialise(saved.serialised)
        if number in self._clocked:
            self._clocked[number].go_on_from(decoded(saved.clocks))
        tolerance = solver_tolerance(role, context.planner.settings, context.refinement)
        if fmu.extensions.tolerance and tolerance not in (None, saved.tolerance):
            instance.write(fmu.variables[fmu.extensions.tolerance], tolerance or 0.0)
        next_event = math.inf if saved.next_event is None else saved.next_event
        self._memory.reports[number, Report.NEXT_EVENT] = next_event
        self.changed.update((role.name, name) for name in saved.changed)

    def _check_outputs(self, state: SavedState) -> None:
        """Some FMUs leave part of their state out, and every call still returns OK."""
        wiring = self._wiring
        for output in wiring.all_outputs():
            role = wiring.roles[output.member]
            is_set = set(state.members[role.name].changed) - wiring.fed(output.member)
            if role.is_ours or role.period or is_set or wiring.needs(output):
                continue
            for slot in output.slots:
                label, found = wiring.labels[slot], self._memory.buffers[Buffer.VALUE, slot]
                wanted = state.signals.get(label, {}).get("value", found)
                if not math.isclose(found, wanted, rel_tol=1e-6, abs_tol=1e-12):
                    raise MemberError(
                        f"{role.name} does not restore the state that it serialised: {label} was "
                        f"{wanted:.9g}, and is now {found:.9g}. Tell its supplier.",
                        role.name,
                    )

    def _load_signals(self, state: SavedState) -> None:
        wiring, buffers = self._wiring, self._memory.buffers
        for slow in self._slow.values():
            slow.begin()
        for slot in range(wiring.signals):
            saved = state.signals.get(wiring.labels[slot], {})
            if slot in wiring.sources and "line" in saved:
                self._events.sources.pin(slot, saved["line"])
            for key, value in saved.items():
                buffers[_OF_SIGNALS[key], slot] = value
        for input in wiring.all_inputs():
            signal = Signal(wiring.roles[input.member].name, input.variable.name)
            buffers[Buffer.TAKEN, input.slots] = self._context.read(signal)
            for slot in input.slots:
                for key, value in state.inputs.get(wiring.labels[slot], {}).items():
                    buffers[_OF_INPUTS[key], slot] = value
        buffers[Buffer.LOW] = buffers[Buffer.HIGH] = buffers[Buffer.VALUE]
        # A mean since the start of the run cannot be had, so scales are the ranges from here on.
        buffers[Buffer.DEVIATION] = math.inf

    def _restart_rows(self) -> None:
        r, timing = self._memory.registers, self._context.timing
        r[R.PENDING] = 0.0
        r[R.ROW] = float(math.ceil((r[R.TIME] - timing.start - timing.epsilon) / r[R.INTERVAL]))

    def go_on(self, resumption: Resumption, parts: Sequence[Restorable] | None) -> None:
        """As if nothing had happened where that can be, and else as after an event."""
        context, own = self._context, self._internals

        def change() -> None:
            for number, role in enumerate(self._wiring.roles):
                for name, value in resumption.changes[role.name].items():
                    self._change(number, name, value)
                    self.changed.discard((role.name, name))

        self._memory.buffers[Buffer.LOW], self._memory.buffers[Buffer.HIGH] = math.inf, -math.inf
        is_exact = own and parts is not None and own.layout == internals.layout(context, parts)
        # Held inputs need no history.
        if is_exact or (own and not context.planner.degree):
            self._executor.restart_history()
        else:
            self._events.intervene(change)
        self._write_first_row()
        if own and parts is not None and is_exact:
            internals.restore(context, parts, own.parts)

    def _change(self, number: int, name: str, value: Any) -> None:
        member = self._wiring.roles[number].member
        if not member.is_clocked(variable := member.fmu.variables[name]):
            self._context.instances[number].write(variable, value)
            return
        for element, item in enumerate(value if isinstance(value, tuple) else (value,)):
            self._clocked[number].set(Signal(member.name, name, element), item)

    def _write_first_row(self) -> None:
        """Where the state lies between two rows."""
        memory, wiring = self._memory, self._wiring
        if not memory.registers[R.PENDING]:
            slots = [wiring.slot(column.signal) for column in wiring.system.columns]
            memory.rows[0] = (memory.registers[R.TIME], *memory.buffers[Buffer.VALUE, slots])
            memory.registers[R.PENDING] = 1.0

    def crude_solvers(self, state: SavedState) -> Iterator[str]:
        """Another tool's FMU may restore its solver's tolerance with its state."""
        for role in self._wiring.roles:
            if self._context.planner.settings.tolerance and not (role.is_ours or role.is_exchange):
                needed = solver_tolerance(role, self._context.planner.settings, Refinement())
                if (state.members[role.name].tolerance or math.inf) > (needed or math.inf):
                    yield f"the solver inside {role.name}"
