"""The two-mass oscillator of Busch and Schweizer, with a displacement-displacement cut.

The link is stiffened to 1e7 N/m and 1e4 N·s/m, and each side works out its force for itself.
"""

from cobond_fmus import Component, Input, Parameter, State, der
from suite.odes import Smooth
from suite.problem import DOP853, ODEINT, Problem


class Light(Component):
    """A mass that is sprung to the ground and linked to another."""

    m = Parameter(1.0, "kg", "Mass")
    c = Parameter(1000.0, "N/m", "Stiffness to the ground")
    d = Parameter(10.0, "N*s/m", "Damping to the ground")
    c_link = Parameter(1e7, "N/m", "Stiffness of the link")
    d_link = Parameter(1e4, "N*s/m", "Damping of the link")
    x_other = Input(0.0, "m", "Position of the other mass")
    v_other = Input(0.0, "m/s", "Velocity of the other mass")
    x = State(0.0, "m", "Position")
    v = State(100.0, "m/s", "Velocity")

    _link = c_link * (x_other - x) + d_link * (v_other - v)
    equations = (der(x) == v, m * der(v) == _link - c * x - d * v)


class Heavy(Light):
    """The same, twice as heavy, and thrown the other way."""

    m = Parameter(2.0, "kg", "Mass")
    v = State(-100.0, "m/s", "Velocity")


def rates(t, y):
    x1, v1, x2, v2 = y.tolist()
    link = 1e7 * (x2 - x1) + 1e4 * (v2 - v1)
    return [v1, link - 1000 * x1 - 10 * v1, v2, -link / 2 - 500 * x2 - 5 * v2]


PROBLEM = Problem(
    components={"light": Light, "heavy": Heavy},
    signals=[
        ("heavy.x", "light.x_other"),
        ("heavy.v", "light.v_other"),
        ("light.x", "heavy.x_other"),
        ("light.v", "heavy.v_other"),
    ],
    stop_time=1.0,
    record=["light.x", "light.v", "heavy.x", "heavy.v"],
    ode=Smooth(rates, [0.0, 100.0, 0.0, -100.0]),
    solvers=(ODEINT, DOP853),
    atol=1e-14,
)
