"""Components that are hard on the master's error control."""

from cobond_fmus import Component, Input, Output, Parameter, State, cos, der, exp, sin, time


class LorenzX(Component):
    """The first of Lorenz's equations."""

    y = Input(0.0, None, "Second coordinate")
    x = State(1.0, None, "First coordinate")

    equations = (der(x) == 10 * (y - x),)


class LorenzYZ(Component):
    """The other two."""

    x = Input(0.0, None, "First coordinate")
    y = State(1.0, None, "Second coordinate")
    z = State(1.0, None, "Third coordinate")

    equations = (der(y) == x * (28 - z) - y, der(z) == x * y - 8 / 3 * z)


class Ringing(Component):
    """x = cos(w t), which no input disturbs."""

    w = Parameter(2000.0, None, "Angular frequency")
    x = State(1.0, None, "Position")
    v = State(0.0, None, "Velocity over w")

    equations = (der(x) == w * v, der(v) == -w * x)


class Balance(Component):
    """Its residual is zero but for rounding."""

    u = Input(0.0, None, "Any signal")
    x = State(1.0, None, "Its lagged value")
    residual = Output(None, "Zero")

    equations = (der(x) == u - x, residual == sin(x) ** 2 + cos(x) ** 2 - 1)


class Cell(Component):
    """A source of 400 V behind a resistance."""

    i = Input(0.0, None, "Current")
    u = Output(None, "Voltage")

    equations = (u == 400 - 0.2 * i,)


class ConstantPower(Component):
    """A load that has no current at 0 V."""

    tau = Parameter(1.0, "s", "Time in which the power decays")
    u = Input(400.0, None, "Voltage")
    i = Output(None, "Current")

    equations = (i == 1e5 * exp(-time / tau) / u,)
