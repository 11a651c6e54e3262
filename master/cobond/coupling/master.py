"""A running system: its parts, and the loop that advances them from event to event."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from time import perf_counter
from typing import Any

from cobond.coupling import faults
from cobond.coupling.control import Ecco, PredictionControl
from cobond.coupling.events.iteration import Events
from cobond.coupling.events.slow import SlowMembers
from cobond.coupling.osp_control import OspEcco
from cobond.coupling.outcome import Outcome
from cobond.coupling.pacing import Pacer
from cobond.coupling.parts import Parts
from cobond.coupling.predictors import BestDegree, FixedDegree
from cobond.coupling.resuming.saving import StateKeeper
from cobond.coupling.setup.readback import dropped_values, missed_events
from cobond.coupling.setup.startup import Startup
from cobond.coupling.snapshot import Snapshot, Snapshots
from cobond.coupling.state import Restorable, restorable
from cobond.coupling.stepping.adaptive import AdaptiveDriver
from cobond.coupling.stepping.driver import Driver
from cobond.coupling.stepping.event_location import EventLocator
from cobond.coupling.stepping.executor import Executor
from cobond.coupling.stepping.fixed import FixedDriver
from cobond.coupling.stepping.members import Members
from cobond.coupling.stepping.monitor import Monitor
from cobond.coupling.stepping.scheme_choice import SchemeChoice
from cobond.coupling.stepping.step import CommunicationStep
from cobond.coupling.stepping.step_outcome import StepOutcome
from cobond.coupling.stepping.threads import ThreadPool
from cobond.coupling.texts import TextRecorder
from cobond.coupling.view import RunView
from cobond.engine.memory import Buffer, Register, Report
from cobond.engine.rows import Sink
from cobond.engine.shared_memory import SharedMemory
from cobond.errors import InputError, MemberError, SimulationError
from cobond.importer.instances.base import CallFailed, Instance, as_signal
from cobond.messages import listed
from cobond.system import Signal, System
from cobond.system.saved import SavedState


class Master:
    """Entering it initialises the system. Leaving it writes the last rows and frees the FMUs."""

    def __init__(
        self,
        system: System,
        sink: Sink,
        parts: Parts | None = None,
        shared: SharedMemory | None = None,
        is_open_ended: bool = False,
    ) -> None:
        """If `is_open_ended`, the stop time is only a limit, and has no effect on the steps."""
        self._system, self._sink, self._parts = system, sink, parts or Parts()
        self._shared = shared or SharedMemory()
        self._startup = Startup(system, self._parts, self._shared, is_open_ended)
        self._timing, self._wiring = self._startup.timing, self._startup.wiring
        self._pacer = Pacer(system.real_time) if system.real_time else None
        self._cleanup = ExitStack()
        self._outcome = Outcome(time=self._timing.first)
        self._has_instances = self._has_begun = self._is_over = False

    def __enter__(self) -> Master:
        try:
            with self._explained():
                self._initialise()
                self._begin()
        except BaseException:
            self._close()
            raise
        return self

    def __exit__(self, *error: object) -> None:
        self._close()

    @property
    def time(self) -> float:
        if not self._has_instances:
            return self._timing.first
        time, pause = float(self._context.memory.registers[Register.TIME]), self._timing.pause
        return pause if abs(time - pause) <= self._timing.epsilon else time

    @property
    def instances(self) -> Mapping[str, Instance]:
        return {instance.name: instance for instance in self._context.instances}

    @property
    def has_ended(self) -> bool:
        """`stop_when` or an FMU has ended the run."""
        return self._has_instances and self._members.termination is not None

    def _check_running(self) -> None:
        if not self._has_begun or self._is_over:
            raise InputError("The simulation is not running. Use it inside its `with` block.")

    @contextmanager
    def _explained(self) -> Iterator[None]:
        """End the run on a failure, and add the failed FMU's inputs and log to its message."""
        try:
            yield
        except CallFailed as failure:
            name, call, self._is_over = failure.instance.name, failure.function, True
            self._outcome.failed_member, self._outcome.failed_call = name, call
            log = self._shared.circumstances(name)
            raise faults.bad_status(name, call, failure.status, self.time, log) from None
        except (SimulationError, KeyboardInterrupt) as error:
            if isinstance(error, MemberError) and error.member in self._wiring.index:
                self._outcome.failed_member = error.member
                error.args = (f"{error}{self._shared.circumstances(error.member)}",)
            if isinstance(error, faults.FoundSlow):
                self._outcome.found_slow = error.members, error.step
            if isinstance(error, faults.NotSlow):
                self._outcome.not_slow = error.members
            self._is_over, self._outcome.is_too_costly = True, isinstance(error, faults.TooCostly)
            raise

    def _initialise(self) -> None:
        startup, outcome = self._startup, self._outcome
        context = self._context = startup.start(self._sink, self._cleanup)
        self._timing, self._wiring = context.timing, context.wiring
        self._members, self._has_instances = Members(context), True
        outcome.scheme, outcome.scheme_reason = (
            startup.strategy.scheme.name,
            startup.strategy.reason,
        )
        outcome.warnings = [*startup.notes, *startup.strategy.lags]
        outcome.step, outcome.order = startup.settings.step, context.order
        outcome.is_step_constant = startup.capabilities.needs_this_step
        outcome.is_uncoupled = startup.is_uncoupled
        outcome.engine, threads = startup.settings.engine, startup.settings.threads
        self._threads = ThreadPool(context.engine.run, context.instances, self._shared, threads)
        self._cleanup.callback(self._threads.close)
        self._texts = TextRecorder(context)
        self._locator = EventLocator(context, self._members)
        self._executor = Executor(context, self._members, self._locator, self._threads)
        self._events = Events(context, self._executor, self._members, self._locator)

        self._events.initialise()
        for instance in context.instances:
            instance.exit_initialization()
        for member, role in enumerate(self._wiring.roles):
            if not role.is_ours:
                fed = self._wiring.fed(member)
                outcome.warnings += dropped_values(role.member, context.instances[member], fed)
        self._executor.run(context.plan.read)
        self._slow = SlowMembers(context, self._members) if context.planner.slow else None
        self._events.begin()
        self._keeper = StateKeeper(context, self._executor, self._events)
        if resumption := self._system.resumption:
            self._members.termination = None
            self._keeper.load(resumption)
            startup.uncovered += self._keeper.crude_solvers(resumption.state)

    def _begin(self) -> None:
        context, settings, parts = self._context, self._startup.settings, self._parts
        view, strategy = RunView(self._wiring, context.memory, self._timing), self._startup.strategy
        choice, scheme = SchemeChoice(context, strategy), strategy.implicit or strategy.scheme
        self._step = CommunicationStep(context, self._executor, self._members, choice)
        observers = [self._pacer, *parts.observers] if self._pacer else parts.observers
        self._monitor = Monitor(context, self._threads, observers, view)
        default = BestDegree() if settings.degree is None else FixedDegree(settings.degree)
        predictor = parts.predictor or default
        exchangeable = [scheme, predictor, getattr(scheme, "acceleration", None)]
        common = (context, self._executor, self._step, self._monitor, predictor)
        self._driver: Driver
        if settings.step is not None:
            self._driver = FixedDriver(*common)
            self._driver.begin(settings.step)
        else:
            assert settings.tolerance is not None
            tolerance = settings.tolerance * context.refinement.tolerance
            kind = Ecco if settings.control == "ecco" else PredictionControl
            built_in = OspEcco(settings.ecco) if settings.ecco else kind(tolerance)
            exchangeable.append(control := parts.control or built_in)
            self._driver = AdaptiveDriver(*common)
            self._driver.begin(control, view, self._locator)
        lasting: list[Restorable] = [self._locator, self._step, choice, self._events]
        lasting += [*self._events.multirate, self._driver, *self._driver.parts]
        lasting += self._executor.loops
        shared = [view, self._step, *parts.observers]
        stateful: list[Restorable] = [context.memory, self._members, self._timing, self._texts]
        stateful += [self._events.sources, self._monitor, *lasting]
        stateful += self._events.clocks.members if self._events.clocks else ()
        stateful += restorable(exchangeable, shared)
        self._snapshots = Snapshots(context.instances, stateful)
        self._cleanup.callback(self._snapshots.close)
        self._lasting: Sequence[Restorable] | None = None
        """The parts that a saved state holds, if it can be resumed to the bit."""
        if settings.step and replace(parts, observers=()) == Parts():
            self._lasting = [*lasting, *restorable(exchangeable[2:], shared)]
        if resumption := self._system.resumption:
            self._keeper.go_on(resumption, self._lasting)
        self._texts.sample()
        self._first_meters, self._has_begun = self._read_meters(), True
        self._first_steps = int(context.memory.registers[Register.STEPS])
        self._monitor.begin()

    def _read_meters(self) -> dict[str, dict[str, float]]:
        def read(instance: Instance) -> dict[str, float]:
            names = [meter.variable for meter in instance.fmu.extensions.meters]
            references = [instance.fmu.variables[name].reference for name in names]
            return dict(zip(names, instance.get("Float64", references, len(names)), strict=True))

        instances = self._context.instances
        return {each.name: read(each) for each in instances if each.fmu.extensions.meters}

    def advance(self, until: float) -> None:
        """Step to `until`, unless the run ends before."""
        self._check_running()
        timing = self._timing
        slack = max(timing.shortest_step, timing.epsilon_at(timing.stop))
        if not self.time - timing.epsilon <= until <= timing.stop + slack:
            raise InputError(
                f"Cannot advance to t = {until:g} s: the run is at {self.time:g} s, and stops at "
                f"{timing.stop:g} s. Give a later stop_time if it should go further."
            )
        until = timing.stop if until > timing.stop - slack else until
        if until > timing.horizon and not timing.step:
            surveyed = timing.horizon
            timing.extend(until)
            self._context.publish_timing()
            self._events.sources.survey(surveyed)
        timing.pause = until if until < timing.end and timing.is_on_grid(until) else math.inf
        began, r = perf_counter(), self._context.memory.registers
        try:
            with self._explained():
                while r[Register.TIME] < until - timing.epsilon and not self._members.termination:
                    outcome = self._step_towards(until)
                    self._events.handle(outcome, is_last=self.time >= timing.end - timing.epsilon)
                    self._texts.sample()
                    if timing.follow(self.time):
                        self._context.publish_timing()
                    if self._slow:
                        self._slow.follow()
                if self._slow:
                    self._slow.catch_up()
        finally:
            self._outcome.seconds += perf_counter() - began

    def _step_towards(self, until: float) -> StepOutcome:
        timing, epsilon = self._timing, self._timing.epsilon
        limit, crosses_event = self._events.next_stop()
        crosses = crosses_event and not self._context.is_step_constant
        if timing.step and not crosses and timing.horizon < limit - epsilon:
            limit = timing.horizon
        if timing.pause != until or (crosses and limit > until + epsilon):
            limit = until if limit > until - epsilon else limit
        due = min(self._texts.next_time, self._slow.next_time if self._slow else math.inf)
        if not crosses_event and due < limit - epsilon:
            limit = due
        if not crosses:
            return self._driver.advance(limit)
        self._locator.note_approach()
        return self._driver.cross(
            max(limit, self._context.memory.registers[Register.TIME] + epsilon)
        )

    def get(self, signal: Signal) -> float:
        self._check_running()
        wiring, values = self._wiring, self._context.memory.buffers[Buffer.VALUE]
        if (slot := wiring.find(signal)) is not None:
            return float(values[slot])
        if input := wiring.inputs[wiring.index[signal.member]].get(signal.variable):
            return input.due(values)[signal.element]
        return as_signal(wiring.label(signal), self.read(signal))

    def read(self, signal: Signal) -> Any:
        """A value of any type, straight from its FMU."""
        self._check_running()
        with self._explained():
            return self._context.read(signal)[signal.element]

    def set(self, values: Mapping[Signal, float]) -> None:
        """Change open or driven inputs, tunable parameters and states, in one event."""
        self._check_running()
        wiring, written = self._wiring, {}
        for signal, value in values.items():
            if self._events.clocks and wiring.is_clocked(signal):
                self._events.clocks.set(signal, value)
            elif (slot := wiring.find(signal)) is not None and slot in wiring.sources:
                self._events.sources.pin(slot, value)
            elif signal.variable in wiring.inputs[wiring.index[signal.member]]:
                label = wiring.label(signal)
                raise InputError(f"{label} is connected, so it cannot be set. Set what feeds it.")
            else:
                written[signal] = value

        def change() -> None:
            states = [s for s in written if wiring.variable(s).causality in ("output", "local")]
            for signal in states:
                self._write(signal, written[signal])
            if states:  # An event reads again only what follows the inputs.
                self._executor.run(self._context.plan.read)
            for signal in (each for each in written if each not in states):
                self._write(signal, written[signal])

        with self._explained():
            self._events.intervene(change if written else None)
            self._keeper.changed.update((each.member, each.variable) for each in values)
            self._texts.sample()

    def _write(self, signal: Signal, value: float) -> None:
        variable = self._wiring.variable(signal)
        values = self._context.read(signal) if variable.shape else [0]
        values[signal.element] = variable.converted(value)
        self._context.instances[self._wiring.index[signal.member]].write(variable, tuple(values))

    def flush(self) -> None:
        """Deliver the rows so far, but for the newest, which an event at its time would change."""
        self._check_running()
        self._context.rows.flush()

    def snapshot(self) -> Snapshot:
        unable = [role.name for role in self._wiring.roles if not role.interface.rollback]
        if unable := unable or self._startup.no_rollback:
            raise InputError(
                f"A snapshot needs every FMU to save its state, and {unable[0]} cannot."
            )
        self.flush()
        with self._explained():
            return self._snapshots.take()

    def restore(self, snapshot: Snapshot) -> None:
        """Rows from the snapshot's newest on will be delivered again."""
        self._check_running()
        with self._explained():
            self._snapshots.restore(snapshot)

    def save_state(self) -> SavedState:
        self._check_running()
        roles = self._wiring.roles
        if ended := [role.name for m, role in enumerate(roles) if self._members.has_ended(m)]:
            raise SimulationError(
                f"{ended[0]} has ended the run, so there is no state to go on from. Stop earlier."
            )
        if self.time >= self._timing.end and any(s.has_remainder() for s in self._events.multirate):
            raise InputError(
                "A component with its own step has cut its last one short, to end on the stop "
                "time. Give a later stop_time, and save the state before it."
            )
        with self._explained():
            return self._keeper.save(None if self.has_ended else self._lasting)

    @property
    def outcome(self) -> Outcome:
        if self._has_begun and not self._is_over:
            self._update_outcome()
        return self._outcome

    def _update_outcome(self) -> None:
        context, outcome, wiring = self._context, self._outcome, self._wiring
        memory, calls = context.memory, context.memory.reports[:, Report.DO_STEPS].tolist()
        outcome.time, outcome.message = self._members.termination or (self.time, "")
        outcome.steps = int(memory.registers[Register.STEPS]) - self._first_steps
        outcome.rejected_steps = int(memory.registers[Register.REJECTED])
        outcome.step_sizes = memory.logged_steps()
        outcome.do_steps, outcome.threads = int(sum(calls)), self._threads.threads_used
        outcome.events, outcome.event_times = (
            int(memory.registers[Register.EVENTS]),
            memory.logged_events(),
        )
        outcome.member_seconds = {
            role.name: calls[m] * self._threads.seconds(m) for m, role in enumerate(wiring.roles)
        }
        outcome.port_integrals = {
            port: tuple(memory.buffers[Buffer.INTEGRAL, op.meters].tolist())
            for port, op in context.planner.meters.items()
        }
        outcome.scheme, outcome.scheme_reason = self._step.choice.summary()
        if slow := context.refinement.slow:
            step = context.refinement.slow_step
            outcome.scheme_reason += f"; steps of {step:.3g} s are enough for {listed(slow)}"
        outcome.texts = self._texts.changes()
        outcome.uncovered = [*self._startup.uncovered]
        outcome.warnings += self._shared.warnings
        outcome.doubts = [
            f"{name} had an event within a step, which the others saw up to {lag:.3g} s late, "
            "because an FMU cannot roll back or vary its step. A shorter step lessens that."
            for name, lag in self._locator.lags.items()
            if not self._startup.settings.plain
        ]
        outcome.warnings += [
            f"{name} cannot vary its step, and yet returned early from one. The rest of that step "
            "was left out. Tell its supplier."
            for name in sorted(self._members.cut_short)
        ]
        if self._step.unconverged:
            outcome.doubts.append(
                f"The iteration did not converge in {self._step.unconverged} steps, which were "
                "taken without it. Check that any algebraic loop has a solution."
            )
        self._driver.report(outcome)
        if self._events.clocks:
            self._events.clocks.report(outcome)
        outcome.warnings = list(dict.fromkeys(outcome.warnings))
        low, high = memory.buffers[Buffer.LOW], memory.buffers[Buffer.HIGH]
        outcome.ranges = tuple((high[: wiring.signals] - low[: wiring.signals]).tolist())
        if self._first_steps:  # LOW and HIGH include the steps before a saved state.
            low, high = context.watcher.extremes()
        for number, column in enumerate(self._system.columns, 1):
            slot = wiring.slot(column.signal)
            outcome.extremes[column.name] = (
                float(min(low[slot], context.rows.low[number])),
                float(max(high[slot], context.rows.high[number])),
            )
        context.watcher.report(outcome)

    def _close(self) -> None:
        with self._explained(), self._cleanup:
            is_sound, self._is_over = not self._is_over, True
            if not self._has_instances:
                return
            rows, memory = self._context.rows, self._context.memory
            if is_sound and self._has_begun:
                end, _ = self._members.termination or (self.time, "")
                slots = tuple(self._wiring.slot(column.signal) for column in self._system.columns)
                rows.close(end, memory.between(slots, self._wiring.continuous, end))
                self._outcome.meters = {
                    name: {key: (self._first_meters[name][key], last[key]) for key in last}
                    for name, last in self._read_meters().items()
                }
                for role, instance in zip(self._wiring.roles, self._context.instances, strict=True):
                    self._outcome.warnings += missed_events(role.member, instance)
            rows.flush(keep=0)
            if self._has_begun:
                self._update_outcome()
                if self._pacer:
                    self._pacer.report(self._outcome)
