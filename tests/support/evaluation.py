"""Evaluates a Model with SymPy and SciPy alone, independently of both back ends."""

import functools

import numpy as np
import sympy
from scipy.optimize import root

from cobond_fmus.language.model import Assignment


@functools.cache
def _compiled(expression, tables):
    arguments = sorted(expression.free_symbols, key=str)
    plain = sympy.symbols(f"x:{len(arguments)}", real=True)
    functions = {"lookup": lambda k, x: np.interp(x, tables[k].x, tables[k].y)}
    renamed = expression.xreplace(dict(zip(arguments, plain, strict=True)))
    return [s.name for s in arguments], sympy.lambdify(plain, renamed, [functions, "math"])


def value_of(model, expression, values):
    names, function = _compiled(expression, model.tables)
    return float(function(*(values[name] for name in names)))


def _run_blocks(model, values):
    for block in model.blocks:
        if isinstance(block, Assignment):
            values[block.target.name] = value_of(model, block.value, values)
            continue
        names = [unknown.name for unknown in block.unknowns]

        def residuals(x, block=block, names=names):
            values.update(zip(names, x, strict=True))
            return [value_of(model, residual, values) for residual in block.residuals]

        residuals(root(residuals, block.guesses, method="lm", tol=1e-15).x)


def evaluate(model, given=()):
    """Every symbol's value by name, from the start values and those given."""
    known = (*model.parameters, *model.inputs, *model.states, *model.discretes)
    values = {"time": 0.0} | {variable.name: variable.start for variable in known}
    assert set(given) <= set(values)
    values |= dict(given) | {switch.symbol.name: 0.0 for switch in model.switches}
    for _ in range(len(model.switches) + 1):
        _run_blocks(model, values)
        for switch in model.switches:
            level = value_of(model, switch.indicator, values)
            values[switch.symbol.name] = float(level >= 0 if switch.inclusive else level > 0)
    return values


def meters(model, values):
    """Each meter's energy or rate, by its name without the prefix."""
    return {
        meter.variable.name.removeprefix("cobond."): value_of(model, meter.value, values)
        for meter in model.meters
    }
