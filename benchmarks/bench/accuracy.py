"""Time to a given error on motor_cart: cobond, the fixed-step peers, and SciPy with no FMUs."""

from __future__ import annotations

import contextlib
import functools
import math
import statistics
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

import cobond
from bench import motor_cart, plot, tools
from bench.contenders import (
    Effort,
    Entry,
    Failed,
    Process,
    Setting,
    at_their_best,
    pinned_or_not,
    rows,
)
from bench.figures import Section, Target, ratios, spread, table
from bench.motor_cart import INTERVAL, START, STATES, STOP, Array, Truth
from bench.ring import HERE

LOOSE, TIGHT = 1e-3, 1e-6
OURS, IMPLICIT, ODEINT, ECOS = "cobond", "cobond, implicit", "odeint", "ecospy"
_METHODS = ("LSODA", "DOP853", "RK45", "RK23", "BDF", "Radau")
_TIMED_STEP = 1e-4


def _states(result: cobond.Result) -> Array:
    return np.column_stack([result[name] for name in STATES])


def _cobond(tolerance: float, **options: Any) -> tuple[Array, float]:
    result = cobond.run("motor_cart", tolerance=tolerance, **{"backend": "native", **options})
    return _states(result), result.summary["seconds"]


def _scipy(method: str, truth: Truth, tolerance: float) -> tuple[Array, float]:
    began = time.perf_counter()
    states = motor_cart.solve(method, tolerance, truth.ranges)
    return states, time.perf_counter() - began


@dataclass
class Adaptive:
    """A solver that takes a tolerance."""

    run: Callable[[float], tuple[Array, float]]
    errors: dict[float, float] = field(default_factory=dict)
    seconds: dict[float, list[float]] = field(default_factory=dict)
    is_checked: bool = False
    """Its tolerance bounds the whole run's error, so it is given the error that is wanted."""

    def ask_for(self, truth: Truth) -> None:
        self.is_checked = True
        for tolerance in (LOOSE, 1e-4, 1e-5, TIGHT):
            states, seconds = self.run(tolerance)
            self.errors[tolerance], self.seconds[tolerance] = truth.error(states), [seconds]
            if not self.errors[tolerance] <= tolerance:
                raise Failed(f"cobond is off by {self.errors[tolerance]:.3g} at {tolerance:g}")

    def descend(self, truth: Truth, rungs: int) -> None:
        """Tightens the tolerance, `rungs` to a decade, until the error is well below the goal."""
        for n in range(rungs, 12 * rungs):
            tolerance = 10 ** (-n / rungs)
            with contextlib.suppress(ArithmeticError, ValueError, cobond.SimulationError):
                states, seconds = self.run(tolerance)
                self.errors[tolerance], self.seconds[tolerance] = truth.error(states), [seconds]
                if self.errors[tolerance] < TIGHT / 3:
                    return
        raise Failed("a solver never reached the answer of the plain ODE")

    def loosest(self, error: float) -> float:
        if self.is_checked:
            return error
        return max(tolerance for tolerance, found in self.errors.items() if found <= error)

    def fastest(self, error: float) -> float:
        """Among the tolerances that suffice. The loosest may lose time in rejected steps."""
        if self.is_checked:
            return error
        enough = (tolerance for tolerance in self.seconds if self.errors[tolerance] <= error)
        return min(enough, key=lambda tolerance: statistics.median(self.seconds[tolerance]))

    def curve(self) -> list[tuple[float, float]]:
        return [(self.errors[t], statistics.median(self.seconds[t])) for t in self.seconds]


@dataclass
class Fixed:
    """A peer, whose time is its cost of a step times the steps that it needs."""

    entry: Entry
    errors: dict[float, float] = field(default_factory=dict)

    def refine(self, truth: Truth, budget: float) -> None:
        """Halves the step while a run fits the budget, and at least until the order shows."""
        best, cost = self.entry.process.setting, statistics.median(self.entry.costs)
        # Each is a whole number of nanoseconds, in which libcosimpy counts.
        for count in (5 * 2**n for n in range(8)):
            step = INTERVAL / count
            if len(self.errors) > 1 and STOP / step * cost > budget:
                break
            with Process(Setting(best.tool, {**best.options, "step": step}, best.is_pinned)) as p:
                found = p.call(rows, STATES, count, round(STOP / INTERVAL))
            self.errors[step] = truth.error(np.array([START, *found]))
        if not 0.8 < self.order < 1.2:
            raise Failed(f"a peer does not converge to the plain ODE's answer: {self.errors}")

    @property
    def order(self) -> float:
        *_, coarse, fine = self.errors.values()
        return math.log2(coarse / fine)

    def step_for(self, error: float) -> float:
        step, found = min(self.errors.items(), key=lambda run: abs(math.log(run[1] / error)))
        return float(step * (error / found) ** (1 / self.order))

    def seconds(self, error: float) -> list[float]:
        return [cost * STOP / self.step_for(error) for cost in self.entry.costs]

    def has_measured(self, error: float) -> bool:
        return min(self.errors.values()) <= error <= max(self.errors.values())

    def remark(self, error: float) -> str:
        how = f"**extrapolated** at order {self.order:.2f}"
        how = "interpolated" if self.has_measured(error) else how
        return f"step {self.step_for(error):.2g} s, {how}"

    def curve(self) -> list[tuple[float, float]]:
        cost = statistics.median(self.entry.costs)
        return [(error, cost * STOP / step) for step, error in self.errors.items()]


def _peers(folder: Path) -> dict[str, list[Setting]]:
    systems = {fmi: motor_cart.export(folder, fmi) for fmi in (2, 3)}
    peers: dict[str, list[Setting]] = {"FMPy container": [], ECOS: []}
    for fmi, system in systems.items():
        signs = cobond.build(f"{HERE / 'signs.py'}:Signs", folder / f"signs{fmi}.fmu", fmi=fmi)
        options, note = {"system": system, "step": _TIMED_STEP}, f"FMI {fmi}"
        peers["FMPy container"] += [
            Setting(motor_cart.container, {**options, "signs": signs}, note=note)
        ]
        peers[ECOS] += pinned_or_not(tools.Ecos, note, **options)
        if fmi == 2:
            peers["libcosimpy"] = pinned_or_not(tools.Libcosim, note, **options)
    return peers


def _draw(path: Path, solvers: Mapping[str, Adaptive], peers: Mapping[str, Fixed]) -> None:
    curves = [plot.Curve(name, solver.curve()) for name, solver in solvers.items()]
    for name, peer in peers.items():
        beyond = (TIGHT, statistics.median(peer.seconds(TIGHT)))
        curves.append(plot.Curve(name, peer.curve(), beyond))
    path.write_text(plot.work_precision(curves), encoding="utf-8")


def time_to_error(folder: Path, effort: Effort, picture: Path | None) -> Section:
    truth = Truth()
    solvers = {OURS: Adaptive(_cobond), ODEINT: Adaptive(functools.partial(_scipy, ODEINT, truth))}
    for method in _METHODS[: 2 if effort.is_quick else None]:
        solvers[f"solve_ivp {method}"] = Adaptive(functools.partial(_scipy, method, truth))
    solvers[IMPLICIT] = Adaptive(functools.partial(_cobond, scheme="implicit"))
    for name, solver in solvers.items():
        if name in (OURS, IMPLICIT):
            solver.ask_for(truth)
        else:
            solver.descend(truth, rungs=2 if effort.is_quick else 4)
    # solve_ivp's slower methods are timed again only at the two errors, and are not drawn.
    first = {n: min(s.seconds[s.loosest(TIGHT)]) for n, s in solvers.items() if "_ivp" in n}
    drawn = [OURS, ODEINT, min(first, key=first.__getitem__)]
    for name, solver in solvers.items():
        goals = {solver.loosest(LOOSE), solver.loosest(TIGHT)}
        near = [t for t, error in solver.errors.items() if error < 10 * LOOSE and name in drawn]
        solver.seconds = {t: [] for t in solver.errors if t in goals or t in near}

    with at_their_best(_peers(folder), effort) as entries:
        for _ in range(effort.rounds):
            for solver in solvers.values():
                for tolerance, samples in solver.seconds.items():
                    samples.append(solver.run(tolerance)[1])
            for entry in entries.values():
                entry.costs.append(entry.sample(effort))
    peers = {name: Fixed(entry) for name, entry in entries.items()}
    for peer in peers.values():
        peer.refine(truth, budget=10 * effort.seconds)
    if picture:
        _draw(picture, {name: solvers[name] for name in drawn}, peers)
    return _section(solvers, peers)


def _section(solvers: Mapping[str, Adaptive], peers: Mapping[str, Fixed]) -> Section:
    seconds: dict[tuple[str, float], list[float]] = {}
    cells: dict[str, list[str]] = {name: [name] for name in (*solvers, *peers)}
    for error in (LOOSE, TIGHT):
        for name, solver in solvers.items():
            tolerance = solver.fastest(error)
            seconds[name, error] = solver.seconds[tolerance]
            remark = f"tolerance {tolerance:.1e}, error {solver.errors[tolerance]:.1e}"
            cells[name] += [spread(seconds[name, error], 1e3), remark]
        for name, peer in peers.items():
            seconds[name, error] = peer.seconds(error)
            cells[name] += [spread(seconds[name, error], 1e3), peer.remark(error)]

    def against(names: list[str], error: float) -> tuple[str, list[float]]:
        best = min(names, key=lambda name: statistics.median(seconds[name, error]))
        return best, ratios(seconds[best, error], seconds[OURS, error])

    targets = []
    for error, text in ((TIGHT, "1e-6"), (LOOSE, "1e-3")):
        best, _ = against(list(peers), error)
        for name in dict.fromkeys([best, ECOS]):
            notes = ["the fastest peer"] * (name == best)
            notes += ["extrapolated"] * (not peers[name].has_measured(error))
            label = f"motor_cart to {text}: {name} ({', '.join(notes)}) ÷ cobond".replace(" ()", "")
            targets.append(Target(label, against([name], error)[1]))
    best, gain = against([name for name in solvers if "_ivp" in name], TIGHT)
    attempts = cobond.run("motor_cart", tolerance=TIGHT).summary["step_attempts"]
    step = [total / attempts for total in seconds[OURS, TIGHT]]
    loss = ratios(seconds[OURS, TIGHT], seconds[ODEINT, TIGHT])
    iterated = ratios(seconds[IMPLICIT, TIGHT], seconds[OURS, TIGHT])
    dearer = ratios(step, peers[ECOS].entry.costs)
    targets += [
        Target(f"motor_cart to 1e-6: {best} ÷ cobond", gain, at_least=3),
        Target("motor_cart to 1e-6: cobond ÷ odeint", loss, at_most=2),
        Target("motor_cart to 1e-6: `implicit` ÷ the default", iterated, at_most=4),
        Target("motor_cart: cobond's adaptive step ÷ ecospy's fixed step", dearer, at_most=1.5),
    ]
    costs = [[OURS, spread(step, 1e6), f"adaptive, {attempts:,} attempts to 1e-6"]]
    for name, peer in peers.items():
        costs.append([name, spread(peer.entry.costs, 1e6), peer.entry.process.setting.label])
    parts = (
        table(["", "ms to error 1e-3", "", "ms to error 1e-6", ""], list(cells.values())),
        table(["", "µs a step", "Setting"], costs),
    )
    return Section("Time to a given error on motor_cart", "\n\n".join(parts), targets)


def back_ends(effort: Effort) -> Section:
    truth, tolerance = Truth(), 1e-5
    seconds: dict[str, list[float]] = {"native": [], "python": []}
    errors = {}
    for _ in range(1 if effort.is_quick else effort.rounds):
        for backend, samples in seconds.items():
            states, spent = _cobond(tolerance, backend=backend)
            samples.append(spent)
            errors[backend] = truth.error(states)
            if not errors[backend] < 10 * tolerance:
                raise Failed(f"{backend} FMUs are off by {errors[backend]:.3g}")
    lines = [[name, spread(seconds[name], 1e3), f"{errors[name]:.1e}"] for name in seconds]
    gain = ratios(seconds["python"], seconds["native"])
    return Section(
        "Native and Python FMUs on motor_cart",
        table(["Back end", "ms of stepping at tolerance 1e-5", "Error"], lines),
        [Target("motor_cart: Python FMUs ÷ native FMUs", gain, at_least=30)],
    )
