"""Arrays, against the modes of a rod and against SciPy's linear systems."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import signal

import cobond
from cobond_fmus import Component, ModelError, Output, Parameter, Size, State, der
from cobond_fmus.export.native.c_model import model_source
from cobond_fmus.language import model_of
from support.both import scenario_of, solutions
from support.evaluation import evaluate

ROD = """
n = Size(4)
rate = Parameter(0.01, "1/s")
a = Parameter(rate * n**2, "1/s")
T = State(constant(1, "K") * (300 + cos(pi * (arange(n) + 0.5) / n)), "K", size=n)
mean = Output("K")
equations = (
    der(T[0]) == a * (T[1] - T[0]),
    der(T[1:-1]) == a * (T[:-2] - 2 * T[1:-1] + T[2:]),
    der(T[n - 1]) == a * (T[-2] - T[-1]),
    mean == T.sum() / T.size,
)"""


@pytest.mark.parametrize(("backend", "n"), [("native", 40), ("python", 2)])
def test_a_rod_of_the_size_that_the_scenario_sets_decays_in_its_first_mode(tmp_path, backend, n):
    scenario = scenario_of(tmp_path, ROD, parameters={"n": n})
    decay = np.exp(-10 * 0.04 * n**2 * np.sin(np.pi / 2 / n) ** 2)
    for found in solutions(scenario, backend, 1e-9, stop_time=10.0):
        ends = [found[f"part.T[{k + 1}]"][-1] - 300 for k in range(n)]
        assert_allclose(ends, decay * np.cos(np.pi * (np.arange(n) + 0.5) / n), atol=1e-6)
        assert_allclose(found["part.mean"], 300)


def test_a_scenario_gives_an_array_one_value_or_a_list_and_each_element_has_its_events(tmp_path):
    body = """
speed = Parameter([1, 2, 3], above=0)
x, laps = State(0.0, size=3), Discrete(0.0, size=speed.size)
equations = (der(x) == speed,)
events = (When(x > 1, after(x) == x - 1, after(laps) == laps + 1),)"""

    def laps(**given):
        result = cobond.run(scenario_of(tmp_path, body, **given), stop_time=2.2)
        return [result[f"part.laps[{n}]"][-1] for n in (1, 2, 3)]

    assert laps() == [2, 4, 6]
    assert laps(parameters={"speed": 2, "speed[3]": 4}, start={"x": [0, 0.9, 0]}) == [4, 5, 8]
    assert laps(parameters={"speed": [3, 2, 1]}) == [6, 4, 2]
    with pytest.raises(cobond.InputError, match="x has 3 elements"):
        laps(start={"x": [0, 1]})
    with pytest.raises(cobond.InputError, match="breaks the limit above=0"):
        laps(parameters={"speed": [3, 2, -1]})


class Chain(Component):
    n = Size(3)
    k = Parameter(1.0, size=n)
    x = State(1.0, size=n)
    equations = (der(x[0]) == -k[0] * x[0], der(x[1:]) == k[1:] * (x[:-1] - 2 * x[1:]))


def test_sizes_and_arrays_pass_between_a_component_and_its_parts():
    class Pair(Component):
        m = Size(2)
        k = Parameter(5.0, size=m + 1)
        first = Chain(n=m + 1, k=2 * k, x=3)
        second = Chain(n=2, k=[4, 7])
        total = Output()
        equations = (total == first.x.sum() + second.x[-1] * first.n,)

    values = evaluate(model_of(Pair, tables={"m": (3,)}), {"k[4]": 0.5})
    assert values["total"] == 16
    rates = [values[f"der({name})"] for name in ("first.x[3]", "first.x[4]", "second.x[2]")]
    assert rates == [-30, -3, -7]


def test_the_statements_in_c_do_not_grow_with_the_size():
    sources = [model_source(model_of(Chain, tables={"n": (n,)})) for n in (300, 600)]
    assert sources[0].count(";") == sources[1].count(";") < 100


@pytest.mark.parametrize(
    ("equations", "words"),
    [
        (lambda x, y: (der(x) == x[1:], y == 0), r"`der\(x\)` has 3, and `x\[1:\]` has 2 elements"),
        (lambda x, y: (der(x) == x[3], y == 0), "has no index 3"),
        (lambda x, y: (der(x) == y[0], y == 0), "`y` is one value"),
        (lambda x, y: (der(x) == x[y], y == 0), "`y` is not known when the FMU is built"),
        (lambda x, y: (der(x[1:]) == 0, y == 0), r"no equation gives der\(x\[1\]\)"),
        (lambda x, y: (der(x) == 0, y == sum(x)), r"x.sum\(\)"),
    ],
)
def test_a_wrong_shape_is_refused(equations, words):
    x, y = State(0.0, size=3), Output()
    x.name, y.name = "x", "y"
    with pytest.raises(ModelError, match=words):
        type("Wrong", (Component,), {"x": x, "y": y, "equations": equations(x, y)})


def test_a_transfer_function_and_a_state_space_agree_with_scipy():
    polynomials = {"numerator": [2, 0, 1, 3], "denominator": [2, 3, 5, 1]}
    matrices = {
        "A": [[0, 1, 0], [-4, -1, 1], [0, 0, -2]],
        "B": [[0, 0], [1, 0], [0.5, 3]],
        "C": [[1, 0, 2]],
        "D": [[0, -1]],
    }
    scenario = cobond.Scenario().add(
        "f", "TransferFunction", parameters=polynomials, start={"u": 1}
    )
    scenario.add("s", "StateSpace", parameters=matrices, start={"u": [1, 2]})
    result = cobond.run(scenario, stop_time=5.0, output_interval=0.25, tolerance=1e-8)
    time = result.time
    assert_allclose(result["f.y"], signal.step(tuple(polynomials.values()), T=time)[1], atol=1e-6)
    expected = signal.lsim(
        [np.array(m, float) for m in matrices.values()], np.outer(time**0, [1, 2]), time
    )[1]
    assert_allclose(result["s.y[1]"], expected, atol=1e-6)
