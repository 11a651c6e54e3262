"""The heat equation on 100 cells, cut in the middle. One wall steps to 1; the other stays at 0.

Only two of the hundred states cross the cut.
"""

import numpy as np

from cobond_fmus import Component, Input, State, der
from suite.odes import Smooth
from suite.problem import Problem

CELLS = 100
RATE = (CELLS + 1) ** 2
"""The diffusivity, 1, over the squared length of a cell."""
LEFT, RIGHT = range(1, 51), range(51, 101)


def _half(name: str, cells: range, neighbour: int) -> type:
    variables = {neighbour: Input(0.0, None, "Temperature of the cell beyond the cut")}
    variables |= {k: State(0.0, None, f"Temperature of cell {k}") for k in cells}
    u = {0: 1, **variables, CELLS + 1: 0}
    body = {f"u{k}": variable for k, variable in variables.items()}
    body["equations"] = tuple(der(u[k]) == RATE * (u[k - 1] - 2 * u[k] + u[k + 1]) for k in cells)
    return type(name, (Component,), {"__module__": __name__, "__doc__": "Half of a rod.", **body})


LeftHalf = _half("LeftHalf", LEFT, neighbour=RIGHT[0])
RightHalf = _half("RightHalf", RIGHT, neighbour=LEFT[-1])


def rates(t, u):
    change = np.convolve(u, (RATE, -2 * RATE, RATE), "same")
    change[0] += RATE
    return change


def solution(times):
    """The steady line, less the sine modes by which the start differs from it."""
    k = np.arange(1, CELLS + 1)
    angles = np.pi * k / (CELLS + 1)
    steady, modes = 1 - k / (CELLS + 1), np.sin(np.outer(k, angles))
    decay = np.exp(-4 * RATE * np.outer(times, np.sin(angles / 2) ** 2))
    return steady - (decay * (modes @ steady) * 2 / (CELLS + 1)) @ modes


PROBLEM = Problem(
    components={"left": LeftHalf, "right": RightHalf},
    signals=[("right.u51", "left.u51"), ("left.u50", "right.u50")],
    stop_time=1.0,
    record=[*(f"left.u{k}" for k in LEFT), *(f"right.u{k}" for k in RIGHT)],
    ode=Smooth(rates, [0.0] * CELLS),
    solution=solution,
)
