"""`cobond isolate`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

import cobond
from cobond.cli import options, printing


@options.overriding()
def command(
    *,
    scenario: options.Scenario,
    component: Annotated[str, typer.Argument(metavar="COMPONENT", help="Or a group.")],
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="[default: results/NAME-COMPONENT]")
    ] = None,
    changes: options.Changes,
    timeout: options.Timeout = None,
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
        replay = cobond.isolate(
            loaded, component, out, timeout=timeout, progress=progress, **changes
        )
    for where, failure in (("In the system", replay.failure), ("Alone", replay.failure_alone)):
        printing.say(f"{where}: {failure or 'no failure.'}")
    printing.warn(replay.warnings)
    printing.say(f"\nTo replay it: cobond run {shlex.quote(str(replay.path))}")
