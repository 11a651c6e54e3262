"""cobond as a user gets it: built, installed elsewhere, and run from another folder."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from support.optional import need

ROOT = Path(__file__).parents[1]


def pip(*arguments):
    command = [sys.executable, "-m", "pip", *arguments, "--no-deps", "--no-build-isolation"]
    subprocess.run(command, check=True, capture_output=True)


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_compares_motor_cart(tmp_path, source):
    site, work = tmp_path / "site", tmp_path / "work"
    if source == "wheel":
        pip("wheel", ROOT, "--wheel-dir", tmp_path)
        pip("install", next(tmp_path.glob("cobond-*-py3-none-any.whl")), "--target", site)
    else:
        need((ROOT / ".git").exists(), "needs a git checkout")
        pip("install", f"git+{ROOT.as_uri()}", "--target", site)
    work.mkdir()
    options = {"cwd": work, "env": {**os.environ, "PYTHONPATH": str(site)}, "check": True}
    asked = [sys.executable, "-c", "import cobond, cobond_fmus; print(cobond, cobond_fmus)"]
    assert (
        subprocess.run(asked, capture_output=True, text=True, **options).stdout.count(str(site))
        == 2
    )
    subprocess.run(
        [site / "bin" / "cobond", "compare", "motor_cart", "--stop-time", "4"], **options
    )
    summary = json.loads((work / "results" / "motor_cart" / "summary.json").read_text())
    assert summary["error"] < 1e-5
    assert (work / "results" / "motor_cart" / "report.html").is_file()
