"""A thermal explosion after Semenov, with the reaction cut from the vessel that it heats.

The mixture smoulders for minutes, burns out in a moment, and cools down.
"""

import math

from cobond_fmus import Component, Input, Output, Parameter, State, der, exp
from suite.odes import Smooth
from suite.problem import DOP853, Problem, Solver


class Reaction(Component):
    """One exothermic step of first order, at the rate of Arrhenius."""

    A = Parameter(2e7, "1/s", "Frequency factor")
    T_a = Parameter(1e4, "K", "Activation temperature")
    heat = Parameter(4e5, "J", "Heat of the whole reaction")
    T = Input(400.0, "K", "Temperature")
    fuel = State(1.0, "1", "Share of the fuel that is left")
    P = Output("W", "Heat release")

    _rate = A * exp(-T_a / T) * fuel
    equations = (der(fuel) == -_rate, P == heat * _rate)


class Vessel(Component):
    """A well-stirred mixture that loses heat to a wall at a fixed temperature."""

    C = Parameter(1000.0, "J/K", "Heat capacity")
    G = Parameter(10.0, "W/K", "Conductance to the wall")
    T_wall = Parameter(400.0, "K", "Temperature of the wall")
    P = Input(0.0, "W", "Heat release")
    T = State(400.0, "K", "Temperature")

    equations = (C * der(T) == P - G * (T - T_wall),)


def rates(t, y):
    fuel, T = y.tolist()
    burning = 2e7 * fuel * math.exp(-1e4 / T)
    return [-burning, 400 * burning + 4 - T / 100]


PROBLEM = Problem(
    components={"reaction": Reaction, "vessel": Vessel},
    signals=[("vessel.T", "reaction.T"), ("reaction.P", "vessel.P")],
    stop_time=600.0,
    record=["reaction.fuel", "vessel.T"],
    ode=Smooth(rates, [1.0, 400.0]),
    solvers=(Solver("Radau", 1e-12), DOP853),
)
