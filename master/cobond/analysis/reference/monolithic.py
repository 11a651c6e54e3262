"""The monolithic solution: the whole system under one solver, far tighter than any run."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from cobond.errors import InputError
from cobond.system import Member, System


def has_equations(member: Member) -> bool:
    return member.recipe is not None and not member.is_step_code


def reference_kind(system: System) -> Literal["equations", "model-exchange"] | None:
    """The best kind of monolithic solution that the system allows, if any."""
    black_boxes = [member for member in system.members if not has_equations(member)]
    if not black_boxes:
        return "equations"
    return "model-exchange" if all(map(_offers_derivatives, black_boxes)) else None


def _offers_derivatives(member: Member) -> bool:
    return member.fmu.model_exchange is not None


def solve_reference(
    system: System, times: Sequence[float] | NDArray[np.float64]
) -> NDArray[np.float64]:
    """One row for each of the rising `times`, one column for each of `system.columns`.

    A row at an event holds the values after it.
    """
    kind = reference_kind(system)
    if kind is None:
        closed = [
            m.name for m in system.members if not (has_equations(m) or _offers_derivatives(m))
        ]
        raise InputError(
            f"{system.name}: a monolithic solution needs equations, or model exchange, "
            f"and there is neither for {', '.join(closed)}. Use the refined reference."
        )
    times = np.asarray(times, float)
    if (
        not np.isfinite(times).all()
        or (np.diff(times, prepend=system.settings.start_time) < 0).any()
    ):
        raise InputError(f"{system.name}: the reference's times must rise from the start time.")
    # SymPy and SciPy load only now: asking for the kind must stay cheap.
    from cobond.analysis.reference.equations import FlatSystem
    from cobond.analysis.reference.rows import solve_rows

    if kind == "equations":
        return solve_rows(FlatSystem(system), system, times)
    from cobond.analysis.reference.exchange import MixedSystem

    with MixedSystem(system) as mixed:
        return solve_rows(mixed, system, times)
