"""A synchronous generator on an infinite bus rides through a fault of 100 ms, as three FMUs.

The machine is the textbook flux-decay model. The grid has no states, and its outputs jump at the
fault. All values are per unit, but for angles in rad and times in s.
"""

import math

from cobond_fmus import (
    Component,
    Input,
    Output,
    Parameter,
    State,
    cos,
    der,
    pi,
    sin,
    sqrt,
    time,
    where,
)
from suite.odes import Timed
from suite.problem import Problem


class Machine(Component):
    """The rotor's swing and the flux of its field winding, at 50 Hz."""

    H = Parameter(3.5, None, "Inertia constant")
    D = Parameter(10.0, None, "Damping")
    P_turbine = Parameter(0.8, None, "Mechanical power")
    T_d0 = Parameter(8.0, None, "Open-circuit time constant")
    X_gap = Parameter(1.5, None, "Synchronous less transient reactance")
    P = Input(0.8, None, "Electrical power")
    i_d = Input(0.0, None, "Direct-axis current")
    field = Input(0.0, None, "Field voltage")
    delta = State(0.62, None, "Load angle")
    slip = State(0.0, None, "Speed above synchronous")
    E = State(1.1, None, "Voltage behind the transient reactance")

    equations = (
        der(delta) == 100 * pi * slip,
        2 * H * der(slip) == P_turbine - P - D * slip,
        T_d0 * der(E) == field - E - X_gap * i_d,
    )


class Grid(Component):
    """The stator and a lossless line to a bus, whose voltage dips during the fault."""

    X_stator = Parameter(0.3, None, "Transient reactance")
    X_line = Parameter(0.5, None, "Reactance of the line")
    fault = Parameter(1.0, "s", "Start of the fault")
    cleared = Parameter(1.1, "s", "End of the fault")
    delta = Input(0.0, None, "Load angle")
    E = Input(1.0, None, "Voltage behind the transient reactance")
    P = Output(None, "Electrical power")
    i_d = Output(None, "Direct-axis current")
    V = Output(None, "Terminal voltage")

    _bus = where((time >= fault) & (time < cleared), 0.2, 1.0)
    _i_q = _bus * sin(delta) / (X_stator + X_line)
    equations = (
        i_d == (E - _bus * cos(delta)) / (X_stator + X_line),
        P == E * _i_q,
        V == sqrt((E - X_stator * i_d) ** 2 + (X_stator * _i_q) ** 2),
    )


class Exciter(Component):
    """A proportional voltage regulator with a lag."""

    K = Parameter(20.0, None, "Gain")
    T = Parameter(0.05, None, "Time constant")
    target = Parameter(1.1, None, "Set point")
    V = Input(1.0, None, "Terminal voltage")
    field = State(1.64, None, "Field voltage")

    equations = (T * der(field) == K * (target - V) - field,)


def rates(t, y, bus_voltage):
    """With phasors, in a frame whose real axis is the rotor's quadrature axis."""
    delta, slip, E, field = y.tolist()
    bus = bus_voltage * complex(math.cos(delta), -math.sin(delta))
    current = (E - bus) / 0.8j
    return [
        100 * math.pi * slip,
        (0.8 - E * current.real - 10 * slip) / 7,
        (field - E + 1.5 * current.imag) / 8,
        400 * (1.1 - abs(bus + 0.5j * current)) - 20 * field,
    ]


def update(count, y):
    return y, 0.2 if count == 1 else 1.0


PROBLEM = Problem(
    components={"machine": Machine, "grid": Grid, "exciter": Exciter},
    signals=[
        ("machine.delta", "grid.delta"),
        ("machine.E", "grid.E"),
        ("grid.P", "machine.P"),
        ("grid.i_d", "machine.i_d"),
        ("grid.V", "exciter.V"),
        ("exciter.field", "machine.field"),
    ],
    stop_time=10.0,
    record=["machine.delta", "machine.slip", "machine.E", "exciter.field"],
    ode=Timed(rates, [0.62, 0.0, 1.1, 1.64], [1.0, 1.1], update),
)
