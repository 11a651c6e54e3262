"""What a second call costs: `run` beside its own stepping, and `compare` beside `run`."""

from __future__ import annotations

import time

import numpy as np

import cobond
from bench import motor_cart
from bench.contenders import Effort, Failed
from bench.figures import Section, Target, ratios, spread, table
from suite.problem import error

EXAMPLES = {
    "motor_cart": "smooth",
    "two_masses": "smooth, short",
    "hydraulic_lift": "switching",
    "cart_balance": "sampled",
    "duty_cycle": "stiff, switching",
}
CALLS_PER_ROUND = 3
SETTLING_SECONDS = 2.0
"""A file that is younger than this is hashed on every call, as its time stamp proves nothing."""


def _check(name: str) -> float:
    """The run's error against its reference, which must bear out the tolerance."""
    found = cobond.compare(name)
    tolerance = found.result.summary["settings"]["tolerance"]
    if found.reference != "equations" or not found.passed or not found.error <= (tolerance or 1):
        raise Failed(f"{name}: {found} at a tolerance of {tolerance}")
    return found.error


def _reference_error() -> float:
    expected = motor_cart.solve("DOP853", 3e-14, 1.0)
    found = cobond.compare("motor_cart").expected
    gap = error(np.column_stack([found[name] for name in motor_cart.STATES]), expected)
    if not gap < 1e-10:
        raise Failed(f"the reference of motor_cart is {gap:.1e} from a separately written ODE")
    return gap


def _round(name: str) -> tuple[float, float, float]:
    """The least of a few calls each: a run, its part outside stepping, and a comparison."""
    calls = []
    for _ in range(CALLS_PER_ROUND):
        began = time.perf_counter()
        stepping = cobond.run(name).summary["seconds"]
        middle = time.perf_counter()
        cobond.compare(name)
        calls.append((middle - began, middle - began - stepping, time.perf_counter() - middle))
    return tuple(np.min(calls, axis=0))


def second_calls(effort: Effort) -> Section:
    errors = {name: _check(name) for name in EXAMPLES}
    gap, rows, targets = _reference_error(), [], []
    time.sleep(SETTLING_SECONDS)
    for name, kind in EXAMPLES.items():
        run, fixed, compare = np.transpose([_round(name) for _ in range(effort.rounds)]).tolist()
        times = [spread(each, 1e3) for each in (run, fixed, compare)]
        rows.append([name, kind, *times, spread(ratios(compare, run)), f"{errors[name]:.1e}"])
        if name == "motor_cart":
            targets = [
                Target("motor_cart: warm `compare` ÷ `run`", ratios(compare, run), at_most=5),
                Target(
                    "motor_cart: `run` outside stepping, ms",
                    [1e3 * each for each in fixed],
                    at_most=5,
                ),
            ]
    head = ["Example", "Kind", "`run`, ms", "Outside stepping, ms", "`compare`, ms", "÷ `run`"]
    note = (
        "All passes count, and no files are written. The reference of motor_cart is within "
        f"{gap:.0e} of a separately written ODE."
    )
    return Section("Second calls", f"{table([*head, 'Error'], rows)}\n\n{note}", targets)
