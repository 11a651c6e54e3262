"""A diode bridge on the mains charges a CLC filter, from the inrush to the steady ripple.

The diodes conduct in short pulses, which begin and end at kinks that raise no event.
"""

import math

from cobond_fmus import Component, Electrical, Parameter, State, der, maximum, pi, sin, time
from suite.odes import Switched
from suite.problem import Problem


class Bridge(Component):
    """A transformer's secondary winding and four diodes with a constant forward drop."""

    amplitude = Parameter(34.0, "V", "Peak voltage")
    f = Parameter(50.0, "Hz", "Frequency")
    drop = Parameter(1.4, "V", "Forward drop of two diodes")
    R = Parameter(0.4, "Ohm", "Resistance of the winding")
    out = Electrical(takes="u")

    _rectified = abs(amplitude * sin(2 * pi * f * time)) - drop
    equations = (out.i == -maximum(_rectified - out.u, 0) / R,)


class Filter(Component):
    """A reservoir capacitor, a choke and a second capacitor across a resistive load."""

    C1 = Parameter(2.2e-3, "F", "Reservoir capacitance")
    L = Parameter(0.02, "H", "Inductance of the choke")
    R = Parameter(1.5, "Ohm", "Resistance of the choke")
    C2 = Parameter(1e-3, "F", "Output capacitance")
    R_load = Parameter(30.0, "Ohm", "Load")
    u1 = State(0.0, "V", "Reservoir voltage")
    i = State(0.0, "A", "Current of the choke")
    u2 = State(0.0, "V", "Output voltage")
    supply = Electrical(takes="i")

    equations = (
        supply.u == u1,
        C1 * der(u1) == supply.i - i,
        L * der(i) == u1 - u2 - R * i,
        C2 * der(u2) == i - u2 / R_load,
    )


def _forward_bias(t, reservoir):
    return 34 * abs(math.sin(100 * math.pi * t)) - 1.4 - reservoir


def rates(t, y, conducts):
    reservoir, choke, output = y.tolist()
    charging = 2.5 * _forward_bias(t, reservoir) if conducts else 0.0
    return [
        (charging - choke) / 2.2e-3,
        50 * (reservoir - output) - 75 * choke,
        1000 * (choke - output / 30),
    ]


def indicator(t, y, conducts):
    return -_forward_bias(t, y[0]) if conducts else _forward_bias(t, y[0])


PROBLEM = Problem(
    components={"bridge": Bridge, "filter": Filter},
    bonds=[("bridge.out", "filter.supply")],
    stop_time=0.3,
    record=["filter.u1", "filter.i", "filter.u2"],
    ode=Switched(rates, [0.0, 0.0, 0.0], indicator, max_step=2e-4),
    atol=1e-14,
)
