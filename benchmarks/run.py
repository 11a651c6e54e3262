"""cobond beside its peers, on the same FMUs. docs/benchmarks.md has the method and the figures."""

from __future__ import annotations

import argparse
import dataclasses
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from bench import step_cost
from bench.contenders import Effort, Failed
from bench.figures import Section, verdicts

MEASURES = ("ring", "csv", "threads")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("measures", nargs="*", metavar="MEASURE", help=f"{', '.join(MEASURES)}; by default all")
    add("--quick", action="store_true", help="a smoke run, whose figures are rough")
    add("--sizes", type=int, nargs="+", metavar="N", help="of the ring")
    add("--rounds", type=int, help="how often each contender is timed")
    add("--duel", action="store_true", help="on the ring, only ecospy and the bare loop as rivals")
    add("--cpu", action="store_true", help="count processor time, for tuning on a busy machine")
    options = parser.parse_args()
    if unknown := set(options.measures) - set(MEASURES):
        parser.error(f"there is no measure {min(unknown)}. Choose from {', '.join(MEASURES)}.")

    effort = Effort(3, 0.04, True) if options.quick else Effort(7, 0.2, False)
    effort = dataclasses.replace(effort, rounds=options.rounds or effort.rounds)
    stepping = dataclasses.replace(effort, clock=time.process_time) if options.cpu else effort
    sizes = options.sizes or ([2, 10] if options.quick else [2, 10, 100, 1000])
    measures: dict[str, Callable[[Path], Section]] = {
        "ring": lambda folder: step_cost.plain(folder, stepping, sizes, options.duel),
        "csv": lambda folder: step_cost.writing(folder, stepping, sizes),
        "threads": lambda folder: step_cost.threads(folder, effort),
    }
    sections = []
    for name in options.measures or MEASURES:
        with tempfile.TemporaryDirectory(prefix="cobond-bench-") as folder:
            try:
                sections.append(measures[name](Path(folder)))
            except Failed as error:
                print(f"{name}: {error}", file=sys.stderr)
                return 1
        print(sections[-1], end="\n\n", flush=True)
    print(verdicts([target for section in sections for target in section.targets]))
    return 0


if __name__ == "__main__":
    sys.exit(main())
