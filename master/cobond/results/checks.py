"""A scenario's `[[checks]]`, and whether a result passes them."""

from __future__ import annotations

import bisect
import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from cobond.errors import InputError
from cobond.importer.description import Variable
from cobond.messages import at, listed
from cobond.results.error import deviation, first_excess
from cobond.results.jumps import UNKNOWN, EventTimes, events_of, row_blocks
from cobond.results.result import Result, Signals
from cobond.results.rows import Array
from cobond.scenario import schema
from cobond.scenario.definition import Scenario
from cobond.scenario.names import Names
from cobond.scenario.units import are_compatible, conversion, magnitude, seconds, split_quantity
from cobond.scenario.values import item_number
from cobond.system import Limit, System

_Finding = tuple[bool | None, str, float | None]
"""The last three fields of a `CheckResult`."""


@dataclass(frozen=True)
class CheckResult:
    signal: str
    claim: str
    passed: bool | None
    """None where it needs a reference, and the run had none."""
    finding: str
    time: float | None = None
    """When it first fails."""

    def __str__(self) -> str:
        return f"{self.claim}: {self.finding}"


@dataclass(frozen=True)
class Wording:
    """Shows a signal's values in the unit that the check was written in."""

    unit: str = ""
    gain: float = 1.0
    offset: float = 0.0

    def value(self, number: float, digits: int = 10) -> str:
        # Rounding at the offset's size must not leave "0 degC" as 5.7e-14.
        shown = round(number * self.gain + self.offset, 10) if self.offset else number * self.gain
        return f"{shown:.{digits}g}{self.unit}"

    def span(self, number: float) -> str:
        unit = " K" if self.unit in (" degC", " °C") else self.unit
        return f"{number * self.gain:.4g}{unit}"


def _wording(written: float | str, variable: Variable, own: str) -> Wording:
    unit = None if variable.items else split_quantity(written)[1]
    if unit is None or variable.unit is None or not are_compatible(variable.unit, unit):
        return Wording(own)
    gain, offset = conversion(unit, variable.unit, difference=variable.difference)
    return Wording(f" {unit.name}", 1 / gain, -offset / gain)


@dataclass(frozen=True)
class Check:
    """Either bounds on a signal, or with `max_error` a bound on its error.

    Stored sweeps resume by a hash of its `repr`, so its names and those of `Wording` must stay.
    """

    signal: str
    claim: str
    unit: str = ""
    low: float = -np.inf
    high: float = np.inf
    at: float | None = None
    is_final: bool = False
    max_error: float | None = None
    wording: Wording = Wording()
    is_held: bool = False
    """The signal is discrete, so it is held between rows and not interpolated."""

    @property
    def limit(self) -> Limit | None:
        """None unless it bounds the signal at all times."""
        if self.at is not None or self.is_final or self.max_error is not None:
            return None
        is_upper = self.high < np.inf
        return Limit(self.signal, 1.0 if is_upper else -1.0, self.high if is_upper else self.low)


def _resolved(check: schema.Check, names: Names, system: System) -> list[Check]:
    named = names.one(check.signal)
    variable = named.variable
    recorded = [column.name for column in system.columns if column.signal == named.signal]
    name = named.name if named.name in recorded else recorded[0]
    unit = f" {variable.unit.name}" if variable.unit and variable.unit.name != "1" else ""

    def number(value: float | str) -> float:
        if variable.items and isinstance(value, str):
            return item_number(variable, value)
        return magnitude(value, variable.unit, difference=variable.difference)

    time = None if check.at is None else seconds(check.at)
    if time is not None and not system.settings.start_time <= time:
        raise InputError(f"at = {time:g} s lies before the start of the run.")
    if (check.value is None) != (check.tolerance is None):
        raise InputError("value and tolerance go together. Give both.")
    when = "" if time is None else f" at {time:g} s"
    found = []
    if check.min is not None:
        low, words = number(check.min), _wording(check.min, variable, unit)
        claim = f"{name} >= {words.value(low)}{when}"
        found.append(Check(name, claim, unit, low=low, at=time, wording=words))
    if check.max is not None:
        high, words = number(check.max), _wording(check.max, variable, unit)
        claim = f"{name} <= {words.value(high)}{when}"
        found.append(Check(name, claim, unit, high=high, at=time, wording=words))
    if check.value is not None:
        value = number(check.value)
        if isinstance(check.tolerance, str) and check.tolerance.rstrip().endswith("%"):
            width = magnitude(check.tolerance, None) * abs(value)
        else:
            width = magnitude(check.tolerance, variable.unit, difference=True)
        if width < 0:
            raise InputError("the tolerance is negative. Give its size.")
        words = _wording(check.value, variable, unit)
        claim = f"{name} = {words.value(value)} ± {words.span(width)}{when or ' at the end'}"
        low, high = value - width, value + width
        found.append(Check(name, claim, unit, low, high, time, time is None, wording=words))
    if check.at is not None and not found:
        raise InputError("at needs a min, a max or a value. Add one.")
    if check.max_error is not None:
        most = magnitude(check.max_error, None)
        found.append(Check(name, f"error of {name} <= {most:g}", unit, max_error=most))
    if not found:
        raise InputError("it checks nothing. Give min, max, max_error, or value with tolerance.")
    return [dataclasses.replace(each, is_held=not variable.is_continuous) for each in found]


def resolve_checks(scenario: Scenario, system: System) -> tuple[Check, ...]:
    if not scenario.data.get("checks"):
        return ()
    names, found = Names(system.members), []
    for number, check in enumerate(scenario.document().checks, 1):
        with at(f"{scenario.place}: checks[{number}]"):
            found += _resolved(check, names, system)
    return tuple(found)


def _first_time(result: Result, name: str, is_bad: Callable[[Array], Any]) -> float | None:
    values = result[name]
    for rows in row_blocks(len(values), values):
        if (bad := is_bad(values[rows])).any():
            return float(result.time[rows][bad.argmax()])
    return None


def _value_at(times: Array, values: Array, time: float, is_held: bool) -> tuple[float, str]:
    """The value, and how it was found if no row holds it."""
    later = bisect.bisect_left(times, time)  # NumPy's search would copy the column.
    beside = (max(later - 1, 0), min(later, len(times) - 1))
    nearest = min(beside, key=lambda row: abs(times[row] - time))
    if abs(times[nearest] - time) <= 1e-12 * max(abs(time), times[-1] - times[0]):
        return float(values[nearest]), ""
    if is_held:
        return float(values[later - 1]), ", as in the row before"
    first = max(0, min(later - 2, len(times) - 4))
    nodes = times[first : first + 4]
    weights = [np.prod([(time - b) / (a - b) for b in nodes if b != a]) for a in nodes]
    return float(np.dot(weights, values[first : first + 4])), ", interpolated between rows"


def _bounds(check: Check, result: Result) -> _Finding:
    times, values, words = result.time, result[check.signal], check.wording
    if check.limit is None:
        time = float(times[-1]) if check.at is None else check.at
        if time > times[-1] + 1e-12 * abs(time):
            return False, f"the run ended before, at {times[-1]:g} s", time
        value, between = _value_at(times, values, time, check.is_held)
        passed = bool(check.low <= value <= check.high)
        finding = f"it is {words.value(value)} at {time:g} s{between}"
        return passed, finding, None if passed else time
    least, most = result.outcome.extremes.get(check.signal, (np.inf, -np.inf))
    first = result.outcome.breaches.get(check.limit)
    if first is not None and first > result.outcome.time:
        # The last step went on past the end that `stop_when` set, and so do the extremes.
        first, least, most = None, np.inf, -np.inf
    if first is None:  # A row can lie nearer to a peak than any step's end.
        first = _first_time(result, check.signal, lambda x: (x < check.low) | (x > check.high))
    parts = (values[rows] for rows in row_blocks(len(values), values))
    if check.high < np.inf:
        worst = max(most, *(float(part.max()) for part in parts))
        margin = check.high - worst
    else:
        worst = min(least, *(float(part.min()) for part in parts))
        margin = worst - check.low
    reach = f"it reaches {words.value(worst, 7)}"
    if first is not None:
        return False, f"{reach}, and first fails at {first:g} s", first
    return True, f"{reach}, a margin of {words.span(margin)}", None


def _error(check: Check, result: Result, reference: Signals, events: EventTimes) -> _Finding:
    assert check.max_error is not None
    if check.signal not in reference:
        return False, "the reference has no such signal", None
    curves = result.time, result[check.signal], reference[check.signal]
    own = events_of(result.system, result.outcome)
    error = deviation(*curves, events=own, reference_events=events).error
    if error <= check.max_error:
        return True, f"it is {error:.2g}", None
    first = first_excess(*curves, check.max_error, events=own, reference_events=events)
    since = "" if first is None else f", and first too large at {first:g} s"
    return False, f"it is {error:.2g}{since}", first


def _evaluate(
    check: Check, result: Result, reference: Signals | None, events: EventTimes
) -> _Finding:
    if result.status != "done":
        return False, "the run did not finish", result.outcome.time
    if (time := _first_time(result, check.signal, lambda x: ~np.isfinite(x))) is not None:
        return False, f"it is not finite at {time:g} s", time
    if check.max_error is None:
        return _bounds(check, result)
    if reference is None:
        return None, "not checked without a reference; use compare or test", None
    return _error(check, result, reference, events)


def judge(
    checks: Sequence[Check],
    result: Result,
    reference: Signals | None = None,
    reference_events: EventTimes = UNKNOWN,
) -> None:
    """Evaluate each check, and store what was found in the result and in its summary."""
    verdicts = (
        CheckResult(c.signal, c.claim, *_evaluate(c, result, reference, reference_events))
        for c in checks
    )
    result.judged = tuple(checks)
    _store(tuple(verdicts), result)


def _store(verdicts: tuple[CheckResult, ...], result: Result) -> None:
    result.checks = verdicts
    result.summary["checks"] = [dataclasses.asdict(verdict) for verdict in verdicts]


def check_max_error(max_error: float | None) -> None:
    if max_error is not None and not (isinstance(max_error, int | float) and max_error >= 0):
        raise InputError(f"the greatest error must be a number, 0 or more, not {max_error!r}.")


def judge_estimate(max_error: float, result: Result) -> None:
    """Add a check on the estimate of the worst error. It fails on none, or on a partial one."""
    errors, claim = result.error_estimates, f"estimated error <= {max_error:g}"
    if errors:
        worst = max(errors, key=errors.__getitem__)
        finding = f"it is {errors[worst]:.2g}, in {worst}"
        if uncovered := result.outcome.uncovered:
            finding += f", but does not cover {listed(uncovered)}; use compare"
        passed = bool(errors[worst] <= max_error) and not uncovered
        verdict = CheckResult(worst, claim, passed, finding)
    else:
        reason = result.summary["no_estimate_reason"]
        verdict = CheckResult("", claim, False, f"there is no estimate. {reason}".rstrip("."))
    _store((*result.checks, verdict), result)
