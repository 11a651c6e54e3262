"""The examples in the pages on components and on the ideas."""

import re
import shlex

import pytest

import cobond
from cobond.cli import main
from cobond_fmus import ModelError
from cobond_fmus.export.loading import load_class


@pytest.fixture
def blocks(pytestconfig):
    def find(page, language):
        text = (pytestconfig.rootpath / "docs" / page).read_text(encoding="utf-8")
        return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)

    return find


@pytest.mark.parametrize("page", ["components.md", "parts.md"])
def test_the_components_in_the_manual_pass_their_checks(page, blocks, tmp_path):
    (tmp_path / "my_models.py").write_text("\n".join(blocks(page, "python")))
    scenarios = blocks(page, "toml")
    assert scenarios
    for text in scenarios:
        (tmp_path / "example.toml").write_text(text)
        result = cobond.run(tmp_path / "example.toml")
        assert result.checks
        assert result.passed, result.checks


def test_the_message_in_the_manual_is_the_real_one(blocks, tmp_path):
    faulty = blocks("components.md", "python")[0].replace(" * abs(v)", "")
    (tmp_path / "my_models.py").write_text(faulty)
    with pytest.raises(ModelError, match=re.escape(blocks("components.md", "text")[0].strip())):
        load_class(f"{tmp_path}/my_models.py:Car")


def test_the_commands_that_show_the_ideas_run(blocks, tmp_path):
    commands = "".join(blocks("ideas.md", "sh")).splitlines()
    assert commands
    for command in commands:
        status = main([*shlex.split(command)[1:], "--out", str(tmp_path)])
        assert status == (1 if "--step 30" in command else 0), command
