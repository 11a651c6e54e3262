"""How a model becomes an FMU."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from cobond_fmus.language.model import Model

__all__ = ["build"]


def build(
    model: Model,
    out: Path,
    backend: str = "native",
    fmi: int = 3,
    *,
    platforms: Sequence[str] = (),
) -> Path:
    """Write `model` as an FMU, and return its path.

    `out` is a folder, or the file itself if it ends in `.fmu`. `backend` is `native` or `python`.
    `platforms` are FMI 3 platform names, or `all`, and need the `zig` extra. With them the FMU
    also holds a reference result; without them its binary is for this machine.
    """
    from cobond_fmus.export.packaging import prepare

    return prepare(model, backend, fmi, platforms)(Path(out))
