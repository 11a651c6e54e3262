"""FMI co-simulation that holds a tolerance, and says how right it is."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

from cobond.errors import Error, InputError, SimulationError

if TYPE_CHECKING:
    from cobond.scenario.definition import Scenario
    from cobond.scenario.files import examples, load

__all__ = ["Error", "InputError", "Scenario", "SimulationError", "examples", "load"]

# Imported on first use, so that each command pays only for what it needs.
_HOMES = {
    "Scenario": "scenario.definition",
    "examples": "scenario.files",
    "load": "scenario.files",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return list(__all__)
