"""Black boxes' own derivatives and events, and our equations, as one system for one solver."""

from __future__ import annotations

import math
from array import array
from contextlib import ExitStack
from dataclasses import replace
from typing import Self

import numpy as np

from cobond.analysis.reference.equations import FlatSystem
from cobond.analysis.reference.signals import BlackBox, SignalPropagation
from cobond.errors import SimulationError
from cobond.importer.instances.base import MAX_EVENT_ITERATIONS, CallFailed
from cobond.importer.instances.factory import prepare
from cobond.importer.instances.hybrid import FmuRates
from cobond.system import System
from cobond_fmus.solvers import Failure
from cobond_fmus.solvers.integrator import Vector, rounding


class MixedSystem(FmuRates):
    """Its states are those of the equations, then each black box's."""

    has_indicators = True
    tolerance = FlatSystem.tolerance

    def __init__(self, system: System) -> None:
        self._system, self._time = system, system.settings.start_time
        self.flat = FlatSystem(system)
        self.flat.refuse_delays("a monolithic solution with other tools' FMUs")
        self.kinks = replace(self.flat.kinks, values=self._kink_values, noise=self._kink_noise)
        self._cleanup = ExitStack()
        self.event_times = array("d")
        self.boxes = {
            m.name: BlackBox(m, self._time) for m in system.members if not m.has_equations
        }
        for box in self.boxes.values():
            self._cleanup.callback(box.instance.close)
        self._signals = SignalPropagation(system, self.flat, self.boxes)
        self._last_row: list[float] | None = None
        """Set once a box has ended the run, after which nothing moves."""
        self.states, self.next_time, self.last_flipped = 0, math.inf, ""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        try:
            self._cleanup.close()
        except CallFailed as failure:
            error = error or failure
        if isinstance(error, CallFailed):
            name = error.instance.name
            raise SimulationError(
                f"The reference of {self._system.name}: {name} failed in {error.function} at "
                f"t = {self._time:.9g} s."
                + "".join(f"\n  {line}" for line in self.boxes[name].messages)
            ) from None

    def _own(self, y: Vector) -> Vector:
        """The states of the equations."""
        return y[: self.flat.states]

    def _load(self, time: float, y: Vector) -> None:
        self._time, first = time, self.flat.states
        for box in self.boxes.values():
            box.forget_loaded()
            box.load(time, y[first : first + box.states])
            first += box.states
        self._signals.propagate(time, self._own(y))

    def start(self, time: float) -> Vector:
        flat, stop = self.flat, self._system.settings.stop_time
        for box in self.boxes.values():
            prepare(box.instance, box.member.values, time, stop, self.tolerance)
        own = flat.with_computed_starts(time, flat.start_values())
        for _ in range(MAX_EVENT_ITERATIONS):
            changed = self._signals.propagate(time, own, at_event=True)
            knowns, flat.knowns = flat.knowns, flat.with_consistent_switches(time, own, flat.knowns)
            if not changed and knowns is flat.knowns:
                break
        else:
            raise self._chatter(time)
        for box in self.boxes.values():
            box.exit_initialization()
        y = self._iterate(time, flat.begin(time, own))
        self.states, self._peaks = len(y), abs(y).tolist()
        return y

    def _chatter(self, time: float) -> Failure:
        return Failure(
            f"The components' events keep setting each other off at t = {time:.9g} s. Give a "
            "switch in the loop some hysteresis, or a delay."
        )

    def _iterate(self, time: float, own: Vector) -> Vector:
        """With every box in Event Mode, update until nothing changes."""
        boxes, signals = self.boxes.values(), self._signals
        for _ in range(MAX_EVENT_ITERATIONS):
            for box in boxes:
                if box.wants_event:
                    box.update_discrete_states()
            if ends := any(box.wants_end for box in boxes):
                break
            settled = self.flat.handle_events(time, own)
            own = own if settled is None else settled
            signals.drives.pass_to(time)
            changed = signals.propagate(time, own, at_event=True)
            if not changed and not any(box.wants_event for box in boxes):
                break
        else:
            raise self._chatter(time)
        y = np.array([*own, *(state for box in boxes for state in box.instance.read_states())])
        if ends:
            self._end()
            return y
        for box in boxes:
            box.leave_event_mode()
        times = [self.flat.next_time, signals.drives.next_time, *(b.next_time for b in boxes)]
        self.next_time = min((t for t in times if t > time + rounding(time)), default=math.inf)
        return y

    def _end(self) -> None:
        self._last_row = [self._signals.get(column.signal) for column in self._system.columns]
        self.next_time = math.inf

    def handle_events(self, time: float, y: Vector) -> Vector | None:
        if self._last_row is not None:
            return None
        now = time + rounding(time)
        # A box recognises its time event only once its own time has been reached.
        time = max([time, *(b.next_time for b in self.boxes.values() if b.next_time <= now)])
        self._load(time, y)
        flipped = min(self.flat.event_indicators(time, self._own(y)), default=1.0) < 0
        self.last_flipped = self.flat.last_flipped
        for name, box in self.boxes.items():
            if box.next_time <= now or min(box.read_indicators(), default=1.0) < 0:
                box.wants_event, self.last_flipped = True, f"an event indicator of {name}"
        if not (
            flipped or self.next_time <= now or any(b.wants_event for b in self.boxes.values())
        ):
            return None
        for box in self.boxes.values():
            box.completed = max(time, box.completed)
            box.instance.enter_event_mode()
        self.event_times.append(time)
        return self._iterate(time, self._own(y))

    def _read_rates(self, time: float, y: Vector | list[float]) -> list[float]:
        if self._last_row is not None:
            return [0.0] * len(y)
        self._load(time, y := np.asarray(y))
        own = self.flat.rates(time, self._own(y))
        return own + [rate for box in self.boxes.values() for rate in box.instance.read_rates()]

    def term_sizes(self, time: float, y: Vector) -> list[float]:
        self.rates(time, y)
        return self.flat.term_sizes(time, self._own(y)) + [0.0] * (len(y) - self.flat.states)

    def _kink_values(self, time: float, y: Vector) -> list[float]:
        if self._last_row is None:
            self._load(time, y)
        return self.flat.kinks.values(time, self._own(y))

    def _kink_noise(self, time: float, y: Vector, sizes: Vector, tolerance: float) -> list[float]:
        return self.flat.kinks.noise(time, self._own(y), self._own(sizes), tolerance)

    def event_indicators(self, time: float, y: Vector) -> list[float]:
        if self._last_row is not None:
            return []
        self._load(time, y)
        own = self.flat.event_indicators(time, self._own(y))
        return own + [margin for box in self.boxes.values() for margin in box.read_indicators()]

    def accept(self, time: float, y: Vector) -> bool:
        if self._last_row is not None:
            return False
        self._note_step(y)
        self._load(time, y)
        self.flat.accept(time, self._own(y))
        for box in self.boxes.values():
            box.complete_step(time)
        if any(box.wants_end for box in self.boxes.values()):
            self._end()
            return True
        return any(box.wants_event for box in self.boxes.values())

    def raise_fault(self) -> None:
        super().raise_fault()
        self.flat.raise_fault()

    def row(self, time: float, y: Vector) -> list[float]:
        if self._last_row is not None:
            return self._last_row
        self._load(time, y)
        if self._signals.stale:
            signal = min(self._signals.stale)
            raise Failure(
                f"{signal.member}.{signal.variable} is discrete, but what feeds it changes between "
                "events, so the system has no monolithic solution."
            )
        return [self._signals.get(column.signal) for column in self._system.columns]
