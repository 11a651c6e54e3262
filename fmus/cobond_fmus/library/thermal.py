"""Lumped heat transfer. Temperatures are absolute."""

from cobond_fmus import (
    Component,
    Electrical,
    Equations,
    Input,
    Output,
    Parameter,
    State,
    Thermal,
    constant,
    der,
)

STEFAN_BOLTZMANN = constant(5.670374419e-8, "W/(m^2*K^4)")


class Ambient(Component):
    """Surroundings so large that no heat flow changes their temperature."""

    T = Parameter(293.15, "K", "Temperature", above=0)
    heat = Thermal(takes="Phi")

    equations: Equations = (heat.T == T,)
    dissipation = heat.Phi


class TemperatureSource(Component):
    """Ideal source: it holds a temperature that may vary, whatever the heat flow."""

    T = Input(293.15, "K", "Temperature", above=0)
    heat = Thermal(takes="Phi")

    equations: Equations = (heat.T == T,)
    supplied = -heat.Phi


class HeatSource(Component):
    """Ideal source: it delivers its heat flow whatever the temperature."""

    Phi = Input(0.0, "W", "Heat flow delivered")
    heat = Thermal(takes="T")

    equations: Equations = (heat.Phi == -Phi,)
    supplied = Phi


class HeatCapacity(Component):
    """Body at one temperature, with a constant specific heat.

    It holds while heat spreads inside much faster than it crosses the surface.
    """

    m = Parameter(1.0, "kg", "Mass", above=0)
    c = Parameter(385.0, "J/(kg*K)", "Specific heat", above=0)
    T = State(293.15, "K", "Temperature", above=0)
    heat = Thermal(takes="Phi")

    equations: Equations = (m * c * der(T) == heat.Phi, heat.T == T)
    energy = m * c * T


class ThermalNode(Component):
    """Body at one temperature that loses heat to its surroundings through a fixed resistance."""

    C_th = Parameter(10.0, "J/K", "Heat capacity", above=0)
    R_th = Parameter(2.0, "K/W", "Resistance to the surroundings", above=0)
    T_ambient = Parameter(293.15, "K", "Temperature of the surroundings", above=0)
    T = State(293.15, "K", "Temperature", above=0)
    heat = Thermal(takes="Phi")

    equations: Equations = (C_th * der(T) == heat.Phi - (T - T_ambient) / R_th, heat.T == T)
    energy = C_th * (T - T_ambient)
    dissipation = (T - T_ambient) / R_th


class _HeatPath(Component, partial=True):
    """Passes on all the heat that it takes in."""

    Phi = Output("W", "Heat flow from a to b")
    sigma = Output("W/K", "Entropy produced")
    a = Thermal(takes="T")
    b = Thermal(takes="T")

    equations: Equations = (a.Phi == Phi, b.Phi == -Phi, sigma == Phi * (a.T - b.T) / (a.T * b.T))


_DROP = _HeatPath.a.T - _HeatPath.b.T


class ThermalResistance(_HeatPath):
    """Fixed resistance, as a data sheet gives it. It stores no heat."""

    R_th = Parameter(1.0, "K/W", "Thermal resistance", above=0)

    equations: Equations = (R_th * _HeatPath.Phi == _DROP, *_HeatPath.equations)


class Wall(_HeatPath):
    """Steady conduction through a plane, uniform wall. It stores no heat."""

    e = Parameter(0.1, "m", "Thickness", above=0)
    S = Parameter(1.0, "m^2", "Area", above=0)
    lam = Parameter(0.5, "W/(m*K)", "Thermal conductivity λ", above=0)
    R_th = Output("K/W", "Thermal resistance")

    equations: Equations = (
        R_th == e / (lam * S),
        R_th * _HeatPath.Phi == _DROP,
        *_HeatPath.equations,
    )


class Convection(_HeatPath):
    """Newton's law of cooling, with a coefficient that depends on neither flow nor temperature."""

    h = Parameter(10.0, "W/(m^2*K)", "Heat transfer coefficient", above=0)
    S = Parameter(1.0, "m^2", "Area", above=0)

    equations: Equations = (_HeatPath.Phi == h * S * _DROP, *_HeatPath.equations)


class Radiation(_HeatPath):
    """Grey, convex surface `a` inside much larger surroundings `b`."""

    epsilon = Parameter(0.9, "1", "Emissivity", above=0, max=1)
    S = Parameter(1.0, "m^2", "Area", above=0)

    equations: Equations = (
        _HeatPath.Phi == epsilon * STEFAN_BOLTZMANN * S * (_HeatPath.a.T**4 - _HeatPath.b.T**4),
        *_HeatPath.equations,
    )


class ThermoelectricJunction(Component):
    """Thermocouple or Peltier module: Seebeck voltage, Peltier heat, Joule heat and conduction.

    Its properties are constant, so there is no Thomson effect, and each side gets half of the
    Joule heat. It stores no heat. A current inward pumps heat from `cold` to `hot`.
    """

    S = Parameter(41e-6, "V/K", "Seebeck coefficient")
    R = Parameter(1.0, "Ohm", "Electrical resistance", above=0)
    G = Parameter(0.0, "W/K", "Thermal conductance", min=0)

    port = Electrical(takes="i")
    hot = Thermal(takes="T")
    cold = Thermal(takes="T")

    equations: Equations = (
        port.u == S * (hot.T - cold.T) + R * port.i,
        hot.Phi == G * (hot.T - cold.T) - S * hot.T * port.i - R * port.i**2 / 2,
        cold.Phi == G * (cold.T - hot.T) + S * cold.T * port.i - R * port.i**2 / 2,
    )
