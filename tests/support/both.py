"""Runs a component, given as the lines of its class, in an FMU and in both references."""

import cobond


def scenario_of(folder, body, head="", **component):
    path = folder / "model.py"
    lines = "".join(f"    {line}\n" for line in body.strip().splitlines())
    path.write_text(f"from cobond_fmus import *\n{head}\nclass Part(Component):\n{lines}")
    return cobond.Scenario().add("part", f"{path}:Part", **component)


def solutions(scenario, backend, tolerance=1e-7, **options):
    """The run, and the reference: CVODE's beside a native FMU, and SciPy's beside a Python one."""
    engine = "kernel" if backend == "native" else "fmpy"
    found = cobond.compare(scenario, backend=backend, engine=engine, tolerance=tolerance, **options)
    return found.result, found.expected
