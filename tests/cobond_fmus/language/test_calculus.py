import pytest

import cobond_fmus
from cobond_fmus import Component, Input, Output, atan2, clip, exp, sign, sqrt, where
from cobond_fmus.language import model_of
from cobond_fmus.language.calculus import (
    FUNCTIONS,
    ONE,
    dependencies,
    needed,
    partial,
    symbol,
    tangents,
)
from cobond_fmus.library import Radiation, TwoLinkArm, Winding
from support.evaluation import evaluate, run_blocks, value_of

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


def slope(model, given, output, name, step):
    low, high = (evaluate(model, given | {name: given[name] + h})[output] for h in (-step, step))
    return (high - low) / (2 * step)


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
        assert found == pytest.approx(slope(model, {"x": x}, "y", "x", 1e-6), rel=1e-6)


@pytest.mark.parametrize(
    ("component", "takes", "given", "output"),
    [
        (TwoLinkArm, {}, {"theta2": 0.4, "omega1": 2.0}, "der(omega2)"),
        (Radiation, {"a": "Phi"}, {"a.Phi": 200.0}, "a.T"),
    ],
)
def test_tangents_pass_through_linear_and_implicit_blocks(component, takes, given, output):
    model = model_of(component, takes)
    name = next(iter(given))
    blocks, rates = tangents(model, {symbol(name): ONE})
    values = evaluate(model, given)
    run_blocks(model, blocks, values)
    expected = slope(model, given, output, name, 1e-4)
    assert value_of(model, rates[symbol(output)], values) == pytest.approx(expected, rel=1e-6)


def test_dependencies_reach_through_other_outputs_and_no_further():
    model = model_of(Winding)
    found = {key.name: {s.name for s in roots} for key, roots in dependencies(model).items()}
    assert found["heat.Phi"] == {"R0", "alpha", "T0", "heat.T", "i"}
    assert found["supply.i"] == {"i"}
    assert [block.target.name for block in needed(model, [2 * symbol("P")])] == ["R", "P"]
