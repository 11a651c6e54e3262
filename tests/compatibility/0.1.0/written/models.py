from cobond_fmus import Component, Electrical, Output, Parameter, Thermal


class Heater(Component):
    """A resistor whose losses leave through a thermal port."""

    R = Parameter(10.0, "Ohm", "Resistance", above=0)
    P = Output("W", "Losses")
    supply = Electrical(takes="u")
    heat = Thermal(takes="T")

    equations = (supply.u == R * supply.i, P == supply.power, heat.Phi == -P)
