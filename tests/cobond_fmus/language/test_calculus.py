import pytest

import cobond_fmus
from cobond_fmus import Component, Input, Output, atan2, clip, exp, sign, sqrt, where
from cobond_fmus.language import model_of
from cobond_fmus.language.calculus import (
    FUNCTIONS,
    partial,
    symbol,
)
from support.evaluation import evaluate, value_of

UNARY = ("sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh", "exp", "log", "sqrt")
FORMULAS = [
    *(getattr(cobond_fmus, name) for name in UNARY),
    lambda x: x**x,
    lambda x: atan2(x, 1 - 3 * x),
    lambda x: abs(exp(1 / x) - 9),
    lambda x: sign(x - 0.5) * sqrt(abs(x - 0.5)),
    lambda x: clip(3 * x, x**2, 1 + x),
    lambda x: where(x > 0.5, sqrt(x - 0.5), x**3),
]


@pytest.mark.parametrize("formula", FORMULAS)
def test_partial_agrees_with_differences_and_stays_among_the_known_functions(formula):
    class Function(Component):
        x = Input(0.0)
        y = Output()
        equations = (y == formula(x),)

    model = model_of(Function)
    derivative = partial(model.blocks[0].value, symbol("x"))
    assert {call.func for call in derivative.find(lambda e: e.is_Function)} <= set(FUNCTIONS)
    for x in (0.3, 0.8):
        found = value_of(model, derivative, evaluate(model, {"x": x}))
        low, high = (evaluate(model, {"x": x + h})["y"] for h in (-1e-6, 1e-6))
        assert found == pytest.approx((high - low) / 2e-6, rel=1e-6)
