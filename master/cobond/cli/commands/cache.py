"""`cobond cache`."""

from __future__ import annotations

from typing import Annotated

import typer

from cobond.cli import printing
from cobond.errors import InputError
from cobond_fmus.errors import BuildError
from cobond_fmus.export.eviction import entries, size_limit, trim
from cobond_fmus.export.store import cache_root


def _megabytes(size: int) -> str:
    return f"{size / 1e6:,.1f} MB"


def cache(
    clear: Annotated[
        bool, typer.Option("--clear", help="Remove all that no running program uses.")
    ] = False,
) -> None:
    """Show the build cache's folder and size, or clear it.

    \b
    Example:
      cobond cache --clear
    """
    try:
        root, limit = cache_root(), size_limit()
    except BuildError as error:
        raise InputError(str(error)) from None
    size = sum(entry.size for entry in entries(root))
    if not clear:
        printing.say(f"{root} holds {_megabytes(size)}. Its limit is {_megabytes(limit)}.")
        return
    left = trim(root, 0)
    kept = f" {_megabytes(left)} are in use or cannot be removed, and stay." if left else ""
    printing.say(f"Removed {_megabytes(max(size - left, 0))} from {root}.{kept}")
