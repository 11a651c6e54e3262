"""Start values that meet a model's constraints. The build and the importer both solve for them.

Where equations tie states to each other, an FMU integrates only some of them and calculates the
others. It is always consistent, but the values that a user gives have to be turned into values of
the variables that can be set.
"""

from __future__ import annotations

import json
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, Any, TypeAlias

from cobond_fmus.errors import ModelError

if TYPE_CHECKING:
    from numpy.typing import NDArray

    Matrix: TypeAlias = NDArray[Any]

Evaluate: TypeAlias = Callable[[str, Sequence[float]], float]
"""The value of a scenario's formula, for these values of x0, x1 and so on."""

_AGREEMENT = 1e-6
"""Given values agree if a constraint's residual is this small beside its terms."""
_ROUNDING = 1e-13
_RANK = 1e-11
"""Singular values below this share of the largest count as zero."""
_MAX_ITERATIONS = 100


@dataclass(frozen=True)
class Unknown:
    name: str
    value: float
    """Its default."""
    is_state: bool
    """Declared as one. The others only follow, so they may move freely."""
    is_given: bool = False
    guess: str = ""
    """The parameter that tells Newton's method where to look for it."""
    formula: str = ""
    """Its start value, if that is computed. x0, x1 and so on are the parameters in `operands`."""
    operands: tuple[str, ...] = ()


@dataclass(frozen=True)
class Constraint:
    text: str
    formula: str
    """The residual, in which x0, x1 and so on are `variables`."""
    variables: tuple[str, ...]
    slopes: tuple[str, ...]
    """Its partial derivatives by the first `variables`, which are the unknowns of its level."""


@dataclass(frozen=True)
class Coordinates:
    """States of the FMU that are weighted sums of the `candidates`."""

    states: tuple[str, ...]
    candidates: tuple[str, ...]
    weights: tuple[str, ...] = ()
    """The discretes that hold the weights, a row a state. Without any, the one weight is 1."""


@dataclass(frozen=True)
class Level:
    """Constraints on positions, say, or those on velocities, which come after them."""

    unknowns: tuple[Unknown, ...]
    constraints: tuple[Constraint, ...]
    coordinates: tuple[Coordinates, ...] = ()

    def renamed(self, new: Callable[[str], str]) -> Level:
        def each(names: Sequence[str]) -> tuple[str, ...]:
            return tuple(name if name == "time" else new(name) for name in names)

        return Level(
            tuple(
                replace(
                    u, name=new(u.name), guess=u.guess and new(u.guess), operands=each(u.operands)
                )
                for u in self.unknowns
            ),
            tuple(
                Constraint(c.text, c.formula, each(c.variables), c.slopes) for c in self.constraints
            ),
            tuple(
                Coordinates(each(c.states), each(c.candidates), each(c.weights))
                for c in self.coordinates
            ),
        )

    def as_json(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def from_json(cls, text: str) -> Level:
        """Raises ValueError, KeyError or TypeError for what `as_json` did not write."""
        data = json.loads(text)

        def each(kind: Any, key: str) -> tuple[Any, ...]:
            return tuple(
                kind(**{k: tuple(v) if isinstance(v, list) else v for k, v in dict(entry).items()})
                for entry in data[key]
            )

        return cls(
            each(Unknown, "unknowns"),
            each(Constraint, "constraints"),
            each(Coordinates, "coordinates"),
        )


def consistent_starts(
    levels: Sequence[Level],
    defaults: Mapping[str, float],
    given: Mapping[str, float],
    evaluate: Evaluate,
) -> dict[str, float]:
    """Values for all unknowns, and for the guesses, weights and states that stand for them.

    `given` values stay. Other states move from their declared values as little as they can.
    `defaults` has the time, and the other variables that the constraints read.
    """
    values, found = {**defaults, **given}, {}
    for level in levels:
        for unknown in level.unknowns:
            operands = [values[name] for name in unknown.operands]
            declared = evaluate(unknown.formula, operands) if unknown.formula else unknown.value
            values[unknown.name] = given.get(unknown.name, declared)
        fixed = {u.name for u in level.unknowns if u.is_given or u.name in given}
        jacobian = _project(level, values, fixed, evaluate)
        for unknown in level.unknowns:
            found.update(dict.fromkeys({unknown.name, unknown.guess} - {""}, values[unknown.name]))
        for coordinates in level.coordinates:
            found |= _along_the_tangent(coordinates, level, jacobian, values)
    return found


def _linearised(
    level: Level, values: Mapping[str, float], evaluate: Evaluate
) -> tuple[Matrix, Matrix, Matrix]:
    """The residuals, the sizes of their terms, and their Jacobian, each row scaled to length 1."""
    import numpy as np

    column = {unknown.name: n for n, unknown in enumerate(level.unknowns)}
    jacobian = np.zeros((len(level.constraints), len(column)))
    residuals = np.zeros(len(jacobian))
    for row, constraint in enumerate(level.constraints):
        operands = [values[name] for name in constraint.variables]
        residuals[row] = evaluate(constraint.formula, operands)
        for name, slope in zip(constraint.variables, constraint.slopes, strict=False):
            jacobian[row, column[name]] = evaluate(slope, operands)
    point = np.array([values[name] for name in column])
    with np.errstate(all="ignore"):
        sizes = abs(jacobian) @ abs(point) + abs(residuals - jacobian @ point)
        lengths = np.linalg.norm(jacobian, axis=1)
        lengths[lengths == 0] = 1.0
        return residuals / lengths, sizes / lengths, jacobian / lengths[:, None]


def _project(level: Level, values: dict[str, float], fixed: set[str], evaluate: Evaluate) -> Matrix:
    """Move the values onto the constraints by Gauss-Newton steps, and return the Jacobian there."""
    import numpy as np

    names = [unknown.name for unknown in level.unknowns]
    movable = [n for n, u in enumerate(level.unknowns) if u.is_state and u.name not in fixed]
    others = [n for n, unknown in enumerate(level.unknowns) if not unknown.is_state]
    first = np.array([values[name] for name in names])
    point, largest = first, 0.0
    residuals, sizes, jacobian = _linearised(level, values, evaluate)
    # The states wait until the other unknowns have done what they can.
    states = [] if others else movable
    for iteration in range(2 * _MAX_ITERATIONS):
        if not math.isfinite(residuals.sum() + jacobian.sum()):
            break
        largest = max(largest, abs(residuals).max())
        # What the other unknowns can make up for is taken out first, so that states move least.
        inverse = np.linalg.pinv(jacobian[:, others], _RANK)
        rest = np.eye(len(residuals)) - jacobian[:, others] @ inverse
        left, singular, right = np.linalg.svd(rest @ jacobian[:, states], full_matrices=False)
        kept = singular > _RANK
        step = np.zeros(len(names))
        step[states] = -right[kept].T @ (left[:, kept].T @ rest @ residuals / singular[kept])
        step[others] = -inverse @ (residuals + jacobian @ step)
        has_converged = (abs(step) <= _ROUNDING * (abs(point) + largest)).all()
        if has_converged and states is movable:
            break
        if has_converged or iteration == _MAX_ITERATIONS:
            states = movable
            continue
        before, start = np.linalg.norm(residuals), point
        for length in 0.5 ** np.arange(10):
            point = start + length * step
            values.update(zip(names, point.tolist(), strict=True))
            residuals, sizes, jacobian = _linearised(level, values, evaluate)
            if np.linalg.norm(residuals) < before:
                break
    unmet = ~(abs(residuals) <= _AGREEMENT * sizes + 10 * _ROUNDING * largest)
    if unmet.any():
        values.update(zip(names, first.tolist(), strict=True))
        broken = [c for c, is_unmet in zip(level.constraints, unmet, strict=True) if is_unmet]
        raise _contradiction(level, broken, values, fixed)
    left, singular, _ = np.linalg.svd(jacobian)
    # Each column is a sum of constraints that no unknown changes.
    if (sums := left[:, (singular > _RANK).sum() :]).size:
        shares = zip(level.constraints, abs(sums).max(axis=1), strict=True)
        rules = dict.fromkeys(constraint.text for constraint, share in shares if share > _AGREEMENT)
        raise ModelError(
            f"at these parameters and start values, {', '.join(list(rules)[:6])} repeat each "
            "other, so the forces or flows that hold them are not determined. Remove one of them, "
            "or put a compliance (a spring, a resistance) in its path."
        )
    # Rounding must not turn a start of zero into one of 1e-17.
    for clean in (np.zeros_like(point), first):
        point = np.where(abs(point - clean) <= _ROUNDING * largest, clean, point)
    values.update(zip(names, point.tolist(), strict=True))
    return jacobian


def _contradiction(
    level: Level, broken: Sequence[Constraint], values: Mapping[str, float], fixed: set[str]
) -> ModelError:
    read = {name for constraint in broken for name in constraint.variables}
    states = [u.name for u in level.unknowns if u.is_state and u.name in read]

    def quoted(names: Sequence[str]) -> str:
        return " and ".join(f"{name} = {values[name]:.9g}" for name in names[:8])

    rules = ", ".join(dict.fromkeys(constraint.text for constraint in broken[:4]))
    given, free = [n for n in states if n in fixed], [n for n in states if n not in fixed]
    if given and not free:
        if len(given) == 1:
            return ModelError(f"the start value {quoted(given)} contradicts {rules}. Remove it.")
        return ModelError(
            f"the start values {quoted(given)} contradict each other, given {rules}. "
            "Remove one of them, and it will follow from the rest."
        )
    return ModelError(
        f"no start values that meet {rules} were found"
        + (f" near {quoted(free)}" if free else "")
        + (f", with the given {quoted(given)}" if given else "")
        + ". Check that there are any for these parameters, and declare the states closer to them."
    )


def _along_the_tangent(
    coordinates: Coordinates, level: Level, jacobian: Matrix, values: Mapping[str, float]
) -> dict[str, float]:
    """Weights that are an orthonormal basis of the directions in which the candidates can move."""
    import numpy as np

    point = np.array([values[name] for name in coordinates.candidates])
    if not coordinates.weights:
        return dict(zip(coordinates.states, point.tolist(), strict=True))
    column = {unknown.name: n for n, unknown in enumerate(level.unknowns)}
    directions = np.linalg.svd(jacobian)[2][len(jacobian) :]
    directions = directions[:, [column[name] for name in coordinates.candidates]]
    weights = np.linalg.svd(directions)[2][: len(coordinates.states)]
    numbers = [*weights.ravel().tolist(), *(weights @ point).tolist()]
    return dict(zip((*coordinates.weights, *coordinates.states), numbers, strict=True))
