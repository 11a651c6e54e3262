"""A whole system made linear about a point, and its modes."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from cobond.analysis.reference import has_equations
from cobond.errors import InputError, SimulationError
from cobond.scenario.system import System

Matrix: TypeAlias = NDArray[np.float64]


@dataclass(frozen=True)
class Mode:
    """A motion proportional to `shape * exp(eigenvalue * t)`; of a conjugate pair, the upper."""

    eigenvalue: complex
    shape: Mapping[str, complex]
    """By state, scaled so that the largest entry is 1."""

    @property
    def angular_frequency(self) -> float:
        """Of the oscillation, in rad/s."""
        return self.eigenvalue.imag

    @property
    def frequency(self) -> float:
        """In Hz."""
        return self.angular_frequency / math.tau

    @property
    def damping(self) -> float:
        """The damping ratio: 1 for a pure decay, 0 for no decay, negative for growth."""
        return -self.eigenvalue.real / abs(self.eigenvalue) if self.eigenvalue.real else 0.0

    @property
    def time_constant(self) -> float:
        """In s: infinite for no decay, negative for growth."""
        return -1 / self.eigenvalue.real if self.eigenvalue.real else math.inf


@dataclass(frozen=True, eq=False)
class Linearisation:
    """`dx/dt = A x + B u` and `y = C x + D u`, in departures from `point`."""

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


def linearise(system: System, at: Literal["start", "steady"] = "start") -> Linearisation:
    """About the start values, or the steady state under the inputs of the stop time."""
    if at not in ("start", "steady"):
        raise InputError(f"A system cannot be linearised at {at!r}. Choose start or steady.")
    if closed := [member.name for member in system.members if not has_equations(member)]:
        raise InputError(
            f"{system.name}: linearising needs equations, and there are none for "
            f"{', '.join(closed)}. Give each a model in place of its FMU or step code."
        )
    from cobond.analysis.modes_steady import steady_state
    from cobond.analysis.reference_equations import FlatSystem
    from cobond.analysis.reference_rows import failures_as_errors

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
    warnings = ["Sampled parts hold their outputs here, so the loops through them are open."]
    eigenvalues, modes = _modes(rates[:, :count], states)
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
        warnings=tuple(warnings if model.clocks else ()),
    )


def _modes(A: Matrix, states: tuple[str, ...]) -> tuple[NDArray[np.complex128], tuple[Mode, ...]]:
    values, vectors = np.linalg.eig(A)
    values = values.astype(complex)
    # Or a lossless mode would seem to grow or to decay, by the luck of rounding.
    noise = 8 * len(A) * np.finfo(float).eps * abs(values).max(initial=0.0)
    values.real[abs(values.real) <= noise] = 0.0
    values.imag[abs(values.imag) <= noise] = 0.0
    order = np.lexsort((-values.imag, abs(values)))
    modes = []
    for n in order[values[order].imag >= 0]:
        shape = vectors[:, n] / vectors[abs(vectors[:, n]).argmax(), n]
        modes.append(Mode(complex(values[n]), dict(zip(states, map(complex, shape), strict=True))))
    return values[order], tuple(modes)
