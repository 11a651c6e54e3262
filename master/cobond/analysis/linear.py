"""A scenario's linearisation, for the Python API."""

from __future__ import annotations

from typing import Literal, Unpack

from cobond.analysis import modes
from cobond.errors import InputError
from cobond.scenario.build import Options, Source, build_system


def linearise(
    scenario: Source, *, at: Literal["start", "steady"] = "start", **options: Unpack[Options]
) -> modes.Linearisation:
    """A, B, C, D and the modes of a whole system, at its start or at its steady state."""
    if at not in ("start", "steady"):
        raise InputError(f"cannot linearise at {at!r}. Choose start or steady.")
    return modes.linearise(build_system(scenario, **options), at=at)
