"""An OspSystemStructure.xml, as the keys of a scenario. None of its FMUs' code runs."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

from cobond.errors import InputError
from cobond.importer.archive import parse_xml
from cobond.messages import at, listed, shown, suggest
from cobond.scenario.foreign import osp_step, unused_name
from cobond.scenario.osp.connections import Connections
from cobond.scenario.osp.events import SUFFIXES, Event, read_events, timeline
from cobond.scenario.osp.simulators import Simulator
from cobond.scenario.schema import MAX_COMPONENTS
from cobond.scenario.settings import DEFAULT_DURATION
from cobond.scenario.ssp import documents as xml
from cobond.scenario.ssp.documents import Element
from cobond.scenario.units import note_doubt, noting_doubts

_SECTIONS = (
    *("StartTime", "EndTime", "BaseStepSize", "Algorithm", "Description"),
    *("Simulators", "Functions", "Connections", "EccoConfiguration"),
)
_USUAL_NAME = "OspSystemStructure.xml"
_DEFAULT_STEP = 0.1
"""What libcosim takes where the file gives no BaseStepSize."""
_ECCO_KEYS = {
    "first_step": "StepSize",
    "min_step": "MinimumStepSize",
    "max_step": "MaximumStepSize",
    "safety": "SafetyFactor",
    "min_change": "MinimumChangeRate",
    "max_change": "MaximumChangeRate",
    "proportional_gain": "ProportionalGain",
    "integral_gain": "IntegralGain",
    "relative_tolerance": "RelativeTolerance",
    "absolute_tolerance": "AbsoluteTolerance",
}


def _number(root: Element, path: str) -> float | None:
    element = xml.first(root, path)
    with at(path):
        return None if element is None else xml.real(element.text or "")


def _master(root: Element) -> dict[str, Any]:
    algorithm = (root.findtext("{*}Algorithm") or "fixedStep").strip()
    if algorithm.lower() == "fixedstep":
        step = _number(root, "BaseStepSize")
        if step is not None and step <= 0:
            raise InputError(f"BaseStepSize: must be above 0, not {step:g}.")
        return {"step": step or _DEFAULT_STEP, "plain": True}
    if algorithm.lower() != "ecco":
        raise InputError(f"there is no Algorithm {shown(algorithm)}. Write fixedStep or ecco.")
    given = {key: _number(root, f"EccoConfiguration/{tag}") for key, tag in _ECCO_KEYS.items()}
    if lacking := [_ECCO_KEYS[key] for key, value in given.items() if value is None]:
        raise InputError(f"the Algorithm ecco needs an EccoConfiguration with {listed(lacking)}.")
    return {"ecco": given}


def _simulators(elements: list[Element], folder: Path) -> dict[str, Simulator]:
    if not 0 < len(elements) <= MAX_COMPONENTS:
        raise InputError(f"there are {len(elements):,} simulators. Give 1 to {MAX_COMPONENTS:,}.")
    written = [xml.required(element, "name") for element in elements]
    taken, simulators = set(written), dict[str, Simulator]()
    for given, element in zip(written, elements, strict=True):
        if given in simulators:
            raise InputError(f"two simulators are named {given}. Rename one.")
        name = re.sub(r"^(?=[\d -]|$)|[^\w -]| $", "_", given[:90])
        if name != given:
            taken.add(name := unused_name(name, taken))
            note_doubt(f"The simulator {shown(given)} is called {name} here.")
        with at(given):
            simulators[given] = Simulator.read(name, element, folder)
    return simulators


def _own_step(simulator: Simulator, element: Element, base_step: float | None) -> float | None:
    if not element.get("stepSize") or base_step is None:
        return None
    wanted = xml.real(element.get("stepSize"))
    step = osp_step(wanted, base_step)
    if wanted and abs((step or base_step) - wanted) > 1e-9 * wanted:
        note_doubt(
            f"{simulator.name} steps by {step or base_step:g} s, not {wanted:g} s, since OSP takes "
            "a whole multiple of the base step."
        )
    return step


def _note_scenario_files(folder: Path) -> None:
    files = sorted(p.name for p in folder.glob("scenarios/*") if p.suffix in SUFFIXES)
    if files:
        note_doubt(
            f"OSP's scenario files are not applied: {listed(files)}. To apply one, name it in "
            "place of this file."
        )


def _scenario(root: Element, folder: Path, events: Path | None) -> dict[str, Any]:
    master, end_time = _master(root), _number(root, "EndTime")
    elements = list(xml.every(root, "Simulators/Simulator"))
    simulators = _simulators(elements, folder)
    start_time, changes = _number(root, "StartTime") or 0.0, list[Event]()
    if events is None:
        _note_scenario_files(folder)
    else:
        changes, own_end = read_events(events, simulators, start_time)
        end_time = end_time if own_end is None else own_end
    connections = Connections(root, simulators, {event.name for event in changes})
    components: dict[str, dict[str, Any]] = {}
    inputs = {}
    for simulator, element in zip(simulators.values(), elements, strict=True):
        with at(simulator.name):
            component = components[simulator.name] = {
                "fmu": str(simulator.fmu.origin),
                "process": simulator.is_proxied or None,
                "step": _own_step(simulator, element, master.get("step")),
                "ports": connections.ports[simulator.name],
            }
            for initial in xml.every(element, "InitialValues/InitialValue"):
                variable, value = simulator.initial_value(initial)
                name = f"{simulator.name}.{variable.name}"
                if not variable.settable:
                    note_doubt(f"{name} is calculated, so its initial value has no effect.")
                elif variable.causality == "input" and name not in connections.fed:
                    inputs[name] = {"value": value}
                else:
                    is_parameter = variable.causality in ("parameter", "structuralParameter")
                    key = "parameters" if is_parameter else "start"
                    component.setdefault(key, {})[variable.name] = value
    return {
        "description": (root.findtext("{*}Description") or "").strip(),
        "experiment": {
            "start_time": start_time,
            "stop_time": end_time,
            "default_duration": DEFAULT_DURATION if end_time is None else None,
            "output_interval": master.get("step"),
        },
        "master": master,
        "components": components,
        "connections": {"bonds": connections.bonds, "signals": connections.signals},
        "inputs": inputs,
        "at": timeline(changes, connections.routes),
    }


def read_osp(path: Path) -> dict[str, Any]:
    """`path` is the system's file, or a scenario file beside it or one folder below."""
    events = path if path.suffix.lower() in SUFFIXES else None
    if events:
        places = (folder / _USUAL_NAME for folder in events.parents[:2])
        path = next((place for place in places if place.is_file()), events)
        if path is events:
            raise InputError(
                f"JSON or YAML is taken for an OSP scenario, but there is no {_USUAL_NAME} in its "
                "folder or the one above. Move it there."
            )
    root = parse_xml(path, path.name if events else "the file")
    if xml.tag(root) != "OspSystemStructure":
        raise InputError(f"holds a {xml.tag(root)}, not an OspSystemStructure. Name that file.")
    for element in xml.every(root, "*"):
        if xml.tag(element) not in _SECTIONS:
            known = suggest(xml.tag(element), _SECTIONS)
            raise InputError(f"line {element.sourceline}: {xml.tag(element)} is unknown. {known}")
    with noting_doubts(warnings := list[str]()):
        scenario = _scenario(root, path.parent, events)
    return {
        **scenario,
        "warnings": [f"{path.name}: {warning}" for warning in dict.fromkeys(warnings)],
    }
