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
_MODULES = {
    "analysis.inspection.system": ("Inspection", "inspect"),
    "analysis.linear.linearisation": ("Linearisation", "linearise"),
    "analysis.sweep.sweeping": ("sweep",),
    "analysis.sweep.table": ("Sweep",),
    "analysis.verification.comparison": ("Comparison", "compare"),
    "analysis.verification.convergence": ("Study", "study"),
    "analysis.verification.regression": ("Trial", "verify"),
    "api.building": ("build",),
    "api.exporting": ("export",),
    "api.isolating": ("Replay", "isolate"),
    "api.running": ("run",),
    "api.simulation": ("Simulation",),
    "results.result": ("Result", "RunFailed"),
    "scenario.definition": ("Scenario",),
    "scenario.files": ("examples", "load"),
}


def __getattr__(name: str) -> Any:
    for module, names in _MODULES.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return list(__all__)
