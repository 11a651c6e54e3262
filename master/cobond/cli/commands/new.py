"""`cobond new`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from cobond.cli import printing


def command(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The folder to fill.")],
) -> None:
    """Write a working scenario and a model file to start from.

    \b
    Example:
      cobond new kettle && cobond compare kettle/scenario.toml
    """
    from cobond.scenario.starting import write_starter

    for path in write_starter(folder):
        printing.say(str(path))
    printing.say(f"\nNext: cobond compare {shlex.quote(str(folder / 'scenario.toml'))}")
