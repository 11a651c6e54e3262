"""Mechanisms that join rotation and translation, or have several degrees of freedom."""

from cobond_fmus import (
    Component,
    Equations,
    Output,
    Parameter,
    Rotational,
    State,
    Translational,
    cos,
    der,
    sin,
)


class Drum(Component):
    """Drum or pinion without slip, loss or inertia. Turn both ports round, or neither."""

    r = Parameter(0.02, "m", "Radius", above=0)
    shaft = Rotational(takes="tau")
    belt = Translational(takes="v")

    equations: Equations = (belt.v == r * shaft.w, r * belt.F == -shaft.tau)


class ElasticBelt(Component):
    """Belt between two pulleys, both without mass.

    It is pretensioned, so it neither slips nor goes slack. A shaft can take the torque if d > 0.
    """

    r_a = Parameter(0.02, "m", "Radius of pulley a", above=0)
    r_b = Parameter(0.04, "m", "Radius of pulley b", above=0)
    k = Parameter(1e4, "N/m", "Stiffness of both spans together", min=0)
    d = Parameter(10.0, "N*s/m", "Damping of both spans together", min=0)
    s = State(0.0, "m", "Stretch of the tight span")
    F = Output("N", "Difference between the spans' tensions")

    a = Rotational(takes="w")
    b = Rotational(takes="w")

    equations: Equations = (
        der(s) == r_a * a.w - r_b * b.w,
        F == k * s + d * der(s),
        a.tau == r_a * F,
        b.tau == -r_b * F,
    )
    energy = k * s**2 / 2
    dissipation = d * der(s) ** 2


class CartPendulum(Component):
    """Cart, tied to the frame by a spring and a damper, that carries a pendulum.

    It holds at any angle. The rod is rigid and has no mass, and the pivot has no friction.
    """

    M = Parameter(1.5, "kg", "Mass of the cart", above=0)
    m = Parameter(0.5, "kg", "Mass of the bob", above=0)
    l = Parameter(0.5, "m", "Distance from the pivot to the bob's centre", above=0)
    I2 = Parameter(0.0, "kg*m^2", "Inertia of the bob about its own centre", min=0)
    k = Parameter(39.24, "N/m", "Stiffness to the frame", min=0)
    b = Parameter(0.0, "N*s/m", "Damping to the frame", min=0)
    g = Parameter(9.81, "m/s^2", "Gravity", min=0)
    x = State(0.0, "m", "Position of the cart")
    v = State(0.0, "m/s", "Velocity of the cart")
    theta = State(0.0, "rad", "Angle from straight down, positive towards x")
    omega = State(0.0, "rad/s", "Angular velocity")

    drive = Translational(takes="F")

    equations: Equations = (
        der(x) == v,
        der(theta) == omega,
        (M + m) * der(v) + m * l * (der(omega) * cos(theta) - omega**2 * sin(theta))
        == drive.F - k * x - b * v,
        (I2 + m * l**2) * der(omega) + m * l * der(v) * cos(theta) == -m * g * l * sin(theta),
        drive.v == v,
    )
    energy = (
        ((M + m) * v**2 + (I2 + m * l**2) * omega**2 + k * x**2) / 2
        + m * l * v * omega * cos(theta)
        + m * g * l * (1 - cos(theta))
    )
    dissipation = b * v**2


class TwoLinkArm(Component):
    """Planar arm of two uniform, rigid rods, with a point payload and viscous joints.

    Its base is at the origin, and gravity acts along −y. The joints have no end stops.
    `cobond_fmus.library.kinematics` has `forward_kinematics` and `inverse_kinematics` for it.
    """

    L1 = Parameter(0.3, "m", "Length of the first link", above=0)
    L2 = Parameter(0.2, "m", "Length of the second link", above=0)
    m1 = Parameter(1.0, "kg", "Mass of the first link", above=0)
    m2 = Parameter(0.5, "kg", "Mass of the second link", above=0)
    m_hand = Parameter(0.0, "kg", "Payload", min=0)
    b1 = Parameter(0.0, "N*m*s/rad", "Friction at the shoulder", min=0)
    b2 = Parameter(0.0, "N*m*s/rad", "Friction at the elbow", min=0)
    g = Parameter(9.81, "m/s^2", "Gravity", min=0)
    theta1 = State(0.0, "rad", "Angle of the first link from the x axis")
    theta2 = State(0.0, "rad", "Angle of the second link from the first")
    omega1 = State(0.0, "rad/s", "Angular velocity of the shoulder")
    omega2 = State(0.0, "rad/s", "Angular velocity of the elbow")
    elbow_x = Output("m", "Horizontal position of the elbow")
    elbow_y = Output("m", "Height of the elbow")
    hand_x = Output("m", "Horizontal position of the hand")
    hand_y = Output("m", "Height of the hand")

    shoulder = Rotational(takes="tau")
    elbow = Rotational(takes="tau")

    # The mass matrix.
    _coupling = (m2 / 2 + m_hand) * L1 * L2
    _J22 = (m2 / 3 + m_hand) * L2**2
    _J12 = _J22 + _coupling * cos(theta2)
    _J11 = (m1 / 3 + m2 + m_hand) * L1**2 + _J22 + 2 * _coupling * cos(theta2)
    # The weights, moved to the elbow and the hand.
    _W1 = (m1 + m2) * g / 2
    _W2 = (m2 / 2 + m_hand) * g

    equations: Equations = (
        der(theta1) == omega1,
        der(theta2) == omega2,
        _J11 * der(omega1)
        + _J12 * der(omega2)
        - _coupling * sin(theta2) * omega2 * (2 * omega1 + omega2)
        == shoulder.tau - b1 * omega1 - _W1 * elbow_x - _W2 * hand_x,
        _J12 * der(omega1) + _J22 * der(omega2) + _coupling * sin(theta2) * omega1**2
        == elbow.tau - b2 * omega2 - _W2 * (hand_x - elbow_x),
        elbow_x == L1 * cos(theta1),
        elbow_y == L1 * sin(theta1),
        hand_x == elbow_x + L2 * cos(theta1 + theta2),
        hand_y == elbow_y + L2 * sin(theta1 + theta2),
        shoulder.w == omega1,
        elbow.w == omega2,
    )
    energy = (
        (_J11 * omega1**2 + _J22 * omega2**2) / 2
        + _J12 * omega1 * omega2
        + _W1 * elbow_y
        + _W2 * hand_y
    )
    dissipation = b1 * omega1**2 + b2 * omega2**2
