"""The interchangeable parts of the master. Implement any of these protocols to try your own.

A snapshot copies a part's attributes, unless it has `save_state()` and `restore_state(state)`.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from cobond.coupling.state import restorable

Vector: TypeAlias = NDArray[np.float64]


@dataclass(frozen=True)
class Graph:
    """The components that step together, in the scenario's order."""

    feeders: Mapping[str, tuple[str, ...]]
    """For each, those whose outputs it takes."""
    lags_behind: Mapping[str, tuple[str, ...]]
    """For each, those whose outputs pass through it late, unless they step before it."""


class Step(Protocol):
    """A communication step that is being tried."""

    @property
    def tolerance(self) -> float:
        """The share of their scales to which an iteration has to bring the coupled signals."""

    def sweep(self) -> None:
        """Step every stage with predicted inputs, and settle the signals."""

    def repeat(self, guess: Vector) -> None:
        """Roll back and sweep again, with the coupled signals ending on `guess`."""

    def coupled(self) -> Vector:
        """The coupled signals after the last sweep."""

    def predicted(self) -> Vector:
        """What the first sweep assumed that they would be. Ask before repeating."""

    def scales(self) -> Vector:
        """What their errors are measured against."""


class Scheme(Protocol):
    name: str
    iterates: bool
    """It calls `Step.repeat`. Otherwise most steps run in the kernel, without `attempt`."""

    def stages(self, graph: Graph) -> Sequence[Sequence[str]]:
        """Who steps when. A stage's inputs follow the new outputs of the earlier stages."""

    def attempt(self, step: Step) -> bool:
        """Try the step. False means that it did not converge."""


class Predictor(Protocol):
    def choose(self, errors: Sequence[float]) -> int:
        """The next step's degree, from the error that each degree would have made in the last.

        There are fewer than four errors while the history is short.
        """


class Acceleration(Protocol):
    def begin(self, scales: Vector) -> None:
        """A new step's iteration starts."""

    def improve(self, guess: Vector, result: Vector) -> Vector:
        """The next guess, given what the last one led to."""


class Attempt(NamedTuple):
    time: float
    step: float
    error: float
    """An estimate, as a share of the signals' ranges."""
    order: float
    """The power of the step with which the error grows."""


class Band(NamedTuple):
    """Errors, of the order just judged, that need no judging."""

    least: float
    most: float
    until: float
    """The time up to which that holds."""


class Verdict(NamedTuple):
    accepted: bool
    next_step: float
    band: Band | None = None
    """While their errors lie in it, steps of that length are accepted unasked, in the kernel."""


class BondPower(NamedTuple):
    transmitted: float
    """In W, by both sides' outputs."""
    residual: float
    """In W: what the sides took in together, by the inputs that they assumed."""


class Run(Protocol):
    """A read-only view of the run."""

    @property
    def start_time(self) -> float: ...

    @property
    def stop_time(self) -> float: ...

    @property
    def time(self) -> float:
        """The last accepted point."""

    def __getitem__(self, name: str) -> float:
        """The newest value of a state, an output or a recorded signal."""

    def bond_powers(self) -> list[BondPower]:
        """At the end of the step just tried."""


class StepControl(Protocol):
    def begin(self, run: Run) -> float | None:
        """Return a first step, or None to let the master find one at the start and after events."""

    def judge(self, attempt: Attempt) -> Verdict:
        """Where an FMU cannot roll back, the step stands whatever the verdict."""


class Observer(Protocol):
    def observe(self, run: Run) -> None:
        """Called at the start, and after each accepted step."""


@dataclass(frozen=True)
class Parts:
    """Those left out come from the scenario's settings."""

    scheme: Scheme | None = None
    control: StepControl | None = None
    predictor: Predictor | None = None
    acceleration: Acceleration | None = None
    observers: Sequence[Observer] = ()

    def resetter(self) -> Callable[[], None]:
        """A function that returns them, but for the observers, to their present state."""
        inner = getattr(self.scheme, "acceleration", None)
        own = restorable([self.scheme, inner, self.predictor, self.acceleration], self.observers)
        states = [part.save_state() for part in own]

        def reset() -> None:
            for part, state in zip(own, states, strict=True):
                part.restore_state(state)

        return reset
