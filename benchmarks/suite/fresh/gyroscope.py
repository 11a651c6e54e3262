"""A vibrating MEMS gyroscope rings up at 10 kHz, and feels a turn that swings at 100 Hz.

Coriolis forces join its two modes. One moves by micrometres and the other by a nanometre.
"""

import math

from cobond_fmus import Component, Input, Parameter, State, der, pi, sin, time
from suite.odes import Smooth
from suite.problem import Problem


class DriveMode(Component):
    """The proof mass along the axis on which a comb drives it at resonance."""

    f = Parameter(1e4, "Hz", "Natural frequency")
    Q = Parameter(80.0, "1", "Quality factor")
    a = Parameter(250.0, "m/s^2", "Amplitude of the comb's force, per mass")
    turn = Input(0.0, "rad/s", "Rate of turn")
    v_sense = Input(0.0, "m/s", "Velocity of the other mode")
    x = State(0.0, "m", "Displacement")
    v = State(0.0, "m/s", "Velocity")

    _w = 2 * pi * f
    equations = (
        der(x) == v,
        der(v) == a * sin(_w * time) - _w / Q * v - _w**2 * x + 2 * turn * v_sense,
    )


class SenseMode(Component):
    """The proof mass across that axis, tuned a little higher."""

    f = Parameter(1.05e4, "Hz", "Natural frequency")
    Q = Parameter(20.0, "1", "Quality factor")
    turn = Input(0.0, "rad/s", "Rate of turn")
    v_drive = Input(0.0, "m/s", "Velocity of the other mode")
    x = State(0.0, "m", "Displacement")
    v = State(0.0, "m/s", "Velocity")

    _w = 2 * pi * f
    equations = (der(x) == v, der(v) == -_w / Q * v - _w**2 * x - 2 * turn * v_drive)


DRIVE, SENSE = math.tau * 1e4, math.tau * 1.05e4
TURN = "0.5 * sin(200 * pi * t)"


def rates(t, state):
    x, vx, y, vy = state.tolist()
    coriolis = math.sin(math.tau * 100 * t)
    ax = 250 * math.sin(DRIVE * t) + coriolis * vy - DRIVE * (vx / 80 + DRIVE * x)
    return [vx, ax, vy, -coriolis * vx - SENSE * (vy / 20 + SENSE * y)]


PROBLEM = Problem(
    components={"drive": DriveMode, "sense": SenseMode},
    signals=[("drive.v", "sense.v_drive"), ("sense.v", "drive.v_sense")],
    formulas={"drive.turn": TURN, "sense.turn": TURN},
    stop_time=0.015,
    record=["drive.x", "drive.v", "sense.x", "sense.v"],
    ode=Smooth(rates, [0.0] * 4),
    atol=[1e-20, 1e-15, 1e-23, 1e-18],
)
