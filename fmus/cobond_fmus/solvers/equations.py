"""A model's generated equations as the integrator needs them, with their event iteration."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from . import Failure
from .delays import History
from .duals import Number, plain, seeded, slope_matrix
from .integrator import Vector, rounding
from .kinks import Kinks
from .program import Program

_FAULTS = (ArithmeticError, ValueError, Failure)
_MAX_EVENT_ROUNDS = 100
"""Of the event iteration at one instant. More count as chattering."""
_MAX_RANDOM_ROUNDS = 1000
"""Of the search for consistent switches in an algebraic loop."""
_INDICATOR_ROUNDING = 8 * math.ulp(1.0)
"""Relative to the size of its terms."""
_MAX_START_ROUNDS = 200
"""Of the search for start values that delays pass round a loop."""
_TINY = 1e-300


class Equations:
    """A `Hybrid`. `knowns` holds the parameters, then the discretes, then the switches."""

    def __init__(self, program: Program, inputs: Callable[[float], Sequence[float]]) -> None:
        self.program = program
        self.inputs = inputs
        self._code = code = program.fast
        self._rates = code["rates"]
        self._switches: Sequence[tuple[str, bool, bool]] = code["SWITCHES"]
        self.first_switch = len(code["PARAMETERS"]) + len(code["DISCRETES"])
        self._state_switches = [n for n, (_, _, timed) in enumerate(self._switches) if not timed]
        self.states = len(code["STATES"])
        self.has_indicators = bool(self._state_switches)
        self.has_events = bool(self._switches or code["CLOCKS"] or code["DELAYS"])
        self.history = History(code["DELAYS"]) if code["DELAYS"] else None
        self.last_event = -math.inf
        watched, timed = (
            [[0.0] if table is None else code["TABLES"][table][0] for table in code[group]]
            for group in ("WATCHED_KINKS", "TIMED_KINKS")
        )
        self.kinks = Kinks(watched, timed, self._kink_values, self._kink_noise)
        self.last_flipped = ""
        self.fault: Exception | None = None

        self.knowns = [*code["PARAMETERS"], *code["DISCRETES"], *[0.0] * len(self._switches)]
        self.roots = [list(guess) for _, guess in code["IMPLICIT"]]
        self.next_time = math.inf
        self.ticked = -math.inf
        """Clocks have been served up to this time."""
        self.rebounds: list[tuple[int, float]] = []
        """After an impact: each switch, and the indicator value that means it has penetrated."""
        self.shifts = [0.0] * len(self._switches)
        """What is added to each indicator; see `with_consistent_switches`."""
        self.missed: list[int] = []
        """Switches that were on at the start, with updates to make, and have not fired since."""

    def start_values(self) -> Vector:
        """The states, then the meters that are integrals."""
        return np.array([*self._code["STATES"], *[0.0] * self._code["INTEGRALS"]], float)

    def with_computed_starts(self, time: float, y: Vector) -> Vector:
        """`y` with the start values that follow from parameters. It sets those of discretes too."""
        if targets := self._code["STARTS"]:
            values, y = self.call("starts", time, y, self.knowns), y.copy()
            for (is_state, index), value in zip(targets, values, strict=True):
                (y if is_state else self.knowns)[index] = value
        return y

    def _outside(self, time: float) -> Sequence[float]:
        """The inputs, then the delayed signals."""
        inputs = self.inputs(time)
        return [*inputs, *self.history.values(time)] if self.history else inputs

    def start_delays(self, time: float, y: Vector) -> list[float]:
        """Find what each delay gives until its signal comes. Returns their times."""
        if (history := self.history) is None:
            return []
        count = len(history.before)
        history.before = [0.0] * count
        for _ in range(_MAX_START_ROUNDS):
            knowns = self.with_consistent_switches(time, y, self.knowns)
            values = self.call("signals", time, y, knowns)
            if np.allclose(values[2 * count :], history.before, rtol=1e-14, atol=0):
                return values[count : 2 * count]
            history.before = values[2 * count :]
        raise Failure(
            "A delay depends on itself, and has no start value. Give it one with before=."
        )

    def record(
        self, start: float, end: float, states: Callable[[float], Vector], tolerance: float
    ) -> None:
        """Add a step to the history of the delays."""
        assert self.history
        count = len(self.history.delays)

        def signals(time: float) -> list[float]:
            return self.call("signals", time, states(time), self.knowns)[:count]

        self.history.record(signals, start, end, tolerance, start == self.last_event)
        self.next_time = min(self.next_time, self.history.next_jump())

    def call(self, name: str, time: float, y: Vector, knowns: list[float]) -> list[float]:
        """One generated function. What is undefined is NaN, and `fault` says why."""
        arguments = (time, y.tolist(), self._outside(time), knowns)
        try:
            # With a copy of the roots, evaluating here cannot change later results.
            results: list[float] = self._code[name](*arguments, self.roots.copy())
        except _FAULTS as error:
            return self._call_without_raising(error, name, *arguments)
        return results

    def _call_without_raising(
        self, error: Exception, name: str, time: float, *groups: Sequence[float]
    ) -> list[float]:
        """As C would: 1 / (1 + exp(1000)) is zero, and one undefined result spoils no other."""
        numbers = [[np.float64(value) for value in group] for group in groups]
        results = [float(plain(r)) for r in self.on_duals(name, np.float64(time), *numbers)]
        if not math.isfinite(sum(results)):
            self.fault = error
        return results

    def on_duals(self, name: str, time: Number, *groups: Sequence[Number]) -> list[Number]:
        with np.errstate(all="ignore"):
            results: list[Number] = self.program.dual[name](time, *groups, self.roots.copy())
        return results

    def _seeded_call(
        self, name: str, time: float, y: Vector, knowns: Sequence[float] = ()
    ) -> list[Number]:
        inputs = seeded(self.inputs(time), len(y))
        numbers = [np.float64(value) for value in knowns or self.knowns]
        now = seeded([time], len(y) + len(inputs))[0]
        delayed = map(np.float64, self.history.values(time) if self.history else ())
        return self.on_duals(name, now, seeded(y), [*inputs, *delayed], numbers)

    def differentiate(self, name: str, time: float, y: Vector) -> Vector:
        """The exact Jacobian of a generated function by `y`, then the inputs, then the time."""
        count = len(y) + len(self._code["INPUTS"]) + 1
        return slope_matrix(self._seeded_call(name, time, y), count)

    def term_sizes(self, time: float, y: Vector) -> list[float]:
        return [getattr(rate, "term_size", 0.0) for rate in self._seeded_call("rates", time, y)]

    def rates(self, time: float, y: Vector | list[float]) -> list[float]:
        rates: list[float]
        states = y if isinstance(y, list) else y.tolist()
        try:
            rates = self._rates(time, states, self._outside(time), self.knowns, self.roots)
        except _FAULTS:
            earlier = self.fault
            rates = self.call("rates", time, np.array(y), self.knowns)
            if earlier and not np.isfinite(y).all():
                self.fault = earlier  # This stage only inherited the NaN.
            # A meter that is undefined at an instant must not stop the model.
            rates[self.states :] = [r if math.isfinite(r) else 0.0 for r in rates[self.states :]]
        return rates

    def jacobian(self, time: float, y: Vector) -> Vector:
        return self.differentiate("rates", time, y)[:, : len(y)]

    def _kink_values(self, time: float, y: Vector) -> list[float]:
        return self.call("kinks", time, y, self.knowns)

    def _kink_noise(self, time: float, y: Vector, sizes: Vector, tolerance: float) -> list[float]:
        errors = [*tolerance * sizes, *tolerance * np.abs(self.inputs(time)), rounding(time)]
        slopes = np.nan_to_num(self.differentiate("kinks", time, y), posinf=0.0, neginf=0.0)
        terms = [getattr(z, "term_size", 0.0) for z in self._seeded_call("kinks", time, y)]
        return list(abs(slopes) @ errors + 4 * math.ulp(1.0) * np.nan_to_num(terms, posinf=0.0))

    def raise_fault(self) -> None:
        if self.fault:
            raise self.fault

    def event_indicators(self, time: float, y: Vector) -> list[float]:
        indicators = self.call("indicators", time, y, self.knowns)
        signed = []
        for n in self._state_switches:
            indicator = indicators[n] + self.shifts[n]
            wanted = indicator > 0 or (indicator == 0 and self._switches[n][1])
            size = abs(indicator) + _TINY if math.isfinite(indicator) else 1.0
            signed.append(size if wanted == self.knowns[self.first_switch + n] else -size)
        return signed

    def accept(self, time: float, y: Vector) -> bool:
        self.fault = None
        if self.rebounds:
            indicators = self.call("indicators", time, y, self.knowns)
            for switch, limit in self.rebounds:
                if indicators[switch] > limit:
                    raise Failure(
                        f"Impacts accumulate before t = {time:.9g} s: the event on "
                        f"{self._switches[switch][0]} no longer holds the motion back. Model the "
                        "resting contact, with a spring and a damper for instance."
                    )
        return False

    def with_consistent_switches(self, time: float, y: Vector, knowns: list[float]) -> list[float]:
        """`knowns` with each switch following its indicator. No event fires.

        A chain of n switches is consistent after n rounds. In an algebraic loop, flipping all at
        once can cycle for ever, so later rounds flip a pseudo-random subset.

        At the corner of a curve such as a diode's, each branch may ask for the other, because the
        flat one has rounded its indicator to zero. That branch is kept, by shifting the threshold
        as far as the rounding reaches. Beyond the new threshold both branches agree.
        """
        now, count, draw = time + rounding(time), len(self._switches), 0
        for round_ in range(count + _MAX_RANDOM_ROUNDS if count else 0):
            indicators = self.call("indicators", time, y, knowns)
            wanted = [
                float(z <= now if timed else z > -shift or (z == -shift and inclusive))
                for z, shift, (_, inclusive, timed) in zip(
                    indicators, self.shifts, self._switches, strict=True
                )
            ]
            present = knowns[self.first_switch :]
            if round_ > count:
                terms = self._seeded_call("indicators", time, y, knowns)
                for n in self._state_switches:
                    reach = _INDICATOR_ROUNDING * float(getattr(terms[n], "term_size", 0.0))
                    if wanted[n] != present[n] and abs(indicators[n]) < reach < math.inf:
                        self.shifts[n], wanted[n] = reach if present[n] else -reach, present[n]
            if wanted == present:
                return knowns
            flipped = [n for n, value in enumerate(wanted) if value != present[n]]
            self.last_flipped = self._switches[flipped[0]][0]
            for n in flipped:
                draw = (1664525 * draw + 1013904223) % 2**32
                if round_ > count and not draw >> 31:
                    wanted[n] = present[n]
            knowns = knowns[: self.first_switch] + wanted
        if self._switches:
            raise self._chattering(time)
        return knowns

    def _chattering(self, time: float) -> Failure:
        return Failure(
            f"Events chatter at t = {time:.9g} s: {self.last_flipped} flips back and forth without "
            "time passing. Give the switch some hysteresis, or smooth it."
        )

    def begin(self, time: float, y: Vector) -> Vector:
        """Set the switches, and serve the clocks and the events that are due at the start."""
        y, first = self.with_computed_starts(time, y), self.first_switch
        if self.history:
            self.history.begin(time, self.start_delays(time, y))
        self.last_event = time
        self.knowns = self.with_consistent_switches(time, y, self.knowns)
        self.missed = [
            switch
            for switch, name, targets in self._code["EVENTS"]
            if self.knowns[first + switch]
            and self.call(name, time, y, self.knowns)
            != [(y if is_state else self.knowns)[index] for is_state, index in targets]
        ]
        for switch in self._code["AT_START"]:
            self.knowns[first + switch] = 0.0
        self.ticked = time - rounding(time) - _TINY
        settled = self.handle_events(time, y)
        return y if settled is None else settled

    def _ticks(self, time: float, y: Vector) -> list[float]:
        """When each clock ticks next."""
        timings = self.call("timings", time, y, self.knowns) if self._code["CLOCKS"] else []
        ticks = []
        for period, offset in zip(timings[::2], timings[1::2], strict=True):
            if not 4 * rounding(time) < period < math.inf:
                raise Failure(f"A sampling period is {period:g} s. Make it positive.")
            count = max(math.floor((self.ticked - offset) / period) - 1, 0)
            while offset + count * period <= self.ticked:
                count += 1
            ticks.append(offset + count * period)
        return ticks

    def handle_events(self, time: float, y: Vector) -> Vector | None:
        if not self.has_events:
            return None
        now, code, first = time + rounding(time), self._code, self.first_switch
        ticks = self._ticks(time, y)
        due = [clock for clock, tick in zip(code["CLOCKS"], ticks, strict=True) if tick <= now]
        self.ticked = now
        y_before, knowns_before = y, self.knowns
        if self.history and self.history.pass_jumps(now):
            y = y.copy()
        for _ in range(_MAX_EVENT_ROUNDS):
            knowns = self.with_consistent_switches(time, y, self.knowns)
            if knowns == self.knowns and not due:
                break
            fired = [e for e in code["EVENTS"] if knowns[first + e[0]] > self.knowns[first + e[0]]]
            self.missed = [n for n in self.missed if all(n != event[0] for event in fired)]
            y = self._update(time, y, knowns, due, fired)
            due = []
        else:
            raise self._chattering(time)
        self.rebounds = [entry for entry in self.rebounds if self.knowns[first + entry[0]]]
        self.next_time = min(self._ticks(time, y), default=math.inf)
        if len(self._state_switches) < len(self._switches):
            values = self.call("indicators", time, y, self.knowns)
            starts = [at for at, switch in zip(values, self._switches, strict=True) if switch[2]]
            self.next_time = min([self.next_time, *(at for at in starts if at > now)])
        if self.history:
            self.next_time = min(self.next_time, self.history.next_jump())
        if y is y_before:
            return None
        self.last_event = time
        if code["LOSSES"]:
            before = self.call("energies", time, y_before, knowns_before)
            after = self.call("energies", time, y, self.knowns)
            for store, integral in code["LOSSES"]:
                y[self.states + integral] += before[store] - after[store]
        return y

    def _update(
        self, time: float, y: Vector, knowns: list[float], clocks: list[Any], events: list[Any]
    ) -> Vector:
        """Make all the updates at once, each from the values before any of them."""
        new_y, new_knowns = y.copy(), knowns.copy()
        for *_, name, targets in (*events, *clocks):
            values = self.call(name, time, y, self.knowns)
            if not math.isfinite(sum(values)):
                self.raise_fault()
                raise Failure(f"An event at t = {time:.9g} s gives a value that is not finite.")
            for (is_state, index), value in zip(targets, values, strict=True):
                (new_y if is_state else new_knowns)[index] = value
        jumps = events and not np.array_equal(y, new_y)
        approach = self._indicator_rates(time, y)[0] if jumps else None
        self.knowns = new_knowns
        if events:
            self.rebounds = []
        if approach is not None:
            departure, sizes = self._indicator_rates(time, new_y)
            depths = self.call("indicators", time, new_y, new_knowns)
            self.rebounds = [
                (n, 2 * abs(depths[n]) + 1e-7 * sizes[n] + _TINY)
                for n, *_ in events
                if n in self._state_switches
                and departure[n] <= 1e-6 * approach[n]
                and approach[n] > 0
            ]
        return new_y

    def _indicator_rates(self, time: float, y: Vector) -> tuple[Vector, Vector]:
        """Each indicator's rate, and the size of the terms that it is a difference of."""
        slopes = np.nan_to_num(self.differentiate("indicators", time, y))
        inputs, earlier = self.inputs(time), time - 1e-7 * max(abs(time), 1e-3)
        input_rates = np.subtract(inputs, self.inputs(earlier)) / (time - earlier)
        rates = np.concatenate([self.rates(time, y), input_rates, [1.0]])
        return slopes @ rates, abs(slopes) @ abs(np.concatenate([y, inputs, [0.0]]))
