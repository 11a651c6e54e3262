"""cobond beside its peers, on the same FMUs. README.md has the method."""

from __future__ import annotations

import argparse
import dataclasses
import sys
import tempfile
import time
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path

from bench import accuracy, exchange, fitting, page, processes, race, step_cost, warm
from bench.contenders import Effort, Failed
from bench.figures import Section, verdicts

MEASURES = (
    "ring",
    "csv",
    "accuracy",
    "process",
    "boundary",
    "threads",
    "backends",
    "exchange",
    "warm",
    "fit",
    "suite",
    "periods",
)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("measures", nargs="*", metavar="MEASURE", help=f"{', '.join(MEASURES)}; by default all")
    add("--quick", action="store_true", help="a smoke run, whose figures are rough")
    add("--sizes", type=int, nargs="+", metavar="N", help="of the ring")
    add("--rounds", type=int, help="how often each contender is timed")
    add("--duel", action="store_true", help="leave the two slowest peers off the ring")
    add("--plot", type=Path, metavar="FILE", help="where to draw the work-precision plot, as SVG")
    add("--write", action="store_true", help="put the figures and the plot into docs/")
    add("--cpu", action="store_true", help="time ring and csv by the processor, not the wall")
    options = parser.parse_args()
    if unknown := set(options.measures) - set(MEASURES):
        parser.error(f"there is no measure {min(unknown)}. Choose from {', '.join(MEASURES)}.")
    if options.write and (
        options.measures or options.quick or options.cpu or options.duel or options.sizes
    ):
        parser.error("--write takes the figures of a full run. Drop the other options.")
    if missing := [name for name in ("ecospy", "libcosimpy") if not find_spec(name)]:
        parser.error(f"{missing[0]} is not installed. Run: pip install -e '.[dev]'")

    picture = page.PICTURE if options.write else options.plot
    effort = Effort(3, 0.04, True) if options.quick else Effort(7, 0.2, False)
    effort = dataclasses.replace(effort, rounds=options.rounds or effort.rounds)
    stepping = dataclasses.replace(effort, clock=time.process_time) if options.cpu else effort
    sizes = options.sizes or ([2, 10] if options.quick else [2, 10, 100, 1000])
    measures: dict[str, Callable[[Path], Section]] = {
        "ring": lambda folder: step_cost.plain(folder, stepping, sizes, options.duel),
        "csv": lambda folder: step_cost.writing(folder, stepping, sizes),
        "accuracy": lambda folder: accuracy.time_to_error(folder, effort, picture),
        "process": lambda folder: processes.start_to_end(folder, effort),
        "backends": lambda folder: accuracy.back_ends(effort),
        "exchange": lambda folder: exchange.model_exchange(folder, effort),
        "boundary": lambda folder: step_cost.boundary(folder, effort),
        "threads": lambda folder: step_cost.threads(folder, effort),
        "suite": lambda folder: race.whole_suite(effort),
        "periods": lambda folder: race.many_periods(),
        "fit": lambda folder: fitting.fit_to_data(folder, effort),
        "warm": lambda folder: warm.second_calls(effort),
    }
    sections = []
    for name in options.measures or MEASURES[: -1 if options.quick else None]:
        with tempfile.TemporaryDirectory(prefix="cobond-bench-") as folder:
            try:
                sections.append(measures[name](Path(folder)))
            except Failed as error:
                print(f"{name}: {error}", file=sys.stderr)
                return 1
        print(sections[-1], end="\n\n", flush=True)
    machine = page.machine("FMPy", "ecospy", "libcosimpy", "SciPy")
    targets = verdicts([target for section in sections for target in section.targets])
    summary = Section("Targets", f"{machine}\n\n{targets}")
    print(summary)
    if options.write:
        page.write("figures", summary.text)
    return 0


if __name__ == "__main__":
    sys.exit(main())
