"""A relay with hysteresis heats a room through a radiator, for a day.

The relay switches on a signal from the other FMU, and its own state is not recorded.
"""

import math

from cobond_fmus import (
    Component,
    Discrete,
    Input,
    Output,
    Parameter,
    State,
    When,
    after,
    der,
    sin,
    time,
)
from suite.odes import Switched
from suite.problem import Problem

DAILY = 2 * math.pi / 86400


class Heater(Component):
    """A radiator of 3 kW under a relay. Temperatures are in °C, and the rest in SI."""

    T_air = Input(0.0, None, "Temperature of the air")
    T = State(18.0, None, "Temperature of the radiator")
    on = Discrete(1.0, None, "Whether it heats")
    Q = Output(None, "Heat flow into the air")

    equations = (2e4 * der(T) == 3000 * on - Q, Q == 100 * (T - T_air))
    events = (When(T_air > 21, after(on) == 0), When(T_air < 19, after(on) == 1))


class Room(Component):
    """Air inside a wall, with 5 K of daily swing outside. Temperatures are in °C."""

    w = Parameter(DAILY, None, "Angular frequency of the swing")
    Q = Input(0.0, None, "Heat flow into the air")
    T_air = State(18.0, None, "Temperature of the air")
    T_wall = State(14.0, None, "Temperature of the wall")

    equations = (
        1e5 * der(T_air) == Q - 200 * (T_air - T_wall),
        5e6 * der(T_wall) == 200 * (T_air - T_wall) - 100 * (T_wall - 5 * sin(w * time)),
    )


def rates(t, y, is_on):
    radiator, air, wall = y.tolist()
    given, taken = 100 * (radiator - air), 200 * (air - wall)
    lost = 100 * wall - 500 * math.sin(DAILY * t)
    return [(3000 * is_on - given) / 2e4, (given - taken) / 1e5, (taken - lost) / 5e6]


def indicator(t, y, is_on):
    return y[1] - 21 if is_on else 19 - y[1]


PROBLEM = Problem(
    components={"heater": Heater, "room": Room},
    signals=[("room.T_air", "heater.T_air"), ("heater.Q", "room.Q")],
    stop_time=86400.0,
    record=["heater.T", "room.T_air", "room.T_wall"],
    ode=Switched(rates, [18.0, 18.0, 14.0], indicator, starts_on=True),
)
