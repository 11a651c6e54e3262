"""Whether the tolerance holds, and the error estimate is fair, on the problems in suite/.

README.md has the method.
"""

from __future__ import annotations

import argparse
import sys
from collections import Counter
from collections.abc import Sequence

import suite
from bench import page
from bench.figures import digits, spread, table
from suite.models import MODEL_ERROR, model_error
from suite.problem import REFERENCE_ERROR
from suite.runs import KINDS, Grade, Run, measure

TOLERANCES = (1e-3, 1e-6)
_SLOW_KINDS = ("black-box", "no-rollback")
"""They take millions of steps, so the page has only the published problems of these kinds."""
COLUMNS = {
    "Problem": 13,
    "FMUs": 14,
    "Tolerance": 9,
    "Error ÷ tol.": 12,
    "Est. ÷ error": 12,
    "Passes": 6,
    "Steps": 10,
    "Seconds": 8,
    "Scheme": 12,
    "Warned": 6,
    "Verdict": 0,
}
"""Each heading, and its width in a terminal."""


def _cells(run: Run) -> list[str]:
    head = [run.problem, run.kind, f"{run.tolerance:g}"]
    if run.error is None:
        return [*head, *[""] * (len(COLUMNS) - len(head) - 1), run.grade.value]
    return [
        *head,
        f"{run.error / run.tolerance:.3g}",
        "none" if run.estimate is None else f"{run.estimate / run.error:.3g}",
        str(run.summary.get("passes", 1)),
        f"{run.summary['steps']:,}",
        digits(run.summary["seconds"]),
        run.summary["scheme"],
        "yes" if run.warned else "other" if run.summary["warnings"] else "no",
        run.grade.value,
    ]


def _print(cells: Sequence[str]) -> None:
    print(*map(str.ljust, cells, COLUMNS.values()), flush=True)


def _totals(runs: Sequence[Run]) -> str:
    """How many runs got each grade, by set and by kind of FMU."""
    grades = [grade for grade in Grade if any(run.grade is grade for run in runs)]
    rows = []
    for name, problems in suite.SETS.items():
        for kind in KINDS:
            count = Counter(
                run.grade for run in runs if run.problem in problems and run.kind == kind
            )
            if count:
                rows.append([name, kind, str(count.total()), *(str(count[g]) for g in grades)])
    return table(["Set", "FMUs", "Runs", *(grade.value for grade in grades)], rows)


def _ranges(runs: Sequence[Run]) -> str:
    """Over the runs of cobond's own FMUs that finished with an estimate."""
    own = [run for run in runs if run.kind == "own" and run.error and run.estimate]
    errors = [run.error / run.tolerance for run in own if run.error]
    estimates = [run.estimate / run.error for run in own if run.error and run.estimate]
    costs = [
        run.summary["step_attempts"] / (run.summary["steps"] + run.summary["rejected_steps"]) - 1
        for run in own
        if run.summary.get("passes") == 2
    ]
    measures = {
        "Error ÷ tolerance": errors,
        "Estimate ÷ error": estimates,
        "Passes": [run.summary.get("passes", 1) for run in own],
        "Further attempts for the check, where two passes suffice, %": [100 * c for c in costs],
    }
    rows = [[name, spread(values)] for name, values in measures.items() if values]
    return table(["cobond's own FMUs", "Median (least–greatest)"], rows)


def _check_references(names: Sequence[str]) -> int:
    status = 0
    for problem in map(suite.load, names):
        reference, models = problem.reference_error(), model_error(problem)
        is_right = reference <= REFERENCE_ERROR and models <= MODEL_ERROR
        verdict = "right" if is_right else "WRONG"
        print(f"{problem.name:13} reference {reference:.1e}, models {models:.1e}: {verdict}")
        status |= not is_right
    return status


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("problems", nargs="*", metavar="PROBLEM", help=", ".join(suite.NAMES))
    add("--set", choices=[*suite.SETS, "all"], default="all", help="what to run if none is named")
    add("--as", dest="kinds", nargs="+", choices=KINDS, help="own by default; all with --write")
    add("--tolerance", nargs="+", type=float, default=TOLERANCES, help="by default 1e-3 and 1e-6")
    add("--timeout", type=float, default=30.0, help="seconds for each run; by default 30")
    add("--references", action="store_true", help="only check the references and the models")
    add("--write", action="store_true", help="put the figures into docs/benchmarks.md")
    options = parser.parse_args(arguments)
    if unknown := set(options.problems) - set(suite.NAMES):
        parser.error(f"there is no problem {min(unknown)}. Choose from {', '.join(suite.NAMES)}.")
    is_partial = options.problems or options.set != "all" or options.tolerance != TOLERANCES
    if options.write and (is_partial or options.references):
        parser.error("--write takes the figures of every problem. Keep only --as and --timeout.")

    in_set = suite.SETS.get(options.set, suite.NAMES)
    names = options.problems or [name for name in in_set if name in suite.USUAL]
    if options.references:
        return _check_references(names)

    runs = []
    _print(list(COLUMNS))
    for kind in options.kinds or (KINDS if options.write else ["own"]):
        is_short = options.write and kind in _SLOW_KINDS
        for name in (n for n in names if not is_short or n in suite.SETS["published"]):
            for run in measure(suite.load(name), kind, options.tolerance, options.timeout):
                runs.append(run)
                _print(_cells(run))
                if run.grade is Grade.FAILED:
                    print(f"    {run.summary['message']}")
    print(f"\n{_totals(runs)}\n\n{_ranges(runs)}")
    if options.write:
        shown = [_cells(run) for run in runs if run.grade is not Grade.HELD]
        kept = [0, 1, 2, 3, 4, 9, 10]
        head, *rows = ([line[n] for n in kept] for line in (list(COLUMNS), *shown))
        parts = [page.machine(), _totals(runs), _ranges(runs), table(head, rows)]
        page.write("accuracy", "\n\n".join(parts))
    return 0 if all(run.grade.is_right for run in runs) else 1


if __name__ == "__main__":
    sys.exit(main())
