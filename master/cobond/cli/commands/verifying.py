"""The commands that verify scenarios by repeated runs: `study` and `test`."""

import math
from pathlib import Path
from typing import Annotated, Any

import typer

import cobond
from cobond.cli import options, printing
from cobond.scenario.text import working_folder


def _list(help: str, *names: str) -> Any:
    return typer.Option(*names, metavar="A,B,...", help=help)


@options.with_run_flags(
    "stop_time", "output_interval", "global_error", "backend", "engine", "timeout"
)
def study(
    *,
    scenario: options.Scenario,
    schemes: Annotated[str | None, _list("[default: jacobi,gauss-seidel,implicit]")] = None,
    degrees: Annotated[str | None, _list("Of inputs, at fixed steps.  [default: 0,1,2]")] = None,
    steps: Annotated[str | None, _list("Fixed steps, or none.  [default: a few halvings]")] = None,
    tolerances: Annotated[str | None, _list("Or 'none'.  [default: 1e-3 to 1e-7]")] = None,
    reference: options.Reference = None,
    out: Annotated[
        str | None, typer.Option(metavar="DIR", help="[default: results/NAME-study]")
    ] = None,
    run_options: options.RunOptions,
) -> None:
    """Measure error against step, tolerance and cost.

    \b
    Examples:
      cobond study motor_cart
      cobond study drive.toml --schemes jacobi --steps 4ms,2ms,1ms --tolerances none
    """
    from cobond.results.wording import duration

    lists = {"schemes": schemes, "degrees": degrees, "steps": steps, "tolerances": tolerances}
    for name, text in lists.items():
        if text is not None:
            run_options[name] = (
                [] if text == "none" else list(map(options.parse_value, text.split(",")))
            )
    loaded = cobond.load(scenario)
    folder = out or options.folder(None, f"{loaded.name}-study")
    with printing.progress(loaded.name) as progress:
        found = cobond.study(
            loaded,
            reference=reference,
            out=folder,
            protected=True,
            progress=progress,
            **run_options,
        )
    rows = [
        [
            point.scheme,
            "auto" if point.degree is None else str(point.degree),
            f"{point.step:.4g}" if point.step else "",
            f"{point.tolerance:.0e}" if point.tolerance else "",
            f"{point.error:.2e}" if math.isfinite(point.error) else "failed",
            "" if point.order is None else f"{point.order:.2f}",
            f"{point.steps:,}",
            f"{point.do_steps:,}",
            duration(point.seconds),
        ]
        for point in found.points
    ]
    printing.say(f"{found.name}, against the reference {found.reference}\n")
    head = ["scheme", "degree", "step [s]", "tolerance", "error", "order", "steps", "calls", "time"]
    printing.table(head, rows, "<>>>>>>>>")
    for scheme, message in {p.scheme: p.message for p in found.points if p.message}.items():
        printing.say(f"\nA run of {scheme} failed: {message}")
    printing.warn(found.warnings)
    printing.say(f"\nThe table is in {folder}/study.csv; open {folder}/study.html for the plot")


def verify(
    paths: Annotated[
        list[str], typer.Argument(metavar="PATH...", help="Scenarios, or folders of them.")
    ],
    accept: Annotated[
        bool, typer.Option("--accept", help="Store each result that passes its checks as baseline.")
    ] = False,
    junit: Annotated[Path | None, typer.Option(metavar="FILE", help="Write JUnit XML.")] = None,
    global_error: options.GlobalError = None,
    backend: options.Backend = None,
    engine: options.Engine = None,
    timeout: options.Timeout = None,
) -> None:
    """Run scenarios against their checks and baselines.

    \b
    Examples:
      cobond test scenarios --accept
      cobond test scenarios --junit results/junit.xml
    """
    from cobond.analysis.verification import regression
    from cobond.results.folder import write_whole

    trials = []
    for path in regression.scenario_files(paths):
        trial = regression.verify(
            path,
            accept=accept,
            protected=True,
            timeout=timeout,
            global_error=global_error,
            backend=backend,
            engine=engine,
        )
        trials.append(trial)
        count = len(trial.verdicts)
        checked = f"{count} check{'s' * (count > 1)}" if count else "no checks"
        stored = ", baseline stored" if trial.accepted else ""
        name = path.relative_to(working_folder()) if path.is_relative_to(working_folder()) else path
        printing.say(f"passed  {name} ({checked}{stored})" if trial.passed else f"FAILED  {name}")
        for failure in trial.failures:
            printing.say(f"        {failure}")
        printing.warn(trial.warnings)
    if junit is not None:
        write_whole(junit, regression.junit(trials))
    failed = sum(not trial.passed for trial in trials)
    printing.say(f"\n{len(trials) - failed} passed, {failed} failed")
    raise typer.Exit(1 if failed else 0)
