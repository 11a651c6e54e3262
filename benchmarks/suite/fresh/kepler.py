"""Three orbits at an eccentricity of 0.9: problem D5 of Hull, Enright, Fellen and Sedgwick (1972).

The gravity is an FMU with no states, and varies 361-fold along the orbit.
"""

import math

import numpy as np

from cobond_fmus import Component, Input, Output, State, der
from suite.odes import Smooth
from suite.problem import DOP853, Problem

ECCENTRICITY = 0.9
CLOSEST, FASTEST = 1 - ECCENTRICITY, math.sqrt((1 + ECCENTRICITY) / (1 - ECCENTRICITY))


class Satellite(Component):
    """A point in a plane, which starts at its periapsis."""

    ax = Input(0.0, None, "Acceleration along x")
    ay = Input(0.0, None, "Acceleration along y")
    x = State(CLOSEST, None, "Position along the major axis")
    y = State(0.0, None, "Position across it")
    vx = State(0.0, None, "Velocity along x")
    vy = State(FASTEST, None, "Velocity along y")

    equations = (der(x) == vx, der(y) == vy, der(vx) == ax, der(vy) == ay)


class Gravity(Component):
    """The field of a unit mass at the origin."""

    x = Input(1.0, None, "Position along x")
    y = Input(0.0, None, "Position along y")
    ax = Output(None, "Acceleration along x")
    ay = Output(None, "Acceleration along y")

    equations = (ax == -x / (x**2 + y**2) ** 1.5, ay == -y / (x**2 + y**2) ** 1.5)


def rates(t, state):
    x, y, vx, vy = state.tolist()
    pull = -(math.hypot(x, y) ** -3)
    return [vx, vy, pull * x, pull * y]


def solution(times):
    """By Kepler's equation, whose fixed-point iteration contracts by the eccentricity."""
    anomaly = times
    for _ in range(400):
        anomaly = times + ECCENTRICITY * np.sin(anomaly)
    c, s, minor = np.cos(anomaly), np.sin(anomaly), math.sqrt(1 - ECCENTRICITY**2)
    radius = 1 - ECCENTRICITY * c
    return np.column_stack([c - ECCENTRICITY, minor * s, -s / radius, minor * c / radius])


PROBLEM = Problem(
    components={"satellite": Satellite, "gravity": Gravity},
    signals=[
        ("satellite.x", "gravity.x"),
        ("satellite.y", "gravity.y"),
        ("gravity.ax", "satellite.ax"),
        ("gravity.ay", "satellite.ay"),
    ],
    stop_time=20.0,
    record=["satellite.x", "satellite.y", "satellite.vx", "satellite.vy"],
    ode=Smooth(rates, [CLOSEST, 0.0, 0.0, FASTEST]),
    solvers=(DOP853, DOP853),
    solution=solution,
)
