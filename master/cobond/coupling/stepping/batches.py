"""Batched steps under a tolerance: the engine accepts them while their errors stay in a band."""

from __future__ import annotations

import math

from cobond.coupling.parts import Band
from cobond.coupling.setup.planner import MAX_DEGREE
from cobond.engine.memory import ROUGH_STEPS_TO_REVIEW, Memory, Register
from cobond.system import Settings

R = Register


def open_band(
    memory: Memory,
    tolerance: float,
    settings: Settings,
    band: Band,
    step: float,
    is_of_spread: bool,
) -> float | None:
    """Set the engine up for steps of this length, and return the time up to which they may go.

    The band is of the prediction's error, or else of SPREAD ** 2 / 3, which has order 2.
    """
    r = memory.registers
    least, most, half_order = max(band.least, 0.0), band.most, (r[R.DEGREE] + 1) / 2
    if not (least <= most and band.until > r[R.TIME]):
        return None
    # The other of the two must stay too small to be the one that counts.
    rival = min(least or most, 1.0) / tolerance
    if is_of_spread:
        errors, squares = (0.0, tolerance * rival**half_order), (least, most)
    else:
        errors, squares = (least, most), (0.0, tolerance * rival ** (1 / half_order))
    r[R.LEAST_ERROR], r[R.MOST_ERROR] = errors
    r[R.LEAST_SPREAD], r[R.MOST_SPREAD] = math.sqrt(3 * squares[0]), math.sqrt(3 * squares[1])
    r[R.BATCH_STEP] = step
    if r[R.DEGREE] < MAX_DEGREE and settings.degree is None:
        # Steps at a lower degree are rough, and have to be reviewed now and then.
        return float(min(band.until, r[R.TIME] + (ROUGH_STEPS_TO_REVIEW + 1) * step))
    return band.until
