"""Circuits. A port is a pair of terminals, so a bond puts its ports in parallel."""

from cobond_fmus import (
    Component,
    Electrical,
    Equations,
    Input,
    ListParameter,
    Output,
    Parameter,
    Rotational,
    State,
    Thermal,
    clip,
    der,
    interpolate,
)


class VoltageSource(Component):
    """Ideal source: it holds its voltage whatever the current."""

    u = Input(0.0, "V", "Voltage")
    port = Electrical(takes="i")

    equations: Equations = (port.u == u,)
    supplied = -port.power


class CurrentSource(Component):
    """Ideal source: it drives its current whatever the voltage."""

    i = Input(0.0, "A", "Current delivered")
    port = Electrical(takes="u")

    equations: Equations = (port.i == -i,)
    supplied = -port.power


class Resistor(Component):
    """Resistance that is linear in its temperature, and gives its Joule loss to `heat`.

    It has no heat capacity, and holds while R stays positive. With `heat` open it is at 20 °C.
    """

    R0 = Parameter(1.0, "Ohm", "Resistance at T0", above=0)
    alpha = Parameter(0.0, "1/K", "Temperature coefficient")
    T0 = Parameter(293.15, "K", "Reference temperature", above=0)
    R = Output("Ohm", "Resistance when hot")
    P = Output("W", "Joule loss")

    port = Electrical(takes="u")
    heat = Thermal(takes="T")

    equations: Equations = (
        R == R0 * (1 + alpha * (heat.T - T0)),
        port.u == R * port.i,
        P == port.u * port.i,
        heat.Phi == -P,
    )


class Capacitor(Component):
    """Linear capacitor without leakage or series resistance."""

    C = Parameter(1e-3, "F", "Capacitance", above=0)
    u = State(0.0, "V", "Voltage")
    port = Electrical(takes="i")

    equations: Equations = (C * der(u) == port.i, port.u == u)
    energy = C * u**2 / 2


class Inductor(Component):
    """Linear inductor without resistance or saturation."""

    L = Parameter(1e-3, "H", "Inductance", above=0)
    i = State(0.0, "A", "Current")
    port = Electrical(takes="u")

    equations: Equations = (L * der(i) == port.u, port.i == i)
    energy = L * i**2 / 2


class Series(Component):
    """Puts up to three loads in series across `supply`: one current, and voltages that add up.

    Exactly one port takes the current, by default `a`. An open port that takes the voltage is a
    short circuit. For more loads, bond another junction's `supply` to `c`.
    """

    supply = Electrical(takes="u")
    a = Electrical(takes="i")
    b = Electrical(takes="u")
    c = Electrical(takes="u")

    equations: Equations = (
        supply.u == a.u + b.u + c.u,
        a.i == -supply.i,
        b.i == -supply.i,
        c.i == -supply.i,
    )


class HBridge(Component):
    """Four-quadrant chopper, averaged over its switching period.

    It holds for changes much slower than the switching, and has no ripple, dead time or
    switching loss.
    """

    R_on = Parameter(0.0, "Ohm", "Resistance of the conducting path", min=0)
    duty = Input(0.0, "1", "Wanted ratio of the voltages")
    ratio = Output("1", "The duty, kept between -1 and 1")

    supply = Electrical(takes="u")
    load = Electrical(takes="i")

    equations: Equations = (
        ratio == clip(duty, -1, 1),
        load.u == ratio * supply.u + R_on * load.i,
        supply.i == -ratio * load.i,
    )
    dissipation = R_on * load.i**2


class Winding(Component):
    """Armature whose resistance rises with its temperature.

    The resistance is linear in the temperature, and the iron neither saturates nor loses power.
    The back EMF comes through `emf`, and the heat capacity belongs to what `heat` is bonded to.
    """

    R0 = Parameter(2.0, "Ohm", "Resistance at T0", min=0)
    alpha = Parameter(4e-3, "1/K", "Temperature coefficient")
    T0 = Parameter(293.15, "K", "Reference temperature", above=0)
    L = Parameter(0.01, "H", "Inductance", above=0)
    i = State(0.0, "A", "Current")
    R = Output("Ohm", "Resistance when hot")
    P = Output("W", "Joule loss")

    supply = Electrical(takes="u")
    emf = Electrical(takes="u")
    heat = Thermal(takes="T")

    equations: Equations = (
        R == R0 * (1 + alpha * (heat.T - T0)),
        P == R * i**2,
        L * der(i) == supply.u - R * i - emf.u,
        supply.i == i,
        emf.i == -i,
        heat.Phi == -P,
    )
    energy = L * i**2 / 2


class DCConverter(Component):
    """The air gap of a DC machine with a constant field: lossless, and without inertia."""

    K = Parameter(0.05, "V*s/rad", "Back EMF per speed, and torque per current")

    electrical = Electrical(takes="i")
    shaft = Rotational(takes="w")

    equations: Equations = (electrical.u == K * shaft.w, shaft.tau == -K * electrical.i)


class Transformer(Component):
    """Ideal transformer, which passes direct current too. Turn both ports round, or neither.

    For the magnetising current, bond an `Inductor` to either port.
    """

    ratio = Parameter(10.0, "1", "Primary turns over secondary turns", above=0)
    primary = Electrical(takes="u")
    secondary = Electrical(takes="i")

    equations: Equations = (primary.u == ratio * secondary.u, secondary.i == -ratio * primary.i)


class BatteryCell(Component):
    """Open-circuit voltage over the state of charge, behind a resistance and one RC pair.

    Its losses go to `heat`, but its values depend on neither temperature nor age. Nothing stops it
    at empty or full: beyond the table its open-circuit voltage stays level.
    """

    Q = Parameter(50.0, "A*h", "Capacity", above=0)
    R0 = Parameter(1e-3, "Ohm", "Series resistance", above=0)
    R1 = Parameter(1e-3, "Ohm", "Resistance of the RC pair", above=0)
    C1 = Parameter(2e4, "F", "Capacitance of the RC pair", above=0)
    socs = ListParameter((0.0, 0.1, 0.5, 0.9, 1.0), "1", "States of charge, rising")
    voltages = ListParameter((3.0, 3.45, 3.7, 4.05, 4.2), "V", "Open-circuit voltages at those")
    soc = State(1.0, "1", "State of charge")
    u1 = State(0.0, "V", "Voltage across the RC pair")
    ocv = Output("V", "Open-circuit voltage")

    port = Electrical(takes="i")
    heat = Thermal(takes="T")

    equations: Equations = (
        Q * der(soc) == port.i,
        ocv == interpolate(soc, socs, voltages),
        C1 * der(u1) == port.i - u1 / R1,
        port.u == ocv + u1 + R0 * port.i,
        heat.Phi == -R0 * port.i**2 - u1**2 / R1,
    )
    energy = C1 * u1**2 / 2
    supplied = -ocv * port.i
