"""Rotation about a fixed axis. An open shaft that takes the speed is fixed to the frame."""

from cobond_fmus import (
    Component,
    Equations,
    Input,
    Output,
    Parameter,
    Rotational,
    State,
    clip,
    der,
    maximum,
    tanh,
    where,
)


class TorqueSource(Component):
    """Ideal source: it drives with its torque whatever the speed."""

    tau = Input(0.0, "N*m", "Torque delivered")
    shaft = Rotational(takes="w")

    equations: Equations = (shaft.tau == -tau,)
    supplied = -shaft.power


class SpeedSource(Component):
    """Ideal source: it turns at its speed whatever the torque."""

    w = Input(0.0, "rad/s", "Angular velocity")
    shaft = Rotational(takes="tau")

    equations: Equations = (shaft.w == w,)
    supplied = -shaft.power


class Inertia(Component):
    """Rigid, balanced rotor in frictionless bearings."""

    J = Parameter(1.0, "kg*m^2", "Moment of inertia", above=0)
    phi = State(0.0, "rad", "Angle")
    w = State(0.0, "rad/s", "Angular velocity")
    shaft = Rotational(takes="tau")

    equations: Equations = (der(phi) == w, J * der(w) == shaft.tau, shaft.w == w)
    energy = J * w**2 / 2


class Gear(Component):
    """Rigid gear without loss, backlash or inertia. Turn both shafts round, or neither."""

    ratio = Parameter(10.0, "1", "Speed of a over speed of b", above=0)
    a = Rotational(takes="tau", description="The motor's side")
    b = Rotational(takes="w", description="The load's side")

    equations: Equations = (a.w == ratio * b.w, b.tau == -ratio * a.tau)


class _Coupling(Component, partial=True):
    """Has no inertia, so it passes on the whole torque."""

    tau = Output("N*m", "Torque that holds b back and drags a along")
    a = Rotational(takes="w")
    b = Rotational(takes="w")

    equations: Equations = (a.tau == -tau, b.tau == tau)


_SLIP = _Coupling.b.w - _Coupling.a.w


class RotationalSpring(_Coupling):
    """Linear torsion spring without inertia. Ports carry no angles: start `phi` at φ_b − φ_a."""

    k = Parameter(100.0, "N*m/rad", "Stiffness", min=0)
    phi = State(0.0, "rad", "Twist")

    equations: Equations = (der(phi) == _SLIP, _Coupling.tau == k * phi, *_Coupling.equations)
    energy = k * phi**2 / 2


class RotationalDamper(_Coupling):
    """Linear viscous damper without inertia. A shaft can take the torque if d > 0."""

    d = Parameter(1.0, "N*m*s/rad", "Damping", min=0)

    equations: Equations = (_Coupling.tau == d * _SLIP, *_Coupling.equations)
    dissipation = d * _SLIP**2


class RotationalSpringDamper(_Coupling):
    """Linear, damped shaft without inertia. One end can take the torque if d > 0."""

    k = Parameter(100.0, "N*m/rad", "Stiffness", min=0)
    d = Parameter(1.0, "N*m*s/rad", "Damping", min=0)
    phi = State(0.0, "rad", "Twist")

    equations: Equations = (
        der(phi) == _SLIP,
        _Coupling.tau == k * phi + d * _SLIP,
        *_Coupling.equations,
    )
    energy = k * phi**2 / 2
    dissipation = d * _SLIP**2


class RotationalFriction(_Coupling):
    """Dry and viscous friction, smoothed around zero speed.

    It never quite sticks: under a load below tau_c it creeps at about w_c. A smaller w_c makes
    the system stiffer.
    """

    tau_c = Parameter(0.01, "N*m", "Coulomb torque", min=0)
    d = Parameter(0.0, "N*m*s/rad", "Viscous coefficient", min=0)
    w_c = Parameter(0.01, "rad/s", "Speed over which the Coulomb torque builds up", above=0)

    equations: Equations = (
        _Coupling.tau == tau_c * tanh(_SLIP / w_c) + d * _SLIP,
        *_Coupling.equations,
    )
    dissipation = _Coupling.tau * _SLIP


class Clutch(_Coupling):
    """Dry clutch that locks: a slider behind the stiff, damped spring of its linings.

    Locked, it twists by tau/k and does not creep. With one shaft open it is a brake, or a bearing
    that sticks.
    """

    tau_max = Parameter(100.0, "N*m", "Torque that it holds when fully engaged", min=0)
    k = Parameter(1e5, "N*m/rad", "Stiffness when locked", above=0)
    d = Parameter(1e2, "N*m*s/rad", "Damping when locked", above=0)
    engagement = Input(1.0, "1", "Share of the full pressure, kept between 0 and 1")
    phi = State(0.0, "rad", "Twist of the linings")
    limit = Output("N*m", "Most torque that it holds now")

    equations: Equations = (
        limit == tau_max * clip(engagement, 0, 1),
        _Coupling.tau == clip(k * phi + d * _SLIP, -limit, limit),
        k * phi + d * der(phi) == _Coupling.tau,
        *_Coupling.equations,
    )
    fixed_ports = ("a", "b")
    energy = k * phi**2 / 2
    dissipation = _Coupling.tau * _SLIP - k * phi * der(phi)


class RotationalEndStop(_Coupling):
    """Free play between two elastic stops, or backlash.

    The damping grows with the depth, as in Hunt and Crossley's law, so the torque never jumps. A
    stop never pulls. Both shafts must take the speed.
    """

    phi_min = Parameter(-0.1, "rad", "Lower end of the free play")
    phi_max = Parameter(0.1, "rad", "Upper end of the free play")
    k = Parameter(1e3, "N*m/rad", "Stiffness of a stop", above=0)
    c = Parameter(0.1, "s/rad", "Damping torque per elastic torque and speed", min=0)
    phi = State(0.0, "rad", "Angle of b from a")
    depth = Output("rad", "Angle beyond a stop, negative at the lower one")

    equations: Equations = (
        der(phi) == _SLIP,
        depth == where(phi > phi_max, phi - phi_max, where(phi < phi_min, phi - phi_min, 0)),
        _Coupling.tau == k * depth * maximum(1 + c * where(phi > phi_max, _SLIP, -_SLIP), 0),
        *_Coupling.equations,
    )
    requires = (phi_min <= phi_max,)
    fixed_ports = ("a", "b")
    energy = k * depth**2 / 2
    dissipation = (_Coupling.tau - k * depth) * _SLIP
