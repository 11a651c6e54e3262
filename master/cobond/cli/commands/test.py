"""`cobond test`."""

from pathlib import Path
from typing import Annotated

import typer

from cobond.cli import options, printing


def command(
    paths: Annotated[
        list[str], typer.Argument(metavar="PATH...", help="Scenarios, or folders of them.")
    ],
    accept: Annotated[
        bool, typer.Option("--accept", help="Store each result that passes its checks as baseline.")
    ] = False,
    junit: Annotated[Path | None, typer.Option(metavar="FILE", help="Write JUnit XML.")] = None,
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
            path, accept=accept, protected=True, timeout=timeout, backend=backend, engine=engine
        )
        trials.append(trial)
        count = len(trial.verdicts)
        checked = f"{count} check{'s' * (count > 1)}" if count else "no checks"
        stored = ", baseline stored" if trial.accepted else ""
        name = path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
        printing.say(f"passed  {name} ({checked}{stored})" if trial.passed else f"FAILED  {name}")
        for failure in trial.failures:
            printing.say(f"        {failure}")
    if junit is not None:
        write_whole(junit, regression.junit(trials))
    failed = sum(not trial.passed for trial in trials)
    printing.say(f"\n{len(trials) - failed} passed, {failed} failed")
    raise typer.Exit(1 if failed else 0)
