"""Several models and the wires between them, as one model."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from typing import Any

from cobond_fmus.errors import ModelError
from cobond_fmus.language.component import nearest
from cobond_fmus.language.model import (
    Assignment,
    Expr,
    Implicit,
    Model,
    Symbol,
    Variable,
)
from cobond_fmus.language.structure import sort_blocks
from cobond_fmus.language.symbolic.calculus import reads, symbol, targets
from cobond_fmus.language.symbolic.joining import wire_text, wired_value
from cobond_fmus.language.symbolic.renaming import Renaming
from cobond_fmus.language.symbolic.structure.solving import solve_block, temporaries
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
        renamed.append(Renaming(part, position, table_count, model).renamed(model))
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
    outputs = (*joined("outputs"), *(variable.calculated() for variable in wired))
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
        "ports": tuple(
            replace(port, summed=rests.get(port.summed, port.summed), slopes=())
            for port in joined("ports")
        ),
        "equations": (*joined("equations"), *map(wire_text, wires)),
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
        for source, _ in wire.terms:
            if source not in variables:
                raise ModelError(f"{name} has no {source}. {nearest(source, list(variables))}")
        found[wire.target] = Assignment(inputs[wire.target].symbol, wired_value(wire))
    return list(found.values())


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
