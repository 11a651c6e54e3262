"""Models with long arrays, each of another kind."""

import numpy as np

from cobond_fmus import (
    Component,
    Discrete,
    Electrical,
    Every,
    Input,
    ListParameter,
    Output,
    Parameter,
    Size,
    State,
    Thermal,
    When,
    after,
    arange,
    bond,
    constant,
    cos,
    delay,
    der,
    exp,
    interpolate,
    maximum,
    sin,
    time,
    where,
)
from cobond_fmus.library import ThermalResistance

SECOND = constant(1, "s")


class Fluxes(Component):
    """Finite volumes, with a nonlinear flux that has its own equations at both ends."""

    n = Size(24)
    feed = Input(2.0)
    k = Parameter(500.0, size=n - 1, above=0)
    c = State(1 + sin(arange(n)) / 2, size=n)
    lost = State(0.0)
    q = Output(size=n + 1)
    share = Output(size=n)
    equations = (
        q[0] == feed,
        q[1:-1] / k == (c[:-1] - c[1:]) * (1 + c[1:] ** 2),
        q[-1] == c[-1] + q[-2] / 10,
        der(c) + c * abs(c - 1) == q[:-1] - q[1:],
        der(lost) == q[-1] + (c * abs(c - 1)).sum(),
        share * c.sum() == c[::-1],
    )


class Strides(Component):
    """Arrays of three sizes, read backwards and in steps. Two equations are solved together."""

    weights = ListParameter(list(np.linspace(1, 3, 60)))
    x = State(list(np.cos(np.arange(120))), size=120)
    y = State(0.5, size=60)
    gain = Parameter(list(np.linspace(2, 1, 40)))
    u = Input(0.25, size=40)
    a, b = Output(size=40), Output(size=40)
    z = Output(size=120)
    dot = Output()
    equations = (
        a + gain * b == x[::3] + u,
        gain * a - b == x[::-3],
        z[::2] == y * weights,
        z[:0:-2] == x[1::2] + z[::2] + a[7],
        der(x[:40]) == b - z[80:] - 3 * x[:40],
        der(x[40::2]) == a[::-1] - 900 * x[40::2],
        der(x[41::2]) == z[1::3] - x[41::2] + weights[20:],
        der(y) == x[60:] - y + weights[3],
        dot == weights @ y + z[5:100:4].sum(),
    )


class Neurons(Component):
    """Events for each element and for all, switches that equations read, and a clock."""

    n = Size(21)
    onset = Parameter(SECOND * arange(n) / 50, "s", size=n)
    v, held = State(0.0, size=n), Discrete(0.0, size=n)
    spikes = Discrete(0.0, size=n)
    drive = Output(size=n)
    level = Output(size=n)
    equations = (
        drive[0] == 1.1,
        drive[1:] == where(time > onset[1:], 2.3 + arange(n - 1) / 7, 0) + held[:-1] / 9,
        der(v) * SECOND == drive - where(v > 0.43, v / 3, 0),
        level == 2 * spikes,
    )
    events = (
        When(v + drive / 1000 > 1, after(v) == 0, after(spikes) == spikes + 1 + after(v)),
        Every(0.3 * SECOND, after(held[1:]) == v[:-1], after(held[0]) == v.sum() / n),
        When(spikes.sum() > 30.5, after(held) == -1),
    )


class Wall(Component):
    n = Size(20)
    G = Parameter(40.0, "W/K", size=n, above=0)
    C = Parameter(1.0, "J/K")
    T = State(300.0, "K", size=n)
    heating = Input(0.0, "W", size=n)
    face = Thermal()
    equations = (
        face.Phi == G[0] * (face.T - T[0]),
        C * der(T[0]) == face.Phi - G[1] * (T[0] - T[1]) + heating[0],
        C * der(T[1:-1])
        == G[1:-1] * (T[:-2] - T[1:-1]) - G[2:] * (T[1:-1] - T[2:]) + heating[1:-1],
        C * der(T[-1]) == G[-1] * (T[-2] - T[-1]) + heating[-1],
    )
    energy = (C * T).sum()
    supplied = heating.sum()


class House(Component):
    """Arrays within parts, with sizes, values and inputs passed down."""

    m = Size(25)
    G = Parameter(30.0, "W/K", size=m, above=0)
    doubled = Parameter(2 * G, "W/K", size=m)
    walls = (Wall(n=m, G=doubled, T=280), Wall(n=m + 5, C=2, T=list(np.linspace(290, 320, 30))))
    film = ThermalResistance()
    outside = Thermal()
    spread = Output("K")
    connections = (bond(outside, film.a), bond(film.b, walls[0].face, walls[1].face))
    equations = (
        walls[0].heating == G * (walls[1].T[5:] - walls[0].T) / 100,
        spread == walls[1].T[-1] - walls[0].T.sum() / m,
    )


class Pack(Component):
    """Cells in parallel: a port's flow is a sum."""

    n = Size(30)
    charges, yields = ListParameter([0, 0.3, 1], "1"), ListParameter([1, 0.9, 0.5], "1")
    R = Parameter(constant(0.1, "Ohm") * (1 + (arange(n) + 1) / n), "Ohm", size=n, above=0)
    soc = State(0.2 + arange(n) / 40, "1", size=n)
    i = Output("A", size=n)
    port = Electrical()
    equations = (
        port.u == constant(1, "V") * (3 + soc) + R * i,
        port.i == i.sum(),
        der(soc) == interpolate(soc, charges, yields) * i / constant(100, "A*s"),
    )


class MeanField(Component):
    """Each element depends on all, so the Jacobian is full. Some kinks lie at known times."""

    x = State(cos(arange(22)), size=22)
    late = Output(size=22)
    equations = (
        der(x) == 300 * (x.sum() / 22 - x) + maximum(time / SECOND - arange(22) / 22, 0),
        late == delay(x, 0.1 * SECOND),
    )


class Recurrence(Component):
    x, y = State(1.0, size=21), Output(size=21)
    equations = (y[0] == x[0], y[1:] == y[:-1] / 2 + x[1:], der(x) == -y)


class LoopThroughASum(Component):
    x, y, level = State(1.0, size=20), Output(size=20), Output()
    equations = (y == level - x * arange(20), y.sum() == 3, der(x) == y - x)


class ImplicitElements(Component):
    x, y = State(1.0, size=20), Output(size=20)
    equations = (y + exp(y) == x, der(x) == -y)


class TiedEnds(Component):
    x, force = State(1.0, size=20), Output()
    equations = (der(x[0]) == force, der(x[1:]) == -x[1:] * arange(19), x[0] == x[-1])
