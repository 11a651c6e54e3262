"""The five domains. At a bond one quantity is shared, and the other sums to zero."""

from __future__ import annotations

from typing import ClassVar, Literal

from cobond_fmus.errors import ModelError
from cobond_fmus.language.declarations import Declaration, Quantity
from cobond_fmus.language.terms import Term

ROOM_TEMPERATURE = 293.15


class PortQuantity(Quantity):
    """A port's effort or flow: an input if the port takes it, else an output."""


class Port(Declaration):
    """Where power enters a component. It takes one of its quantities, and gives the other.

    Without `takes`, the equations decide which.
    """

    domain: ClassVar[str]

    def __init__(self, takes: str | None, description: str, **quantities: PortQuantity) -> None:
        super().__init__(description)
        self.takes = takes
        self.hold(quantities)
        if takes is not None and takes not in quantities:
            raise ModelError(
                f"{self.place}: {self.domain} ports cannot take {takes!r}. "
                f"Choose {' or '.join(map(repr, quantities))}."
            )

    def hold(self, quantities: dict[str, PortQuantity]) -> None:
        self.quantities = quantities
        self.shared, self.summed = quantities.values()
        vars(self).update(quantities)

    def __set_name__(self, owner: object, name: str) -> None:
        super().__set_name__(owner, name)
        for letter, quantity in self.quantities.items():
            quantity.name = f"{self.name}.{letter}"

    @property
    def power(self) -> Term:
        """The power that enters through this port."""
        return self.shared * self.summed


class Electrical(Port):
    """A pair of terminals: the voltage `u` across them, and the current `i` inward."""

    domain = "Electrical"

    def __init__(self, takes: Literal["u", "i"] | None = None, description: str = "") -> None:
        self.u = PortQuantity(0.0, "V", "Voltage")
        self.i = PortQuantity(0.0, "A", "Current inward")
        super().__init__(takes, description, u=self.u, i=self.i)


class Translational(Port):
    """A flange: its velocity `v`, and the force `F` on it from outside."""

    domain = "Translational"

    def __init__(self, takes: Literal["F", "v"] | None = None, description: str = "") -> None:
        self.v = PortQuantity(0.0, "m/s", "Velocity")
        self.F = PortQuantity(0.0, "N", "Force from outside")
        super().__init__(takes, description, v=self.v, F=self.F)


class Rotational(Port):
    """A shaft: its angular velocity `w`, and the torque `tau` on it from outside."""

    domain = "Rotational"

    def __init__(self, takes: Literal["tau", "w"] | None = None, description: str = "") -> None:
        self.w = PortQuantity(0.0, "rad/s", "Angular velocity")
        self.tau = PortQuantity(0.0, "N*m", "Torque from outside")
        super().__init__(takes, description, w=self.w, tau=self.tau)


class Hydraulic(Port):
    """An opening: its pressure `p` above the tank's, and the volume flow `Qv` inward."""

    domain = "Hydraulic"

    def __init__(self, takes: Literal["p", "Qv"] | None = None, description: str = "") -> None:
        self.p = PortQuantity(0.0, "Pa", "Pressure")
        self.Qv = PortQuantity(0.0, "m^3/s", "Volume flow inward")
        super().__init__(takes, description, p=self.p, Qv=self.Qv)


class Thermal(Port):
    """A surface: its absolute temperature `T`, and the heat flow `Phi` inward."""

    domain = "Thermal"

    def __init__(self, takes: Literal["T", "Phi"] | None = None, description: str = "") -> None:
        self.T = PortQuantity(ROOM_TEMPERATURE, "K", "Temperature", above=0)
        self.Phi = PortQuantity(0.0, "W", "Heat flow inward")
        super().__init__(takes, description, T=self.T, Phi=self.Phi)

    @property
    def power(self) -> Term:
        """The heat flow alone: this is a pseudo-bond."""
        return self.Phi
