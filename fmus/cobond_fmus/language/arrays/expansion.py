"""From equations between arrays to one equation for each element, once the sizes are known.

With `loops`, a long array stays whole, and one equation between slices stands for many.
Indices in equations are Python's. The elements' names count from 1, as FMI's do: `T[0]` is `T[1]`.
"""

from __future__ import annotations

import copy
import itertools
import math
import operator
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeAlias

from cobond_fmus.errors import ModelError
from cobond_fmus.language.arrays.slices import (
    SHORTEST_LOOP,
    NoLoop,
    positions_in,
    slice_of,
    whole,
    width,
)
from cobond_fmus.language.arrays.vectors import Counter, Total, Vector, changed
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
"""A scalar node, a list of elements, or a Vector."""

_ARITHMETIC: dict[str, Any] = {
    **{"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv},
    "negative": operator.neg,
}


class Expansion:
    """One class, with the lists, sizes and arrays' values that are `given` from outside."""

    def __init__(self, contents: Contents, given: Lists, loops: bool = False) -> None:
        self._contents = contents
        self._shortest_loop = SHORTEST_LOOP if loops else math.inf
        self.has_loops = False
        """Whether any array has stayed whole so far."""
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
                variables[name if width(element.name) > 1 else element.name] = element
            if isinstance(declared, Quantity) and declared.formula is not None:
                self._spread_formula(name, declared.formula)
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
            requires=tuple(scalar for each in old.requires for scalar in self._requirements(each)),
            parts={name: self._part(name, part) for name, part in old.parts.items()},
        )

    def _each(self, node: Node, place: str = "") -> list[Any]:
        return _flat(self._shaped(node, place))

    def _shaped(self, node: Node, place: str = "") -> Elements:
        try:
            return self._expanded(node)
        except ModelError as error:
            start = f"{place}: " if place else ""
            raise ModelError(f"{start}{self._contents.name}, in `{node!r}`: {error}") from None

    def _requirements(self, condition: Node) -> list[Any]:
        """An importer checks these, with formulas that read nothing but variables."""
        found = self._each(condition)
        if any(isinstance(node, Counter | Total) for each in found for node in each.walk()):
            return Expansion(self._contents, self.lists)._each(condition)
        return found

    def _scalar(self, term: Node, use: str) -> Any:
        if _count(found := self._shaped(term)) != 1:
            raise ModelError(
                f"{self._contents.name}: {use} is one value, but `{term!r}` is an array. "
                "Take an element, or its .sum()."
            )
        return _flat(found)[0]

    def _spread(self, term: Node, name: str) -> list[Any]:
        """One value for all the elements of a variable, or one for each."""
        values, targets = self._shaped(term), self._variable(name)
        if _count(values) == 1:
            return _flat(values) * len(_flat(targets))
        if _count(values) != _count(targets):
            raise ModelError(
                f"{self._contents.name}: {name} has {_count(targets)} elements, but its value "
                f"`{term!r}` has {_count(values)}. Give it one value, or one for each element."
            )
        if type(values) is not type(targets):
            raise NoLoop(f"the value of {name} is written out")
        return _flat(values)

    def _spread_formula(self, name: str, term: Term) -> None:
        elements = _flat(self._variable(name))
        for element, formula in zip(elements, self._spread(term, name), strict=True):
            element.formula = formula
            if isinstance(element, Computed):
                element.equation = changed(element.equation, operands=(element, formula))

    def _events(self, event: When | Every) -> Iterator[When | Every]:
        """An array of conditions is as many events, each with its own element of every update."""
        updates = [self._shaped(update, event.place) for update in event.updates]
        if isinstance(event, Every):
            period, offset = (self._scalar(t, "a time") for t in (event.period, event.offset))
            yield _checked(changed(event, period=period, offset=offset), _flat(updates))
            return
        conditions = self._shaped(event.condition, event.place)
        if (count := _count(conditions)) > 1 and any(_count(each) != count for each in updates):
            raise ModelError(
                f"{event.place}: {self._contents.name}: `{event.condition!r}` is "
                f"{count} conditions, so each update must have as many elements."
            )
        if count > 1 and any(type(each) is not type(conditions) for each in updates):
            raise NoLoop(f"only a part of `{event!r}` is written out")
        columns = list(map(_flat, updates))
        for n, condition in enumerate(_flat(conditions)):
            own = [column[n] for column in columns] if count > 1 else _flat(updates)
            yield _checked(changed(event, condition=condition), own)

    def _part(self, name: str, part: Part) -> Part:
        """With only the values that are neither compiled in nor equations, each for one element."""
        values: dict[str, Any] = {}
        fed = {repr(feed.operands[0]) for feed in part._feeds()}
        for key, value in part._values.items():
            if (full := f"{name}.{key}") not in self.lists and full not in fed:
                keys = [v.name.removeprefix(f"{name}.") for v in _flat(self._variable(full))]
                is_term = isinstance(value, Term)
                spread = self._spread(value, full) if is_term else [value] * len(keys)
                values.update(zip(keys, spread, strict=True))
        return changed(part, _values=values)

    def _variable(self, name: str) -> Elements:
        if name not in self._variables:
            declared = self._contents.variables[name]
            self._variables[name] = self._elements(name, declared)
        return self._variables[name]

    def _elements(self, name: str, declared: Quantity | ListParameter) -> Elements:
        part, _, rest = name.partition(".")
        if part in self._contents.parts:
            if isinstance(declared, Quantity) and declared.length is None:
                return changed(declared, name=name)
            inner = self._within(part)._variable(rest)
            if isinstance(inner, Vector):
                return self._vector(changed(inner.node, name=f"{part}.{inner.node.name}"))
            if isinstance(declared, ListParameter):
                return inner
            return [changed(element, name=f"{part}.{element.name}") for element in inner]
        if isinstance(declared, ListParameter):
            items = self.lists[name]
            if len(items) < self._shortest_loop or any(isinstance(x, tuple) for x in items):
                return _numbers(items, declared)
            return self._vector(changed(declared, name=whole(name, len(items)), values=items))
        if isinstance(declared, Size):
            value = self._whole(declared)
            return changed(declared, value=value, minimum=value, maximum=value)
        if declared.length is None:
            return declared if declared.formula is None else changed(declared)
        count = self._whole(declared.length)
        given: Any = self.lists.get(name, declared.values or None)
        values = (declared.value,) * count if given is None else given
        if count < 1 or len(values) != count or any(isinstance(x, tuple) for x in given or ()):
            raise ModelError(
                f"{name} has the size {count}, and {len(values)} values. Give it a size of at "
                "least 1, and one number for all elements or one for each."
            )
        for value in given or ():
            if limit := declared.broken_limit(value):
                raise ModelError(f"the value {value:g} breaks the limit {limit}. Change it.")
        if count >= self._shortest_loop:
            array = changed(declared, name=whole(name, count), values=given or (), length=None)
            return self._vector(array)
        return [
            changed(declared, name=f"{name}[{n}]", value=value, values=(), length=None)
            for n, value in enumerate(values, 1)
        ]

    def _vector(self, array: Declaration) -> Vector:
        self.has_loops = True
        return Vector(array, width(array.name))

    def _within(self, part: str) -> Expansion:
        if part not in self._inner:
            contents, loops = self._contents.of_part(part), self._shortest_loop < math.inf
            self._inner[part] = Expansion(contents, self.lists_of(part), loops)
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
                    return self._within(part)._number(changed(size, name=rest))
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

    def _array(self, node: Node) -> list[Any] | Vector:
        if not isinstance(found := self._expanded(node), list | Vector):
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
                if (count := self._whole(stop)) < self._shortest_loop:
                    return [Number(n) for n in range(count)]
                self.has_loops = True
                return Vector(Counter(range(count)), count)
            case "sum", (array,):
                terms = self._array(array)
                return Total(terms) if isinstance(terms, Vector) else _sum(_flat(terms))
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
    arrays = [operand for operand in operands if isinstance(operand, list | Vector)]
    lengths = set(map(len, arrays))
    if not lengths:
        is_same = all(map(operator.is_, operands, node.operands))
        return node if is_same else changed(node, operands=tuple(operands))
    if len(lengths) > 1:
        pairs = zip(node.operands, operands, strict=True)
        sizes = [f"`{t!r}` has {len(each)}" for t, each in pairs if not isinstance(each, Node)]
        raise ModelError(f"the arrays differ in size: {', and '.join(sizes)} elements.")
    (count,) = lengths
    # Each delay has a history of its own.
    if node.operator != "delay" and all(isinstance(array, Vector) for array in arrays):
        return Vector(changed(node, operands=tuple(_flat(list(operands)))), count)
    columns = [[each] * count if isinstance(each, Node) else each for each in operands]
    return [_broadcast(node, row) for row in zip(*columns, strict=True)]


def _product(left: list[Any] | Vector, right: list[Any] | Vector, node: Node) -> Elements:
    """Of a vector or a matrix, and a vector."""
    if isinstance(left, Vector) and isinstance(right, Vector) and len(left) == len(right):
        return Total(Vector(Operation("*", left.node, right.node), len(left)))
    left, right = list(left), list(right)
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


def _count(elements: Elements) -> int:
    return len(elements if isinstance(elements, Vector) else _flat(elements))


def _flat(elements: Elements) -> list[Any]:
    """The scalars. A Vector gives the one term that stands for all of its own."""
    if isinstance(elements, Vector):
        return [elements.node]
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
    targets = [slice_of(repr(update.operands[0].operands[0])) for update in event.updates]
    for a, b in itertools.product((each for each in targets if len(each.elements) > 1), targets):
        if a is not b and a.array == b.array and positions_in(a.elements, b.elements):
            raise NoLoop(f"{a.name} and {b.name} overlap")
    return event


def _is_finite(values: Any) -> bool:
    return all(map(_is_finite, values)) if isinstance(values, Iterable) else math.isfinite(values)
