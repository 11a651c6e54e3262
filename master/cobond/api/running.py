"""One run of a scenario, from start to stop."""

from __future__ import annotations

import contextlib
import math
import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Unpack

from cobond.api.passes import Passes, mode_of, why_no_estimate
from cobond.errors import InputError
from cobond.full_disk import reporting_full_disk
from cobond.messages import at, listed
from cobond.results.checks import Check, check_max_error, judge, judge_estimate, resolve_checks
from cobond.results.recorder import Format, Recorder
from cobond.results.result import Result, RunFailed
from cobond.scenario.build import Options, Source, build_system, configured
from cobond.scenario.definition import Scenario
from cobond.scenario.units import noting_doubts
from cobond.system import System
from cobond_fmus.errors import BuildError

if TYPE_CHECKING:
    from cobond.api.states import File
    from cobond.coupling.parts import Parts

_CACHED_BUILD_SECONDS = 0.1
"""Building a system takes less than this if all its FMUs are in the cache."""
_NAMED = ("scheme", "control")
_PARTS = (*_NAMED, "predictor", "acceleration", "observers")


class MasterOptions(Options, total=False):
    """`scheme` and `control` take a name or your own object; the other parts only an object."""

    scheme: Any
    control: Any
    predictor: Any
    acceleration: Any
    observers: Sequence[Any] | None


@dataclass(frozen=True)
class Job:
    """A scenario that has passed every check, and is ready to run."""

    scenario: Scenario
    system: System
    checks: tuple[Check, ...]
    parts: Parts | None = None
    protected: bool = False
    timeout: float | None = None

    def execute(self, recorder: Recorder) -> Result:
        """Run it. A run that does not finish writes what it has, and then raises."""
        result = Passes(self.system, recorder, self.parts, self.protected, self.timeout).run()
        judge(self.checks, result)
        if result.status != "done":
            recorder.publish(result)
            if result.status == "interrupted":
                raise KeyboardInterrupt(result.outcome.message)
            raise RunFailed(result)
        return result


def _load_kernel(with_adapter: bool = False) -> None:
    from cobond.engine import kernel

    # The run loads it again, and reports any error then.
    with contextlib.suppress(BuildError, OSError):
        kernel.library()
        if with_adapter:
            from cobond.importer.adapter import structures

            structures.library()


@contextlib.contextmanager
def _compiling_kernel() -> Iterator[None]:
    """If the FMUs are not cached, the kernel may not be either, so compile it meanwhile."""
    if "cobond.engine.kernel" in sys.modules:  # An earlier run has seen to it.
        yield
        return
    timer = threading.Timer(_CACHED_BUILD_SECONDS, _load_kernel)
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
        timer.join()


def _take_parts(settings: dict[str, Any]) -> Parts | None:
    """Move the user's own objects out of `settings`. A scheme or control given by name stays."""
    given = {
        name: settings.pop(name)
        for name in _PARTS
        if name in settings and not (name in _NAMED and isinstance(settings[name], str))
    }
    own = {name: part for name, part in given.items() if part is not None}
    if not own:
        return None
    from cobond.coupling.parts import Parts

    return Parts(observers=tuple(own.pop("observers", ())), **own)


@reporting_full_disk()
def prepare(
    source: Source,
    options: Options,
    protected: bool = False,
    timeout: float | None = None,
    from_state: File | None = None,
    save_state: File | None = None,
) -> Job:
    if timeout is not None and not (isinstance(timeout, int | float) and 0 < timeout < math.inf):
        raise InputError(f"the timeout must be a number of seconds above 0, not {timeout!r}.")
    settings: dict[str, Any] = dict(options)
    parts = _take_parts(settings)
    scenario = configured(source, settings)
    backend, engine = options.get("backend"), options.get("engine")
    with _compiling_kernel() if engine != "fmpy" else contextlib.nullcontext():
        system = build_system(scenario, backend=backend, engine=engine)
    if system.starts_steady:
        from cobond.analysis.linear.starting import at_rest

        system = at_rest(system)
    if timeout is not None and system.settings.engine == "kernel":
        # Compiling it must not count against the timeout.
        _load_kernel(any(member.interface == "model-exchange" for member in system.members))
    with at(scenario.place):
        mode_of(system, parts)
    with noting_doubts(warnings := list(system.warnings)):
        checks = resolve_checks(scenario, system)
    system = replace(system, warnings=tuple(warnings))
    if from_state is not None:
        from cobond.api.states import from_saved_state

        system = from_saved_state(system, from_state, scenario.overrides)
        first = system.first_time - 1e-12 * abs(system.first_time)
        if past := [c.claim for c in checks if c.at is not None and c.at < first]:
            note = f"These checks lie before the saved state, and are left out: {listed(past)}."
            system = replace(system, notes=(*system.notes, note))
            checks = tuple(c for c in checks if c.at is None or c.at >= first)
    if save_state is not None:
        from cobond.api.states import check_saving

        check_saving(system, save_state)
        system = replace(system, saves_state=True)
    limits = dict.fromkeys(check.limit for check in checks if check.limit)
    system = replace(system, limits=tuple(limits))
    return Job(scenario, system, checks, parts, protected or timeout is not None, timeout)


def _with_estimate(job: Job) -> Job:
    """The job, made to estimate its error. Raises InputError where it cannot."""
    system = replace(job.system, settings=replace(job.system.settings, is_tolerance_given=True))
    if system.settings.step and system.global_error is None and not system.real_time:
        system = replace(system, global_error="estimate")
    if mode_of(system, job.parts) == "off":
        raise InputError(
            f"{job.scenario.place}: the greatest error is checked against an estimate, and there "
            f"would be none. {why_no_estimate(system)} Use compare, which measures the error."
        )
    return replace(job, system=system)


def _in_real_time(job: Job, factor: float) -> Job:
    if not (isinstance(factor, int | float) and 0 < factor < math.inf):
        raise InputError(f"the real-time factor must be a number above 0, not {factor!r}.")
    settings = job.system.settings
    if settings.step is None:
        # The run waits between steps, so the rows of a longer step would all come at once.
        longest = min(settings.max_step or math.inf, settings.output_interval)
        settings = replace(settings, max_step=max(longest, settings.min_step or 0.0))
    system = replace(job.system, settings=settings, real_time=float(factor))
    with at(job.scenario.place):
        mode_of(system, job.parts)
    return replace(job, system=system)


def run(
    scenario: Source,
    *,
    max_error: float | None = None,
    real_time: float | None = None,
    from_state: File | None = None,
    save_state: File | None = None,
    out: str | os.PathLike[str] | None = None,
    format: Format = "csv",
    report: bool = False,
    protected: bool = False,
    timeout: float | None = None,
    progress: Callable[[float], None] | None = None,
    **options: Unpack[MasterOptions],
) -> Result:
    """Co-simulate a Scenario, a dict of its keys, a file, or a shipped example.

    Under a tolerance it makes two passes or more, to estimate the error and hold it.
    `max_error` adds a check on that estimate, which `passed` then reflects. `real_time` makes one
    pass, held to that many simulated seconds for each second of wall time. `save_state` writes the
    state at the end to that file, and `from_state` goes on from such a file.

    With `out`, results stream to that folder. `protected` runs the FMUs in a process of their
    own, so that a crash is an exception; `timeout`, in seconds, implies it. `progress` is told the
    share done. The other options override the scenario, as the command line's flags do.

    Raises InputError before anything is written, or RunFailed, whose `result` has the rows so far.
    """
    check_max_error(max_error)
    job = prepare(scenario, options, protected, timeout, from_state, save_state)
    if real_time is not None:
        job = _in_real_time(job, real_time)
    if max_error is not None:
        job = _with_estimate(job)
    with Recorder(job.scenario, job.system, out, format, report=report, progress=progress) as files:
        result = job.execute(files)
        if max_error is not None:
            judge_estimate(max_error, result)
        files.publish(result)
    if save_state is not None and result.outcome.state:
        from cobond.api.states import write_state

        write_state(replace(result.outcome.state, error_estimate=result.error_estimate), save_state)
    return result
