"""A running system: its instances, its plan, and the loop that advances them."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from time import perf_counter
from types import TracebackType

from cobond.coupling import faults
from cobond.coupling.control import Ecco, PredictionControl
from cobond.coupling.events.iteration import Events
from cobond.coupling.outcome import Outcome
from cobond.coupling.parts import Parts
from cobond.coupling.predictors import BestDegree, FixedDegree
from cobond.coupling.setup.startup import Startup
from cobond.coupling.setup.wiring import size_of
from cobond.coupling.snapshot import Snapshot, Snapshots
from cobond.coupling.stepping.adaptive import AdaptiveDriver
from cobond.coupling.stepping.fixed import FixedDriver
from cobond.coupling.stepping.stepper import Stepper
from cobond.coupling.view import RunView
from cobond.engine.memory import Buffer, Register, Report
from cobond.engine.rows import Sink
from cobond.engine.shared_memory import SharedMemory
from cobond.errors import InputError, SimulationError
from cobond.importer.instances.base import CallFailed, Instance, as_signal
from cobond.system import Signal, System

R = Register


class Master:
    """Entering it initialises the system. Leaving it writes the last rows and frees the FMUs."""

    def __init__(
        self,
        system: System,
        sink: Sink,
        parts: Parts | None = None,
        shared: SharedMemory | None = None,
    ) -> None:
        self._system, self._sink, self._parts = system, sink, parts or Parts()
        self._shared = shared or SharedMemory()
        self._startup = Startup(system, self._parts, self._shared)
        self._timing, self._wiring = self._startup.timing, self._startup.wiring
        self._cleanup = ExitStack()
        self._outcome = Outcome(time=self._timing.start)
        self._stepper: Stepper | None = None
        self._driver: AdaptiveDriver | FixedDriver | None = None
        self._is_over = False

    def __enter__(self) -> Master:
        try:
            with self._explained():
                self._open()
        except BaseException:
            self._close()
            raise
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None
    ) -> None:
        self._close()

    @property
    def time(self) -> float:
        return self._stepper.memory.registers[R.TIME] if self._stepper else self._timing.start

    @property
    def has_ended(self) -> bool:
        """`stop_when` or an FMU has ended the run."""
        return self._stepper is not None and self._stepper.arrivals.ending is not None

    @property
    def _running(self) -> Stepper:
        if self._stepper is None or self._is_over:
            raise InputError("The simulation is not running. Use it inside its `with` block.")
        return self._stepper

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except CallFailed as failure:
            name, self._is_over = failure.instance.name, True
            log = self._shared.last_lines(name)
            raise faults.bad_status(
                name, failure.function, failure.status, self.time, log
            ) from None
        except faults.NotFinite as fault:
            self._is_over, owner = True, str(fault).partition(".")[0]
            raise SimulationError(f"{fault}{self._shared.last_lines(owner)}") from None
        except (SimulationError, KeyboardInterrupt):
            self._is_over = True
            raise

    def _open(self) -> None:
        stepper = self._stepper = self._startup.start(self._sink, self._cleanup)
        startup, settings, outcome = self._startup, self._startup.settings, self._outcome
        scheme = startup.strategy.scheme
        outcome.scheme, outcome.scheme_reason = scheme.name, startup.strategy.reason
        outcome.warnings, outcome.engine = [*startup.notes, *startup.strategy.lags], settings.engine
        self._events = Events(stepper, startup.cast.is_rigid)
        self._initialise(stepper)

        view = RunView(self._wiring, stepper.memory, self._timing)
        predictor = BestDegree() if settings.degree is None else FixedDegree(settings.degree)
        shared = (stepper, scheme, self._parts.predictor or predictor, self._parts.observers, view)
        if settings.step is not None:
            self._driver = FixedDriver(*shared)
            self._driver.begin(settings.step, startup.cast.is_rigid)
        else:
            assert settings.tolerance is not None
            kind = Ecco if settings.control == "ecco" else PredictionControl
            self._driver = AdaptiveDriver(*shared)
            self._driver.begin(self._parts.control or kind(settings.tolerance))
        self._snapshots = Snapshots(self._events, self._driver)
        self._cleanup.callback(self._snapshots.close)
        for observer in self._parts.observers:
            observer.observe(view)

    def _initialise(self, stepper: Stepper) -> None:
        self._events.timetable.pass_by(self._timing.start)
        stepper.run(stepper.plan.start)
        for instance in stepper.instances:
            instance.exit_initialization()
        stepper.run(stepper.plan.read)
        self._events.begin()
        self._first_readings = self._read_meters(stepper)

    @staticmethod
    def _read_meters(stepper: Stepper) -> dict[str, dict[str, float]]:
        def read(instance: Instance) -> dict[str, float]:
            names = [meter.variable for meter in instance.fmu.extensions.meters]
            references = [instance.fmu.variables[name].reference for name in names]
            return dict(zip(names, instance.get("Float64", references, len(names)), strict=True))

        return {each.name: read(each) for each in stepper.instances if each.fmu.extensions.meters}

    def advance(self, until: float) -> None:
        """Step to `until`, unless the run ends before."""
        stepper, timing, driver = self._running, self._timing, self._driver
        assert driver is not None
        if not self.time - timing.snap <= until <= timing.stop + timing.instant:
            raise InputError(
                f"Cannot advance to t = {until:g} s: the run is at {self.time:g} s, and stops at "
                f"{timing.stop:g} s. Give a later stop_time if it should go further."
            )
        until = timing.stop if until > timing.stop - timing.instant else until
        began = perf_counter()
        try:
            with self._explained():
                while self.time < until - timing.snap and not stepper.arrivals.ending:
                    limit, is_crossing = self._events.next_stop()
                    limit = until if limit > until - timing.snap else limit
                    if is_crossing and not self._startup.cast.is_rigid:
                        driver.cross(max(limit, self.time + timing.snap))
                    else:
                        driver.advance(limit)
                    self._events.handle(is_last=self.time >= timing.stop - timing.snap)
        finally:
            self._outcome.seconds += perf_counter() - began

    def get(self, signal: Signal) -> float:
        stepper, wiring = self._running, self._wiring
        number, variable = wiring.index[signal.member], wiring.variable(signal)
        values = stepper.memory.buffers[Buffer.VALUE]
        if (slot := wiring.find(signal)) is not None:
            return float(values[slot])
        if input := wiring.inputs[number].get(signal.variable):
            return input.due(values)[signal.element]
        count = size_of(wiring.roles[number].member, variable)
        with self._explained():
            read = stepper.instances[number].get(variable.type, [variable.reference], count)
        return as_signal(wiring.label(signal), read[signal.element])

    def set(self, signal: Signal, value: float) -> None:
        """Change an open or driven input, or a tunable parameter, as an event."""
        stepper, wiring = self._running, self._wiring
        number, variable = wiring.index[signal.member], wiring.variable(signal)
        slot, label = wiring.find(signal), wiring.label(signal)
        if slot is not None and slot in wiring.sources:
            self._events.timetable.pin(slot, value)
            change = None
        elif signal.variable in wiring.inputs[number]:
            raise InputError(f"{label} is connected, so it cannot be set. Set what feeds it.")
        elif variable.causality == "input" or variable.variability == "tunable":
            change = partial(self._write, stepper.instances[number], signal, value)
        else:
            raise InputError(f"{label} cannot change during a run. Set it in the scenario.")
        with self._explained():
            self._events.intervene(change)

    def _write(self, instance: Instance, signal: Signal, value: float) -> None:
        variable = self._wiring.variable(signal)
        count = size_of(self._wiring.roles[self._wiring.index[signal.member]].member, variable)
        values = (
            list(instance.get(variable.type, [variable.reference], count)) if count > 1 else [0]
        )
        values[signal.element] = variable.converted(value)
        instance.write(variable, tuple(values))

    def flush(self) -> None:
        """Deliver the rows so far, but for the newest, which an event at its time would change."""
        self._running.rows.flush()

    def snapshot(self) -> Snapshot:
        no_rollback = [role.name for role in self._wiring.roles if not role.interface.rollback]
        if no_rollback := no_rollback or self._startup.no_rollback:
            raise InputError(
                f"A snapshot needs every FMU to save its state, and {no_rollback[0]} cannot."
            )
        self.flush()
        with self._explained():
            return self._snapshots.take()

    def restore(self, snapshot: Snapshot) -> None:
        """Rows from the snapshot's newest on will be delivered again."""
        if self._running:
            with self._explained():
                self._snapshots.restore(snapshot)

    @property
    def outcome(self) -> Outcome:
        if self._driver and not self._is_over:
            self._take_stock(self._driver)
        return self._outcome

    def _take_stock(self, driver: AdaptiveDriver | FixedDriver) -> None:
        stepper, outcome, wiring = driver.stepper, self._outcome, self._wiring
        memory, arrivals = stepper.memory, stepper.arrivals
        outcome.time, outcome.message = arrivals.ending or (self.time, "")
        outcome.steps, outcome.rejected_steps = int(memory.registers[R.STEPS]), driver.rejected
        calls = memory.reports[:, Report.DO_STEPS].tolist()
        outcome.do_steps, outcome.threads = int(sum(calls)), stepper.threads.threads_used
        outcome.events, outcome.event_times = self._events.count, self._events.times
        outcome.step_sizes = driver.step_sizes
        outcome.member_seconds = {
            role.name: calls[m] * stepper.threads.seconds(m) for m, role in enumerate(wiring.roles)
        }
        outcome.port_integrals = {
            port: tuple(memory.buffers[Buffer.INTEGRAL, op.meters].tolist())
            for port, op in stepper.planner.meters.items()
        }
        lags = [
            f"{name} had an event within a step, which the others saw up to {lag:.3g} s late, "
            "because an FMU cannot roll back or vary its step. A shorter step lessens that."
            for name, lag in arrivals.lags.items()
        ]
        found = (*self._shared.warnings, *lags, *driver.warnings())
        outcome.warnings = list(dict.fromkeys([*outcome.warnings, *found]))
        low, high = memory.buffers[Buffer.LOW], memory.buffers[Buffer.HIGH]
        for number, column in enumerate(self._system.columns, 1):
            slot = wiring.slot(column.signal)
            outcome.extremes[column.name] = (
                float(min(low[slot], stepper.rows.low[number])),
                float(max(high[slot], stepper.rows.high[number])),
            )

    def _close(self) -> None:
        with self._explained(), self._cleanup:
            stepper, is_sound, self._is_over = self._stepper, not self._is_over, True
            if stepper is None:
                return
            if is_sound and self._driver:
                end, _ = stepper.arrivals.ending or (self.time, "")
                slots = tuple(self._wiring.slot(column.signal) for column in self._system.columns)
                stepper.rows.close(end, stepper.memory.between(slots, self._wiring.continuous, end))
                self._outcome.meters = {
                    name: {key: (self._first_readings[name][key], last[key]) for key in last}
                    for name, last in self._read_meters(stepper).items()
                }
            stepper.rows.flush(keep=0)
            if self._driver:
                self._take_stock(self._driver)
