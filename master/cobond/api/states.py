"""State files: writing and reading them, and checking that one fits a system."""

from __future__ import annotations

import hashlib
import io
import json
import os
import zipfile
import zlib
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

from pydantic import TypeAdapter

from cobond.coupling.resuming.encoding import as_json
from cobond.errors import InputError, SimulationError
from cobond.messages import at, listed, shown
from cobond.scenario.reuse import once
from cobond.system import Member, System
from cobond.system.saved import Resumption, SavedState
from cobond.version import __version__
from cobond_fmus.export.archive import write_archive

File: TypeAlias = "str | os.PathLike[str]"

FORMAT = 1
_INDEX, _INTERNALS = "state.json", "internals.json"


def _path(file: File) -> Path:
    if not isinstance(file, str | os.PathLike):
        raise InputError(f"a state is named by its file, not by {shown(file)}.")
    return Path(file)


def _holds_a_state(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return _INDEX in archive.namelist()
    except (OSError, zipfile.BadZipFile):
        return False


def check_saving(system: System, file: File) -> None:
    """Raises InputError for what would otherwise show only at the end of the run."""
    if unable := [member.name for member in system.members if not member.can_serialise]:
        raise InputError(
            f"the state cannot be saved, because {listed(unable)} cannot serialise "
            f"{'theirs' if unable[1:] else 'its own'}. That takes an FMU with canSerializeFMUState."
        )
    path = _path(file)
    if path.is_dir() or (path.exists() and path.stat().st_size and not _holds_a_state(path)):
        raise InputError(f"{path} exists and is no saved state. Choose another name.")
    folder = next(each for each in path.absolute().parents if each.exists())
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise InputError(f"cannot write {path}. Choose another place.")


def write_state(state: SavedState, file: File) -> Path:
    files, members = {}, {}
    for number, (name, member) in enumerate(state.members.items(), 1):
        files[entry := f"fmus/{number}.bin"] = member.serialised
        members[name] = {**vars(member), "serialised": entry}
    index = {"format": FORMAT, "cobond": __version__, **vars(state), "members": members}
    if internals := index.pop("internals"):
        files[_INTERNALS] = json.dumps(vars(internals)).encode()
    files[_INDEX] = json.dumps(index, indent=1).encode()
    try:
        return write_archive(Path(file), files)
    except OSError as error:
        raise SimulationError(
            f"cannot write {file}: {error.strerror}. Make room, or choose another place."
        ) from None


def _parsed(content: bytes) -> SavedState:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        index = json.loads(archive.read(_INDEX))
        if index["format"] > FORMAT:
            raise InputError(f"it was saved by cobond {index['cobond']}. Upgrade to read it.")
        for member in index["members"].values():
            member["serialised"] = archive.read(member["serialised"])
        if index["cobond"] == __version__ and _INTERNALS in archive.namelist():
            index["internals"] = json.loads(archive.read(_INTERNALS))
    return TypeAdapter(SavedState).validate_python(index)


def _read(path: Path) -> tuple[SavedState, str]:
    try:
        content = path.read_bytes()
        return _parsed(content), hashlib.sha256(content).hexdigest()
    except OSError as error:
        raise InputError(f"{error.strerror}. Name a file that --save-state wrote.") from None
    except (
        *(zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError),
        *(KeyError, ValueError, TypeError, AttributeError),
    ):
        raise InputError("it is damaged, or no state. Name one that --save-state wrote.") from None


def _check_members(state: SavedState, system: System) -> None:
    members, faults = {member.name: member for member in system.members}, []
    if lacking := [name for name in members if name not in state.members]:
        faults.append(f"it has nothing for {listed(lacking)}")
    if extra := [name for name in state.members if name not in members]:
        faults.append(f"it holds {listed(extra)}, which the system lacks")
    shared = {name: saved for name, saved in state.members.items() if name in members}
    if other := [n for n, saved in shared.items() if saved.sha256 != members[n].fmu.sha256]:
        faults.append(f"it was saved from another FMU for {listed(other)}")
    faults += [
        f"{name} ran as {saved.interface}"
        for name, saved in shared.items()
        if name not in other and saved.interface != members[name].interface
    ]
    if faults:
        raise InputError(f"{'; '.join(faults)}. Use the FMUs that saved it, or save it again.")


def _changes(
    member: Member, state: SavedState, fed: Collection[str], given: Collection[str], said: list[str]
) -> dict[str, Any]:
    """The values that differ from the saving run's. `given` are those of `--set` or a sweep."""
    saved, changes, starts = state.members[member.name], {}, []
    for name in dict.fromkeys([*member.values, *saved.values]):
        variable, label = member.fmu.variables[name], member.label(name)
        new = member.values.get(name, variable.start)
        old = saved.values.get(name, as_json(variable.start))
        is_given = any(each == label or each.startswith(f"{label}[") for each in given)
        # What the run has set is unknown here, and stays unless the user asks for a value.
        is_asked = name in saved.changed and (is_given or name not in saved.values)
        if name in fed or new is None or (repr(as_json(new)) == repr(old) and not is_asked):
            continue
        if variable.causality == "input" or variable.variability == "tunable":
            changes[name] = new
            if not is_given and name not in saved.changed:
                said.append(f"{label} was {shown(old)} in the state, and goes on as {shown(new)}.")
        elif variable.causality in ("parameter", "structuralParameter"):
            raise InputError(
                f"{label} is {shown(old)} in it, and cannot change once a run has begun. "
                "Give it that value."
            )
        elif name in member.values and not variable.is_guess:
            starts.append((label, is_given))
    # Start values that meet constraints follow the parameters.
    if ignored := [label for label, is_given in starts if is_given or not changes]:
        said.append(f"The saved state replaces the start value of {listed(ignored)}.")
    return changes


def from_saved_state(system: System, file: File, given: Collection[str]) -> System:
    """The system, set to go on from the file's state. Raises InputError if that does not fit."""
    path, settings, warnings = _path(file), system.settings, list(system.warnings)
    with at(f"the state {path}"):
        state, sha256 = once(("state", path.absolute()), lambda: _read(path))
        _check_members(state, system)
        if state.time < settings.start_time:
            raise InputError(f"it is of t = {state.time:g} s. Give an earlier start_time.")
        if state.time > settings.stop_time - 1e-11 * (settings.stop_time - settings.start_time):
            raise InputError(f"it is of t = {state.time:g} s. Pass a later --stop-time.")
        changes = {
            member.name: _changes(member, state, system.fed(member.name), given, warnings)
            for member in system.members
        }
    before = "is not known"
    if state.error_estimate is not None:
        before = f"was estimated at {state.error_estimate:.1e}"
    note = (
        f"It goes on from {path.name}, at t = {state.time:g} s. An estimate covers only the error "
        f"made since. The error up to then {before}."
    )
    resumption = Resumption(state, str(path), sha256, changes)
    return replace(
        system, resumption=resumption, warnings=tuple(warnings), notes=(*system.notes, note)
    )
