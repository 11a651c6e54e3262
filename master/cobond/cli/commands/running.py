"""The commands that make one run: `run`, `compare` and `isolate`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

import cobond
from cobond.cli import options, printing


@options.with_run_flags()
def run(
    *,
    scenario: options.Scenario,
    max_error: options.MaxError = None,
    real_time: Annotated[
        float | None,
        typer.Option(metavar="FACTOR", help="Pace the run: 1 is real time, 2 twice as fast."),
    ] = None,
    from_state: options.FromState = None,
    save_state: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the state at the end to this file.")
    ] = None,
    report: Annotated[bool, typer.Option("--report", help="Also write report.html.")] = False,
    out: options.Out = None,
    run_options: options.RunOptions,
    format: options.Format = "csv",
) -> None:
    """Co-simulate a scenario into result.csv and summary.json.

    Under a tolerance it is run twice or more, to estimate the error and hold it.

    \b
    Examples:
      cobond run motor_cart --report
      cobond run drive.toml --tolerance 1e-6 --set "winding.L=5 mH"
      cobond run drive.toml --step 1ms --max-error 1e-3
      cobond run supplier.fmu --stop-time 10
    """
    loaded = cobond.load(scenario)
    out = options.folder(out, loaded.name)
    with printing.explaining_failure(out), printing.progress(loaded.name) as progress:
        result = cobond.run(
            loaded,
            max_error=max_error,
            real_time=real_time,
            from_state=from_state,
            save_state=save_state,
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


@options.with_run_flags()
def compare(
    *,
    scenario: options.Scenario,
    max_error: options.MaxError = None,
    reference: options.Reference = None,
    out: options.Out = None,
    run_options: options.RunOptions,
    format: options.Format = "csv",
) -> None:
    """Run, measure the error against a reference, and write a report.

    A signal's error is its largest distance from the reference, divided by the reference's range.

    \b
    Examples:
      cobond compare motor_cart
      cobond compare motor_cart --step 1e-3 --degree 0 --max-error 1e-2
      cobond compare drive.toml --reference bench.csv
    """
    from cobond.analysis.reference.kinds import MEANINGS

    loaded = cobond.load(scenario)
    out = options.folder(out, loaded.name)
    with printing.explaining_failure(out), printing.progress(loaded.name) as progress:
        found = cobond.compare(
            loaded,
            reference=reference,
            max_error=max_error,
            out=out,
            format=format,
            protected=True,
            progress=progress,
            **run_options,
        )
    printing.run_summary(found.result)
    printing.say()
    units = found.result.units
    worst_first = sorted(found.deviations.items(), key=lambda item: -item[1].error)
    rows = [
        [name, f"{gap.error:.2e}", f"{gap.absolute:.2e}", units[name], f"{gap.time:g}"]
        for name, gap in worst_first[: printing.MOST_LINES]
    ]
    printing.table(["signal", "error", "absolute", "unit", "at [s]"], rows, "<>><>")
    if len(worst_first) > len(rows):
        printing.say(f"  and {len(worst_first) - len(rows):,} more, with smaller errors")
    printing.say(
        f"\nWorst error {found.error:.2e}, in {found.worst}. "
        f"Reference: {found.reference} ({MEANINGS[found.reference]})."
    )
    printing.checks_and_files(found.result, out)
    raise typer.Exit(0 if found.passed else 1)


@options.with_run_flags()
def isolate(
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
