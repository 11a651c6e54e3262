"""Phrases that the terminal and the report share."""

from __future__ import annotations

from cobond.messages import listed
from cobond.results.result import Result


def duration(seconds: float) -> str:
    if seconds < 1:
        return f"{seconds * 1e3:.3g} ms"
    return f"{seconds:.3g} s" if seconds < 100 else f"{seconds / 60:,.1f} min"


def cost_summary(result: Result) -> str:
    outcome, settings = result.outcome, result.system.settings
    if settings.step and all(member.step for member in result.system.members):
        aim = "of the components' own lengths"
    elif step := settings.step or outcome.step:
        aim = f"of {step:g} s"
    elif settings.ecco:
        aim = "under OSP's ECCO"
    else:  # Looser than was asked for if only the first pass has finished.
        looseness = max(result.system.refinement.tolerance, 1.0)
        aim = f"at tolerance {looseness * (settings.tolerance or 0.0):g}"
    rejected = f" ({outcome.rejected_steps:,} rejected)" if outcome.rejected_steps else ""
    took = f". The {result.passes} passes took" if result.passes > 1 else ", which took"
    return (
        f"{outcome.time - result.system.first_time:g} s simulated in {outcome.steps:,} steps "
        f"{aim}{rejected}{took} {duration(outcome.seconds)}."
    )


def is_in_doubt(result: Result) -> bool:
    """It has missed its tolerance, or the pass that would have told did not finish."""
    return result.tolerance_met is False or (result.passes > 1 and result.error_estimate is None)


def estimate_headline(result: Result) -> str:
    if result.error_estimate is None:
        return "No estimate of the error"
    headline = f"Estimated error {result.error_estimate:.1e}"
    if result.tolerance_met is None:
        uncovered = result.summary["error_not_covered"]
        return f"{headline}, not counting {listed(uncovered)}" if uncovered else headline
    side = "within" if result.tolerance_met else "above"
    return f"{headline}, {side} the tolerance of {result.system.settings.tolerance:g}"


def estimate_detail(result: Result) -> str:
    """The worst signal and how long the tolerance holds, or why there is no estimate."""
    if not (errors := result.error_estimates):
        # A failure's message goes on with the FMU's log, which the warning shows.
        return str(result.summary["no_estimate_reason"]).partition("\n")[0]
    detail = f"The worst signal is {max(errors, key=errors.__getitem__)}."
    if (until := result.summary["tolerance_holds_until"]) is not None:
        detail += f" The tolerance holds up to t = {until:.4g} s."
    return detail


def estimate_summary(result: Result) -> str:
    return f"{estimate_headline(result)}. {estimate_detail(result)}"
