"""The commands that write files for other tools: `build` and `export`."""

import warnings
from pathlib import Path
from typing import Annotated, Literal

import typer

import cobond
from cobond.cli import options, printing


def build(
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


@options.with_run_flags("stop_time", "output_interval", "tolerance", "step", "global_error")
def export(
    *,
    scenario: options.Scenario,
    out: Annotated[Path, typer.Option(metavar="FILE", help="NAME.ssp, or NAME.fmu for one FMU.")],
    fmi: Annotated[
        Literal["3", "2"] | None,
        typer.Option(help="The FMI version of built FMUs.  [default: 2 in an SSP, else 3]"),
    ] = None,
    platform: options.Platform = None,
    run_options: options.RunOptions,
) -> None:
    """Hand a system to another tool, as SSP 1.0 or as one FMU.

    \b
    Examples:
      cobond export motor_cart --out motor_cart.ssp --step 1ms
      cobond export drive.toml --out drive.fmu --fmi 2 --set cart.m=0.3
    """
    version = int(fmi) if fmi else None
    with warnings.catch_warnings(record=True) as caught:
        path = cobond.export(scenario, out, fmi=version, platforms=platform or (), **run_options)
    printing.warn(warning.message for warning in caught)
    printing.say(str(path))
