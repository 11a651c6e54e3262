"""A whole job from an empty cache, where every folder has spaces and accents."""

import os
import subprocess
import sys

import pytest


@pytest.mark.parametrize("compiler", [{}, {"CC": "no-such-compiler"}])
def test_the_starter_project_holds_its_tolerance_there(tmp_path, compiler):
    place = tmp_path / "Prüfstand é 100%"
    (place / "tmp").mkdir(parents=True)
    environment = os.environ | {"COBOND_CACHE": str(place / "cache"), "TMPDIR": str(place / "tmp")}
    scenario = "mein Öfchen/scenario.toml"
    for words in (
        ["new", "mein Öfchen"],
        ["compare", scenario, "--stop-time", "60", "--max-error", "3e-5", "--out", "résultat 1"],
    ):
        done = subprocess.run(
            [sys.executable, "-m", "cobond", *words],
            cwd=place,
            env=environment | compiler,
            capture_output=True,
        )
        assert done.returncode == 0, done.stderr.decode()
    assert not compiler or b"slow path" in done.stderr
    assert list((place / "tmp").iterdir()) == []
