"""The benchmarks compare like with like. Nothing here is timed."""

import importlib.util

import numpy as np
import pytest
from scipy.linalg import expm

from bench import motor_cart, page, step_cost, tools
from bench.contenders import Failed, Process, Setting, rows
from bench.figures import Target
from bench.ring import STEP, Ring, build_node
from support.optional import need


@pytest.fixture(scope="module")
def ring(tmp_path_factory):
    return Ring(build_node(tmp_path_factory.mktemp("ring")), 3)


@pytest.mark.parametrize("name", step_cost.contenders(Ring(None, 3)))
def test_contender_gives_the_rings_answer(name, ring):
    if name in ("ecospy", "libcosimpy"):
        need(importlib.util.find_spec(name), f"{name} is not installed")
    with Process(step_cost.contenders(ring)[name][0]) as process:
        (found,) = process.call(rows, ring.outputs, 100)
    assert found == pytest.approx(ring.expected(100), abs=step_cost.allowed_gap(name))


def test_rings_answer_follows_its_differential_equation(ring):
    pull = np.roll(np.eye(3), 1, axis=0) - np.eye(3)
    matrix = np.kron(pull, np.eye(2)) + np.kron(np.eye(3), [[0, 1], [-1, 0]])
    exact = expm(matrix * 500 * STEP) @ ring.expected(0)
    assert ring.expected(500) == pytest.approx(exact, abs=2 * STEP)


def test_contender_with_another_answer_is_refused(ring):
    cheat = Setting(tools.Cobond, {"ring": ring, "degree": 0, "step": 2 * STEP})
    with pytest.raises(Failed, match="is off by"):
        step_cost.check(step_cost.HELD, cheat, ring)


def test_plain_ode_gives_the_known_end_of_motor_cart():
    known = [-0.837823147, 332.852887, -0.0768043582, 0.738884662, -0.0305249552, 0.346584060]
    assert motor_cart.solve("odeint", 1e-12, 1.0)[-1] == pytest.approx(known, rel=1e-7)


def test_target_is_judged_by_its_median():
    assert Target("", [1, 16, 17], at_least=15).is_met
    assert not Target("", [1, 14, 99], at_least=15).is_met
    assert not Target("", [1, 4, 5], at_most=3).is_met


def test_writing_figures_keeps_the_rest_of_the_page(tmp_path):
    copy = tmp_path / "page.md"
    copy.write_bytes(page.PAGE.read_bytes())
    for text in ("stale", "renewed"):
        page.write("figures", text, copy)
        page.write("scale", text, copy)
    written = copy.read_text(encoding="utf-8")
    assert (written.count("renewed"), written.count("stale")) == (2, 0)
    assert "## Scale" in written
