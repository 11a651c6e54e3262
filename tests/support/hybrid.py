"""Small models that are hard on a solver, each with a known solution."""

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
    exp,
    sign,
    sin,
    sqrt,
    time,
    where,
)

FILE = __file__


class Ball(Component):
    e = Parameter(0.7, min=0, max=1)
    floor = Parameter(0.0)
    x = State(1.0)
    v = State(0.0)

    equations = (der(x) == v, der(v) == -9.81)
    events = (When(x < floor, after(v) == -e * v),)
    energy = v**2 / 2 + 9.81 * x


def impact_times(count, e=0.7):
    fall = (2 / 9.81) ** 0.5
    return [fall * (1 + 2 * sum(e**k for k in range(1, n + 1))) for n in range(count)]


class Tracker(Component):
    """x = size * sin(time), however stiff."""

    rate = Parameter(1.0)
    size = Parameter(1.0)
    w = Parameter(1.0, "1/s")
    x = State(0.0)

    equations = (der(x) == rate * (size * sin(w * time) - x) + size * w * cos(w * time),)


class Chain(Component):
    """Integrators in a row, all from zero."""

    u = Input(0.0)
    a = State(0.0)
    b = State(0.0)
    c = State(0.0)
    d = State(0.0)

    equations = (der(a) == u, der(b) == a, der(c) == b, der(d) == c)


class Noise(Component):
    """The rate of `nothing` is zero but for rounding."""

    x = State(0.0)
    nothing = State(0.0)

    equations = (der(x) == 1, der(nothing) == sin(2 * x) - 2 * sin(x) * cos(x))


class Robertson(Component):
    a = State(1.0)
    b = State(0.0)
    c = State(0.0)

    equations = (
        der(a) == -0.04 * a + 1e4 * b * c,
        der(b) == 0.04 * a - 1e4 * b * c - 3e7 * b**2,
        der(c) == 3e7 * b**2,
    )


class Crests(Component):
    """Counts brief crossings while no state asks for short steps."""

    x = State(0.0)
    count = Discrete(0.0)

    equations = (der(x) == 1,)
    events = (When(sin(20 * x) > 0.999, after(count) == count + 1),)


class Sliding(Component):
    x = State(300.5)

    equations = (der(x) == where(x > 300, -1, 2),)


class Sticking(Component):
    """Dry friction stops it at t = 2, and then holds it."""

    v = State(1.0)

    equations = (der(v) == 0.5 - sign(v),)


class Root(Component):
    u = Input(1.0)
    y = Output()

    equations = (y == sign(u) * sqrt(u),)


class Lambert(Component):
    """w * exp(w) = x has no closed form, and no solution below -1/e."""

    slope = Parameter(1.0)
    x = State(1.0)
    area = State(0.0)
    w = Output()

    equations = (der(x) == slope, w * exp(w) == x, der(area) == w)


class Draining(Component):
    """Its equation is undefined after t = 1."""

    level = State(1.0)
    gone = State(0.0)
    u = Input(0.0)
    ratio = Output()
    logistic = Output()

    equations = (
        der(level) == -1,
        der(gone) == sqrt(level),
        ratio == 1 / u,
        logistic == 1 / (1 + exp(1000 * level)),
    )


class Blowup(Component):
    x = State(1.0)

    equations = (der(x) == x**2,)
