"""The monolithic solution in compiled code: the flattened equations as one FMU, under CVODE.

The FMU is a cached build like any other, so parameters and inputs can change without a new one.
Only its model exchange is used, and none of its own solvers. `native/` drives the CVODE that FMPy
ships; Python passes the breakpoints of formulas and tables.
"""

from __future__ import annotations

import ctypes
import functools
from array import array
from collections.abc import Sequence
from contextlib import suppress
from ctypes import POINTER, Structure, c_char_p, c_double, c_size_t, c_uint32, c_void_p
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cobond.analysis.reference.flattening import Flattening
from cobond.analysis.reference.pieces import SourcePieces
from cobond.engine import kernel
from cobond.errors import InputError
from cobond.importer import open_fmu
from cobond.importer.binary import PLATFORM, SUFFIX, library
from cobond.importer.description import Description
from cobond.system import System
from cobond_fmus.errors import BuildError, ModelError
from cobond_fmus.export.cache import cached_fmus
from cobond_fmus.export.compiler import cached_library, package_folder
from cobond_fmus.solvers import Failure, rounding

SOURCE = Path(__file__).with_name("native") / "reference.c"

_STEPS_PER_CALL = 2000
"""After so many, Python gets the chance to notice an interrupt."""
_STALL_STEPS, _STALL_SPAN = 200_000, 1e-5
"""The solver has stalled if so many steps cover less than this share of the run."""

_Find = ctypes.CFUNCTYPE(c_void_p, c_char_p)


class Unsolved(Exception):
    """The compiled code is not available here, or has given up."""


class _List(Structure):
    _fields_ = (("references", POINTER(c_uint32)), ("count", c_size_t))


class _Problem(Structure):
    """As `Problem` in problem.h."""

    _fields_ = (
        ("token", c_char_p),
        *((name, _List) for name in ("given", "inputs", "states", "rates", "columns")),
        *((name, c_void_p) for name in ("values", "sources", "spans", "times", "rows", "events")),
        ("row_count", c_size_t),
        *((name, c_double) for name in ("start", "end", "time")),
        *((name, c_size_t) for name in ("steps", "event_count")),
    )


@functools.cache
def _cvode() -> list[ctypes.CDLL]:
    """Loaded by path, since importing FMPy takes longer than most references."""
    folder = Path(package_folder("fmpy") or "") / "sundials" / PLATFORM
    return [ctypes.CDLL(str(folder / f"sundials_{name}{SUFFIX}")) for name in ("core", "cvode")]


@functools.cache
def _driver() -> ctypes.CDLL:
    driver = ctypes.CDLL(str(cached_library("reference", [SOURCE])))
    driver.reference_new.restype = c_void_p
    driver.reference_advance.argtypes = (c_void_p, c_double, c_size_t)
    return driver


def load(flattening: Flattening) -> tuple[Description, list[ctypes.CDLL]]:
    """The FMU of the equations, built if need be, and the libraries that the driver calls."""
    try:
        libraries = [*_cvode(), kernel.library()]
        _driver()
        fmu = open_fmu(*cached_fmus([flattening.assembly("reference")], "native"))
        if fmu.model_exchange is None:
            raise Unsolved("a delay needs the path within each step")
        return fmu, [*libraries, ctypes.CDLL(str(library(fmu, fmu.model_exchange)))]
    except (OSError, BuildError, ModelError, InputError) as error:
        raise Unsolved(str(error)) from error


def _list(fmu: Description, names: Sequence[str]) -> _List:
    references = []
    for name in names:
        # A component's meters and event times are no part of its equations.
        if (variable := fmu.variables.get(name)) is None or name.startswith("cobond."):
            raise Unsolved(f"the equations have no {name}")
        references.append(variable.reference)
    return _List((c_uint32 * len(names))(*references), len(names))


class _Solution:
    def __init__(self, system: System, times: NDArray[np.float64]) -> None:
        flattening = Flattening(system)
        fmu, self._libraries = load(flattening)
        self._driver = _driver()
        # A wired input has become an output, which takes no start value.
        given = {k: v for k, v in flattening.values().items() if fmu.variables[k].settable}
        states = [variable.name for variable in fmu.variables.values() if variable.is_state]
        self._pieces = SourcePieces(system.drives, system.settings)
        self._sources = [kernel.source_data(drive.source) for drive in system.drives]
        self.rows = np.empty((len(times), len(system.columns)))
        self.event_times = array("d")
        self._arrays: dict[str, NDArray[Any]] = {
            "values": np.array(list(given.values()), float),
            "sources": np.array(list(map(ctypes.addressof, self._sources)), np.uintp),
            "spans": np.array(self._pieces.spans, float),
            "times": np.ascontiguousarray(times, float),
            "rows": self.rows,
            "events": np.empty(_STEPS_PER_CALL),
        }
        self._problem = _Problem(
            token=fmu.token.encode(),
            given=_list(fmu, list(given)),
            inputs=_list(fmu, [flattening.name(drive.target) for drive in system.drives]),
            states=_list(fmu, states),
            rates=_list(fmu, [f"der({name})" for name in states]),
            columns=_list(fmu, [flattening.name(column.signal) for column in system.columns]),
            row_count=len(times),
            start=system.settings.start_time,
            end=times[-1],
            **{name: values.ctypes.data for name, values in self._arrays.items()},
        )
        self._checked = 0, system.settings.start_time

    def _find(self, name: bytes) -> int | None:
        for each in self._libraries:
            with suppress(AttributeError):
                return ctypes.cast(each[name.decode()], c_void_p).value
        return None

    def _require(self, is_done: object) -> None:
        if not is_done:
            raise Unsolved(f"it cannot get past t = {self._problem.time:.9g} s")

    def _advance(self, solver: c_void_p, stop: float) -> None:
        problem = self._problem
        while problem.time < stop:
            self._require(self._driver.reference_advance(solver, stop, _STEPS_PER_CALL))
            self.event_times.frombytes(self._arrays["events"][: problem.event_count].tobytes())
            steps, time = self._checked
            if problem.steps >= steps + _STALL_STEPS:
                self._require(problem.time - time > _STALL_SPAN * (problem.end - problem.start))
                self._checked = problem.steps, problem.time

    def solve(self) -> None:
        driver, problem, pieces = self._driver, self._problem, self._pieces
        solver = c_void_p(driver.reference_new(ctypes.byref(problem), _Find(self._find)))
        self._require(solver)
        try:
            while problem.time < (end := problem.end):
                stop = pieces.next_time if pieces.next_time < end - rounding(end) else end
                # A clock that ticks at a breakpoint has sampled the input as it was before.
                self._advance(solver, stop)
                if pieces.pass_to(stop):
                    self._arrays["spans"][:] = pieces.spans
                    self._require(driver.reference_pass_breakpoint(solver))
                    self.event_times.append(stop)
            self._require(driver.reference_finish(solver))
        finally:
            driver.reference_free(solver)


def solve_compiled(
    system: System, times: NDArray[np.float64]
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The rows and the event times of a system whose members all have equations."""
    if not len(times):
        return np.empty((0, len(system.columns))), np.empty(0)
    try:
        solution = _Solution(system, times)
        solution.solve()
    except Failure as error:  # An input without a value.
        raise Unsolved(str(error)) from error
    return solution.rows, np.unique(solution.event_times)
