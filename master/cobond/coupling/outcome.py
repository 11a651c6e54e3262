"""What a run reports beside its rows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from cobond.system import Limit, Signal
from cobond.system.saved import SavedState


@dataclass(frozen=True, eq=False)
class Envelope:
    """The least and the greatest value at the steps' ends, in each of a few hundred spans."""

    places: dict[Signal, int]
    """Each signal's column in `low` and `high`, which have a row for each span."""
    edges: NDArray[np.float64]
    """The times that bound the spans."""
    low: NDArray[np.float64]
    high: NDArray[np.float64]
    """Where no step ended, `low` is infinite and `high` is minus that."""
    travel: NDArray[np.float64]
    """The sum of the sizes of each signal's changes from step to step."""


@dataclass
class Outcome:
    status: Literal["done", "failed", "interrupted"] = "done"
    message: str = ""
    """Why the run failed, or why it ended before the stop time."""
    time: float = 0.0
    """How far it came."""
    steps: int = 0
    rejected_steps: int = 0
    do_steps: int = 0
    seconds: float = 0.0
    """Stepping alone."""
    engine: str = ""
    scheme: str = ""
    scheme_reason: str = ""
    threads: int = 1
    warnings: list[str] = field(default_factory=list)
    events: int = 0
    event_times: list[float] = field(default_factory=list)
    """The first thousand."""
    step_sizes: Sequence[float] = ()
    """The time and then the length of each step, thinned to a few thousand."""
    member_seconds: dict[str, float] = field(default_factory=dict)
    """Time inside each member's steps, estimated from a sample of them."""
    extremes: dict[str, tuple[float, float]] = field(default_factory=dict)
    """Each column's least and greatest value over all steps."""
    envelope: Envelope | None = None
    """Of the columns and the driven inputs. None if the rows hold every step, or are only two."""
    breaches: dict[Limit, float] = field(default_factory=dict)
    """When each limit was first passed, if it was."""
    replaced_drives: frozenset[Signal] = frozenset()
    """The inputs that were set during the run, and so left their formulas or tables."""
    texts: dict[str, list[tuple[float, str]]] = field(default_factory=dict)
    """For each recorded string or binary, its first value and each change, with the time."""
    ticks: dict[str, tuple[Sequence[float], Sequence[float] | Sequence[str]]] = field(
        default_factory=dict
    )
    """For each recorded clock and clocked variable, the times of its ticks and its values then."""
    meters: dict[str, dict[str, tuple[float, float]]] = field(default_factory=dict)
    """For each member, each meter variable's first and last value."""
    port_integrals: dict[tuple[str, str], tuple[float, float]] = field(default_factory=dict)
    """For each bonded (member, port) without meters, the integrals of the product of its variables
    (of the flow alone if thermal) and of its size, in those variables' own units and signs."""
    failed_member: str = ""
    failed_call: str = ""
    """The member and the FMI function that the run failed in, where they are known."""
    doubts: list[str] = field(default_factory=list)
    """Warnings that the tolerance may not hold, which an estimate of the error makes needless."""
    uncovered: list[str] = field(default_factory=list)
    """The sources of error that another pass would not tighten, and so cannot measure."""
    ranges: tuple[float, ...] = ()
    """Of every signal that the master follows."""
    typical_step: float = 0.0
    """The mean of the step over time, rather than over the steps. 0 if no error depends on it."""
    longest_lag: float = 0.0
    """The longest step that had to stand with a jump somewhere inside it."""
    step: float | None = None
    """The fixed step, if the settings or the FMUs imposed one."""
    is_uncoupled: bool = False
    """It was a lone FMU with nothing to feed it, and so stepped from row to row."""
    is_step_constant: bool = False
    is_at_min_step: bool = False
    """A step that missed the tolerance had to stand, because of `master.min_step`."""
    order: int = 1
    """The power of the step with which the error grows."""
    is_too_costly: bool = False
    """It failed only because it used up the attempts that the pass was allowed."""
    found_slow: tuple[tuple[str, ...], float] | None = None
    """It stopped only to begin again, with these members at this step."""
    not_slow: tuple[str, ...] = ()
    """It stopped only because these members are not as slow as they were taken to be."""
    overruns: int = 0
    worst_overrun: float = 0.0
    """In real time: how many steps ended late, and the most seconds by which one did."""
    rounding: dict[str, float] = field(default_factory=dict)
    """The noise of each signal that was found to be mere rounding."""
    state: SavedState | None = field(default=None, repr=False)
    """At the end, if the system asked for it."""
