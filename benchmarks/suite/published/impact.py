"""Two oscillators collide again and again. The cut crosses their contact.

The contact is Hertz's, with the damping of Hunt and Crossley (1975).
"""

from cobond_fmus import Component, Input, Output, State, der, where
from suite.odes import Switched
from suite.problem import Problem


class Striker(Component):
    """A mass of 1 kg on a spring, drawn back at the start. All values are in SI."""

    F = Input(0.0, None, "Contact force")
    x = State(-0.1, None, "Position")
    v = State(0.0, None, "Velocity")

    equations = (der(x) == v, der(v) == -40 * x - F)


class Target(Component):
    """A mass of 1.5 kg on a spring, at rest until it is hit. All values are in SI."""

    x_other = Input(0.0, None, "Position of the striker")
    v_other = Input(0.0, None, "Velocity of the striker")
    x = State(0.0, None, "Position")
    v = State(0.0, None, "Velocity")
    F = Output(None, "Contact force")

    equations = (
        der(x) == v,
        1.5 * der(v) == F - 60 * x,
        F == where(x_other > x, 1e9 * abs(x_other - x) ** 1.5 * (1 + 0.1 * (v_other - v)), 0),
    )


def rates(t, y, is_touching):
    x1, v1, x2, v2 = y.tolist()
    force = 1e8 * max(x1 - x2, 0.0) ** 1.5 * (10 + v1 - v2) if is_touching else 0.0
    return [v1, -40 * x1 - force, v2, force / 1.5 - 40 * x2]


def indicator(t, y, is_touching):
    overlap = y[0] - y[2]
    return -overlap if is_touching else overlap


PROBLEM = Problem(
    components={"striker": Striker, "target": Target},
    signals=[
        ("target.F", "striker.F"),
        ("striker.x", "target.x_other"),
        ("striker.v", "target.v_other"),
    ],
    stop_time=10.0,
    record=["striker.x", "striker.v", "target.x", "target.v"],
    ode=Switched(rates, [-0.1, 0.0, 0.0, 0.0], indicator, max_step=0.05),
)
