"""The numbers that a plan works on: one array of doubles, shared by Python and the kernel.

It holds the registers, a report for each member, the buffers, and a workspace. Each signal and each
input has a slot, which is its index in every buffer. `native/kernel.h` repeats these names.
"""

from __future__ import annotations

from array import array
from collections.abc import Sequence
from enum import IntEnum, auto
from typing import Any

import numpy as np
from numpy.typing import NDArray


class Register:
    """Plain numbers, which Python 3.11 looks up five times faster than an enumeration's."""

    TIME = 0
    """The last accepted point."""
    END = 1
    """Where the step being tried ends."""
    STEP = 2
    DEGREE = 3
    POINTS = 4
    """How many accepted points the history holds, up to four."""
    AGE1 = 5
    """How long before TIME the earlier points lie."""
    AGE2 = 6
    STEPS = 7
    ERROR0 = 8
    """The largest scaled gap between a signal and its prediction, for each degree."""
    ERROR1 = 9
    ERROR2 = 10
    ERROR3 = 11
    WORST0 = 12
    """The largest of each error since Python last cleared it."""
    WORST1 = 13
    WORST2 = 14
    WORST3 = 15
    SPREAD = 16
    """The largest scaled change of a signal that some FMU takes as its mean over the step."""
    NEXT_STEP = 17
    """Under a tolerance, the length of the next step, unless something cuts it short."""
    BATCH_UNTIL = 18
    """No step of a batch goes beyond this time."""
    LEAST_ERROR = 19
    """A batch goes on while the error of DEGREE, and SPREAD, are within these bounds."""
    MOST_ERROR = 20
    LEAST_SPREAD = 21
    MOST_SPREAD = 22
    START = 23
    GRID = 24
    """With a fixed step, TIME is START + GRID * STEP, whenever it lies on that grid."""
    RESTART = 25
    """When the history began."""
    UNJUDGED = 26
    """For this long after RESTART, steps are too short for their errors to mean anything."""
    STARTUP = 27
    """For this long after RESTART, a signal that is leaving zero is expected to grow further."""
    SOURCE_FROM = 28
    """Formulas and tables are read within this span, in which none of them jumps."""
    SOURCE_TO = 29
    INTERVAL = 30
    ROW = 31
    """The number of the next row."""
    ROWS_UNTIL = 32
    EPSILON = 33
    """Times closer than this are one instant."""
    PENDING = 34
    """How many rows wait in the buffer."""
    FORK = 35
    """Not zero: Python runs each stage's members, to time them or to use threads."""
    TOLERANCE = 36
    """The local tolerance, to which the built-in step control holds each step's error."""
    LAST_RATIO = 37
    """The ratio of the last accepted step, or 0 while the steps climb from a restart."""
    MIN_STEP = 38
    MAX_STEP = 39
    ROUGH_STEPS = 40
    """Counts the steps that a cubic predicted little better than a parabola."""
    STARTUP_POWER = 41
    """The power of time with which a signal that is leaving zero is expected to grow."""
    STEP_SQUARES = 42
    """The sum of the squares of the accepted steps."""
    ROUGH_LIMIT = 43
    """When ROUGH_STEPS reaches this, Python looks for noise and for instability."""
    SHORTEST = 44
    """The length of a step across an event."""
    FIRST_STEP = 45
    """What suited the first step after the last event, or 0."""
    ROW_ERROR = 46
    """The largest scaled gap of any signal, whatever its WEIGHT, at the highest degree known."""
    ROW_STEP = 47
    """The longest step within which rows can be interpolated."""
    REJECTED = 48
    RETRIES = 49
    """How often the step that is being tried has been rejected."""
    LEAST_RETRY = 50
    """Python judges any rejection of a step no longer than this."""
    ITERATION = 51
    """OFF, ON, or FAILED: whether the engine iterates the step that is being tried."""
    RESIDUAL = 52
    REDUCTION = 53
    """It iterates until the scaled residual is below RESIDUAL, and this share of the first."""
    LOGGED = 54
    LOG_STRIDE = 55
    """How many steps the log holds, and of how many it keeps one."""
    EVENTS = 56
    ROUNDS = 57
    """Of the event that the engine is iterating."""
    MORE_POINTS = 58
    """How many points the history holds beyond four, up to two."""
    EXTRA_DEGREE = 59
    """By how much the degree exceeds 3, up to 2. It is 0 unless DEGREE is 3."""
    ROW_EXTRA_DEGREE = 60
    """The same for ROW_ERROR, and so for the rows."""
    AGE3 = 61
    AGE4 = 62
    AGE5 = 63
    ERROR4 = 64
    ERROR5 = 65
    STOP_TIME = 66
    CALL = 67
    """The index of the operation that last called an FMU or stopped, or -1 outside the plan."""


REGISTERS = Register.CALL + 1
OFF, ON, FAILED = range(3)


class Report(IntEnum):
    """What is kept for each member: the results of its last calls, and a count of its steps."""

    STATUS = 0
    EVENT = 1
    TERMINATE = 2
    REACHED = 3
    NEXT_EVENT = 4
    DO_STEPS = 5


class Buffer(IntEnum):
    """Each buffer holds one number for every slot."""

    VALUE = 0
    """Each signal's value at END."""
    CURVE0 = auto()
    """Over the step, as a polynomial in the time since TIME."""
    CURVE1 = auto()
    CURVE2 = auto()
    CURVE3 = auto()
    HISTORY0 = auto()
    """Newton's divided differences over the accepted points, newest first."""
    HISTORY1 = auto()
    HISTORY2 = auto()
    HISTORY3 = auto()
    HISTORY4 = auto()
    HISTORY5 = auto()
    PREVIOUS = auto()
    """A discrete signal's value at the point before TIME."""
    LOW = auto()
    HIGH = auto()
    KNOWN_RANGE = auto()
    """A range that the signal is known to reach."""
    LAST_RANGE = auto()
    """The signal's range in the pass before, or infinity."""
    AVERAGE = auto()
    """The signal's mean over the time since START."""
    DEVIATION = auto()
    """The mean over that time of its distance from AVERAGE. Infinite at a fixed step."""
    WEIGHT = auto()
    """The share of its gap that counts as an error of the coupling."""
    NOISE = auto()
    """Gaps up to this size do not shrink with the step, and are ignored."""
    GROWN = auto()
    """1 once the signal no longer grows like a high power of the time since RESTART."""
    TAKEN = auto()
    """The value that an input had inside its FMU at END."""
    RAW = auto()
    """An output for those inputs, before its feed-through is corrected; or an input's value
    over the first part of a split step."""
    PINNED = auto()
    """1 where a source follows its line instead of its formula or table."""
    LINE_VALUE = auto()
    LINE_SLOPE = auto()
    LINE_TIME = auto()
    LAST_CHANGE = auto()
    """The size of the signal's change in the step before. Scratch in a plan with a history."""
    MAX_MISS = auto()
    """The largest gap so far between the signal and its prediction, in the signal's unit."""
    MAX_SMOOTH_MISS = auto()
    """The same, but at most its change in that step and the one before: a jump does not count."""
    MEAN = auto()
    """The mean of a signal's curve over the step."""
    SIGNAL_ERROR = auto()
    """The signal's own error, for DEGREE or the highest degree that the history allows."""
    INTEGRAL = auto()


LEAST_RANGE = 1e-3
"""A signal's scale is at least this share of its magnitude."""
DEVIATIONS = 3
"""A signal's scale is its range, but at most this many times its mean or present deviation, so that
a past peak fades. A sine's range is three mean deviations."""
ROUNDING = 2e-14
"""The share of a signal's magnitude that prediction can make of its rounding errors."""


TINY_SCALE = 1e-300
"""The scale of a signal that has always been zero."""
BLOCK = 4
"""The kernel works on up to this many slots at once."""
KEPT_STEPS = 2000
KEPT_EVENTS = 1000
LOG_CELLS = 2 * KEPT_STEPS + KEPT_EVENTS
"""The workspace begins with the steps' times and lengths, and the first events' times."""


def padded(count: int) -> int:
    return count + -count % BLOCK


def cells_needed(members: int, slots: int) -> int:
    """Without the workspace."""
    return padded(REGISTERS + members * len(Report)) + padded(slots) * len(Buffer)


class Memory:
    def __init__(
        self, cells: NDArray[np.float64], rows: NDArray[np.float64], members: int, slots: int
    ) -> None:
        self.cells, self.rows = cells, rows
        self.reports = cells[REGISTERS:][: members * len(Report)].reshape(-1, len(Report))
        first, last = cells_needed(members, 0), cells_needed(members, slots)
        self.buffers = cells[first:last].reshape(len(Buffer), padded(slots))
        self.slots, self.workspace = slots, cells[last:]
        # A memoryview reads one number four times faster than an array does.
        self.registers: Any = cells[:REGISTERS].data

    def scales(self, slots: NDArray[np.intp] | slice | int) -> NDArray[np.float64]:
        """What errors in these signals are measured against, counting their newest values."""
        buffers = self.buffers
        low = np.minimum(buffers[Buffer.LOW, slots], buffers[Buffer.VALUE, slots])
        high = np.maximum(buffers[Buffer.HIGH, slots], buffers[Buffer.VALUE, slots])
        value, average = buffers[Buffer.VALUE, slots], buffers[Buffer.AVERAGE, slots]
        usual = DEVIATIONS * np.maximum(buffers[Buffer.DEVIATION, slots], abs(value - average))
        magnitude = np.minimum(np.maximum(-low, high), abs(average) + usual)
        least = np.maximum(LEAST_RANGE * magnitude, buffers[Buffer.KNOWN_RANGE, slots])
        return np.asarray(np.maximum(np.minimum(high - low, usual), least))

    def curves(self, slots: tuple[int, ...], time: float) -> list[float]:
        """The values of these slots at a time within the step."""
        s = time - self.registers[Register.TIME]
        coefficients = self.buffers[Buffer.CURVE0 : Buffer.CURVE3 + 1, slots].T.tolist()
        return [c0 + s * (c1 + s * (c2 + s * c3)) for c0, c1, c2, c3 in coefficients]

    def between(self, slots: tuple[int, ...], continuous: int, time: float) -> list[float]:
        """Signals at a time within the last accepted step. Those from `continuous` on are held."""
        r = self.registers
        s = time - r[Register.TIME]
        points = self.buffers[[Buffer.HISTORY0, Buffer.PREVIOUS]][:, slots].T.tolist()
        if s >= -r[Register.EPSILON]:
            return [newest for newest, _ in points]
        values = self.polynomials(slots, s, 3 + r[Register.ROW_EXTRA_DEGREE])
        return [
            previous if slot >= continuous else value
            for slot, value, (_, previous) in zip(slots, values, points, strict=True)
        ]

    def polynomials(self, slots: Sequence[int], s: float, degree: float) -> list[float]:
        """What the history makes of these signals at this time since TIME."""
        r, last = self.registers, int(degree)
        ages = (0.0, r[Register.AGE1], r[Register.AGE2], r[Register.AGE3], r[Register.AGE4])
        differences = self.buffers[Buffer.HISTORY0 : Buffer.HISTORY0 + last + 1, slots]
        values = differences[last]
        for n in reversed(range(last)):
            values = differences[n] + (s + ages[n]) * values
        return list(values.tolist())

    def sample_times(self, count: int) -> list[float]:
        """The times that divide the last accepted step evenly, with both its ends."""
        r = self.registers
        span = r[Register.AGE1] if r[Register.POINTS] > 1 else 0.0
        return [r[Register.TIME] - span * sample / count for sample in range(count, -1, -1)]

    def worst_signal(self, signals: int) -> int:
        """The slot, among the first so many, that missed its prediction most."""
        return int(self.buffers[Buffer.SIGNAL_ERROR, :signals].argmax()) if signals else 0

    def retract_row(self, since: float) -> None:
        """Take back the newest row if it is no older than this, so that it is written again."""
        count = int(self.registers[Register.PENDING])
        if count and self.rows[count - 1, 0] >= since:
            self.registers[Register.PENDING] -= 1
            self.registers[Register.ROW] -= 1

    def log_event(self) -> None:
        r = self.registers
        if r[Register.EVENTS] < KEPT_EVENTS:
            self.workspace[2 * KEPT_STEPS + int(r[Register.EVENTS])] = r[Register.TIME]
        r[Register.EVENTS] += 1

    def logged_events(self) -> list[float]:
        times = self.workspace[2 * KEPT_STEPS : LOG_CELLS]
        return list(times[: int(self.registers[Register.EVENTS])].tolist())

    def logged_steps(self) -> array[float]:
        """The time and then the length of each."""
        return array("d", self.workspace[: 2 * int(self.registers[Register.LOGGED])].tobytes())

    def save_state(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        return self.cells.copy(), self.rows[: int(self.registers[Register.PENDING])].copy()

    def restore_state(self, state: tuple[NDArray[np.float64], NDArray[np.float64]]) -> None:
        self.cells[:], self.rows[: len(state[1])] = state

    def forget_history(self) -> None:
        """Keep only the last accepted point, so that no polynomial spans a jump."""
        self.buffers[Buffer.HISTORY1 : Buffer.HISTORY3 + 1] = 0.0
        self.registers[Register.POINTS] = 1.0
        self.cells[Register.MORE_POINTS : Register.ROW_EXTRA_DEGREE + 1] = 0.0
