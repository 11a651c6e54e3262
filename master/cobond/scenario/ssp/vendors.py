"""The master's settings, which SSP leaves to each tool's annotations."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from cobond.scenario.foreign import osp_step
from cobond.scenario.settings import DEFAULT_DURATION
from cobond.scenario.ssp import documents as xml
from cobond.scenario.ssp.documents import Element

OURS = "org.cobond"
OSP = "com.opensimulationplatform"

MASTER_KEYS: dict[str, Callable[[str], Any]] = {
    **dict.fromkeys(("tolerance", "step", "min_step", "max_step"), xml.real),
    **dict.fromkeys(("degree", "threads"), xml.integer),
    **dict.fromkeys(("scheme", "control", "global_error"), str),
    "plain": xml.boolean,
}
_FIXED_STEPS = {"FixedStepAlgorithm": "baseStepSize", "FixedStepMaster": "stepSize"}
_ADAPTIVE = ("VariableStepMaster", "VariableStepSolver")


def _annotated(holders: Sequence[Element], *tags: str) -> Iterator[Element]:
    for holder in holders:
        # Early OMSimulator wrote this element straight into the system.
        for path in ("Annotations/Annotation", "SimulationInformation"):
            for annotation in xml.every(holder, path):
                yield from (element for element in annotation.iter() if xml.tag(element) in tags)


def _ours(holder: Element) -> Element | None:
    annotations = xml.every(holder, "Annotations/Annotation")
    return next((xml.first(a, "Settings") for a in annotations if a.get("type") == OURS), None)


def _least(elements: Sequence[Element], key: str) -> float | None:
    return min((xml.real(e.get(key)) for e in elements if e.get(key)), default=None)


def _foreign_master(holders: Sequence[Element], warnings: list[str]) -> dict[str, Any]:
    steps = {
        xml.real(text)
        for element in _annotated(holders, *_FIXED_STEPS)
        if (text := element.get(_FIXED_STEPS[xml.tag(element)]))
    }
    if len(steps) > 1:
        warnings.append(f"Its systems ask for different steps; all take {min(steps):g} s.")
    if steps:
        return {"step": min(steps)}
    adaptive = list(_annotated(holders, *_ADAPTIVE))
    return {
        "tolerance": _least(adaptive, "relativeTolerance"),
        "max_step": _least(adaptive, "maximumStepSize"),
    }


def settings(root: Element, systems: Sequence[Element], warnings: list[str]) -> dict[str, Any]:
    """The scenario's sections `experiment` and `master`."""
    experiment: dict[str, Any] = {}
    default = xml.first(root, "DefaultExperiment")
    holders = [root, *systems, *([] if default is None else [default])]
    for key, attribute in (("start_time", "startTime"), ("stop_time", "stopTime")):
        if default is not None and default.get(attribute):
            experiment[key] = xml.real(default.get(attribute))
    if "stop_time" not in experiment:
        experiment["default_duration"] = DEFAULT_DURATION
    if next(_annotated(holders, "Scenario"), None) is not None:
        warnings.append(
            "Its Ecos scenario of timed actions is not applied. Give those values under [inputs], "
            "in a scenario that extends this system."
        )
    ours = None if default is None else _ours(default)
    if ours is None:
        return {"experiment": experiment, "master": _foreign_master(holders, warnings)}
    if (interval := ours.get("output_interval")) is not None:
        experiment["output_interval"] = xml.real(interval)
    master = {key: MASTER_KEYS[key](text) for key, text in ours.items() if key in MASTER_KEYS}
    experiment["record"] = [xml.required(e, "name") for e in xml.every(ours, "Record")] or None
    return {"experiment": experiment, "master": master}


def component_settings(component: Element, base_step: float | None) -> dict[str, Any]:
    if (ours := _ours(component)) is not None:
        return {
            "step": _least([ours], "step"),
            "get_after_set": xml.boolean(ours.get("get_after_set", "false")),
            "process": xml.boolean(ours.get("process")) if ours.get("process") else None,
        }
    hint = _least(list(_annotated([component], "StepSizeHint")), "value")
    if hint is None or base_step is None or base_step <= 0:
        return {"step": hint}
    return {"step": osp_step(hint, base_step)}
