"""The experiment and the master's settings, in seconds and checked against each other."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, Literal

from cobond.errors import InputError, StopTimeMissing
from cobond.importer.description import Experiment
from cobond.messages import at
from cobond.scenario.schema import Document, Master
from cobond.scenario.units import magnitude, note_doubt, seconds
from cobond.system import EccoSettings, Member, Settings

DEFAULT_TOLERANCE = 1e-4
DEFAULT_DURATION = 1.0
"""In seconds, for an FMU or another tool's system that names no stop time."""
DEFAULT_ROWS = 500
MAX_ROWS = 1_000_000_000
MAX_STEPS = 10**13


def _time(place: str, value: Any, default: float | None = None) -> float | None:
    with at(place):
        return default if value is None else seconds(value)


def duration(place: str, value: Any, default: float | None = None) -> float | None:
    interval = _time(place, value, default)
    if interval is not None and interval <= 0:
        raise InputError(f"{place}: must be above 0, not {interval:g}.")
    return interval


def _tolerance(value: Any) -> float:
    with at("master.tolerance"):
        tolerance = DEFAULT_TOLERANCE if value is None else magnitude(value, None)
        if not 1e-13 <= tolerance < 1:
            raise InputError(f"is relative, and must be from 1e-13 to below 1, not {tolerance:g}.")
    return tolerance


def _check_plain(master: Master, step: float | None) -> None:
    if step is None:
        raise InputError("master.plain: a classical master has a fixed step. Give master.step.")
    if master.degree not in ("auto", 0):
        raise InputError("master.plain: it holds the inputs. Remove master.degree.")
    if master.scheme == "implicit":
        raise InputError('master.plain: it repeats no step. Use scheme = "gauss-seidel".')


def _with_ecco(master: Master) -> tuple[Master, EccoSettings | None]:
    """The other keys as `master.ecco` implies them."""
    if master.ecco is None:
        return master, None
    if master.step is not None or master.tolerance is not None:
        raise InputError("master.ecco: it takes the place of a tolerance or a step. Remove those.")
    own = master.ecco.model_dump()
    implied = {"control": "ecco", "degree": 0, "tolerance": DEFAULT_TOLERANCE}
    implied |= {key: own.pop(key) for key in ("min_step", "max_step")}
    implied |= {"scheme": "jacobi"} if master.scheme == "auto" else {}
    own["first_step"] = duration("master.ecco.first_step", own["first_step"])
    return master.model_copy(update=implied), EccoSettings(**own)


def make_settings(
    document: Document, members: Sequence[Member], engine: Literal["kernel", "fmpy"]
) -> Settings:
    experiment, (master, ecco) = document.experiment, _with_ecco(document.master)
    defaults = Experiment()
    if len(members) == 1 and members[0].recipe is None:
        own, interface = members[0].fmu.experiment, members[0].fmu.co_simulation
        own_step = own.step or (interface.internal_step if interface else None)
        begin = own.start_time or 0.0
        stop_time = own.stop_time or 0.0
        if own.stop_time is None or stop_time <= begin:
            stop_time = begin + DEFAULT_DURATION
        defaults = Experiment(own.start_time, stop_time, step=own_step or None)
    start = _time("experiment.start_time", experiment.start_time, defaults.start_time) or 0.0
    stop = _time("experiment.stop_time", experiment.stop_time, defaults.stop_time)
    if experiment.stop_time is None and experiment.default_duration is not None:
        stop = start + (duration("experiment.default_duration", experiment.default_duration) or 0)
        if defaults.stop_time is not None and members[0].fmu.experiment.stop_time is not None:
            stop = defaults.stop_time
        note_doubt(f"No stop time is given, so it runs to t = {stop:g} s. Pass --stop-time.")
    if stop is None:
        raise StopTimeMissing("experiment.stop_time is missing. Add it, or pass --stop-time.")
    if not 0 < stop - start < math.inf:
        raise InputError(f"experiment.stop_time: {stop:g} s must be after the start, {start:g} s.")
    span = stop - start
    interval = duration("experiment.output_interval", experiment.output_interval, defaults.step)
    interval = interval or span / DEFAULT_ROWS
    if master.step is not None and master.tolerance is not None:
        raise InputError("master: give either a tolerance or a step. Remove one of the two.")
    step = duration("master.step", master.step, None if master.tolerance else defaults.step)
    if master.plain:
        _check_plain(master, step)
    least = duration("master.min_step", master.min_step)
    most = duration("master.max_step", master.max_step)
    if least and most and least > most:
        raise InputError(f"master.min_step: {least:g} s is above max_step, {most:g} s.")
    for place, length, limit, what in (
        ("experiment.output_interval", interval, MAX_ROWS, "rows"),
        ("master.step", step, MAX_STEPS, "steps"),
        ("master.max_step", most, MAX_STEPS, "steps"),
        *((f"components.{m.name}.step", m.step, MAX_STEPS, "steps") for m in members),
    ):
        if length is not None and span > limit * length:
            raise InputError(f"{place}: {length:g} s gives over {limit:,} {what}. Raise it.")
        if length is not None and length < 8 * math.ulp(max(abs(start), abs(stop))):
            raise InputError(f"{place}: {length:g} s is lost in rounding at t = {stop:g} s.")
    return Settings(
        start_time=start,
        stop_time=stop,
        output_interval=interval,
        tolerance=None if step else _tolerance(master.tolerance),
        step=step,
        min_step=None if step else least,
        max_step=None if step else most,
        scheme=master.scheme,
        degree=None if master.degree == "auto" else master.degree,
        control=master.control,
        threads=master.threads,
        engine=engine,
        plain=master.plain,
        ecco=ecco,
        is_tolerance_given=master.tolerance is not None,
    )
