"""The examples on the pages about SSP and sweeps, followed as a reader would."""

import re
import shlex
from pathlib import Path

import pytest

from cobond.cli import main
from cobond_fmus.export.compiler import find_compiler
from support.optional import need

DOCS = Path(__file__).parents[2] / "docs"
BLOCK = re.compile(r"(?:<!-- (file|status): (\S+) -->\n)?```(\w+)\n(.*?)```", re.DOTALL)


@pytest.mark.parametrize("page", ["ssp", "sweeps"])
def test_the_examples_run(page, tmp_path, monkeypatch):
    need(find_compiler(), "needs a C compiler")
    monkeypatch.chdir(tmp_path)
    blocks = BLOCK.findall((DOCS / f"{page}.md").read_text(encoding="utf-8"))
    assert blocks
    for mark, argument, language, code in blocks:
        if mark == "file":
            Path(argument).write_text(code, encoding="utf-8")
        elif language == "sh":
            for line in code.splitlines():
                assert main(shlex.split(line)[1:]) == int(argument or 0), line
        else:
            exec(code, {})
