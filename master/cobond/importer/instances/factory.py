"""Making and initialising the instance that suits an FMU."""

from __future__ import annotations

from collections.abc import Mapping

from cobond.importer.description import Description, Interface, Value
from cobond.importer.instances.base import Instance, InstanceOptions, Logger


def make_instance(
    name: str, fmu: Description, interface: Interface, options: InstanceOptions, logger: Logger
) -> Instance:
    """Load its library. It is not yet instantiated."""
    if interface is fmu.model_exchange:
        from cobond.importer.instances.exchange import BY_FMI_VERSION

        inner = BY_FMI_VERSION[fmu.fmi](name, fmu, interface, options, logger)
        if options.is_compiled:
            from cobond.importer.adapter.instance import AdapterInstance

            return AdapterInstance(inner)
        from cobond.importer.instances.exchange_solver import ModelExchangeSolver

        return ModelExchangeSolver(inner)
    if interface is fmu.scheduled_execution:
        from cobond.importer.instances.scheduled import Fmi3Scheduled

        return Fmi3Scheduled(name, fmu, interface, options, logger)
    if fmu.fmi == 3:
        from cobond.importer.instances.fmi3 import Fmi3Slave

        return Fmi3Slave(name, fmu, interface, options, logger)
    from cobond.importer.instances.fmi2 import Fmi1Slave, Fmi2Slave

    return (Fmi2Slave if fmu.fmi == 2 else Fmi1Slave)(name, fmu, interface, options, logger)


def prepare(
    instance: Instance,
    values: Mapping[str, Value],
    start: float,
    stop: float,
    tolerance: float | None,
) -> None:
    """Instantiate it, give it its values, and bring it into Initialization Mode."""
    fmu = instance.fmu
    # Python FMUs never see these arguments of the FMI call, so they take them as parameters.
    extras = ((fmu.extensions.tolerance, tolerance), (fmu.extensions.start_time, start))
    values = {**values, **{name: value for name, value in extras if name and value is not None}}
    given = [(fmu.variables[name], value) for name, value in values.items()]
    instance.instantiate()
    if structural := [pair for pair in given if pair[0].causality == "structuralParameter"]:
        instance.configure(structural)
    # 20-sim's FMUs put every value back to its default here.
    instance.set_up_experiment(start, stop, tolerance)
    # FMI 2 takes inputs only once it is initialising, and FMI 1 has no such mode.
    late = "input" if fmu.fmi == 2 else None
    early = [pair for pair in given if pair[0].causality not in ("structuralParameter", late)]
    if fmu.extensions.get_after_set and all(v.type == "Float64" and not v.shape for v, _ in early):
        # Ours work out their start values anew at each call, so one call for all is far cheaper.
        instance.set("Float64", [v.reference for v, _ in early], [value for _, value in early])
    else:
        for variable, value in early:
            instance.write(variable, value)
    instance.enter_initialization(start, stop, tolerance)
    for variable, value in given:
        if variable.causality == late:
            instance.write(variable, value)
