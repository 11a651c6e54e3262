"""The commands that help to begin a scenario: `new`, `examples` and `schema`."""

import json
import shlex
import textwrap
from pathlib import Path
from typing import Annotated

import typer

import cobond
from cobond.cli import printing
from cobond.messages import suggest


def new(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The folder to fill.")],
) -> None:
    """Write a working scenario and a model file to start from.

    \b
    Example:
      cobond new kettle && cobond compare kettle/scenario.toml
    """
    from cobond.scenario.files import write_starter

    for path in write_starter(folder):
        printing.say(str(path))
    printing.say(f"\nNext: cobond compare {shlex.quote(str(folder / 'scenario.toml'))}")


def examples(
    name: Annotated[str | None, typer.Argument(help="The example to print.")] = None,
) -> None:
    """List the shipped scenarios, or print one.

    \b
    Example:
      cobond examples motor_cart > my_drive.toml
    """
    shipped = cobond.examples()
    if name is None:
        rows = [
            [key, textwrap.shorten(cobond.load(path).document().description, 72, placeholder="...")]
            for key, path in shipped.items()
        ]
        printing.table(["example", "about"], rows, "<<")
    elif name in shipped:
        printing.say(shipped[name].read_text(encoding="utf-8").rstrip())
    else:
        raise cobond.InputError(f"there is no example {name}. {suggest(name, shipped)}")


def schema() -> None:
    """Print the JSON Schema of scenario files, for editors.

    \b
    Example:
      cobond schema > scenario.schema.json
    """
    from cobond.scenario.schema import json_schema

    print(json.dumps(json_schema(), indent=2))
