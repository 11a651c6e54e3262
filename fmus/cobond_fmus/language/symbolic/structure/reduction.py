"""Index reduction, for equations that tie states to each other.

Pantelides' algorithm says which equations to differentiate. All are kept, so that no constraint
can drift, and only as many variables stay states as the constraints leave free: the rest, and
their derivatives, become plain unknowns (the dummy derivatives of Mattsson and Söderlind).

Where no one choice is regular everywhere, as between a pendulum's x and y, the states are
coordinates along the constraints' tangent. An event chooses them anew as the tangent turns.
"""

from __future__ import annotations

import itertools
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import sympy

from cobond_fmus.errors import ModelError
from cobond_fmus.language.model import (
    TIME,
    Assignment,
    Event,
    Expr,
    Implicit,
    Model,
    Switch,
    Symbol,
    Variable,
)
from cobond_fmus.language.structure import differentiations, quoted
from cobond_fmus.language.symbolic.calculus import (
    ONE,
    apply,
    derivative,
    substitute,
    symbol,
)
from cobond_fmus.language.symbolic.joining import Residual
from cobond_fmus.language.symbolic.requirements import formula_of
from cobond_fmus.language.symbolic.structure.selection import Ambiguous, Dependent, select
from cobond_fmus.starts import Constraint, Coordinates, Level, Unknown

_MOST_TILT = 2.0
"""The sum of tan² of the angles between the states' directions and the tangents, at which states
are chosen anew. For a pendulum's position and velocity that is 45°, halfway to the singularity."""


class NeedsRate(ModelError):
    """The equations would have to differentiate an input."""


def _rate(variable: Symbol, order: int = 1) -> Symbol:
    return symbol("der(" * order + variable.name + ")" * order)


class Reduction:
    """Afterwards, `residuals` can be solved for the keys of `guesses`, from the model's states."""

    def __init__(
        self,
        model: Model,
        residuals: Sequence[Residual],
        guesses: Mapping[Symbol, float],
        aliases: Sequence[Assignment],
        given: Collection[str],
        held: Collection[str],
    ) -> None:
        self.model, self.residuals, self.guesses = model, list(residuals), dict(guesses)
        self._given = given
        self._starts = {start.target: start.value for start in model.starts}
        self._aliases = {alias.target: alias.value for alias in aliases}
        self._declared = {state.symbol: state for state in model.states}
        self._varying = {v.symbol for v in model.inputs if v.name not in held}
        self._parameters = {v.symbol for v in model.parameters}
        self._updated = {update.target for update in model.updates}
        self._added: dict[str, list[Any]] = {"parameters": [], "states": [], "discretes": []}
        self._tilt: list[Expr] = []
        self._updates: list[Assignment] = []
        self._blocks: list[Assignment] = []
        self._references: dict[Symbol, Symbol] = {}
        self._demoted: set[Symbol] = set()
        self._levels: list[Level] = []
        self._reduce()

    def _reduce(self) -> None:
        derivatives = set(self.model.derivatives)
        variables = [*self._declared, *(x for x in self.guesses if x not in derivatives)]
        index = {x: (n, 0) for n, x in enumerate(variables)}
        index |= {x: (n, 1) for n, x in enumerate(self.model.derivatives)}
        orders = [
            dict(sorted(index[s] for s in value.free_symbols if s in index))
            for value, _ in self.residuals
        ]
        lowest = [int(x in self._declared) for x in variables]
        counts, highest = differentiations(orders, lowest)
        if not any(counts):
            return
        self._moving = {
            _rate(x, k) for x, d in zip(variables, highest, strict=True) for k in range(d)
        }
        for x, order in zip(variables, highest, strict=True):
            self.guesses |= {_rate(x, k): 0.0 for k in range(1, order + 1)}
        forms = {n: self._differentiated(self.residuals[n], c) for n, c in enumerate(counts) if c}
        for level in range(max(counts), 0, -1):
            constraints, slopes = [], []
            for n in (n for n in forms if counts[n] >= level):
                value, text = forms[n][counts[n] - level]
                top = [j for j, order in orders[n].items() if order + counts[n] == highest[j]]
                tied = [_rate(variables[j], highest[j] - level) for j in top]
                found = {x: derivative(value, {x: ONE}) for x in tied}
                constraints.append(Residual(value, text))
                slopes.append({x: slope for x, slope in found.items() if slope != 0})
            pairs = zip(variables, highest, strict=True)
            self._choose([_rate(x, d - level) for x, d in pairs if d >= level], constraints, slopes)

    def _differentiated(self, residual: Residual, count: int) -> list[Residual]:
        """The equation and its derivatives, which join the others."""
        forms = [residual]
        for _ in range(count):
            value, text = forms[-1]
            if any(value.has(delay.symbol) for delay in self.model.delays):
                raise ModelError(f"`{residual.text}` ties a state to a delayed signal")
            if inputs := sorted(s.name for s in value.free_symbols & self._varying):
                raise NeedsRate(
                    f"`{residual.text}` ties a state to the input {inputs[0]}, whose rate of "
                    "change is not known"
                )
            rates = {x: _rate(x) for x in value.free_symbols & self._moving} | {TIME: ONE}
            try:
                forms.append(Residual(derivative(value, rates), text))
            except ModelError as error:
                raise ModelError(
                    f"`{text}` ties states to each other, but {error}. Write the curve as a formula"
                ) from None
        self.residuals += forms[1:]
        return forms

    def _choose(
        self,
        variables: Sequence[Symbol],
        constraints: Sequence[Residual],
        slopes: Sequence[Mapping[Symbol, Expr]],
    ) -> None:
        """Choose the states among the variables of one level."""
        tied = {x for row in slopes for x in row}
        reluctance = {x: (x in self._declared) + (x in self._updated) for x in variables}
        try:
            dependent, ambiguous = select(slopes, reluctance, self._parameters)
        except Dependent as error:
            texts = quoted([constraints[n].text for n in error.rows])
            raise ModelError(
                f"{texts} repeat or contradict each other. Remove one of them"
            ) from None
        calculated = dependent.union(*(each.candidates for each in ambiguous))
        for x in (x for x in variables if x in calculated and x in self._declared):
            if x in self._updated:
                raise ModelError(
                    f"an event sets {x.name}, which {quoted([c.text for c in constraints])} "
                    "determine. Let it set a state that no constraint determines"
                )
            self._demoted.add(x)
            self.guesses[x] = self._declared[x].start or 0.0
        coordinates = [self._along_tangent(each, slopes) for each in ambiguous]
        for x in (x for x in variables if x not in calculated and x not in self._declared):
            tied.add(x)
            coordinates.append(Coordinates((self._new_state({x: ONE}).name,), (x.name,)))
        for x in (x for x in variables if x in calculated):
            self._references[x] = symbol(f"cobond.guess_{len(self._references) + 1}")
        self._levels.append(
            Level(
                tuple(self._unknown(x) for x in variables if x in tied),
                tuple(map(self._constraint, constraints, slopes)),
                tuple(coordinates),
            )
        )

    def _new(self, kind: str, stem: str, description: str) -> Symbol:
        name = f"cobond.{stem}_{len(self._added[kind]) + 1}"
        self._added[kind].append(Variable(name, symbol(name), None, description, 0.0))
        return symbol(name)

    def _new_state(self, weights: Mapping[Symbol, Expr]) -> Symbol:
        names = ", ".join(x.name for x in weights)
        state = self._new("states", "state", f"The state that stands for {names}")
        self.guesses[_rate(state)] = 0.0
        for order in (0, 1):
            total = sympy.Add(*(weight * _rate(x, order) for x, weight in weights.items()))
            text = f"the choice of states among {names}"
            self.residuals.append(Residual(_rate(state, order) - total, text))
        return state

    def _along_tangent(
        self, among: Ambiguous, slopes: Sequence[Mapping[Symbol, Expr]]
    ) -> Coordinates:
        weights = [
            {x: self._new("discretes", "weight", f"Weight of {x.name}") for x in among.candidates}
            for _ in range(among.count)
        ]
        states = [self._new_state(row) for row in weights]
        basis: list[dict[Symbol, Expr]] = []
        for state, own in zip(states, weights, strict=True):
            # How each variable moves along the constraints, when this state alone grows by one.
            tangent = {
                x: symbol(f"#slope({x.name}, {state.name})")
                for x in (*among.candidates, *among.followers)
            }
            self.guesses |= dict.fromkeys(tangent.values(), 0.0)
            for row in (*(slopes[n] for n in among.rows), *weights):
                total = sympy.Add(*(row[x] * tangent[x] for x in row if x in tangent))
                self.residuals.append(Residual(total - int(row is own), "the tangent"))
            self._tilt += [-ONE, *(tangent[x] ** 2 for x in among.candidates)]
            basis.append(self._orthonormal({x: tangent[x] for x in among.candidates}, basis))
            self._updates += [Assignment(own[x], weight) for x, weight in basis[-1].items()]
            self._updates.append(Assignment(state, sum(w * x for x, w in basis[-1].items())))
        return Coordinates(
            tuple(state.name for state in states),
            tuple(x.name for x in among.candidates),
            tuple(weight.name for row in weights for weight in row.values()),
        )

    def _orthonormal(
        self, vector: Mapping[Symbol, Expr], basis: Sequence[Mapping[Symbol, Expr]]
    ) -> dict[Symbol, Expr]:
        """One step of Gram and Schmidt."""

        def named(value: Expr) -> Symbol:
            self._blocks.append(Assignment(symbol(f"#basis{len(self._blocks)}"), value))
            return self._blocks[-1].target

        shares = [named(sum(other[x] * entry for x, entry in vector.items())) for other in basis]
        rest = {
            x: named(entry - sum(s * other[x] for s, other in zip(shares, basis, strict=True)))
            for x, entry in vector.items()
        }
        square = named(sum(entry**2 for entry in rest.values()))
        return {x: named(entry / apply(sympy.Pow, square, ONE / 2)) for x, entry in rest.items()}

    def _unknown(self, x: Symbol) -> Unknown:
        state, guess = self._declared.get(x), self._references.get(x)
        value = (state.start or 0.0) if state else self.guesses[x]
        is_given = x.name in self._given or x in self._starts
        names: dict[str, int] = {}
        formula = formula_of(self._starts.pop(x), names) if x in self._starts else ""
        place = guess.name if guess else ""
        return Unknown(x.name, value, bool(state), is_given, place, formula, tuple(names))

    def _constraint(self, residual: Residual, slopes: Mapping[Symbol, Expr]) -> Constraint:
        model = self.model
        switches = {
            switch.symbol: replace(switch, indicator=substitute(switch.indicator, self._aliases))
            for switch in model.switches
        }
        names = {x.name: n for n, x in enumerate(slopes)}
        value, *rest = (formula_of(e, names, switches) for e in (residual.value, *slopes.values()))
        known = {v.symbol for v in (*model.parameters, *model.discretes, *model.inputs)}
        known = (known - self._varying) | {TIME, *self._moving}
        if others := sorted(name for name in names if symbol(name) not in known):
            raise ModelError(
                f"`{residual.text}` ties states to each other, so its conditions may read only "
                f"states, parameters and the time, and not {others[0]}"
            )
        return Constraint(f"`{residual.text}`", value, tuple(names), tuple(rest))

    def finished(self, blocks: Sequence[Assignment | Implicit]) -> Model:
        """The model with these blocks, which solve the `residuals`."""
        model, added = self.model, self._added
        result = list(itertools.chain.from_iterable(map(self._near_references, blocks)))
        guesses = {parameter.name for parameter in added["parameters"]}
        states = (*(x for x in model.states if x.symbol not in self._demoted), *added["states"])
        demoted = (x.calculated() for x in model.states if x.symbol in self._demoted)
        switches, events = model.switches, model.events
        if self._tilt:
            tilt = sympy.Add(*self._tilt) - _MOST_TILT
            switches += (Switch(symbol("#choice"), tilt, False, "a new choice of states"),)
            events += (Event(switches[-1].symbol, tuple(self._updates)),)
        return replace(
            model,
            parameters=(*model.parameters, *added["parameters"]),
            states=states,
            derivatives=tuple(_rate(state.symbol) for state in states),
            outputs=(*demoted, *model.outputs),
            discretes=(*model.discretes, *added["discretes"]),
            blocks=(
                *result,
                *self._blocks,
                *map(Assignment, self._aliases, self._aliases.values()),
            ),
            switches=switches,
            events=events,
            starts=tuple(map(Assignment, self._starts, self._starts.values())),
            constraints=tuple(
                replace(
                    level,
                    unknowns=tuple(
                        u if u.guess in guesses else replace(u, guess="") for u in level.unknowns
                    ),
                )
                for level in self._levels
            ),
        )

    def _near_references(self, block: Assignment | Implicit) -> list[Assignment | Implicit]:
        """Newton's method seeks an offset from a parameter, which lets start values pick a root."""
        if isinstance(block, Assignment) or self._references.keys().isdisjoint(block.unknowns):
            return [block]
        offsets = {x: symbol(f"#offset({x.name})") for x in block.unknowns if x in self._references}
        values = {x: self._references[x] + offset for x, offset in offsets.items()}
        for x in offsets:
            at = self._references[x]
            text = f"Where Newton's method looks for {x.name}"
            self._added["parameters"].append(Variable(at.name, at, None, text, self.guesses[x]))
        pairs = zip(block.unknowns, block.guesses, strict=True)
        moved = Implicit(
            tuple(offsets.get(x, x) for x in block.unknowns),
            tuple(substitute(residual, values) for residual in block.residuals),
            tuple(0.0 if x in offsets else guess for x, guess in pairs),
            block.names,
        )
        return [moved, *map(Assignment, values, values.values())]
