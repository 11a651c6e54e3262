"""`cobond run`."""

from typing import Annotated

import typer

import cobond
from cobond.cli import options, printing


@options.with_run_flags()
def command(
    *,
    scenario: options.Scenario,
    report: Annotated[bool, typer.Option("--report", help="Also write report.html.")] = False,
    out: options.Out = None,
    run_options: options.RunOptions,
    format: options.Format = "csv",
) -> None:
    """Co-simulate a scenario into result.csv and summary.json.

    \b
    Examples:
      cobond run motor_cart --report
      cobond run drive.toml --tolerance 1e-6 --set "winding.L=5 mH"
      cobond run supplier.fmu --stop-time 10
    """
    loaded = cobond.load(scenario)
    out = options.folder(out, loaded.name)
    with printing.explaining_failure(out), printing.progress(loaded.name) as progress:
        result = cobond.run(
            loaded,
            out=out,
            format=format,
            report=report,
            protected=True,
            progress=progress,
            **run_options,
        )
    printing.run_summary(result)
    printing.say()
    rows = []
    for column in result.columns[: printing.MOST_LINES]:
        extremes = result.outcome.extremes.get(column.name)
        span = [f"{value + 0.0:.6g}" for value in extremes] if extremes else ["", ""]
        rows.append([column.name, f"{result[column.name][-1] + 0.0:.6g}", *span, column.unit])
    printing.table(["signal", "final", "min", "max", "unit"], rows, "<>>><", len(result.columns))
    printing.checks_and_files(result, out)
    raise typer.Exit(0 if result.passed else 1)
