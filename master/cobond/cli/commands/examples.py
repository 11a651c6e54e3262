"""`cobond examples`."""

import textwrap
from typing import Annotated

import typer

import cobond
from cobond.cli import printing


def command(
    name: Annotated[str | None, typer.Argument(help="The example to print.")] = None,
) -> None:
    """List the shipped scenarios, or print one.

    \b
    Example:
      cobond examples motor_cart > my_drive.toml
    """
    from cobond.messages import suggest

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
