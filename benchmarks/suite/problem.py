"""One problem of the accuracy suite: its scenario, its reference and its measure of error."""

from __future__ import annotations

import hashlib
import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from suite import odes

INTERVALS = 1999
"""Between the rows. It is prime, so that no row falls on an event at a round time."""
REFERENCE_ERROR = 2e-9
"""The most by which a reference may differ from its check, as a share of each signal's range."""
CACHE = Path(__file__).parents[2] / "build" / "references"


class Solver(NamedTuple):
    method: str
    rtol: float


# SciPy accepts no less than 100 times the machine's precision.
DOP853, ODEINT = Solver("DOP853", 3e-14), Solver("odeint", 3e-14)
# Radau's estimate is of a lower order than its result, which is far better than it is asked for.
RADAU = Solver("Radau", 1e-11)


def error(rows: np.ndarray, expected: np.ndarray) -> float:
    """The largest deviation of any signal, as a share of that signal's range."""
    return float((np.abs(rows - expected).max(axis=0) / np.ptp(expected, axis=0)).max())


@dataclass(frozen=True, kw_only=True)
class Problem:
    components: Mapping[str, type]
    """One FMU each. The classes are in the problem's own file."""
    signals: Sequence[tuple[str, str]] = ()
    bonds: Sequence[tuple[str, ...]] = ()
    formulas: Mapping[str, str] = field(default_factory=dict)
    tables: Mapping[str, Sequence[tuple[float, float]]] = field(default_factory=dict)
    """By input, its rows of time and value."""
    start_time: float = 0.0
    stop_time: float
    record: Sequence[str]

    ode: odes.Smooth | odes.Timed | odes.Switched
    outputs: Callable[[np.ndarray, np.ndarray], np.ndarray] = lambda times, states: states
    """The recorded signals, from the rows of the ODE's states."""
    solvers: tuple[Solver, Solver] = (DOP853, ODEINT)
    """The solver of the reference, and the one that checks it."""
    atol: float | Sequence[float] = 1e-15
    """The absolute tolerance of both."""
    solution: Callable[[np.ndarray], np.ndarray] | None = None
    """A reference that takes the place of the first solver's, such as a closed form."""
    published_end: Sequence[float] | None = None
    """The last row, where the literature gives it."""

    @property
    def file(self) -> Path:
        return Path(inspect.getfile(self.ode.rates))

    @property
    def name(self) -> str:
        return self.file.stem

    @property
    def times(self) -> np.ndarray:
        return np.linspace(self.start_time, self.stop_time, INTERVALS + 1)

    def scenario(self, folder: Path) -> dict[str, Any]:
        """The keys of a scenario. Its tables are written to `folder`."""
        inputs = {name: {"formula": formula} for name, formula in self.formulas.items()}
        for name, rows in self.tables.items():
            path = folder / f"{name}.csv"
            np.savetxt(path, rows, "%.17g", ",", header="time,value", comments="")
            inputs[name] = {"table": str(path)}
        return {
            "experiment": {
                "start_time": self.start_time,
                "stop_time": self.stop_time,
                "output_interval": (self.stop_time - self.start_time) / INTERVALS,
                "record": list(self.record),
            },
            "components": {
                name: {"model": f"{self.file}:{model.__name__}"}
                for name, model in self.components.items()
            },
            "connections": {
                "signals": [list(pair) for pair in self.signals],
                "bonds": [list(ports) for ports in self.bonds],
            },
            "inputs": inputs,
        }

    def solve(
        self, times: np.ndarray, rtol: float, atol: Any, method: str = "odeint"
    ) -> np.ndarray:
        """The recorded signals of the unsplit system, at `times`, which begin at the start time."""
        return self.outputs(times, self.ode.solve(times, rtol, atol, method))

    def _rows(self, solver: Solver) -> np.ndarray:
        return self.solve(self.times, solver.rtol, self.atol, solver.method)

    def reference(self) -> np.ndarray:
        """The right rows. They are kept on disk until a file that they depend on changes."""
        if self.solution:
            return self.solution(self.times)
        sources = b"".join(Path(file).read_bytes() for file in (self.file, odes.__file__, __file__))
        path = CACHE / f"{self.name}-{hashlib.sha256(sources).hexdigest()[:16]}.npy"
        try:
            return np.load(path)
        except (OSError, ValueError, EOFError):  # Missing, or not yet written to its end.
            rows = self._rows(self.solvers[0])
        CACHE.mkdir(parents=True, exist_ok=True)
        np.save(path, rows)
        return rows

    def reference_error(self) -> float:
        """How far the reference is from the second solver's, and from any published last row."""
        reference = self.reference()
        checks = [self._rows(self.solvers[1])]
        if self.published_end:
            checks.append(np.vstack([reference[:-1], self.published_end]))
        return max(error(rows, reference) for rows in checks)
