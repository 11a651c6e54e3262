"""The monolithic solution: the whole system under one solver, far tighter than any run."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from cobond.analysis.reference.flattening import Flattening
from cobond.errors import InputError
from cobond.system import System


def _closed_members(system: System) -> list[str]:
    """The members whose derivatives are not known, from equations or through model exchange."""
    return [m.name for m in system.members if not (m.has_equations or m.fmu.model_exchange)]


def reference_kind(system: System) -> Literal["equations", "model-exchange"] | None:
    """The best kind of monolithic solution that the system allows, if any."""
    # To a monolithic solver, a parameter is constant between events, and no clock of an FMU ticks.
    if _closed_members(system) or system.gliding_parameters or system.clocked_signals:
        return None
    return "equations" if all(m.has_equations for m in system.members) else "model-exchange"


def _may_compile(system: System) -> bool:
    is_compilable = system.settings.engine == "kernel" and not system.driven_parameters
    return is_compilable and reference_kind(system) == "equations"


def preload(system: System) -> None:
    """Build and import what its solution needs, so that forked processes need not."""
    if _may_compile(system):
        from cobond.analysis.reference.compiled import Unsolved, load

        with suppress(Unsolved):
            load(Flattening(system))
            return
    from cobond_fmus.language.units import registry

    for module in ("equations", "integrator"):
        import_module(f"cobond.analysis.reference.{module}")
    registry()


def solve_reference(
    system: System, times: Sequence[float] | NDArray[np.float64]
) -> NDArray[np.float64]:
    """One row for each of the rising `times`, one column for each of `system.columns`.

    A row at an event holds the values after it.
    """
    return solve_with_events(system, times)[0]


def solve_with_events(
    system: System, times: Sequence[float] | NDArray[np.float64]
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The rows of `solve_reference`, and the times of all its events."""
    if closed := _closed_members(system):
        raise InputError(
            f"{system.name}: a monolithic solution needs equations, or model exchange, "
            f"and there is neither for {', '.join(closed)}. Use the refined reference."
        )
    times, start = np.asarray(times, float), system.settings.start_time
    if not np.isfinite(times).all() or (np.diff(times, prepend=start) < 0).any():
        raise InputError(f"{system.name}: the reference's times must rise from the start time.")
    if _may_compile(system):
        from cobond.analysis.reference.compiled import Unsolved, solve_compiled

        # What CVODE cannot solve, SciPy either solves or explains.
        with suppress(Unsolved):
            return solve_compiled(system, times)
    # SymPy and SciPy load only now: they take longer to import than most systems take to solve.
    from cobond.analysis.reference.equations import FlatSystem
    from cobond.analysis.reference.integrator import solve_rows

    if reference_kind(system) == "equations":
        flat = FlatSystem(system)
        return solve_rows(flat, system, times), np.unique(flat.event_times)
    from cobond.analysis.reference.exchange import MixedSystem

    with MixedSystem(system) as mixed:
        return solve_rows(mixed, system, times), np.unique(mixed.event_times)
