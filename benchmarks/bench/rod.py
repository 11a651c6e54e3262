"""A stiff rod of any number of cells: it starts at 1, and both its walls are held at 0.

The fastest time constant falls with the square of the count, to 2.5e-9 s at 10,000 cells.
"""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

from cobond_fmus import Component, Parameter, Size, State, der
from cobond_fmus.export import build
from cobond_fmus.language import model_of

STOP_TIME, ROWS, TOLERANCE = 0.2, 100, 1e-6


class Rod(Component):
    n = Size(4, "Cells")
    a = Parameter((n + 1) ** 2, None, "Diffusivity over the squared length of a cell")
    u = State(1.0, None, "Temperature", size=n)

    equations = (
        der(u[0]) == a * (u[1] - 2 * u[0]),
        der(u[1:-1]) == a * (u[:-2] - 2 * u[1:-1] + u[2:]),
        der(u[-1]) == a * (u[-2] - 2 * u[-1]),
    )


def build_rod(cells: int, folder: Path) -> Path:
    return build(model_of(Rod, tables={"n": (cells,)}, loops=True), folder / f"Rod{cells}.fmu")


def _recorded(cells: int) -> dict[str, int]:
    return {f"rod.u[{k}]": k for k in (max(cells // 10, 1), cells // 2)}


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
