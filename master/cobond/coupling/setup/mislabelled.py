"""FMUs that declare their continuous signals discrete."""

from __future__ import annotations

from dataclasses import replace

from cobond.importer.description import Variable
from cobond.system import Member, System


def _is_stepwise_real(variable: Variable) -> bool:
    is_signal = variable.causality in ("input", "output", "local")
    return is_signal and variable.type == "Float64" and variable.variability == "discrete"


def _is_suspect(member: Member) -> bool:
    fmu, interface = member.fmu, member.fmu.co_simulation
    if interface is None or fmu.fmi == 3 or fmu.model_exchange or fmu.extensions.get_after_set:
        return False
    variables = [v for v in fmu.variables.values() if v.causality != "independent"]
    return (
        interface.variable_step
        and member.step is None
        and any(map(_is_stepwise_real, variables))
        and not any(variable.is_continuous for variable in variables)
    )


def relabelled(system: System) -> tuple[System, list[str]]:
    """Some exporters call every variable discrete. Under a tolerance each step would then be a
    jump to be located, without end. A fixed step takes them at their word.
    """
    members, notes = list(system.members), []
    for number, member in enumerate(members):
        if system.settings.step is None and _is_suspect(member):
            variables = {
                name: replace(v, variability="continuous") if _is_stepwise_real(v) else v
                for name, v in member.fmu.variables.items()
            }
            members[number] = replace(member, fmu=replace(member.fmu, variables=variables))
            notes.append(
                f"{member.name} declares all its real signals discrete, and they are taken as "
                f"continuous. If it is a sampled block, set components.{member.name}.step."
            )
    return replace(system, members=tuple(members)), notes
