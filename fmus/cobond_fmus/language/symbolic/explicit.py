"""A component class, solved into a Model."""

from __future__ import annotations

import inspect
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

from cobond_fmus.errors import ModelError
from cobond_fmus.language import model
from cobond_fmus.language.component import Component, Contents, contents_of, nearest
from cobond_fmus.language.declarations import (
    Discrete,
    Every,
    Input,
    ListParameter,
    Parameter,
    Quantity,
    State,
    When,
)
from cobond_fmus.language.ports import PortQuantity, Thermal
from cobond_fmus.language.symbolic.calculus import ZERO, symbol
from cobond_fmus.language.symbolic.requirements import requirement
from cobond_fmus.language.symbolic.solving import solve
from cobond_fmus.language.symbolic.translation import Translation
from cobond_fmus.language.units import parse_unit
from cobond_fmus.recipe import Column, Values

Takes: TypeAlias = Mapping[str, str] | Iterable[tuple[str, str]]
Tables: TypeAlias = (
    Mapping[str, Sequence[Any] | Column] | Iterable[tuple[str, Sequence[Any] | Column]]
)

_METERS = {
    "stored": ("J", "Energy stored"),
    "dissipated": ("J", "Energy that has left through no port"),
    "supplied": ("J", "Energy that has entered through no port"),
    "inflow": ("J", "Net energy that has entered through the port"),
    "moved": ("J", "Energy that has passed the port in either direction"),
    "entropy": ("J/K", "Net entropy that has entered through the port"),
}


def solve_component(component: type[Component], takes: Takes, tables: Tables) -> model.Model:
    contents = contents_of(component)
    turned = _turned_ports(contents, dict(takes))
    translation = Translation(contents, _lists(contents, dict(tables)))
    unknowns = contents.unknowns(turned)
    quantities = {quantity.name: quantity for quantity in contents.of_kind(Quantity)}
    texts = [repr(equation) for equation in contents.equations]
    residuals = [translation.expression(equation) for equation in contents.equations]
    guesses = {symbol(n): quantities[n].value if n in quantities else 0.0 for n in unknowns}
    try:
        blocks = solve(residuals, texts, guesses)
    except ModelError as error:
        raise _unsolvable(contents, turned, error) from None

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
    starts = translation.starts()
    inputs = (
        quantity
        for name, quantity in quantities.items()
        if isinstance(quantity, Input | PortQuantity) and name not in unknowns
    )
    return model.Model(
        name=contents.name,
        description=inspect.cleandoc(component.__doc__ or ""),
        parameters=tuple(map(given_variable, contents.of_kind(Parameter))),
        inputs=tuple(map(given_variable, inputs)),
        states=tuple(map(given_variable, contents.of_kind(State))),
        derivatives=tuple(symbol(f"der({state.name})") for state in contents.of_kind(State)),
        outputs=tuple(
            calculated_variable(quantities[name]) for name in unknowns if name in quantities
        ),
        blocks=tuple(blocks),
        ports=tuple(
            model.Port(name, port.domain, port.shared.name, port.summed.name, port.description)
            for name, port in contents.ports.items()
        ),
        discretes=tuple(map(given_variable, contents.of_kind(Discrete))),
        switches=tuple(translation.switches.values()),
        events=events,
        clocks=clocks,
        tables=tuple(translation.tables),
        meters=meters,
        equations=(*texts, *map(repr, contents.events)),
        requirements=tuple(requirement(condition, contents) for condition in contents.requires),
        starts=starts,
    )


def meter(kind: str, owner: str, value: model.Expr) -> model.Meter:
    name = f"cobond.{kind}.{owner}" if owner else f"cobond.{kind}"
    unit, description = _METERS[kind]
    variable = model.Variable(name, symbol(name), parse_unit(unit), description)
    return model.Meter(variable, kind, owner, value)


def _meters(contents: Contents, translation: Translation) -> Iterator[model.Meter]:
    ledger = {name: translation.expression(term) for name, term in contents.ledger.items()}
    if "energy" in ledger:
        yield meter("stored", "", ledger["energy"])
        if contents.events or translation.switches:
            ledger.setdefault("dissipation", ZERO)  # For the energy that events remove.
    if "dissipation" in ledger:
        yield meter("dissipated", "", ledger["dissipation"])
    if "supplied" in ledger:
        yield meter("supplied", "", ledger["supplied"])
    for name, port in contents.ports.items():
        yield meter("inflow", name, translation.expression(port.power))
        yield meter("moved", name, translation.expression(abs(port.power)))
        if isinstance(port, Thermal):
            yield meter("entropy", name, translation.expression(port.Phi / port.T))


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
    )


def calculated_variable(quantity: Quantity) -> model.Variable:
    name = quantity.name
    return model.Variable(
        name,
        symbol(name),
        quantity.unit,
        quantity.description,
        difference=quantity.difference,
        guess=quantity.value,
    )


def _turned_ports(contents: Contents, takes: Mapping[str, str]) -> dict[str, str]:
    for name, letter in takes.items():
        if name not in contents.ports:
            raise ModelError(
                f"{contents.name} has no port {name}. {nearest(name, list(contents.ports))}"
            )
        choices = contents.ports[name].quantities
        if letter not in choices:
            raise ModelError(
                f"{contents.name}.{name} cannot take {letter!r}. "
                f"Choose {' or '.join(map(repr, choices))}."
            )
        if name in contents.fixed_ports and letter != contents.ports[name].takes:
            raise ModelError(
                f"{contents.name}.{name} must take {contents.ports[name].takes}, which its "
                f"{letter} does not always determine. Turn its bond's other port round instead."
            )
    return {name: letter for name, letter in takes.items() if letter != contents.ports[name].takes}


def _lists(contents: Contents, given: Mapping[str, Sequence[Any] | Column]) -> dict[str, Values]:
    lists = {declared.name: declared for declared in contents.of_kind(ListParameter)}
    defaults = {name: declared.values for name, declared in lists.items()}
    for name, values in given.items():
        if name in contents.variables and name not in defaults:
            raise ModelError(f"{contents.name}.{name} cannot be a list. Give one value.")
        if name not in defaults:
            raise ModelError(
                f"{contents.name} has no list parameter {name}. {nearest(name, list(defaults))}"
            )
        if not isinstance(values, Column) and not _is_finite(values):
            raise ModelError(f"{contents.name}.{name} holds NaN or infinity. Give finite numbers.")
        defaults[name] = lists[name].read(values)
    return defaults


def _is_finite(values: Any) -> bool:
    return all(map(_is_finite, values)) if isinstance(values, Iterable) else math.isfinite(values)


def _unsolvable(contents: Contents, turned: Mapping[str, str], fault: ModelError) -> ModelError:
    if not turned:
        return ModelError(
            f"{contents.name}: {fault}. Write one independent equation for each output, each "
            "port and each state's der()."
        )
    choice = " and ".join(f"{name} taking {letter}" for name, letter in turned.items())
    remedies = []
    if len(contents.ports) > 1:
        remedies.append("Ports that are tied to each other must be turned round together.")
    if contents.of_kind(State):
        remedies.append(
            "A port cannot take what a state already fixes, as with two rigidly joined masses: "
            "put a compliance (a spring, a resistance) between the two, or merge them into one."
        )
    remedy = " ".join(remedies) or "Turn the other port of its bond round instead."
    return ModelError(f"{contents.name} cannot be solved with {choice}: {fault}. {remedy}")
