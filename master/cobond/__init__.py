"""FMI co-simulation that holds a tolerance, and says how right it is."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

from cobond.errors import Error, InputError, SimulationError
from cobond.version import __version__ as __version__

if TYPE_CHECKING:
    from cobond.analysis.inspection.system import Inspection, inspect
    from cobond.analysis.linear.linearisation import Linearisation, linearise
    from cobond.analysis.sweep.sweeping import sweep
    from cobond.analysis.sweep.table import Sweep
    from cobond.analysis.verification.comparison import Comparison, compare
    from cobond.analysis.verification.convergence import Study, study
    from cobond.analysis.verification.regression import Trial, verify
    from cobond.api.building import build
    from cobond.api.exporting import export
    from cobond.api.isolating import Replay, isolate
    from cobond.api.running import run
    from cobond.api.simulation import Simulation
    from cobond.results.result import Result, RunFailed
    from cobond.scenario.definition import Scenario
    from cobond.scenario.files import examples, load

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
    "Comparison": "analysis.verification.comparison",
    "Inspection": "analysis.inspection.system",
    "Linearisation": "analysis.linear.linearisation",
    "Replay": "api.isolating",
    "Result": "results.result",
    "RunFailed": "results.result",
    "Scenario": "scenario.definition",
    "Simulation": "api.simulation",
    "Study": "analysis.verification.convergence",
    "Sweep": "analysis.sweep.table",
    "Trial": "analysis.verification.regression",
    "build": "api.building",
    "compare": "analysis.verification.comparison",
    "examples": "scenario.files",
    "export": "api.exporting",
    "inspect": "analysis.inspection.system",
    "isolate": "api.isolating",
    "linearise": "analysis.linear.linearisation",
    "load": "scenario.files",
    "run": "api.running",
    "study": "analysis.verification.convergence",
    "sweep": "analysis.sweep.sweeping",
    "verify": "analysis.verification.regression",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return list(__all__)
