"""What makes a linear model misleading at its point, such as a controller at its limit."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import sympy

from cobond.analysis.linear.boxes import ExchangeBox
from cobond.analysis.linear.plant import Plant
from cobond.messages import listed
from cobond_fmus.language.model import TIME, Assignment, Expr, Symbol
from cobond_fmus.language.symbolic.calculus import reads, targets


def caveats(plant: Plant) -> Iterator[str]:
    if limited := _limited(plant):
        yield (
            f"A limit is active at this point: {listed(limited)}. Nothing passes through it, so a "
            "loop through it is open. Linearise at another point, or widen the limit."
        )
    model = plant.flat.model
    discretes = {variable.symbol for variable in model.discretes}
    if pulsed := [
        s.text for s in model.switches if s.at is not None and s.at.free_symbols & discretes
    ]:
        yield (
            f"{listed(pulsed)} switches by the clock, and is frozen as it is now. If it stands for "
            "a mean value, as in PWM, put that in its place."
        )
    linked = [source for link in plant.system.links for source, _ in link.terms]
    for name, box in plant.boxes.items():
        if isinstance(box, ExchangeBox) and box.inner.next_time < math.inf:
            yield f"{name} has time events. What it samples is held, so a loop through it is open."
        if box.method.startswith("differences with rollback"):
            yield (
                f"{name} gives no access to its states, so they are fitted to its step responses. "
                "That misses modes which its inputs do not excite, its outputs do not show, or "
                "which are faster than that step."
            )
            continue
        ports = {each for port in box.member.ports.values() for each in (port.shared, port.summed)}
        own = [s for s in dict.fromkeys(linked) if s.member == name and s.variable not in ports]
        for signal, row in zip(own, box.slopes(own)[len(box.x) :], strict=True):
            variable = box.member.fmu.variables[signal.variable]
            if variable.is_continuous and variable.feeds_from != () and not row.any():
                yield (
                    f"{plant.label(signal)} = {box.get(signal):.6g} follows no state or input at "
                    "this point, as at an active limit. A loop through it is open."
                )


def _limited(plant: Plant) -> list[str]:
    """Each `where`, `minimum` or `maximum` that gives a constant, and could give a variable."""
    flat, model = plant.flat, plant.flat.model
    known = dict(zip(flat.names, flat.values(plant.time, plant.y), strict=True))
    variables = (*model.parameters, *model.inputs, *model.states, *model.discretes, *model.outputs)
    names = {variable.symbol: variable.name for variable in variables}
    names |= {d: f"der({x.name})" for x, d in zip(model.states, model.derivatives, strict=True)}
    numbers = {symbol: sympy.Float(known[name]) for symbol, name in names.items()}
    switches = zip(model.switches, flat.knowns[flat.first_switch :], strict=True)
    numbers |= {TIME: sympy.Float(plant.time), **{s.symbol: sympy.Float(x) for s, x in switches}}
    constant = {TIME, *(p.symbol for p in model.parameters), *(s.symbol for s in model.switches)}
    ports = {name for port in model.ports for name in (port.shared, port.summed)}

    def number(expression: Expr) -> Any:
        try:
            return expression.xreplace(numbers)
        except (TypeError, ValueError, ZeroDivisionError):
            return sympy.nan

    def is_constant(expression: Expr) -> bool:
        return bool(expression.free_symbols <= constant)

    def limit(expression: Expr) -> Any:
        """The value of the limit that holds the expression, or None."""
        if isinstance(expression, sympy.Piecewise):
            branch = next((e for e, c in expression.args if number(c) is sympy.true), sympy.nan)
            others = [each for each, _ in expression.args]
        elif isinstance(expression, sympy.Min | sympy.Max):
            others, value = list(expression.args), number(expression)
            active = [each for each in others if (number(each) - value).is_zero]
            branch = next((each for each in active if is_constant(each)), None)
            if branch is None:
                return next((x for each in active if (x := limit(each)) is not None), None)
        else:
            return next((x for each in expression.args if (x := limit(each)) is not None), None)
        if is_constant(branch) and not all(map(is_constant, others)):
            return number(branch)
        return limit(branch)

    found: dict[Symbol, Any] = {}
    limited = []
    for block in (*model.blocks, *(update for clock in model.clocks for update in clock.updates)):
        if set(reads(block)) <= constant and block in model.blocks:
            constant.update(targets(block))
        if not isinstance(block, Assignment):
            continue
        if block.target not in numbers:
            numbers[block.target] = number(block.value)
        inherited = (found[each] for each in block.value.free_symbols if each in found)
        if (value := limit(block.value)) is None and (value := next(inherited, None)) is None:
            continue
        if block.target not in names:  # It is told of the variables that it goes into.
            found[block.target] = value
        # A contact that is open, or a diode that blocks, is no limit.
        elif value.is_Number and not (value.is_zero and _is_passive(names[block.target], ports)):
            limited.append(f"{names[block.target]} (at {float(value):.6g})")
    return list(dict.fromkeys(limited))


def _is_passive(name: str, ports: set[str]) -> bool:
    """Whether the variable is of a component that has ports."""
    owner = name.removeprefix("der(").partition(".")[0]
    return any(port.startswith(f"{owner}.") for port in ports)
