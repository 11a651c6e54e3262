"""Bonds that make a system's fast modes, and so would be better inside one FMU."""

from __future__ import annotations

import numpy as np

from cobond.errors import InputError, SimulationError
from cobond.system import Signal, System

_STIFF = 1e4
"""A mode's rate times the run's length. Explicit coupling needs about that many steps for it."""
_SHARE = 0.25
"""d(log rate) / d(log gain of the bond). It is 1 for a damper on a mass, and 1/2 for a spring."""
_MOST_STATES = 300
_MOST_MEMBERS = 100


def stiff_bonds(system: System) -> list[str]:
    """Advice on each, from the system made linear at its start. None without its equations."""
    members = {member.name: member for member in system.members}
    count = sum(v.is_state for member in system.members for v in member.fmu.variables.values())
    is_small = count <= _MOST_STATES and len(members) <= _MOST_MEMBERS
    if not (system.bonds and count and is_small and all(m.has_equations for m in members.values())):
        return []
    givers = (bond.ports[0] for bond in system.bonds)
    sums = [Signal(name, members[name].ports[port].summed) for name, port in givers]
    try:
        rates = _fastest_modes(system, sums)
    except (InputError, SimulationError, np.linalg.LinAlgError):
        return []
    span = system.settings.stop_time - system.settings.start_time
    advice = []
    for bond, rate in zip(system.bonds, rates, strict=True):
        if rate * span > _STIFF:
            labels = [members[name].label(port) for name, port in bond.ports]
            names = dict.fromkeys(f'"{_component(system, *end)}"' for end in bond.ports)
            advice.append(
                f"{', '.join(labels)}: it makes a mode of {rate:.3g} 1/s, which holds explicit "
                f"steps to about {1 / rate:.1g} s. Put [{', '.join(names)}] under [groups]."
            )
    return advice


def _component(system: System, name: str, port: str) -> str:
    """One of the member's components, as the scenario names it."""
    parts = getattr(next(m.recipe for m in system.members if m.name == name), "parts", ())
    names = [part for part, _ in parts]
    head = port.partition(".")[0]
    return name if not names else head if head in names else names[0]


def _fastest_modes(system: System, sums: list[Signal]) -> list[float]:
    """For each bond, the rate of the fastest mode that depends strongly on it."""
    from cobond.analysis.reference.equations import FlatSystem
    from cobond.analysis.reference.integrator import failures_as_errors

    flat, time = FlatSystem(system, probed=sums), system.settings.start_time
    with failures_as_errors(system.name):
        y = flat.start(time)
        slopes = flat.differentiate("rates", time, y)
        calculated = flat.differentiate("outputs", time, y)
    count, model = len(y), flat.model
    values, vectors = np.linalg.eig(slopes[:, :count])
    left = np.linalg.pinv(vectors)
    inputs = {variable.name: count + n for n, variable in enumerate(model.inputs)}
    outputs = {variable.name: n for n, variable in enumerate(model.outputs)}
    members = {member.name: member for member in system.members}
    rates = []
    for signal in sums:
        name = members[signal.member].label(signal.variable)
        pushed = left @ slopes[:, inputs[f"{name}.probe"]]
        shifts = pushed * (calculated[outputs[name], :count] @ vectors)
        rates.append(float(abs(values[abs(shifts) > _SHARE * abs(values)]).max(initial=0.0)))
    return rates
