"""The state of a system at one instant, as data that another process can go on from."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class SavedMember:
    sha256: str
    interface: str
    serialised: bytes = field(repr=False)
    """What the FMU itself made of its state."""
    time: float
    """How far it has stepped. A member with its own step may be behind the others."""
    next_event: float | None
    event_mode: bool
    tolerance: float | None
    """What its solver was given."""
    values: Mapping[str, Any]
    """Those that the scenario gave it, as JSON holds them."""
    changed: list[str]
    """The inputs and parameters that have been set during the run."""
    clocks: Any = None
    """If it has any: when they tick next, and the values that are held for it."""


@dataclass(frozen=True)
class Internals:
    """The master's own memory. Only the same version, with the same settings, can use it."""

    course: str
    """A hash of all that decides the next step: the FMUs' values, the connections, the settings."""
    layout: str
    """A hash of where the master keeps each number."""
    solvers: Mapping[str, Any]
    """For each model-exchange member, its solver's state."""
    parts: Any


@dataclass(frozen=True)
class SavedState:
    time: float
    members: Mapping[str, SavedMember]
    signals: Mapping[str, Mapping[str, float]]
    """By name: the value, and any line that the signal follows."""
    inputs: Mapping[str, Mapping[str, float]]
    """By name: what is held or summed up for it between steps."""
    internals: Internals | None = field(default=None, repr=False)
    error_estimate: float | None = None
    """Of the run that led up to it."""

    @property
    def lags(self) -> bool:
        """A member with its own step was saved between two of its steps."""
        return any(
            not math.isclose(m.time, self.time, rel_tol=1e-14) for m in self.members.values()
        )


@dataclass(frozen=True)
class Resumption:
    """A saved state that has been found to fit a system."""

    state: SavedState
    file: str
    sha256: str
    changes: Mapping[str, Mapping[str, Any]]
    """For each member, the parameters and inputs that take another value from now on."""
