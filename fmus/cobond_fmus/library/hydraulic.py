"""Liquids that neither boil nor warm up. An open port that takes the pressure leads to the tank."""

from cobond_fmus import (
    Component,
    Equations,
    Hydraulic,
    Input,
    Output,
    Parameter,
    Rotational,
    State,
    Translational,
    der,
    sqrt,
    where,
)


class PressureSource(Component):
    """Ideal source: it holds its pressure whatever the flow."""

    p = Input(0.0, "Pa", "Pressure")
    port = Hydraulic(takes="Qv")

    equations: Equations = (port.p == p,)
    supplied = -port.power


class FlowSource(Component):
    """Ideal source: it delivers its flow from the tank whatever the pressure."""

    Qv = Input(0.0, "m^3/s", "Volume flow delivered")
    port = Hydraulic(takes="p")

    equations: Equations = (port.Qv == -Qv,)
    supplied = -port.power


class Pump(Component):
    """Displacement pump or motor, with laminar leakage but no friction, inertia or ripple."""

    D = Parameter(1e-6, "m^3/rad", "Displacement", above=0)
    G = Parameter(0.0, "m^3/(s*Pa)", "Leakage per pressure difference", min=0)
    Qv = Output("m^3/s", "Volume flow delivered")

    shaft = Rotational(takes="w")
    inlet = Hydraulic(takes="p")
    outlet = Hydraulic(takes="p")

    equations: Equations = (
        Qv == D * shaft.w - G * (outlet.p - inlet.p),
        shaft.tau == D * (outlet.p - inlet.p),
        inlet.Qv == Qv,
        outlet.Qv == -Qv,
    )
    dissipation = G * (outlet.p - inlet.p) ** 2


class Accumulator(Component):
    """Linear compliance that never fills or empties.

    It stands for a spring-loaded piston, for a volume V of liquid with bulk modulus β (C = V/β),
    or for a gas bladder near its working pressure.
    """

    C = Parameter(1e-10, "m^3/Pa", "Volume stored per pressure", above=0)
    p = State(0.0, "Pa", "Pressure")
    port = Hydraulic(takes="Qv")

    equations: Equations = (C * der(p) == port.Qv, port.p == p)
    energy = C * p**2 / 2


class _Passage(Component, partial=True):
    """Stores no liquid, and turns its whole pressure drop into heat."""

    Qv = Output("m^3/s", "Volume flow from a to b")
    a = Hydraulic(takes="p")
    b = Hydraulic(takes="p")

    equations: Equations = (a.Qv == Qv, b.Qv == -Qv)
    dissipation = (a.p - b.p) * Qv


_DROP = _Passage.a.p - _Passage.b.p


class Restriction(_Passage):
    """Linear resistance. It holds for laminar flow."""

    R = Parameter(1e10, "Pa*s/m^3", "Pressure drop per flow", above=0)

    equations: Equations = (_DROP == R * _Passage.Qv, *_Passage.equations)


class Orifice(_Passage):
    """Sharp-edged orifice: the drop is quadratic in the flow, but linear well below Qv_c."""

    A = Parameter(1e-6, "m^2", "Area", above=0)
    C_d = Parameter(0.6, "1", "Discharge coefficient", above=0, max=1)
    rho = Parameter(870.0, "kg/m^3", "Density", above=0)
    Qv_c = Parameter(1e-6, "m^3/s", "Flow at which it turns turbulent", above=0)

    equations: Equations = (
        _DROP == rho / (2 * (C_d * A) ** 2) * _Passage.Qv * sqrt(_Passage.Qv**2 + Qv_c**2),
        *_Passage.equations,
    )


class ReliefValve(_Passage):
    """Tight below its opening pressure and linear above it, without lag or hysteresis.

    With p_open = 0 it is a check valve. Both ports must take the pressure.
    """

    p_open = Parameter(1e7, "Pa", "Pressure drop at which it opens", min=0)
    R = Parameter(1e9, "Pa*s/m^3", "Further drop per flow", above=0)

    equations: Equations = (
        _Passage.Qv == where(_DROP > p_open, (_DROP - p_open) / R, 0),
        *_Passage.equations,
    )
    fixed_ports = ("a", "b")


class FluidInertia(Component):
    """Liquid in a rigid pipe, moving as one plug without friction.

    It holds for changes much slower than sound takes to cross the pipe.
    """

    rho = Parameter(870.0, "kg/m^3", "Density", above=0)
    l = Parameter(1.0, "m", "Length", above=0)
    A = Parameter(1e-4, "m^2", "Cross-section", above=0)
    Qv = State(0.0, "m^3/s", "Volume flow from a to b")

    a = Hydraulic(takes="p")
    b = Hydraulic(takes="p")

    equations: Equations = (rho * l / A * der(Qv) == a.p - b.p, a.Qv == Qv, b.Qv == -Qv)
    energy = rho * l / A * Qv**2 / 2


class Cylinder(Component):
    """Single-acting piston without leakage, friction, mass or ends.

    Turn both ports round, or neither.
    """

    A = Parameter(1e-3, "m^2", "Piston area", above=0)
    port = Hydraulic(takes="p")
    rod = Translational(takes="v")

    equations: Equations = (port.Qv == A * rod.v, rod.F == -A * port.p)


class HydraulicSeries(Component):
    """Puts up to three loads in series behind `supply`: one flow, and pressures that add up.

    Exactly one port takes the flow, by default `a`. An open port that takes the pressure adds none.
    """

    supply = Hydraulic(takes="p")
    a = Hydraulic(takes="Qv")
    b = Hydraulic(takes="p")
    c = Hydraulic(takes="p")

    equations: Equations = (
        supply.p == a.p + b.p + c.p,
        a.Qv == -supply.Qv,
        b.Qv == -supply.Qv,
        c.Qv == -supply.Qv,
    )
