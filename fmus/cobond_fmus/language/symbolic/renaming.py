"""One part's names and symbols, moved to where no other part's can be."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import fields, is_dataclass, replace
from typing import Any

import sympy

from cobond_fmus.language.arrays.slices import slice_of, width
from cobond_fmus.language.model import (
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
    meter,
)
from cobond_fmus.language.symbolic.calculus import renamed, substitute, symbol, targets
from cobond_fmus.language.symbolic.requirements import formula_of
from cobond_fmus.language.symbolic.slicing import Values
from cobond_fmus.starts import Level


class Renaming:
    """`passed` replaces parameters by expressions of the enclosing component's parameters."""

    def __init__(
        self,
        part: str,
        position: int,
        first_table: int,
        model: Model,
        passed: Mapping[str, Expr] | None = None,
        inner: Iterable[Symbol] = (),
    ) -> None:
        self._part = part
        self._first_table = first_table
        self._has_tables = bool(model.tables)
        self._passed = passed or {}
        given = (*model.parameters, *model.inputs, *model.states, *model.discretes, *model.outputs)
        given += model.constants
        hidden = [target for block in model.blocks for target in targets(block)]
        hidden += [each.symbol for each in model.switches] + [each.symbol for each in model.delays]
        symbols = {old: symbol(f"#{position}.{old.name}") for old in hidden}
        symbols |= {old: symbol(self.name(old.name)) for old in inner}
        for variable in given:
            is_passed = variable.name in self._passed
            new = self._passed[variable.name] if is_passed else symbol(self.name(variable.name))
            symbols[variable.symbol] = new
        for state, derivative in zip(model.states, model.derivatives, strict=True):
            symbols[derivative] = symbol(f"der({self.name(state.name)})")
        self._symbols = Values(symbols)
        self._put_in = self._symbols.put_into
        distinct = {new for new in symbols.values() if new.is_Symbol and width(new.name) == 1}
        if len(distinct) == len(symbols) and all(width(old.name) == 1 for old in symbols):
            self._put_in = lambda expression: renamed(expression, symbols)

    def renamed(self, item: Any) -> Any:
        """A model, or any piece of one."""
        match item:
            case tuple():
                return tuple(map(self.renamed, item))
            case sympy.Basic():
                # First, as what is passed in has its tables in their places already.
                shifted = self._shift_tables(item) if self._has_tables else item
                return self._put_in(shifted)
            case Model():
                kept = tuple(p for p in item.parameters if p.name not in self._passed)
                equations = tuple(map(self.text, item.equations))
                same = tuple(
                    tuple("*".join(map(self.name, term.split("*"))) for term in terms)
                    for terms in item.same_units
                )
                item = replace(item, parameters=kept, equations=equations, same_units=same)
                return self._each_field(item)
            case Variable():
                return replace(
                    item, name=self.name(item.name), symbol=self._symbols.get(item.symbol)
                )
            case Port():
                name, shared, summed = map(self.name, (item.name, item.shared, item.summed))
                takes = item.takes and self.name(item.takes)
                return replace(item, name=name, shared=shared, summed=summed, takes=takes)
            case Table():
                return replace(item, name=self.name(item.name))
            case Meter():
                return meter(item.kind, self.name(item.owner), self.renamed(item.value))
            case Requirement():
                return self._requirement(item)
            case Level():
                return item.renamed(self.name)
            case Switch():
                return replace(self._each_field(item), text=self.text(item.text))
            case Implicit():
                block = self._each_field(item)
                return replace(block, names=tuple(map(self.name, item.names)))
        return self._each_field(item) if is_dataclass(item) else item

    def _each_field(self, item: Any) -> Any:
        return replace(item, **{f.name: self.renamed(getattr(item, f.name)) for f in fields(item)})

    def name(self, name: str) -> str:
        return f"{self._part}.{name}" if self._part and name else self._part or name

    def text(self, text: str) -> str:
        return f"{self._part}: {text}" if self._part else text

    def _requirement(self, old: Requirement) -> Requirement:
        passed = {slice_of(name).array for name in self._passed}
        if passed.isdisjoint(slice_of(name).array for name in old.variables):
            return replace(old, variables=tuple(map(self.name, old.variables)))
        names: dict[str, int] = {}
        operands = [formula_of(self._symbols.get(symbol(name)), names) for name in old.variables]
        formula = re.sub(r"\bx(\d+)", lambda found: operands[int(found[1])], old.formula)
        return Requirement(f"{old.text} in {self._part}", formula, tuple(names))

    def _shift_tables(self, expression: Expr) -> Expr:
        shifted = {
            call: lookup(call.args[0] + self._first_table, self._shift_tables(call.args[1]))
            for call in expression.atoms(lookup)
        }
        return substitute(expression, shifted)
