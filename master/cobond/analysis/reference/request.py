"""A reference, and how a user asks for one: by its kind, its file, or a table of keys."""

from __future__ import annotations

import os
import tomllib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

from cobond.errors import InputError
from cobond.results.result import Signals
from cobond.results.rows import Array
from cobond.scenario.definition import plain

ReferenceSpec: TypeAlias = "str | os.PathLike[str] | Mapping[str, Any]"


@dataclass(frozen=True)
class Wanted:
    """The reference asked for. Stored sweeps resume by a hash of its `repr`, so its names stay."""

    source: str | Path | None
    """A kind or a file; None for the best kind that the system allows."""
    keys: dict[str, Any]
    """How the file is read."""


def parse_reference(reference: ReferenceSpec | None) -> Wanted:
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


@dataclass(frozen=True)
class Reference:
    """What a run is compared with."""

    kind: str
    solve: Callable[[Array], Signals]
    """Gives its signals at the times of a run's rows."""
    warnings: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
