"""Tables, progress and the summary of a run, as plain text."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from cobond.messages import printable
from cobond.process.interrupts import interrupting_on_sigterm

if TYPE_CHECKING:
    from cobond.results.result import Result

MOST_LINES = 40
"""The longest table that is printed."""
_BAR_DELAY = 0.5
"""Seconds before a progress bar appears."""


def say(text: str = "") -> None:
    print(printable(text), flush=True)


def table(head: Sequence[str], rows: Sequence[Sequence[str]], align: str, total: int = 0) -> None:
    """`align` has < or > for each column. `total` counts the rows that were left out too."""
    widths = [max(map(len, column)) for column in zip(head, *rows, strict=True)]
    for row in (head, *rows):
        cells = (f"{cell:{side}{w}}" for cell, side, w in zip(row, align, widths, strict=True))
        say(f"  {'  '.join(cells)}".rstrip())
    if total > len(rows):
        say(f"  and {total - len(rows):,} more")


@contextmanager
def progress(label: str) -> Iterator[Callable[[float], None] | None]:
    """A callback for the fraction done, which draws a bar; None when not on a terminal."""
    if not sys.stderr.isatty():
        yield None
        return
    from cobond.results.recorder import Progress

    started, bar, drawn = time.monotonic(), None, 0.0

    def show(share: float) -> None:
        nonlocal bar, drawn
        now = time.monotonic()
        if now - started < _BAR_DELAY or now - drawn < 0.1:
            return
        drawn = now
        from rich.markup import escape

        if bar is None:
            from rich.console import Console
            from rich.progress import Progress as Bar

            # Drawn only on update: a thread that draws would not mix with the worker's fork.
            bar = Bar(console=Console(stderr=True), transient=True, auto_refresh=False)
            bar.add_task(escape(printable(label)), total=1.0)
            stack.enter_context(bar)
        text, done = label, share
        if isinstance(share, Progress) and share.pass_number:
            text, done = f"{label}, pass {share.pass_number}", share.pass_share
        bar.update(
            bar.task_ids[0], description=escape(printable(text)), completed=done, refresh=True
        )

    with ExitStack() as stack:
        yield show


def warn(warnings: Iterable[object]) -> None:
    for warning in warnings:
        print(printable(f"Warning: {warning}"), file=sys.stderr)


def run_summary(result: Result) -> None:
    from cobond.results.wording import cost_summary, estimate_summary

    outcome = result.outcome
    say(f"{result.system.name}: {estimate_summary(result)}")
    say(cost_summary(result))
    if outcome.scheme_reason:
        say(f"Scheme {outcome.scheme}: {outcome.scheme_reason}")
    for line in (outcome.message, *result.summary["notes"]):
        if line:
            say(line)


def checks_and_files(result: Result, out: Path) -> None:
    """The checks, the warnings and where the files are."""
    if result.checks:
        say()
    for verdict in result.checks:
        word = {True: "passed", False: "FAILED", None: "skipped"}[verdict.passed]
        say(f"  {word:7} {verdict}")
    say()
    warn(result.warnings)
    page = out / "report.html"
    say(f"Results are in {out}" + (f"; open {page}" if page.exists() else ""))


@contextmanager
def explaining_failure(out: Path) -> Iterator[None]:
    """Say what is left of a run that fails or is interrupted."""
    from cobond.results.result import RunFailed

    with interrupting_on_sigterm():
        try:
            yield
        except RunFailed as failure:
            warn(failure.result.warnings)
            say(f"The {len(failure.result.rows):,} rows up to the failure are in {out}")
            name = failure.result.outcome.failed_member
            if name and len(failure.result.system.members) > 1:
                say(f"To replay {name} alone, repeat this with: cobond isolate SCENARIO {name}")
            raise
        except KeyboardInterrupt as interrupt:
            what = str(interrupt) or "Interrupted."
            print(printable(f"{what} Any rows so far are in {out}"), file=sys.stderr)
            raise SystemExit(130) from None
