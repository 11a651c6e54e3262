"""The two-mass oscillator of Busch and Schweizer, with a force-displacement cut.

The link is stiffened to 1e7 N/m and 1e4 N·s/m. Its force peaks at the start, far above any later
value.
"""

from cobond_fmus import Component, Input, Output, Parameter, State, der
from suite.odes import Smooth
from suite.problem import DOP853, ODEINT, Problem


class Driven(Component):
    """A mass that is sprung to the ground, and takes the link's force."""

    m = Parameter(1.0, "kg", "Mass")
    c = Parameter(1000.0, "N/m", "Stiffness to the ground")
    d = Parameter(10.0, "N*s/m", "Damping to the ground")
    F = Input(0.0, "N", "Tension of the link")
    x = State(0.0, "m", "Position")
    v = State(100.0, "m/s", "Velocity")

    equations = (der(x) == v, m * der(v) == F - c * x - d * v)


class Linked(Component):
    """A mass that is sprung to the ground, together with the link."""

    m = Parameter(2.0, "kg", "Mass")
    c = Parameter(1000.0, "N/m", "Stiffness to the ground")
    d = Parameter(10.0, "N*s/m", "Damping to the ground")
    c_link = Parameter(1e7, "N/m", "Stiffness of the link")
    d_link = Parameter(1e4, "N*s/m", "Damping of the link")
    x_other = Input(0.0, "m", "Position of the other mass")
    v_other = Input(0.0, "m/s", "Velocity of the other mass")
    x = State(0.0, "m", "Position")
    v = State(-100.0, "m/s", "Velocity")
    F = Output("N", "Tension of the link")

    equations = (
        der(x) == v,
        m * der(v) == -F - c * x - d * v,
        F == c_link * (x - x_other) + d_link * (v - v_other),
    )


def rates(t, y):
    x1, v1, x2, v2 = y.tolist()
    link = 1e7 * (x2 - x1) + 1e4 * (v2 - v1)
    return [v1, link - 1000 * x1 - 10 * v1, v2, -link / 2 - 500 * x2 - 5 * v2]


PROBLEM = Problem(
    components={"light": Driven, "heavy": Linked},
    signals=[("heavy.F", "light.F"), ("light.x", "heavy.x_other"), ("light.v", "heavy.v_other")],
    stop_time=1.0,
    record=["light.x", "light.v", "heavy.x", "heavy.v"],
    ode=Smooth(rates, [0.0, 100.0, 0.0, -100.0]),
    solvers=(ODEINT, DOP853),
    atol=1e-14,
)
