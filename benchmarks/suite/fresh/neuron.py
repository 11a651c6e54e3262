"""The squid axon of Hodgkin and Huxley (1952), with the membrane cut from its ion channels.

A formula switches a current on and off, and the axon fires a train of spikes in between.
"""

import math

from cobond_fmus import Component, Input, Output, State, der, exp
from suite.odes import Timed
from suite.problem import Problem


class Membrane(Component):
    """A leaky capacitance of 1 µF/cm². Voltages are in mV, and currents in µA/cm²."""

    stimulus = Input(0.0, None, "Injected current")
    i = Input(0.0, None, "Outward current of the channels")
    V = State(-65.0, None, "Potential")

    equations = (1e-3 * der(V) == stimulus - i - 0.3 * (V + 54.387),)


class Channels(Component):
    """The sodium and potassium channels at 6.3 °C. Their rates are per millisecond."""

    V = Input(-65.0, None, "Potential")
    m = State(0.0529, None, "Sodium activation")
    h = State(0.5961, None, "Sodium inactivation")
    n = State(0.3177, None, "Potassium activation")
    i = Output(None, "Outward current")

    _alpha_m, _beta_m = 0.1 * (V + 40) / (1 - exp(-(V + 40) / 10)), 4 * exp(-(V + 65) / 18)
    _alpha_h, _beta_h = 0.07 * exp(-(V + 65) / 20), 1 / (1 + exp(-(V + 35) / 10))
    _alpha_n, _beta_n = 0.01 * (V + 55) / (1 - exp(-(V + 55) / 10)), 0.125 * exp(-(V + 65) / 80)
    equations = (
        1e-3 * der(m) == _alpha_m * (1 - m) - _beta_m * m,
        1e-3 * der(h) == _alpha_h * (1 - h) - _beta_h * h,
        1e-3 * der(n) == _alpha_n * (1 - n) - _beta_n * n,
        i == 120 * m**3 * h * (V - 50) + 36 * n**4 * (V + 77),
    )


def rates(t, y, stimulus):
    """In the paper's own variable, the depolarisation from rest."""
    V, m, h, n = y.tolist()
    v = V + 65
    outward = 120 * m**3 * h * (v - 115) + 36 * n**4 * (v + 12) + 0.3 * (v - 10.613)
    return [
        1000 * (stimulus - outward),
        100 * (25 - v) / math.expm1(2.5 - v / 10) * (1 - m) - 4000 * math.exp(-v / 18) * m,
        70 * math.exp(-v / 20) * (1 - h) - 1000 * h / (math.exp(3 - v / 10) + 1),
        10 * (10 - v) / math.expm1(1 - v / 10) * (1 - n) - 125 * math.exp(-v / 80) * n,
    ]


def update(count, y):
    return y, 10.0 if count == 1 else 0.0


PROBLEM = Problem(
    components={"membrane": Membrane, "channels": Channels},
    signals=[("membrane.V", "channels.V"), ("channels.i", "membrane.i")],
    formulas={"membrane.stimulus": "10 * (t >= 0.005 and t < 0.12)"},
    stop_time=0.15,
    record=["membrane.V", "channels.m", "channels.h", "channels.n"],
    ode=Timed(rates, [-65.0, 0.0529, 0.5961, 0.3177], [0.005, 0.12], update),
)
