"""What the differences between passes say: the error, the next tolerance, and the remedy."""

from __future__ import annotations

import math
from dataclasses import replace
from statistics import median

from cobond.messages import listed
from cobond.results.estimate import WHOLLY_WRONG, Difference, Estimate

FIRST_FACTOR = 30.0
"""On the first pass's tolerance. At order 6 it then takes 57% of the second's steps."""
_SHORT_RATIO = 10.0
"""Of two passes' tolerances, where tighter ones are dear, or the looser seems to hold already."""
_EXPECTED_POWER = 0.75
"""The error should fall with the tolerance. It is taken to fall only with this power of it."""
SLOW_POWER = 0.5
"""The step of slow members falls with this power. After a jump of an input, so does the error."""
_LUCKY_POWER = 1.5
"""An error that has fallen faster than this was small by luck, and the next need be no smaller."""
_MARGIN = 0.3
"""The estimate has to be this far within the tolerance, since it may be too low by as much."""
_AIM = 0.25
"""A jump in the tolerance aims at an error of this share of it, which the next pass can confirm."""
_LEAST_RATIO = 4.0
"""A pass that is tighter by less than this would show nothing."""
_MAX_JUMP = 1e4
_MAX_FIRST_JUMP = 100
"""A first pass that is further off may be so for a reason that the second no longer has."""
_MIN_TOLERANCE = 1e-12
"""Below this, the steps' errors are lost in rounding."""


class NoFurther(Exception):
    """Why no tighter pass is to be had."""


def _ratio(difference: Difference) -> float:
    return difference.coarse.factor / difference.fine.factor


def _usual_ratio(difference: Difference) -> float:
    """Of the tolerances of a pass and the one that checks it. At a low order, less must do."""
    outcome = difference.fine.outcome
    return FIRST_FACTOR if outcome.order > 4 and not outcome.longest_lag else _SHORT_RATIO


def _is_jump(difference: Difference) -> bool:
    return _ratio(difference) > 1.001 * FIRST_FACTOR


def _power(difference: Difference, before: Difference | None) -> float:
    """With which the error has been falling. Each difference is the error of its coarser pass."""
    if not (before and difference.size):
        return _EXPECTED_POWER
    return math.log(before.size / difference.size, _ratio(before))


def _divisor(ratio: float, power: float) -> float:
    """The finer pass's error is difference / (gain - 1). That is doubled, to be safe."""
    return float(max((ratio**power - 1) / 2, 1.0))


def _cautious_divisor(difference: Difference, power: float) -> float:
    if power > _LUCKY_POWER:
        return 1.0
    expected = SLOW_POWER if difference.coarse.has_slow_members else _EXPECTED_POWER
    return _divisor(min(_ratio(difference), _usual_ratio(difference)), min(power, expected))


def is_settled(difference: Difference, before: Difference | None, tolerance: float) -> bool:
    """Whether the finer pass meets the tolerance with a margin."""
    divisor = _cautious_divisor(difference, _power(difference, before))
    return difference.size <= max(_MARGIN * divisor, 1 - _MARGIN) * tolerance


def _estimate(difference: Difference, divisor: float, tolerance: float) -> Estimate:
    errors = {name: size / divisor for name, size in difference.by_signal.items()}
    if difference.size / divisor <= tolerance:
        return Estimate(errors, None, True)
    return Estimate(errors, difference.first_excess(divisor * tolerance), False)


def estimate_from(difference: Difference, before: Difference | None, tolerance: float) -> Estimate:
    power = _power(difference, before)
    cautious = _estimate(difference, _cautious_divisor(difference, power), tolerance)
    if not before or is_settled(difference, before, tolerance):
        return cautious
    # The run may have to end here, and then needs the likeliest figure rather than a safe one.
    gain = _divisor(_ratio(difference), min(power, 1.0))
    is_falling = difference.size < WHOLLY_WRONG and not difference.fine.outcome.uncovered
    likely = _estimate(difference, gain if is_falling else 1.0, tolerance)
    return replace(likely, is_met=None) if likely.is_met else likely


def undiscounted(difference: Difference, tolerance: float) -> Estimate:
    return _estimate(difference, 1.0, tolerance)


def is_closer(difference: Difference, before: Difference, tolerance: float) -> bool:
    """Whether the passes still converge. A jump shows only the error of the pass before it."""
    if difference.size < before.size or _is_jump(difference):
        return True
    # Passes that are wholly wrong do not show how near they are. Under chaos all of them are, but a
    # tighter one goes wrong later. A lone signal that is wrong is more likely noise.
    if difference.size >= WHOLLY_WRONG and median(difference.by_signal.values()) > tolerance:
        return True
    return difference.first_excess(tolerance) > before.first_excess(tolerance)


def next_factor(
    difference: Difference, is_first: bool, tolerance: float, attempts_left: float
) -> float:
    """The next pass's tolerance, as a multiple of the one asked for. Raises NoFurther."""
    coarse, fine, usual = difference.coarse, difference.fine, _usual_ratio(difference)
    jump = min(difference.size / (_ratio(difference) - 1) / (_AIM * tolerance), _MAX_JUMP)
    usual = _SHORT_RATIO if jump <= 1 else usual
    jump = usual if is_first and jump > _MAX_FIRST_JUMP else jump
    room = fine.factor * tolerance / _MIN_TOLERANCE
    # The attempts grow with this power of the tolerance. Late events are errors of order 1.
    power = math.log(fine.attempts / coarse.attempts, _ratio(difference))
    power = min(max(power, 1.0 if fine.outcome.longest_lag else 1 / fine.outcome.order), 1.0)
    affordable = max(attempts_left / fine.attempts, 0.0) ** (1 / power)
    if room < _LEAST_RATIO:
        raise NoFurther("A tighter pass would be lost in rounding.")
    if affordable < 2 * _LEAST_RATIO:
        raise NoFurther("A tighter pass would exceed the bound on the cost.")
    # A jump has to leave room for the pass that checks it.
    checkable = min(room / usual, affordable / (1 + usual**power) ** (1 / power) / 2)
    return float(fine.factor / max(min(jump, checkable), min(usual, room, affordable / 2)))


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
    if difference.size >= WHOLLY_WRONG:
        return (
            "The system amplifies errors, as chaos does: shorten the run, or trust only its start."
        )
    return "Ask for less, or put the most tightly coupled components into one FMU."
