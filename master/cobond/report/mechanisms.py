"""The carts and arms of a system, as frames for an animation."""

from __future__ import annotations

from typing import Any

import numpy as np

from cobond.results.result import Result
from cobond_fmus.recipe import Assembly, Recipe

_MOST_FRAMES = 3000
_MOST_MECHANISMS = 4
_JOINTS = ("elbow_x", "elbow_y", "hand_x", "hand_y")


def mechanisms(result: Result) -> list[dict[str, Any]]:
    """For each mechanism whose signals were recorded, the paths of its points in metres."""
    if len(result.time) < 2:
        return []
    rows = np.unique(np.linspace(0, len(result.time) - 1, _MOST_FRAMES, dtype=int))
    found = []
    for member in result.system.members:
        recipe = member.recipe
        for name, part in recipe.parts if isinstance(recipe, Assembly) else [(member.name, recipe)]:
            if all(f"{name}.{joint}" in result for joint in _JOINTS):
                kind, points = "arm", [result[f"{name}.{joint}"][rows] for joint in _JOINTS]
            elif isinstance(part, Recipe) and part.model == "CartPendulum":
                if f"{name}.x" not in result or f"{name}.theta" not in result:
                    continue
                key = f"{name}.l" if isinstance(recipe, Assembly) else "l"
                length = np.asarray(member.values.get(key, member.fmu.variables[key].start), float)
                x, theta = result[f"{name}.x"][rows], result[f"{name}.theta"][rows]
                kind = "cart"
                points = [x, 0 * x, x + length * np.sin(theta), -length * np.cos(theta)]
            else:
                continue
            if np.isfinite(points).all():
                time, paths = result.time[rows], np.round(points, 5)
                found.append({"name": name, "kind": kind, "time": time, "paths": paths})
    return found[:_MOST_MECHANISMS]
