"""Packs stickler.c as FMUs with chosen capabilities, and couples them into the benchmarks."""

import shutil
from math import pi
from pathlib import Path

import numpy as np
from scipy.linalg import expm

from cobond.importer.binary import PLATFORM, SUFFIX
from cobond_fmus.export.compiler import cached_library, find_compiler
from cobond_fmus.export.store import cached
from support.optional import need

FAULTS = ("", "segfault", "abort", "exit", "hang", "error", "fatal", "nan", "terminate", "kick")
_PARAMETERS = "a1 a2 b1 b2 c1 c2 d1 d2 fault fault_time longest forgets work grain"
_CAPABILITIES = {
    "v": ("canHandleVariableCommunicationStepSize",) * 2,
    "r": ("canGetAndSetFMUstate", "canGetAndSetFMUState"),
    "d": ("providesDirectionalDerivative", "providesDirectionalDerivatives"),
    "i": ("canInterpolateInputs", "providesIntermediateUpdate"),
    "e": (None, "hasEventMode"),
}


def _description(fmi, letters):
    rows = [("x", 'causality="output" initial="exact"', "0")]
    rows += [("v", 'causality="output" initial="exact"', "0"), ("y", 'causality="output"', None)]
    update = ' intermediateUpdate="true"' * (fmi == 3 and "i" in letters)
    rows += [(name, f'causality="input"{update}', "0") for name in ("u1", "u2")]
    fixed = 'causality="parameter" variability="fixed"'
    rows += [(name, fixed, "1e300" if name == "longest" else "0") for name in _PARAMETERS.split()]
    rows += [("gear", 'causality="input" variability="discrete"', "0")]
    rows += [("gear_seen", 'causality="output" variability="discrete"', None)]
    variables = []
    for number, (name, role, start) in enumerate(rows, 1):
        kind = [("Real", "Float64"), ("Integer", "Int32")]["gear" in name][fmi - 2]
        head = f'name="{name}" valueReference="{number}" {role}'
        start = f' start="{start}"' if start else ""
        old = f"<ScalarVariable {head}><{kind}{start}/></ScalarVariable>"
        variables.append(f"<{kind} {head}{start}/>" if fmi == 3 else old)
    needs = {1: "", 2: "", 3: "4 5", len(rows): str(len(rows) - 1)}
    said = {n: "" if "u" in letters else f' dependencies="{d}"' for n, d in needs.items()}
    flags = " ".join(f'{_CAPABILITIES[c][fmi - 2]}="true"' for c in letters if c in _CAPABILITIES)
    if fmi == 3:
        variables.append('<Float64 name="time" valueReference="0" causality="independent"/>')
        structure = "".join(f'<Output valueReference="{n}"{d}/>' for n, d in said.items())
        structure += "".join(
            f'<InitialUnknown valueReference="{n}"{said[n]}/>' for n in said if n > 2
        )
    else:
        listed = [f'<Unknown index="{n}"{d}/>' for n, d in said.items()]
        structure = f"<Outputs>{''.join(listed)}</Outputs>"
        structure += f"<InitialUnknowns>{''.join(listed[2:])}</InitialUnknowns>"
    token = "instantiationToken" if fmi == 3 else "guid"
    return (
        f'<fmiModelDescription fmiVersion="{fmi}.0" modelName="Stickler" {token}="-{letters}">'
        f'<CoSimulation modelIdentifier="stickler" {flags}/>'
        f"<ModelVariables>{''.join(variables)}</ModelVariables>"
        f"<ModelStructure>{structure}</ModelStructure></fmiModelDescription>"
    )


def fmu(fmi, letters):
    """Letters: variable step, rollback, directional derivatives, inputs within a step, event mode,
    unsaid dependencies, and tolerating a get after a set."""
    need(find_compiler(), "needs a C compiler")
    library = cached_library("stickler", [Path(__file__).with_suffix(".c")])
    description = _description(fmi, letters)

    def fill(folder):
        binaries = folder / "Stickler" / "binaries" / PLATFORM
        binaries.mkdir(parents=True)
        shutil.copy(library, binaries / f"stickler{SUFFIX}")
        (folder / "Stickler" / "modelDescription.xml").write_text(description)

    key = f"{library.parent.name}-{fmi}{letters}-{len(description)}"
    return str(cached("test", key, fill) / "Stickler")


def part(fmi, letters, start=None, **parameters):
    if "fault" in parameters:
        parameters["fault"] = FAULTS.index(parameters["fault"])
    return {"fmu": fmu(fmi, letters), "parameters": parameters, "start": start or {}}


def scenario(components, signals=(), stop_time=1.0, output_interval=0.01, **more):
    experiment = {"stop_time": stop_time, "output_interval": output_interval}
    return {
        "experiment": {**experiment, **more.pop("experiment", {})},
        "components": components,
        "connections": {"signals": [list(pair) for pair in signals]},
        **more,
    }


_GROUND, _TIE, _DAMPING = 4 * pi**2, 16 * pi**2, 2.0


def two_masses(fmi, letters, **extra):
    """Cut so that the tie's force feeds through. `extra` goes to the right one."""
    tie = {"b1": _TIE, "b2": _DAMPING, "c1": _TIE, "c2": _DAMPING, "d1": -_TIE, "d2": -_DAMPING}
    left = part(fmi, letters, {"x": 1.0}, a1=-_GROUND, b1=1.0)
    right = part(fmi, letters, {"v": 10.0}, a1=-_GROUND - _TIE, a2=-_DAMPING, **tie, **extra)
    signals = [("left.x", "right.u1"), ("left.v", "right.u2"), ("right.y", "left.u1")]
    return scenario({"left": left, "right": right}, signals)


def two_masses_exact(times):
    """Columns: the left position and velocity, then the right ones."""
    own, damping = -_GROUND - _TIE, _DAMPING
    rates = [
        [0, 1, 0, 0],
        [own, -damping, _TIE, damping],
        [0, 0, 0, 1],
        [_TIE, damping, own, -damping],
    ]
    return np.array([expm(np.array(rates) * t) @ [1, 0, 0, 10] for t in times])


def split_mass(fmi, letters):
    driven = part(fmi, letters, {"x": 1.0}, a1=-100, a2=-1, b1=1, c1=-100, c2=-1, d1=1)
    dragged = part(fmi, letters, {"x": 1.0}, b1=1, c1=-50, c2=-0.5, d1=-2)
    signals = [("driven.y", "dragged.u1"), ("dragged.y", "driven.u1")]
    return scenario({"driven": driven, "dragged": dragged}, signals)
