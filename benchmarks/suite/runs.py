"""Runs a problem through the master at default settings, and judges the result and its estimate."""

from __future__ import annotations

import enum
import tempfile
import time
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from lxml import etree

import cobond
from cobond_fmus import Electrical, Rotational, Translational
from suite.problem import REFERENCE_ERROR, Problem, error

_HIGHER_ORDER = (
    "canInterpolateInputs",
    "maxOutputDerivativeOrder",
    "providesDirectionalDerivative",
)
_ROLLBACK = ("canGetAndSetFMUstate", "canSerializeFMUstate")
_REMOVED = {
    "black-box": ("ModelExchange", _HIGHER_ORDER),
    "no-rollback": ("ModelExchange", _HIGHER_ORDER + _ROLLBACK),
    "model-exchange": ("CoSimulation", ()),
}
"""The interface and the co-simulation capabilities that each kind of foreign FMU lacks."""
KINDS = ("own", *_REMOVED)
_EFFORT_AND_FLOW = {Electrical: ("u", "i"), Rotational: ("tau", "w"), Translational: ("F", "v")}

FACTOR = 3.0
"""An estimate may be this many times too small or too large."""
NEGLIGIBLE = 0.1
"""Below this share of the tolerance, an error may be overestimated by any factor."""


class Grade(enum.Enum):
    HELD = "held"
    WARNED = "warned, with a fair estimate"
    SILENT_MISS = "SILENT MISS"
    NO_ESTIMATE = "NO ESTIMATE"
    UNDERESTIMATED = "ESTIMATE TOO LOW"
    OVERESTIMATED = "ESTIMATE TOO HIGH"
    FAILED = "FAILED"
    TIMED_OUT = "TIMED OUT"

    @property
    def is_right(self) -> bool:
        return self in (Grade.HELD, Grade.WARNED)


@dataclass(frozen=True)
class Run:
    problem: str
    kind: str
    tolerance: float
    error: float | None = None
    """None if the run did not finish."""
    summary: dict[str, Any] = field(default_factory=dict)
    timed_out: bool = False

    @property
    def estimate(self) -> float | None:
        return self.summary.get("error_estimate")

    @property
    def warned(self) -> bool:
        """A warning about anything else does not excuse a miss."""
        return self.summary.get("tolerance_met") is False and bool(self.summary.get("warnings"))

    @property
    def grade(self) -> Grade:
        if self.error is None:
            return Grade.TIMED_OUT if self.timed_out else Grade.FAILED
        is_held = self.error <= self.tolerance
        if not is_held and not self.warned:
            return Grade.SILENT_MISS
        if self.estimate is None:
            return Grade.NO_ESTIMATE
        if not FACTOR * self.estimate >= self.error - REFERENCE_ERROR:
            return Grade.UNDERESTIMATED
        if self.error > NEGLIGIBLE * self.tolerance and self.estimate > FACTOR * self.error:
            return Grade.OVERESTIMATED
        return Grade.HELD if is_held else Grade.WARNED


def _foreign_fmu(model: str, kind: str, folder: Path) -> Path:
    """The model's FMI 2 export, with a description that says no more than another tool's would."""
    export = cobond.build(model, folder / "exports", fmi=2)
    interface, capabilities = _REMOVED[kind]
    path = folder / export.name
    with zipfile.ZipFile(export) as source, zipfile.ZipFile(path, "w") as target:
        description = etree.fromstring(source.read("modelDescription.xml"))
        description.set("generationTool", "another tool")
        etree.strip_elements(description, "VendorAnnotations", interface)
        for element in description.iter("CoSimulation"):
            etree.strip_attributes(element, *capabilities)
        text = etree.tostring(description, encoding="UTF-8", xml_declaration=True)
        for entry in source.infolist():
            is_description = entry.filename == "modelDescription.xml"
            target.writestr(entry, text if is_description else source.read(entry))
    return path


def scenario_as(problem: Problem, kind: str, folder: Path) -> dict[str, Any]:
    """The problem's scenario with FMUs of one of the `KINDS`. Its files go to `folder`."""
    scenario = problem.scenario(folder)
    if kind == "own":
        return scenario
    for name, component in scenario["components"].items():
        component["fmu"] = str(_foreign_fmu(component.pop("model"), kind, folder))
        if ports := _ports(problem.components[name]):
            component["ports"] = ports
    return scenario


def _ports(model: type) -> dict[str, dict[str, str]]:
    """A scenario's declaration of the model's ports, which only the annotation described."""
    return {
        name: {
            "domain": type(port).__name__,
            "effort": f"{name}.{pair[0]}",
            "flow": f"{name}.{pair[1]}",
        }
        for name, port in vars(model).items()
        if (pair := _EFFORT_AND_FLOW.get(type(port)))
    }


def measure(
    problem: Problem, kind: str, tolerances: Sequence[float], timeout: float
) -> Iterator[Run]:
    """One run at each tolerance, each in a process that may take `timeout` seconds."""
    expected = problem.reference()
    with tempfile.TemporaryDirectory(prefix="cobond-bench-") as folder:
        scenario = scenario_as(problem, kind, Path(folder))
        cobond.inspect(scenario)  # Builds the FMUs, so that no run's time goes on that.
        for tolerance in tolerances:
            began = time.monotonic()
            try:
                result = cobond.run(scenario, tolerance=tolerance, timeout=timeout)
            except cobond.Error as failure:
                found, summary = None, {"message": str(failure)}
            else:
                rows = np.column_stack([result[name] for name in problem.record])
                found, summary = error(rows, expected), result.summary
            # A run that the timeout cuts short may still return the rows of an earlier pass.
            is_late = time.monotonic() - began >= timeout
            yield Run(problem.name, kind, tolerance, None if is_late else found, summary, is_late)
