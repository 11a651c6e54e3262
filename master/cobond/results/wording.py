"""Phrases that the terminal and the report share."""

from __future__ import annotations

from cobond.results.result import Result


def duration(seconds: float) -> str:
    if seconds < 1:
        return f"{seconds * 1e3:.3g} ms"
    return f"{seconds:.3g} s" if seconds < 100 else f"{seconds / 60:,.1f} min"


def cost_summary(result: Result) -> str:
    outcome, settings = result.outcome, result.system.settings
    aim = f"of {settings.step:g} s" if settings.step else f"at tolerance {settings.tolerance:g}"
    rejected = f" ({outcome.rejected_steps:,} rejected)" if outcome.rejected_steps else ""
    return (
        f"{outcome.time - settings.start_time:g} s simulated in {outcome.steps:,} steps "
        f"{aim}{rejected}, which took {duration(outcome.seconds)}."
    )
