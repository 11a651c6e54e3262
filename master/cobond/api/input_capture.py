"""The inputs that one member is given, step by step, including the step in which it fails."""

from __future__ import annotations

import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from cobond.coupling.outcome import Outcome
from cobond.coupling.parts import Parts, Run
from cobond.coupling.setup.startup import Startup
from cobond.coupling.setup.wiring import WiredInput, slots_of
from cobond.engine.memory import Buffer, Memory, Register
from cobond.engine.shared_memory import SharedMemory
from cobond.process.worker import run_in_worker
from cobond.results.folder import writing
from cobond.results.rows import Array
from cobond.system import Signal, System

_SEGMENTS = 4
"""A curved input becomes this many straight segments a step, unless the step is fixed."""


@dataclass(frozen=True)
class CapturedInputs:
    outcome: Outcome
    signals: tuple[Signal, ...]
    rows: Array
    """The time, then the signals. A repeated time is a jump, as in any table."""


class _InputObserver:
    """Appends each step's inputs to a file at once, since its process may die at any moment."""

    def __init__(self, folder: Path, system: System, slots: tuple[int, ...]) -> None:
        self._folder, self._members, self._slots = folder, len(system.members), slots
        self._segments = 1 if system.settings.step else _SEGMENTS
        self._time = system.settings.start_time
        self._memory: Memory | None = None
        self._last: list[float] = []
        self.path = folder / "inputs"
        self.path.touch()

    def step(self, memory: Memory, start: float, end: float) -> Array:
        curves = memory.buffers[Buffer.CURVE0 : Buffer.CURVE3 + 1, self._slots]
        times = np.linspace(start, end, 1 + (self._segments if curves[2:].any() else 1))
        return np.column_stack([times, np.vander(times - start, 4, increasing=True) @ curves])

    def observe(self, run: Run) -> None:
        self._memory = self._memory or SharedMemory(self._folder).reopened(self._members)
        if self._memory and run.time > self._time:
            rows = self.step(self._memory, self._time, run.time)
            is_joined = rows[0].tolist() == self._last
            self._time, self._last = run.time, rows[-1].tolist()
            with writing(self._folder), self.path.open("ab") as file:
                file.write(rows[is_joined:].tobytes())


def _last_rows(
    observer: _InputObserver, memory: Memory, inputs: list[WiredInput], outcome: Outcome
) -> Array:
    """The inputs of the step that failed, and those being set if it failed between steps."""
    time, end = memory.registers[Register.TIME], memory.registers[Register.END]
    width = 1 + len(slots_of(inputs))
    rows = observer.step(memory, time, end) if end > time else np.empty((0, width))
    if outcome.failed_call.endswith("DoStep"):
        return rows
    due = (value for input in inputs for value in input.due(memory.buffers[Buffer.VALUE]))
    return np.vstack([rows, [max(time, end), *due]])


def capture_inputs(
    system: System, name: str, timeout: float | None, progress: Callable[[float], None] | None
) -> CapturedInputs:
    wiring = Startup(system, Parts(), SharedMemory()).wiring
    inputs = list(wiring.inputs[wiring.index[name]].values())
    slots = slots_of(inputs)
    signals = tuple(Signal(name, f.variable.name, n) for f in inputs for n in range(len(f.slots)))
    start, stop = system.settings.start_time, system.settings.stop_time

    def show(rows: Array) -> None:
        if progress:
            progress((float(rows[-1, 0]) - start) / (stop - start))

    with tempfile.TemporaryDirectory(prefix="cobond-") as scratch:
        folder = Path(scratch)
        observer = _InputObserver(folder, system, slots)
        outcome = run_in_worker(system, show, Parts(observers=(observer,)), timeout, folder)
        numbers, width = np.fromfile(observer.path), 1 + len(slots)
        rows = numbers[: len(numbers) // width * width].reshape(-1, width)
        memory = SharedMemory(folder).reopened(len(system.members))
        if memory and outcome.status == "failed":
            rows = np.vstack([rows, _last_rows(observer, memory, inputs, outcome)])
        del memory  # Windows cannot remove a file that is mapped.
    return CapturedInputs(outcome, signals, rows[np.isfinite(rows).all(axis=1)])
