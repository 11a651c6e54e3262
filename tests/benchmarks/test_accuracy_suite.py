"""The quick part of the accuracy suite: the tolerance holds, and the estimate is fair."""

import pytest

import suite
from suite.runs import Grade, measure


@pytest.mark.parametrize("name", ["hires", "battery", "generator", "servo"])
def test_own_fmus_hold_the_tolerance(name):
    runs = list(measure(suite.load(name), "own", [1e-3, 1e-6], timeout=120))
    assert [run.grade for run in runs] == [Grade.HELD] * 2


@pytest.mark.parametrize(("name", "most_steps"), [("robertson_4e5", 2500), ("heat", 4000)])
def test_stiff_coupling_is_iterated_in_long_steps(name, most_steps):
    (run,) = measure(suite.load(name), "own", [1e-6], timeout=120)
    assert (run.grade, run.summary["scheme"]) == (Grade.HELD, "implicit")
    assert run.summary["steps"] <= most_steps


@pytest.mark.parametrize("kind", ["black-box", "no-rollback", "model-exchange"])
def test_foreign_fmus_hold_it(kind):
    (run,) = measure(suite.load("hires"), kind, [1e-4], timeout=120)
    assert run.grade is Grade.HELD
