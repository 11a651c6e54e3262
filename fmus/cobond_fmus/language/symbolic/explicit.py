"""Collected equations, solved into a Model."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, TypeAlias

from cobond_fmus.errors import ModelError
from cobond_fmus.language.arrays.expansion import Lists
from cobond_fmus.language.component import Component, nearest
from cobond_fmus.language.model import Model, Port, Symbol
from cobond_fmus.language.structure import Unbalanced, choose_inputs, match
from cobond_fmus.language.symbolic.calculus import symbol
from cobond_fmus.language.symbolic.collection import Collector
from cobond_fmus.language.symbolic.joining import Residual, Unsolved, Whole
from cobond_fmus.language.symbolic.port_slopes import with_slopes
from cobond_fmus.language.symbolic.requirements import value_of
from cobond_fmus.language.symbolic.structure.loops import Loops
from cobond_fmus.language.symbolic.structure.reduction import NeedsRate, Reduction
from cobond_fmus.language.symbolic.structure.simplification import (
    with_hidden_constraints,
    without_aliases,
)
from cobond_fmus.language.symbolic.structure.solving import solve
from cobond_fmus.recipe import Column, Network
from cobond_fmus.starts import consistent_starts

Takes: TypeAlias = Mapping[str, str] | Iterable[tuple[str, str]]
Tables: TypeAlias = Lists | Iterable[tuple[str, Sequence[Any] | Column]]


def solve_component(component: type[Component], takes: Takes, tables: Tables, loops: bool) -> Model:
    takes, tables, collector = dict(takes), dict(tables), Collector(loops)
    try:
        unsolved = collector.collect(component, tables)
        return _solve_whole(unsolved, takes, Loops(unsolved) if collector.has_loops else None)
    except ModelError:
        if not collector.has_loops:
            raise
    # Written out, the equations can be solved, or else show which elements are at fault.
    return solve_component(component, takes, tables, loops=False)


def _solve_whole(unsolved: Unsolved, takes: Mapping[str, str], loops: Loops | None) -> Model:
    declared = unsolved.model
    turned = _turned_ports(declared, takes)
    try:
        quantities = {name: f"{name}.{x}" for name, x in turned.items()}
        model = _solved(loops.scalar if loops else unsolved, quantities, {}, ())
        model = loops.finished(model) if loops else model
    except ModelError as error:
        raise _unsolvable(declared, turned, error) from None
    try:
        return with_slopes(_started(model), model.ports)
    except ModelError as error:
        raise ModelError(f"{declared.name}: {error}") from None


def solve_network(name: str, parts: Sequence[tuple[str, Unsolved]], network: Network) -> Model:
    """Parts whose equations are solved together, whatever causality each would have alone."""
    description = f"Assembly of {', '.join(part for part, _ in parts)}."
    whole = Whole(Unsolved(Model(name, description, (), (), (), (), (), ()), ()))
    for part, unsolved in parts:
        whole.add(part, unsolved)
    inputs, wishes = whole.inputs(), {}
    for port, like, wish in network.ports:
        whole.add_port(port, whole.port(like), inputs)
        wishes[port] = f"{port}.{wish}"
    whole.join(network.joints)
    for wire in network.wires:
        whole.wire(wire)
    unsolved = whole.assembled({wire.target for wire in network.wires})
    try:
        model = _solved(unsolved, {}, wishes, network.held)
    except NeedsRate as error:
        raise ModelError(
            f"{error}. Give that input a constant, feed it from a Sine, a Ramp or another model "
            "that has no inputs, or put a compliance (a spring, a resistance) between the two."
        ) from None
    except Unbalanced as error:
        raise ModelError(
            f"{error}. Look for two sources that impose the same quantity, and remove one."
        ) from None
    except ModelError as error:
        raise ModelError(f"{error}.") from None
    # The scenario's parameters are not known here, and it solves for the starts again.
    with suppress(ModelError):
        model = _started(model)
    return with_slopes(model, [port for port in model.ports if port.name in wishes])


def with_takes(unsolved: Unsolved, takes: Takes) -> Unsolved:
    """With these ports turned round, and all others taking what they would in an FMU alone."""
    turned = {name: f"{name}.{x}" for name, x in _turned_ports(unsolved.model, dict(takes)).items()}
    ports = _directed_ports(unsolved, turned, {})
    return replace(unsolved, model=replace(unsolved.model, ports=ports))


def _unknowns(unsolved: Unsolved) -> dict[Symbol, float]:
    """With their guesses."""
    model = unsolved.model
    guesses = {output.symbol: output.guess for output in model.outputs}
    return guesses | dict.fromkeys((*unsolved.potentials, *model.derivatives), 0.0)


def _uses(residuals: Sequence[Residual], index: Mapping[Symbol, int]) -> list[list[int]]:
    return [sorted({index[s] for s in r.value.free_symbols if s in index}) for r in residuals]


def _directed_ports(
    unsolved: Unsolved, turned: Mapping[str, str], wishes: Mapping[str, str]
) -> tuple[Port, ...]:
    """Each with what it takes. Where that is open: its wish, or else its shared quantity."""
    ports = [replace(p, takes=turned.get(p.name, p.takes)) for p in unsolved.model.ports]
    free = [port for port in ports if not port.takes]
    if not free:
        return tuple(ports)
    quantities = [
        symbol(q) for port in ports for q in (port.shared, port.summed) if q != port.takes
    ]
    unknowns = [*_unknowns(unsolved), *quantities]
    index = {unknown: n for n, unknown in enumerate(unknowns)}
    choices = []
    for port in free:
        pair = [index[symbol(port.shared)], index[symbol(port.summed)]]
        choices.append(pair[::-1] if wishes.get(port.name) == port.summed else pair)
    residuals = with_hidden_constraints(unsolved.residuals, index)
    inputs = choose_inputs(_uses(residuals, index), choices)
    taken = {port.name: unknowns[n].name for port, n in zip(free, inputs, strict=True)}
    return tuple(replace(port, takes=taken.get(port.name, port.takes)) for port in ports)


def _solved(
    unsolved: Unsolved, turned: Mapping[str, str], wishes: Mapping[str, str], held: Collection[str]
) -> Model:
    model, ports = unsolved.model, _directed_ports(unsolved, turned, wishes)
    given = {port.summed if port.takes == port.shared else port.shared for port in ports}
    model = replace(
        model,
        ports=ports,
        inputs=tuple(v for v in model.inputs if v.name not in given),
        outputs=(*model.outputs, *(v.calculated() for v in model.inputs if v.name in given)),
    )
    residuals, guesses = unsolved.residuals, _unknowns(replace(unsolved, model=model))
    read = {s for residual in residuals for s in residual.value.free_symbols}
    rates = {x.symbol: d for x, d in zip(model.states, model.derivatives, strict=True) if d in read}
    _check_balance(residuals, guesses, rates)
    if not unsolved.has_parts:
        try:
            return replace(model, blocks=tuple(solve(residuals, guesses)))
        except ModelError:
            pass  # Its equations may tie states to each other.
    rest, guesses, aliases = without_aliases(residuals, guesses, set(model.derivatives))
    rest = with_hidden_constraints(rest, guesses)
    _check_balance(rest, guesses, rates)
    reduction = Reduction(model, rest, guesses, aliases, unsolved.given, held)
    return reduction.finished(solve(reduction.residuals, reduction.guesses))


def _check_balance(
    residuals: Sequence[Residual], unknowns: Iterable[Symbol], rates: Mapping[Symbol, Symbol]
) -> None:
    """An equation in a state can be differentiated, and so counts as one in its derivative."""
    index = {unknown: n for n, unknown in enumerate(unknowns)}
    names = [unknown.name for unknown in index]
    index |= {state: index[rate] for state, rate in rates.items()}
    match(names, [residual.text for residual in residuals], _uses(residuals, index))


def _started(model: Model) -> Model:
    """With start values that meet the constraints."""
    if not model.constraints:
        return model
    known = (*model.parameters, *model.inputs, *model.states, *model.discretes)
    starts = {"time": 0.0} | {variable.name: variable.start or 0.0 for variable in known}
    return model.with_starts(consistent_starts(model.constraints, starts, {}, value_of))


def _turned_ports(declared: Model, takes: Mapping[str, str]) -> dict[str, str]:
    ports = {port.name: port for port in declared.ports}
    for name, letter in takes.items():
        if name not in ports:
            raise ModelError(f"{declared.name} has no port {name}. {nearest(name, list(ports))}")
        port = ports[name]
        choices = [quantity.rpartition(".")[2] for quantity in (port.shared, port.summed)]
        if letter not in choices:
            raise ModelError(
                f"{declared.name}.{name} cannot take {letter!r}. "
                f"Choose {' or '.join(map(repr, choices))}."
            )
        if port.is_fixed and f"{name}.{letter}" != port.takes:
            raise ModelError(
                f"{declared.name}.{name} must take {port.takes.rpartition('.')[2]}, which its "
                f"{letter} does not always determine. Turn its bond's other port round instead."
            )
    return {name: x for name, x in takes.items() if f"{name}.{x}" != ports[name].takes}


def _unsolvable(declared: Model, turned: Mapping[str, str], fault: ModelError) -> ModelError:
    if not turned and isinstance(fault, NeedsRate):
        return ModelError(
            f"{declared.name}: {fault}. Make that rate the input, or, for a port, remove `takes`."
        )
    if not turned and not isinstance(fault, Unbalanced):
        return ModelError(f"{declared.name}: {fault}.")
    if not turned:
        return ModelError(
            f"{declared.name}: {fault}. Write one independent equation for each output, each "
            "port that is in no connection, each state, and each part's input that they read."
        )
    choice = " and ".join(f"{name} taking {letter}" for name, letter in turned.items())
    if isinstance(fault, NeedsRate):
        remedy = (
            "Put a compliance (a spring, a resistance) before the port, or remove `takes` and "
            "bond it: cobond will merge what is rigidly joined."
        )
    elif len(declared.ports) > 1:
        remedy = "Ports that are tied to each other must be turned round together."
    else:
        remedy = "Turn the other port of its bond round instead."
    return ModelError(f"{declared.name} cannot be solved with {choice}: {fault}. {remedy}")
