"""`cobond isolate`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

import cobond
from cobond.cli import options, printing


@options.with_run_flags()
def command(
    *,
    scenario: options.Scenario,
    component: Annotated[
        str, typer.Argument(metavar="COMPONENT", help="The component or group to save.")
    ],
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="[default: results/NAME-COMPONENT]")
    ] = None,
    run_options: options.RunOptions,
) -> None:
    """Save a component with the inputs that it was given, so that it can be replayed alone.

    \b
    Examples:
      cobond isolate drive.toml pump --out for-the-supplier
      cobond run for-the-supplier/replay.toml
    """
    loaded = cobond.load(scenario)
    out = options.folder(out, f"{loaded.name}-{component}")
    with printing.progress(loaded.name) as progress:
        replay = cobond.isolate(loaded, component, out, progress=progress, **run_options)
    for where, failure in (("In the system", replay.failure), ("Alone", replay.failure_alone)):
        printing.say(f"{where}: {failure or 'no failure.'}")
    printing.warn(replay.warnings)
    printing.say(f"\nTo replay it: cobond run {shlex.quote(str(replay.path))}")
