"""Building from a user's files in a new process, which notes every file that they read.

This process may hold an older version of a module that a model imports. An FMU built from that
would be cached under the new version's content, and be wrong from then on.
"""

from __future__ import annotations

import gc
import importlib.machinery
import importlib.util
import os
import sys
import sysconfig
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path
from types import CodeType
from typing import Any, TypeAlias

from cobond_fmus.errors import BuildError, ModelError
from cobond_fmus.export.compiler import package_folder
from cobond_fmus.export.store import check_room, file_digest
from cobond_fmus.recipe import Assembly, Recipe
from cobond_fmus.workers import EXIT_SECONDS, FreshWorker, WorkerDied, WorkerError

Job: TypeAlias = tuple[Recipe | Assembly, Path]
Built: TypeAlias = tuple[Path, dict[str, str]]

_LIBRARIES = ("cobond_fmus", "sympy", "mpmath", "pint", "numpy", "scipy")


def build_isolated(jobs: Sequence[Job], backend: str, fmi: int) -> list[Built]:
    """Each recipe's FMU, in the folder given with it, and the hashes of the files read."""
    with tempfile.TemporaryFile() as log:
        worker = FreshWorker(partial(_build, jobs, backend, fmi), (ModelError, BuildError), log=log)
        try:
            built: list[Built] = worker.receive()
        except BuildError as error:
            check_room(str(error))
            raise
        except (WorkerDied, WorkerError) as error:
            names = ", ".join(r.model if isinstance(r, Recipe) else r.name for r, _ in jobs)
            log.seek(0)
            said = f"{log.read().decode(errors='replace')}{error}"[-4000:]
            check_room(said)
            raise BuildError(f"Building {names} failed:\n{said}") from None
        finally:
            worker.close(EXIT_SECONDS)
    return built


class _Reading:
    """The files that this process opens, other than Python's and our libraries' own."""

    def __init__(self) -> None:
        self.files: dict[str, str] = {}
        self.listening = False
        self._standard = Path(sysconfig.get_path("stdlib"))
        self._libraries = [folder for folder in map(package_folder, _LIBRARIES) if folder]

    def is_users(self, path: Path) -> bool:
        if path.parts[1:2] in (("proc",), ("sys",)):  # Never the same twice, so never a hit.
            return False
        if path.is_relative_to(self._standard) and "site-packages" not in path.parts:
            return False
        return not any(path.is_relative_to(folder) for folder in self._libraries)

    def hear(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event != "open" or not self.listening or isinstance(arguments[0], int):
            return
        if arguments[2] & (os.O_WRONLY | os.O_RDWR):
            return
        self.listening = False
        try:
            path = Path(os.fsdecode(arguments[0])).absolute()
            # Bytecode stands for its source, and PYTHONPYCACHEPREFIX may put it anywhere.
            if path.suffix == ".pyc":
                with suppress(ValueError):
                    path = Path(importlib.util.source_from_cache(path))
            if str(path) not in self.files and self.is_users(path) and path.is_file():
                self.files[str(path)] = file_digest(path)
        finally:
            self.listening = True


def _import_from_source(reading: _Reading) -> None:
    """Bytecode is judged by size and whole seconds, so it can hide a quick edit."""
    from_bytecode = importlib.machinery.SourceFileLoader.get_code

    def get_code(loader: Any, name: str) -> CodeType | None:
        path = loader.get_filename(name)
        if reading.is_users(Path(path)) and "site-packages" not in Path(path).parts:
            return compile(loader.get_data(path), path, "exec", dont_inherit=True)
        return from_bytecode(loader, name)

    importlib.machinery.SourceFileLoader.get_code = get_code  # type: ignore[method-assign,assignment]


def _build(jobs: Sequence[Job], backend: str, fmi: int, connection: Connection) -> None:
    gc.disable()  # It would walk a large model's expressions again and again, and free nothing.
    from cobond_fmus.export.loading import resolve
    from cobond_fmus.export.packaging import prepare

    # Pint imports Dask where that is installed, and what they read is no part of a model.
    importlib.import_module("pint")
    reading = _Reading()
    _import_from_source(reading)
    sys.addaudithook(reading.hear)
    built = []
    try:
        for recipe, folder in jobs:
            reading.listening = True
            model = resolve(recipe)
            reading.listening = False
            # A module is read once, so what earlier recipes read counts for this one too.
            built.append((prepare(model, backend, fmi)(folder), dict(reading.files)))
    except ModelError as error:  # As plain errors, since a subclass may not unpickle.
        raise ModelError(str(error)) from None
    except (BuildError, OSError) as error:
        raise BuildError(str(error)) from None
    connection.send(built)
