"""What the differences between passes say: the error, the next tolerance, and the remedy."""

from __future__ import annotations

import math
from dataclasses import replace

from cobond.messages import listed
from cobond.results.estimate import Difference, Estimate

RATIO = 10.0
"""Each pass is at least this much tighter. At order 4 the coarser costs 56% of the finer."""
_EXPECTED_GAIN = 6.0
"""The factor by which the error is taken to fall over RATIO, at most, unless it falls regularly."""
_REGULAR_GAINS = (_EXPECTED_GAIN, 3 * RATIO)
"""With a gain in this span, three passes have shown the error to follow the tolerance."""
_MARGIN = 0.4
"""The estimate has to be this far within the tolerance, since it may be too low by as much."""
_AIM = 0.25
"""A jump in the tolerance aims at an error of this share of it, which the next pass can confirm."""
_MAX_JUMP = 1e4
_MAX_FIRST_JUMP = 100
"""A first pass that is further off may be so for a reason that the second no longer has."""
_MIN_TOLERANCE = 1e-12
"""Below this, the steps' errors are lost in rounding."""
_WHOLLY_WRONG = 0.1
"""Passes that differ by this share of a signal's range have nothing to do with each other."""


class NoFurther(Exception):
    """Why no tighter pass is to be had."""


def _decades(difference: Difference) -> float:
    return math.log(difference.coarse.factor / difference.fine.factor, RATIO)


def _is_jump(difference: Difference) -> bool:
    return _decades(difference) > 1.001


def _divisor(difference: Difference, before: Difference | None) -> float:
    """The finer pass's error is difference / (gain - 1). That is doubled, to be safe."""
    gain = _EXPECTED_GAIN
    if before and difference.size:
        gain = (before.size / difference.size) ** (1 / _decades(before))
        # Held inputs and late events leave errors that stop falling without notice.
        is_smooth = difference.fine.outcome.order > 2 and not difference.fine.outcome.longest_lag
        if is_smooth and _REGULAR_GAINS[0] <= gain <= _REGULAR_GAINS[1]:
            return RATIO / 2
    return max((min(gain, _EXPECTED_GAIN) - 1) / 2, 1.0)


def is_settled(difference: Difference, before: Difference | None, tolerance: float) -> bool:
    """Whether the finer pass meets the tolerance with a margin."""
    divisor = max(_divisor(difference, before), (_EXPECTED_GAIN - 1) / 2)
    return difference.size / divisor <= _MARGIN * tolerance


def _estimate(difference: Difference, divisor: float, tolerance: float) -> Estimate:
    errors = {name: size / divisor for name, size in difference.by_signal.items()}
    if difference.size / divisor <= tolerance:
        return Estimate(errors, None, True)
    return Estimate(errors, difference.first_excess(divisor * tolerance), False)


def estimate_from(difference: Difference, before: Difference | None, tolerance: float) -> Estimate:
    divisor = _divisor(difference, before)
    if not _is_jump(difference) or is_settled(difference, before, tolerance):
        return _estimate(difference, divisor, tolerance)
    # Should the run end here, the error has presumably fallen all through the jump.
    credit = (2 * divisor) ** (_decades(difference) - 1) if difference.size < _WHOLLY_WRONG else 1.0
    estimate = _estimate(difference, divisor * credit, tolerance)
    return replace(estimate, is_met=None) if estimate.is_met else estimate


def undiscounted(difference: Difference, tolerance: float) -> Estimate:
    return _estimate(difference, 1.0, tolerance)


def is_closer(difference: Difference, before: Difference, tolerance: float) -> bool:
    """Whether the passes still converge. A jump shows only the error of the pass before it."""
    if difference.size < before.size or _is_jump(difference):
        return True
    # Under chaos every pass ends up wholly wrong, but a tighter one does so later.
    return difference.first_excess(tolerance) > before.first_excess(tolerance)


def next_factor(
    difference: Difference, is_first: bool, tolerance: float, attempts_left: float
) -> float:
    """The next pass's tolerance, as a multiple of the one asked for. Raises NoFurther."""
    coarse, fine, decades = difference.coarse, difference.fine, _decades(difference)
    jump = min(difference.size / (RATIO**decades - 1) / (_AIM * tolerance), _MAX_JUMP)
    jump = RATIO if is_first and jump > _MAX_FIRST_JUMP else jump
    room = fine.factor * tolerance / _MIN_TOLERANCE
    growth = (fine.attempts / coarse.attempts) ** (1 / decades)
    growth = min(max(growth, RATIO ** (1 / fine.outcome.order)), RATIO)
    if room < RATIO * 0.999:
        raise NoFurther("A tighter pass would be lost in rounding.")
    if fine.attempts * growth > attempts_left:
        raise NoFurther("A tighter pass would exceed the bound on the cost.")
    # A jump has to leave room for the pass that checks it.
    affordable = RATIO ** math.log(attempts_left / fine.attempts / (1 + growth), growth) / 2
    return float(fine.factor / max(min(jump, room / RATIO, affordable), RATIO))


def remedy(difference: Difference) -> str:
    outcome = difference.fine.outcome
    if outcome.uncovered:
        return f"No pass can tighten {listed(outcome.uncovered)}: improve that, or ask for less."
    if outcome.longest_lag:
        return "An FMU that cannot roll back makes events late: give a smaller master.max_step."
    if outcome.order <= 2:
        return (
            "An FMU takes only constant inputs over a step, so the error falls slowly: ask for "
            "less, or use its model exchange if it has that."
        )
    if difference.size >= _WHOLLY_WRONG:
        return (
            "The system amplifies errors, as chaos does: shorten the run, or trust only its start."
        )
    return "Ask for less, or put the most tightly coupled components into one FMU."
