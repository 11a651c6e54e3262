"""The base class of components, and the checks made when one is defined."""

from __future__ import annotations

import difflib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

from cobond_fmus.errors import ModelError
from cobond_fmus.language.declarations import (
    Computed,
    Declaration,
    Every,
    ListParameter,
    Output,
    Parameter,
    Quantity,
    State,
    When,
)
from cobond_fmus.language.dimensions import UnitCheck
from cobond_fmus.language.ports import Port
from cobond_fmus.language.structure import match
from cobond_fmus.language.terms import (
    Condition,
    Equation,
    Equations,
    Node,
    Number,
    Operation,
    Term,
    Time,
    as_term,
    caller,
)

Kind = TypeVar("Kind")

_LEDGER_UNITS = {"energy": "J", "dissipation": "W", "supplied": "W"}
SECTIONS = ("equations", "events", "requires", *_LEDGER_UNITS)


class _Body(dict[str, Any]):
    """A class body that names declarations at once, so that any later error can quote them."""

    def __setitem__(self, name: str, value: Any) -> None:
        if isinstance(self.get(name), Declaration):
            raise ModelError(
                f"{caller()}: {name} is already declared. Rename one of the two, or, for an "
                f"equation, write `{name} == ...` among the equations."
            )
        if name in SECTIONS and name in self:
            raise ModelError(f"{caller()}: `{name}` is set twice. Merge the two.")
        if isinstance(value, Declaration):
            value.__set_name__(None, name)
        super().__setitem__(name, value)


class _ComponentType(type):
    @classmethod
    def __prepare__(cls, name: str, bases: tuple[type, ...], /, **options: Any) -> _Body:
        return _Body()


class Component(metaclass=_ComponentType):
    """A physical model: declare variables and ports as class attributes, then `equations`.

    A subclass inherits all of these, and may replace any. A base that leaves equations for its
    subclasses to add is declared with `class Base(Component, partial=True)`.
    """

    equations: Equations = ()
    """One for each output, each port and each state."""
    events: Sequence[When | Every] = ()
    requires: Sequence[Condition] = ()
    """Relations between parameters. Values that break one are refused before the run."""
    fixed_ports: Sequence[str] = ()
    """Ports that cannot be turned round, because the equations would then lose their meaning."""
    energy: Term | None = None
    """The energy stored."""
    dissipation: Term | None = None
    """Power that leaves through no port."""
    supplied: Term | None = None
    """Power that enters through no port, as in a source."""

    def __init_subclass__(cls, partial: bool = False) -> None:
        contents = contents_of(cls)
        _check_units(cls, contents)
        if not partial:
            _check_balance(contents)


@dataclass(frozen=True)
class Contents:
    """All that a class declares or inherits, in the order of declaration."""

    name: str
    variables: Mapping[str, Quantity | ListParameter]
    """Those of the ports too, as `port.quantity`."""
    ports: Mapping[str, Port]
    equations: tuple[Equation, ...]
    events: tuple[When | Every, ...]
    ledger: Mapping[str, Term]
    """Those of `energy`, `dissipation` and `supplied` that are set."""
    requires: tuple[Condition, ...] = ()
    fixed_ports: tuple[str, ...] = ()

    def of_kind(self, kind: type[Kind]) -> list[Kind]:
        return [variable for variable in self.variables.values() if isinstance(variable, kind)]

    def unknowns(self, takes: Mapping[str, str]) -> list[str]:
        """What the equations must give, with the ports in `takes` turned as it says."""
        return [
            *(output.name for output in self.of_kind(Output)),
            *(
                quantity.name
                for port in self.ports.values()
                for letter, quantity in port.quantities.items()
                if letter != takes.get(port.name, port.takes)
            ),
            *(f"der({state.name})" for state in self.of_kind(State)),
        ]


def contents_of(component: type[Component]) -> Contents:
    variables: dict[str, Quantity | ListParameter] = {}
    ports: dict[str, Port] = {}
    for name in dict.fromkeys(name for name, _ in _declarations(component)):
        declared = getattr(component, name)
        if name in (*SECTIONS, "fixed_ports", "time", "cobond"):
            raise ModelError(f"{component.__name__}: the name {name} is reserved. Choose another.")
        if isinstance(declared, Port) and declared.name == name:
            ports[name] = declared
            variables.update({q.name: q for q in declared.quantities.values()})
        elif isinstance(declared, Quantity | ListParameter) and declared.name == name:
            variables[name] = declared
        else:
            raise ModelError(
                f"{component.__name__}: `{name} = {declared!r}` hides an inherited declaration. "
                f"To change its value, declare it again, as in {name} = Parameter(value, unit)."
            )
    ledger = {name: getattr(component, name) for name in _LEDGER_UNITS}
    fixed = _section(component, "fixed_ports", (str,), "Give a port's name in quotes.")
    for name in fixed:
        if name not in ports:
            raise ModelError(
                f"{component.__name__}: fixed_ports names no port {name}. "
                + nearest(name, list(ports))
            )
    equations = _section(
        component, "equations", (Equation,), "Write left == right, with a variable."
    )
    return Contents(
        component.__name__,
        variables,
        ports,
        (*(v.equation for v in variables.values() if isinstance(v, Computed)), *equations),
        _section(component, "events", (When, Every), "Write When(...) or Every(...)."),
        {name: as_term(value) for name, value in ledger.items() if value is not None},
        (
            *_section(
                component, "requires", (Condition,), "Compare parameters with <, <=, > or >=."
            ),
            *(limit for v in variables.values() if isinstance(v, Quantity) for limit in v.limits()),
        ),
        fixed,
    )


def nearest(name: str, choices: Sequence[str]) -> str:
    """The remedy for a name that does not exist."""
    close = difflib.get_close_matches(name, choices, n=1)
    if close:
        return f"Did you mean {close[0]}?"
    return f"Choose from {', '.join(choices)}." if choices else "There are none."


def _declarations(component: type) -> Iterator[tuple[str, Declaration]]:
    for base in reversed(component.__mro__):
        for name, value in vars(base).items():
            if isinstance(value, Declaration) and value.name == name:
                yield name, value


def _section(component: type, name: str, kinds: tuple[type, ...], remedy: str) -> tuple[Any, ...]:
    value = getattr(component, name)
    entries = (
        tuple(value) if isinstance(value, Sequence) and not isinstance(value, str) else (value,)
    )
    for number, entry in enumerate(entries, 1):
        if not isinstance(entry, kinds):
            raise ModelError(
                f"{component.__name__}: entry {number} of `{name}` is `{entry!r}`. {remedy}"
            )
    return entries


def _check_units(component: type[Component], contents: Contents) -> None:
    """Check names and units in every expression."""
    own: set[Node] = set()
    for _, declared in _declarations(component):
        own.update(declared.quantities.values() if isinstance(declared, Port) else [declared])
    units = UnitCheck(contents.variables)

    def check(node: Node, unit: str | None = None, *, update: bool = False) -> None:
        for part in node.walk():
            if isinstance(part, Declaration) and not (
                part in own and part.name in contents.variables
            ):
                raise ModelError(
                    f"`{part!r}` is not declared in this class. Give it a class attribute of its "
                    "own, or inherit it."
                )
            if part.operator == "after" and not update:
                raise ModelError(f"{part!r} only exists in an update. Move it to When or Every.")
        _check_kinds(node, contents)
        try:
            units.require(node, unit) if unit else units.dimension(node)
        except ModelError as error:
            raise ModelError(
                f"the units disagree: {error}. Correct the expression or a declared unit. "
                'A number with a unit is written constant(9.81, "m/s^2").'
            ) from None

    for variable in contents.of_kind(Quantity):
        if (formula := variable.formula) is not None:
            with _errors_at(f"{variable.place}: {contents.name}, in the value of {variable!r}"):
                check(formula, variable.unit.name if variable.unit else None)
                if not _is_constant(formula, contents):
                    raise ModelError(
                        f"`{formula!r}` can change. Use only parameters and constants, without "
                        "where. Calculate what depends on other variables as an Output."
                    )
    for equation in contents.equations:
        with _errors_at(f"{equation.place}: {contents.name}, in `{equation!r}`"):
            check(equation)
    for name, term in contents.ledger.items():
        with _errors_at(f"{contents.name}, in `{name} = {term!r}`"):
            check(term, _LEDGER_UNITS[name])
    for condition in contents.requires:
        with _errors_at(f"{contents.name}, in the requirement `{condition!r}`"):
            check(condition)
            if _has_table(condition, contents) or not _is_constant(condition, contents):
                raise ModelError("use only parameters and constants, without where or interpolate.")
    for event in contents.events:
        with _errors_at(f"{event.place}: {contents.name}, in `{event!r}`"):
            for update in event.updates:
                check(update, update=True)
            if isinstance(event, When):
                check(event.condition)
                continue
            for term in (event.period, event.offset):
                check(term, "s")
                if not _is_constant(term, contents):
                    raise ModelError(f"`{term!r}` can change. Use only parameters and constants.")
            if isinstance(event.period, Number) and event.period.value <= 0:
                raise ModelError("the period must be above zero. Give a longer one.")
    _check_misspelt_attributes(component, contents)


def _check_kinds(node: Node, contents: Contents) -> None:
    """A subclass may declare a name again, but not as what its inherited uses cannot take."""
    for part in node.walk():
        for operand in part.operands:
            if not isinstance(operand, Declaration):
                continue
            now = contents.variables[operand.name]
            fixed = part.operator in ("der", "after") or isinstance(now, ListParameter)
            if (fixed or isinstance(operand, ListParameter)) and type(now) is not type(operand):
                raise ModelError(
                    f"{now!r} is now a {type(now).__name__}, but is used as a "
                    f"{type(operand).__name__}. Replace this too."
                )


def _is_constant(term: Node, contents: Contents) -> bool:
    return not any(
        isinstance(node, Time)
        or node.operator == "where"
        or (
            isinstance(node, Quantity)
            and not isinstance(contents.variables[node.name], Parameter | Computed)
        )
        for node in term.walk()
    )


def _has_table(term: Node, contents: Contents) -> bool:
    used = [contents.variables[n.name] for n in term.walk() if isinstance(n, Declaration)]
    return any(
        _has_table(v.equation.operands[1], contents)
        if isinstance(v, Computed)
        else isinstance(v, ListParameter)
        for v in used
    )


def _check_misspelt_attributes(component: type[Component], contents: Contents) -> None:
    """Equations or events under a misspelt attribute would otherwise be silently ignored."""
    unset = [name for name in _LEDGER_UNITS if name not in contents.ledger]
    for name, value in vars(component).items():
        if isinstance(value, Operation) and not name.startswith("_"):
            for meant in difflib.get_close_matches(name, unset, n=1, cutoff=0.75):
                raise ModelError(
                    f"{contents.name}: `{name}` has no effect on the energy ledger. "
                    f"Rename it to `{meant}`, or to `_{name}` if it only names an expression."
                )
        if name != "requires" and difflib.get_close_matches(name, ["requires"], cutoff=0.7):
            first = value[0] if isinstance(value, tuple | list) and value else value
            if isinstance(first, Condition):
                raise ModelError(f"{contents.name}: `{name}` has no effect. Name it `requires`.")
        for entry in value if isinstance(value, tuple | list) else [value]:
            if isinstance(entry, When | Every) and entry not in contents.events:
                raise ModelError(
                    f"{entry.place}: {contents.name} holds `{entry!r}` in `{name}`, where it has "
                    "no effect. List it in `events`."
                )


def _check_balance(contents: Contents) -> None:
    unknowns = contents.unknowns({})
    index = {name: number for number, name in enumerate(unknowns)}
    uses = [
        [
            index[repr(node)]
            for node in equation.walk()
            if node.operator in ("variable", "der") and repr(node) in index
        ]
        for equation in contents.equations
    ]
    try:
        match(unknowns, [repr(equation) for equation in contents.equations], uses)
    except ModelError as error:
        raise ModelError(
            f"{caller()}: {contents.name}: {error}. Write one equation for each output, each port "
            "and each state's der(); inputs and the states themselves are known. Declare a base "
            "that is incomplete on purpose with partial=True."
        ) from None


@contextmanager
def _errors_at(place: str) -> Iterator[None]:
    try:
        yield
    except ModelError as error:
        raise ModelError(f"{place}: {error}") from None
