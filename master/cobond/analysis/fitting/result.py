"""What a fit found, and its files."""

from __future__ import annotations

import copy
import math
import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import orjson

from cobond.api.isolating import toml_pairs
from cobond.results.folder import write_whole
from cobond.results.rows import Array
from cobond.scenario.definition import Scenario, merged
from cobond.scenario.files import load, make_paths_absolute
from cobond.scenario.names import Names
from cobond.system import System
from cobond.version import __version__


@dataclass(frozen=True)
class Estimate:
    """In the variable's own unit."""

    value: float
    standard_error: float
    """Infinite if the data do not determine it."""
    interval: tuple[float, float]
    """Of 95% confidence."""
    unit: str
    start: float


@dataclass(frozen=True, eq=False)
class Curve:
    """One signal of one experiment, at the measured times."""

    experiment: str
    signal: str
    unit: str
    noise: float
    """The standard deviation by which it is weighted."""
    time: Array
    measured: Array
    fitted: Array
    initial: Array
    """With the values that the fit started from."""

    @property
    def rms(self) -> float:
        return math.sqrt(((self.measured - self.fitted) ** 2).mean())


@dataclass(frozen=True, eq=False)
class Fit:
    name: str
    parameters: Mapping[str, Estimate]
    correlations: Mapping[str, Mapping[str, float]]
    """NaN for a parameter that the data do not determine."""
    indistinguishable: tuple[tuple[str, ...], ...]
    """Groups of parameters that the data cannot tell apart. One alone has no effect on them."""
    converged: bool
    scenario: Scenario = field(repr=False)
    """With the fitted values."""
    curves: tuple[Curve, ...] = field(repr=False)
    loss: str
    runs: int
    failed_runs: int
    warnings: tuple[str, ...]
    notes: tuple[str, ...] = field(repr=False)

    @property
    def values(self) -> dict[str, float]:
        return {name: each.value for name, each in self.parameters.items()}

    @property
    def standard_errors(self) -> dict[str, float]:
        return {name: each.standard_error for name, each in self.parameters.items()}

    def as_dict(self) -> dict[str, Any]:
        """The content of fit.json, in which what is not finite is null."""
        kept = ("name", "converged", "loss", "runs", "failed_runs", "indistinguishable")
        signals = [
            {
                **{
                    key: getattr(c, key) for key in ("experiment", "signal", "unit", "noise", "rms")
                },
                "points": len(c.time),
            }
            for c in self.curves
        ]
        whole = {
            "format": 1,
            "cobond": __version__,
            "parameters": {name: asdict(each) for name, each in self.parameters.items()},
            **{key: getattr(self, key) for key in (*kept, "correlations", "warnings", "notes")},
            "signals": signals,
        }
        return dict(orjson.loads(orjson.dumps(whole, option=orjson.OPT_SERIALIZE_NUMPY)))

    def report(self, path: str | os.PathLike[str]) -> Path:
        """Write a page with the data, the fit and the residuals."""
        from cobond.report.fit import render_fit

        write_whole(Path(path), render_fit(self))
        return Path(path)


def fitted_keys(given: Scenario, fitted: Scenario, system: System, folder: Path) -> dict[str, Any]:
    """Those of a scenario in `folder` that is `fitted`. It extends the file of `given`, if any."""
    data = copy.deepcopy(fitted.data)
    make_paths_absolute(data, fitted.folder)
    if given.path and given.path.resolve() != (folder / "fitted.toml").resolve():
        base = load(given.path).data
        make_paths_absolute(base, given.folder)
        relative = Path(os.path.relpath(given.path.resolve(), folder.resolve())).as_posix()
        data = {"extends": relative, **_changes(base, data)}
    names = Names(system.members)
    for name, value in fitted.overrides.items():
        component, _, variable = name.partition(".")
        is_table = isinstance(value, list) or name.endswith((".file", ".column"))
        causality = "parameter" if is_table else names.find(name)[0].variable.causality
        key = "parameters" if "arameter" in causality else "start"
        change = {"components": {component: {key: {variable: value}}}}
        data = merged(data, {"inputs": {name: value}} if causality == "input" else change)
    return dict(data)


def _changes(base: Mapping[str, Any], data: Mapping[str, Any], is_whole: bool = False) -> Any:
    """What `data` has otherwise than `base`. An entry under inputs is replaced whole."""
    return {
        key: _changes(old, new, key == "inputs")
        if isinstance(old := base.get(key), dict) and isinstance(new, dict) and not is_whole
        else new
        for key, new in data.items()
        if new != base.get(key)
    }


def write_files(fit: Fit, keys: Mapping[str, Any], folder: Path) -> None:
    sections = {key: x for key, x in keys.items() if isinstance(x, dict)}
    lines = [*toml_pairs({key: x for key, x in keys.items() if key not in sections})]
    for section, table in sections.items():
        lines += ["", f"[{section}]", *toml_pairs(table)]
    write_whole(folder / "fitted.toml", "\n".join([*lines, ""]).encode())
    write_whole(
        folder / "fit.json", orjson.dumps(fit.as_dict(), option=orjson.OPT_INDENT_2) + b"\n"
    )
    fit.report(folder / "fit.html")
