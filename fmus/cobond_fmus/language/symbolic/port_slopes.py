"""The slopes between a model's ports, from which an importer sees which it can turn round."""

from __future__ import annotations

import functools
import math
from collections import ChainMap
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from cobond_fmus.language.arrays.slices import slice_of, width
from cobond_fmus.language.arrays.vectors import ARANGE
from cobond_fmus.language.model import TIME, Assignment, Implicit, Model, Port, Symbol
from cobond_fmus.language.symbolic.calculus import needed_blocks, reads, symbol, targets, value_at
from cobond_fmus.language.symbolic.slicing import slices_in

_PROBES = (1.0, -1e3, 1e3)
"""Changes of a port's input, at which an output that is linear in it shows one slope."""


def with_slopes(model: Model, ports: Sequence[Port]) -> Model:
    """With those between these ports, at the start values."""
    gives = {p.name: symbol(p.summed if p.takes == p.shared else p.shared) for p in ports}
    wanted = set(gives.values())
    blocks = [model.blocks[n] for n in needed_blocks(model.blocks, wanted)]
    needs, slopes = list(map(reads, blocks)), {}
    at_start = functools.cache(lambda: _evaluated(blocks, _start_values(model, wanted)))
    for port in ports:
        moved, changing = {taken := symbol(port.takes)}, []
        for block, operands in zip(blocks, needs, strict=True):
            if not moved.isdisjoint(operands):
                moved.update(targets(block))
                changing.append(block)
        if moved.isdisjoint(gives.values()):
            continue
        base = at_start()
        probes = [_evaluated(changing, base | {taken: base[taken] + d}) for d in _PROBES]
        row = []
        for name, output in ((name, output) for name, output in gives.items() if output in moved):
            found = [(at[output] - base[output]) / d for at, d in zip(probes, _PROBES, strict=True)]
            is_linear = all(math.isclose(slope, found[-1], rel_tol=1e-6) for slope in found)
            row.append((name, found[-1] if is_linear else math.nan))
        slopes[port.name] = tuple(row)
    ports = [replace(port, slopes=slopes.get(port.name, ())) for port in model.ports]
    return replace(model, ports=tuple(ports))


def _start_values(model: Model, wanted: set[Symbol]) -> dict[Symbol, Any]:
    """A slice has a list."""
    known = (*model.parameters, *model.inputs, *model.states, *model.discretes, *model.constants)
    values: dict[Symbol, Any] = {TIME: 0.0} | {v.symbol: v.start or 0.0 for v in known}
    arrays = {slice_of(v.name).array: v for v in known if width(v.name) > 1}
    for each in wanted:
        piece = slice_of(each.name)
        if v := arrays.get(piece.array):
            starts = [v.starts[n - 1] if v.starts else v.start or 0.0 for n in piece.elements]
            values[each] = starts if len(starts) > 1 else starts[0]
        elif width(each.name) > 1:
            values[each] = [n if piece.array == ARANGE else math.nan for n in piece.elements]
    return values


def _evaluated(
    blocks: Sequence[Assignment | Implicit], values: dict[Symbol, Any]
) -> dict[Symbol, Any]:
    """What needs Newton's method or reads a switch comes out as NaN."""
    for block in blocks:
        if isinstance(block, Implicit):
            values.update(dict.fromkeys(block.unknowns, math.nan))
        elif width(block.target.name) == 1:
            values[block.target] = value_at(block.value, values)
        else:
            values[block.target] = _along(block, values)
    return values


def _along(block: Assignment, values: Mapping[Symbol, Any]) -> list[float]:
    slices = list(set(slices_in(block.value)))

    @functools.cache
    def at(*elements: float) -> float:
        own = dict(zip(slices, elements, strict=True))
        return value_at(block.value, ChainMap(own, values))  # type: ignore[arg-type]

    if not slices:
        return [at()] * width(block.target.name)
    return list(map(at, *(values[each] for each in slices)))
