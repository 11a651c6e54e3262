"""The accuracy suite's references and grades can be trusted. No problem is co-simulated here."""

import functools

import numpy as np
import pytest
from fmpy import read_model_description

import accuracy
import suite
from bench import page
from cobond.api.running import prepare
from suite import runs
from suite.models import MODEL_ERROR, model_error
from suite.problem import REFERENCE_ERROR
from suite.runs import Grade, Run


@pytest.mark.parametrize("name", ["tanks"])
def test_models_have_the_solution_of_the_plain_ode(name):
    assert model_error(suite.load(name)) < MODEL_ERROR


@pytest.mark.parametrize("name", ["heat", "kepler", "battery", "generator", "impact"])
def test_reference_agrees_with_a_second_method(name):
    assert suite.load(name).reference_error() < REFERENCE_ERROR


def test_averaged_coil_follows_its_full_equations():
    problem, times = suite.load("thermal_ac"), np.linspace(0, 10, 198)
    gap = np.abs(problem.solution(times) - problem.solve(times, 1e-13, 1e-13)).max(axis=0)
    assert (gap / np.ptp(problem.reference(), axis=0)).max() < REFERENCE_ERROR


@pytest.mark.parametrize(
    ("found", "estimate", "met", "grade"),
    [
        (0.5, 0.9, True, Grade.HELD),
        (0.01, 0.9, True, Grade.HELD),
        (5.0, 3.0, False, Grade.WARNED),
        (1.1, 0.9, True, Grade.SILENT_MISS),
        (np.nan, 0.9, True, Grade.SILENT_MISS),
        (0.5, None, None, Grade.NO_ESTIMATE),
        (0.01, 0.003, True, Grade.UNDERESTIMATED),
        (50.0, 3.0, False, Grade.UNDERESTIMATED),
        (0.2, 0.9, True, Grade.OVERESTIMATED),
        (None, None, None, Grade.FAILED),
    ],
)
def test_run_is_graded_by_its_error_and_its_estimate(found, estimate, met, grade):
    summary = {"error_estimate": estimate, "tolerance_met": met, "warnings": ["Any warning."]}
    assert Run("heat", "own", 1.0, found, summary).grade is grade


@pytest.mark.parametrize("kind", ["black-box", "no-rollback", "model-exchange"])
def test_foreign_fmus_keep_their_bonds_and_lose_their_capabilities(kind, tmp_path):
    scenario = runs.scenario_as(suite.load("rectifier"), kind, tmp_path)
    for member in prepare(scenario, {}).system.members:
        assert not member.has_equations
        if kind == "model-exchange":
            assert member.fmu.co_simulation is None
        else:
            description = read_model_description(scenario["components"][member.name]["fmu"])
            assert not description.coSimulation.canInterpolateInputs
            assert description.coSimulation.canGetAndSetFMUstate == (kind == "black-box")


def test_silent_miss_is_written_to_the_page_and_fails_the_script(monkeypatch, tmp_path):
    def measure(problem, kind, tolerances, timeout):
        summary = {"error_estimate": 1e-4, "steps": 1, "seconds": 1, "scheme": "", "warnings": []}
        yield Run(problem.name, kind, 1e-3, 1.0 if problem.name == "lotka" else 1e-4, summary)

    copy = tmp_path / "page.md"
    copy.write_bytes(page.PAGE.read_bytes())
    monkeypatch.setattr(accuracy, "measure", measure)
    monkeypatch.setattr(page, "write", functools.partial(page.write, page=copy))
    assert accuracy.main(["heat"]) == 0
    assert accuracy.main(["--write"]) == 1
    lines = copy.read_text(encoding="utf-8").splitlines()
    misses = [line for line in lines if line.startswith("| lotka") and "SILENT MISS" in line]
    assert len(misses) == len(runs.KINDS)
