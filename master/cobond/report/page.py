"""The report of a run."""

from __future__ import annotations

import json
import shlex
from pathlib import Path
from typing import Any

import numpy as np

from cobond.analysis.reference.kinds import MEANINGS
from cobond.analysis.verification.comparison import Comparison
from cobond.report.diagram.tree import diagram
from cobond.report.mechanisms import mechanisms
from cobond.report.signals.curves import packed
from cobond.report.signals.section import Section
from cobond.report.templates import fill
from cobond.results.result import Result
from cobond.results.wording import (
    cost_summary,
    duration,
    estimate_detail,
    estimate_headline,
    estimate_summary,
    is_in_doubt,
)
from cobond.scenario.files import examples

MOST_TABLE_ROWS = 200


def _banner(result: Result, comparison: Comparison | None) -> tuple[str, str, str]:
    """The conclusion at the top of the page: its tone, headline and detail."""
    outcome, tolerance = result.outcome, result.system.settings.tolerance
    if result.status != "done":
        verb = "failed" if result.status == "failed" else "was interrupted"
        return "bad", f"The run {verb} at {outcome.time:g} s", outcome.message
    failed = [check for check in result.checks if check.passed is False]
    if failed:
        headline = f"{len(failed)} of {len(result.checks)} checks failed"
        return "bad", headline, f"{failed[0]}.\n{estimate_summary(result)}"
    passed = sum(check.passed is True for check in result.checks)
    checks = {0: "", 1: "Its check passed. "}.get(passed, f"All {passed} checks passed. ")
    if comparison is None:
        is_whole = not result.summary["error_not_covered"]
        tone = "good" if (passed and is_whole) or result.tolerance_met else "plain"
        tone = "warn" if is_in_doubt(result) else tone
        return tone, estimate_headline(result), f"{estimate_detail(result)} {checks}".rstrip()
    detail = (
        f"{checks}The worst signal is {comparison.worst}. The reference is "
        f"{MEANINGS[comparison.reference]}."
    )
    if result.error_estimate is not None:
        detail += f" The run's own estimate was {result.error_estimate:.1e}."
    what = {"refined": "Estimated error", "measured": "Deviation"}.get(
        comparison.reference, "Error"
    )
    headline = f"{what} {comparison.error:.1e}"
    if tolerance is None or comparison.reference == "measured":
        return "good" if passed else "plain", headline, detail
    ratio = comparison.error / tolerance
    if ratio <= 1:
        return "good", f"{headline}, within the tolerance of {tolerance:g}", detail
    return "warn", f"{headline}, {ratio:.3g} times the tolerance of {tolerance:g}", detail


def _costs(result: Result) -> list[tuple[str, str, float]]:
    """Where the time went: a label, a duration and a share."""
    inside = sorted(result.outcome.member_seconds.items(), key=lambda item: -item[1])
    if len(inside) > 12:
        inside[11:] = [(f"{len(inside) - 11} others", sum(spent for _, spent in inside[11:]))]
    total = max(result.outcome.seconds, sum(spent for _, spent in inside))
    inside.append(("master, and output", total - sum(spent for _, spent in inside)))
    return [(name, duration(spent), spent / total if total else 0) for name, spent in inside]


def _command(result: Result, comparison: Comparison | None) -> str | None:
    if result.summary["scenario"] is None:
        return None
    path = Path(result.summary["scenario"])
    words = ["cobond", "compare" if comparison else "run"]
    words.append(path.stem if examples().get(path.stem) == path else path.name)
    for name, value in result.summary["changes"].items():
        text = value if isinstance(value, str) else json.dumps(value, default=str)
        words += ["--set", f"{name}={text}"]
    if any(member.recipe and member.fmu.is_python for member in result.system.members):
        words += ["--backend", "python"]
    if result.system.settings.engine != "kernel":
        words += ["--engine", result.system.settings.engine]
    if comparison and comparison.reference != "equations":
        words += ["--reference", comparison.reference.replace("measured", "FILE")]
    return shlex.join(words)


def _values(result: Result) -> dict[str, list[tuple[str, Any]]]:
    """Each FMU's parameters and start values, as they were written where they were."""
    written = result.system.outline.values
    return {
        member.name: [
            (name, written.get(member.label(name), value))
            for name, value in result.summary["fmus"][member.name]["values"].items()
        ]
        for member in result.system.members
    }


def render(result: Result, comparison: Comparison | None) -> bytes:
    signals, moving = Section(result, comparison), mechanisms(result)
    time, drawing = signals.time, diagram(result.system)
    times, steps = np.array(result.outcome.step_sizes, float).reshape(-1, 2).T
    data = {
        **signals.data(),
        "steps": [packed(time.of(times), is_exact=True), packed(steps)],
        "events": [time.of(event) for event in result.outcome.event_times[:200]],
        "span": [time.of(result.system.first_time), time.of(result.outcome.time)],
        "mechanisms": moving,
        "diagram": drawing,
    }
    return fill(
        "run.html.jinja",
        result=result,
        summary=result.summary,
        outcome=result.outcome,
        comparison=comparison,
        banner=_banner(result, comparison),
        cost_summary=cost_summary(result),
        seconds=duration(result.outcome.seconds),
        has_diagram=drawing is not None,
        signals=signals,
        mechanisms=moving,
        costs=_costs(result),
        command=_command(result, comparison),
        values=_values(result),
        most=MOST_TABLE_ROWS,
        data=data,
    )
