"""Scenarios as tests: their checks, and their stored baselines."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Unpack
from xml.etree import ElementTree

from cobond.analysis.verification.baseline import against_baseline
from cobond.analysis.verification.comparison import compare
from cobond.api.running import MasterOptions, run
from cobond.errors import Error, InputError
from cobond.messages import at
from cobond.results.checks import CheckResult
from cobond.results.jumps import events_of
from cobond.results.result import Result
from cobond.results.rows import write_csv
from cobond.results.wording import estimate_summary, is_in_doubt
from cobond.scenario.definition import Scenario
from cobond.scenario.files import find, load
from cobond.scenario.text import working_folder
from cobond.scenario.units import magnitude, seconds

_FIXED_STEP_TOLERANCE = 1e-6
"""How far a run at a fixed step may be from its baseline, unless the scenario says."""
_NOT_SCENARIOS = ("pyproject.toml", "ruff.toml", "Cargo.toml", "uv.toml", "pixi.toml")


@dataclass(frozen=True)
class Trial:
    """The result of testing one scenario."""

    path: Path
    verdicts: tuple[CheckResult, ...]
    seconds: float
    error: str = ""
    """Why it could not be run to its end."""
    accepted: bool = False
    warnings: tuple[str, ...] = ()
    """That its tolerance is not met, or why its reference took the place of a better kind."""

    @property
    def failures(self) -> list[str]:
        failed = [str(verdict) for verdict in self.verdicts if not verdict.passed]
        return [self.error] if self.error else failed

    @property
    def passed(self) -> bool:
        return not self.failures


def scenario_files(paths: Iterable[str | os.PathLike[str]]) -> list[Path]:
    """The named scenarios, and all those in the named folders."""
    found = []
    for path in map(Path, paths):
        if not path.is_dir():
            found.append(find(str(path), working_folder()))
            continue
        inside = [
            file
            for file in sorted(path.rglob("*.toml"))
            if file.name not in _NOT_SCENARIOS
            and not any(part.startswith(".") for part in file.relative_to(path).parts)
        ]
        if not inside:
            raise InputError(f"{path} holds no scenarios. Name a folder with .toml files.")
        found += [file.resolve() for file in inside]
    return list(dict.fromkeys(found))


def _check_baseline(scenario: Scenario, result: Result, path: Path) -> CheckResult:
    keys, run_tolerance = scenario.document().baseline, result.system.settings.tolerance
    with at(f"{scenario.place}: baseline"):
        default = 10 * run_tolerance if run_tolerance else _FIXED_STEP_TOLERANCE
        tolerance = default if keys.tolerance is None else magnitude(keys.tolerance, None)
        time_tolerance = seconds(keys.time_tolerance)
        if min(tolerance, time_tolerance) < 0:
            raise InputError("a tolerance is negative. Give its size.")
    events = events_of(result.system, result.outcome)
    return against_baseline(result, path, tolerance, time_tolerance, events)


def verify(
    source: str | os.PathLike[str],
    *,
    accept: bool = False,
    protected: bool = False,
    timeout: float | None = None,
    **options: Unpack[MasterOptions],
) -> Trial:
    """Run a scenario file against its checks and its baseline, as `cobond test` does.

    `accept` stores the result as the new baseline, provided that the checks pass.
    """
    path, started = find(os.fspath(source), working_folder()), time.perf_counter()
    baseline = path.with_name(f"{path.stem}.baseline.csv")
    try:
        scenario = load(path)
        document = scenario.document()
        warnings: tuple[str, ...] = ()
        if any(check.max_error is not None for check in document.checks):
            comparison = compare(scenario, protected=protected, timeout=timeout, **options)
            result, warnings = comparison.result, comparison.warnings
        else:
            result = run(scenario, protected=protected, timeout=timeout, **options)
        if is_in_doubt(result):
            warnings += (f"{path.name}: {estimate_summary(result)}",)
        verdicts = result.checks
        if accept and result.passed:
            write_csv(baseline, result.columns, result.rows)
        elif baseline.exists():
            verdicts += (_check_baseline(scenario, result, baseline),)
        elif "baseline" in document.model_fields_set:
            finding = "it is missing; store it with --accept"
            verdicts += (CheckResult("", f"matches {baseline.name}", False, finding),)
    except Error as error:
        return Trial(path, (), time.perf_counter() - started, str(error))
    return Trial(
        path, verdicts, time.perf_counter() - started, "", accept and result.passed, warnings
    )


def _xml_text(text: str) -> str:
    return re.sub("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]", "?", text)


def junit(trials: Sequence[Trial]) -> bytes:
    """JUnit XML, with one test case a scenario."""
    root = ElementTree.Element("testsuites")
    errors = sum(bool(trial.error) for trial in trials)
    suite = ElementTree.SubElement(
        root,
        "testsuite",
        name="cobond",
        tests=str(len(trials)),
        failures=str(sum(not trial.passed for trial in trials) - errors),
        errors=str(errors),
        time=f"{sum(trial.seconds for trial in trials):.3f}",
    )
    for trial in trials:
        case = ElementTree.SubElement(
            suite,
            "testcase",
            classname=_xml_text(trial.path.parent.name),
            name=_xml_text(trial.path.stem),
            time=f"{trial.seconds:.3f}",
        )
        if not trial.passed:
            tag, message = "error" if trial.error else "failure", _xml_text(trial.failures[0])
            fault = ElementTree.SubElement(case, tag, message=message)
            fault.text = _xml_text("\n".join(trial.failures))
    ElementTree.indent(root)
    return bytes(ElementTree.tostring(root, encoding="utf-8", xml_declaration=True))
