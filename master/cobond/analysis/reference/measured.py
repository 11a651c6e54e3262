"""How a reference is named: by its kind, its file, or keys that also say how to read the file."""

from __future__ import annotations

import os
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

from cobond.errors import InputError
from cobond.messages import at, shown, suggest
from cobond.scenario import schema
from cobond.scenario.definition import normalised, plain

Reference: TypeAlias = "str | os.PathLike[str] | Mapping[str, Any]"

_OF_THE_FILE = ("time", "time_unit", "from_first_row", "decimal", "dates", "sheet")
_OF_A_COLUMN = ("column", "unit")


@dataclass(frozen=True)
class Wanted:
    """The reference that was asked for."""

    source: str | Path | None
    """A kind or a file; None for the best kind that the system allows."""
    keys: dict[str, Any]
    """How the file is read."""


def wanted_reference(reference: Reference | None) -> Wanted:
    """Text in braces is an inline table of TOML."""
    if isinstance(reference, str) and reference.lstrip().startswith("{"):
        try:
            reference = tomllib.loads(f"keys = {reference}")["keys"]
        except (ValueError, RecursionError) as error:
            raise InputError(
                f'the reference cannot be read: {error}. Write {{ table = "FILE", decimal = "," }}.'
            ) from None
    if not isinstance(reference, Mapping):
        return Wanted(None if reference is None else os.fspath(reference), {})
    keys = plain(reference)
    if not isinstance(file := keys.pop("table", None), str):
        raise InputError('the reference names no file. Add table = "FILE".')
    return Wanted(file, keys)


def _checked(keys: Any, known: tuple[str, ...], also: tuple[str, ...] = ()) -> schema.Input:
    if not isinstance(keys, dict):
        raise InputError(f"must be a table of keys, not {shown(keys)}.")
    for key in keys:
        if key not in known:
            raise InputError(f"{key}: unknown key. {suggest(str(key), (*known, *also))}")
    try:
        return schema.validate({"inputs": {"table": keys}}).inputs["table"]
    except InputError as error:
        raise InputError(str(error).removeprefix("inputs.table.")) from None


def reading_keys(keys: Mapping[str, Any]) -> tuple[schema.Input, dict[str, schema.Input]]:
    """Those of the whole file, and those of each signal under `signals`."""
    rest = dict(keys)
    signals = normalised({"inputs": rest.pop("signals", {})})["inputs"]
    with at("the reference"):
        of_file, of_signals = _checked(rest, _OF_THE_FILE, ("table", "signals")), {}
        if not isinstance(signals, dict):
            raise InputError('write signals = { "copper.T" = "its column" }.')
        for name, entry in signals.items():
            with at(f"signals.{name}"):
                entry = {"column": entry} if isinstance(entry, str) else entry
                of_signals[name] = _checked(entry, _OF_A_COLUMN)
    return of_file, of_signals
