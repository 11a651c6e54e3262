"""Motion along a line. An open flange that takes the velocity is fixed to the frame."""

from cobond_fmus import (
    Component,
    Equations,
    Input,
    Output,
    Parameter,
    State,
    Translational,
    clip,
    der,
    exp,
    maximum,
    tanh,
    where,
)


class ForceSource(Component):
    """Ideal source: it pushes with its force whatever the velocity."""

    F = Input(0.0, "N", "Force delivered")
    flange = Translational(takes="v")

    equations: Equations = (flange.F == -F,)
    supplied = -flange.power


class VelocitySource(Component):
    """Ideal source: it moves at its velocity whatever the force."""

    v = Input(0.0, "m/s", "Velocity")
    flange = Translational(takes="F")

    equations: Equations = (flange.v == v,)
    supplied = -flange.power


class Mass(Component):
    """Rigid body on a frictionless guide. With `g` set, its weight pulls towards negative x."""

    m = Parameter(1.0, "kg", "Mass", above=0)
    g = Parameter(0.0, "m/s^2", "Gravity along the guide")
    x = State(0.0, "m", "Position")
    v = State(0.0, "m/s", "Velocity")
    flange = Translational(takes="F")

    equations: Equations = (der(x) == v, m * der(v) == flange.F - m * g, flange.v == v)
    energy = m * v**2 / 2 + m * g * x


class _Link(Component, partial=True):
    """Has no mass, so it passes on the whole force."""

    F = Output("N", "Tension")
    a = Translational(takes="v")
    b = Translational(takes="v")

    equations: Equations = (a.F == -F, b.F == F)


_SLIP = _Link.b.v - _Link.a.v


class Spring(_Link):
    """Linear spring without mass. Ports carry no positions: start `s` at x_b − x_a."""

    k = Parameter(100.0, "N/m", "Stiffness", min=0)
    s = State(0.0, "m", "Stretch")

    equations: Equations = (der(s) == _SLIP, _Link.F == k * s, *_Link.equations)
    energy = k * s**2 / 2


class Damper(_Link):
    """Linear viscous damper without mass. A flange can take the force if d > 0."""

    d = Parameter(1.0, "N*s/m", "Damping", min=0)

    equations: Equations = (_Link.F == d * _SLIP, *_Link.equations)
    dissipation = d * _SLIP**2


class SpringDamper(_Link):
    """Linear spring and damper side by side, without mass. A flange can take the force if d > 0."""

    k = Parameter(100.0, "N/m", "Stiffness", min=0)
    d = Parameter(1.0, "N*s/m", "Damping", min=0)
    s = State(0.0, "m", "Stretch")

    equations: Equations = (der(s) == _SLIP, _Link.F == k * s + d * _SLIP, *_Link.equations)
    energy = k * s**2 / 2
    dissipation = d * _SLIP**2


class Friction(_Link):
    """Dry and viscous friction, smoothed around zero speed.

    It never quite sticks: under a load below F_c it creeps at about v_c. A smaller v_c makes the
    system stiffer.
    """

    F_c = Parameter(1.0, "N", "Coulomb force", min=0)
    d = Parameter(0.0, "N*s/m", "Viscous coefficient", min=0)
    v_c = Parameter(1e-3, "m/s", "Speed over which the Coulomb force builds up", above=0)

    equations: Equations = (_Link.F == F_c * tanh(_SLIP / v_c) + d * _SLIP, *_Link.equations)
    dissipation = _Link.F * _SLIP


class StickingFriction(_Link):
    """Dry friction that sticks: a slider behind the stiff, damped spring of the contact.

    Under a load below the breakaway force it gives by F/k, and does not creep. While it slides,
    the force falls from that peak to F_c along Stribeck's curve.
    """

    F_c = Parameter(1.0, "N", "Force while sliding fast", min=0)
    peak = Parameter(1.0, "1", "Breakaway force over F_c", above=0)
    v_s = Parameter(0.01, "m/s", "Speed over which the peak fades", above=0)
    k = Parameter(1e6, "N/m", "Stiffness of the contact", above=0)
    d = Parameter(1e3, "N*s/m", "Damping of the contact", above=0)
    s = State(0.0, "m", "Deflection of the contact")
    limit = Output("N", "Most force that the slider holds at this speed")

    equations: Equations = (
        limit == F_c * (1 + (peak - 1) * exp(-((_SLIP / v_s) ** 2))),
        _Link.F == clip(k * s + d * _SLIP, -limit, limit),
        k * s + d * der(s) == _Link.F,
        *_Link.equations,
    )
    fixed_ports = ("a", "b")
    energy = k * s**2 / 2
    dissipation = _Link.F * _SLIP - k * s * der(s)


class EndStop(_Link):
    """Free travel between two elastic stops.

    The damping grows with the depth, as in Hunt and Crossley's law, so the force never jumps. A
    stop never pulls. Both flanges must take the velocity.
    """

    s_min = Parameter(-0.1, "m", "Lower end of the free travel")
    s_max = Parameter(0.1, "m", "Upper end of the free travel")
    k = Parameter(1e5, "N/m", "Stiffness of a stop", above=0)
    c = Parameter(0.5, "s/m", "Damping force per elastic force and speed", min=0)
    s = State(0.0, "m", "Position of b from a")
    depth = Output("m", "Travel beyond a stop, negative at the lower one")

    equations: Equations = (
        der(s) == _SLIP,
        depth == where(s > s_max, s - s_max, where(s < s_min, s - s_min, 0)),
        _Link.F == k * depth * maximum(1 + c * where(s > s_max, _SLIP, -_SLIP), 0),
        *_Link.equations,
    )
    requires = (s_min <= s_max,)
    fixed_ports = ("a", "b")
    energy = k * depth**2 / 2
    dissipation = (_Link.F - k * depth) * _SLIP
