"""A motor rocks a load through a coupling with play, as three bonded FMUs.

At each reversal the teeth cross the gap, and bounce on the other flank.
"""

import math

from cobond_fmus import Component, Input, Parameter, Rotational, State, der, where
from suite.odes import Switched
from suite.problem import Problem


class Rotor(Component):
    """An inertia with viscous friction, under a given torque."""

    J = Parameter(0.01, "kg*m^2", "Inertia")
    b = Parameter(0.2, "N*m*s/rad", "Friction")
    tau = Input(0.0, "N*m", "Driving torque")
    w = State(0.0, "rad/s", "Speed")
    shaft = Rotational(takes="tau")

    equations = (J * der(w) == tau + shaft.tau - b * w, shaft.w == w)


class Play(Component):
    """A torsion spring with a dead zone."""

    c = Parameter(400.0, "N*m/rad", "Stiffness")
    gap = Parameter(0.02, "rad", "Half of the play")
    twist = State(0.0, "rad", "Angle of a against b")
    a = Rotational(takes="w")
    b = Rotational(takes="w")

    _torque = c * where(twist > gap, twist - gap, where(twist < -gap, twist + gap, 0))
    equations = (der(twist) == a.w - b.w, a.tau == _torque, b.tau == -_torque)


class Load(Component):
    """An inertia with viscous friction."""

    J = Parameter(0.04, "kg*m^2", "Inertia")
    b = Parameter(0.5, "N*m*s/rad", "Friction")
    w = State(0.0, "rad/s", "Speed")
    shaft = Rotational(takes="tau")

    equations = (J * der(w) == shaft.tau - b * w, shaft.w == w)


def rates(t, y, is_engaged):
    motor, twist, load = y.tolist()
    passed = 400 * twist - math.copysign(8, twist) if is_engaged else 0.0
    drive = 3 * math.sin(2 * math.pi * t)
    return [100 * (drive - passed) - 20 * motor, motor - load, 25 * passed - 12.5 * load]


def indicator(t, y, is_engaged):
    beyond = abs(y[1]) - 0.02
    return -beyond if is_engaged else beyond


PROBLEM = Problem(
    components={"motor": Rotor, "play": Play, "load": Load},
    bonds=[("motor.shaft", "play.a"), ("play.b", "load.shaft")],
    formulas={"motor.tau": "3 * sin(2 * pi * t)"},
    stop_time=2.0,
    record=["motor.w", "play.twist", "load.w"],
    ode=Switched(rates, [0.0, 0.0, 0.0], indicator, max_step=1e-3),
)
