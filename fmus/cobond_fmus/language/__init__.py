"""The declaration language, and its solution into explicit models.

SymPy is imported only once a model is asked for.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from cobond_fmus.errors import ModelError
from cobond_fmus.recipe import Assembly, Recipe

if TYPE_CHECKING:
    from cobond_fmus.language.component import Component
    from cobond_fmus.language.explicit import Tables, Takes
    from cobond_fmus.language.model import Model

__all__ = ["model_of", "resolve"]


def model_of(component: type[Component], takes: Takes = (), tables: Tables = ()) -> Model:
    """Solve a class, with the ports in `takes` turned round and its lists set from `tables`."""
    from cobond_fmus.export.python_stepper import Stepper, step_model
    from cobond_fmus.language.explicit import solve_component

    if issubclass(component, Stepper):
        if takes or tables:
            raise ModelError(
                f"{component.__name__} is step code, with neither ports nor list parameters. "
                "Remove `takes`, and give each parameter one value."
            )
        return step_model(component)
    return solve_component(component, takes, tables)


def resolve(recipe: Recipe | Assembly) -> Model:
    """Load and solve what a recipe names. An assembly is flattened into one model."""
    return _resolve(recipe, {})


def _resolve(recipe: Recipe | Assembly, solved: dict[Recipe, Model]) -> Model:
    from cobond_fmus.language.flattening import flatten
    from cobond_fmus.language.loading import load_class

    if isinstance(recipe, Recipe):
        if recipe not in solved:
            component = load_class(recipe.model)
            solved[recipe] = model_of(component, recipe.takes, recipe.tables)
        return solved[recipe]
    parts = []
    for name, part in recipe.parts:
        try:
            parts.append((name, _resolve(part, solved)))
        except ModelError as error:
            raise ModelError(f"{name or recipe.name}: {error}") from None
    return flatten(recipe.name, parts, recipe.wires)
