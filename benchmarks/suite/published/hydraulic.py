"""A cylinder under a four-way valve lifts a boom. The cut crosses the stiff oil column.

The valve and the chambers follow Merritt's Hydraulic Control Systems, and the layout the crane of
Naya et al. The parameters are not theirs.
"""

import math

from cobond_fmus import Component, Input, Output, Parameter, State, cos, der, sin, sqrt, time
from suite.odes import Smooth
from suite.problem import Problem


def _orifice(drop):
    """The signed root of a pressure drop, rounded off below 0.1 bar."""
    return drop / (drop**2 + 1e8) ** 0.25


class Cylinder(Component):
    """Two chambers behind an underlapped spool that swings as a sine. All values are in SI."""

    w = Parameter(1.2, None, "Angular frequency of the spool")
    s = Input(0.0, None, "Length")
    v = Input(0.0, None, "Rate of extension")
    p1 = State(7e6, None, "Pressure that extends")
    p2 = State(3.5e6, None, "Pressure that retracts")
    F = Output(None, "Force of the rod")

    _area, _bulk_modulus, _pump, _tank = 0.0065, 1.5e9, 1.2e7, 1e5
    _spool = 0.1 * sin(w * time)
    _lift = 2e-6 * (0.01 + (sqrt(_spool**2 + 1e-4) + _spool) / 2)
    _lower = 2e-6 * (0.01 + (sqrt(_spool**2 + 1e-4) - _spool) / 2)
    _inflow = _lift * _orifice(_pump - p1) - _lower * _orifice(p1 - _tank)
    _outflow = _lift * _orifice(p2 - _tank) - _lower * _orifice(_pump - p2)
    equations = (
        der(p1) == _bulk_modulus / (_area * (s - 0.55)) * (_inflow - _area * v),
        der(p2) == _bulk_modulus / (_area * (1.2 - s)) * (_area * v - _outflow),
        F == _area * (p1 - p2) - 1e4 * v,
    )


class Boom(Component):
    """A rigid, loaded boom on a pivot. All values are in SI."""

    F = Input(0.0, None, "Force of the rod")
    theta = State(0.0, None, "Elevation")
    w = State(0.0, None, "Angular velocity")
    s = Output(None, "Length of the cylinder")
    v = Output(None, "Its rate of extension")

    _length = sqrt(0.61 + 0.6 * sin(theta))
    _lever = 0.3 * cos(theta) / _length
    equations = (
        der(theta) == w,
        400 * der(w) == F * _lever - 9000 * cos(theta),
        s == _length,
        v == _lever * w,
    )


def rates(t, y):
    p1, p2, theta, w = y.tolist()
    length = math.sqrt(0.61 + 0.6 * math.sin(theta))
    lever = 0.3 * math.cos(theta) / length
    spool = 0.1 * math.sin(1.2 * t)
    opening = 0.02 + math.hypot(spool, 0.01)
    lift, lower = (opening + spool) / 6500, (opening - spool) / 6500
    filling = lift * _orifice(1.2e7 - p1) - lower * _orifice(p1 - 1e5) - lever * w
    draining = lift * _orifice(p2 - 1e5) - lower * _orifice(1.2e7 - p2) - lever * w
    torque = (0.0065 * (p1 - p2) - 1e4 * lever * w) * lever - 9000 * math.cos(theta)
    return [1.5e9 * filling / (length - 0.55), 1.5e9 * draining / (length - 1.2), w, torque / 400]


PROBLEM = Problem(
    components={"cylinder": Cylinder, "boom": Boom},
    signals=[("boom.s", "cylinder.s"), ("boom.v", "cylinder.v"), ("cylinder.F", "boom.F")],
    stop_time=10.0,
    record=["cylinder.p1", "cylinder.p2", "boom.theta", "boom.w"],
    ode=Smooth(rates, [7e6, 3.5e6, 0.0, 0.0]),
    atol=1e-14,
)
