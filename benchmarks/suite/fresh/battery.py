"""A battery feeds an inverter that draws the power in a table, whatever the voltage.

Voltage and current depend on each other at once: a nonlinear algebraic loop across the cut.
"""

import numpy as np

from cobond_fmus import Component, Input, Output, Parameter, State, der
from suite.odes import Timed
from suite.problem import Problem

CYCLE = [
    (0, 2e3),
    (20, 2e3),
    (28, 9e4),
    (45, 3e4),
    (200, 2.5e4),
    (204, -4e4),
    (220, 2e3),
    (300, 2e3),
    (303, 1.2e5),
    (315, 1.2e5),
    (330, 4e4),
    (560, 4.5e4),
    (570, -5e4),
    (600, 0),
]
"""Seconds and watts."""


class Battery(Component):
    """A Thévenin cell stack with one RC pair, and a linear open-circuit voltage."""

    u_empty = Parameter(320.0, "V", "Open-circuit voltage when empty")
    u_span = Parameter(80.0, "V", "Its rise when full")
    Q = Parameter(1.44e5, "C", "Capacity")
    R0 = Parameter(0.2, "Ohm", "Series resistance")
    R1 = Parameter(0.05, "Ohm", "Polarisation resistance")
    C1 = Parameter(400.0, "F", "Polarisation capacitance")
    i = Input(0.0, "A", "Discharging current")
    charge = State(0.9, "1", "State of charge")
    u1 = State(0.0, "V", "Polarisation")
    u = Output("V", "Terminal voltage")

    equations = (
        Q * der(charge) == -i,
        C1 * der(u1) == i - u1 / R1,
        u == u_empty + u_span * charge - u1 - R0 * i,
    )


class Inverter(Component):
    """A load of constant power."""

    P = Input(0.0, "W", "Power")
    u = Input(400.0, "V", "Voltage")
    i = Output("A", "Current")

    equations = (i == P / u,)


KNOTS, POWERS = np.array(CYCLE).T


def _terminals(t, charge, polarisation):
    """The voltage and the current, from the upper root of the loop's quadratic."""
    power, source = np.interp(t, KNOTS, POWERS), 320 + 80 * charge - polarisation
    voltage = (source + (source * source - 0.8 * power) ** 0.5) / 2
    return voltage, power / voltage


def rates(t, y, _):
    charge, polarisation = y.tolist()
    _, current = _terminals(t, charge, polarisation)
    return [-current / 1.44e5, current / 400 - polarisation / 20]


PROBLEM = Problem(
    components={"battery": Battery, "inverter": Inverter},
    signals=[("battery.u", "inverter.u"), ("inverter.i", "battery.i")],
    tables={"inverter.P": CYCLE},
    stop_time=600.0,
    record=["battery.charge", "battery.u1", "battery.u", "inverter.i"],
    ode=Timed(rates, [0.9, 0.0], KNOTS[1:], lambda count, y: (y, None)),
    outputs=lambda times, states: np.column_stack([states, *_terminals(times, *states.T)]),
)
