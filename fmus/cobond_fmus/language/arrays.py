"""From equations between arrays to one equation for each element, once the sizes are known.

Indices in equations are Python's. The elements' names count from 1, as FMI's do: `T[0]` is `T[1]`.
"""

from __future__ import annotations

import copy
import math
import operator
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

from cobond_fmus.errors import ModelError
from cobond_fmus.language.declarations import (
    Computed,
    Declaration,
    Every,
    ListParameter,
    Quantity,
    Size,
    When,
)
from cobond_fmus.language.parts import Part
from cobond_fmus.language.terms import (
    Equation,
    Indexed,
    Length,
    Node,
    Number,
    Operation,
    Term,
    as_term,
)
from cobond_fmus.recipe import Column, Values

if TYPE_CHECKING:
    from cobond_fmus.language.component import Contents

Lists: TypeAlias = Mapping[str, Sequence[Any] | Column]
Elements: TypeAlias = Any
"""A scalar node, or a list of elements."""
Copied = TypeVar("Copied")

_ARITHMETIC: dict[str, Any] = {
    **{"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv},
    "negative": operator.neg,
}


def _changed(original: Copied, **attributes: Any) -> Copied:
    new = object.__new__(type(original))
    vars(new).update(vars(original), **attributes)
    return new


class Expansion:
    """One class, with the lists, sizes and arrays' values that are `given` from outside."""

    def __init__(self, contents: Contents, given: Lists) -> None:
        self._contents = contents
        self._variables: dict[str, Elements] = {}
        self._inner: dict[str, Expansion] = {}
        self.lists: dict[str, Values] = {v.name: v.values for v in contents.of_kind(ListParameter)}
        """The values that are compiled in, those for its parts included."""
        self.lists |= {name: self._read(name, values) for name, values in given.items()}
        for name, part in contents.parts.items():
            for key, value in part._values.items():
                if isinstance(value, ListParameter):
                    self.lists.setdefault(f"{name}.{key}", self.lists[value.name])
                elif isinstance(value, tuple):
                    self.lists.setdefault(f"{name}.{key}", value)
                elif isinstance(getattr(part._component, key), Size):
                    self.lists.setdefault(f"{name}.{key}", (self._whole(value),))

    def _read(self, name: str, values: Sequence[Any] | Column) -> Values:
        found, place = self._contents.variables.find(name), f"{self._contents.name}.{name}"
        if found is None:
            raise self._contents.no_list(name)
        if isinstance(found, Quantity) and not (isinstance(found, Size) or found.takes_list(name)):
            raise ModelError(f"{place} cannot be a list. Give one value.")
        if not isinstance(values, Column) and not _is_finite(values):
            raise ModelError(f"{place} holds NaN or infinity. Give finite numbers.")
        return found.read(values)

    def lists_of(self, part: str) -> dict[str, Values]:
        return {k[len(part) + 1 :]: v for k, v in self.lists.items() if k.startswith(f"{part}.")}

    def scalar_contents(self) -> Contents:
        """With a scalar variable, equation and event for each element."""
        old = self._contents
        variables = copy.copy(old.variables)
        variables.clear()
        for name, declared in old.variables.items():
            is_list = isinstance(declared, ListParameter)
            for element in [declared] if is_list else self._each(declared, declared.place):
                variables[element.name] = element
            if isinstance(declared, Quantity) and declared.formula is not None:
                self._spread_formula(declared, _flat(self._variable(name)))
        definitions = {id(parameter.equation) for parameter in old.of_kind(Computed)}
        written = [e for e in (*old.equations, *old.feeds()) if id(e) not in definitions]
        return replace(
            old,
            variables=variables,
            equations=(
                *(v.equation for v in variables.values() if isinstance(v, Computed)),
                *(scalar for each in written for scalar in self._each(each, each.place)),
            ),
            events=tuple(scalar for event in old.events for scalar in self._events(event)),
            ledger={name: self._scalar(term, name) for name, term in old.ledger.items()},
            requires=tuple(scalar for each in old.requires for scalar in self._each(each)),
            parts={name: self._part(name, part) for name, part in old.parts.items()},
        )

    def _each(self, node: Node, place: str = "") -> list[Any]:
        try:
            return _flat(self._expanded(node))
        except ModelError as error:
            start = f"{place}: " if place else ""
            raise ModelError(f"{start}{self._contents.name}, in `{node!r}`: {error}") from None

    def _scalar(self, term: Node, use: str) -> Any:
        if len(found := self._each(term)) != 1:
            raise ModelError(
                f"{self._contents.name}: {use} is one value, but `{term!r}` is an array. "
                "Take an element, or its .sum()."
            )
        return found[0]

    def _spread(self, term: Node, targets: Sequence[Any], name: str) -> list[Any]:
        """One value for all the targets, or one for each."""
        values = self._each(term)
        if len(values) not in (1, len(targets)):
            raise ModelError(
                f"{self._contents.name}: {name} has {len(targets)} elements, but its value "
                f"`{term!r}` has {len(values)}. Give it one value, or one for each element."
            )
        return values * len(targets) if len(values) == 1 else values

    def _spread_formula(self, declared: Quantity, elements: Sequence[Quantity]) -> None:
        assert declared.formula is not None
        formulas = self._spread(declared.formula, elements, declared.name)
        for element, formula in zip(elements, formulas, strict=True):
            element.formula = formula
            if isinstance(element, Computed):
                element.equation = _changed(element.equation, operands=(element, formula))

    def _events(self, event: When | Every) -> Iterator[When | Every]:
        """An array of conditions is as many events, each with its own element of every update."""
        updates = [self._each(update, event.place) for update in event.updates]
        if isinstance(event, Every):
            period, offset = (self._scalar(t, "a time") for t in (event.period, event.offset))
            yield _checked(_changed(event, period=period, offset=offset), _flat(updates))
            return
        conditions = self._each(event.condition, event.place)
        if len(conditions) > 1 and any(len(each) != len(conditions) for each in updates):
            raise ModelError(
                f"{event.place}: {self._contents.name}: `{event.condition!r}` is "
                f"{len(conditions)} conditions, so each update must have as many elements."
            )
        for n, condition in enumerate(conditions):
            own = [each[n] for each in updates] if len(conditions) > 1 else _flat(updates)
            yield _checked(_changed(event, condition=condition), own)

    def _part(self, name: str, part: Part) -> Part:
        """With only the values that are neither compiled in nor equations, each for one element."""
        values: dict[str, Any] = {}
        fed = {repr(feed.operands[0]) for feed in part._feeds()}
        for key, value in part._values.items():
            if (whole := f"{name}.{key}") not in self.lists and whole not in fed:
                keys = [v.name.removeprefix(f"{name}.") for v in _flat(self._variable(whole))]
                is_term = isinstance(value, Term)
                spread = self._spread(value, keys, whole) if is_term else [value] * len(keys)
                values.update(zip(keys, spread, strict=True))
        return _changed(part, _values=values)

    def _variable(self, name: str) -> Elements:
        if name not in self._variables:
            declared = self._contents.variables[name]
            self._variables[name] = self._elements(name, declared)
        return self._variables[name]

    def _elements(self, name: str, declared: Quantity | ListParameter) -> Elements:
        part, _, rest = name.partition(".")
        if part in self._contents.parts:
            if isinstance(declared, Quantity) and declared.length is None:
                return _changed(declared, name=name)
            inner = self._within(part)._variable(rest)
            if isinstance(declared, ListParameter):
                return inner
            return [_changed(element, name=f"{part}.{element.name}") for element in inner]
        if isinstance(declared, ListParameter):
            return _numbers(self.lists[name], declared)
        if isinstance(declared, Size):
            value = self._whole(declared)
            return _changed(declared, value=value, minimum=value, maximum=value)
        if declared.length is None:
            return declared if declared.formula is None else _changed(declared)
        count = self._whole(declared.length)
        values: Any = self.lists.get(name, declared.values or (declared.value,) * count)
        if count < 1 or len(values) != count or any(isinstance(x, tuple) for x in values):
            raise ModelError(
                f"{name} has the size {count}, and {len(values)} values. Give it a size of at "
                "least 1, and one number for all elements or one for each."
            )
        for value in values if declared.formula is None else ():
            if limit := declared.broken_limit(value):
                raise ModelError(f"the value {value:g} breaks the limit {limit}. Change it.")
        return [
            _changed(declared, name=f"{name}[{n}]", value=value, length=None)
            for n, value in enumerate(values, 1)
        ]

    def _within(self, part: str) -> Expansion:
        if part not in self._inner:
            self._inner[part] = Expansion(self._contents.of_part(part), self.lists_of(part))
        return self._inner[part]

    def _whole(self, term: Term | float) -> int:
        value = self._number(as_term(term))
        if value != round(value):
            raise ModelError(f"`{term!r}` is {value:g}, but must be a whole number.")
        return round(value)

    def _number(self, node: Node) -> float:
        if isinstance(node, Number):
            return node.value
        if isinstance(node, Length):
            return len(self._array(node.array))
        if isinstance(node, Declaration):
            part, _, rest = node.name.partition(".")
            if isinstance(size := self._contents.variables.find(node.name), Size):
                if rest:
                    return self._within(part)._number(_changed(size, name=rest))
                values: Any = self.lists.get(node.name, (size.value,))
                if len(values) != 1 or isinstance(values[0], tuple) or values[0] < 1:
                    raise ModelError(f"{node!r} is a size. Give it one whole number, at least 1.")
                return float(values[0])
        elif node.operator in _ARITHMETIC:
            return float(_ARITHMETIC[node.operator](*map(self._number, node.operands)))
        raise ModelError(
            f"`{node!r}` is not known when the FMU is built. Make sizes and indices from whole "
            "numbers, a Size, or an array's .size."
        )

    def _array(self, node: Node) -> list[Any]:
        if not isinstance(found := self._expanded(node), list):
            raise ModelError(f"`{node!r}` is one value, not an array. Declare it with size=.")
        return found

    def _expanded(self, node: Node) -> Elements:
        if isinstance(node, Declaration):
            return self._variable(node.name)
        if isinstance(node, Indexed):
            return self._indexed(node)
        if isinstance(node, Length):
            return Number(self._number(node))
        match node.operator, node.operands:
            case "arange", (Term() as stop,):
                return [Number(n) for n in range(self._whole(stop))]
            case "sum", (array,):
                return _sum(_flat(self._array(array)))
            case "@", (left, right):
                return _product(self._array(left), self._array(right), node)
        # A table's lists stay whole.
        count = len(node.operands) // 2 if node.operator == "interpolate" else len(node.operands)
        operands = [*map(self._expanded, node.operands[:count]), *node.operands[count:]]
        return _broadcast(node, operands)

    def _indexed(self, node: Indexed) -> Elements:
        (array,), key = node.operands, node.key
        elements = self._array(array)
        if isinstance(key, slice):
            bounds = (
                None if n is None else self._whole(n) for n in (key.start, key.stop, key.step)
            )
            if (piece := slice(*bounds)).step == 0:
                raise ModelError("a slice's step cannot be zero.")
            return elements[piece]
        if not -len(elements) <= (index := self._whole(key)) < len(elements):
            raise ModelError(
                f"`{array!r}` has {len(elements)} elements, so it has no index {index}. "
                "Indices count from 0, as in Python."
            )
        return elements[index]


def _broadcast(node: Node, operands: Sequence[Elements]) -> Elements:
    """The operation on each element. A single value goes with every one of them."""
    lengths = {len(operand) for operand in operands if isinstance(operand, list)}
    if not lengths:
        is_same = all(map(operator.is_, operands, node.operands))
        return node if is_same else _changed(node, operands=tuple(operands))
    if len(lengths) > 1:
        pairs = zip(node.operands, operands, strict=True)
        sizes = [f"`{term!r}` has {len(each)}" for term, each in pairs if isinstance(each, list)]
        raise ModelError(f"the arrays differ in size: {', and '.join(sizes)} elements.")
    (count,) = lengths
    columns = [each if isinstance(each, list) else [each] * count for each in operands]
    return [_broadcast(node, row) for row in zip(*columns, strict=True)]


def _product(left: list[Any], right: list[Any], node: Node) -> Elements:
    """Of a vector or a matrix, and a vector."""
    if left and isinstance(left[0], list):
        return [_product(row, right, node) for row in left]
    if len(left) != len(right) or any(isinstance(each, list) for each in (*left, *right)):
        first, second = node.operands
        raise ModelError(
            f"`{first!r}` has rows of {len(left)} elements, so `{second!r}` must be a vector of as "
            f"many, not of {len(right)}."
        )
    return _sum([Operation("*", a, b) for a, b in zip(left, right, strict=True)])


def _sum(terms: Sequence[Term]) -> Term:
    return sum(terms[1:], terms[0]) if terms else Number(0.0)


def _flat(elements: Elements) -> list[Any]:
    if not isinstance(elements, list):
        return [elements]
    return [scalar for each in elements for scalar in _flat(each)]


def _numbers(values: Values | float, declared: ListParameter) -> Elements:
    if isinstance(values, tuple):
        return [_numbers(each, declared) for each in values]
    return Number(values, declared.unit)


def _checked(event: When | Every, updates: Iterable[Equation]) -> When | Every:
    event.updates = tuple(updates)
    event.check_order()
    return event


def _is_finite(values: Any) -> bool:
    return all(map(_is_finite, values)) if isinstance(values, Iterable) else math.isfinite(values)
