"""The predator and prey of Lotka (1925) and Volterra (1926), over about 90 periods.

Nothing damps an error, so the phase drifts.
"""

from cobond_fmus import Component, Input, State, der
from suite.odes import Smooth
from suite.problem import Problem


class Prey(Component):
    """Multiplies unless it is eaten."""

    y = Input(0.0, None, "Predators")
    x = State(1.0, None, "Prey")

    equations = (der(x) == 1.5 * x - x * y,)


class Predator(Component):
    """Dies out unless it eats."""

    x = Input(0.0, None, "Prey")
    y = State(1.0, None, "Predators")

    equations = (der(y) == x * y - 3 * y,)


def rates(t, y):
    prey, predators = y.tolist()
    return [(1.5 - predators) * prey, (prey - 3) * predators]


PROBLEM = Problem(
    components={"prey": Prey, "predator": Predator},
    signals=[("predator.y", "prey.y"), ("prey.x", "predator.x")],
    stop_time=300.0,
    record=["prey.x", "predator.y"],
    ode=Smooth(rates, [1.0, 1.0]),
)
