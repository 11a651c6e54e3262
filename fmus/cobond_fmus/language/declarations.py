"""What a component declares: its variables and its events."""

from __future__ import annotations

import math
import numbers
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from cobond_fmus.errors import ModelError
from cobond_fmus.language.columns import read_column
from cobond_fmus.language.terms import (
    Condition,
    Equation,
    Node,
    Number,
    Term,
    as_condition,
    as_term,
    caller,
    calling_place,
)
from cobond_fmus.language.units import Unit, parse_unit
from cobond_fmus.recipe import Column, Values


class Declaration(Node):
    """Something that takes its name from the class attribute that holds it."""

    name = ""
    part: Any = None
    """The part through which it was reached, if it is that part's."""

    def __init__(self, description: str) -> None:
        super().__init__("variable")
        self.description = description
        self.place = caller()

    def __set_name__(self, owner: object, name: str) -> None:
        self.name = self.name or name

    def __repr__(self) -> str:
        return self.name or f"{type(self).__name__}(...)"


class _Valued(Declaration, Term):
    """A declaration that can be given a list of values, in its unit."""

    unit: Unit | None

    def read(self, values: Iterable[Any] | Column) -> Values:
        if isinstance(values, Column):
            return read_column(values, self.unit)
        return tuple(
            self.read(item)
            if isinstance(item, Iterable) and not isinstance(item, str | Term)
            else _number(item)
            for item in values
        )


class Quantity(_Valued):
    """A variable, or with `size` an array of them. The unit None passes every unit check."""

    is_continuous = True
    formula: Term | None = None
    """What gives the value, or the start value, if that was declared in terms of parameters."""
    _takes_formula = False

    def __init__(
        self,
        value: float | Term | Iterable[float],
        unit: str | None = None,
        description: str = "",
        *,
        min: float | None = None,
        max: float | None = None,
        above: float | None = None,
        difference: bool = False,
        size: int | Term | None = None,
    ) -> None:
        super().__init__(description)
        if isinstance(value, Term) and self._takes_formula:
            self.formula, value = value, 0.0
        self.values: tuple[float, ...] = ()
        """One for each element, if they were given so."""
        if isinstance(value, Iterable) and not isinstance(value, str | Term):
            self.values = tuple(map(_number, value))
            size = len(self.values) if size is None else size
            value = self.values[0] if self.values else 0.0
        self.length = None if size is None else as_term(size)
        self.value = value = _number(value)
        self.unit = declared_unit(unit)
        self.minimum, self.maximum, self.above = (
            None if limit is None else _number(limit) for limit in (min, max, above)
        )
        self.difference = difference or "delta_" in (unit or "")
        if self.formula is None and (limit := self.broken_limit(value)):
            raise ModelError(
                f"{self.place}: the value {value} breaks its own limit {limit}. Change either."
            )

    def takes_list(self, name: str) -> bool:
        """Whether `name` is this array as a whole, and its values can be given."""
        is_free = self.formula is None and not isinstance(self, Output)
        return is_free and self.length is not None and not name.endswith("]")

    def broken_limit(self, value: float) -> str:
        if self.minimum is not None and value < self.minimum:
            return f"min={self.minimum:g}"
        if self.maximum is not None and value > self.maximum:
            return f"max={self.maximum:g}"
        return f"above={self.above:g}" if self.above is not None and value <= self.above else ""

    def limits(self) -> list[Condition]:
        """What the limits require of the formula."""
        bounds = ((">=", self.minimum), ("<=", self.maximum), (">", self.above))
        return [
            Condition(relation, self.formula, Number(bound, self.unit))
            for relation, bound in bounds
            if bound is not None and self.formula is not None
        ]


class Parameter(Quantity):
    """A value that the user sets.

    `min` and `max` are inclusive limits, and `above` an exclusive one. `difference` marks a rise
    in temperature, so that a scenario's "5 degC" means 5 K. With an expression of other
    parameters as its value, it is computed from them, and cannot be set.
    """

    is_continuous = False

    def __new__(
        cls,
        value: float | Term | Iterable[float] = 0.0,
        unit: str | None = None,
        description: str = "",
        *,
        min: float | None = None,
        max: float | None = None,
        above: float | None = None,
        difference: bool = False,
        size: int | Term | None = None,
    ) -> Any:
        if not isinstance(value, Term):
            return super().__new__(cls)
        return Computed(
            value,
            unit,
            description,
            min=min,
            max=max,
            above=above,
            difference=difference,
            size=size,
        )


class Size(Parameter):
    """A whole number that gives arrays their sizes. It is compiled into the FMU."""

    def __new__(cls, value: int = 1, description: str = "") -> Any:
        return object.__new__(cls)

    def __init__(self, value: int, description: str = "") -> None:
        if not isinstance(value, numbers.Integral):
            raise ModelError(f"{caller()}: `{value!r}` is no size. Give a whole number.")
        super().__init__(value, "1", description, min=1)


class Input(Quantity):
    """A signal from outside, with the value that it keeps while nothing is connected."""


class State(Quantity):
    """A variable that is integrated from its start value. The equations must give its `der`."""

    _takes_formula = True


class Discrete(Quantity):
    """A variable that keeps its value until an event sets it."""

    is_continuous = False
    _takes_formula = True


class Output(Quantity):
    """A variable that the equations give. Newton's method, if needed, starts from `guess`."""

    def __init__(
        self,
        unit: str | None = None,
        description: str = "",
        *,
        guess: float = 0.0,
        difference: bool = False,
        size: int | Term | None = None,
    ) -> None:
        super().__init__(guess, unit, description, difference=difference, size=size)


class Computed(Output):
    """A parameter that is computed from others: an output that brings its own equation."""

    is_continuous = False
    _takes_formula = True

    def __init__(self, formula: Term, *arguments: Any, **options: Any) -> None:
        Quantity.__init__(self, formula, *arguments, **options)
        self.equation = Equation(self, formula)


class ListParameter(_Valued):
    """An axis or the values of a table, or an array of constants. It is compiled into the FMU.

    The values of a table with several axes are nested lists, with the first axis outermost. The
    file of a `Column` is looked for beside the file that declares it.
    """

    def __init__(
        self, values: Iterable[Any] | Column, unit: str | None = None, description: str = ""
    ) -> None:
        super().__init__(description)
        self.unit = declared_unit(unit)
        if isinstance(values, Column):
            values = Column(str(Path(calling_place()[0]).parent / values.file), values.name)
        self.values = self.read(values)


class Trigger:
    """Updates `after(x) == value`. A value may use the `after` of an earlier update."""

    def __init__(self, *updates: Equation) -> None:
        self.place = caller()
        self.updates = updates
        for update in updates:
            if not isinstance(update, Equation) or update.operands[0].operator != "after":
                raise ModelError(
                    f"{self.place}: `{update!r}` is not an update. Write after(x) == value."
                )
        # Slices can overlap, which shows only when the sizes are known.
        if not any(node.operator == "index" for update in updates for node in update.walk()):
            self.check_order()

    def check_order(self) -> None:
        def key(variable: Any) -> object:
            return getattr(variable, "name", "") or variable

        done = set()
        for update in self.updates:
            target, value = update.operands
            for node in value.walk():
                if node.operator == "after" and key(node.operands[0]) not in done:
                    raise ModelError(
                        f"{self.place}: `{update!r}` uses {node!r} before the event has set it. "
                        "Put that update first."
                    )
            if key(target.operands[0]) in done:
                raise ModelError(f"{self.place}: the event sets {target!r} twice. Remove one.")
            done.add(key(target.operands[0]))


class When(Trigger):
    """Makes its updates whenever the condition becomes true.

    With `at_start`, it also makes them if the condition is true when the run starts.
    """

    def __init__(
        self, condition: Condition | Equation, *updates: Equation, at_start: bool = False
    ) -> None:
        super().__init__(*updates)
        condition = as_condition(condition)
        self.condition = _FromStart("at_start", condition) if at_start else condition

    def __repr__(self) -> str:
        option = ", at_start=True" if isinstance(self.condition, _FromStart) else ""
        return f"When({', '.join(map(repr, (self.condition, *self.updates)))}{option})"


class _FromStart(Condition):
    """A condition that counts as false until the run has started."""

    def __repr__(self) -> str:
        return repr(self.operands[0])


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
