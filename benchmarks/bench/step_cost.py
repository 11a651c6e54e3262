"""What a fixed step costs on the ring: bare, writing CSV, and with FMUs that are slow."""

from __future__ import annotations

import itertools
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from bench import tools
from bench.contenders import (
    Effort,
    Failed,
    Process,
    Setting,
    at_their_best,
    pinned_or_not,
    rows,
    take_turns,
)
from bench.figures import Section, Target, ratios, spread, table
from bench.ring import STEP, Ring, build_node

HELD, DEFAULT, BARE, ECOS = "cobond, held inputs", "cobond, default degree", "Bare C loop", "ecospy"
CONTAINER = "FMPy container"
CHECKED_STEPS = 100


def contenders(ring: Ring) -> dict[str, list[Setting]]:
    return {
        BARE: [Setting(tools.BareLoop, {"ring": ring})],
        HELD: [Setting(tools.Cobond, {"ring": ring, "degree": 0})],
        DEFAULT: [Setting(tools.Cobond, {"ring": ring})],
        ECOS: pinned_or_not(tools.Ecos, system=ring),
        CONTAINER: [Setting(tools.ring_container, {"ring": ring})],
        "libcosimpy": pinned_or_not(tools.Libcosim, system=ring),
        "FMPy loop": [Setting(tools.FmpyLoop, {"ring": ring})],
    }


def allowed_gap(name: str) -> float:
    """Predicted inputs differ from held ones by half a step's change; the rest only round."""
    return 7 * STEP if name == DEFAULT else 1e-11


def check(name: str, setting: Setting, ring: Ring) -> None:
    """Raises unless a fresh run gives the ring's known answer."""
    with Process(setting) as process:
        (found,) = process.call(rows, ring.outputs, CHECKED_STEPS)
    gap = np.abs(found - ring.expected(CHECKED_STEPS)).max()
    if not gap <= allowed_gap(name):
        raise Failed(f"{name} is off by {gap:.3g} on a ring of {ring.size}")


def _check_file(name: str, folder: Path, ring: Ring) -> None:
    """Both write a row at the start and one a step. ecospy adds a counter, and keeps 6 decimals."""
    (path,) = folder.rglob("result.csv")
    with path.open() as file:
        head, *_, row = (line.split(",") for line in itertools.islice(file, 1 + 1 + 2))
    names = (cell.strip().replace("::", ".").removesuffix("[REAL]") for cell in head)
    found = dict(zip(names, map(float, row), strict=True))
    gap = np.abs([found[output] for output in ring.outputs] - ring.expected(2)).max()
    if not gap <= max(allowed_gap(name), 1e-6 if name == ECOS else 0):
        raise Failed(f"the CSV file of {name} is off by {gap:.3g} on a ring of {ring.size}")


class Costs:
    """Seconds a step, by contender and size of ring."""

    def __init__(self) -> None:
        self.samples: dict[str, dict[int, list[float]]] = {}
        self.settings: dict[str, dict[int, str]] = {}

    def measure(self, ring: Ring, field: Mapping[str, Sequence[Setting]], effort: Effort) -> None:
        with at_their_best(field, effort) as entries:
            take_turns(entries, effort)
            for name, entry in entries.items():
                setting = entry.process.setting
                if setting.options.get("csv"):
                    _check_file(name, entry.process.folder, ring)
                else:
                    check(name, setting, ring)
                self.samples.setdefault(name, {})[ring.size] = entry.costs
                if len(field[name]) > 1:
                    self.settings.setdefault(name, {})[ring.size] = setting.label

    def ratio(self, above: str, below: str, size: int) -> list[float]:
        return ratios(self.samples[above][size], self.samples[below][size])

    def worst(self, what: str, above: str, below: str, **bound: float) -> Target:
        """The ratio at the size that favours cobond least."""
        pick = max if above in (HELD, DEFAULT) else min
        size = pick(
            self.samples[above], key=lambda n: statistics.median(self.ratio(above, below, n))
        )
        label = f"{what}: {above} ÷ {below}, at its worst ({size:,} FMUs)"
        return Target(label, self.ratio(above, below, size), **bound)

    def text(self, sizes: Sequence[int]) -> str:
        lines = [
            [name, *(spread(costs[size], 1e6) for size in sizes)]
            for name, costs in self.samples.items()
        ]
        best = [
            f"- {name}: {' / '.join(dict.fromkeys(labels.values()) if same else labels.values())}"
            for name, labels in self.settings.items()
            for same in [len(set(labels.values())) == 1]
        ]
        text = table(["µs a step", *(f"{size:,} FMUs" for size in sizes)], lines)
        return text + ("\n\nFastest settings, size by size:\n\n" + "\n".join(best) if best else "")


def plain(folder: Path, effort: Effort, sizes: Sequence[int], is_duel: bool) -> Section:
    fmu, costs, targets = build_node(folder), Costs(), []
    for size in sizes:
        ring = Ring(fmu, size)
        field = contenders(ring)
        names = (BARE, HELD, DEFAULT, ECOS, CONTAINER) if is_duel else field
        costs.measure(ring, {name: field[name] for name in names}, effort)
    for ours in (HELD, DEFAULT):
        targets.append(costs.worst("Rings", ECOS, ours, at_least=15))
        targets.append(costs.worst("Rings", ours, BARE, at_most=3))
    targets.append(costs.worst("Rings", CONTAINER, HELD))
    lines = [
        [f"{name} ÷ {HELD}", *(spread(costs.ratio(name, HELD, size)) for size in sizes)]
        for name in costs.samples
        if name not in (BARE, HELD, DEFAULT, ECOS)
    ]
    others = table(["Ratio", *(f"{size:,} FMUs" for size in sizes)], lines)
    return Section("A fixed step", f"{costs.text(sizes)}\n\n{others}", targets)


def writing(folder: Path, effort: Effort, sizes: Sequence[int]) -> Section:
    fmu, costs = build_node(folder), Costs()
    for size in sizes:
        ring = Ring(fmu, size)
        field = {
            HELD: [Setting(tools.Cobond, {"ring": ring, "csv": True, "degree": 0})],
            DEFAULT: [Setting(tools.Cobond, {"ring": ring, "csv": True})],
            ECOS: pinned_or_not(tools.Ecos, system=ring, csv=True),
        }
        costs.measure(ring, field, effort)
    targets = [costs.worst("Rings to CSV", ECOS, ours, at_least=5) for ours in (HELD, DEFAULT)]
    return Section("A fixed step, with every output written to CSV", costs.text(sizes), targets)


def boundary(folder: Path, effort: Effort) -> Section:
    """One FMU of a ring of two has a process of its own."""
    ring, costs = Ring(build_node(folder), 2), Costs()
    apart = "cobond, one FMU in a process of its own"
    field = {
        HELD: [Setting(tools.Cobond, {"ring": ring, "degree": 0})],
        apart: [Setting(tools.Cobond, {"ring": replace(ring, hosted=1), "degree": 0})],
    }
    costs.measure(ring, field, effort)
    pairs = zip(costs.samples[apart][2], costs.samples[HELD][2], strict=True)
    extra = [1e6 * (there - here) for there, here in pairs]
    target = Target("µs that a process boundary adds to an FMU's step", extra, at_most=20)
    return Section("A step across a process boundary", costs.text([2]), [target])


def threads(folder: Path, effort: Effort) -> Section:
    ring, costs = Ring(build_node(folder, work=1e-3), 8), Costs()
    serial, free = "cobond, one thread", "cobond, threads as it chooses"
    field = {
        serial: [Setting(tools.Cobond, {"ring": ring, "degree": 0, "threads": 1})],
        free: [Setting(tools.Cobond, {"ring": ring, "degree": 0})],
        ECOS: [Setting(tools.Ecos, {"system": ring})],
    }
    # Even the shorter run must outlast the first steps, in which cobond times the FMUs in turn.
    costs.measure(ring, field, replace(effort, seconds=1.0, rounds=min(effort.rounds, 5)))
    target = Target("8 FMUs of 1 ms a step: serial ÷ threads", costs.ratio(serial, free, 8), 1.7)
    return Section("FMUs that take 1 ms a step", costs.text([8]), [target])
