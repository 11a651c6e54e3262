"""A stiff rod of any number of cells: it starts at 1, and both its walls are held at 0.

The fastest time constant falls with the square of the count, to 2.5e-9 s at 10,000 cells.
"""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

from cobond_fmus import Component, Parameter, State, der
from cobond_fmus.export import build
from cobond_fmus.language import model_of

STOP_TIME, ROWS, TOLERANCE = 0.2, 100, 1e-6


def build_rod(cells: int, folder: Path) -> Path:
    a = Parameter((cells + 1) ** 2, None, "Diffusivity over the squared length of a cell")
    states = [State(1.0, None, "Temperature") for _ in range(cells)]
    u = [0, *states, 0]
    body = {"a": a, **{f"u{k}": state for k, state in enumerate(states, 1)}}
    rates = (der(u[k]) == a * (u[k - 1] - 2 * u[k] + u[k + 1]) for k in range(1, cells + 1))
    rod = type(f"Rod{cells}", (Component,), {**body, "equations": tuple(rates)})
    return build(model_of(rod), folder)


def _recorded(cells: int) -> dict[str, int]:
    return {f"rod.u{k}": k for k in (max(cells // 10, 1), cells // 2)}


def scenario(cells: int, fmu: Path) -> dict[str, Any]:
    times = {"stop_time": STOP_TIME, "output_interval": STOP_TIME / ROWS}
    return {
        "experiment": {**times, "record": list(_recorded(cells))},
        "master": {"tolerance": TOLERANCE},
        "components": {"rod": {"fmu": str(fmu)}},
    }


def error(cells: int, result: Any) -> float:
    """The largest deviation from the sum of the odd sine modes."""
    angles = np.pi * np.arange(1, cells + 1, 2) / (cells + 1)
    decay = np.exp(-4 * (cells + 1) ** 2 * np.outer(result.time, np.sin(angles / 2) ** 2))
    amplitudes = 2 / (cells + 1) / np.tan(angles / 2)
    return max(
        float(np.abs(result[name] - decay @ (amplitudes * np.sin(k * angles))).max())
        for name, k in _recorded(cells).items()
    )
