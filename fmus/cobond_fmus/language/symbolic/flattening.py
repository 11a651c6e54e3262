"""Several models and the wires between them, as one model."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import sympy

from cobond_fmus.errors import ModelError
from cobond_fmus.language.component import nearest
from cobond_fmus.language.model import (
    Assignment,
    Clock,
    Event,
    Expr,
    Implicit,
    Model,
    Switch,
    Symbol,
    Variable,
    lookup,
)
from cobond_fmus.language.structure import sort_blocks
from cobond_fmus.language.symbolic.calculus import number, reads, substitute, symbol, targets
from cobond_fmus.language.symbolic.explicit import meter
from cobond_fmus.language.symbolic.solving import solve_block, temporaries
from cobond_fmus.recipe import Wire


def flatten(name: str, parts: Sequence[tuple[str, Model]], wires: Sequence[Wire]) -> Model:
    """Each part keeps the causality of its own FMU; loops across parts are solved as blocks."""
    renamed: list[Model] = []
    table_count = 0
    for position, (part, model) in enumerate(parts):
        if model.code:
            raise ModelError(
                f"{name}: {part or model.name} is step code, with no equations to merge. "
                "Leave it out of the group."
            )
        renamed.append(_Renaming(part, position, table_count, model).result())
        table_count += len(model.tables)

    def joined(field: str) -> tuple[Any, ...]:
        return tuple(entry for model in renamed for entry in getattr(model, field))

    variables: dict[str, Variable] = {}
    for field in ("parameters", "inputs", "states", "discretes", "outputs"):
        for variable in joined(field):
            if variables.setdefault(variable.name, variable) is not variable:
                raise ModelError(f"{name}: two parts both have {variable.name}. Rename one part.")
    inputs = {variable.name: variable for variable in joined("inputs")}
    wiring = _wiring(name, wires, inputs, variables)
    rests = {wire.target: wire.rest for wire in wires if wire.rest}
    inputs |= {rest: _outside_input(rest, inputs[target]) for target, rest in rests.items()}
    wired = [inputs.pop(wire.target) for wire in wires]
    calculated = (
        replace(v, start=None, minimum=None, maximum=None, above=None, guess=v.start or 0.0)
        for v in wired
    )
    outputs = (*joined("outputs"), *calculated)
    guesses = {output.symbol: output.guess for output in outputs}
    try:
        blocks = _sorted([*joined("blocks"), *wiring], guesses)
    except ModelError as error:
        raise ModelError(
            f"{name}: in an algebraic loop, {error}. Put a compliance (a spring, a resistance) "
            "or a state into the loop, or merge the parts that it joins rigidly."
        ) from None
    return Model(
        name=name,
        description="Assembly of " + ", ".join(part or model.name for part, model in parts) + ".",
        parameters=joined("parameters"),
        inputs=tuple(inputs.values()),
        states=joined("states"),
        derivatives=joined("derivatives"),
        outputs=outputs,
        blocks=blocks,
        ports=tuple(replace(p, summed=rests.get(p.summed, p.summed)) for p in joined("ports")),
        discretes=joined("discretes"),
        switches=joined("switches"),
        events=joined("events"),
        clocks=joined("clocks"),
        tables=joined("tables"),
        meters=joined("meters"),
        equations=(*joined("equations"), *map(_wire_text, wires)),
        requirements=joined("requirements"),
    )


def _outside_input(name: str, total: Variable) -> Variable:
    return Variable(name, symbol(name), total.unit, f"The part of {total.name} from outside", 0.0)


def _wiring(
    name: str,
    wires: Sequence[Wire],
    inputs: Mapping[str, Variable],
    variables: Mapping[str, Variable],
) -> list[Assignment]:
    found: dict[str, Assignment] = {}
    for wire in wires:
        if wire.target not in inputs:
            raise ModelError(
                f"{name}: {wire.target} is no input, so it cannot be wired. "
                + nearest(wire.target, list(inputs))
            )
        if wire.target in found:
            raise ModelError(f"{name}: {wire.target} is wired twice. Remove one connection.")
        terms = [number(wire.offset), *([symbol(wire.rest)] if wire.rest else [])]
        for source, gain in wire.terms:
            if source not in variables:
                raise ModelError(f"{name} has no {source}. {nearest(source, list(variables))}")
            terms.append(number(gain) * variables[source].symbol)
        found[wire.target] = Assignment(inputs[wire.target].symbol, sympy.Add(*terms))
    return list(found.values())


def _wire_text(wire: Wire) -> str:
    terms = [source if gain == 1 else f"{gain:g} * {source}" for source, gain in wire.terms]
    if wire.rest:
        terms.append(wire.rest)
    if wire.offset or not terms:
        terms.append(f"{wire.offset:g}")
    return f"{wire.target} == {' + '.join(terms)}"


def _sorted(
    blocks: Sequence[Assignment | Implicit], guesses: Mapping[Symbol, float]
) -> tuple[Assignment | Implicit, ...]:
    block_of = {target: index for index, block in enumerate(blocks) for target in targets(block)}
    needs = [
        sorted({block_of[read] for read in reads(block) if read in block_of}) for block in blocks
    ]
    fresh = temporaries()
    result: list[Assignment | Implicit] = []
    for group in sort_blocks(needs):
        if len(group) == 1 and group[0] not in needs[group[0]]:
            result.append(blocks[group[0]])
            continue
        residuals: list[Expr] = []
        unknowns: dict[Symbol, float] = {}
        for block in (blocks[index] for index in group):
            if isinstance(block, Assignment):
                residuals.append(block.target - block.value)
                unknowns[block.target] = guesses.get(block.target, 0.0)
            else:
                residuals += block.residuals
                unknowns.update(zip(block.unknowns, block.guesses, strict=True))
        result += solve_block(residuals, unknowns, fresh)
    return tuple(result)


class _Renaming:
    """Moves one part's names and symbols to where no other part's can be."""

    def __init__(self, part: str, position: int, first_table: int, model: Model) -> None:
        self._part = part
        self._first_table = first_table
        self._model = model
        given = (*model.parameters, *model.inputs, *model.states, *model.discretes, *model.outputs)
        hidden = [target for block in model.blocks for target in targets(block)]
        hidden += [switch.symbol for switch in model.switches]
        self._symbols = {old: symbol(f"#{position}.{old.name}") for old in hidden}
        self._symbols |= {variable.symbol: symbol(self._name(variable.name)) for variable in given}
        for state, derivative in zip(model.states, model.derivatives, strict=True):
            self._symbols[derivative] = symbol(f"der({self._name(state.name)})")

    def result(self) -> Model:
        model = self._model
        return replace(
            model,
            parameters=self._variables(model.parameters),
            inputs=self._variables(model.inputs),
            states=self._variables(model.states),
            discretes=self._variables(model.discretes),
            outputs=self._variables(model.outputs),
            derivatives=tuple(map(self._expression, model.derivatives)),
            blocks=tuple(map(self._block, model.blocks)),
            ports=tuple(
                replace(
                    port,
                    name=self._name(port.name),
                    shared=self._name(port.shared),
                    summed=self._name(port.summed),
                )
                for port in model.ports
            ),
            switches=tuple(map(self._switch, model.switches)),
            events=tuple(
                Event(self._symbols[event.switch], tuple(map(self._assignment, event.updates)))
                for event in model.events
            ),
            clocks=tuple(
                Clock(
                    self._expression(clock.period),
                    self._expression(clock.offset),
                    tuple(map(self._assignment, clock.updates)),
                )
                for clock in model.clocks
            ),
            tables=tuple(replace(table, name=self._name(table.name)) for table in model.tables),
            meters=tuple(
                meter(old.kind, self._name(old.owner), self._expression(old.value))
                for old in model.meters
            ),
            equations=tuple(map(self._text, model.equations)),
            requirements=tuple(
                replace(old, variables=tuple(map(self._name, old.variables)))
                for old in model.requirements
            ),
        )

    def _name(self, name: str) -> str:
        return ".".join(filter(None, (self._part, name)))

    def _text(self, text: str) -> str:
        return f"{self._part}: {text}" if self._part else text

    def _variables(self, variables: Iterable[Variable]) -> tuple[Variable, ...]:
        return tuple(
            replace(variable, name=self._name(variable.name), symbol=self._symbols[variable.symbol])
            for variable in variables
        )

    def _expression(self, expression: Expr) -> Expr:
        expression = substitute(expression, self._symbols)
        return self._shift_tables(expression) if self._model.tables else expression

    def _shift_tables(self, expression: Expr) -> Expr:
        shifted = {
            call: lookup(call.args[0] + self._first_table, self._shift_tables(call.args[1]))
            for call in expression.atoms(lookup)
        }
        return substitute(expression, shifted)

    def _assignment(self, assignment: Assignment) -> Assignment:
        return Assignment(self._symbols[assignment.target], self._expression(assignment.value))

    def _block(self, block: Assignment | Implicit) -> Assignment | Implicit:
        if isinstance(block, Assignment):
            return self._assignment(block)
        unknowns = tuple(map(self._expression, block.unknowns))
        residuals = tuple(map(self._expression, block.residuals))
        return Implicit(unknowns, residuals, block.guesses, tuple(x.name for x in unknowns))

    def _switch(self, switch: Switch) -> Switch:
        return Switch(
            self._symbols[switch.symbol],
            self._expression(switch.indicator),
            switch.inclusive,
            self._text(switch.text),
            None if switch.at is None else self._expression(switch.at),
        )
