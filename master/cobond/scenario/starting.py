"""The files that a new project starts from."""

from __future__ import annotations

import json
import os
from pathlib import Path

from cobond.errors import InputError
from cobond.scenario.schema import json_schema

_STARTER = Path(__file__).with_name("starter")


def write_starter(folder: Path) -> list[Path]:
    texts = {
        folder / "scenario.toml": (_STARTER / "scenario.toml").read_text(encoding="utf-8"),
        folder / "models.py": (_STARTER / "models.py.in").read_text(encoding="utf-8"),
        folder / "supply.csv": (_STARTER / "supply.csv").read_text(encoding="utf-8"),
        folder / "scenario.schema.json": json.dumps(json_schema(), indent=2) + "\n",
    }
    for path in texts:
        if os.path.lexists(path):
            raise InputError(f"{path} exists already, and would be lost. Choose another folder.")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for path, text in texts.items():
            path.write_text(text, encoding="utf-8")
    except OSError as error:
        raise InputError(f"cannot write to {folder}: {error.strerror}. Choose another.") from None
    return list(texts)
