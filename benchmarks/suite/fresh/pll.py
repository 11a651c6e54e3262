"""A phase-locked loop pulls in from 60 Hz below a carrier of 1 kHz, and slips cycles on the way.

The oscillator's phase grows without bound, and the mixer leaves a ripple at twice the carrier.
"""

import math

import numpy as np

from cobond_fmus import Component, Input, Output, Parameter, State, cos, der, pi
from suite.odes import Smooth
from suite.problem import DOP853, ODEINT, Problem


class Detector(Component):
    """A mixer, a low-pass filter and a PI loop filter."""

    lag = Parameter(5e-4, "s", "Time constant of the low-pass filter")
    T_i = Parameter(0.02, "s", "Integral time")
    carrier = Input(0.0, "1", "Received signal")
    local = Input(0.0, "1", "Signal of the oscillator")
    mixed = State(0.0, "1", "Filtered product")
    integral = State(0.0, "1", "Integral part")
    tuning = Output("1", "Control signal")

    equations = (
        lag * der(mixed) == carrier * local - mixed,
        T_i * der(integral) == mixed,
        tuning == mixed + integral,
    )


class Oscillator(Component):
    """A voltage-controlled oscillator."""

    f0 = Parameter(940.0, "Hz", "Free-running frequency")
    gain = Parameter(50.0, "Hz", "Shift per unit of the control signal")
    tuning = Input(0.0, "1", "Control signal")
    phase = State(0.0, "rad", "Phase")
    y = Output("1", "Signal")

    equations = (der(phase) == 2 * pi * (f0 + gain * tuning), y == cos(phase))


def rates(t, y):
    """The last state is the oscillator's phase less the carrier's."""
    mixed, integral, lead = y.tolist()
    product = (math.sin(4000 * math.pi * t + lead) - math.sin(lead)) / 2
    return [2000 * (product - mixed), 50 * mixed, math.tau * (50 * (mixed + integral) - 60)]


def outputs(times, states):
    states[:, 2] = np.cos(2000 * math.pi * times + states[:, 2])
    return states


PROBLEM = Problem(
    components={"detector": Detector, "oscillator": Oscillator},
    signals=[("detector.tuning", "oscillator.tuning"), ("oscillator.y", "detector.local")],
    formulas={"detector.carrier": "sin(2000 * pi * t)"},
    stop_time=0.25,
    record=["detector.mixed", "detector.integral", "oscillator.y"],
    ode=Smooth(rates, [0.0, 0.0, 0.0]),
    solvers=(ODEINT, DOP853),
    outputs=outputs,
)
