"""Building from a user's files in a new process, which notes every file that they read.

This process may hold an older version of a module that a model imports. An FMU built from that
would be cached under the new version's content, and be wrong from then on.
"""

from __future__ import annotations

import importlib.machinery
import os
import pickle
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Sequence
from pathlib import Path
from types import CodeType
from typing import Any, TypeAlias

from cobond_fmus.errors import BuildError, ModelError
from cobond_fmus.export.compiler import package_folder
from cobond_fmus.export.store import check_room, file_digest
from cobond_fmus.recipe import Assembly, Recipe

Job: TypeAlias = tuple[Recipe | Assembly, Path]
Built: TypeAlias = tuple[Path, dict[str, str]]

_START = (
    "import pickle, sys; sys.path[:] = pickle.load(sys.stdin.buffer); "
    f"from {__name__} import serve; serve()"
)
_LIBRARIES = ("cobond_fmus", "sympy", "mpmath", "pint", "numpy", "scipy")


def build_isolated(jobs: Sequence[Job], backend: str, fmi: int) -> list[Built]:
    """Each recipe's FMU, in the folder given with it, and the hashes of the files read."""
    with tempfile.TemporaryDirectory(prefix="cobond-") as scratch:
        answer = Path(scratch, "answer")
        done = subprocess.run(
            [sys.executable, "-P", "-c", _START],
            input=pickle.dumps(sys.path) + pickle.dumps((jobs, backend, fmi, answer)),
            capture_output=True,
        )
        if done.returncode or not answer.exists():
            names = ", ".join(r.model if isinstance(r, Recipe) else r.name for r, _ in jobs)
            said = done.stderr.decode(errors="replace")[-4000:]
            check_room(said)
            raise BuildError(f"Building {names} ended with status {done.returncode}:\n{said}")
        result: list[Built] | Exception = pickle.loads(answer.read_bytes())
    if isinstance(result, BuildError):
        check_room(str(result))
    if isinstance(result, Exception):
        raise result
    return result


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


def serve() -> None:
    from cobond_fmus.export.loading import resolve
    from cobond_fmus.export.packaging import prepare

    jobs, backend, fmi, answer = pickle.load(sys.stdin.buffer)
    # Pint imports Dask where that is installed, and what they read is no part of a model.
    importlib.import_module("pint")
    reading = _Reading()
    _import_from_source(reading)
    sys.addaudithook(reading.hear)
    result: list[Built] | Exception
    try:
        built = []
        for recipe, folder in jobs:
            reading.listening = True
            model = resolve(recipe)
            reading.listening = False
            # A module is read once, so what earlier recipes read counts for this one too.
            built.append((prepare(model, backend, fmi)(folder), dict(reading.files)))
        result = built
    except ModelError as error:
        result = ModelError(str(error))
    except (BuildError, OSError) as error:
        result = BuildError(str(error))
    answer.write_bytes(pickle.dumps(result))
