"""motor_cart as the others need it: a plain ODE for SciPy, an SSP, and an FMPy container."""

from __future__ import annotations

import zipfile
from collections.abc import Sequence
from math import cos, pi, sin
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bench.tools import Container, Wire

Array = NDArray[np.float64]

STOP, INTERVAL = 20.0, 0.01
TIMES = np.arange(round(STOP / INTERVAL) + 1) * INTERVAL
STATES = ("winding.i", "copper.T", "cart.x", "cart.v", "cart.theta", "cart.omega")
START = (0.0, 293.15, 0.0, 0.0, 0.0, 0.0)

_ORDER = (
    "winding.supply.u",
    "winding.heat.T",
    "drum.belt.v",
    "converter.shaft.w",
    "winding.emf.u",
    "converter.electrical.i",
    "drum.shaft.tau",
    "cart.drive.F",
    "copper.heat.Phi",
)
"""Inputs, each after those that it depends on. A tool that copies in this order has no lag."""


def rates(t: float, y: Array) -> list[float]:
    """Written for speed: Python floats, `math`, folded constants, the mass matrix solved."""
    i, T, x, v, theta, omega = y.tolist()
    R = 2.0 + 0.008 * (T - 293.15)
    s, c = sin(theta), 0.25 * cos(theta)
    force = 2.5 * i - 39.24 * x - 0.5 * v + 0.25 * omega * omega * s
    torque = -2.4525 * s
    determinant = 0.25 - c * c
    return [
        100.0 * (12.0 * sin(0.6 * pi * t) - R * i - 2.5 * v),
        0.1 * R * i * i - 0.05 * (T - 293.15),
        v,
        (0.125 * force - c * torque) / determinant,
        omega,
        (2.0 * torque - c * force) / determinant,
    ]


def solve(method: Any, tolerance: float, ranges: Array | float) -> Array:
    """The states at every row. SciPy is told the ranges, by which errors are measured."""
    from scipy.integrate import odeint, solve_ivp

    accuracy: dict[str, Any] = {"rtol": tolerance, "atol": tolerance * ranges}
    if method == "odeint":
        return np.asarray(odeint(rates, START, TIMES, tfirst=True, **accuracy))
    return np.asarray(solve_ivp(rates, (0, STOP), START, method, TIMES, **accuracy).y.T)


class Truth:
    def __init__(self) -> None:
        self.states = solve("DOP853", 1e-13, 1.0)
        self.ranges = np.ptp(self.states, axis=0)

    def error(self, states: Array) -> float:
        """Of the worst state, as a share of its range."""
        return float((np.abs(states - self.states) / self.ranges).max())


def _end(connection: Any, side: str) -> str:
    return f"{connection.get(f'{side}Element')}.{connection.get(f'{side}Connector')}"


def export(folder: Path, fmi: int) -> Path:
    """cobond's native FMUs, one more for the supply, and the connections in their best order."""
    from lxml import etree

    import cobond
    from cobond_fmus.export.archive import write_archive

    path = cobond.export("motor_cart", folder / f"motor_cart_fmi{fmi}.ssp", fmi=fmi)
    with zipfile.ZipFile(path) as archive:
        files = {name: archive.read(name) for name in archive.namelist()}
    root = etree.fromstring(files["SystemStructure.ssd"])
    connections = root.find(".//{*}Connections")
    connections[:] = sorted(connections, key=lambda c: _ORDER.index(_end(c, "end")))
    return write_archive(path, {**files, "SystemStructure.ssd": etree.tostring(root)})


def container(folder: Path, system: Path, step: float, signs: Path) -> Container:
    from lxml import etree

    with zipfile.ZipFile(system) as archive:
        archive.extractall(folder / "ssp")
    root = etree.parse(folder / "ssp" / "SystemStructure.ssd")
    fmus = {c.get("name"): folder / "ssp" / c.get("source") for c in root.iter("{*}Component")}
    wires: list[Wire] = []
    channels = iter(range(4))
    for connection in root.iter("{*}Connection"):
        route: Sequence[str] = (_end(connection, "start"), _end(connection, "end"))
        if connection.find("{*}LinearTransformation") is not None:
            n = next(channels)
            route = (route[0], f"signs.u{n}", f"signs.y{n}", route[1])
        wires += [([a], [b]) for a, b in zip(route[::2], route[1::2], strict=True)]
    return Container(folder, {**fmus, "signs": signs}, wires, dict.fromkeys(STATES), step)
