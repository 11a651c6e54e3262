"""`cobond fit`."""

import math
from typing import Annotated, Literal

import typer

import cobond
from cobond.cli import options, printing


@options.with_run_flags("stop_time", "tolerance", "step", "scheme", "backend", "engine", "timeout")
def fit(
    *,
    scenario: options.Scenario,
    data: Annotated[
        list[str],
        typer.Option(metavar="FILE", help="A measured table. Repeat it for each experiment."),
    ],
    free: Annotated[
        list[str],
        typer.Option(metavar="NAME[=LOW:HIGH]", help="A parameter or start value. Repeatable."),
    ],
    noise: Annotated[
        list[str] | None,
        typer.Option(metavar="SIGNAL=SIZE", help="Its standard deviation; by default estimated."),
    ] = None,
    loss: Annotated[
        Literal["linear", "huber", "soft_l1", "cauchy"],
        typer.Option(help="All but linear resist outliers."),
    ] = "linear",
    workers: Annotated[
        int | None, typer.Option(metavar="COUNT", help="Runs at once.  [default: as many as pay]")
    ] = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask cluster.")
    ] = None,
    out: options.Out = None,
    run_options: options.RunOptions,
) -> None:
    """Fit parameters to measurements, with their standard errors.

    \b
    Examples:
      cobond fit rig.toml --data bench.csv --free winding.R0 --free converter.K=0.01:0.1
      cobond fit rig.toml --data cold.csv --data warm.csv --free copper.R_th --loss huber
    """
    loaded = cobond.load(scenario)
    out = options.folder(out, loaded.name)
    with printing.progress(loaded.name) as progress:
        found = cobond.fit(
            loaded,
            data,
            free,
            noise=options.assignments(noise, "--noise"),
            loss=loss,
            out=out,
            workers=workers,
            scheduler=scheduler,
            progress=progress,
            **run_options,
        )
    points = sum(len(curve.time) for curve in found.curves)
    printing.say(f"{found.name}: fitted to {points:,} values, in {found.runs:,} runs")
    for note in found.notes:
        printing.say(note)
    printing.say()
    rows = [
        [name, f"{each.value:.6g}", f"{each.standard_error:.2g}", each.unit, f"{each.start:.6g}"]
        for name, each in found.parameters.items()
    ]
    for row, each in zip(rows, found.parameters.values(), strict=True):
        row[2] = row[2] if math.isfinite(each.standard_error) else "undetermined"
    printing.table(["parameter", "value", "standard error", "unit", "start"], rows, "<>><>")
    printing.say()
    rows = [[c.signal, c.experiment, f"{c.rms:.3g}", c.unit] for c in found.curves]
    printing.table(["signal", "data", "RMS residual", "unit"], rows, "<<><")
    printing.say()
    printing.warn(found.warnings)
    printing.say(f"The fitted scenario is {out / 'fitted.toml'}; open {out / 'fit.html'}")
    raise typer.Exit(0 if found.converged else 3)
