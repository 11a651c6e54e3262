"""Physical components written as equations, and their export as FMUs.

Importing this package loads neither SymPy nor Pint: a run from cached FMUs needs neither.
"""

from math import pi

from cobond_fmus.errors import BuildError, ModelError
from cobond_fmus.language.component import Component
from cobond_fmus.language.declarations import (
    Discrete,
    Every,
    Input,
    ListParameter,
    Output,
    Parameter,
    State,
    When,
)
from cobond_fmus.language.functions import (
    acos,
    after,
    asin,
    atan,
    atan2,
    clip,
    constant,
    cos,
    cosh,
    der,
    exp,
    interpolate,
    log,
    maximum,
    minimum,
    sign,
    sin,
    sinh,
    sqrt,
    tan,
    tanh,
    time,
    where,
)
from cobond_fmus.language.ports import Electrical, Hydraulic, Rotational, Thermal, Translational
from cobond_fmus.language.terms import Equations, Term

__all__ = [
    "BuildError",
    "Component",
    "Discrete",
    "Electrical",
    "Equations",
    "Every",
    "Hydraulic",
    "Input",
    "ListParameter",
    "ModelError",
    "Output",
    "Parameter",
    "Rotational",
    "State",
    "Term",
    "Thermal",
    "Translational",
    "When",
    "acos",
    "after",
    "asin",
    "atan",
    "atan2",
    "clip",
    "constant",
    "cos",
    "cosh",
    "der",
    "exp",
    "interpolate",
    "log",
    "maximum",
    "minimum",
    "pi",
    "sign",
    "sin",
    "sinh",
    "sqrt",
    "tan",
    "tanh",
    "time",
    "where",
]
