"""A run as data: flat operations on a Memory, which the kernel or the interpreter executes.

Operations do arithmetic and call FMUs. One with a `target` may jump to that index. Anything beyond
routine stops the operation, and the engine returns its index to Python. `native/kernel.h` lists
them in this order, and reads their fields by position.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple, TypeAlias, get_args

from cobond.system.sources import Formula, Table

Indices: TypeAlias = tuple[int, ...]

TYPES = (
    *("Float64", "Float32", "Int8", "UInt8", "Int16", "UInt16"),
    *("Int32", "UInt32", "Int64", "UInt64", "Boolean"),
)


WHOLE, FIRST_PART, LAST_PART, TO_EVENT = range(4)
"""TO_EVENT is a whole step, which does not fall short of the member's time event by rounding."""
CONDITION_SAMPLES = 16
INSIDE = 0.999999999
"""The share of the way to its limit that a curve may go, so that rounding cannot take it across."""
TAIL = 0.0625
"""The share of a split step that its last part has. See `Delivery.SPLIT`."""
FINEST = 1e-14
"""A scaled residual below this is rounding."""
PATIENCE = 5
"""An iteration fails if so many sweeps, and one for each unknown, do not halve its residual."""
LOOP_PRECISION = 1e-13
"""The scaled residual to which an algebraic loop is solved."""
LOOP_REACH = 0.25
"""A loop whose signals move further than this, for their size, is left to Python."""


class Get(NamedTuple):
    member: int
    type: int
    buffer: int
    references: Indices
    slots: Indices


class Set(NamedTuple):
    member: int
    type: int
    buffer: int
    references: Indices
    slots: Indices


class SetSlopes(NamedTuple):
    """Pass up to three derivatives of each slot's curve: to parameters, or as FMI 2 offers."""

    member: int
    as_parameters: int
    references: Indices
    slots: Indices
    orders: Indices


class DoStep(NamedTuple):
    """Stops unless the member reached the step's end with no event."""

    member: int
    part: int = WHOLE
    expects_events: int = False
    """An event that the member has announced for the step's end is no reason to stop."""

    def span(self, time: float, step: float) -> tuple[float, float]:
        """The start and the length of this part of a step."""
        if self.part in (WHOLE, TO_EVENT):
            return time, step
        head = step - TAIL * step
        return (
            (time, head) if self.part == FIRST_PART else (time + head, time + step - (time + head))
        )


class Save(NamedTuple):
    member: int


class Restore(NamedTuple):
    member: int


class EnterEventMode(NamedTuple):
    member: int


class LeaveEventMode(NamedTuple):
    """Update the discrete states and enter Step Mode. Stops in Event Mode if there is more."""

    member: int


class UpdateStates(NamedTuple):
    """One round of an event. Leaves in EVENT whether another is due. Stops if it ends the run."""

    member: int


class EnterStepMode(NamedTuple):
    member: int


class CorrectOutputs(NamedTuple):
    """VALUE = RAW + the directional derivative along the inputs' VALUE - TAKEN."""

    member: int
    output_references: Indices
    outputs: Indices
    input_references: Indices
    inputs: Indices


class Linear(NamedTuple):
    """target = offset + sum(gain * source), in so many `buffers`. Only the first has the offset."""

    source_buffer: int
    target_buffer: int
    buffers: int
    targets: Indices
    ends: Indices
    """Where each target's terms end among the sources. Empty if each has just one."""
    sources: Indices
    weights: tuple[float, ...]
    """A gain for each source, then an offset for each target."""


class Copy(NamedTuple):
    source_buffer: int
    target_buffer: int
    slots: Indices


class Lookup(NamedTuple):
    """Replace each slot's value, if it is the first of one of so many `pairs`, by the second."""

    buffer: int
    pairs: int
    is_complete: bool
    """Any other value stops it."""
    slots: Indices
    weights: tuple[float, ...]


class Predict(NamedTuple):
    """Curves that continue the history, for the first so many slots."""

    continuous: int


class PredictHigher(NamedTuple):
    """Add the terms of EXTRA_DEGREE to the curves from Predict."""

    slots: Indices


class InterpolateHigher(NamedTuple):
    """Add them to the curves from Interpolate."""

    slots: Indices


class EstimateHigher(NamedTuple):
    """After Estimate: ERROR4 and ERROR5, once the history is long enough."""

    signals: int


class CommitHigher(NamedTuple):
    """Before Commit: add VALUE to the fourth and fifth differences."""

    signals: int


class Hold(NamedTuple):
    """Curves that keep the last accepted value."""

    slots: Indices


class Interpolate(NamedTuple):
    """Curves through VALUE at END and the history."""

    least_degree: int
    slots: Indices


class Limit(NamedTuple):
    """Flatten each curve that starts within its limits, just so far that it stays within them."""

    slots: Indices
    weights: tuple[float, ...]
    """The least and the greatest value of each."""


class EndValue(NamedTuple):
    """TAKEN = each curve's value at END."""

    slots: Indices


class FirstPartValue(NamedTuple):
    """RAW = the constant that gives each curve's mean, if TAKEN follows it for the TAIL."""

    slots: Indices


class Accumulate(NamedTuple):
    """Add each curve's integral over the step to INTEGRAL."""

    slots: Indices


class Source(NamedTuple):
    """A formula's or table's value at END. Stops if it is not finite."""

    source: int
    slot: int


class SourceCurve(NamedTuple):
    """The polynomial through a formula or table, at the step's Lobatto points.

    Stops if it is not finite.
    """

    source: int
    slot: int
    degree: int


class Line(NamedTuple):
    """Value and curve of the outputs of multirate members: straight lines between their steps."""

    slots: Indices


class Estimate(NamedTuple):
    """Each degree's error, SIGNAL_ERROR and the largest misses. Stops if a signal is not finite."""

    signals: int
    weighs: int
    """The errors count by WEIGHT, and ROW_ERROR is kept."""


class TrackChanges(NamedTuple):
    """Keep only the largest misses, of held values, in place of an estimate. Stops likewise."""

    signals: int


class Spread(NamedTuple):
    """SPREAD = the largest scaled change of these signals over the step."""

    slots: Indices


class Commit(NamedTuple):
    """Accept the step: add VALUE to the history, and move TIME to END."""

    signals: int
    continuous: int
    keeps_history: int
    """0 for nothing, 1 for the divided differences, 2 for AVERAGE and DEVIATION as well."""


class RestartHistory(NamedTuple):
    """Make VALUE the only point, and take back a row at this instant. Stops if it is not finite."""

    signals: int


class LogStep(NamedTuple):
    """Keep the step's time and length, thinning those kept so that they cover the whole run."""


class Power(NamedTuple):
    """Integrate a port's power over the accepted step, and its size, into INTEGRAL.

    The power is the input as it was delivered, times the output. A slot of -1 stands for one.
    """

    input: int
    is_constant: int
    output: int
    meters: Indices


class Rows(NamedTuple):
    """Write the rows that are due. Stops when the buffer is full, to be run again."""

    continuous: int
    slots: Indices


class Condition(NamedTuple):
    """Stops if the formula of these slots is true at any of CONDITION_SAMPLES times in the step.

    The kernel puts their values in LAST_CHANGE, which a plan with a history has no other use for.
    """

    source: int
    continuous: int
    slots: Indices


class Envelop(NamedTuple):
    """Widen the envelope of the first so many signals, in the span of time that holds TIME.

    The workspace has ENVELOPE_HEAD cells, the signals' last values, the sums of the sizes of their
    changes, and then each span's lows and highs. When the spans run out, they merge in pairs.
    """

    signals: int
    workspace: int
    spans: int


SPAN_LENGTH, SPAN_NUMBER, SPAN_END, ENVELOPE_HEAD = 0, 1, 2, 4
"""SPAN_END is minus infinity until the first point."""


class Watch(NamedTuple):
    """Stops if a slot, times its weight, has passed a bound. Each has WATCH_CELLS of workspace."""

    continuous: int
    workspace: int
    finds_peaks: int
    """Also sample the last step, if the signal turns within it."""
    slots: Indices
    weights: tuple[float, ...]
    """1 for an upper limit, and -1 for a lower one."""


BOUND, PEAK_BOUND, PEAK, BREACH, WATCH_CELLS = range(5)
"""The bound at the ends of steps; that on the highest sample, PEAK; when the limit was passed."""
PEAK_SAMPLES = 32


class NextGridStep(NamedTuple):
    """Put END on the next point of the fixed grid."""


class NextBatchStep(NamedTuple):
    """Put END one NEXT_STEP on. Stops instead if that comes too near BATCH_UNTIL."""


class NextControlledStep(NamedTuple):
    """Put END where the built-in control wants it. Stops at BATCH_UNTIL, or at a time event."""

    members: Indices
    """Those that announce their time events."""


class CheckBand(NamedTuple):
    """Stops if the error or SPREAD is out of its bounds, so that Python judges the step."""

    compares: int
    """Also stop if another degree did better."""


class ControlStep(NamedTuple):
    """Judge the step by the built-in control, and jump if it is rejected. Stops for a review."""

    target: int
    full_points: int
    """How many points the highest degree needs."""
    chooses_degree: int


class RestartStep(NamedTuple):
    """Size the first step after an event."""


class Converge(NamedTuple):
    """While ITERATION is ON, jump with a better guess in VALUE until a sweep confirms the guess.

    Stops, with ITERATION at FAILED, if it makes no progress.
    """

    target: int
    workspace: int
    is_first: int
    """It follows the sweep on predicted inputs."""
    guessed: Indices


class Jump(NamedTuple):
    target: int


class BeginEvent(NamedTuple):
    """Count a time event of these members, or jump if none is due that the engine can handle."""

    target: int
    members: Indices


class RepeatEvent(NamedTuple):
    """Jump for another round while a signal or a member is still changing. Stops after too many."""

    target: int
    signals: int
    max_rounds: int
    members: Indices


class TrackErrors(NamedTuple):
    """Keep the largest error of each degree in WORST."""

    compares: int
    """Stop if a lower degree did twice as well, as it does when a run turns unstable."""


class CheckEventTime(NamedTuple):
    """Stops if the member has published the time of an event in this slot."""

    member: int
    slot: int


class Fork(NamedTuple):
    """Stops if FORK is set, so that Python runs the stage that follows."""

    stage: int


class Solve(NamedTuple):
    """Solve an algebraic loop for `guessed`. Stops if there are none, or if it is hard."""

    loop: int
    workspace: int = 0
    evaluate: Indices = ()
    guessed: Indices = ()


class PassStrings(NamedTuple):
    """Always stops, so that Python passes on strings and binaries, which no slot can hold."""


Operation: TypeAlias = (
    Get
    | Set
    | SetSlopes
    | DoStep
    | Save
    | Restore
    | EnterEventMode
    | LeaveEventMode
    | UpdateStates
    | EnterStepMode
    | CorrectOutputs
    | Linear
    | Copy
    | Lookup
    | Predict
    | PredictHigher
    | InterpolateHigher
    | EstimateHigher
    | CommitHigher
    | Hold
    | Interpolate
    | Limit
    | EndValue
    | FirstPartValue
    | Accumulate
    | Source
    | SourceCurve
    | Line
    | Estimate
    | TrackChanges
    | Spread
    | Commit
    | RestartHistory
    | LogStep
    | Power
    | Rows
    | Condition
    | Envelop
    | Watch
    | NextGridStep
    | NextBatchStep
    | NextControlledStep
    | CheckBand
    | ControlStep
    | RestartStep
    | Converge
    | Jump
    | BeginEvent
    | RepeatEvent
    | TrackErrors
    | CheckEventTime
    | Fork
    | Solve
    | PassStrings
)
KINDS: tuple[type, ...] = get_args(Operation)


def member_of(op: Operation) -> int | None:
    """The member that an operation concerns, if any."""
    return getattr(op, "member", None)


NO_EVENT = -1e307
"""A published event time below this means that there was none."""


class Program(NamedTuple):
    """The operations from `first` up to, but not including, `last`."""

    first: int
    last: int


@dataclass(frozen=True)
class Loop:
    """Outputs that depend on each other. `evaluate` computes them anew from their VALUE."""

    slots: Indices
    """Those that are read before they are computed."""
    evaluate: Program
    outputs: tuple[tuple[Indices, Program], ...]
    """The slots of each output, and the part of `evaluate` that computes them."""


@dataclass(frozen=True)
class Plan:
    operations: tuple[Operation, ...]
    sources: tuple[Formula | Table, ...]
    loops: tuple[Loop, ...]
    stages: tuple[tuple[tuple[int, Program], ...], ...]
    """For each Fork, the members that follow it, each with its own operations."""
    workspace: int
    """How many cells it needs beyond the buffers."""
    envelop: Envelop | None
    watch: Watch
    """These two are among the operations, and Python reads what they keep."""
    start: Program
    """Settle every signal in Initialization Mode."""
    read: Program
    """Read every signal after initialisation."""
    settle: Program
    """Settle every signal at an event."""
    restore: Program
    attempt: Program
    """Try a step with predicted inputs."""
    saved_attempt: Program
    """The same, after saving every member's state."""
    iterate: Program
    """Try a step with inputs that end on VALUE. `estimate` has to follow."""
    estimate: Program
    commit: Program
    log: Program
    restart: Program
    """Begin the history again, and write the row at this instant anew."""
    batch: Program
    """A whole step, from choosing its end to any time event after it, which the engine can repeat.

    It may jump back to operations before its first, which iterate or reject the step.
    """
