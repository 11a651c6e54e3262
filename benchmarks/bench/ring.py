"""A ring of trivial FMUs, each fed by the one before it, and the answer that it must give."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

HERE = Path(__file__).parent
STEP = 1e-3
INPUTS, OUTPUTS = (0, 1), (2, 3)
"""Value references."""


def build_node(folder: Path, work: float = 0.0) -> Path:
    """The FMU. Each of its steps burns `work` seconds."""
    from fmpy import platform

    from cobond_fmus.export.archive import write_archive
    from cobond_fmus.export.compiler import cached_library

    library = cached_library("node", [HERE / "node.c"], [f"-DWORK={work}"] if work else [])
    files = {
        "modelDescription.xml": (HERE / "node.xml").read_bytes(),
        f"binaries/{platform}/{library.name}": library.read_bytes(),
    }
    return write_archive(folder / ("busy_node.fmu" if work else "node.fmu"), files)


@dataclass(frozen=True)
class Ring:
    fmu: Path
    size: int
    hosted: int = 0
    """How many of the FMUs have a process of their own."""

    @property
    def names(self) -> list[str]:
        return [f"n{i}" for i in range(self.size)]

    @property
    def starts(self) -> dict[str, float]:
        """Of each node's y1. They differ, so that a wrong wire shows."""
        return {name: 1.0 + i % 7 for i, name in enumerate(self.names)}

    @property
    def wires(self) -> list[tuple[str, str]]:
        return [
            (f"n{(i - 1) % self.size}.y{k}", f"n{i}.u{k}") for i in range(self.size) for k in (1, 2)
        ]

    @property
    def outputs(self) -> list[str]:
        return [f"{name}.y{k}" for name in self.names for k in (1, 2)]

    def scenario(self, steps: int, every_row: bool = False, **master: Any) -> dict[str, Any]:
        stop = steps * STEP
        return {
            "experiment": {"stop_time": stop, "output_interval": STEP if every_row else stop},
            "master": {"step": STEP, "scheme": "jacobi", **master},
            "components": {
                name: {"fmu": str(self.fmu), "start": {"y1": y1}}
                | ({"process": True} if number < self.hosted else {})
                for number, (name, y1) in enumerate(self.starts.items())
            },
            "connections": {"signals": [list(wire) for wire in self.wires]},
        }

    def expected(self, steps: int) -> NDArray[np.float64]:
        """The outputs after Jacobi steps with held inputs, worked out with no FMU."""
        y1, y2 = np.array(list(self.starts.values())), np.zeros(self.size)
        for _ in range(steps):
            y1 = y1 + STEP * (y2 + (np.roll(y1, 1) - y1))
            y2 = y2 + STEP * ((np.roll(y2, 1) - y2) - y1)
        return np.column_stack([y1, y2]).ravel()
