"""Start values at which a system is at rest, for `experiment.start = "steady"`."""

from __future__ import annotations

import json
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cobond.errors import InputError
from cobond.messages import listed
from cobond.system import Signal, System
from cobond.version import __version__
from cobond_fmus.export.store import cached, digest

if TYPE_CHECKING:
    from cobond.analysis.linear.plant import Plant

_REMEDY = 'Remove start = "steady", and give start values.'


def at_rest(system: System) -> System:
    """With start values for the inputs of the start time. They are cached, to spare SymPy."""
    start = system.settings.start_time
    members = [(m.name, m.fmu.sha256, m.values, m.interface, m.recipe) for m in system.members]
    inputs = [(drive.target, drive.source(start)) for drive in system.drives]
    key = digest(__version__, repr((members, inputs, system.links, system.maps, start)))

    def fill(folder: Path) -> None:
        (folder / "rest.json").write_text(json.dumps(_rest(system)))

    values, warnings = json.loads((cached("steady", key, fill) / "rest.json").read_text())
    started = []
    for member in system.members:
        own = {k: tuple(x) if isinstance(x, list) else x for k, x in values[member.name].items()}
        started.append(replace(member, values={**member.values, **own}))
    warnings = (*system.warnings, *warnings)
    return replace(system, members=tuple(started), warnings=warnings, starts_steady=False)


def refuse_hidden_states(plant: Plant, use: str) -> None:
    from cobond.analysis.linear.running import LinearBox

    if hidden := [name for name, box in plant.boxes.items() if isinstance(box, LinearBox)]:
        raise InputError(
            f"{plant.system.name}: the states of {listed(hidden)} cannot be set, so it cannot "
            f"{use}. Use an FMU with model exchange, or let a run settle."
        )


def _rest(system: System) -> tuple[dict[str, dict[str, Any]], list[str]]:
    """Each member's new values, and warnings."""
    import numpy as np

    from cobond.analysis.linear.points import plant_at, with_values
    from cobond.analysis.linear.sampled import SampledLoops
    from cobond.analysis.linear.steady import come_to_rest
    from cobond.scenario.names import Names

    with plant_at(system, system.settings.start_time) as plant:
        refuse_hidden_states(plant, "start at rest")
        before = plant.point
        warnings = come_to_rest(plant, _REMEDY)
        known = {named.name: named for named in Names(system.members)}
        starts = _start_parameters(plant)
        values: dict[Signal, float] = {}
        for name, old, new in zip(plant.names, before, plant.point.tolist(), strict=True):
            named = known.get(starts.get(name, name))
            if named and named.variable.settable:
                values[named.signal] = new
            elif abs(new - old) > 1e-9 * abs(old):
                raise InputError(
                    f"{system.name}: {name} rests at {new:.6g}, but it takes no start value. "
                    f"{_REMEDY}"
                )
        _, jacobian = SampledLoops(plant, plant.slopes()).relaxation()
        rates = np.linalg.eigvals(jacobian)
        if rates.real.max(initial=0.0) > 1e-7 * abs(rates).max(initial=0.0):
            warnings.append("The steady state at the start is unstable, so the run may leave it.")
    found = {}
    for member in system.members:
        changed = {signal.variable for signal in values if signal.member == member.name}
        found[member.name] = {
            k: x for k, x in with_values(member, values).values.items() if k in changed
        }
    return found, warnings


def _start_parameters(plant: Plant) -> dict[str, str]:
    """For each state that starts from a parameter which has no other use, that parameter."""
    from cobond_fmus.language.symbolic.calculus import reads

    model = plant.flat.model
    names = {v.symbol: v.name for v in (*model.parameters, *model.states, *model.discretes)}
    uses = [s for block in (*model.blocks, *model.updates, *model.starts) for s in reads(block)]
    uses += [symbol for switch in model.switches for symbol in switch.indicator.free_symbols]
    return {names[s.target]: names[s.value] for s in model.starts if uses.count(s.value) == 1}
