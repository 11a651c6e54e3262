"""Runs an SSP, an OSP system or an FMU in another master: peers.py TOOL FILE STEP STOP NAME...

It prints a row of the named variables for each tenth of the run. It is a script, since these
libraries can crash the process that loads them.
"""

import json
import os
import sys

ROWS = 10


def ecospy(path, step, steps, names):
    from ecospy.EcosSimulation import EcosSimulation
    from ecospy.EcosSimulationStructure import EcosSimulationStructure

    if path.endswith(".ssp"):
        simulation = EcosSimulation(step, ssp_path=path)
    else:
        structure = EcosSimulationStructure()
        structure.add_model("fmu", path)
        simulation = EcosSimulation(step, structure=structure)
    simulation.init()
    for _ in range(ROWS):
        simulation.step(steps)
        yield [simulation.get_real(name.replace(".", "::", 1)) for name in names]


def libcosimpy(path, step, steps, names):
    from libcosimpy.CosimExecution import CosimExecution
    from libcosimpy.CosimObserver import CosimObserver
    from libcosimpy.CosimSlave import CosimLocalSlave

    if path.endswith(".ssp"):
        execution = CosimExecution.from_ssp_file(path, round(step * 1e9))
    elif path.endswith(".xml"):
        execution = CosimExecution.from_osp_config_file(path)
    else:
        execution = CosimExecution.from_step_size(round(step * 1e9))
        slave = CosimLocalSlave(path, "fmu")
        execution.add_local_slave(slave)
    observer = CosimObserver.create_last_value()
    execution.add_observer(observer)
    places = []
    for name in names:
        component, _, variable = name.partition(".")
        index = execution.slave_index_from_instance_name(component)
        references = {v.name.decode(): v.reference for v in execution.slave_variables(index)}
        places.append((index, [references[variable]]))
    for _ in range(ROWS):
        assert execution.step(steps)
        yield [observer.last_real_values(*place)[0] for place in places]


if __name__ == "__main__":
    tool, path, step, stop, *names = sys.argv[1:]
    run = {"ecospy": ecospy, "libcosimpy": libcosimpy}[tool]
    rows = run(path, float(step), round(float(stop) / ROWS / float(step)), names)
    print("ROWS", json.dumps([next(rows) for _ in range(ROWS)]), flush=True)
    os._exit(0)  # How they tidy up is not under test.
