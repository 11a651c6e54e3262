"""The quadruple tank of Johansson (2000) in its minimum-phase setting, under two PI controllers.

It has four FMUs, and its clock starts at one hour. A set point steps a minute later.
"""

import math

from cobond_fmus import Component, Input, Output, Parameter, State, der, sqrt
from suite.odes import Timed
from suite.problem import Problem


class LeftColumn(Component):
    """One tank that drains into another. Lengths are in cm, and the pumps' signals in V."""

    A = Parameter(28.0, None, "Cross-section of each tank")
    a = Parameter(0.071, None, "Cross-section of each outlet")
    k_own = Parameter(0.7 * 3.33, None, "Flow into the lower tank, per volt of its own pump")
    k_other = Parameter(0.4 * 3.35, None, "Flow into the upper tank, per volt of the other pump")
    v_own = Input(3.0, None, "Signal of its own pump")
    v_other = Input(3.0, None, "Signal of the other pump")
    lower = State(12.4, None, "Level of the lower tank")
    upper = State(1.8, None, "Level of the upper tank")

    _between, _out = a * sqrt(2 * 981 * upper), a * sqrt(2 * 981 * lower)
    equations = (
        A * der(lower) == k_own * v_own + _between - _out,
        A * der(upper) == k_other * v_other - _between,
    )


class RightColumn(LeftColumn):
    """The other two tanks."""

    A = Parameter(32.0, None, "Cross-section of each tank")
    a = Parameter(0.057, None, "Cross-section of each outlet")
    k_own = Parameter(0.6 * 3.35, None, "Flow into the lower tank, per volt of its own pump")
    k_other = Parameter(0.3 * 3.33, None, "Flow into the upper tank, per volt of the other pump")
    lower = State(12.7, None, "Level of the lower tank")
    upper = State(1.4, None, "Level of the upper tank")


class LeftControl(Component):
    """A PI controller behind a level sensor of 0.5 V/cm."""

    K = Parameter(3.0, None, "Gain")
    T_i = Parameter(30.0, None, "Integral time")
    target = Input(0.0, None, "Set point")
    level = Input(0.0, None, "Level")
    integral = State(3.0, None, "Integral part")
    v = Output(None, "Signal of the pump")

    _proportional = K * 0.5 * (target - level)
    equations = (T_i * der(integral) == _proportional, v == _proportional + integral)


class RightControl(LeftControl):
    """The other controller."""

    K = Parameter(2.7, None, "Gain")
    T_i = Parameter(40.0, None, "Integral time")


def rates(t, y, target):
    *levels, integral1, integral2 = y.tolist()
    speed1, speed2, speed3, speed4 = (math.sqrt(1962 * level) for level in levels)
    error1, error2 = target - levels[0], 12.7 - levels[1]
    pump1, pump2 = 3.33 * (1.5 * error1 + integral1), 3.35 * (1.35 * error2 + integral2)
    return [
        (0.071 * (speed3 - speed1) + 0.7 * pump1) / 28,
        (0.057 * (speed4 - speed2) + 0.6 * pump2) / 32,
        (0.4 * pump2 - 0.071 * speed3) / 28,
        (0.3 * pump1 - 0.057 * speed4) / 32,
        error1 / 20,
        1.35 * error2 / 40,
    ]


def update(count, y):
    return y, 15.4 if count else 12.4


PROBLEM = Problem(
    components={"left": LeftColumn, "right": RightColumn, "pi1": LeftControl, "pi2": RightControl},
    signals=[
        ("left.lower", "pi1.level"),
        ("right.lower", "pi2.level"),
        ("pi1.v", "left.v_own"),
        ("pi1.v", "right.v_other"),
        ("pi2.v", "right.v_own"),
        ("pi2.v", "left.v_other"),
    ],
    formulas={"pi1.target": "12.4 if t < 3660 else 15.4", "pi2.target": "12.7"},
    start_time=3600.0,
    stop_time=4000.0,
    record=["left.lower", "right.lower", "left.upper", "right.upper"],
    ode=Timed(rates, [12.4, 12.7, 1.8, 1.4, 3.0, 3.0], [3660.0], update),
    outputs=lambda times, states: states[:, :4],
)
