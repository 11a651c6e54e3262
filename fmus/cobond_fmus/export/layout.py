"""The variables of a model's FMU: their value references, and what depends on what."""

from __future__ import annotations

import re
import unicodedata
import uuid
from dataclasses import dataclass, fields, is_dataclass

import sympy

from cobond_fmus.errors import ModelError
from cobond_fmus.export.store import digest
from cobond_fmus.language.model import (
    TIME,
    Assignment,
    Model,
    Symbol,
    Unit,
    Variable,
    once_per_model,
)
from cobond_fmus.language.symbolic.kinks import kinks_of

NO_EVENT = -1e308
NO_NEXT_EVENT = 1e308
DEFAULT_TOLERANCE = 1e-8
SECOND = Unit("s", (0, 0, 1, 0, 0, 0, 0, 0))


@dataclass(frozen=True)
class Slot:
    reference: int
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


@dataclass(frozen=True)
class Layout:
    slots: tuple[Slot, ...]
    """`slots[n].reference == n`."""

    def of(self, *roles: str) -> tuple[Slot, ...]:
        return tuple(slot for slot in self.slots if slot.role in roles)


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
    if item is None or isinstance(item, str | float | int | Unit):
        return repr(item)
    if isinstance(item, sympy.Symbol):
        return repr(item.name)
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
            Variable(f"cobond.missed_{n}", None, None, switch.text)
            for n, switch in enumerate(model.unfired_at_start, 1)
        ]
    kinks = kinks_of(model)
    if backend == "native":
        watched = [switch for switch in model.switches if switch.at is None]
        groups["indicator"] = [
            Variable(f"cobond.indicator_{n}", None, None, switch.text)
            for n, switch in enumerate(watched, 1)
        ]
        groups["kink"] = [
            Variable(f"cobond.kink_{n + 1}", None, None, "Distance from a kink, in model exchange")
            for n in range(len(kinks.watched))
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
    return Layout(tuple(Slot(n, role, variable) for n, (role, variable) in enumerate(pairs)))


def _per_second(unit: Unit | None) -> Unit | None:
    if unit is None:
        return None
    kg, m, s, *others = unit.exponents
    name = unit.name if unit.name.isalnum() else f"({unit.name})"
    return Unit(f"{name}/s", (kg, m, s - 1, *others), unit.factor)


class Dependencies:
    """Which times, parameters, inputs, states, discretes and switches a symbol is computed from."""

    def __init__(self, model: Model) -> None:
        self._roots = {delay.symbol: frozenset({TIME, delay.symbol}) for delay in model.delays}
        self._befores = {delay.symbol: delay.before for delay in model.delays}
        self._switches = {switch.symbol: switch for switch in model.switches}
        for block in model.blocks:
            if isinstance(block, Assignment):
                self._roots[block.target] = self.direct(block.value)
            else:
                roots = self.direct(*block.residuals) - set(block.unknowns)
                self._roots.update(dict.fromkeys(block.unknowns, roots))

    def direct(self, *expressions: Symbol) -> frozenset[Symbol]:
        """The dependencies between events, while the switches are constant."""
        symbols = {s for e in expressions for s in getattr(e, "free_symbols", ())}
        return frozenset().union(*(self._roots.get(s, {s}) for s in symbols))

    def through_delays(self, roots: frozenset[Symbol]) -> frozenset[Symbol]:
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
            if switch := self._switches.get(symbol):
                pending |= self.direct(switch.indicator, switch.at) - found
        return frozenset(found)
