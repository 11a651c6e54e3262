"""From a recipe to its model."""

from __future__ import annotations

from typing import TYPE_CHECKING

from cobond_fmus.errors import ModelError
from cobond_fmus.export.model_files import ModelFiles
from cobond_fmus.forks import LOCK
from cobond_fmus.language import model_of
from cobond_fmus.language.component import Component
from cobond_fmus.recipe import Assembly, Network, Recipe
from cobond_fmus.reuse import once

if TYPE_CHECKING:
    from cobond_fmus.language.model import Model


def model_files() -> ModelFiles:
    """Those of the current job. Outside `reusing`, each call starts afresh."""
    return once(ModelFiles, ModelFiles)


def load_class(model: str) -> type[Component]:
    """Load `Winding` or `file.py:Class`."""
    return model_files().load(model)


def resolve(
    recipe: Recipe | Assembly, files: ModelFiles | None = None, *, loops: bool = False
) -> Model:
    """Load and solve what a recipe names. An assembly is flattened, and so has no `loops`."""
    with LOCK:
        files = files or model_files()
        if isinstance(recipe, Recipe):
            return model_of(files.load(recipe.model), recipe.takes, recipe.tables, loops=loops)
        return _resolve(recipe, files, {})


def _resolve(recipe: Recipe | Assembly, files: ModelFiles, solved: dict[Recipe, Model]) -> Model:
    from cobond_fmus.language.symbolic.flattening import flatten

    if isinstance(recipe, Recipe):
        if recipe not in solved:
            component = files.load(recipe.model)
            solved[recipe] = model_of(component, recipe.takes, recipe.tables)
        return solved[recipe]
    if recipe.network:
        return _resolve_network(recipe, recipe.network, files)
    parts = []
    for name, part in recipe.parts:
        try:
            parts.append((name, _resolve(part, files, solved)))
        except ModelError as error:
            raise ModelError(f"{name or recipe.name}: {error}") from None
    return flatten(recipe.name, parts, recipe.wires)


def _resolve_network(assembly: Assembly, network: Network, files: ModelFiles) -> Model:
    from cobond_fmus.language.symbolic.collection import Collector
    from cobond_fmus.language.symbolic.explicit import solve_network, with_takes

    collected = {}
    for part in dict.fromkeys(part for _, part in assembly.parts):
        assert isinstance(part, Recipe)
        unsolved = Collector().collect(files.load(part.model), dict(part.tables))
        collected[part] = with_takes(unsolved, part.takes)
    parts = [(name, collected[part]) for name, part in assembly.parts if isinstance(part, Recipe)]
    return solve_network(assembly.name, parts, network)
