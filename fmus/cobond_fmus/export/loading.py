"""From a recipe to its model: finding each class, in the library or in a user's file."""

from __future__ import annotations

import importlib
import sys
import sysconfig
import threading
import traceback
import types
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from cobond_fmus import library
from cobond_fmus.errors import ModelError
from cobond_fmus.language import model_of
from cobond_fmus.language.component import Component, nearest
from cobond_fmus.recipe import Assembly, Network, Recipe

if TYPE_CHECKING:
    from cobond_fmus.language.model import Model

# Loading changes sys.path and sys.modules for a while.
_LOCK = threading.RLock()


def resolve(recipe: Recipe | Assembly) -> Model:
    """Load and solve what a recipe names. An assembly is flattened into one model."""
    return _resolve(recipe, {})


def _resolve(recipe: Recipe | Assembly, solved: dict[Recipe, Model]) -> Model:
    from cobond_fmus.language.symbolic.flattening import flatten

    if isinstance(recipe, Recipe):
        if recipe not in solved:
            component = load_class(recipe.model)
            solved[recipe] = model_of(component, recipe.takes, recipe.tables)
        return solved[recipe]
    if recipe.network:
        return _resolve_network(recipe, recipe.network)
    parts = []
    for name, part in recipe.parts:
        try:
            parts.append((name, _resolve(part, solved)))
        except ModelError as error:
            raise ModelError(f"{name or recipe.name}: {error}") from None
    return flatten(recipe.name, parts, recipe.wires)


def _resolve_network(assembly: Assembly, network: Network) -> Model:
    from cobond_fmus.language.symbolic.collection import Collector
    from cobond_fmus.language.symbolic.explicit import solve_network, with_takes

    collected = {}
    for part in dict.fromkeys(part for _, part in assembly.parts):
        assert isinstance(part, Recipe)
        unsolved = Collector().collect(load_class(part.model), dict(part.tables))
        collected[part] = with_takes(unsolved, part.takes)
    parts = [(name, collected[part]) for name, part in assembly.parts if isinstance(part, Recipe)]
    return solve_network(assembly.name, parts, network)


def load_class(model: str) -> type[Component]:
    """Load `Winding` or `file.py:Class`. A file, and what it imports, is read afresh each time."""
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
    module = _run(path)
    classes = {
        key: value
        for key, value in vars(module).items()
        if isinstance(value, type) and issubclass(value, Component) and value is not Component
    }
    if name not in classes:
        raise ModelError(f"{path} has no Component named {name}. {nearest(name, list(classes))}")
    return classes[name]


def _run(path: Path) -> types.ModuleType:
    try:
        source = path.read_bytes()
    except OSError as error:
        raise ModelError(f"{path} cannot be read: {error.strerror}. Check the path.") from None
    module = types.ModuleType(f"_cobond_model_{path.stem}")
    module.__file__ = str(path)
    with _LOCK, _importing_from(path.parent):
        sys.modules[module.__name__] = module
        try:
            exec(compile(source, str(path), "exec", dont_inherit=True), vars(module))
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
            del sys.modules[module.__name__]
    return module


@contextmanager
def _importing_from(folder: Path) -> Iterator[None]:
    """Let a file import its neighbours, then forget them: they may change, or have namesakes."""
    before = set(sys.modules)
    wrote_none = sys.dont_write_bytecode
    # Bytecode is trusted by its size and its time in whole seconds, which a quick edit can keep.
    sys.dont_write_bytecode = True
    sys.path.insert(0, str(folder))
    importlib.invalidate_caches()
    try:
        yield
    finally:
        for name in [name for name in set(sys.modules) - before if is_own(sys.modules[name])]:
            del sys.modules[name]
        sys.path.remove(str(folder))
        sys.dont_write_bytecode = wrote_none


def is_own(module: object) -> bool:
    """Whether a module is the user's, not part of Python, an installed package or cobond."""
    if getattr(module, "__name__", "").partition(".")[0] in ("cobond", "cobond_fmus"):
        return False
    file = getattr(module, "__file__", None)
    places = [file] if file else getattr(module, "__path__", ())
    standard = Path(sysconfig.get_path("stdlib")).resolve()
    return any(
        not path.is_relative_to(standard)
        and {"site-packages", "dist-packages"}.isdisjoint(path.parts)
        for path in (Path(place).resolve() for place in places)
    )
