"""The parts of the coupling benchmarks and of the bouncing ball that the library lacks."""

from math import pi

from cobond_fmus import (
    Component,
    Input,
    Output,
    Parameter,
    State,
    Translational,
    When,
    after,
    der,
    sign,
    sqrt,
)


class Oscillator(Component):
    """A mass on a spring to the ground, pushed by a force."""

    m = Parameter(1.0, "kg", "Mass", above=0)
    k = Parameter(4 * pi**2, "N/m", "Stiffness to the ground", min=0)
    F = Input(0.0, "N", "Force on the mass")
    x = State(0.0, "m", "Position")
    v = State(0.0, "m/s", "Velocity")

    equations = (der(x) == v, m * der(v) == F - k * x)


class TiedOscillator(Component):
    """An oscillator that holds the spring and damper which tie it to another."""

    m = Parameter(1.0, "kg", "Mass", above=0)
    k = Parameter(4 * pi**2, "N/m", "Stiffness to the ground", min=0)
    k_tie = Parameter(16 * pi**2, "N/m", "Stiffness of the tie", min=0)
    d_tie = Parameter(2.0, "N*s/m", "Damping of the tie", min=0)
    x_other = Input(0.0, "m", "The other's position")
    v_other = Input(0.0, "m/s", "The other's velocity")
    x = State(0.0, "m", "Position")
    v = State(0.0, "m/s", "Velocity")
    F = Output("N", "Force on the other")

    equations = (
        F == k_tie * (x - x_other) + d_tie * (v - v_other),
        der(x) == v,
        m * der(v) == -F - k * x,
    )


class DrivenPart(Component):
    """The part of a rigid body that is given a force, and answers with its acceleration."""

    m = Parameter(1.0, "kg", "Mass", above=0)
    d = Parameter(1.0, "N*s/m", "Damping", min=0)
    k = Parameter(100.0, "N/m", "Stiffness", min=0)
    F = Input(0.0, "N", "Force from the other part")
    x = State(1.0, "m", "Position")
    v = State(0.0, "m/s", "Velocity")
    a = Output("m/s^2", "Acceleration")

    equations = (m * a == F - k * x - d * v, der(x) == v, der(v) == a)


class DraggedPart(Component):
    """The part of a rigid body that is given an acceleration, and answers with a force."""

    m = Parameter(2.0, "kg", "Mass", above=0)
    d = Parameter(0.5, "N*s/m", "Damping", min=0)
    k = Parameter(50.0, "N/m", "Stiffness", min=0)
    a = Input(0.0, "m/s^2", "Acceleration")
    x = State(1.0, "m", "Position")
    v = State(0.0, "m/s", "Velocity")
    F = Output("N", "Force on the other part")

    equations = (F == -(m * a + d * v + k * x), der(x) == v, der(v) == a)


class RootSuspension(Component):
    """A spring beside a damper whose force grows with the square root of the speed."""

    k = Parameter(15000.0, "N/m", "Stiffness", min=0)
    F_d = Parameter(900.0, "N", "The damper's force at v_d", min=0)
    v_d = Parameter(1.0, "m/s", "Reference speed", above=0)
    s = State(0.0, "m", "Stretch")
    F = Output("N", "Tension")
    a = Translational(takes="v")
    b = Translational(takes="v")

    equations = (
        der(s) == b.v - a.v,
        F == k * s + F_d * sign(b.v - a.v) * sqrt(abs(b.v - a.v) / v_d),
        a.F == -F,
        b.F == F,
    )
    energy = k * s**2 / 2
    dissipation = (F - k * s) * (b.v - a.v)


class Ball(Component):
    """A point mass above a rigid floor at h = 0."""

    m = Parameter(1.0, "kg", "Mass", above=0)
    g = Parameter(9.81, "m/s^2", "Gravity")
    e = Parameter(0.8, "1", "Share of its speed that it keeps in a bounce", min=0, max=1)
    h = State(1.0, "m", "Height")
    v = State(0.0, "m/s", "Velocity")

    equations = (der(h) == v, der(v) == -g)
    events = (When(h < 0, after(v) == -e * v),)
    energy = m * v**2 / 2 + m * g * h


class Odometer(Component):
    """Follows a position by integrating its velocity."""

    v = Input(0.0, "m/s", "Velocity")
    x = State(1.0, "m", "Position")

    equations = (der(x) == v,)
