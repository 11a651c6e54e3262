"""FMUs built on first use and kept by content. A hit imports no SymPy and starts no process.

A library model is keyed by its name and this package's source. A user's file may take its values
from anywhere, so it is run for every job, and its classes are keyed by what they then declare.
"""

from __future__ import annotations

import functools
import platform
import shutil
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from cobond_fmus.errors import BuildError, ModelError
from cobond_fmus.export.compiler import find_compiler, package_folder, require_compiler
from cobond_fmus.export.store import cached, digest, entry_path, file_digest, is_intact, stored
from cobond_fmus.forks import LOCK
from cobond_fmus.recipe import Assembly, Column, Recipe

if TYPE_CHECKING:
    from cobond_fmus.export.model_files import ModelFiles


def cached_fmus(recipes: Iterable[Recipe | Assembly], backend: str, fmi: int = 3) -> list[Path]:
    """One `.fmu` file for each recipe."""
    recipes = list(recipes)
    if not recipes:
        return []
    files = None
    if any(":" in part.model for recipe in recipes for part in _parts(recipe)):
        from cobond_fmus.export.loading import model_files

        files = model_files()
    # A Python FMU gains a small native loader where there is a compiler.
    compiler = require_compiler() if backend == "native" else find_compiler()
    common = digest(code_digest(), backend, str(fmi), compiler.identity if compiler else "")
    keys = {recipe: _key(common, recipe, files) for recipe in recipes}
    found = {recipe: fmu for recipe, key in keys.items() if (fmu := _look_up(key))}
    if missing := [recipe for recipe in keys if recipe not in found]:
        from cobond_fmus.export.batch import build_all

        def keep(recipe: Recipe | Assembly, fmu: Path) -> None:
            if _key(common, recipe, files) != keys[recipe]:
                raise BuildError(f"A file of {fmu.stem} changed while it was built. Run again.")
            found[recipe] = cached("fmu", keys[recipe], lambda to: shutil.copy(fmu, to)) / fmu.name

        build_all(missing, files, backend, fmi, keep)
    return [found[recipe] for recipe in recipes]


def _parts(recipe: Recipe | Assembly) -> Iterator[Recipe]:
    if isinstance(recipe, Recipe):
        yield recipe
    else:
        for _, part in recipe.parts:
            yield from _parts(part)


def _key(common: str, recipe: Recipe | Assembly, files: ModelFiles | None) -> str:
    parts = dict.fromkeys(_parts(recipe))
    tables = (t.file for part in parts for _, t in part.tables if isinstance(t, Column))
    classes = (files.key(part.model) for part in parts if files and ":" in part.model)
    return digest(common, repr(recipe), *map(file_digest, tables), *classes)


def _look_up(key: str) -> Path | None:
    entry = entry_path("fmu", key)
    return (
        next((p for p in entry.iterdir() if p.suffix == ".fmu"), None) if is_intact(entry) else None
    )


@functools.cache
def code_digest() -> str:
    """Changes with this package's source, and with the libraries that shape an FMU."""
    package = Path(__file__).parent.parent
    suffixes = (".py", ".c", ".h", ".jinja", ".txt")
    sources = sorted(p for p in package.rglob("*") if p.suffix in suffixes)
    libraries = map(package_folder, ("sympy", "pint", "fmpy", "pythonfmu", "pythonfmu3"))
    return digest(
        sys.platform,
        platform.machine(),
        *(source.read_bytes() for source in sources),
        *(f"{p} {(p / '__init__.py').stat().st_mtime_ns}" for p in libraries if p),
    )


def stored_unit(text: str) -> tuple[str, tuple[int, ...], float, float]:
    """A unit's name, exponents, factor and offset. Importing Pint outlasts most runs."""

    def read() -> object:
        from cobond_fmus.language.units import read_unit

        try:
            unit = read_unit(text)
        except ModelError as error:
            return str(error)
        return unit.name, unit.exponents, unit.factor, unit.offset

    with LOCK:
        found = stored("units", f"{code_digest()} {text!a}", read)
    if isinstance(found, str):
        raise ModelError(found)
    return found[0], tuple(found[1]), found[2], found[3]
