"""The sparse Jacobian and linear algebra of the stiff solver, and the code of large models."""

import ctypes

import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.linalg import expm

from cobond_fmus import Component, Input, Output, Parameter, State, der, sign
from cobond_fmus.export.compiler import cached_library
from cobond_fmus.export.native.binary import solver_options
from cobond_fmus.export.native.c_model import model_source
from cobond_fmus.language import model_of
from support.native import Instance

SIDE = 8
COUNT = SIDE**2


def network(name, rates, count=COUNT, **variables):
    x = [State(np.cos(k)) for k in range(count)]
    variables |= {"u": Input(0.0), **{f"x{k}": state for k, state in enumerate(x)}}
    equations = tuple(der(state) == rate for state, rate in zip(x, rates(x), strict=True))
    return type(name, (Component,), {**variables, "equations": equations})


def conduction(links):
    """Its conductances span six decades, and every node leaks."""
    matrix = -np.eye(COUNT)
    for n, pair in enumerate(links):
        matrix[np.ix_(pair, pair)] += 10.0 ** (n % 7) * np.array([[-1, 1], [1, -1]])
    return matrix


def springs():
    """Positions, then speeds. No position's rate depends on itself, so its pivot is small."""
    half = COUNT // 2
    stiffness = 1e8 * (np.eye(half, k=1) + np.eye(half, k=-1) - 2 * np.eye(half))
    stiffness[0, :2], stiffness[1, :2] = (-2, 1), (1, -1e8 - 1)
    return np.block([[0 * stiffness, np.eye(half)], [stiffness, stiffness / 100]])


GRID = np.arange(COUNT).reshape(SIDE, SIDE)
MATRICES = {
    "plate": conduction(
        [(a, a + 1) for a in GRID[:, :-1].flat] + [(a, a + SIDE) for a in GRID[:-1].flat]
    ),
    "star": conduction([(0, k) for k in range(1, COUNT)]),
    "one_way_ring": (np.roll(np.eye(COUNT), 1, 0) - np.eye(COUNT)) * np.logspace(0, 7, COUNT),
    "springs": springs(),
}


@pytest.mark.parametrize("name", MATRICES)
def test_a_stiff_network_follows_its_matrix_exponential(name):
    matrix = MATRICES[name]

    def rates(x):
        return [sum(float(row[k]) * x[k] for k in np.flatnonzero(row)) for row in matrix]

    fmu = Instance(network(name, rates), curves={"u": lambda t: 0}).start(tolerance=1e-7)
    (found,) = fmu.trace([1], *(f"x{k}" for k in range(COUNT)))
    assert found == pytest.approx(expm(matrix) @ np.cos(np.arange(COUNT)), abs=1e-6)
    assert len(fmu.asked) < 20_000  # An explicit method needs millions.


def reacting(x, rate):
    return [
        rate * (x[k - 1] - 2 * x[k] + x[(k + 1) % len(x)]) - (1 + k / 7) * x[k] ** 3
        for k in range(len(x))
    ]


def reacting_ring(count):
    rate = Parameter(1e5, None)
    return network("Ring", lambda x: reacting(x, rate), count, rate=rate)


def test_a_nonlinear_ring_repeats_exactly_whatever_was_factored_in_between():
    fmu = Instance(reacting_ring(200)).start()
    fmu.step(0.5)
    saved = fmu.fmu.getFMUState()
    first = fmu.trace([1], "x0", "x77")
    fmu.set({"rate": 3e4})
    fmu.step(1.5)
    fmu.fmu.setFMUState(saved)
    fmu.fmu.freeFMUState(saved)
    fmu.time = 0.5
    assert fmu.trace([1], "x0", "x77") == first
    start = np.cos(np.arange(200))
    peer = solve_ivp(lambda t, x: reacting(x, 1e5), (0, 1), start, "LSODA", rtol=1e-10, atol=1e-13)
    assert first[0] == pytest.approx(peer.y[[0, 77], -1], rel=1e-7)


def test_repeated_equations_add_no_statements():
    small, large = (model_source(model_of(reacting_ring(count))) for count in (150, 300))
    assert large.count(";") < 1.1 * small.count(";")


def test_a_sum_may_have_more_terms_than_python_can_recurse():
    weights = [Parameter(float(k), None) for k in range(1200)]
    x = State(0.0)
    body = {f"w{k}": weight for k, weight in enumerate(weights)}
    total = type("Total", (Component,), {**body, "x": x, "equations": (der(x) == sum(weights),)})
    assert Instance(total).start().trace([1], "x") == [[pytest.approx(1199 * 600)]]


def test_a_parameter_that_changes_between_equal_steps_changes_the_factors():
    class Lags(Component):
        k = Parameter(1.0, None)
        fast, slow = State(1.0), State(1.0)
        equations = (der(fast) == 1e6 * (slow - fast), der(slow) == -k * slow)

    fmu = Instance(Lags).start()
    for n in range(1, 129):
        fmu.set({"k": 1 + n % 2})
        fmu.step(n / 128)
    assert fmu["slow"] == pytest.approx(np.exp(-1.5), rel=1e-9)
    assert "implicit" in fmu.log[-1]


def test_only_a_linear_model_is_solved_by_one_correction():
    x, u, y, k = State(1.0), Input(0.0), Output(), Parameter(2.0, None)

    def is_linear(output):
        body = {"x": x, "u": u, "y": y, "k": k, "equations": (der(x) == y, output)}
        return ".is_linear = 1" in model_source(model_of(type("Case", (Component,), body)))

    assert is_linear(y == u**2 - x / k)
    others = (y == x * u, y == x**2, y == abs(x), y == x + sign(x), y + y**3 == x)
    assert not any(map(is_linear, others))


PATTERN = """#include "instance.h"
#include "pattern.c"
/* Marks the factors' entries in `filled`, and leaves the order in `order`. */
void factor(int n, const CbSlopes *slopes, int count, char *filled, int *order) {
    CbModel m = {.states = {0, n}, .slopes = slopes, .slope_runs = count};
    int *memory = make_sparse_pattern(&m, &m.pattern);
    for (int i = 0; i < n; i++)
        for (int e = m.pattern.rows[i].first; e < m.pattern.rows[i].end; e++)
            filled[i * n + m.pattern.columns[e]] = 1;
    memcpy(order, m.pattern.order, (size_t)n * sizeof(int));
    free(memory);
}"""


def test_the_pattern_is_that_of_the_factors_and_the_order_keeps_them_sparse(tmp_path):
    (tmp_path / "test.c").write_text(PATTERN)
    library = ctypes.CDLL(str(cached_library("pattern", [tmp_path / "test.c"], solver_options())))
    hubs = np.eye(300) + np.eye(300, k=1)
    hubs[:, 7] = hubs[100] = 1
    cases = {**MATRICES, "hubs": hubs}
    for name, most in {"star": 3, "one_way_ring": 5, "plate": 11, "hubs": 7}.items():
        n, (rows, columns) = len(cases[name]), np.nonzero(cases[name])
        slopes = np.column_stack([rows**0, rows, 0 * rows, columns, 0 * rows]).astype(np.int32)
        filled, order = np.zeros((n, n), bool), np.zeros(n, np.int32)
        library.factor(n, slopes.ctypes, len(slopes), filled.ctypes, order.ctypes)
        expected = (abs(cases[name]) + abs(cases[name].T) + np.eye(n) > 0)[np.ix_(order, order)]
        for k in range(n):
            expected[k:, k:] |= np.outer(expected[k:, k], expected[k, k:])
        assert sorted(order) == list(range(n))
        assert (filled[np.ix_(order, order)] == expected).all()
        assert filled.sum() <= most * n
