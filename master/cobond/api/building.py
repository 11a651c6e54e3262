"""A model as an FMU file, to hand to another tool."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from cobond.errors import InputError
from cobond.full_disk import reporting_full_disk
from cobond.scenario.components.members import model_name
from cobond.scenario.definition import plain
from cobond_fmus import Component, Stepper
from cobond_fmus.errors import BuildError, ModelError
from cobond_fmus.export import build as build_fmu
from cobond_fmus.export.compiler import find_compiler
from cobond_fmus.export.loading import resolve
from cobond_fmus.language import model_of
from cobond_fmus.language.model import Model
from cobond_fmus.recipe import Recipe


def _model(model: str | type) -> Model:
    if isinstance(model, type) and issubclass(model, Component) and not issubclass(model, Stepper):
        return model_of(model)
    return resolve(Recipe(model_name(plain(model), Path.cwd())))


def build(
    model: str | type,
    out: str | os.PathLike[str] = ".",
    *,
    backend: Literal["native", "python"] | None = None,
    fmi: int = 3,
    platforms: Sequence[str] = (),
) -> Path:
    """Write the FMU of a component class, a library name or `file.py:Class`; return its path.

    `out` is a folder, or the file itself if it ends in `.fmu`. The back end is native by default,
    or python where there is no compiler.
    """
    if backend not in (None, "native", "python") or fmi not in (2, 3):
        raise InputError("the backend is native or python, and the FMI version 3 or 2.")
    with reporting_full_disk(f"{out} or a temporary file"):
        chosen = backend or ("native" if platforms or find_compiler() else "python")
        try:
            return build_fmu(_model(model), Path(out), chosen, fmi, platforms=platforms)
        except (ModelError, BuildError) as error:
            raise InputError(str(error)) from None
        except OSError as error:
            raise InputError(
                f"cannot write to {out}: {error.strerror}. Choose another place."
            ) from None
