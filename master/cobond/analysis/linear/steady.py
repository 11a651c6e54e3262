"""The state at which a system comes to rest, if its inputs keep their values."""

from __future__ import annotations

import numpy as np

from cobond.analysis.linear.plant import Plant
from cobond.analysis.linear.sampled import SampledLoops
from cobond_fmus.solvers import Failure
from cobond_fmus.solvers.integrator import Vector

_MAX_ITERATIONS = 400
_STEP_GROWTH = 1.5
"""From 0.1 to 1e12 of the fastest time constant in 74 steps: slow enough to damp a swing."""
_LONGEST_STEP = 1e12
_MAX_REPEATS = 40
"""A switch that flips this often is taken to go on for ever."""


def come_to_rest(plant: Plant, remedy: str) -> list[str]:
    """Move the plant by ever longer implicit Euler steps, with the time frozen. Returns warnings.

    This is pseudo-transient continuation, which ends as Newton's method. Unlike Newton's method,
    it is drawn to a stable equilibrium, and keeps what the system conserves, such as the heat in
    an insulated pair of bodies. Events fire on the way, so a thermostat never rests.
    """
    settings, sizes, names = plant.system.settings, plant.peaks, plant.names
    step, speed, pattern = 0.0, 0.0, None
    flips: list[str] = []
    for _ in range(_MAX_ITERATIONS):
        if cause := plant.handle_events():
            flips.append(cause)
            if flips.count(cause) > _MAX_REPEATS:
                raise Failure(f"there is no steady state: {cause} keeps switching. {remedy}")
        rates, jacobian = SampledLoops(plant, plant.slopes()).relaxation()
        if not np.isfinite(rates).all():
            break
        # A state that no rate depends on, such as a motor's angle, may keep changing.
        acting, point = jacobian.any(axis=0) | plant.watched(), plant.point
        sizes = np.maximum(sizes, abs(point))
        # Newton's method has had its turn by the longest step: what is left is an FMU's noise.
        noise = 1e-9 if plant.boxes and step * speed > 0.5 * _LONGEST_STEP else 1e-13
        unsteady = acting & (abs(rates) > noise * (abs(jacobian) @ sizes))
        if not unsteady.any():
            check_limits(plant, "there is no steady state", f"as in a runaway. {remedy}")
            return _drifts(plant, rates * ~acting)
        names = [name for name, moves in zip(plant.names, unsteady, strict=True) if moves]
        inner = jacobian[np.ix_(acting, acting)]
        speed = float(abs(np.linalg.eigvals(inner)).max())
        speed = speed or 1 / (settings.stop_time - settings.start_time)
        # A long step across a limit lands far beyond it, and the next far beyond the other.
        has_crossed = bool(cause) or (pattern is not None and (pattern != (jacobian != 0)).any())
        step = max(step / 4 if has_crossed else _STEP_GROWTH * step, 0.1 / speed)
        step, pattern = min(step, _LONGEST_STEP / speed), jacobian != 0
        point[acting] += np.linalg.solve(np.eye(len(inner)) / step - inner, rates[acting])
        plant.move_to(point)
    cycle = f" as {flips[-1]} kept switching" if len(flips) > 3 else ""
    raise Failure(
        f"no steady state was found: {', '.join(names[:5])} kept changing{cycle}. {remedy}"
    )


def _drifts(plant: Plant, rates: Vector) -> list[str]:
    flat, count = plant.flat, len(plant.y)
    switching = flat.differentiate("indicators", plant.time, plant.y)[:, :count].any(axis=0)
    # What is left of a rate that is zero is rounding, far below its state's size in a run's time.
    span = plant.system.settings.stop_time - plant.system.settings.start_time
    moves = abs(rates[:count]) * span > 1e-6 * np.maximum(plant.peaks[:count], 1e-3)
    return [
        f"In the steady state {plant.names[n]} keeps changing, at {rates[n]:.3g} per second. A "
        "switch depends on it, so that state may not last."
        for n in np.flatnonzero(switching & moves)
    ]


def check_limits(plant: Plant, fault: str, remedy: str) -> None:
    for state, value in zip(plant.flat.model.states, plant.y, strict=True):
        lowest = max((x for x in (state.minimum, state.above) if x is not None), default=-np.inf)
        if value < lowest or (state.maximum is not None and value > state.maximum):
            raise Failure(
                f"{fault}: the only balance found has {state.name} = {value:.6g}, beyond its "
                f"limits, {remedy}"
            )
