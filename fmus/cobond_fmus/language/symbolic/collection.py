"""The equations of a class, of its parts and of their connections, collected but not solved."""

from __future__ import annotations

import inspect
from collections.abc import Iterator, Mapping
from dataclasses import replace

from cobond_fmus.errors import ModelError
from cobond_fmus.language import model
from cobond_fmus.language.arrays.expansion import Expansion, Lists
from cobond_fmus.language.arrays.slices import slice_of, width
from cobond_fmus.language.component import Component, Contents, contents_of
from cobond_fmus.language.declarations import (
    Computed,
    Discrete,
    Every,
    Input,
    Output,
    Parameter,
    Quantity,
    State,
    When,
)
from cobond_fmus.language.dimensions import UnitCheck
from cobond_fmus.language.parts import Part
from cobond_fmus.language.ports import PortQuantity, Thermal
from cobond_fmus.language.symbolic.calculus import ZERO, symbol
from cobond_fmus.language.symbolic.joining import Residual, Unsolved, Whole
from cobond_fmus.language.symbolic.requirements import limits, requirement
from cobond_fmus.language.symbolic.slicing import Values
from cobond_fmus.language.symbolic.translation import Translation
from cobond_fmus.language.terms import Node, Term
from cobond_fmus.recipe import Joint


class Collector:
    """Translates each class once, however many parts are made from it."""

    def __init__(self, loops: bool = False) -> None:
        self._loops = loops
        self.has_loops = False
        """Whether any array has stayed whole so far."""
        self._done: dict[tuple[type, str], Unsolved] = {}

    def collect(self, component: type[Component], tables: Lists) -> Unsolved:
        key = (component, repr(sorted(tables.items())))
        if key not in self._done:
            self._done[key] = self._collect(component, tables)
        return self._done[key]

    def _collect(self, component: type[Component], tables: Lists) -> Unsolved:
        written = contents_of(component)
        expansion = Expansion(written, tables, self._loops)
        try:
            contents = expansion.scalar_contents()
        finally:
            self.has_loops |= expansion.has_loops
        translation = Translation(contents, expansion.lists)
        computed = _computed(contents, translation)
        passed = {k: _passed(k, part, translation, computed) for k, part in contents.parts.items()}
        own = _own(component, contents, translation, computed)
        texts = map(repr, (*written.equations, *written.feeds(), *written.events))
        own = replace(own, model=replace(own.model, equations=tuple(texts)))
        if not contents.parts and not contents.connections:
            return own
        whole = Whole(own)
        for name, part in contents.parts.items():
            inner = expansion.lists_of(name)
            _add_part(whole, name, part, self.collect(part._component, inner), passed[name])
        try:
            whole.join(list(_joints(contents)))
        except ModelError as error:
            raise ModelError(f"{contents.name}: {error}") from None
        read = {s.name for residual in own.residuals for s in residual.value.free_symbols}
        arrays = {slice_of(name).array for name in read}
        read |= {x for x in whole.inputs() if width(x) > 1 and slice_of(x).array in arrays}
        return whole.enclosed(read)


def _computed(contents: Contents, translation: Translation) -> Values:
    """Each computed parameter, in terms of those that can be set."""
    values = {
        symbol(p.name): translation.expression(p.equation.operands[1]) / translation.scale(p.name)
        for p in contents.of_kind(Computed)
    }
    for _ in range(len(values).bit_length()):  # Each round halves the longest chain.
        known = Values(values)
        values = {name: known.put_into(value) for name, value in values.items()}
    return Values(values)


def _own(
    component: type[Component],
    contents: Contents,
    translation: Translation,
    computed: Values,
) -> Unsolved:
    # Written out, a computed parameter is seen to be constant where an equation is differentiated.
    definitions = {id(parameter.equation) for parameter in contents.of_kind(Computed)}
    residuals = tuple(
        Residual(value if id(e) in definitions else computed.put_into(value), repr(e))
        for e in contents.equations
        for value in [translation.expression(e)]
    )
    events = tuple(
        model.Event(translation.trigger(event.condition), translation.updates(event))
        for event in contents.events
        if isinstance(event, When)
    )
    clocks = tuple(
        model.Clock(
            translation.expression(event.period),
            translation.expression(event.offset),
            translation.updates(event),
        )
        for event in contents.events
        if isinstance(event, Every)
    )
    meters = tuple(_meters(contents, translation))
    starts = tuple(replace(s, value=computed.put_into(s.value)) for s in translation.starts())
    inputs = (q for q in contents.of_kind(Quantity) if isinstance(q, Input | PortQuantity))
    read: list[Node] = [*contents.equations, *(u for e in contents.events for u in e.updates)]
    read += [event.condition for event in contents.events if isinstance(event, When)]
    same_units = (
        tuple(term for term in names if max(map(width, term.split("*"))) == 1)
        for names in UnitCheck(contents.variables).same_units(read)
    )
    declared = model.Model(
        name=contents.name,
        description=inspect.cleandoc(component.__doc__ or ""),
        parameters=tuple(map(given_variable, contents.of_kind(Parameter))),
        inputs=tuple(map(given_variable, inputs)),
        states=tuple(map(given_variable, contents.of_kind(State))),
        derivatives=tuple(symbol(f"der({state.name})") for state in contents.of_kind(State)),
        outputs=tuple(given_variable(output).calculated() for output in contents.of_kind(Output)),
        blocks=(),
        ports=tuple(
            model.Port(
                *(name, port.domain, port.shared.name, port.summed.name, port.description),
                takes=f"{name}.{port.takes}" if port.takes else "",
                is_fixed=name in contents.fixed_ports,
            )
            for name, port in contents.ports.items()
        ),
        discretes=tuple(map(given_variable, contents.of_kind(Discrete))),
        switches=tuple(translation.switches.values()),
        events=events,
        clocks=clocks,
        tables=tuple(translation.tables),
        meters=meters,
        requirements=tuple(requirement(condition, contents) for condition in contents.requires),
        delays=tuple(translation.delays.values()),
        starts=starts,
        same_units=tuple(names for names in same_units if len(names) > 1),
        constants=tuple(translation.constants.values()),
    )
    return Unsolved(declared, residuals)


def _passed(
    name: str, part: Part, translation: Translation, computed: Values
) -> dict[str, model.Expr]:
    """The part's parameters that are given as expressions, each in its own unit."""
    return {
        key: computed.put_into(translation.expression(value)) / translation.scale(f"{name}.{key}")
        for key, value in part._values.items()
        if isinstance(value, Term)
    }


def _add_part(
    whole: Whole, name: str, part: Part, inner: Unsolved, passed: Mapping[str, model.Expr]
) -> None:
    numbers = {k: v for k, v in part._values.items() if isinstance(v, int | float)}
    declared = inner.model.with_starts(numbers)
    bounds = (limit for p in declared.parameters if p.name in passed for limit in limits(p))
    starts = tuple(start for start in declared.starts if start.target.name not in numbers)
    declared = replace(declared, requirements=(*declared.requirements, *bounds), starts=starts)
    given = {state.name for state in declared.states} & numbers.keys()
    whole.add(name, replace(inner, model=declared, given=inner.given | given), passed)


def _joints(contents: Contents) -> Iterator[Joint]:
    for connection in contents.connections:
        names = tuple(port.name for port in connection.ports)
        if connection.nodes:
            yield from (Joint((n,), pair) for n, pair in zip(names, connection.nodes, strict=True))
        else:
            yield Joint(names)


def _meters(contents: Contents, translation: Translation) -> Iterator[model.Meter]:
    ledger = {name: translation.expression(term) for name, term in contents.ledger.items()}
    if "energy" in ledger:
        yield model.meter("stored", "", ledger["energy"])
        if contents.events or translation.switches:
            ledger.setdefault("dissipation", ZERO)  # For the energy that events remove.
    if "dissipation" in ledger:
        yield model.meter("dissipated", "", ledger["dissipation"])
    if "supplied" in ledger:
        yield model.meter("supplied", "", ledger["supplied"])
    for name, port in contents.ports.items():
        yield model.meter("inflow", name, translation.expression(port.power))
        yield model.meter("moved", name, translation.expression(abs(port.power)))
        if isinstance(port, Thermal):
            yield model.meter("entropy", name, translation.expression(port.Phi / port.T))


def given_variable(quantity: Quantity) -> model.Variable:
    return model.Variable(
        quantity.name,
        symbol(quantity.name),
        quantity.unit,
        quantity.description,
        quantity.value,
        quantity.minimum,
        quantity.maximum,
        quantity.above,
        quantity.difference,
        starts=quantity.values,
    )
