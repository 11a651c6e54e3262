"""What a component declares: its variables and its events."""

from __future__ import annotations

import math
import numbers
from collections.abc import Iterable

from cobond_fmus.errors import ModelError
from cobond_fmus.language.terms import (
    Condition,
    Equation,
    Node,
    Term,
    as_condition,
    as_term,
    caller,
)
from cobond_fmus.language.units import Unit, parse_unit


class Declaration(Node):
    """Something that takes its name from the class attribute that holds it."""

    name = ""

    def __init__(self, description: str) -> None:
        super().__init__("variable")
        self.description = description
        self.place = caller()

    def __set_name__(self, owner: object, name: str) -> None:
        self.name = self.name or name

    def __repr__(self) -> str:
        return self.name or f"{type(self).__name__}(...)"


class Quantity(Declaration, Term):
    """A scalar variable. One whose unit is None passes every unit check."""

    def __init__(
        self,
        value: float,
        unit: str | None = None,
        description: str = "",
        *,
        min: float | None = None,
        max: float | None = None,
        above: float | None = None,
        difference: bool = False,
    ) -> None:
        super().__init__(description)
        self.value = _number(value)
        self.unit = declared_unit(unit)
        self.minimum, self.maximum, self.above = (
            None if limit is None else _number(limit) for limit in (min, max, above)
        )
        self.difference = difference or "delta_" in (unit or "")
        for word, broken in (
            (f"min={min}", min is not None and value < min),
            (f"max={max}", max is not None and value > max),
            (f"above={above}", above is not None and value <= above),
        ):
            if broken:
                raise ModelError(
                    f"{self.place}: the value {value} breaks its own limit {word}. Change either."
                )


class Parameter(Quantity):
    """A value that the user sets.

    `min` and `max` are inclusive limits, and `above` an exclusive one. `difference` marks a rise
    in temperature, so that a scenario's "5 degC" means 5 K.
    """


class Input(Quantity):
    """A signal from outside, with the value that it keeps while nothing is connected."""


class State(Quantity):
    """A variable that is integrated from its start value. The equations must give its `der`."""


class Discrete(Quantity):
    """A variable that keeps its value until an event sets it."""


class Output(Quantity):
    """A variable that the equations give. Newton's method, if needed, starts from `guess`."""

    def __init__(
        self,
        unit: str | None = None,
        description: str = "",
        *,
        guess: float = 0.0,
        difference: bool = False,
    ) -> None:
        super().__init__(guess, unit, description, difference=difference)


class ListParameter(Declaration):
    """A column of a table, for `interpolate`. Its values are compiled into the FMU."""

    def __init__(
        self, values: Iterable[float], unit: str | None = None, description: str = ""
    ) -> None:
        super().__init__(description)
        self.values = tuple(map(_number, values))
        self.unit = declared_unit(unit)


class Trigger:
    """Updates `after(x) == value`. A value may use the `after` of an earlier update."""

    def __init__(self, *updates: Equation) -> None:
        self.place = caller()
        self.updates = updates
        done: set[Node] = set()
        for update in updates:
            if not isinstance(update, Equation) or update.operands[0].operator != "after":
                raise ModelError(
                    f"{self.place}: `{update!r}` is not an update. Write after(x) == value."
                )
            target, value = update.operands
            for node in value.walk():
                if node.operator == "after" and node.operands[0] not in done:
                    raise ModelError(
                        f"{self.place}: `{update!r}` uses {node!r} before the event has set it. "
                        "Put that update first."
                    )
            if target.operands[0] in done:
                raise ModelError(f"{self.place}: the event sets {target!r} twice. Remove one.")
            done.add(target.operands[0])


class When(Trigger):
    """Makes its updates whenever the condition becomes true, but not for being so at the start."""

    def __init__(self, condition: Condition, *updates: Equation) -> None:
        super().__init__(*updates)
        self.condition = as_condition(condition)

    def __repr__(self) -> str:
        return f"When({', '.join(map(repr, (self.condition, *self.updates)))})"


class Every(Trigger):
    """Makes its updates at the times `offset + n * period`, for n = 0, 1, 2 and so on."""

    def __init__(self, period: Term, *updates: Equation, offset: Term | float = 0.0) -> None:
        super().__init__(*updates)
        self.period = as_term(period)
        self.offset = as_term(offset)

    def __repr__(self) -> str:
        offset = "" if repr(self.offset) == "0" else f", offset={self.offset!r}"
        return f"Every({', '.join(map(repr, (self.period, *self.updates)))}{offset})"


def declared_unit(text: str | None) -> Unit | None:
    if text is None:
        return None
    if not isinstance(text, str):
        raise ModelError(f'{caller()}: {text!r} is not a unit. Give it as text, such as "m/s".')
    try:
        unit = parse_unit(text)
    except ModelError as error:
        raise ModelError(f"{caller()}: {error}") from None
    if unit.offset:
        # Nothing says whether `alpha * T` means the reading on that scale or the kelvins.
        raise ModelError(
            f"{caller()}: {text!r} does not start at zero, so products with it are ambiguous. "
            f'Declare the variable in K. A scenario can still give it as "20 {text}".'
        )
    return unit


def _number(value: object) -> float:
    if not isinstance(value, numbers.Real) or not math.isfinite(value):
        raise ModelError(
            f"{caller()}: `{value!r}` is not a finite number. Declarations take the value first, "
            "then the unit. Calculate what depends on other variables as an Output."
        )
    return float(value)
