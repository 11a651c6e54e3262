"""A controller samples at 100 Hz, and positions a load at the end of a flexible shaft.

Its torque saturates at first. That torque is recorded, and jumps at every sample.
"""

import numpy as np

from cobond_fmus import Component, Discrete, Every, Input, Parameter, State, after, clip, der
from suite.odes import Timed
from suite.problem import Problem


class Controller(Component):
    """A PD law with a backward difference, a limit and a zero-order hold."""

    period = Parameter(0.01, "s", "Sampling period")
    first = Parameter(0.005, "s", "Time of the first sample")
    target = Parameter(2.0, "rad", "Set point")
    kp = Parameter(3.0, "N*m/rad", "Proportional gain")
    kd = Parameter(0.2, "N*m*s/rad", "Derivative gain")
    limit = Parameter(1.5, "N*m", "Largest torque")
    phi = Input(0.0, "rad", "Angle of the motor")
    last = Discrete(0.0, "rad", "Angle at the last sample")
    tau = Discrete(0.0, "N*m", "Torque")

    _demand = kp * (target - phi) - kd * (phi - last) / period
    events = (
        Every(period, after(tau) == clip(_demand, -limit, limit), after(last) == phi, offset=first),
    )


class Axis(Component):
    """A motor and a load with viscous friction, joined by a torsion spring."""

    J_motor = Parameter(0.005, "kg*m^2", "Inertia of the motor")
    J_load = Parameter(0.015, "kg*m^2", "Inertia of the load")
    c = Parameter(20.0, "N*m/rad", "Stiffness of the shaft")
    b = Parameter(0.01, "N*m*s/rad", "Friction of the load")
    tau = Input(0.0, "N*m", "Torque of the motor")
    phi = State(0.0, "rad", "Angle of the motor")
    w = State(0.0, "rad/s", "Speed of the motor")
    phi_load = State(0.0, "rad", "Angle of the load")
    w_load = State(0.0, "rad/s", "Speed of the load")

    equations = (
        der(phi) == w,
        der(phi_load) == w_load,
        J_motor * der(w) == tau - c * (phi - phi_load),
        J_load * der(w_load) == c * (phi - phi_load) - b * w_load,
    )


def rates(t, y, _):
    """The last two states are the controller's torque and its memory, which only samples change."""
    motor, speed, load, load_speed, torque, _ = y.tolist()
    shaft = 20 * (motor - load)
    return [speed, 200 * (torque - shaft), load_speed, (shaft - load_speed / 100) / 0.015, 0, 0]


def sample(count, y):
    if count == 0:
        return y, None
    torque = min(1.5, max(-1.5, 6 - 23 * y[0] + 20 * y[5]))
    return [*y[:4], torque, y[0]], None


PROBLEM = Problem(
    components={"controller": Controller, "axis": Axis},
    signals=[("axis.phi", "controller.phi"), ("controller.tau", "axis.tau")],
    stop_time=2.0,
    record=["axis.phi", "axis.w", "axis.phi_load", "axis.w_load", "controller.tau"],
    ode=Timed(rates, [0.0] * 6, 0.005 + np.arange(200) / 100, sample),
    outputs=lambda times, states: states[:, :5],
    atol=1e-14,
)
