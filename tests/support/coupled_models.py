"""Small components that put the master on the spot."""

from cobond_fmus import (
    Component,
    Discrete,
    Input,
    Output,
    Parameter,
    State,
    When,
    after,
    cos,
    der,
    where,
)


class Integrator(Component):
    k = Parameter(1.0, "1/s", "Gain")
    u = Input(0.0, "1", "Rate")
    x = State(0.0, "1", "Integral")

    equations = (der(x) == k * u,)


class Cosine(Component):
    u = Input(0.0, "1", "Angle")
    y = Output("1", "Its cosine")

    equations = (y == cos(u),)


class Parabola(Component):
    c = Input(0.0, "1", "Offset")
    u = Input(0.0, "1", "Argument")
    y = Output("1", "u squared plus c")

    equations = (y == u**2 + c,)


class Relay(Component):
    u = Input(0.0, "1", "Signal")
    y = Output("1", "Its opposite sign")

    equations = (y == where(u > 0, -1, 1),)


class Counter(Component):
    u = Input(0.0, "m/s", "Velocity")
    n = Discrete(0.0, "1", "How often it has turned positive")

    events = (When(u > 0, after(n) == n + 1),)


class Sawtooth(Component):
    u = Input(0.0, "m/s", "Velocity")
    top = Parameter(0.3, "m", "Distance between resets")
    x = State(0.0, "m", "Distance since the last reset")

    equations = (der(x) == u,)
    events = (When(x > top, after(x) == 0),)
