"""The variables of a model's FMU: their value references, and what depends on what."""

from __future__ import annotations

import itertools
import re
import unicodedata
import uuid
from collections.abc import Iterable
from dataclasses import dataclass, fields, is_dataclass

import sympy

from cobond_fmus.errors import ModelError
from cobond_fmus.export.store import digest
from cobond_fmus.language.arrays.slices import pick, slice_of, whole, width
from cobond_fmus.language.arrays.vectors import ARANGE
from cobond_fmus.language.model import (
    TIME,
    Assignment,
    Model,
    Symbol,
    Unit,
    Variable,
    once_per_model,
    total,
)
from cobond_fmus.language.symbolic.calculus import expressions_in, free_symbols
from cobond_fmus.language.symbolic.kinks import kinks_of
from cobond_fmus.language.symbolic.slicing import Values

NO_EVENT = -1e308
NO_NEXT_EVENT = 1e308
DEFAULT_TOLERANCE = 1e-8
SECOND = Unit("s", (0, 0, 1, 0, 0, 0, 0, 0))
_PLAIN = (str, float, int, Unit)
_KINK = "Distance from a kink, in model exchange"


@dataclass(frozen=True)
class Slot:
    references: range
    """One for each element of a long array."""
    role: str
    """In the order of their references: `time`, `parameter`, `input`, `state`, `discrete`,
    `output`, `derivative`, `meter`, `event_time`, `next_event_time`, `missed`; then `indicator`
    and `kink` in a native FMU, or `slope` (three for each input), `tolerance` and `start_time` in
    a Python FMU; then `next_kink_time`."""
    variable: Variable
    """Its symbol is None where it stands in no equation."""

    @property
    def name(self) -> str:
        return self.variable.name

    @property
    def reference(self) -> int:
        return self.references.start


class Layout:
    def __init__(self, slots: Iterable[Slot]) -> None:
        self.slots = tuple(slots)
        """Without long arrays, `slots[n].reference == n`."""
        knowns = self.of("time", "parameter", "input", "state", "discrete")
        self._scalars = {slot.variable.symbol: slot for slot in knowns}
        self._arrays = {slice_of(s.name).array: s for s in knowns if width(s.name) > 1}

    def of(self, *roles: str) -> tuple[Slot, ...]:
        return tuple(slot for slot in self.slots if slot.role in roles)

    def count(self, *roles: str) -> int:
        """Of the FMU's variables in these roles, or of all."""
        return sum(len(slot.references) for slot in (self.of(*roles) if roles else self.slots))

    def known(self, variable: Symbol) -> tuple[str, range] | None:
        """The role and references of what no block gives, or of a slice of that."""
        if slot := self._scalars.get(variable):
            return slot.role, slot.references
        if self._arrays and (slot := self._arrays.get((piece := slice_of(variable.name)).array)):
            return slot.role, pick(slot.references, piece.positions)
        return None


def identifier(model: Model) -> str:
    """The model's name, made safe for C and for file names."""
    plain = unicodedata.normalize("NFKD", model.name).encode("ascii", "ignore").decode()
    name = re.sub(r"\W", "_", plain)[:100]
    return name if name[:1].isalpha() else f"model_{name}"


@once_per_model
def token(model: Model) -> str:
    """The instantiation token, or GUID: the same for the same model."""
    return "{" + str(uuid.UUID(digest(_spelled_out(model))[:32])) + "}"


def _spelled_out(item: object) -> str:
    """Like `repr`, without SymPy's printer, which would take half the time of a large build."""
    if item is None or isinstance(item, _PLAIN):
        return repr(item)
    if isinstance(item, sympy.Symbol):
        return repr(item.name)
    if isinstance(item, Variable):
        return repr([value for key, value in vars(item).items() if key != "symbol"])
    if isinstance(item, sympy.Basic) and item.args:
        parts = item.args
    elif is_dataclass(item):
        parts = tuple(getattr(item, field.name) for field in fields(item))
    elif isinstance(item, tuple):
        parts = item
    else:
        return repr(item)
    return f"{type(item).__name__}({','.join(map(_spelled_out, parts))})"


def layout(model: Model, backend: str, fmi: int) -> Layout:
    groups = {
        "time": [Variable("time", TIME, SECOND, "Simulation time")],
        "parameter": list(model.parameters),
        "input": list(model.inputs),
        "state": list(model.states),
        "discrete": list(model.discretes),
        "output": list(model.outputs),
        "derivative": [
            Variable(f"der({x.name})", symbol, _per_second(x.unit), f"Rate of change of {x.name}")
            for x, symbol in zip(model.states, model.derivatives, strict=True)
        ],
        "meter": [meter.variable for meter in model.meters],
    }
    if model.has_events:
        groups["event_time"] = [
            Variable("cobond.event_time", None, SECOND, "First event inside the last step")
        ]
        groups["next_event_time"] = [
            Variable("cobond.next_event_time", None, SECOND, "Next known time event")
        ]
        # 1 while a When has not fired, though its updates would have changed something at the
        # start, when its condition was true already.
        groups["missed"] = [
            Variable(
                whole(f"cobond.missed_{n}", width(switch.symbol.name)), None, None, switch.text
            )
            for n, switch in enumerate(model.unfired_at_start, 1)
        ]
    kinks = kinks_of(model)
    if backend == "native":
        watched = [switch for switch in model.switches if switch.at is None]
        groups["indicator"] = [
            Variable(
                whole(f"cobond.indicator_{n}", width(switch.symbol.name)), None, None, switch.text
            )
            for n, switch in enumerate(watched, 1)
        ]
        groups["kink"] = [
            Variable(whole(f"cobond.kink_{n}", kink.count), None, None, _KINK)
            for n, kink in enumerate(kinks.watched, 1)
        ]
    else:
        groups["slope"] = [
            Variable(f"cobond.{u.name}.slope_{n}", None, None, f"Derivative {n} of {u.name}", 0.0)
            for u in model.inputs
            for n in (1, 2, 3)
        ]
        if fmi == 3:
            groups["tolerance"] = [
                Variable("cobond.tolerance", None, None, "Relative tolerance", DEFAULT_TOLERANCE)
            ]
            groups["start_time"] = [Variable("cobond.start_time", None, SECOND, "Start time", 0.0)]
    if kinks.timed:
        groups["next_kink_time"] = [
            Variable("cobond.next_kink_time", None, SECOND, "Next known time of a kink")
        ]
    pairs = [(role, variable) for role, variables in groups.items() for variable in variables]
    seen = set()
    for _, variable in pairs:
        if variable.name in seen:
            raise ModelError(f"{model.name}: two variables are named {variable.name}. Rename one.")
        seen.add(variable.name)
    ends = itertools.accumulate((width(variable.name) for _, variable in pairs), initial=0)
    spans = zip(itertools.pairwise(ends), pairs, strict=True)
    return Layout(Slot(range(*span), *pair) for span, pair in spans)


def _per_second(unit: Unit | None) -> Unit | None:
    if unit is None:
        return None
    kg, m, s, *others = unit.exponents
    name = unit.name if unit.name.isalnum() else f"({unit.name})"
    return Unit(f"{name}/s", (kg, m, s - 1, *others), unit.factor)


class Dependencies:
    """Which times, parameters, inputs, states, discretes and switches a symbol is computed from.

    A slice depends on other slices position by position. Through a sum, anything depends on all the
    elements of a slice, which is written `total(slice, count)`.
    """

    def __init__(self, model: Model) -> None:
        self._roots = {delay.symbol: frozenset({TIME, delay.symbol}) for delay in model.delays}
        self._befores = {delay.symbol: delay.before for delay in model.delays}
        self._indicators = Values({s.symbol: s.indicator for s in model.switches})
        self._starts = Values({start.target: start.value for start in model.starts})
        constants = {ARANGE, *(slice_of(constant.name).array for constant in model.constants)}
        for each in free_symbols(expressions_in(model)) if model.pieces else ():
            if slice_of(each.name).array in constants:
                self._roots[each] = frozenset()
        for block in model.blocks:
            if not isinstance(block, Assignment):
                roots = self.direct(*block.residuals) - set(block.unknowns)
                self._roots.update(dict.fromkeys(block.unknowns, roots))
            elif width(block.target.name) == 1:
                self._roots[block.target] = _summed(self.direct(block.value))
            else:
                self._roots[block.target] = self.direct(block.value)

    def direct(self, *expressions: Symbol) -> frozenset[Symbol]:
        """The dependencies between events, while the switches are constant."""
        symbols = {s for e in expressions for s in getattr(e, "free_symbols", ())}
        return frozenset().union(*(self._roots.get(s, {s}) for s in symbols))

    def _behind(self, root: Symbol, formulas: Values) -> frozenset[Symbol] | None:
        """The dependencies of its formula, if it has one."""
        is_sum = isinstance(root, total)
        if (formula := formulas.get(root.args[0] if is_sum else root)) is None:
            return None
        return _summed(self.direct(formula)) if is_sum else self.direct(formula)

    def at_start(self, roots: frozenset[Symbol]) -> frozenset[Symbol]:
        """A start value that is computed stands for its formula."""
        found = ((root, self._behind(root, self._starts)) for root in self._through_delays(roots))
        return frozenset().union(*({root} if own is None else own for root, own in found))

    def _through_delays(self, roots: frozenset[Symbol]) -> frozenset[Symbol]:
        """With what the delays among these dependencies take their first values from."""
        while more := {
            root
            for s in roots
            if s in self._befores
            for root in self.through_switches(self._befores[s])
        }.difference(roots):
            roots |= more
        return roots

    def through_switches(self, expression: Symbol) -> frozenset[Symbol]:
        """The dependencies at the start and at events, when switches follow their indicators."""
        found: set[Symbol] = set()
        pending = set(self.direct(expression))
        while pending:
            symbol = pending.pop()
            found.add(symbol)
            pending |= (self._behind(symbol, self._indicators) or set()) - found
        return frozenset(found)


def _summed(roots: frozenset[Symbol]) -> frozenset[Symbol]:
    return frozenset(
        total(root, width(root.name)) if root.is_Symbol and width(root.name) > 1 else root
        for root in roots
    )
