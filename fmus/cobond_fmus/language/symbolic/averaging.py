"""Whether a model responds to fast inputs as it does to their means."""

from __future__ import annotations

import functools
from enum import IntEnum

from cobond_fmus.language.arrays.slices import slice_of
from cobond_fmus.language.model import TIME, Assignment, Expr, Model, Symbol, total


class _Form(IntEnum):
    """How an expression depends on the states and inputs. Each form includes those before it."""

    CONSTANT = 0
    OF_STATES = 1
    ADDS_INPUTS = 2
    """A function of the states, plus inputs with constant gains."""
    LINEAR_IN_INPUTS = 3
    """The gains may depend on the states."""
    ANY = 4


def _array(symbol: Symbol) -> str:
    return slice_of(symbol.name).array


def _product(first: _Form, second: _Form) -> _Form:
    low, high = sorted((first, second))
    if low is _Form.CONSTANT or high is _Form.OF_STATES:
        return high
    return max(high, _Form.LINEAR_IN_INPUTS) if low is _Form.OF_STATES else _Form.ANY


def _nonlinear(form: _Form) -> _Form:
    return form if form <= _Form.OF_STATES else _Form.ANY


def takes_means(model: Model) -> bool:
    """Its inputs only add to the states' rates, with constant gains, and it never reads the time.

    Over a step that is short beside its time constants, only their integrals then matter.
    """
    if model.has_events or model.code or not model.states:
        return False
    forms = {_array(state.symbol): _Form.OF_STATES for state in model.states}
    forms |= {_array(input.symbol): _Form.ADDS_INPUTS for input in model.inputs}
    forms[_array(TIME)] = _Form.ANY

    def form_of(expression: Expr) -> _Form:
        if expression.is_Symbol:
            return forms.get(_array(expression), _Form.CONSTANT)
        parts = list(map(form_of, expression.args))
        if expression.is_Mul:
            return functools.reduce(_product, parts)
        widest = max(parts, default=_Form.CONSTANT)
        return widest if expression.is_Add or isinstance(expression, total) else _nonlinear(widest)

    for block in model.blocks:
        if isinstance(block, Assignment):
            targets, form = [block.target], form_of(block.value)
        else:
            targets, form = list(block.unknowns), _nonlinear(max(map(form_of, block.residuals)))
        # An array counts by the widest of the elements that have been worked out so far.
        forms |= {_array(target): max(form, form_of(target)) for target in targets}
    # What has passed a port in either direction is only a scale, which its other side has too.
    metered = (meter.value for meter in model.meters if meter.kind != "moved")
    return (
        all(form_of(rate) <= _Form.ADDS_INPUTS for rate in model.derivatives)
        and all(form_of(output.symbol) <= _Form.OF_STATES for output in model.outputs)
        and all(form_of(value) <= _Form.LINEAR_IN_INPUTS for value in metered)
    )
