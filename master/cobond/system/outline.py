"""A system as its scenario wrote it: before components were merged, and values converted."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from cobond.importer.description import Unit


class Part(NamedTuple):
    """One component of the scenario."""

    model: str
    source: str
    """Its class, as a recipe names it. Empty for a finished FMU."""
    ports: tuple[str, ...]
    same_units: tuple[tuple[str, ...], ...]
    """Its variables without a unit that its equations add or compare."""
    group: str
    """The scenario's group that holds it, if any."""


Terminal = tuple[str, str]
"""A component, and one of its ports or variables."""


class Wire(NamedTuple):
    """One term of a signal connection."""

    source: Terminal
    target: Terminal
    gain: float
    offset: float


@dataclass(frozen=True)
class Outline:
    """Only the report reads it."""

    parts: Mapping[str, Part] = field(default_factory=dict)
    bonds: tuple[tuple[str, tuple[Terminal, ...]], ...] = ()
    """Each one's domain and ports."""
    circuit: tuple[tuple[Terminal, tuple[str, str]], ...] = ()
    """Each electrical port, with its plus and its minus node."""
    wires: tuple[Wire, ...] = ()
    values: Mapping[str, Any] = field(default_factory=dict)
    """Parameters, start values and constant inputs as written, by `component.variable`."""
    quantities: tuple[tuple[str, Any], ...] = ()
    """What else was written for a variable: in checks, in `[[at]]`, and for formulas and tables."""
    inferred_units: Mapping[str, Unit] = field(default_factory=dict)
    """Those that variables without one take from their connections."""
    stop_time: Any = None
