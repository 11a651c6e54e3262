"""The list of commands."""

from __future__ import annotations

from collections.abc import Sequence
from pkgutil import resolve_name
from typing import Annotated

import typer

from cobond.version import __version__

COMMANDS = {
    "run": "running:run",
    "compare": "running:compare",
    "build": "exporting:build",
    "inspect": "inspect:inspect",
    "study": "verifying:study",
    "fit": "fitting:fit",
    "modes": "modes:modes",
    "sweep": "sweep:sweep",
    "test": "verifying:verify",
    "export": "exporting:export",
    "isolate": "running:isolate",
    "new": "starting:new",
    "examples": "starting:examples",
    "schema": "starting:schema",
    "cache": "cache:cache",
}
"""Each command's module and function, in the order of the help."""


def _print_version(is_asked: bool) -> None:
    if is_asked:
        print(f"cobond {__version__}")
        raise typer.Exit


def _cobond(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """FMI co-simulation that holds a tolerance, and says how right it is.

    \b
    Examples:
      cobond compare motor_cart
      cobond new my_drive

    Exit status: 0 done, 1 a check failed, 2 bad input, 3 the simulation failed.
    """


def application(wanted: Sequence[str] = ()) -> typer.Typer:
    """To start fast, only the `wanted` commands are imported; all, if it names none."""
    app = typer.Typer(
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    app.callback()(_cobond)
    for name in [name for name in COMMANDS if name in wanted] or COMMANDS:
        app.command(name)(resolve_name(f"cobond.cli.commands.{COMMANDS[name]}"))
    return app
