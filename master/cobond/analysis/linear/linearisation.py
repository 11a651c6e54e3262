"""A whole system made linear about a point, and its modes."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias, Unpack

import numpy as np
from numpy.typing import NDArray

from cobond.errors import InputError, SimulationError
from cobond.scenario.build import Options, Source, build_system

Matrix: TypeAlias = NDArray[np.float64]

_VANISHED = 1e-6
"""An eigenvalue of a transition matrix below this cannot be told from zero, for rounding."""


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


Spectrum: TypeAlias = tuple[NDArray[np.complex128], tuple[Mode, ...]]
"""The eigenvalues and the modes, the slowest first."""


def _modes_of_flow(A: Matrix, names: Sequence[str]) -> Spectrum:
    """The modes of `dx/dt = A x`."""
    values, vectors = np.linalg.eig(A)
    return _spectrum(values.astype(complex), vectors, abs(values).max(initial=0.0), names)


def _modes_of_map(transition: Matrix, period: float, names: Sequence[str]) -> Spectrum:
    """The modes of `x(t + period) = transition x(t)`, except those that vanish within a period."""
    factors, vectors = np.linalg.eig(transition)
    kept = abs(factors) > _VANISHED
    # Adding 0j turns an imaginary -0.0 into 0.0, so that a negative factor gets +pi.
    return _spectrum(np.log(factors[kept] + 0j) / period, vectors[:, kept], 1 / period, names)


def _spectrum(
    values: NDArray[np.complex128], vectors: NDArray[Any], scale: float, names: Sequence[str]
) -> Spectrum:
    # Zero what is only rounding error, or a lossless mode would seem to grow or to decay.
    noise = 8 * len(names) * np.finfo(float).eps * scale
    values.real[abs(values.real) <= noise] = 0.0
    values.imag[abs(values.imag) <= noise] = 0.0
    order = np.lexsort((-values.imag, abs(values)))
    modes = []
    for n in order[values[order].imag >= 0]:
        shape = vectors[:, n] / vectors[abs(vectors[:, n]).argmax(), n]
        modes.append(Mode(complex(values[n]), dict(zip(names, map(complex, shape), strict=True))))
    return values[order], tuple(modes)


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
    from cobond.analysis.reference.integrator import failures_as_errors

    flat, settings = FlatSystem(system), system.settings
    flat.refuse_delays("a linear model")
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
            eigenvalues, modes = _modes_of_map(
                transition, period, [loops.names[n] for n in loops.moving]
            )
            warnings.append(
                f"The modes are those of the sampled loops, closed, and seen every {period:g} s: "
                f"a frequency above {0.5 / period:g} Hz shows as a lower one. "
                "A, B, C and D hold between the ticks, where those loops are open."
            )
        else:
            eigenvalues, modes = _modes_of_flow(rates[:, :count], states)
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
