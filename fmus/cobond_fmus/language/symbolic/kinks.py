"""Where a model's equations change their form without an event.

A solver that stepped over two such places could miss a whole pulse, with no error to show for it.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import combinations

import sympy

from cobond_fmus.language.arrays.slices import slice_of, width
from cobond_fmus.language.model import TIME, Assignment, Expr, Model, Symbol, lookup, once_per_model
from cobond_fmus.language.symbolic.calculus import (
    ZERO,
    choose,
    expressions_in,
    free_symbols,
    needed_blocks,
    reads,
    substitute,
    targets,
)
from cobond_fmus.language.symbolic.linear import linear_form
from cobond_fmus.language.symbolic.slicing import pieces_of, width_of


@dataclass(frozen=True)
class Kink:
    """The equations change their form where `argument` passes a knot."""

    argument: Expr
    table: int | None = None
    """The table whose x values are the knots. Without one, the only knot is zero."""
    jump: str = field(default="", compare=False)
    """For `sign`, whose value jumps and not only its slope: the call, for messages."""

    @property
    def count(self) -> int:
        """One for each position along the slices in its argument."""
        return width_of(self.argument)


@dataclass(frozen=True)
class Kinks:
    watched: tuple[Kink, ...]
    """Those that act on a state or a switch, at times that the solver has to find."""
    timed: tuple[Kink, ...]
    """Those whose arguments are straight lines in time between events, wherever they act."""
    rates: tuple[Expr, ...]
    """The slopes of those lines."""

    def values(self) -> list[Expr]:
        """What a generated model evaluates for its solver."""
        return [*(kink.argument for kink in (*self.watched, *self.timed)), *self.rates]

    def counts(self) -> list[int]:
        """How many values each of those stands for."""
        return [kink.count for kink in (*self.watched, *self.timed, *self.timed)]


@once_per_model
def kinks_of(model: Model) -> Kinks:
    indicators = [switch.indicator for switch in model.switches if switch.at is None]
    indicators += [delay.signal for delay in model.delays]
    goals = (
        piece for goal in (*model.derivatives, *indicators) for _, piece in pieces_of(model, goal)
    )
    solved = set(needed_blocks(model.blocks, free_symbols(goals)))
    found = [(kink, True) for indicator in indicators for kink in _kinks_in(indicator)]
    for n, block in enumerate(model.blocks):
        expressions = (block.value,) if isinstance(block, Assignment) else block.residuals
        found += [(kink, n in solved) for e in expressions for kink in _kinks_in(e)]
    if not found:
        return Kinks((), (), ())
    motion = _Motion(model)
    watched: dict[Kink, None] = {}
    timed: dict[Kink, Expr] = {}
    # Of sign(v) and abs(v), the one that is kept must be the one that can be named.
    for kink, is_solved in sorted(found, key=lambda entry: not entry[0].jump):
        if motion.varying.isdisjoint(kink.argument.free_symbols):
            continue
        if line := motion.line(kink.argument):
            timed[Kink(line[0], kink.table)] = line[1]
        elif is_solved:
            watched[kink] = None
    return Kinks(tuple(watched), tuple(timed), tuple(timed.values()))


def _kinks_in(expression: Expr) -> Iterator[Kink]:
    arguments = expression.args
    if isinstance(expression, sympy.Piecewise):
        # In the branch that is not taken, a kink rests.
        (then, condition), (otherwise, _) = arguments
        for kink in _kinks_in(then):
            yield Kink(choose(condition, kink.argument, ZERO), kink.table, kink.jump)
        for kink in _kinks_in(otherwise):
            yield Kink(choose(condition, ZERO, kink.argument), kink.table, kink.jump)
        return
    if isinstance(expression, lookup):
        yield Kink(arguments[1], int(arguments[0]))
    elif isinstance(expression, sympy.Abs):
        yield Kink(arguments[0])
    elif isinstance(expression, sympy.sign):
        yield Kink(arguments[0], jump=str(expression))
    elif isinstance(expression, sympy.Min | sympy.Max):
        yield from (Kink(a - b) for a, b in combinations(arguments, 2))
    for argument in arguments:
        yield from _kinks_in(argument)


class _Motion:
    """Which symbols vary between events, and which of those only as straight lines in time."""

    def __init__(self, model: Model) -> None:
        self.varying = {TIME, *(v.symbol for v in (*model.inputs, *model.states))}
        self.varying.update(delay.symbol for delay in model.delays)
        if arrays := {slice_of(each.name).array for each in self.varying if width(each.name) > 1}:
            read = free_symbols(expressions_in(model))
            self.varying.update(each for each in read if slice_of(each.name).array in arrays)
        self._lines: dict[Symbol, Expr] = {TIME: TIME}
        for block in model.blocks:
            if not self.varying.isdisjoint(reads(block)):
                self.varying.update(targets(block))
                if isinstance(block, Assignment) and (line := self.line(block.value)):
                    self._lines[block.target] = line[0]

    def line(self, expression: Expr) -> tuple[Expr, Expr] | None:
        """The expression in terms of the time, and its slope, if it is such a line."""
        if not expression.free_symbols & self.varying <= self._lines.keys():
            return None
        row = linear_form(substitute(expression, self._lines), {TIME})
        return (row.expression(), row.coefficients.get(TIME, ZERO)) if row else None
