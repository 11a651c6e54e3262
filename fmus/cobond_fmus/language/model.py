"""A component in explicit form: what every exporter and the reference read.

Each variable stands in expressions as its `symbol`. Evaluating `blocks` in order, from the time,
parameters, inputs, states, discretes and switches, defines every other symbol.

Only the native back end reads a model with loops. In that, a long array is one variable, and
expressions hold slices of it (`arrays/slices.py`).
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, TypeAlias, TypeVar, cast

import sympy

from cobond_fmus.language.units import Unit as Unit
from cobond_fmus.starts import Level

Expr: TypeAlias = Any
Symbol: TypeAlias = Any
Derived = TypeVar("Derived")

TIME: Symbol = sympy.Symbol("time", real=True)


class lookup(sympy.Function):  # type: ignore[misc]
    """`lookup(k, x)`: `Model.tables[k]` interpolated linearly at x, and held beyond its ends."""

    is_real = True


class total(sympy.Function):  # type: ignore[misc]
    """`total(x, count)`: the sum of x over the `count` positions of its slices."""

    is_real = True


@dataclass(frozen=True)
class Variable:
    name: str
    symbol: Symbol
    unit: Unit | None
    description: str
    start: float | None = None
    """None where the value is calculated."""
    minimum: float | None = None
    maximum: float | None = None
    above: float | None = None
    """An exclusive lower limit."""
    difference: bool = False
    """A unit's offset does not apply, as for a rise in temperature."""
    guess: float = 0.0
    """Where Newton's method starts, should this output become part of an algebraic loop."""
    starts: tuple[float, ...] = ()
    """In place of `start`, for a long array whose elements each have their own."""

    def calculated(self) -> Variable:
        """As an output, whose guess is what was its start."""
        guess = self.start or 0.0
        limits: dict[str, Any] = dict.fromkeys(("minimum", "maximum", "above"))
        return replace(self, start=None, starts=(), guess=guess, **limits)


@dataclass(frozen=True)
class Assignment:
    target: Symbol
    value: Expr


@dataclass(frozen=True)
class Implicit:
    """Unknowns without a closed form: Newton's method makes the residuals zero."""

    unknowns: tuple[Symbol, ...]
    residuals: tuple[Expr, ...]
    guesses: tuple[float, ...]
    names: tuple[str, ...]
    """The unknowns as the user knows them, for the message when there is no solution."""


@dataclass(frozen=True)
class Switch:
    """A symbol that is 1 while `indicator > 0` (>= if `inclusive`), else 0.

    It changes only at events, so that a solver never steps across a jump.
    """

    symbol: Symbol
    indicator: Expr
    inclusive: bool
    text: str
    at: Expr | None = None
    """Where set, the switch is on from this time, an expression of parameters and discretes."""
    at_start: bool = False
    """It is off until the run has started, so that its events fire if it is on then."""


@dataclass(frozen=True)
class Event:
    """Updates made when `switch` turns on. It does not fire for being on at the start."""

    switch: Symbol
    updates: tuple[Assignment, ...]
    """New values of states and discretes, all computed from the values before the event."""


@dataclass(frozen=True)
class Clock:
    """Updates made at `offset + n * period` for every n >= 0, the start time included."""

    period: Expr
    offset: Expr
    updates: tuple[Assignment, ...]


@dataclass(frozen=True)
class Delay:
    """A symbol that is `signal` as it was `time` earlier. Like a state, it is known to `blocks`."""

    symbol: Symbol
    signal: Expr
    time: Expr
    before: Expr
    """Its value at the start of a run is the symbol's for the first `time`."""


@dataclass(frozen=True)
class Port:
    name: str
    domain: str
    """Electrical, Translational, Rotational, Hydraulic or Thermal."""
    shared: str
    """The name of the variable that is equal across a bond, such as `supply.u`."""
    summed: str
    """The name of the variable that sums to zero at a bond, positive inward."""
    description: str = ""
    takes: str = ""
    """The name of the variable that is its input. Empty while that is still to be chosen."""
    is_fixed: bool = False
    """It must not be turned round."""
    slopes: tuple[tuple[str, float], ...] = ()
    """Each port whose output follows this one's input at once, with its slope at the start values.

    That is NaN where the output is not linear in the input.
    """


@dataclass(frozen=True)
class Table:
    name: str
    x: tuple[float, ...]
    y: tuple[float, ...]


@dataclass(frozen=True)
class Meter:
    """An entry of the energy ledger. Meters never act on the model or on its step size."""

    variable: Variable
    kind: str
    """`stored`, `dissipated`, `supplied`, `inflow`, `moved` or `entropy`."""
    owner: str
    """The port that it measures, or the part of an assembly, or "" for the whole component."""
    value: Expr
    """For `stored`, the energy itself. For the others, a rate that is integrated from zero.

    What an event takes from a `stored` meter is added to its owner's `dissipated` meter.
    """


# Spelt out, since loading Pint would take a tenth of a build.
_JOULE = Unit("J", (1, 2, -2, 0, 0, 0, 0, 0))
_METERS = {
    "stored": (_JOULE, "Energy stored"),
    "dissipated": (_JOULE, "Energy that has left through no port"),
    "supplied": (_JOULE, "Energy that has entered through no port"),
    "inflow": (_JOULE, "Net energy that has entered through the port"),
    "moved": (_JOULE, "Energy that has passed the port in either direction"),
    "entropy": (
        Unit("J/K", (1, 2, -2, 0, -1, 0, 0, 0)),
        "Net entropy that has entered through the port",
    ),
}


def meter(kind: str, owner: str, value: Expr) -> Meter:
    name = f"cobond.{kind}.{owner}" if owner else f"cobond.{kind}"
    unit, description = _METERS[kind]
    variable = Variable(name, sympy.Symbol(name, real=True), unit, description)
    return Meter(variable, kind, owner, value)


@dataclass(frozen=True)
class Requirement:
    """A relation between parameters."""

    text: str
    """As it was written."""
    formula: str
    """As a scenario's formula, in which x0, x1 and so on are `variables` in their own units."""
    variables: tuple[str, ...]


@dataclass(frozen=True)
class Model:
    name: str
    description: str
    parameters: tuple[Variable, ...]
    inputs: tuple[Variable, ...]
    states: tuple[Variable, ...]
    derivatives: tuple[Symbol, ...]
    """One for each state, defined by `blocks`."""
    outputs: tuple[Variable, ...]
    """Defined by `blocks`. States and discretes are outputs of the FMU too, but not listed here."""
    blocks: tuple[Assignment | Implicit, ...]
    ports: tuple[Port, ...] = ()
    discretes: tuple[Variable, ...] = ()
    switches: tuple[Switch, ...] = ()
    events: tuple[Event, ...] = ()
    clocks: tuple[Clock, ...] = ()
    tables: tuple[Table, ...] = ()
    meters: tuple[Meter, ...] = ()
    equations: tuple[str, ...] = ()
    """The equations as they were written, for documentation."""
    code: tuple[tuple[str, bytes], ...] = ()
    """The files of a user's step code, its own first. Such a model has no equations."""
    requirements: tuple[Requirement, ...] = ()
    constraints: tuple[Level, ...] = ()
    """What ties the declared states to each other, for start values to meet."""
    same_units: tuple[tuple[str, ...], ...] = ()
    """Sets of variables that declare no unit, but must all have the same. One may be scaled by a
    parameter, which is written `k*u`."""
    delays: tuple[Delay, ...] = ()
    starts: tuple[Assignment, ...] = ()
    """Start values of states and discretes that are computed from parameters, and cannot be set."""
    constants: tuple[Variable, ...] = ()
    """Long lists that loops read. They are no variables of the FMU."""
    pieces: tuple[Symbol, ...] = ()
    """The slices that make up each long array that is calculated. Each has a block, and so has
    any other slice of such an array that a block reads."""

    @property
    def has_events(self) -> bool:
        return bool(self.switches or self.clocks or self.delays)

    @property
    def delay_values(self) -> list[Expr]:
        """Each delay's signal, then their times, then their values before."""
        return [getattr(d, field) for field in ("signal", "time", "before") for d in self.delays]

    @property
    def unfired_at_start(self) -> list[Switch]:
        """The switches whose events do not fire if they are on at the start."""
        triggers = {event.switch for event in self.events}
        return [s for s in self.switches if s.symbol in triggers and not s.at_start]

    @property
    def updates(self) -> list[Assignment]:
        """Those of all events and clocks."""
        return [u for causes in (self.events, self.clocks) for c in causes for u in c.updates]

    def with_starts(self, values: Mapping[str, object]) -> Model:
        """A copy in which the variables named start from these numbers."""

        def valued(variables: tuple[Variable, ...]) -> tuple[Variable, ...]:
            given = ((v, values.get(v.name)) for v in variables)
            return tuple(
                replace(v, start=float(x), starts=()) if isinstance(x, float | int) else v
                for v, x in given
            )

        return replace(
            self,
            parameters=valued(self.parameters),
            inputs=valued(self.inputs),
            states=valued(self.states),
            discretes=valued(self.discretes),
        )


def once_per_model(derive: Callable[[Model], Derived]) -> Callable[[Model], Derived]:
    """Keep the result on the model. Hashing a large one would cost as much as deriving it again."""

    @functools.wraps(derive)
    def kept(model: Model) -> Derived:
        results = vars(model).setdefault("_derived", {})
        if derive.__name__ not in results:
            results[derive.__name__] = derive(model)
        return cast(Derived, results[derive.__name__])

    return kept
