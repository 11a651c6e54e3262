"""The example of step code on the page about Python FMUs."""

import re
from pathlib import Path

import numpy as np
import pytest
from scipy.linalg import expm

import cobond
from cobond.analysis.reference.monolithic import reference_kind
from cobond.scenario.build import build_system

DOCS = Path(__file__).parents[2] / "docs"


def example(page, language):
    return re.search(rf"```{language}\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)[1]


def test_the_regulator_acts_on_the_means_of_its_last_step(tmp_path):
    (tmp_path / "regulator.py").write_text(example("python-fmus.md", "python"))
    (tmp_path / "regulated.toml").write_text(example("python-fmus.md", "toml"))
    result = cobond.run(tmp_path / "regulated.toml")
    held = expm(np.array([[0, 1, 0], [0, 0, 1], [0, 0, 0]]) * 0.01)
    means = np.array([[1, 0.01 / 2, 0.01**2 / 6], [0, 1, 0.01 / 2]])
    held[2] = [-10, -(20**0.5)] @ means
    expected = np.linalg.matrix_power(held, 100)[0, 0]
    assert np.interp(1.0, result.time, result["mass.x"]) == pytest.approx(expected, abs=1e-5)
    assert reference_kind(build_system(tmp_path / "regulated.toml")) is None
