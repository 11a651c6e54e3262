"""`cobond compare`."""

from typing import Annotated

import typer

import cobond
from cobond.cli import options, printing


@options.with_run_flags()
def command(
    *,
    scenario: options.Scenario,
    max_error: Annotated[
        float | None, typer.Option(help="Exit with status 1 if the worst error is larger.")
    ] = None,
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
