"""Semiconductors. None stores charge, so each switches at once, and its losses leave as heat."""

from cobond_fmus import Component, Electrical, Equations, Input, Output, Parameter, exp, where


class Diode(Component):
    """Two straight lines that meet at Vf. The plus terminal is the anode. It never breaks down."""

    Vf = Parameter(0.7, "V", "Voltage from which it conducts", min=0)
    R_on = Parameter(1e-2, "Ohm", "Slope while it conducts", above=0)
    R_off = Parameter(1e6, "Ohm", "Resistance while it blocks", above=0)
    port = Electrical(takes="u")

    equations: Equations = (
        port.i == where(port.u > Vf, (port.u - Vf) / R_on + Vf / R_off, port.u / R_off),
    )
    dissipation = port.power


class ExponentialDiode(Component):
    """Shockley's law at a fixed temperature, with a leak beside it. Plus is the anode."""

    Is = Parameter(1e-9, "A", "Saturation current", above=0)
    Vt = Parameter(0.04, "V", "Thermal voltage times the ideality factor", above=0)
    R_off = Parameter(1e8, "Ohm", "Resistance of the leak", above=0)
    port = Electrical(takes="u")

    equations: Equations = (port.i == Is * (exp(port.u / Vt) - 1) + port.u / R_off,)
    dissipation = port.power


class Switch(Component):
    """Conducts both ways while its gate is above 0.5, without delay or switching loss."""

    R_on = Parameter(1e-2, "Ohm", "Resistance while closed", above=0)
    R_off = Parameter(1e6, "Ohm", "Resistance while open", above=0)
    gate = Input(0.0, "1", "1 to close it, 0 to open it")
    port = Electrical(takes="u")

    equations: Equations = (port.u == where(gate > 0.5, R_on, R_off) * port.i,)
    dissipation = port.power


class OpAmp(Component):
    """Amplifies the voltage across `sense`, up to its rails. It draws no current, and has no lag.

    The plus terminal of `sense` is the non-inverting input. The supply is inside it.
    """

    A = Parameter(1e5, "1", "Open-loop gain", above=0)
    u_min = Parameter(-15.0, "V", "Lowest output")
    u_max = Parameter(15.0, "V", "Highest output")
    demand = Output("V", "Output before the rails")
    sense = Electrical(takes="u")
    out = Electrical(takes="i")

    equations: Equations = (
        sense.i == 0,
        demand == A * sense.u,
        out.u == where(demand > u_max, u_max, where(demand < u_min, u_min, demand)),
    )
    requires = (u_min < u_max,)
    fixed_ports = ("sense", "out")
    supplied = -out.power
