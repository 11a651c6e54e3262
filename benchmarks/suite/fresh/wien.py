"""A Wien-bridge oscillator at 1 kHz grows from a microvolt until its amplifier saturates.

An error that is tiny beside the final amplitude still shifts the time at which it is reached.
"""

import math

from cobond_fmus import Component, Input, Parameter, State, der, tanh
from suite.odes import Smooth
from suite.problem import DOP853, ODEINT, Problem


class Network(Component):
    """A series RC arm that feeds a parallel one, with equal parts in both."""

    R = Parameter(1e4, "Ohm", "Resistance of each arm")
    C = Parameter(16e-9, "F", "Capacitance of each arm")
    drive = Input(0.0, "V", "Voltage across both arms")
    u_series = State(0.0, "V", "Voltage of the series capacitor")
    u = State(1e-6, "V", "Voltage of the parallel arm")

    _i = (drive - u_series - u) / R
    equations = (C * der(u_series) == _i, C * der(u) == _i - u / R)


class Amplifier(Component):
    """A gain with soft saturation and one pole."""

    gain = Parameter(3.2, "1", "Gain for small signals")
    rail = Parameter(12.0, "V", "Largest output")
    lag = Parameter(2e-6, "s", "Time constant")
    u = Input(0.0, "V", "Input voltage")
    y = State(0.0, "V", "Output voltage")

    equations = (lag * der(y) == rail * tanh(gain * u / rail) - y,)


def rates(t, y):
    series, parallel, output = y.tolist()
    across = output - series - parallel
    aim = 12 * math.tanh(parallel / 3.75)
    return [6250 * across, 6250 * (across - parallel), 5e5 * (aim - output)]


PROBLEM = Problem(
    components={"network": Network, "amplifier": Amplifier},
    signals=[("network.u", "amplifier.u"), ("amplifier.y", "network.drive")],
    stop_time=0.04,
    record=["network.u_series", "network.u", "amplifier.y"],
    ode=Smooth(rates, [0.0, 1e-6, 0.0]),
    solvers=(ODEINT, DOP853),
    atol=1e-20,
)
