"""The pages on scenarios, commands and results, followed as a reader would.

A block after `<!-- file: NAME -->` is saved under that name. Commands must end with status 0, or
with that of `<!-- status: N -->`. Any other text block is output, which they must have printed.
"""

import re
import shlex
import tomllib
from pathlib import Path

import pytest

from cobond.cli import main
from cobond.cli.app import COMMANDS
from cobond.scenario import schema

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
]


def text_of(page):
    return (DOCS / f"{page}.md").read_text(encoding="utf-8")


@pytest.mark.parametrize("page", PAGES)
def test_the_examples_run(page, tmp_path, monkeypatch, capfd):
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


def test_every_key_and_command_is_documented():
    quoted = " ".join(re.findall(r"`[^`\n]+`", "".join(map(text_of, PAGES))))
    definitions = schema.json_schema()
    keys = {key for d in (definitions, *definitions["$defs"].values()) for key in d["properties"]}
    assert keys <= set(re.findall(r"\w+", quoted))
    assert [name for name in COMMANDS if f"`cobond {name}" not in text_of("command-line")] == []
