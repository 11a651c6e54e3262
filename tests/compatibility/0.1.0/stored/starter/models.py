from cobond_fmus import Component, Electrical, Output, Parameter, Thermal


class Heater(Component):
    """A wire whose resistance rises with its temperature. It stores no heat of its own."""

    R0 = Parameter(4.0, "Ohm", "Resistance at T0", above=0)
    alpha = Parameter(4e-3, "1/K", "Temperature coefficient")
    T0 = Parameter(293.15, "K", "Reference temperature", above=0)
    P = Output("W", "Heating power")

    supply = Electrical(takes="u")
    heat = Thermal(takes="T")

    # Currents and heat flows count positive into the component.
    equations = (
        supply.u == R0 * (1 + alpha * (heat.T - T0)) * supply.i,
        P == supply.u * supply.i,
        heat.Phi == -P,
    )
