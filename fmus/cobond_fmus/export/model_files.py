"""Running a user's model file, and finding a class in it or in the library."""

from __future__ import annotations

import functools
import importlib.machinery
import io
import os
import sys
import sysconfig
import threading
import traceback
import types
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from pathlib import Path
from typing import Any

from cobond_fmus import library
from cobond_fmus.errors import ModelError
from cobond_fmus.export.cache import stored_unit
from cobond_fmus.export.fingerprint import fingerprint
from cobond_fmus.export.store import cache_root, digest
from cobond_fmus.forks import LOCK
from cobond_fmus.language import units
from cobond_fmus.language.component import Component, nearest
from cobond_fmus.language.stepper import Stepper, packed_files

_running: set[Path] = set()


class ModelFiles:
    """Classes by their names. Each file runs once, when the first of its classes is asked for."""

    def __init__(self) -> None:
        self._classes: dict[Path, dict[str, type[Component]]] = {}
        self._fingerprints: dict[str, str] = {}

    def key(self, model: str) -> str:
        """Changes with anything in the class that can reach its FMU."""
        component = self.load(model)
        # Solving a class leaves traces in its parts, so the first fingerprint stands.
        if model not in self._fingerprints:
            self._fingerprints[model] = fingerprint(component)
        packed = packed_files(component) if issubclass(component, Stepper) else ()
        return digest(self._fingerprints[model], *(each for file in packed for each in file))

    def load(self, model: str) -> type[Component]:
        """`Winding` or `file.py:Class`."""
        file, colon, name = model.rpartition(":")
        if not colon:
            if model in library.NAMES:
                component: type[Component] = getattr(library, model)
                return component
            raise ModelError(
                f"The library has no model {model}. {nearest(model, sorted(library.NAMES))} "
                'A class of your own is written "file.py:Class".'
            )
        path = Path(file).resolve()
        if path not in self._classes:
            self._classes[path] = {
                key: value
                for key, value in vars(_run(path)).items()
                if isinstance(value, type) and issubclass(value, Component)
                if value is not Component
            }
        if name not in (classes := self._classes[path]):
            raise ModelError(
                f"{path} has no Component named {name}. {nearest(name, list(classes))}"
            )
        return classes[name]


@functools.lru_cache(maxsize=64)
def _compiled(source: bytes, file: str) -> types.CodeType:
    return compile(source, file, "exec", dont_inherit=True)


def _run(path: Path) -> types.ModuleType:
    try:
        source = path.read_bytes()
    except OSError as error:
        raise ModelError(f"{path} cannot be read: {error.strerror}. Check the path.") from None
    module = types.ModuleType(f"_cobond_model_{path.stem}")
    module.__file__ = str(path)
    with LOCK:
        if path in _running:
            raise ModelError(
                f"{path} simulates its own model when it is imported. "
                'Put that part under if __name__ == "__main__".'
            )
        with _fresh_imports(path.parent), _contained(path):
            sys.modules[module.__name__] = module
            try:
                exec(_compiled(source, str(path)), vars(module))
            except ModelError:
                raise
            except (Exception, SystemExit) as error:
                frames = traceback.extract_tb(error.__traceback__)
                lines = [f":{frame.lineno}" for frame in frames if frame.filename == str(path)]
                raise ModelError(
                    f"{path}{lines[-1] if lines else ''}: {type(error).__name__}: {error}. "
                    "Correct the file; running it with Python shows the whole traceback."
                ) from error
            finally:
                sys.modules.pop(module.__name__, None)
    return module


class _Muted:
    """Standard output, but for what this thread writes."""

    def __init__(self) -> None:
        self._thread, self._stream = threading.get_ident(), sys.stdout
        self._sink = io.TextIOWrapper(io.BytesIO(), "utf-8", "replace")

    def __getattr__(self, name: str) -> Any:
        is_muted = threading.get_ident() == self._thread
        return getattr(self._sink if is_muted else self._stream, name)

    def end(self) -> None:
        """A logger that the file has set up keeps this object as its stream."""
        self._thread = 0


@contextmanager
def _contained(path: Path) -> Iterator[None]:
    """Keep a file's prints out of the command's output, and undo its change of folder."""
    folder, muted = None, _Muted()
    with suppress(OSError):
        folder = Path.cwd()
    _running.add(path)
    reader = units.READER.set(lambda text: units.Unit(*stored_unit(text)))
    try:
        with redirect_stdout(muted):
            yield
    finally:
        muted.end()
        units.READER.reset(reader)
        _running.remove(path)
        with suppress(OSError):
            if folder and Path.cwd() != folder:
                os.chdir(folder)


class _SourceLoader(importlib.machinery.SourceFileLoader):
    """Bytecode is trusted by its source's size and whole seconds, which a quick edit can keep."""

    def get_code(self, fullname: str) -> types.CodeType:
        return _compiled(self.get_data(self.path), self.path)


class _SourceFinder:
    """Finds what the other finders do, and gives the user's modules a `_SourceLoader`."""

    def find_spec(self, name: str, *place: Any) -> importlib.machinery.ModuleSpec | None:
        for finder in sys.meta_path:
            if not isinstance(finder, _SourceFinder) and (spec := finder.find_spec(name, *place)):
                is_source = type(spec.loader) is importlib.machinery.SourceFileLoader
                if is_source and spec.origin and _is_own(name, spec.origin):
                    spec.loader = _SourceLoader(name, spec.origin)
                return spec
        return None


@contextmanager
def _fresh_imports(folder: Path) -> Iterator[None]:
    """Let a file import its neighbours, and run the user's modules again as it imports them.

    This process may hold an older version of one, or a namesake from another folder.
    """
    hidden, search_path, finder = _take_own_modules(), sys.path.copy(), _SourceFinder()
    sys.path.insert(0, str(folder))
    sys.meta_path.insert(0, finder)
    importlib.invalidate_caches()
    try:
        yield
    finally:
        sys.meta_path.remove(finder)
        _take_own_modules()
        # A Python FMU in another thread may have added its folder meanwhile.
        added = [entry for entry in sys.path if entry not in search_path]
        sys.path[:] = search_path + [entry for entry in added if not _is_own("", str(entry))]
        sys.modules.update(hidden)


def _take_own_modules() -> dict[str, types.ModuleType]:
    """Remove them from sys.modules, but not a package that holds compiled code: it loads once."""
    modules = sys.modules.copy()
    packages = {name for name in modules if "." not in name and is_own(modules[name])}
    packages -= {"__main__", "__mp_main__"}
    own = [name for name in modules if name.partition(".")[0] in packages] if packages else []
    for name in own:
        spec = getattr(modules[name], "__spec__", None)
        is_compiled = isinstance(spec and spec.loader, importlib.machinery.ExtensionFileLoader)
        # Another thread's import needs its module to stay until it is done.
        if is_compiled or getattr(spec, "_initializing", False):
            packages.discard(name.partition(".")[0])
    return {name: sys.modules.pop(name) for name in own if name.partition(".")[0] in packages}


def is_own(module: object) -> bool:
    """Whether a module is the user's, not part of Python, an installed package or cobond."""
    if not issubclass(type(module), types.ModuleType):
        return False
    names = object.__getattribute__(module, "__dict__")  # Any other way loads a lazy module.
    places = [file] if (file := names.get("__file__")) else names.get("__path__", ())
    return any(_is_own(names.get("__name__", ""), place) for place in places)


@functools.cache
def _is_own(name: str, place: str) -> bool:
    if name.partition(".")[0] in ("cobond", "cobond_fmus"):
        return False
    if "site-packages" in place or "dist-packages" in place:
        return False
    return not any(map(os.path.normcase(place).startswith, _foreign_folders()))


@functools.cache
def _foreign_folders() -> tuple[str, ...]:
    """Python's own, and the cache, from which Python FMUs import their modules."""
    folders = [
        sysconfig.get_path("stdlib"),
        Path(os.__file__).parent,
        Path(sys.base_prefix, "DLLs"),
    ]
    return tuple(os.path.normcase(str(folder)) + os.sep for folder in (*folders, cache_root()))
