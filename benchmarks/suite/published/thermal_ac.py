"""A coil on 50 Hz warms itself and its case for an hour, which is 180,000 periods."""

import math

import numpy as np

from cobond_fmus import Component, Input, Output, Parameter, State, der, sin, time
from suite.odes import Smooth
from suite.problem import Problem

OMEGA, AMBIENT, ALPHA = 100 * math.pi, 293.15, 0.0039


class Coil(Component):
    """A copper winding on the mains, whose resistance rises with its temperature."""

    w = Parameter(OMEGA, "rad/s", "Angular frequency")
    u = Parameter(40.0, "V", "Amplitude")
    L = Parameter(0.01, "H", "Inductance")
    R0 = Parameter(1.0, "Ohm", "Resistance at T0")
    T0 = Parameter(AMBIENT, "K", "Reference temperature")
    alpha = Parameter(ALPHA, "1/K", "Temperature coefficient")
    T = Input(0.0, "K", "Temperature")
    i = State(0.0, "A", "Current")
    P = Output("W", "Loss")

    _R = R0 * (1 + alpha * (T - T0))
    equations = (L * der(i) == u * sin(w * time) - _R * i, P == _R * i**2)


class Body(Component):
    """The heat capacities of the winding and of its case, in still air."""

    C_winding = Parameter(200.0, "J/K", "Capacity of the winding")
    C_case = Parameter(2000.0, "J/K", "Capacity of the case")
    R_inner = Parameter(0.5, "K/W", "Resistance from the winding to the case")
    R_outer = Parameter(0.4, "K/W", "Resistance from the case to the air")
    T_air = Parameter(AMBIENT, "K", "Temperature of the air")
    P = Input(0.0, "W", "Loss")
    T_winding = State(AMBIENT, "K", "Temperature of the winding")
    T_case = State(AMBIENT, "K", "Temperature of the case")

    _inner = (T_winding - T_case) / R_inner
    equations = (
        C_winding * der(T_winding) == P - _inner,
        C_case * der(T_case) == _inner - (T_case - T_air) / R_outer,
    )


def _warming(loss, winding, case):
    flow = 2 * (winding - case)
    return (loss - flow) / 200, (flow - 2.5 * (case - AMBIENT)) / 2000


def rates(t, y):
    i, winding, case = y.tolist()
    drop = (1 + ALPHA * (winding - AMBIENT)) * i
    return [4000 * math.sin(OMEGA * t) - 100 * drop, *_warming(drop * i, winding, case)]


ODE = Smooth(rates, [0.0, AMBIENT, AMBIENT])
SETTLED = 1.0
"""A time by which the current's transient, which lasts about 10 ms, is far below rounding."""


def _harmonics(winding, case):
    """At these mean temperatures: the mean loss, and the phasors at 50, 100 and 150 Hz.

    The first and the last are the current's; the second is the ripple of the winding's
    temperature. The drift and the ripple of the resistance are both taken to first order.
    """
    R = 1 + ALPHA * (winding - AMBIENT)
    Z = R + 0.01j * OMEGA
    drift = ALPHA * _warming(800 * R / abs(Z) ** 2, winding, case)[0]
    current = -40j / Z * (1 + 0.01 * drift / Z**2)
    ripple = R * current**2 / (4 + 800j * OMEGA)
    current -= ALPHA * ripple * np.conj(current) / (2 * Z)
    third = -ALPHA * ripple * current / (2 * (R + 0.03j * OMEGA))
    return R * abs(current) ** 2 / 2, current, ripple, third


def solution(times):
    """The ODE until the current has settled; then, by averaging, only the mean temperatures."""
    early, late = times[times < SETTLED], times[times >= SETTLED]
    *head, (_, winding, case) = ODE.solve([*early, SETTLED], 1e-13, 1e-14, "DOP853")
    winding -= _harmonics(winding, case)[2].real
    averaged = Smooth(lambda t, y: _warming(_harmonics(*y)[0], *y), [winding, case])
    winding, case = averaged.solve([SETTLED, *late], 1e-13, 1e-14, "DOP853")[1:].T
    _, current, ripple, third = _harmonics(winding, case)
    turn = np.exp(1j * OMEGA * late)
    tail = [(current * turn + third * turn**3).real, winding + (ripple * turn**2).real, case]
    return np.vstack([head, np.column_stack(tail)])


PROBLEM = Problem(
    components={"coil": Coil, "body": Body},
    signals=[("body.T_winding", "coil.T"), ("coil.P", "body.P")],
    stop_time=3600.0,
    record=["coil.i", "body.T_winding", "body.T_case"],
    ode=ODE,
    solution=solution,
)
