"""Model exchange: beside co-simulation on motor_cart, and beside FMPy's CVode on lone FMUs."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import fmpy
import numpy as np
from scipy.integrate import solve_ivp

import cobond
from bench import motor_cart, rod
from bench.contenders import Effort, Failed
from bench.figures import Section, Target, digits, ratios, spread, table
from bench.motor_cart import Array
from cobond_fmus import Component, Parameter, State, When, after, der
from cobond_fmus.export import build
from cobond_fmus.language import model_of

ROWS, TOLERANCE = 500, 1e-6
_CELLS, _MEMBERS = 100, ("winding", "copper", "converter", "drum", "cart")


class VanDerPol(Component):
    mu = Parameter(1.0)
    x = State(2.0)
    v = State(0.0)

    equations = (der(x) == v, der(v) == mu * (1 - x**2) * v - x)


class Ball(Component):
    x = State(1.0)
    v = State(0.0)

    equations = (der(x) == v, der(v) == -9.81)
    events = (When(x < 0, after(v) == -0.9 * v),)


def _van_der_pol(mu: float) -> Callable[[Array], Array]:
    def rates(t: float, y: Array) -> list[float]:
        return [y[1], mu * (1 - y[0] ** 2) * y[1] - y[0]]

    def solve(times: Array) -> Array:
        found = solve_ivp(rates, times[[0, -1]], [2, 0], "LSODA", times, rtol=1e-13, atol=1e-13)
        return np.asarray(found.y[0])

    return solve


def _ball(times: Array) -> Array:
    fall = (2 / 9.81) ** 0.5
    flights = 2 * fall * 0.9 ** np.arange(100)
    starts = np.cumsum([-fall, *flights])
    arc = np.searchsorted(starts, times) - 1
    return np.asarray(9.81 / 2 * (times - starts[arc]) * (starts[arc + 1] - times))


def _rod(times: Array) -> Array:
    """The middle cell, from the eigenvectors of the matrix."""
    matrix = np.eye(_CELLS, k=1) + np.eye(_CELLS, k=-1) - 2 * np.eye(_CELLS)
    rates, modes = np.linalg.eigh((_CELLS + 1) ** 2 * matrix)
    return np.asarray(np.exp(np.outer(times, rates)) @ (modes.sum(0) * modes[_CELLS // 2 - 1]))


@dataclass(frozen=True)
class Lone:
    """One FMU, and the variable by which its runs are judged."""

    name: str
    fmu: Path
    stop: float
    variable: str
    exact: Callable[[Array], Array]
    parameters: dict[str, float]

    def with_cobond(self) -> tuple[Array, float, float]:
        """The rows, the seconds of stepping in all passes, and those of the whole call."""
        name, began = f"m.{self.variable}", time.perf_counter()
        component = {"fmu": str(self.fmu), "interface": "model-exchange"}
        experiment = {"stop_time": self.stop, "output_interval": self.stop / ROWS, "record": [name]}
        components = {"m": {**component, "parameters": self.parameters}}
        result = cobond.run(
            {"experiment": experiment, "components": components}, tolerance=TOLERANCE
        )
        return result[name], result.summary["seconds"], time.perf_counter() - began

    def with_fmpy(self, unpacked: str, tolerance: float) -> tuple[Array, float, float]:
        """The same. Its stepping includes initialising the FMU, but not loading it."""
        began = time.perf_counter()
        description = fmpy.read_model_description(unpacked, validate=False)
        instance = fmpy.instantiate_fmu(unpacked, description, "ModelExchange")
        loaded = time.perf_counter()
        rows = fmpy.simulate_fmu(
            unpacked,
            validate=False,
            stop_time=self.stop,
            output_interval=self.stop / ROWS,
            relative_tolerance=tolerance,
            record_events=False,
            fmi_type="ModelExchange",
            start_values=self.parameters,
            output=[self.variable],
            model_description=description,
            fmu_instance=instance,
        )
        stepped = time.perf_counter()
        instance.freeInstance()
        return rows[self.variable], stepped - loaded, time.perf_counter() - began


def _lone_fmus(folder: Path) -> list[Lone]:
    oscillator, ball = (build(model_of(kind), folder) for kind in (VanDerPol, Ball))
    return [
        Lone("Van der Pol, μ = 1", oscillator, 20, "x", _van_der_pol(1), {}),
        Lone("Van der Pol, μ = 100", oscillator, 200, "x", _van_der_pol(100), {"mu": 100}),
        Lone("Ball, 11 bounces", ball, 6, "x", _ball, {}),
        Lone(f"Rod, {_CELLS} cells", rod.build_rod(_CELLS, folder), 0.2, "u[50]", _rod, {}),
    ]


def _duel(lone: Lone, folder: Path, rounds: int) -> tuple[list[str], Target]:
    exact = lone.exact(np.linspace(0, lone.stop, ROWS + 1))
    unpacked = fmpy.extract(lone.fmu, folder / "unpacked" / lone.name)

    def error(rows: Array) -> float:
        return float(abs(rows - exact).max() / np.ptp(exact))

    ours = error(lone.with_cobond()[0])
    if not ours <= TOLERANCE:
        raise Failed(f"{lone.name}: cobond errs by {ours:.1e}.")
    # CVode gets the tightest tolerance at which it still errs more, which is in its favour.
    errors: dict[float, float] = {}
    with suppress(RuntimeError):  # It gives up where it needs 500 steps between two rows.
        for tolerance in (10 ** (-n / 2) for n in range(8, 27)):
            found = error(lone.with_fmpy(unpacked, tolerance)[0])
            if errors and found < ours:
                break
            errors[tolerance] = found
    tolerance = min(errors)
    runs = [(lone.with_cobond(), lone.with_fmpy(unpacked, tolerance)) for _ in range(rounds)]
    stepping, whole = ([mine[n] / theirs[n] for mine, theirs in runs] for n in (1, 2))
    row = [
        *(lone.name, f"{ours:.1e}", f"{errors[tolerance]:.1e}"),
        *(spread([run[side][1] for run in runs], 1e3) for side in (0, 1)),
        *(spread(stepping), spread(whole)),
    ]
    return row, Target(f"{lone.name}: stepping over FMPy's CVode", stepping, at_most=0.333)


def _motor_cart(rounds: int) -> tuple[list[Sequence[str]], list[Target]]:
    components = {name: {"interface": "model-exchange"} for name in _MEMBERS}
    exchanged = {"extends": "motor_cart", "components": components}
    ways: dict[str, tuple[Any, Any]] = {
        "co-simulation": ("motor_cart", "auto"),
        "model exchange, one solver": (exchanged, "auto"),
        "model exchange, a solver each": (exchanged, "jacobi"),
    }
    runs = [
        [cobond.run(scenario, scheme=scheme) for scenario, scheme in ways.values()]
        for _ in range(rounds + 1)
    ][1:]
    truth, default = motor_cart.Truth(), [results[0].summary["seconds"] for results in runs]
    rows: list[Sequence[str]] = []
    targets = []
    for name, results in zip(ways, zip(*runs, strict=True), strict=True):
        error = max(
            truth.error(np.column_stack([r[s] for s in motor_cart.STATES])) for r in results
        )
        if not error <= 1e-5:
            raise Failed(f"motor_cart by {name} errs by {error:.1e}.")
        seconds = [result.summary["seconds"] for result in results]
        steps = digits(results[0].summary["steps"])
        rows.append([name, f"{error:.1e}", steps, spread(seconds, 1e3)])
        measure = f"motor_cart by {name}: stepping over the default's"
        targets.append(Target(measure, ratios(seconds, default), at_most=4))
    return rows, targets[1:]


def model_exchange(folder: Path, effort: Effort) -> Section:
    rows, targets = _motor_cart(effort.rounds)
    duels = [_duel(lone, folder, effort.rounds) for lone in _lone_fmus(folder)]
    head = ["Lone FMU", "Error", "CVode's", "Stepping, ms", "CVode's", "Ratio", "Of whole calls"]
    tables = (
        table(["motor_cart by", "Error", "Steps", "Stepping, ms"], rows),
        table(head, [row for row, _ in duels]),
    )
    return Section("Model exchange", "\n\n".join(tables), targets + [t for _, t in duels])
