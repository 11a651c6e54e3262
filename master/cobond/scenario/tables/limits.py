"""The limits of a table's size, and the refusals that all formats share."""

from __future__ import annotations

import warnings
from collections.abc import Collection, Iterator
from contextlib import contextmanager

from cobond.errors import InputError, TableKeyNeeded
from cobond.messages import listed, suggest

MAX_BYTES = 512 * 2**20
MAX_ROWS = 10_000_000


def check_rows(count: int) -> None:
    if count > MAX_ROWS:
        raise InputError(f"has more than {MAX_ROWS:,} rows. Thin it out.")


def check_unpacked(size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(f"unpacks to more than the limit of {MAX_BYTES // 2**20} MB. Thin it out.")


@contextmanager
def damage_named(kind: str, remedy: str) -> Iterator[None]:
    """A library that reads a damaged file raises whatever its parsers do."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"is no {kind} ({error}). {remedy}") from None


def chosen_sheet(names: Collection[str], sheet: str | None) -> str:
    """Which of a file's tables is meant."""
    if sheet is not None and sheet not in names:
        raise InputError(f"has no sheet {sheet}. {suggest(sheet, names)}")
    if not names:
        raise InputError("holds no rows of a time and a value.")
    first = next(iter(names))
    if sheet is None and len(names) > 1:
        raise TableKeyNeeded(f'has tables in {listed(names)}. Choose one, as in sheet = "{first}".')
    return sheet or first
