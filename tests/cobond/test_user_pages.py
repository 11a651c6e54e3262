"""The pages of the manual, followed as a reader would.

A block after `<!-- file: NAME -->` is saved under that name. Commands must end with status 0, or
with that of `<!-- status: N -->`. Any other text block is output, which they must have printed.
"""

import re
import shlex
import tomllib
from pathlib import Path

import numpy as np
import pandas
import pytest
from scipy.integrate import odeint

from cobond.cli import main
from cobond.cli.app import COMMANDS
from cobond.scenario import schema
from cobond_fmus.export.compiler import find_compiler
from support.optional import need

DOCS = Path(__file__).parents[2] / "docs"
BLOCK = re.compile(r"(?:<!-- (file|status): (\S+) -->\n)?```(\w+)\n(.*?)```", re.DOTALL)
PAGES = [
    "other-fmus",
    "tutorial",
    "scenarios",
    "tables",
    "checks",
    "command-line",
    "python",
    "results",
    "failures",
    "sizing-a-motor",
    "black-box",
    "guarding-a-library",
    "sweeps",
    "states",
    "ssp",
    "osp",
    "modes",
    "bench-to-loop",
    "energy",
]


def text_of(page):
    return (DOCS / f"{page}.md").read_text(encoding="utf-8")


@pytest.mark.parametrize("page", PAGES)
def test_the_examples_run(page, tmp_path, monkeypatch, capfd):
    if page in ("ssp", "osp"):
        need(find_compiler(), "needs a C compiler")
    monkeypatch.chdir(tmp_path)
    blocks, names = BLOCK.findall(text_of(page)), {}
    assert blocks
    for mark, argument, language, code in blocks:
        if mark == "file":
            Path(argument).parent.mkdir(exist_ok=True)
            Path(argument).write_text(code, encoding="utf-8")
        elif language == "sh":
            for line in code.splitlines():
                assert main(shlex.split(line)[1:]) == int(argument or 0), line
        elif language == "python":
            exec(code, names)
        elif language == "toml":
            schema.validate(tomllib.loads(code))
        else:
            assert code in "".join(capfd.readouterr())
    if page == "sizing-a-motor":
        check_the_margins(text_of(page))


def check_the_margins(text):
    """The page's table is the sweep's, and its chosen motor agrees with a separate integration."""
    table = pandas.read_csv("results/motor/sweep.csv")
    rows = re.findall(r"^\| M\d+ \|(.*)\|$", text.replace("−", "-"), re.MULTILINE)
    printed = [int(cell) for row in rows for cell in row.split("|")]
    assert printed == pytest.approx(list(table["check1:margin"]), abs=0.51)
    assert table["copper.T:error"].max() < 0.002

    def rates(t, y):
        i, w, T = y
        times, R = [0, 2, 20, 35, 40, 60], 1.1 * (1 + 0.004 * (T - 20))
        u = np.interp(t % 60, times, [0, 24, 24, 18.5, 0, 0])
        load = np.interp(t % 60, times, [0, 0.06, 0.15, 0.21, 0, 0])
        heat = R * i * i - (T - 60) / 8
        return [(u - R * i - 0.052 * w) / 2e-3, (0.052 * i - load) / 1e-4, heat / 35]

    times = np.linspace(0, 1800, 18001)
    hottest = odeint(rates, [0, 0, 60], times, tfirst=True, rtol=1e-8, hmax=1)[:, 2].max()
    assert table["check1:margin"][11] == pytest.approx(155 - hottest, abs=0.002)


def test_every_key_and_command_is_documented():
    quoted = " ".join(re.findall(r"`[^`\n]+`", "".join(map(text_of, [*PAGES, "master"]))))
    definitions = schema.json_schema()
    keys = {key for d in (definitions, *definitions["$defs"].values()) for key in d["properties"]}
    assert keys <= set(re.findall(r"\w+", quoted))
    assert [name for name in COMMANDS if f"`cobond {name}" not in text_of("command-line")] == []
