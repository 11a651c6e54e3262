"""The relaxation oscillator of van der Pol (1926) at mu = 1000, cut between its two states.

A small error of phase moves its sudden jumps. The last row is from the Test Set for IVP Solvers.
"""

from cobond_fmus import Component, Input, State, der
from suite.odes import Smooth
from suite.problem import RADAU, Problem, Solver


class Position(Component):
    """Integrates the velocity."""

    v = Input(0.0, None, "Velocity")
    x = State(2.0, None, "Position")

    equations = (der(x) == v,)


class Velocity(Component):
    """Is damped outside |x| = 1, and driven inside."""

    x = Input(0.0, None, "Position")
    v = State(0.0, None, "Velocity")

    equations = (der(v) == 1000 * (1 - x**2) * v - x,)


def rates(t, y):
    x, v = y.tolist()
    return [v, 1000 * v * (1 - x) * (1 + x) - x]


PROBLEM = Problem(
    components={"position": Position, "velocity": Velocity},
    signals=[("velocity.v", "position.v"), ("position.x", "velocity.x")],
    stop_time=2000.0,
    record=["position.x", "velocity.v"],
    ode=Smooth(rates, [2.0, 0.0]),
    solvers=(Solver("Radau", 1e-12), RADAU),
    published_end=[1.706167732170483, -0.8928097010247975e-3],
)
