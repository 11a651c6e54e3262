"""One component and the inputs that it was given, as a folder that replays it alone."""

from __future__ import annotations

import contextlib
import dataclasses
import json
import os
import re
import tempfile
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from cobond.api.passes import Passes, mode_of, refined
from cobond.api.running import Job, MasterOptions, prepare, run
from cobond.coupling.outcome import Outcome
from cobond.coupling.parts import Parts, Run
from cobond.coupling.setup.capabilities import is_real_parameter
from cobond.coupling.setup.startup import Startup
from cobond.coupling.setup.wiring import WiredInput, slots_of
from cobond.engine.memory import Buffer, Memory, Register
from cobond.engine.shared_memory import SharedMemory
from cobond.errors import InputError
from cobond.full_disk import all_or_none
from cobond.importer.archive import zipped
from cobond.importer.description import Variable
from cobond.messages import listed, suggest
from cobond.process.run import Runner
from cobond.results.folder import check_writable, partial, write_whole, writing
from cobond.results.recorder import Recorder
from cobond.results.result import RunFailed
from cobond.results.rows import Array, write_csv
from cobond.scenario.build import Source
from cobond.scenario.names import Names
from cobond.scenario.units import conversion, parse_unit
from cobond.scenario.values import is_numeric, spelled
from cobond.system import Column, Member, Signal, System
from cobond_fmus.recipe import Assembly

_SCENARIO, _TABLE = "replay.toml", "inputs.csv"
_SEGMENTS = 4
"""A curved input becomes this many straight segments a step, unless the step is fixed."""


@dataclass(frozen=True)
class _CapturedInputs:
    """What one member was given, step by step, including the step in which it failed."""

    outcome: Outcome
    signals: tuple[Signal, ...]
    rows: Array
    """The time, then the signals. A repeated time is a jump, as in any table."""


class _InputObserver:
    """Appends each step's inputs to a file at once, since its process may die at any moment."""

    def __init__(self, folder: Path, system: System, slots: tuple[int, ...]) -> None:
        self._folder, self._members, self._slots = folder, len(system.members), slots
        self._segments = 1 if system.settings.step else _SEGMENTS
        self._time = system.settings.start_time
        self._memory: Memory | None = None
        self._last: list[float] = []
        self.path = folder / "inputs"
        self.path.touch()

    def step(self, memory: Memory, start: float, end: float) -> Array:
        curves = memory.buffers[Buffer.CURVE0 : Buffer.CURVE3 + 1, self._slots]
        times = np.linspace(start, end, 1 + (self._segments if curves[2:].any() else 1))
        return np.column_stack([times, np.vander(times - start, 4, increasing=True) @ curves])

    def observe(self, run: Run) -> None:
        self._memory = self._memory or SharedMemory(self._folder).reopened(self._members)
        if self._memory and run.time > self._time:
            rows = self.step(self._memory, self._time, run.time)
            is_joined = rows[0].tolist() == self._last
            self._time, self._last = run.time, rows[-1].tolist()
            with writing(self._folder), self.path.open("ab") as file:
                file.write(rows[is_joined:].tobytes())


def _last_rows(
    observer: _InputObserver, memory: Memory, inputs: list[WiredInput], outcome: Outcome
) -> Array:
    """The inputs of the step that failed, and those being set if it failed between steps."""
    time, end = memory.registers[Register.TIME], memory.registers[Register.END]
    width = 1 + len(slots_of(inputs))
    rows = observer.step(memory, time, end) if end > time else np.empty((0, width))
    if outcome.failed_call.endswith("DoStep"):
        return rows
    due = (value for input in inputs for value in input.due(memory.buffers[Buffer.VALUE]))
    return np.vstack([rows, [max(time, end), *due]])


def _capture_inputs(
    system: System, name: str, timeout: float | None, progress: Callable[[float], None] | None
) -> _CapturedInputs:
    wiring = Startup(system, Parts(), SharedMemory()).wiring
    inputs = list(wiring.inputs[wiring.index[name]].values())
    slots = slots_of(inputs)
    signals = tuple(Signal(name, f.variable.name, n) for f in inputs for n in range(len(f.slots)))
    start, stop = system.settings.start_time, system.settings.stop_time

    def show(rows: Array) -> None:
        if progress:
            progress((float(rows[-1, 0]) - start) / (stop - start))

    with tempfile.TemporaryDirectory(prefix="cobond-") as scratch:
        folder = Path(scratch)
        observer = _InputObserver(folder, system, slots)
        with contextlib.closing(Runner(True, folder)) as runner:
            outcome = runner.run(system, show, Parts(observers=(observer,)), timeout)
        numbers, width = np.fromfile(observer.path), 1 + len(slots)
        rows = numbers[: len(numbers) // width * width].reshape(-1, width)
        memory = SharedMemory(folder).reopened(len(system.members))
        if memory and outcome.status == "failed":
            rows = np.vstack([rows, _last_rows(observer, memory, inputs, outcome)])
        del memory  # Windows cannot remove a file that is mapped.
    return _CapturedInputs(outcome, signals, rows[np.isfinite(rows).all(axis=1)])


def _pass_to_capture(job: Job, progress: Callable[[float], None] | None) -> System:
    """That at the tolerance, whose failure `run` reports. If passes are asked for by name, they
    are made first, and it is the one that failed, or else the best."""
    system = job.system
    if system.settings.step or mode_of(system, None) == "off":
        return system
    if system.global_error is None:
        return refined(system, 1.0)
    with Recorder(job.scenario, system, progress=progress) as recorder:
        passes = Passes(system, recorder, None, True, job.timeout)
        result = passes.run()
    if result.status == "interrupted":
        raise KeyboardInterrupt
    return passes.failed_system or result.system


@dataclass(frozen=True)
class Replay:
    """What `isolate` wrote, and what came of it."""

    path: Path
    """The scenario. The FMU and its inputs lie beside it."""
    failure: str
    """Why the whole system failed; empty if it did not."""
    failure_alone: str
    """Why the replay failed; empty if it did not."""
    warnings: tuple[str, ...] = ()


def _member(system: System, name: str) -> Member:
    for member in system.members:
        if member.name == name:
            return member
        if isinstance(member.recipe, Assembly) and name in dict(member.recipe.parts):
            raise InputError(f"{name} shares the FMU of the group {member.name}. Name the group.")
    names = (member.name for member in system.members)
    raise InputError(f"{system.name}: there is no component {name}. {suggest(name, names)}")


def _toml(value: Any) -> str:
    if isinstance(value, Mapping):
        return f"{{ {', '.join(toml_pairs(value))} }}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_toml, value))}]"
    text = json.dumps(
        value.hex() if isinstance(value, bytes) else spelled(value), ensure_ascii=False
    )
    return text.replace("\x7f", r"\u007f")


def toml_pairs(table: Mapping[str, Any]) -> Iterator[str]:
    for key, value in table.items():
        if value is not None and value != {}:
            is_bare = re.fullmatch(r"[\w-]+", key, re.ASCII)
            yield f"{key if is_bare else _toml(key)} = {_toml(value)}"


def _readable_unit(variable: Variable) -> str | None:
    """Its unit's name, if a table's reader takes that to mean the same."""
    with contextlib.suppress(InputError):
        if variable.unit and conversion(parse_unit(variable.unit.name), variable.unit) == (1, 0):
            return variable.unit.name
    return None


def _columns(member: Member, captured: _CapturedInputs) -> dict[str, Column]:
    """A column for each input. Headings drop brackets, which would be read as a unit."""
    alone = dataclasses.replace(member, recipe=None)
    names = {named.signal: named.name for named in Names([alone]) if not named.variable.alias_of}
    columns, taken = {}, {"time"}
    for signal in captured.signals if len(captured.rows) else ():
        heading = re.sub(r"[^\w.]+", "_", names[signal].partition(".")[2]).strip("_")
        while heading.casefold() in taken:
            heading += "x"
        taken.add(heading.casefold())
        columns[names[signal]] = Column(heading, signal)
    return columns


def _scenario(system: System, member: Member, columns: Mapping[str, Column], note: str) -> str:
    settings, variables = system.settings, member.fmu.variables
    values: dict[str, dict[str, Any]] = {"parameters": {}, "start": {}, "inputs": {}}
    fed = {column.signal.variable for column in columns.values()}
    for name, value in member.values.items():
        if variables[name].causality in ("parameter", "structuralParameter"):
            values["parameters"][name] = value
        elif variables[name].causality != "input":
            values["start"][name] = value
        elif name not in fed:
            values["inputs"][f"{member.name}.{name}"] = value
    for name, column in columns.items():
        unit = _readable_unit(variables[column.signal.variable])
        values["inputs"][name] = {"table": _TABLE, "column": column.name, "unit": unit}
        if is_real_parameter(variables[column.signal.variable]):
            values["inputs"][name]["interpolation"] = "linear"
    keys = dataclasses.asdict(settings)
    master = {k: keys[k] for k in ("tolerance", "step", "min_step", "max_step", "degree")}
    master["plain"] = settings.plain or None
    if settings.tolerance:
        # One pass, like the one captured: a failure in a later pass would be only a warning.
        tolerance = settings.tolerance * system.refinement.tolerance
        master.update(tolerance=min(tolerance, settings.tolerance), global_error="off")
    sections = {
        "experiment": {key: keys[key] for key in ("start_time", "stop_time", "output_interval")},
        "master": master,
        f"components.{_toml(member.name)}": {
            "fmu": f"{member.name}.fmu",
            "interface": member.interface,
            "step": member.step,
            "get_after_set": member.get_after_set or None,
            "process": member.process,
            "parameters": values["parameters"],
            "start": values["start"],
        },
        "inputs": values["inputs"],
    }
    tables = ("\n".join([f"[{name}]", *toml_pairs(table)]) for name, table in sections.items())
    return "\n\n".join([f"description = {_toml(note)}", *tables]) + "\n"


def isolate(
    scenario: Source,
    component: str,
    out: str | os.PathLike[str],
    *,
    timeout: float | None = None,
    progress: Callable[[float], None] | None = None,
    **options: Unpack[MasterOptions],
) -> Replay:
    """Run the system, protected, and save one component with the inputs that it was given.

    The folder `out` gets its FMU, a table and a scenario, and nothing else of the system. That
    scenario is then run, to see whether a failure repeats. The options are those of `run`.
    """
    job, folder = prepare(scenario, options, True, timeout), Path(out)
    system, member = job.system, _member(job.system, component)
    if job.parts is not None:
        raise InputError("a replay cannot hold your own parts of the master. Leave them out.")
    fmu, table, path = (folder / name for name in (f"{member.name}.fmu", _TABLE, _SCENARIO))
    check_writable(folder)
    for file in filter(os.path.lexists, (fmu, table, partial(table), path)):
        raise InputError(f"{file} exists already, and would be lost. Choose another folder.")

    system = _pass_to_capture(job, progress)
    captured = _capture_inputs(system, member.name, timeout, progress)
    if captured.outcome.status == "interrupted":
        raise KeyboardInterrupt
    failure = captured.outcome.message if captured.outcome.status == "failed" else ""
    columns = _columns(member, captured)
    note = f"{member.name} alone, with the inputs that it was given."
    rows, stop = captured.rows, system.settings.stop_time
    if len(rows) and rows[-1, 0] < stop:
        note += f" They are held from t = {rows[-1, 0]:.9g} s on."
        rows = np.vstack([rows, [stop, *rows[-1, 1:]]])
    with all_or_none((fmu, table, partial(table), path)):
        write_whole(fmu, zipped(member.fmu.origin))
        if columns:
            write_csv(table, list(columns.values()), rows)
        write_whole(path, _scenario(system, member, columns, note).encode())

    linked = (link.target.variable for link in system.links if link.target.member == member.name)
    texts = [name for name in linked if not is_numeric(member.fmu.variables[name])]
    warnings = [f"A table holds only numbers, so {listed(texts)} is not replayed."] * bool(texts)
    own = (member.fmu.variables[s.variable] for s in system.fed_signals if s.member == member.name)
    if clocked := [variable.name for variable in own if member.is_clocked(variable)]:
        warnings.append(f"Clocks and clocked inputs are not replayed: {listed(clocked)}.")
    try:
        run(path, protected=True, timeout=timeout, engine=options.get("engine"), progress=progress)
        alone = ""
    except (RunFailed, InputError) as error:
        alone = str(error)
    return Replay(path, failure, alone, tuple(warnings))
