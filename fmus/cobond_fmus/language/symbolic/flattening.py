"""Several models and the wires between them, as one model."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import fields, is_dataclass, replace
from typing import Any

import sympy

from cobond_fmus.errors import ModelError
from cobond_fmus.language.component import nearest
from cobond_fmus.language.model import (
    Assignment,
    Expr,
    Implicit,
    Meter,
    Model,
    Port,
    Requirement,
    Switch,
    Symbol,
    Table,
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
        renamed.append(_Renaming(part, position, table_count, model).renamed(model))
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
    whole = {field.name: joined(field.name) for field in fields(Model) if field.type != "str"}
    whole |= {
        "inputs": tuple(inputs.values()),
        "outputs": outputs,
        "blocks": blocks,
        "ports": tuple(replace(p, summed=rests.get(p.summed, p.summed)) for p in joined("ports")),
        "equations": (*joined("equations"), *map(_wire_text, wires)),
    }
    names = ", ".join(part or model.name for part, model in parts)
    return Model(name, f"Assembly of {names}.", **whole)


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
        self._has_tables = bool(model.tables)
        given = (*model.parameters, *model.inputs, *model.states, *model.discretes, *model.outputs)
        hidden = [target for block in model.blocks for target in targets(block)]
        hidden += [switch.symbol for switch in model.switches]
        self._symbols = {old: symbol(f"#{position}.{old.name}") for old in hidden}
        self._symbols |= {variable.symbol: symbol(self._name(variable.name)) for variable in given}
        for state, derivative in zip(model.states, model.derivatives, strict=True):
            self._symbols[derivative] = symbol(f"der({self._name(state.name)})")

    def renamed(self, item: Any) -> Any:
        """A model, or any piece of one."""
        match item:
            case tuple():
                return tuple(map(self.renamed, item))
            case sympy.Basic():
                expression = substitute(item, self._symbols)
                return self._shift_tables(expression) if self._has_tables else expression
            case Model():
                equations = tuple(map(self._text, item.equations))
                return replace(self._each_field(item), equations=equations)
            case Variable():
                return replace(item, name=self._name(item.name), symbol=self._symbols[item.symbol])
            case Port():
                name, shared, summed = map(self._name, (item.name, item.shared, item.summed))
                return replace(item, name=name, shared=shared, summed=summed)
            case Table():
                return replace(item, name=self._name(item.name))
            case Meter():
                return meter(item.kind, self._name(item.owner), self.renamed(item.value))
            case Requirement():
                return replace(item, variables=tuple(map(self._name, item.variables)))
            case Switch():
                return replace(self._each_field(item), text=self._text(item.text))
            case Implicit():
                block = self._each_field(item)
                return replace(block, names=tuple(x.name for x in block.unknowns))
        return self._each_field(item) if is_dataclass(item) else item

    def _each_field(self, item: Any) -> Any:
        return replace(item, **{f.name: self.renamed(getattr(item, f.name)) for f in fields(item)})

    def _name(self, name: str) -> str:
        return ".".join(filter(None, (self._part, name)))

    def _text(self, text: str) -> str:
        return f"{self._part}: {text}" if self._part else text

    def _shift_tables(self, expression: Expr) -> Expr:
        shifted = {
            call: lookup(call.args[0] + self._first_table, self._shift_tables(call.args[1]))
            for call in expression.atoms(lookup)
        }
        return substitute(expression, shifted)
