"""The base class of components, and the checks made when one is defined."""

from __future__ import annotations

import difflib
import math
import numbers
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Self, TypeVar, cast

from cobond_fmus.errors import ModelError
from cobond_fmus.language.arrays.expansion import Expansion
from cobond_fmus.language.declarations import (
    Computed,
    Declaration,
    Every,
    Input,
    ListParameter,
    Output,
    Parameter,
    Quantity,
    State,
    When,
)
from cobond_fmus.language.dimensions import UnitCheck
from cobond_fmus.language.parts import Connection, Part, name_new_parts, outermost, parts_in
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
    array_of,
    as_term,
    caller,
)
from cobond_fmus.recipe import Column

Kind = TypeVar("Kind")

_LEDGER_UNITS = {"energy": "J", "dissipation": "W", "supplied": "W"}
SECTIONS = ("equations", "events", "requires", *_LEDGER_UNITS)
_RESERVED = (*SECTIONS, "fixed_ports", "time", "cobond")


class _Body(dict[str, Any]):
    """A class body that names declarations at once, so that any later error can quote them."""

    def __setitem__(self, name: str, value: Any) -> None:
        if isinstance(self.get(name), Declaration | Part):
            raise ModelError(
                f"{caller()}: {name} is already declared. Rename one of the two, or, for an "
                f"equation, write `{name} == ...` among the equations."
            )
        if name in SECTIONS and name in self:
            raise ModelError(f"{caller()}: `{name}` is set twice. Merge the two.")
        if isinstance(value, Declaration):
            value.__set_name__(None, name)
        name_new_parts(value, name)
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
    connections: Sequence[Connection] = ()
    """Each `bond` or `circuit` between the ports of its parts, and its own."""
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

    def __new__(cls, **values: Any) -> Self:
        """A part for another component, with values for its parameters, starts and inputs."""
        return cast(Self, Part(cls, {k: _part_value(cls, k, v) for k, v in values.items()}))

    def __init_subclass__(cls, partial: bool = False) -> None:
        for name, value in vars(cls).items():
            name_new_parts(value, name)
        contents = contents_of(cls)
        _check_units(cls, contents)
        # With connections, the balance is checked when the equations of all parts are at hand.
        if not (partial or contents.parts or contents.connections):
            _check_shapes_and_balance(contents)


def _part_value(component: type[Component], name: str, value: Any) -> Any:
    declared, place = getattr(component, name, None), f"{caller()}: {component.__name__}"
    if isinstance(declared, Output) or not isinstance(declared, Quantity | ListParameter):
        known = [k for k, v in _declarations(component) if not isinstance(v, Output | Port)]
        raise ModelError(f"{place} has no parameter, state or input {name}. {nearest(name, known)}")
    if isinstance(declared, ListParameter):
        if isinstance(value, ListParameter):
            return value
        if isinstance(value, str) or not isinstance(value, Iterable | Column):
            raise ModelError(f"{place}: {name} takes a list of numbers, or a ListParameter.")
        return ListParameter(value, declared.unit.name if declared.unit else None).values
    if isinstance(value, Term) and isinstance(declared, Parameter | Input):
        return value
    if declared.takes_list(name) and isinstance(value, list | tuple):
        return declared.read(value)
    if not isinstance(value, numbers.Real) or isinstance(value, bool) or not math.isfinite(value):
        unit = f" in {declared.unit.name}" if declared.unit and declared.unit.name != "1" else ""
        raise ModelError(f"{place}: {name} cannot be `{value!r}`. Give a finite number{unit}.")
    if limit := declared.broken_limit(float(value)):
        raise ModelError(f"{place}: {name}={value} breaks the limit {limit}. Change the value.")
    return float(value)


class _Variables(dict[str, Quantity | ListParameter]):
    """A class's own variables. Those of its parts can be looked up too, but are not listed."""

    def __init__(self, parts: Mapping[str, Part]) -> None:
        self._parts = parts
        self._of_parts: dict[type, _Variables] = {}

    def find(self, name: str) -> Quantity | ListParameter | None:
        head, _, rest = name.partition(".")
        if head not in self._parts:
            # An element has the declaration of its array.
            return self.get(name, self.get(name.partition("[")[0]))
        component = self._parts[head]._component
        if component not in self._of_parts:
            self._of_parts[component] = contents_of(component).variables
        return self._of_parts[component].find(rest)

    def __missing__(self, name: str) -> Quantity | ListParameter:
        if (found := self.find(name)) is None:
            raise KeyError(name)
        return found


@dataclass(frozen=True)
class Contents:
    """All that a class declares or inherits, in the order of declaration."""

    name: str
    variables: _Variables
    """Those of the ports too, as `port.quantity`."""
    ports: Mapping[str, Port]
    equations: tuple[Equation, ...]
    events: tuple[When | Every, ...]
    ledger: Mapping[str, Term]
    """Those of `energy`, `dissipation` and `supplied` that are set."""
    requires: tuple[Condition, ...] = ()
    fixed_ports: tuple[str, ...] = ()
    parts: Mapping[str, Part] = field(default_factory=dict)
    connections: tuple[Connection, ...] = ()

    def of_kind(self, kind: type[Kind]) -> list[Kind]:
        return [variable for variable in self.variables.values() if isinstance(variable, kind)]

    def feeds(self) -> list[Equation]:
        """An equation for each input of a part that was given an expression."""
        return [feed for part in self.parts.values() for feed in part._feeds()]

    def of_part(self, name: str) -> Contents:
        return contents_of(self.parts[name]._component)

    def no_list(self, name: str) -> ModelError:
        choices = [declared.name for declared in self.of_kind(ListParameter)]
        return ModelError(f"{self.name} has no list parameter {name}. {nearest(name, choices)}")


def _parts(component: type[Component]) -> dict[str, Part]:
    names = dict.fromkeys(name for base in reversed(component.__mro__) for name in vars(base))
    parts = {}
    for name in (name for name in names if not name.startswith("__")):
        value = getattr(component, name)
        found = parts_in(value, name)
        parts.update({key: part for key, part in found.items() if part._name == key})
        if found and name in _RESERVED:
            raise ModelError(f"{component.__name__}: `{name}` cannot hold a part. Rename it.")
        if any(isinstance(v, Component) for v in (value if type(value) is list else [value])):
            raise ModelError(
                f"{component.__name__}: {name} is step code, which has no equations, so it cannot "
                "be a part. Connect it in a scenario."
            )
    return parts


def contents_of(component: type[Component]) -> Contents:
    parts = _parts(component)
    variables = _Variables(parts)
    ports: dict[str, Port] = {}
    for name in dict.fromkeys(name for name, _ in _declarations(component)):
        declared = getattr(component, name)
        if name in _RESERVED:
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
        if ports[name].takes is None:
            raise ModelError(f"{component.__name__}: {name} is fixed, so say what it `takes`.")
    # A class may have a variable of this name, and then has no connections.
    is_variable = isinstance(component.connections, Declaration)
    remedy = "Write bond(...) or circuit(...)."
    connections = () if is_variable else _section(component, "connections", (Connection,), remedy)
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
        parts,
        connections,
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
    inherited = (parts_in(v, k) for base in component.__mro__ for k, v in vars(base).items())
    own_parts = {part for parts in inherited for part in parts.values()}

    def is_declared(declared: Declaration) -> bool:
        is_own = outermost(declared.part) in own_parts if declared.part else declared in own
        return is_own and contents.variables.find(declared.name) is not None

    def check(node: Node, unit: str | None = None, *, update: bool = False) -> None:
        for part in node.walk():
            if isinstance(part, Declaration) and not is_declared(part):
                raise ModelError(
                    f"`{part!r}` is not declared in this class. Give it a class attribute of its "
                    "own, or inherit it."
                )
            if part.operator == "delay" and not _is_constant(part.operands[1], contents):
                raise ModelError(f"the delay `{part.operands[1]!r}` can change. Use a parameter.")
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
    for part in contents.parts.values():
        for key, value in part._values.items():
            if isinstance(value, Term | ListParameter):
                with _errors_at(f"{part._place}: {contents.name}, in `{part!r}.{key} = {value!r}`"):
                    check(Node("==", getattr(part, key), value))
                    _check_passed(getattr(part._component, key), value, contents)
    for connection in contents.connections:
        for port in connection.ports:
            is_inner = port.part is not None and port.part._within is None
            if not (is_declared(port.shared) and (is_inner or port.part is None)):
                raise ModelError(
                    f"{connection.place}: {contents.name} cannot connect {port!r}. Connect its own "
                    "ports, and those of parts that are its own attributes."
                )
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


def _check_passed(declared: Declaration, value: Node, contents: Contents) -> None:
    if isinstance(declared, Input):
        return
    if any(isinstance(node, Declaration) and node.part for node in value.walk()):
        raise ModelError("it reads a part. Give both parts a parameter of this class instead.")
    if isinstance(declared, ListParameter) and isinstance(value, ListParameter):
        if declared.unit and value.unit and declared.unit.factor != value.unit.factor:
            raise ModelError(f"the part's list is in {declared.unit.name}. Use that unit here.")
    elif not _is_constant(value, contents):
        raise ModelError("a parameter cannot change. Use only parameters and constants.")


def _check_kinds(node: Node, contents: Contents) -> None:
    """A subclass may declare a name again, but not as what its inherited uses cannot take."""
    for part in node.walk():
        for operand in map(array_of, part.operands):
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
        or node.operator in ("where", "delay")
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
            if isinstance(entry, Connection) and entry not in contents.connections:
                raise ModelError(
                    f"{entry.place}: {contents.name} holds `{entry!r}` in `{name}`, where it has "
                    "no effect. List it in `connections`."
                )


def _check_shapes_and_balance(contents: Contents) -> None:
    """A long array is not written out just for this, so its balance is left to the build."""
    expansion = Expansion(contents, {}, loops=True)
    try:
        expanded = expansion.scalar_contents()
    except ModelError:
        expansion = Expansion(contents, {})
        expanded = expansion.scalar_contents()
    if not expansion.has_loops:
        _check_balance(expanded)


def _check_balance(contents: Contents) -> None:
    ports, states = contents.ports.values(), contents.of_kind(State)
    unknowns = [
        *(output.name for output in contents.of_kind(Output)),
        *(
            q.name
            for port in ports
            for letter, q in port.quantities.items()
            if letter != port.takes
        ),
        *(f"der({state.name})" for state in states),
    ]
    index = {name: number for number, name in enumerate(unknowns)}
    read = [
        [repr(node) for node in equation.walk() if node.operator in ("variable", "der")]
        for equation in contents.equations
    ]
    # An equation in a state can be differentiated, and so counts as one in its derivative.
    everywhere = {name for names in read for name in names}
    index |= {x.name: index[rate] for x in states if (rate := f"der({x.name})") in everywhere}
    texts = [repr(equation) for equation in contents.equations]
    for port in (port for port in ports if port.takes is None):
        read.append([port.shared.name, port.summed.name])
        texts.append(f"the bond of {port.name}")
    try:
        match(unknowns, texts, [[index[name] for name in names if name in index] for names in read])
    except ModelError as error:
        raise ModelError(
            f"{caller()}: {contents.name}: {error}. Write one equation for each output, each port "
            "and each state; inputs are known. Declare a base "
            "that is incomplete on purpose with partial=True."
        ) from None


@contextmanager
def _errors_at(place: str) -> Iterator[None]:
    try:
        yield
    except ModelError as error:
        raise ModelError(f"{place}: {error}") from None
