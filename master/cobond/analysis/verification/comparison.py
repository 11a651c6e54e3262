"""A run beside its reference."""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, Unpack

from cobond.analysis.reference.kinds import ReferenceSpec, choose_reference, parse_reference
from cobond.analysis.reference.trust import Reference
from cobond.api.running import MasterOptions, prepare
from cobond.errors import Error, SimulationError
from cobond.results.checks import Check, check_max_error, judge
from cobond.results.folder import write_whole
from cobond.results.jumps import UNKNOWN, EventTimes
from cobond.results.recorder import Format, Recorder
from cobond.results.result import Result, Signals
from cobond.scenario.build import Source


class Comparison:
    """A result, its reference, and the error of each signal."""

    def __init__(
        self,
        result: Result,
        reference: str,
        expected: Signals,
        events: EventTimes = UNKNOWN,
        warnings: tuple[str, ...] = (),
    ) -> None:
        self.result = result
        self.reference = reference
        """Its kind: equations, model-exchange, refined or measured."""
        self.expected = expected
        """The reference's signals, at the times of the result's rows."""
        self.warnings = warnings
        """About the reference, such as why it took the place of a better kind."""
        self.deviations = Reference(reference, expected, events).deviations(result)
        self.errors = {name: found.error for name, found in self.deviations.items()}
        self.worst = max(self.errors, key=self.errors.__getitem__)
        """The signal with the greatest error."""
        self.error = self.errors[self.worst]

    @property
    def passed(self) -> bool:
        return self.result.passed

    def plot(self, *names: str) -> Any:
        """A Plotly figure of these signals over their reference."""
        from cobond.report.figures import signal_figure

        return signal_figure(self.result, self.expected.select(names), self.expected)

    def report(self, path: str | os.PathLike[str]) -> Path:
        """Write the report, as one HTML file."""
        from cobond.report.page import render

        write_whole(Path(path), render(self.result, self))
        return Path(path)

    def __repr__(self) -> str:
        return f"<Comparison: error {self.error:.2g} in {self.worst}, against {self.reference}>"


def compare(
    scenario: Source,
    *,
    reference: ReferenceSpec | None = None,
    max_error: float | None = None,
    out: str | os.PathLike[str] | None = None,
    format: Format = "csv",
    protected: bool = False,
    timeout: float | None = None,
    progress: Callable[[float], None] | None = None,
    **options: Unpack[MasterOptions],
) -> Comparison:
    """Run as `run` does, and compare the result with a reference.

    `reference` is a kind, a file of measurements, or a dict with `table` and the keys that say how
    to read it; by default the best kind that the system allows.
    `max_error` adds a check on the worst error, which `passed` then reflects.
    """
    check_max_error(max_error)
    job = prepare(scenario, options, protected, timeout)
    solve = choose_reference(job, parse_reference(reference))
    with Recorder(
        job.scenario,
        job.system,
        out,
        format,
        reference=True,
        report=out is not None,
        progress=progress,
    ) as files:
        result = job.execute(files)
        try:
            found = solve(result)
            comparison = Comparison(result, found.kind, found.signals, found.events, found.warnings)
        except KeyboardInterrupt:
            message = "The run finished, and its reference was interrupted."
            result.summary.update(status="interrupted", message=message)
            files.publish(result)
            raise
        except Error as error:
            message = f"the run finished, but has no reference: {error}"
            result.summary["warnings"].append(f"T{message[1:]}")
            files.publish(result)
            raise SimulationError(message) from error
        checks = list(job.checks)
        if max_error is not None:
            claim = f"worst error ({comparison.worst}) <= {max_error:g}"
            checks.append(Check(comparison.worst, claim, max_error=max_error))
        judge(checks, result, found.signals, found.events)
        result.summary["warnings"] += found.warnings
        result.summary["notes"] += found.notes
        result.summary.update(
            reference=comparison.reference,
            error=comparison.error,
            errors=comparison.errors,
            absolute_errors={name: each.absolute for name, each in comparison.deviations.items()},
        )
        files.publish(result, comparison.expected, comparison.report)
    return comparison
