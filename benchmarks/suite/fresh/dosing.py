"""A drug is injected every eight hours, spreads into the tissue, and is cleared by the liver.

Each dose is a jump of a state that crosses the cut. The clock starts at 6 h, and runs for days.
"""

from cobond_fmus import Component, Every, Input, Output, Parameter, State, after, der
from suite.odes import Timed
from suite.problem import Problem


class Plasma(Component):
    """The central compartment, with the saturable elimination of Michaelis and Menten."""

    V = Parameter(0.012, "m^3", "Volume")
    dose = Parameter(3e-4, "kg", "Mass of one dose")
    interval = Parameter(28800.0, "s", "Time between doses")
    first = Parameter(25200.0, "s", "Time of the first dose")
    v_max = Parameter(1.5e-8, "kg/s", "Fastest elimination")
    K_m = Parameter(4e-3, "kg/m^3", "Concentration at half of that")
    uptake = Input(0.0, "kg/s", "Flow into the tissue")
    c = State(0.0, "kg/m^3", "Concentration")

    equations = (V * der(c) == -uptake - v_max * c / (K_m + c),)
    events = (Every(interval, after(c) == c + dose / V, offset=first),)


class Tissue(Component):
    """The peripheral compartment."""

    V = Parameter(0.04, "m^3", "Volume")
    Q = Parameter(8e-6, "m^3/s", "Clearance between the compartments")
    c_plasma = Input(0.0, "kg/m^3", "Concentration in the plasma")
    c = State(0.0, "kg/m^3", "Concentration")
    uptake = Output("kg/s", "Flow from the plasma")

    equations = (uptake == Q * (c_plasma - c), V * der(c) == uptake)


HOUR = 3600.0


def rates(t, y, _):
    plasma, tissue = y.tolist()
    excess = plasma - tissue
    return [-excess / 1500 - 1.25e-6 * plasma / (0.004 + plasma), excess / 5000]


def inject(count, y):
    return [y[0] + (0.025 if count else 0.0), y[1]], None


PROBLEM = Problem(
    components={"plasma": Plasma, "tissue": Tissue},
    signals=[("plasma.c", "tissue.c_plasma"), ("tissue.uptake", "plasma.uptake")],
    start_time=6 * HOUR,
    stop_time=102 * HOUR,
    record=["plasma.c", "tissue.c"],
    ode=Timed(rates, [0.0, 0.0], [hour * HOUR for hour in range(7, 102, 8)], inject),
    atol=1e-18,
)
