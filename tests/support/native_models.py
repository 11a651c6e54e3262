"""Small models whose behaviour is known, for the tests of native FMUs."""

from cobond_fmus import (
    Component,
    Discrete,
    Every,
    Input,
    Output,
    Parameter,
    State,
    When,
    after,
    der,
    exp,
    sin,
    sqrt,
    time,
    where,
)


class Lag(Component):
    tau = Parameter(1.0, above=0, max=1e6)
    gain = Parameter(1.0, min=0)
    u = Input(0.0)
    x = State(0.0)
    y = Output()
    equations = (tau * der(x) == u - x, y == gain * x + u**2)


class Oscillator(Component):
    w = Parameter(1.0)
    x = State(1.0)
    v = State(0.0)
    equations = (der(x) == v, der(v) == -(w**2) * x)


class Chain(Component):
    """x6 = t^6 / 720 leaves zero more slowly than any step of order 5 can follow."""

    u = Input(1.0)
    x1, x2, x3 = State(0.0), State(0.0), State(0.0)
    x4, x5, x6 = State(0.0), State(0.0), State(0.0)
    equations = (
        *(der(x1) == u, der(x2) == x1, der(x3) == x2),
        *(der(x4) == x3, der(x5) == x4, der(x6) == x5),
    )


class Difference(Component):
    a, b = Input(0.0), Input(0.0)
    x = State(0.0)
    equations = (der(x) == a - b,)


class Robertson(Component):
    u = Input(0.0)
    a, b, c = State(1.0), State(0.0), State(0.0)
    equations = (
        der(a) == -0.04 * a + 1e4 * b * c + u,
        der(b) == 0.04 * a - 1e4 * b * c - 3e7 * b**2,
        der(c) == 3e7 * b**2,
    )


class VanDerPol(Component):
    mu = Parameter(1000.0)
    u = Input(0.0)
    x, v = State(2.0), State(0.0)
    equations = (der(x) == v, der(v) == mu * (1 - x**2) * v - x + u)


class FastAndSlow(Component):
    u = Input(1.0)
    fast, slow = State(0.0), State(0.0)
    equations = (5e-3 * der(fast) == u - fast, 600 * der(slow) == fast - slow)


class Blowup(Component):
    x = State(1.0)
    u = Input(1.0)
    equations = (der(x) == sqrt(u) * x**2,)


class Diode(Component):
    """A diode and a resistor in series, and a root of zero slope: neither has a closed form."""

    u = Input(0.0)
    floor = Input(0.0)
    v, z, w = Output(), Output(), Output(guess=1.0)
    q = State(0.0)
    equations = (
        1e-12 * (exp(v / 0.025) - 1) + sin(v) / 1e9 == (u - v) / 1e3,
        z * abs(z) + z**5 == u,
        exp(w) + w**2 == 2 + floor,
        der(q) == z,
    )


class Ball(Component):
    e = Parameter(0.7)
    g = Parameter(9.81)
    floor = Input(0.0)
    x, v = State(1.0), State(0.0)
    equations = (der(x) == v, der(v) == -g)
    events = (When(x < floor, after(v) == -e * v),)
    energy = v**2 / 2 + g * x


class Brake(Component):
    """An event that slows a motion without turning it back."""

    x, v = State(0.0), State(1.0)
    equations = (der(x) == v, der(v) == 0)
    events = (When(x > 1, after(v) == v / 10),)


class Relay(Component):
    level = Parameter(0.0)
    rate = Parameter(1.0)
    x = State(1.0)
    equations = (der(x) == where(x > level, -rate, rate),)


class Comparator(Component):
    u = Input(0.0)
    y = Output()
    count = Discrete(0.0)
    equations = (y == where(u > 1, u, -1),)
    events = (When(u > 1, after(count) == count + 1),)


class Peaks(Component):
    """Counts brief excursions that no state gives away."""

    count = Discrete(0.0)
    w = Parameter(100.0)
    events = (When(sin(w * time) > 0.999, after(count) == count + 1),)


class Tank(Component):
    """Its rate is undefined beyond its switch."""

    x = State(1.0)
    equations = (der(x) == where(x > 0, -1 - sqrt(x), 0),)


class Sampler(Component):
    period = Parameter(0.1)
    on_at = Parameter(0.25)
    u = Input(0.0)
    held, ticks = Discrete(0.0), Discrete(0.0)
    x = State(0.0)
    equations = (der(x) == where(time >= on_at, 1, 0),)
    events = (Every(period, after(held) == u, after(ticks) == ticks + 1),)
