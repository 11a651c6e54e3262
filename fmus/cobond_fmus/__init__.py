"""Physical components written as equations, and their export as FMUs.

The language is imported on first use: a run from cached FMUs needs none of it.
"""

# ruff: noqa: F403, F405
from importlib import import_module
from math import pi
from typing import TYPE_CHECKING

from cobond_fmus.errors import BuildError, ModelError
from cobond_fmus.recipe import Column

if TYPE_CHECKING:
    from cobond_fmus.language.component import *
    from cobond_fmus.language.declarations import *
    from cobond_fmus.language.functions import *
    from cobond_fmus.language.parts import *
    from cobond_fmus.language.ports import *
    from cobond_fmus.language.stepper import *
    from cobond_fmus.language.terms import *

__all__ = [
    "BuildError",
    "Column",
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
    "Size",
    "State",
    "Stepper",
    "Term",
    "Thermal",
    "Translational",
    "When",
    "acos",
    "after",
    "arange",
    "asin",
    "atan",
    "atan2",
    "bond",
    "circuit",
    "clip",
    "constant",
    "cos",
    "cosh",
    "delay",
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

_HOMES = ("component", "declarations", "functions", "parts", "ports", "terms", "stepper")

if not TYPE_CHECKING:  # Or type checkers would accept any misspelt name.

    def __getattr__(name):
        for home in _HOMES if name in __all__ else ():
            module = import_module(f"{__name__}.language.{home}")
            if hasattr(module, name):
                return getattr(module, name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return list(__all__)
