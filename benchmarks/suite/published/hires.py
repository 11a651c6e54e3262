"""HIRES: a plant's response to light, as eight stiff reactions, cut into four and four.

From Schäfer (1975), with the span and the last row of the Test Set for IVP Solvers.
"""

from cobond_fmus import Component, Input, State, der
from suite.odes import Smooth
from suite.problem import ODEINT, RADAU, Problem


class Free(Component):
    """The phytochrome that is free, or bound to the first receptor."""

    y5 = Input(0.0, None, "Red-absorbing form on both receptors")
    y1 = State(1.0, None, "Red-absorbing form")
    y2 = State(0.0, None, "Far-red-absorbing form")
    y3 = State(0.0, None, "Red-absorbing form on the first receptor")
    y4 = State(0.0, None, "Far-red-absorbing form on the first receptor")

    equations = (
        der(y1) == -1.71 * y1 + 0.43 * y2 + 8.32 * y3 + 0.0007,
        der(y2) == 1.71 * y1 - 8.75 * y2,
        der(y3) == -10.03 * y3 + 0.43 * y4 + 0.035 * y5,
        der(y4) == 8.32 * y2 + 1.71 * y3 - 1.12 * y4,
    )


class Bound(Component):
    """The phytochrome on both receptors, and the enzyme that it binds."""

    y4 = Input(0.0, None, "Far-red-absorbing form on the first receptor")
    y5 = State(0.0, None, "Red-absorbing form on both receptors")
    y6 = State(0.0, None, "Far-red-absorbing form on both receptors")
    y7 = State(0.0, None, "Complex with the enzyme")
    y8 = State(0.0057, None, "Enzyme")

    _binding = 280 * y6 * y8
    equations = (
        der(y5) == -1.745 * y5 + 0.43 * y6 + 0.43 * y7,
        der(y6) == -_binding + 0.69 * y4 + 1.71 * y5 - 0.43 * y6 + 0.69 * y7,
        der(y7) == _binding - 1.81 * y7,
        der(y8) == -_binding + 1.81 * y7,
    )


def rates(t, y):
    y1, y2, y3, y4, y5, y6, y7, y8 = y.tolist()
    net = 280 * y6 * y8 - 1.81 * y7
    return [
        0.0007 - 1.71 * y1 + 0.43 * y2 + 8.32 * y3,
        1.71 * y1 - 8.75 * y2,
        0.43 * y4 + 0.035 * y5 - 10.03 * y3,
        8.32 * y2 + 1.71 * y3 - 1.12 * y4,
        0.43 * (y6 + y7) - 1.745 * y5,
        0.69 * (y4 + y7) + 1.71 * y5 - (0.43 + 280 * y8) * y6,
        net,
        -net,
    ]


PROBLEM = Problem(
    components={"free": Free, "bound": Bound},
    signals=[("bound.y5", "free.y5"), ("free.y4", "bound.y4")],
    stop_time=321.8122,
    record=[*(f"free.y{k}" for k in range(1, 5)), *(f"bound.y{k}" for k in range(5, 9))],
    ode=Smooth(rates, [1.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0057]),
    solvers=(ODEINT, RADAU),
    atol=1e-17,
    published_end=[
        0.7371312573325668e-3,
        0.1442485726316185e-3,
        0.5888729740967575e-4,
        0.1175651343283149e-2,
        0.2386356198831331e-2,
        0.6238968252742796e-2,
        0.2849998395185769e-2,
        0.2850001604814231e-2,
    ],
)
