"""Mechanisms in Cartesian coordinates. Each rigid bar is one more equation, and one more force."""

from cobond_fmus import Component, Output, Parameter, Rotational, State, Translational, der


class CartesianPendulum(Component):
    """The library's CartPendulum, with a point mass for its bob and no angle."""

    M = Parameter(1.5, "kg", "Mass of the cart", above=0)
    m = Parameter(0.5, "kg", "Mass of the bob", above=0)
    l = Parameter(0.5, "m", "Length of the rod", above=0)
    k = Parameter(39.24, "N/m", "Stiffness to the frame", min=0)
    g = Parameter(9.81, "m/s^2", "Gravity")
    x = State(0.0, "m", "Position of the cart")
    v = State(0.0, "m/s", "Velocity of the cart")
    bob_x = State(0.420735492404, "m", "Horizontal position of the bob")
    bob_y = State(-0.270151152934, "m", "Height of the bob")
    bob_vx = State(0.0, "m/s", "Horizontal velocity of the bob")
    bob_vy = State(0.0, "m/s", "Vertical velocity of the bob")
    tension = Output("N", "Force in the rod")

    drive = Translational()

    equations = (
        der(x) == v,
        der(bob_x) == bob_vx,
        der(bob_y) == bob_vy,
        M * der(v) == drive.F - k * x + tension * (bob_x - x) / l,
        m * der(bob_vx) == -tension * (bob_x - x) / l,
        m * der(bob_vy) == -tension * bob_y / l - m * g,
        (bob_x - x) ** 2 + bob_y**2 == l**2,
        drive.v == v,
    )
    energy = (M * v**2 + m * (bob_vx**2 + bob_vy**2) + k * x**2) / 2 + m * g * bob_y


class FourBar(Component):
    """Crank, coupler and rocker without mass, with a point mass at each moving joint, a and b.

    The crank turns about the origin, and the rocker about the point (base, 0).
    """

    crank = Parameter(0.1, "m", "Length of the crank", above=0)
    coupler = Parameter(0.35, "m", "Length of the coupler", above=0)
    rocker = Parameter(0.25, "m", "Length of the rocker", above=0)
    base = Parameter(0.3, "m", "Distance between the fixed joints")
    m = Parameter(1.0, "kg", "Mass at each moving joint", above=0)
    g = Parameter(9.81, "m/s^2", "Gravity")
    ax = State(0.0, "m")
    ay = State(0.1, "m")
    bx = State(0.316485293, "m")
    by = State(0.249455878, "m")
    avx = State(0.0, "m/s")
    avy = State(0.0, "m/s")
    bvx = State(0.0, "m/s")
    bvy = State(0.0, "m/s")
    c1 = Output("N/m", "Tension in the crank, over its length")
    c2 = Output("N/m", "Tension in the coupler, over its length")
    c3 = Output("N/m", "Tension in the rocker, over its length")

    shaft = Rotational(takes="tau", description="At the crank")

    equations = (
        der(ax) == avx,
        der(ay) == avy,
        der(bx) == bvx,
        der(by) == bvy,
        m * der(avx) == -c1 * ax + c2 * (bx - ax) - shaft.tau * ay / crank**2,
        m * der(avy) == -c1 * ay + c2 * (by - ay) + shaft.tau * ax / crank**2 - m * g,
        m * der(bvx) == -c2 * (bx - ax) - c3 * (bx - base),
        m * der(bvy) == -c2 * (by - ay) - c3 * by - m * g,
        ax**2 + ay**2 == crank**2,
        (bx - ax) ** 2 + (by - ay) ** 2 == coupler**2,
        (bx - base) ** 2 + by**2 == rocker**2,
        shaft.w == (ax * avy - ay * avx) / crank**2,
    )
    energy = m * (avx**2 + avy**2 + bvx**2 + bvy**2) / 2 + m * g * (ay + by)
