"""`cobond sweep`."""

import math
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

import cobond
from cobond.cli import options, printing

if TYPE_CHECKING:
    from cobond.analysis.sweep.table import Sweep

_MOST_REASONS = 5
"""How many unfinished cases have their message printed."""


def _named(flag: str, items: Sequence[str] | None, example: str) -> dict[str, str]:
    found: dict[str, str] = {}
    for item in items or ():
        name, _, text = (part.strip() for part in item.partition("="))
        if not name or not text:
            raise cobond.InputError(f"{flag} {item}: write it like {flag} {example}.")
        if name in found:
            raise cobond.InputError(f"{flag} {name} is given twice. Give each name once.")
        found[name] = text
    return found


def _values(name: str, text: str) -> Any:
    if re.fullmatch(r"\s*[-+.\d][^,:]*(:[^,:]*)+", text):
        return text
    items = [""]
    # A comma inside brackets or quotes belongs to its value.
    for piece in text.split(","):
        items[-1] += piece
        is_open = items[-1].count("[") > items[-1].count("]") or items[-1].count('"') % 2
        items[-1:] = [items[-1] + ","] if is_open else [items[-1], ""]
    if items.pop() or not all(item.strip() for item in items):
        raise cobond.InputError(f"--vary {name}: a value is empty, or not closed. Write a,b,c.")
    values = list(map(options.parse_value, items))
    has_unit = [isinstance(v, str) and bool(re.match(r"[-+]?\.?\d", v)) for v in values]
    if has_unit[-1] and len(values) > 1 and all(type(v) in (int, float) for v in values[:-1]):
        raise cobond.InputError(
            f"--vary {name}: only {values[-1]} has a unit, so the others would not be in it. "
            "Give each value its unit."
        )
    return values


def _show(table: "Sweep", out: Path) -> None:
    from cobond.report.sweep import default_axes
    from cobond.results.wording import duration

    summary, counts = table.summary, table.summary["counts"]
    kept = (
        f", {summary['reused']:,} of them reused from an earlier sweep" if summary["reused"] else ""
    )
    took = duration(summary["seconds"])
    printing.say(f"{table.name}: {len(table):,} cases in {took}{kept}\n")
    names = list(table.varied)
    for check, signal in summary["checked_signals"].items():
        # A margin means little without the numerical error beside it, in the same unit.
        if f"{check}:margin" in table:
            names += [f"{check}:margin", f"{signal}:error"]
    if "error_estimate" in table and not all(map(math.isnan, table["error_estimate"])):
        names.append("error_estimate")
    names = [name for name in (*names, "error") if name in table]
    names = list(dict.fromkeys(["case", *names, default_axes(table)[0]]))
    rows = [table.row(index) for index in range(min(len(table), printing.MOST_LINES))]
    lines = [
        [
            *(f"{row[n]:.6g}" if isinstance(row[n], float) else str(row[n]) for n in names),
            "passed" if row["passed"] else "FAILED" if row["status"] == "done" else row["status"],
        ]
        for row in rows
    ]
    head = [f"{name} [{table.units[name]}]" if name in table.units else name for name in names]
    printing.table([*head, ""], lines, ">" * len(names) + "<", len(table))
    printing.say()
    for name, claim in summary["checks"].items():
        printing.say(f"{name}: {claim}")
    unfinished = [index for index, status in enumerate(table["status"]) if status != "done"]
    for row in map(table.row, unfinished[:_MOST_REASONS]):
        printing.say(f"Case {row['case']}: {row['message']}")
    warned = [text for text in table["warnings"] if text] if "warnings" in table else []
    more = [f"{len(warned):,} cases have warnings, such as: {warned[0]}"] if warned else []
    if missed := summary["tolerance_missed"]:
        more.append(f"{missed:,} cases miss their tolerance. See the column tolerance_met.")
    printing.warn([*summary["warnings"], *more])
    failed = counts.get("done", 0) - counts["passed"]
    passed, lost = counts["passed"], len(unfinished)
    printing.say(f"{passed:,} passed, {failed:,} failed a check, {lost:,} did not finish.")
    printing.say(f"The table is in {out / 'sweep.csv'}; open {out / 'sweep.html'} for the plot")
    raise typer.Exit(3 if unfinished else 1 if failed else 0)


@options.with_run_flags()
def sweep(
    *,
    scenario: options.Scenario,
    vary: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=A,B,C", help="Or NAME=FIRST:LAST:COUNT[:log]. Repeatable."),
    ] = None,
    cases: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A table with one case in each row.")
    ] = None,
    sample: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=LAW", help="uniform(A,B), loguniform(A,B) or normal(MEAN,SD). Repeatable."
        ),
    ] = None,
    samples: Annotated[int | None, typer.Option(metavar="COUNT", help="Samples to draw.")] = None,
    sampling: Annotated[
        Literal["latin-hypercube", "random"], typer.Option(help="How the samples are drawn.")
    ] = "latin-hypercube",
    seed: Annotated[int, typer.Option(help="The same seed draws the same samples.")] = 0,
    from_state: options.FromState = None,
    compare: Annotated[bool, typer.Option("--compare", help="Add each case's error.")] = False,
    reference: options.Reference = None,
    workers: Annotated[
        int | None, typer.Option(metavar="COUNT", help="Cases at once.  [default: every core]")
    ] = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask cluster.")
    ] = None,
    restart: Annotated[
        bool, typer.Option("--restart", help="Run again even the cases that are done.")
    ] = False,
    out: options.Out = None,
    run_options: options.RunOptions,
) -> None:
    """Run many cases into one table, sweep.csv. Repeat the command to resume.

    \b
    Examples:
      cobond sweep motor_cart --vary cart.m=0.2,0.5,0.8 --vary cart.k=20:60:5
      cobond sweep drive.toml --cases motors.csv --vary "ambient=20 degC,40 degC" --compare
      cobond sweep motor_cart --sample "cart.m=normal(0.5,0.05)" --samples 200
    """
    grid = {n: _values(n, text) for n, text in _named("--vary", vary, "cart.m=0.2,0.5").items()}
    loaded = cobond.load(scenario)
    out = options.folder(out, loaded.name)
    try:
        with printing.progress(loaded.name) as progress:
            table = cobond.sweep(
                loaded,
                grid,
                cases=cases,
                sample=_named("--sample", sample, "'cart.m=uniform(0.2,0.8)'"),
                samples=samples,
                sampling=sampling,
                seed=seed,
                from_state=from_state,
                compare=compare,
                reference=reference,
                out=out,
                resume=not restart,
                workers=workers,
                scheduler=scheduler,
                progress=progress,
                **run_options,
            )
    except KeyboardInterrupt:
        print(f"Interrupted. Run it again to go on from what is in {out}", file=sys.stderr)
        raise SystemExit(130) from None
    _show(table, out)
