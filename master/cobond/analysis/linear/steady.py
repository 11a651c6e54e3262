"""The state at which a system comes to rest, if its inputs keep their last values."""

from __future__ import annotations

import numpy as np

from cobond.analysis.linear.sampled import SampledLoops
from cobond.analysis.reference.equations import FlatSystem
from cobond.analysis.reference.integrator import ReferenceIntegrator
from cobond.system import Settings
from cobond_fmus.solvers import Failure
from cobond_fmus.solvers.integrator import Vector

_MAX_ITERATIONS = 300
_STEP_GROWTH = 1.5
"""From 0.1 to 1e12 of the fastest time constant in 74 steps: slow enough to damp a swing."""


def steady_state(flat: FlatSystem, settings: Settings) -> Vector:
    """Run to the stop time, and go on by ever longer implicit Euler steps with the time frozen.

    This is pseudo-transient continuation, which ends as Newton's method. Unlike Newton's method,
    it is drawn to a stable equilibrium, and keeps what the system conserves, such as the heat in
    an insulated pair of bodies.
    """
    begin, time = settings.start_time, settings.stop_time
    integrator = ReferenceIntegrator(begin, time, flat.start(begin), 1e-8)
    peaks = abs(integrator.y)

    def observe(start: float, end: float, states: object) -> None:
        np.maximum(peaks, abs(integrator.y), out=peaks)

    integrator.advance(flat, time, observe)
    y, step = integrator.y.copy(), 0.0
    count, first = len(y), len(flat.model.parameters)
    sizes = np.append(peaks, np.zeros(len(flat.model.discretes)))
    names = [state.name for state in flat.model.states]
    for _ in range(_MAX_ITERATIONS):
        flat.knowns = flat.with_consistent_switches(time, y, flat.knowns)
        loops = SampledLoops(flat, time, y)
        rates, jacobian = loops.relaxation()
        jacobian = np.nan_to_num(jacobian, posinf=0.0, neginf=0.0)
        if not np.isfinite(rates).all():
            break
        # A state that no rate depends on, such as a motor's angle, may keep changing.
        acting, point = jacobian.any(axis=0), loops.point
        sizes = np.maximum(sizes, abs(point))
        unsteady = acting & (abs(rates) > 1e-13 * (abs(jacobian) @ sizes))
        if not unsteady.any():
            return _checked(flat, y)
        names = [name for name, moves in zip(loops.names, unsteady, strict=True) if moves]
        inner = jacobian[np.ix_(acting, acting)]
        speed = float(abs(np.linalg.eigvals(inner)).max()) or 1 / (time - begin)
        step = min(_STEP_GROWTH * step or 0.1 / speed, 1e12 / speed)
        point[acting] += np.linalg.solve(np.eye(len(inner)) / step - inner, rates[acting])
        y = point[:count]
        flat.knowns[first : flat.first_switch] = point[count:].tolist()
    raise Failure(
        f"no steady state was found: {', '.join(names[:5])} kept changing. Linearise at the start, "
        "with start values at the point of interest."
    )


def _checked(flat: FlatSystem, y: Vector) -> Vector:
    for state, value in zip(flat.model.states, y, strict=True):
        lowest = max((x for x in (state.minimum, state.above) if x is not None), default=-np.inf)
        if value < lowest or (state.maximum is not None and value > state.maximum):
            raise Failure(
                f"there is no steady state: the only balance found has {state.name} = {value:.6g}, "
                "beyond its limits, as in a runaway. Linearise at the start instead."
            )
    return y
