"""The accuracy suite: systems split into FMUs, each beside its equations for SciPy."""

from __future__ import annotations

import pkgutil
from importlib import import_module

from suite.problem import Problem

SETS = {
    name: [module.name for module in pkgutil.iter_modules([f"{__path__[0]}/{name}"])]
    for name in ("published", "fresh")
}
"""The names of the problems, by set. Each is a module that defines `PROBLEM`."""
NAMES = [name for names in SETS.values() for name in names]
USUAL = [name for name in NAMES if name != "thermal_ac"]
"""Without the one that takes minutes."""


def load(name: str) -> Problem:
    folder = next(folder for folder, names in SETS.items() if name in names)
    return import_module(f"suite.{folder}.{name}").PROBLEM
