"""One component and the inputs that it was given, as a folder that replays it alone."""

from __future__ import annotations

import contextlib
import dataclasses
import json
import os
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from cobond.api.input_capture import CapturedInputs, capture_inputs
from cobond.api.running import MasterOptions, prepare, run
from cobond.errors import InputError
from cobond.importer.archive import zipped
from cobond.importer.description import Variable
from cobond.messages import listed, suggest
from cobond.results.folder import check_writable, partial, write_whole
from cobond.results.result import RunFailed
from cobond.results.rows import write_csv
from cobond.scenario.build import Source
from cobond.scenario.names import Names
from cobond.scenario.units import conversion, parse_unit
from cobond.scenario.values import is_numeric
from cobond.system import Column, Member, System
from cobond_fmus.recipe import Assembly

_SCENARIO, _TABLE = "replay.toml", "inputs.csv"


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
        return f"{{ {', '.join(_pairs(value))} }}"
    if isinstance(value, tuple):
        return f"[{', '.join(map(_toml, value))}]"
    text = json.dumps(value.hex() if isinstance(value, bytes) else value, ensure_ascii=False)
    return text.replace("\x7f", r"\u007f")


def _pairs(table: Mapping[str, Any]) -> Iterator[str]:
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


def _columns(member: Member, captured: CapturedInputs) -> dict[str, Column]:
    """A column for each input. Headings drop brackets, which would be read as a unit."""
    alone = dataclasses.replace(member, recipe=None)
    names = {named.signal: named.name for named in Names([alone])}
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
    keys = dataclasses.asdict(settings)
    sections = {
        "experiment": {key: keys[key] for key in ("start_time", "stop_time", "output_interval")},
        "master": {k: keys[k] for k in ("tolerance", "step", "min_step", "max_step", "degree")},
        f"components.{_toml(member.name)}": {
            "fmu": f"{member.name}.fmu",
            "interface": member.interface,
            "step": member.step,
            "get_after_set": member.get_after_set or None,
            "parameters": values["parameters"],
            "start": values["start"],
        },
        "inputs": values["inputs"],
    }
    tables = ("\n".join([f"[{name}]", *_pairs(table)]) for name, table in sections.items())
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

    captured = capture_inputs(system, member.name, timeout, progress)
    if captured.outcome.status == "interrupted":
        raise KeyboardInterrupt
    failure = captured.outcome.message if captured.outcome.status == "failed" else ""
    columns = _columns(member, captured)
    note = f"{member.name} alone, with the inputs that it was given."
    rows, stop = captured.rows, system.settings.stop_time
    if len(rows) and rows[-1, 0] < stop:
        note += f" They are held from t = {rows[-1, 0]:.9g} s on."
        rows = np.vstack([rows, [stop, *rows[-1, 1:]]])
    write_whole(fmu, zipped(member.fmu.origin))
    if columns:
        write_csv(table, list(columns.values()), rows)
    write_whole(path, _scenario(system, member, columns, note).encode())

    linked = (link.target.variable for link in system.links if link.target.member == member.name)
    texts = [name for name in linked if not is_numeric(member.fmu.variables[name])]
    warnings = [f"A table holds only numbers, so {listed(texts)} is not replayed."] * bool(texts)
    try:
        run(path, protected=True, timeout=timeout, engine=options.get("engine"), progress=progress)
        alone = ""
    except (RunFailed, InputError) as error:
        alone = str(error)
    return Replay(path, failure, alone, tuple(warnings))
