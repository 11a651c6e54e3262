import re
from pathlib import Path

PAGE = Path(__file__).parents[3] / "docs" / "master.md"


def test_the_examples_run_with_a_users_own_scheme_and_control():
    names = {}
    for code in re.findall(r"```python\n(.*?)```", PAGE.read_text(encoding="utf-8"), re.DOTALL):
        exec(code, names)
    summary = names["own"].result.summary
    assert summary["do_steps"] >= 4 * summary["steps"]
