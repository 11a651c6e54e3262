"""Equations between slices of long arrays, solved once for all their elements.

Each such equation gives one slice. The scalar equations are solved as in any model, and to them
whatever comes from a loop is an input. Then each loop is cut into pieces along which all that it
reads has one form: `der(T) == q[:-1] - q[1:]` has three if the ends of q have equations of their
own. Each slice that a piece reads gets a block, which is that slice's equation shifted. So values
pass from one position to another only through sums, and no work here depends on a size.
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, fields, is_dataclass, replace
from typing import Any

import sympy

from cobond_fmus.graphs import connected
from cobond_fmus.language.arrays.slices import (
    NoLoop,
    Slice,
    pick,
    positions_in,
    slice_of,
    whole,
    width,
)
from cobond_fmus.language.model import Assignment, Expr, Implicit, Model, Symbol, Variable, total
from cobond_fmus.language.structure import sort_blocks
from cobond_fmus.language.symbolic.calculus import (
    expressions_in,
    free_symbols,
    number,
    reads,
    substitute,
    symbol,
    targets,
)
from cobond_fmus.language.symbolic.joining import Residual, Unsolved
from cobond_fmus.language.symbolic.slicing import restricted, slices_in, width_of
from cobond_fmus.language.symbolic.structure.solving import solve

_KINDS = ("parameters", "inputs", "states", "discretes", "outputs")


@dataclass
class _Loop:
    """Some elements of an array, and their value."""

    target: Slice
    value: Expr
    pieces: list[range] | None = None
    """Its positions, once they are cut."""
    is_being_cut: bool = False


class Loops:
    """`scalar` is what remains to be solved, and `finished` puts the loops back into its model."""

    def __init__(self, unsolved: Unsolved) -> None:
        declared = unsolved.model
        calculated = (*(v.symbol for v in declared.outputs), *declared.derivatives)
        self._calculated = {p.array: p for p in map(_slice, calculated) if len(p.elements) > 1}
        self._loops: dict[str, list[_Loop]] = defaultdict(list)
        self._sums: dict[Expr, tuple[Symbol, Symbol]] = {}
        """For each sum, its symbol and that of its terms."""
        self._causes: dict[str, list[Symbol]] = {}
        """For an array of switches or of start values, the arrays that it follows."""
        self._model = model = self._with_named_goals(declared)
        residuals = [Residual(self._without_sums(r.value), r.text) for r in unsolved.residuals]
        scalar = tuple(r for r in residuals if width_of(r.value) == 1)
        in_scalar = free_symbols(r.value for r in scalar)
        self._solve([r for r in residuals if width_of(r.value) > 1], in_scalar)
        self._singles = {array: self._left_over(p) for array, p in self._calculated.items()}

        guesses = {_slice(v.symbol).array: v.guess for v in model.outputs}
        unknown = [
            Variable(name, symbol(name), None, "", guess=guesses.get(array, 0.0))
            for array, elements in self._singles.items()
            for name in (_element(self._calculated[array], n).name for n in elements)
        ]
        variables = [v for kind in _KINDS for v in getattr(model, kind)]
        arrays = {_slice(v.symbol).array for v in (*variables, *model.constants) if _is_long(v)}
        arrays |= {*self._calculated, *(name.name for name, _ in self._sums.values())}
        read = {s.name for s in in_scalar if _slice(s).array in arrays}
        given = sorted(read.difference(v.name for v in unknown))
        self._stand_ins = {*given, *(v.name for v in unknown)}
        short: Any = {k: tuple(v for v in getattr(model, k) if not _is_long(v)) for k in _KINDS}
        short["inputs"] += tuple(Variable(name, symbol(name), None, "") for name in given)
        short["outputs"] += tuple(unknown)
        short["derivatives"] = tuple(d for d in model.derivatives if width(d.name) == 1)
        self.scalar = replace(unsolved, model=replace(model, **short), residuals=scalar)

    def _new_array(self, value: Expr, count: int) -> Symbol:
        name = whole(f"#array{len(self._calculated)}", count)
        target = self._calculated[slice_of(name).array] = slice_of(name)
        self._loops[target.array].append(_Loop(target, value))
        return symbol(name)

    def _without_sums(self, item: Any) -> Any:
        """An expression, or whatever holds some, with a symbol in place of each sum."""
        if isinstance(item, tuple):
            return tuple(map(self._without_sums, item))
        if is_dataclass(item) and not isinstance(item, type | Variable):
            inner = {f.name: self._without_sums(getattr(item, f.name)) for f in fields(item)}
            return replace(item, **inner)
        if not isinstance(item, sympy.Basic) or not (sums := item.atoms(total)):
            return item
        for each in sorted(sums, key=sympy.default_sort_key):
            if each not in self._sums:
                terms = self._new_array(self._without_sums(each.args[0]), int(each.args[1]))
                self._sums[each] = symbol(f"#sum{len(self._sums)}"), terms
        return substitute(item, {each: self._sums[each][0] for each in sums})

    def _with_named_goals(self, model: Model) -> Model:
        """Each indicator, update and start value of an array is an array that can be cut."""

        def named(value: Expr, target: Symbol) -> Expr:
            is_scalar = value is None or width(target.name) == 1
            return value if is_scalar else self._new_array(value, width(target.name))

        def assigned(assignments: Iterable[Assignment]) -> tuple[Assignment, ...]:
            return tuple(Assignment(a.target, named(a.value, a.target)) for a in assignments)

        kinds = ("switches", "events", "clocks", "starts", "meters", "delays")
        model = replace(model, **{kind: self._without_sums(getattr(model, kind)) for kind in kinds})
        model = replace(
            model,
            switches=tuple(
                replace(s, indicator=named(s.indicator, s.symbol), at=named(s.at, s.symbol))
                for s in model.switches
            ),
            events=tuple(replace(e, updates=assigned(e.updates)) for e in model.events),
            clocks=tuple(replace(c, updates=assigned(c.updates)) for c in model.clocks),
            starts=assigned(model.starts),
        )
        causes = [(s.symbol, (s.indicator, s.at)) for s in model.switches]
        for follower, own in (*causes, *((s.target, (s.value,)) for s in model.starts)):
            if width(follower.name) > 1:
                self._causes[_slice(follower).array] = [each for each in own if each is not None]
        return model

    def _is_open(self, variable: Symbol) -> bool:
        """Whether it is calculated, and no loop gives any of its elements yet."""
        piece = _slice(variable)
        return piece.array in self._calculated and not any(
            positions_in(piece.elements, loop.target.elements) for loop in self._loops[piece.array]
        )

    def _solve(self, residuals: Sequence[Residual], in_scalar: set[Symbol]) -> None:
        """First each equation with one open slice. Failing that, sets with as many as equations."""

        def is_written_out(variable: Symbol) -> bool:
            """Scalar equations hold all its elements, and so may give them."""
            piece = _slice(variable)
            return all(symbol(_element(piece, n).name) in in_scalar for n in piece.elements)

        left = {n: list(dict.fromkeys(slices_in(r.value))) for n, r in enumerate(residuals)}
        while left:
            left = {n: list(filter(self._is_open, slices)) for n, slices in left.items()}
            sets = [[n] for n, slices in left.items() if len(slices) == 1]
            if not sets:
                joined = connected([n, *slices] for n, slices in left.items())
                sets = [sorted(n for n in nodes if isinstance(n, int)) for nodes in joined]
            before = len(left)
            for numbers in sets:
                unknowns = dict.fromkeys((x for n in numbers for x in left[n]), 0.0)
                if len(unknowns) == len(numbers):
                    self._add_loops(solve([residuals[n] for n in numbers], unknowns))
                    for n in numbers:
                        del left[n]
            if len(left) == before:
                fewer = {n: [x for x in own if not is_written_out(x)] for n, own in left.items()}
                if fewer == left:
                    raise NoLoop("elements of an array depend on each other")
                left = fewer

    def _add_loops(self, blocks: Sequence[Assignment | Implicit]) -> None:
        count = max(width(target.name) for block in blocks for target in targets(block))
        temporaries: dict[Symbol, Symbol] = {}
        for block in blocks:
            if isinstance(block, Implicit):
                raise NoLoop("each element needs Newton's method")
            value = substitute(block.value, temporaries)
            if width(block.target.name) == 1:
                temporaries[block.target] = self._new_array(value, count)
            elif self._is_open(block.target):
                self._loops[_slice(block.target).array].append(_Loop(_slice(block.target), value))
            else:
                raise NoLoop(f"two equations give {block.target.name}")

    def _left_over(self, array: Slice) -> dict[int, None]:
        """The elements that no loop gives."""
        loops = self._loops[array.array]
        if sum(len(loop.target.elements) for loop in loops) == len(array.elements):
            return {}
        left = set(array.elements).difference(*(loop.target.elements for loop in loops))
        return dict.fromkeys(sorted(left))

    def _cut(self, variable: Symbol) -> list[range]:
        """The positions along a slice, in pieces that each have one form."""
        piece = _slice(variable)
        if piece.array in self._causes:
            return self._cut_alike(self._causes_of(variable), len(piece.elements))
        if piece.array not in self._calculated:
            return [range(len(piece.elements))]
        parts = [range(n, n + 1) for n in self._singles[piece.array] if n in piece.elements]
        for loop in self._loops[piece.array]:
            if positions_in(piece.elements, elements := loop.target.elements):
                if loop.pieces is None:
                    if loop.is_being_cut:
                        raise NoLoop(f"elements of {piece.array} depend on each other")
                    loop.is_being_cut = True
                    loop.pieces = self._cut_alike(slices_in(loop.value), len(elements))
                parts += [pick(elements, positions) for positions in loop.pieces]
        return [found for part in parts if (found := positions_in(piece.elements, part))]

    def _cut_alike(self, slices: Iterable[Symbol], count: int) -> list[range]:
        """Pieces that lie within one piece of each of the slices."""
        runs = [range(count)]
        singles: set[int] = set()
        for cut in map(self._cut, dict.fromkeys(slices)):
            singles.update(positions[0] for positions in cut if len(positions) == 1)
            pairs = itertools.product(runs, (positions for positions in cut if len(positions) > 1))
            runs = [pick(a, common) for a, b in pairs if (common := positions_in(a, b))]
        return [*runs, *(range(n, n + 1) for n in sorted(singles))]

    def _pieces(self, variable: Symbol) -> list[Symbol]:
        return [restricted(variable, positions) for positions in self._cut(variable)]

    def _causes_of(self, variable: Symbol) -> list[Symbol]:
        piece = _slice(variable)
        causes = self._causes.get(piece.array, ())
        return [symbol(_slice(each)._replace(elements=piece.elements).name) for each in causes]

    def _blocks_for(self, wanted: Iterable[Symbol]) -> Iterator[Assignment]:
        """For these slices and elements, and for all that they read in turn."""
        lists = {_slice(constant.symbol).array: constant for constant in self._model.constants}
        queue = list(dict.fromkeys(wanted))
        seen = set(queue)
        for variable in queue:
            piece, more = _slice(variable), self._causes_of(variable)
            if piece.array in lists and len(piece.elements) == 1:
                yield Assignment(variable, number(lists[piece.array].starts[piece.elements[0] - 1]))
            for loop in self._loops.get(piece.array, ()):
                if positions := positions_in(loop.target.elements, piece.elements):
                    is_reversed = loop.target.elements[positions[0]] != piece.elements[0]
                    value = restricted(loop.value, positions[::-1] if is_reversed else positions)
                    yield Assignment(variable, value)
                    more += _by_name(value.free_symbols)
            queue += [each for each in dict.fromkeys(more) if each not in seen]
            seen.update(more)

    def finished(self, solved: Model) -> Model:
        lists: Any = {}
        for kind in _KINDS:
            now = {v.name: v for v in getattr(solved, kind) if v.name not in self._stand_ins}
            kept = (v for v in getattr(self._model, kind) if _is_long(v) or v.name in now)
            lists[kind] = (*(now.pop(v.name, v) for v in kept), *now.values())
        pieces = [
            p for array in self._calculated.values() for p in self._pieces(symbol(array.name))
        ]
        sums = [
            Assignment(name, sympy.Add(*map(_summed, self._pieces(terms))))
            for name, terms in self._sums.values()
        ]
        loops = self._blocks_for([*pieces, *_by_name(_single(expressions_in(solved)))])
        model = replace(
            solved,
            **lists,
            derivatives=tuple(symbol(f"der({state.name})") for state in lists["states"]),
            blocks=_in_order([*solved.blocks, *sums, *loops]),
            pieces=tuple(pieces),
        )
        _check_formulas(model)
        return model


def _slice(variable: Symbol) -> Slice:
    return slice_of(variable.name)


def _element(array: Slice, n: int) -> Slice:
    return array._replace(elements=range(n, n + 1))


def _is_long(variable: Variable) -> bool:
    return width(variable.name) > 1


def _by_name(symbols: Iterable[Symbol]) -> list[Symbol]:
    return sorted(symbols, key=lambda each: each.name)


def _single(expressions: Iterable[Expr]) -> list[Symbol]:
    return [each for each in free_symbols(expressions) if width(each.name) == 1]


def _summed(piece: Symbol) -> Expr:
    return total(piece, width(piece.name)) if width(piece.name) > 1 else piece


def _in_order(blocks: Sequence[Assignment | Implicit]) -> tuple[Assignment | Implicit, ...]:
    block_of = {target: n for n, block in enumerate(blocks) for target in targets(block)}
    needs = [sorted({block_of[x] for x in reads(block) if x in block_of}) for block in blocks]
    order = [n for group in sort_blocks(needs) for n in group]
    place = {n: position for position, n in enumerate(order)}
    if any(place[needed] >= place[n] for n in order for needed in needs[n]):
        raise NoLoop("an algebraic loop passes through an array")
    return tuple(blocks[n] for n in order)


def _check_formulas(model: Model) -> None:
    """An importer evaluates these from the FMU's variables, and knows no sums and no lists."""
    arrays = {_slice(v.symbol).array for kind in _KINDS for v in getattr(model, kind)}
    scalars = {v.name for kind in _KINDS for v in getattr(model, kind)}
    required = {slice_of(name).array for each in model.requirements for name in each.variables}
    starts = {x for level in model.constraints for u in level.unknowns for x in u.operands}
    if any(name.startswith("#") for name in required) or not starts <= scalars:
        raise NoLoop("a formula for the importer reads an array")
    if not (required - arrays).isdisjoint(_slice(each.symbol).array for each in model.constants):
        raise NoLoop("a requirement reads a list")
