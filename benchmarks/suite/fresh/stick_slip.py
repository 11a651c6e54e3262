"""A block that is pulled through a soft spring sticks and slips. The cut crosses the friction.

The LuGre model and the experiment are from Canudas de Wit, Olsson, Åström and Lischinsky (1995).
The bristles bend by micrometres, while the block moves by metres.
"""

import math

from cobond_fmus import Component, Parameter, State, Translational, der, exp, time
from suite.odes import Smooth
from suite.problem import RADAU, Problem, Solver


class Block(Component):
    """A mass on a spring whose other end moves at a constant speed."""

    m = Parameter(1.0, "kg", "Mass")
    k = Parameter(2.0, "N/m", "Stiffness")
    v_pull = Parameter(0.1, "m/s", "Speed of the spring's end")
    x = State(0.0, "m", "Position")
    v = State(0.0, "m/s", "Velocity")
    sole = Translational(takes="F")

    equations = (der(x) == v, m * der(v) == k * (v_pull * time - x) + sole.F, sole.v == v)


class Friction(Component):
    """Elastic bristles that give way along a Stribeck curve."""

    sigma0 = Parameter(1e5, "N/m", "Stiffness of the bristles")
    sigma1 = Parameter(math.sqrt(1e5), "N*s/m", "Damping of the bristles")
    sigma2 = Parameter(0.4, "N*s/m", "Viscous friction")
    F_c = Parameter(1.0, "N", "Coulomb friction")
    F_s = Parameter(1.5, "N", "Static friction")
    v_s = Parameter(1e-3, "m/s", "Stribeck velocity")
    z = State(0.0, "m", "Deflection of the bristles")
    contact = Translational(takes="v")

    _level = F_c + (F_s - F_c) * exp(-((contact.v / v_s) ** 2))
    _bending = contact.v - sigma0 * abs(contact.v) * z / _level
    equations = (
        der(z) == _bending,
        contact.F == sigma0 * z + sigma1 * _bending + sigma2 * contact.v,
    )


def rates(t, y):
    x, v, z = y.tolist()
    dz = v - 2e5 * z * abs(v) / (2 + math.exp(-1e6 * v * v))
    return [v, 0.2 * t - 2 * x - 1e5 * z - 1e5**0.5 * dz - 0.4 * v, dz]


PROBLEM = Problem(
    components={"block": Block, "friction": Friction},
    bonds=[("block.sole", "friction.contact")],
    stop_time=20.0,
    record=["block.x", "block.v", "friction.z"],
    ode=Smooth(rates, [0.0, 0.0, 0.0]),
    solvers=(RADAU, Solver("Radau", 1e-12)),
    atol=[1e-15, 1e-15, 1e-19],
)
