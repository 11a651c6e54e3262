"""From what a user writes to one checked, immutable System."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from cobond.scenario.build import build_system
    from cobond.scenario.definition import Scenario
    from cobond.scenario.files import examples, load

__all__ = ["Scenario", "build_system", "examples", "load"]

# Lazy, because the master imports `scenario.system` and needs none of the readers.
_HOMES = {"Scenario": "definition", "build_system": "build", "examples": "files", "load": "files"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
