"""What the language can say means the same in both kinds of FMU, and in the reference."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import cobond

pytestmark = pytest.mark.parametrize("backend", ["native", "python"])

FORMULAS = (
    "sin(x) + cos(x) * tan(x / 3)",
    "asin(x / 2) - acos(x / 2) + atan(x) + atan2(x, -1)",
    "sinh(x) + cosh(2 * x) + tanh(x)",
    "exp(1) * acos(-1) * log(2 + x) + sqrt(2 * x + 3)",
    "abs(exp(1 / (x + 2)) - 2) ** (1 / 3)",
    "sign(x) * sqrt(abs(x))",
    "clip(3 * x, -x**2, 1) + minimum(minimum(x, 0.2), -x)",
    "2**x + (x + 2) ** x - (x + 2) ** -1.5",
    "x * 1e9 * 1e9 * 1e9 / 7 + 1e26",
    "where(x > 0.1, sqrt(x - 0.05), 2 * where((x < -0.3) | (x > 0.05), 1, x))",
)
NUMPY = vars(np) | {"asin": np.arcsin, "acos": np.arccos, "atan": np.arctan, "atan2": np.arctan2}


def compare(tmp_path, backend, body, **options):
    lines = "".join(f"    {line}\n" for line in body)
    path = tmp_path / "model.py"
    path.write_text(f"from cobond_fmus import *\nclass Part(Component):\n{lines}")
    scenario = cobond.Scenario().add("part", f"{path}:Part")
    return cobond.compare(scenario, backend=backend, tolerance=1e-7, **options)


def test_every_function_agrees_with_numpy(tmp_path, backend):
    equations = ", ".join(f"y{n} == {formula}" for n, formula in enumerate(FORMULAS))
    outputs = [f"y{n} = Output()" for n in range(len(FORMULAS))]
    body = ["x = State(-0.97)", *outputs, f"equations = (der(x) == 1, {equations})"]
    comparison = compare(tmp_path, backend, body, stop_time=2.0, output_interval=0.125)
    for n, formula in enumerate(FORMULAS):
        with np.errstate(invalid="ignore"):
            expected = eval(formula, NUMPY | {"x": comparison.result.time - 0.97})
        assert_allclose(comparison.expected[f"part.y{n}"], expected, rtol=1e-7)
        assert_allclose(comparison.result[f"part.y{n}"], expected, rtol=1e-5)


def test_an_event_fires_each_time_that_its_whole_condition_becomes_true(tmp_path, backend):
    body = [
        "x = State(1.0)",
        "v = State(0.0)",
        *(f"{name} = Discrete(0.0)" for name in ("both", "either", "early")),
        "equations = (der(x) == v, der(v) == -x)",
        "events = (",
        "    When((x > 0.5) & (v < 0.5), after(both) == time),",
        "    When((x > 0.9) | (x < -0.9), after(either) == either + 1),",
        "    When(time < constant(1, 's'), after(early) == 1),",
        ")",
    ]
    comparison = compare(tmp_path, backend, body, stop_time=7.0)
    for signals in (comparison.result, comparison.expected):
        found = [signals[f"part.{name}"][-1] for name in ("both", "either", "early")]
        assert found == pytest.approx([11 * np.pi / 6, 2, 0], abs=1e-6)
