"""The declaration language, and its solution into explicit models.

SymPy is imported only once a model is asked for.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from cobond_fmus.errors import ModelError

if TYPE_CHECKING:
    from cobond_fmus.language.component import Component
    from cobond_fmus.language.model import Model
    from cobond_fmus.language.symbolic.explicit import Tables, Takes


def model_of(
    component: type[Component], takes: Takes = (), tables: Tables = (), *, loops: bool = False
) -> Model:
    """Solve a class, with the ports in `takes` turned round and its lists set from `tables`.

    With `loops`, long arrays stay whole where they can. Such a model serves only a native FMU.
    """
    from cobond_fmus.language.stepper import Stepper, step_model
    from cobond_fmus.language.symbolic.explicit import solve_component

    if issubclass(component, Stepper):
        if takes or tables:
            raise ModelError(
                f"{component.__name__} is step code, with neither ports nor list parameters. "
                "Remove `takes`, and give each parameter one value."
            )
        return step_model(component)
    return solve_component(component, takes, tables, loops)
