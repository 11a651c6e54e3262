"""The kinetics of Robertson (1966), to 4e5 s. The fast species is cut from the slow ones.

The coupling itself is stiff, over nine decades of time.
"""

from cobond_fmus import Component, Input, State, der
from suite.odes import Smooth
from suite.problem import ODEINT, RADAU, Problem


class Slow(Component):
    """The reactant and the product."""

    y2 = Input(0.0, None, "Intermediate")
    y1 = State(1.0, None, "Reactant")
    y3 = State(0.0, None, "Product")

    equations = (der(y1) == -0.04 * y1 + 1e4 * y2 * y3, der(y3) == 3e7 * y2**2)


class Fast(Component):
    """The short-lived intermediate."""

    y1 = Input(0.0, None, "Reactant")
    y3 = Input(0.0, None, "Product")
    y2 = State(0.0, None, "Intermediate")

    equations = (der(y2) == 0.04 * y1 - 1e4 * y2 * y3 - 3e7 * y2**2,)


def rates(t, y):
    y1, y2, y3 = y.tolist()
    used, made = 0.04 * y1 - 1e4 * y2 * y3, 3e7 * y2 * y2
    return [-used, used - made, made]


PROBLEM = Problem(
    components={"slow": Slow, "fast": Fast},
    signals=[("fast.y2", "slow.y2"), ("slow.y1", "fast.y1"), ("slow.y3", "fast.y3")],
    stop_time=4e5,
    record=["slow.y1", "fast.y2", "slow.y3"],
    ode=Smooth(rates, [1.0, 0.0, 0.0]),
    solvers=(ODEINT, RADAU),
    atol=1e-20,
)
