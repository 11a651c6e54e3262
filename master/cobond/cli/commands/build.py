"""`cobond build`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

import cobond
from cobond.cli import options, printing


def command(
    models: Annotated[
        list[str], typer.Argument(metavar="MODEL...", help="Library classes, or file.py:Class.")
    ],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where the FMUs go.")] = Path(
        "build/fmus"
    ),
    backend: options.Backend = None,
    fmi: Annotated[Literal["3", "2"], typer.Option(help="The version of FMI.")] = "3",
    platform: options.Platform = None,
) -> None:
    """Build models into FMUs, for any tool that reads FMI.

    \b
    Examples:
      cobond build Winding ThermalNode --out fmus
      cobond build my_models.py:Heater --backend python --fmi 2
      cobond build CartPendulum --platform all
    """
    if len(models) > 1 and out.suffix == ".fmu":
        raise cobond.InputError(f"{out} can hold one model only. Give a folder to --out.")
    for model in models:
        path = cobond.build(model, out, backend=backend, fmi=int(fmi), platforms=platform or ())
        printing.say(str(path))
