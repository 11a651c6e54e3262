"""FMI co-simulation that holds a tolerance, and says how right it is."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

from cobond.errors import Error, InputError, SimulationError

if TYPE_CHECKING:
    from cobond.analysis.comparison import Comparison, compare
    from cobond.analysis.convergence import Study, study
    from cobond.analysis.inspection import Inspection, inspect
    from cobond.analysis.linear import Linearisation, linearise
    from cobond.analysis.regression import Trial, verify
    from cobond.analysis.sweep.sweeping import sweep
    from cobond.analysis.sweep.table import Sweep
    from cobond.building import build
    from cobond.exporting import export
    from cobond.isolating import Replay, isolate
    from cobond.results.result import Result, RunFailed
    from cobond.running import run
    from cobond.scenario.definition import Scenario
    from cobond.scenario.files import examples, load
    from cobond.simulation import Simulation

__version__ = "0.1.0"

__all__ = [
    "Comparison",
    "Error",
    "InputError",
    "Inspection",
    "Linearisation",
    "Replay",
    "Result",
    "RunFailed",
    "Scenario",
    "Simulation",
    "SimulationError",
    "Study",
    "Sweep",
    "Trial",
    "build",
    "compare",
    "examples",
    "export",
    "inspect",
    "isolate",
    "linearise",
    "load",
    "run",
    "study",
    "sweep",
    "verify",
]

# Imported on first use, so that each command pays only for what it needs.
_HOMES = {
    "Comparison": "analysis.comparison",
    "Inspection": "analysis.inspection",
    "Linearisation": "analysis.linear",
    "Replay": "isolating",
    "Result": "results.result",
    "RunFailed": "results.result",
    "Scenario": "scenario.definition",
    "Simulation": "simulation",
    "Study": "analysis.convergence",
    "Sweep": "analysis.sweep.table",
    "Trial": "analysis.regression",
    "build": "building",
    "compare": "analysis.comparison",
    "examples": "scenario.files",
    "export": "exporting",
    "inspect": "analysis.inspection",
    "isolate": "isolating",
    "linearise": "analysis.linear",
    "load": "scenario.files",
    "run": "running",
    "study": "analysis.convergence",
    "sweep": "analysis.sweep.sweeping",
    "verify": "analysis.regression",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return list(__all__)
