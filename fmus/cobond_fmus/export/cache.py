"""FMUs built on first use and kept by content. A hit imports no SymPy and starts no process."""

from __future__ import annotations

import functools
import json
import os
import platform
import shutil
import sys
import uuid
from collections.abc import Iterable, Mapping
from pathlib import Path

from cobond_fmus.export.compiler import find_compiler, package_folder, require_compiler
from cobond_fmus.export.store import cached, digest, entry_path, file_digest, is_intact
from cobond_fmus.recipe import Assembly, Column, Recipe


def cached_fmus(recipes: Iterable[Recipe | Assembly], backend: str, fmi: int = 3) -> list[Path]:
    """One `.fmu` file for each recipe."""
    recipes = list(recipes)
    if not recipes:
        return []
    keys = _keys(recipes, backend, fmi)
    found = {recipe: fmu for recipe, key in keys.items() if (fmu := _look_up(recipe, key))}
    if missing := [recipe for recipe in keys if recipe not in found]:
        from cobond_fmus.export.batch import build_all

        def keep(recipe: Recipe | Assembly, fmu: Path, read: Mapping[str, str]) -> None:
            found[recipe] = _keep(recipe, keys[recipe], fmu, read)

        build_all(missing, backend, fmi, keep)
    return [found[recipe] for recipe in recipes]


def _keys(
    recipes: Iterable[Recipe | Assembly], backend: str, fmi: int
) -> dict[Recipe | Assembly, str]:
    # A Python FMU gains a small native loader where there is a compiler.
    compiler = require_compiler() if backend == "native" else find_compiler()
    common = digest(code_digest(), backend, str(fmi), compiler.identity if compiler else "")
    return {recipe: digest(common, repr(recipe), *own_files(recipe)) for recipe in recipes}


def files_read(recipe: Recipe, backend: str, fmi: int = 3) -> list[Path]:
    """The user's files that the FMU of a recipe is built from."""
    cached_fmus([recipe], backend, fmi)
    listing = _dependency_list(_keys([recipe], backend, fmi)[recipe])
    return list(map(Path, json.loads(listing.read_bytes()))) if own_files(recipe) else []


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


def own_files(recipe: Recipe | Assembly) -> list[str]:
    """The user's files that its classes and tables come from, with links followed."""
    if isinstance(recipe, Assembly):
        return [file for _, part in recipe.parts for file in own_files(part)]
    file = recipe.model.rpartition(":")[0]
    tables = [values.file for _, values in recipe.tables if isinstance(values, Column)]
    return [os.path.realpath(each) for each in (file, *tables) if each]


# Which files a user's model reads is known only once it has run. So each recipe has a list of
# the files that its last build read, and its FMU is kept under the content of those files.


def _dependency_list(key: str) -> Path:
    return entry_path("read", key).with_suffix(".json")


def _content_key(key: str, read: Mapping[str, str]) -> str:
    return digest(key, json.dumps(sorted(read.items())))


def _look_up(recipe: Recipe | Assembly, key: str) -> Path | None:
    read = {}
    if own_files(recipe):
        try:
            names = json.loads(_dependency_list(key).read_bytes())
            read = {name: file_digest(Path(name)) for name in names}
        except (OSError, ValueError, TypeError):
            return None
    entry = entry_path("fmu", _content_key(key, read))
    return (
        next((p for p in entry.iterdir() if p.suffix == ".fmu"), None) if is_intact(entry) else None
    )


def _keep(recipe: Recipe | Assembly, key: str, fmu: Path, read: Mapping[str, str]) -> Path:
    entry = cached("fmu", _content_key(key, read), lambda folder: shutil.copy(fmu, folder))
    if own_files(recipe):
        listing = _dependency_list(key)
        listing.parent.mkdir(exist_ok=True)
        partial = listing.with_suffix(f".{uuid.uuid4().hex}")
        partial.write_text(json.dumps(sorted(read)))
        partial.replace(listing)
    return entry / fmu.name
