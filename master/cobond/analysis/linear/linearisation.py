"""A whole system made linear about a point."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, Unpack

import numpy as np
from numpy.typing import NDArray

from cobond.analysis.linear.modes import Matrix, Mode, modes_of_flow, modes_of_map
from cobond.errors import InputError, SimulationError
from cobond.scenario.build import Options, Source, build_system


@dataclass(frozen=True, eq=False)
class Linearisation:
    """`dx/dt = A x + B u` and `y = C x + D u`, in deviations from `point`."""

    A: Matrix
    B: Matrix
    C: Matrix
    D: Matrix
    states: tuple[str, ...]
    inputs: tuple[str, ...]
    """Those that no connection feeds."""
    outputs: tuple[str, ...]
    """The recorded signals."""
    point: Mapping[str, float]
    eigenvalues: NDArray[np.complex128]
    """Those of A; or, if a sampled part closes a loop, those of the closed loop."""
    modes: tuple[Mode, ...]
    """The slowest first."""
    warnings: tuple[str, ...] = ()

    def as_dict(self) -> dict[str, Any]:
        """Ready for JSON: a complex number is a pair, and an infinite time constant is None."""
        modes = [
            {
                "eigenvalue": [mode.eigenvalue.real, mode.eigenvalue.imag],
                "angular_frequency": mode.angular_frequency,
                "frequency": mode.frequency,
                "damping": mode.damping,
                "time_constant": mode.time_constant if mode.eigenvalue.real else None,
                "shape": {name: [z.real, z.imag] for name, z in mode.shape.items()},
            }
            for mode in self.modes
        ]
        return {
            **{name: list(getattr(self, name)) for name in ("states", "inputs", "outputs")},
            **{name: getattr(self, name).tolist() for name in "ABCD"},
            "point": dict(self.point),
            "eigenvalues": [[z.real, z.imag] for z in self.eigenvalues.tolist()],
            "modes": modes,
            "warnings": list(self.warnings),
        }


def linearise(
    scenario: Source, *, at: Literal["start", "steady"] = "start", **options: Unpack[Options]
) -> Linearisation:
    """About the start values, or the steady state under the inputs of the stop time."""
    if at not in ("start", "steady"):
        raise InputError(f"cannot linearise at {at!r}. Choose start or steady.")
    system = build_system(scenario, **options)
    if lacking := [member.name for member in system.members if not member.has_equations]:
        raise InputError(
            f"{system.name}: linearising needs equations, and there are none for "
            f"{', '.join(lacking)}. Give each a model in place of its FMU or step code."
        )
    from cobond.analysis.linear.sampled import SampledLoops
    from cobond.analysis.linear.steady import steady_state
    from cobond.analysis.reference.equations import FlatSystem
    from cobond.analysis.reference.rows import failures_as_errors

    flat, settings = FlatSystem(system), system.settings
    with failures_as_errors(system.name):
        if at == "start":
            time, y = settings.start_time, flat.start(settings.start_time)
        else:
            time, y = settings.stop_time, steady_state(flat, settings)
        rates = flat.differentiate("rates", time, y)[:, :-1]
        calculated = flat.differentiate("outputs", time, y)[:, :-1]
    model, count = flat.model, len(y)
    states = tuple(variable.name for variable in model.states)
    outputs = tuple(column.name for column in system.columns)
    # The slopes of `flat.values`: inputs, states, constants, what is calculated, and the time.
    unit = np.eye(rates.shape[1])
    constants = np.zeros((flat.first_switch + 1, len(unit)))
    slopes = np.vstack([unit[count:], unit[:count], constants[1:], calculated, constants[:1]])
    recorded = slopes[flat.columns]
    for name, row in zip(
        (*(f"der({x})" for x in states), *outputs), (*rates, *recorded), strict=True
    ):
        if not np.isfinite(row).all():
            raise SimulationError(
                f"{system.name}: {name} has no finite slope at this point, as a square root has "
                "none at zero. Start the states elsewhere."
            )
    warnings = []
    with failures_as_errors(system.name):
        if loops := SampledLoops(flat, time, y):
            period, transition = loops.transition()
            eigenvalues, modes = modes_of_map(
                transition, period, [loops.names[n] for n in loops.moving]
            )
            warnings.append(
                f"The modes are those of the sampled loops, closed, and seen every {period:g} s: "
                f"a frequency above {0.5 / period:g} Hz shows as a lower one. "
                "A, B, C and D hold between the ticks, where those loops are open."
            )
        else:
            eigenvalues, modes = modes_of_flow(rates[:, :count], states)
    return Linearisation(
        A=rates[:, :count],
        B=rates[:, count:],
        C=recorded[:, :count],
        D=recorded[:, count:],
        states=states,
        inputs=tuple(variable.name for variable in model.inputs),
        outputs=outputs,
        point=dict(zip(states, y.tolist(), strict=True)),
        eigenvalues=eigenvalues,
        modes=modes,
        warnings=tuple(warnings),
    )
