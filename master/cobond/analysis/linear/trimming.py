"""Finding the inputs or parameters at which a system rests on a target."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from cobond.errors import InputError
from cobond.messages import at, listed
from cobond.scenario.build import Options, Source, build_system
from cobond.scenario.definition import plain
from cobond.scenario.names import Named, Names
from cobond.scenario.units import magnitude
from cobond.system import System
from cobond_fmus.solvers import Failure

if TYPE_CHECKING:
    from cobond.analysis.linear.plant import Plant
    from cobond_fmus.solvers.integrator import Vector

_MAX_ITERATIONS = 60
_SHORTEST_SHARE = 1e-4
"""Of a step of Newton's method."""


@dataclass(frozen=True)
class Trim:
    """A state of rest. Every number is in its variable's own unit."""

    values: Mapping[str, float]
    """Of the free inputs and parameters, ready for `set`."""
    point: Mapping[str, float]
    """The states and discretes."""
    signals: Mapping[str, float]
    """The recorded ones."""
    warnings: tuple[str, ...] = ()


def _free(system: System, name: str) -> Named:
    named = Names(system.members).one(name)
    variable = named.variable
    if any(link.target == named.signal for link in system.links):
        raise InputError("this input is connected. Free what feeds it.")
    if variable.causality not in ("input", "parameter") or not variable.type.startswith("Float"):
        raise InputError("only real inputs and parameters can be free.")
    return named


def trim(
    scenario: Source,
    *,
    free: Sequence[str],
    target: Mapping[str, Any],
    **options: Unpack[Options],
) -> Trim:
    """The `free` inputs and parameters for which the system rests with its signals on `target`.

    All other inputs are those of the stop time. The state of rest need not be stable.
    """
    from cobond.analysis.linear.caveats import caveats
    from cobond.analysis.linear.points import plant_at, with_values
    from cobond.analysis.linear.starting import refuse_hidden_states

    system, free = build_system(scenario, **options), [free] if isinstance(free, str) else free
    if not target or len(set(free)) != len(free) or len(free) != len(target):
        raise InputError(
            f"{system.name}: trimming needs one free name for each target, and has "
            f"{len(set(free))} for {len(target)}."
        )
    unknowns, goals = [], []
    for name in free:
        with at(f"{system.name}: free {name}"):
            unknowns.append(_free(system, name))
    for name, value in plain(target).items():
        with at(f"{system.name}: target {name}"):
            named = Names(system.members).one(name)
            unit, difference = named.variable.unit, named.variable.difference
            goals.append((named, magnitude(value, unit, difference=difference)))
    stop, signals = system.settings.stop_time, [named.signal for named in unknowns]
    freed = {d.target: d.source(stop) for d in system.drives if d.target in signals}
    system = replace(
        system,
        members=tuple(with_values(member, freed) for member in system.members),
        drives=tuple(drive for drive in system.drives if drive.target not in freed),
    )
    boxes = {member.name for member in system.members if not member.has_equations}
    tuned = {n.signal.member for n in unknowns if n.variable.causality == "parameter"}
    with plant_at(system, stop, restarted=tuned & boxes) as plant:
        refuse_hidden_states(plant, "be trimmed")
        _solve(plant, unknowns, goals)
        return Trim(
            {name: plant.get(signal) for name, signal in zip(free, signals, strict=True)},
            dict(zip(plant.names, plant.point.tolist(), strict=True)),
            {column.name: plant.get(column.signal) for column in system.columns},
            tuple(caveats(plant)),
        )


def _solve(plant: Plant, free: Sequence[Named], goals: Sequence[tuple[Named, float]]) -> None:
    """From where the plant rests with the values given. If they have no effect there, as at a
    limit or at zero of a square, then from others."""
    from cobond.analysis.linear.caveats import caveats
    from cobond.analysis.linear.steady import check_limits, come_to_rest

    given, reached = np.array([plant.get(named.signal) for named in free]), plant.point
    start, first_try = np.where(given == 0, 1.0, given), ""
    for guess in (given, start / 10, start * 10, -start):
        with suppress(Failure, np.linalg.LinAlgError):
            _place(plant, free, np.append(reached, guess))
            try:
                come_to_rest(plant, "")
            except Failure:  # Without the right input, an integrator never rests.
                _place(plant, free, np.append(reached, guess))
            if _newton(plant, free, goals):
                break
            nearest = listed(f"{named.name} = {plant.get(named.signal):.6g}" for named, _ in goals)
            first_try = first_try or f" The search ended at {nearest}. {next(caveats(plant), '')}"
    else:
        raise Failure(
            f"no values of {listed(named.name for named in free)} were found that hold the target "
            f"at rest. Check that it can be reached, or start them nearer to it.{first_try}".strip()
        )
    check_limits(plant, "the target cannot be held", "so choose another.")


def _place(plant: Plant, free: Sequence[Named], unknowns: Vector) -> None:
    """The plant's point, then the free values, each kept within its limits."""
    for named, value in zip(free, unknowns[len(plant.names) :].tolist(), strict=True):
        variable = named.variable
        if variable.above is not None and value <= variable.above:
            value = variable.above + (plant.get(named.signal) - variable.above) / 10
        low = -np.inf if variable.minimum is None else variable.minimum
        high = np.inf if variable.maximum is None else variable.maximum
        plant.set(named.signal, min(max(value, low), high))
    plant.move_to(unknowns[: len(plant.names)])
    plant.handle_events()


def _newton(plant: Plant, free: Sequence[Named], goals: Sequence[tuple[Named, float]]) -> bool:
    """On the rates and the targets together. A step is halved until the next would be shorter."""
    from cobond.analysis.linear.sampled import SampledLoops

    size, signals = len(plant.names), [named.signal for named, _ in goals]
    wanted = np.array([value for _, value in goals])

    def evaluated() -> tuple[Vector, Vector]:
        slopes = plant.slopes(signals)
        rates, jacobian = SampledLoops(plant, slopes).relaxation()
        misses = [plant.get(signal) for signal in signals] - wanted
        return np.append(rates, misses), np.vstack([jacobian, slopes.outputs[:, :size]])

    for _ in range(_MAX_ITERATIONS):
        here = np.append(plant.point, [plant.get(named.signal) for named in free])
        (residuals, jacobian), columns = evaluated(), []
        for named, value in zip(free, here[size:].tolist(), strict=True):
            change = 1e-7 * abs(value) or 1e-7
            change *= -1 if value == named.variable.maximum else 1
            plant.set(named.signal, value + change)
            columns.append((evaluated()[0] - residuals) / change)
            plant.set(named.signal, value)
        # A state that nothing depends on, such as a motor's angle, may keep changing.
        acting = np.append(jacobian.any(axis=0), np.ones(len(free), bool))
        matrix = np.column_stack([jacobian, *columns])[np.ix_(acting, acting)]
        sizes = np.maximum(abs(here), np.append(plant.peaks, abs(here[size:])))[acting]
        if (abs(residuals[acting]) <= 1e-11 * (abs(matrix) @ sizes)).all():
            return True
        # As the limit of an implicit Euler step, it keeps what the system conserves.
        states = np.arange(len(matrix) - len(free))
        fastest = abs(np.linalg.eigvals(matrix[np.ix_(states, states)])).max(initial=0.0)
        matrix[states, states] -= 1e-12 * (fastest or 1.0)
        step, share = np.zeros(len(here)), 1.0
        step[acting] = -np.linalg.solve(matrix, residuals[acting])
        scale = np.maximum(sizes, abs(step[acting])) + 1e-300
        while True:
            with suppress(Failure):
                _place(plant, free, here + share * step)
                following = np.linalg.solve(matrix, evaluated()[0][acting])
                if np.linalg.norm(following / scale) < np.linalg.norm(step[acting] / scale):
                    break
            if (share := share / 2) < _SHORTEST_SHARE:
                _place(plant, free, here)
                return False
    return False
