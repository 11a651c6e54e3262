"""The Oregonator of Field and Noyes (1974), with an FMU for each of its three species.

It is stiff, and its bursts span five decades. The start, the span and the last row are those of
the Test Set for IVP Solvers.
"""

from cobond_fmus import Component, Input, State, der
from suite.odes import Smooth
from suite.problem import ODEINT, RADAU, Problem


class Acid(Component):
    """Bromous acid, which catalyses its own production."""

    y2 = Input(2.0, None, "Bromide")
    y1 = State(1.0, None, "Bromous acid")

    equations = (der(y1) == 77.27 * (y2 + y1 * (1 - 8.375e-6 * y1 - y2)),)


class Bromide(Component):
    """The inhibitor."""

    y1 = Input(1.0, None, "Bromous acid")
    y3 = Input(3.0, None, "Cerium(IV)")
    y2 = State(2.0, None, "Bromide")

    equations = (77.27 * der(y2) == y3 - (1 + y1) * y2,)


class Cerium(Component):
    """The oxidised catalyst, which lags behind the acid."""

    y1 = Input(1.0, None, "Bromous acid")
    y3 = State(3.0, None, "Cerium(IV)")

    equations = (der(y3) == 0.161 * (y1 - y3),)


def rates(t, y):
    acid, bromide, cerium = y.tolist()
    both = acid * bromide
    return [
        77.27 * (bromide - both + acid - 8.375e-6 * acid * acid),
        (cerium - bromide - both) / 77.27,
        0.161 * (acid - cerium),
    ]


PROBLEM = Problem(
    components={"acid": Acid, "bromide": Bromide, "cerium": Cerium},
    signals=[
        ("bromide.y2", "acid.y2"),
        ("acid.y1", "bromide.y1"),
        ("acid.y1", "cerium.y1"),
        ("cerium.y3", "bromide.y3"),
    ],
    stop_time=360.0,
    record=["acid.y1", "bromide.y2", "cerium.y3"],
    ode=Smooth(rates, [1.0, 2.0, 3.0]),
    solvers=(ODEINT, RADAU),
    published_end=[1.000814870318523, 1228.178521549917, 132.0554942846706],
)
