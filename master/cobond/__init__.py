"""FMI co-simulation that holds a tolerance, and says how right it is."""

from __future__ import annotations

from importlib import import_module
from itertools import chain
from typing import TYPE_CHECKING, Any

from cobond.errors import Error as Error
from cobond.errors import InputError as InputError
from cobond.errors import SimulationError as SimulationError
from cobond.version import __version__ as __version__

if TYPE_CHECKING:  # `as` tells type checkers that a name is exported.
    # isort: off
    from cobond.analysis.fitting.fitting import fit as fit
    from cobond.analysis.fitting.result import Fit as Fit
    from cobond.analysis.inspection.system import Inspection as Inspection, inspect as inspect
    from cobond.analysis.linear.linearisation import (
        Linearisation as Linearisation,
        linearise as linearise,
    )
    from cobond.analysis.linear.trimming import Trim as Trim, trim as trim
    from cobond.analysis.sweep.sweeping import sweep as sweep
    from cobond.analysis.sweep.table import Sweep as Sweep
    from cobond.analysis.verification.comparison import Comparison as Comparison, compare as compare
    from cobond.analysis.verification.convergence import Study as Study, study as study
    from cobond.analysis.verification.regression import Trial as Trial, verify as verify
    from cobond.api.exporting import build as build, export as export
    from cobond.api.isolating import Replay as Replay, isolate as isolate
    from cobond.api.running import run as run
    from cobond.api.simulation import Simulation as Simulation
    from cobond.results.result import Result as Result, RunFailed as RunFailed
    from cobond.scenario.definition import Scenario as Scenario
    from cobond.scenario.files import examples as examples, load as load

# Imported on first use, so that each command pays only for what it needs.
_MODULES = {
    "analysis.fitting.fitting": ("fit",),
    "analysis.fitting.result": ("Fit",),
    "analysis.inspection.system": ("Inspection", "inspect"),
    "analysis.linear.linearisation": ("Linearisation", "linearise"),
    "analysis.linear.trimming": ("Trim", "trim"),
    "analysis.sweep.sweeping": ("sweep",),
    "analysis.sweep.table": ("Sweep",),
    "analysis.verification.comparison": ("Comparison", "compare"),
    "analysis.verification.convergence": ("Study", "study"),
    "analysis.verification.regression": ("Trial", "verify"),
    "api.exporting": ("build", "export"),
    "api.isolating": ("Replay", "isolate"),
    "api.running": ("run",),
    "api.simulation": ("Simulation",),
    "results.result": ("Result", "RunFailed"),
    "scenario.definition": ("Scenario",),
    "scenario.files": ("examples", "load"),
}
if not TYPE_CHECKING:  # A type checker cannot evaluate this, and would then export nothing.
    __all__ = sorted(chain(["Error", "InputError", "SimulationError"], *_MODULES.values()))


def __getattr__(name: str) -> Any:
    for module, names in _MODULES.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return list(globals()["__all__"])
