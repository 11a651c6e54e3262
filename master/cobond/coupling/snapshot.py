"""Going back to an earlier point of a run."""

from __future__ import annotations

import copy
import ctypes
import weakref
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cobond.coupling.events.iteration import Events
from cobond.coupling.stepping.adaptive import AdaptiveDriver
from cobond.coupling.stepping.driver import Driver
from cobond.engine.memory import Register
from cobond.errors import InputError


@dataclass(frozen=True, eq=False)
class Snapshot:
    time: float
    _cells: NDArray[np.float64]
    _rows: NDArray[np.float64]
    _decisions: list[dict[str, Any]]


def _is_data(value: object) -> bool:
    """Whether it is a decision's own state, rather than a reference to another part of the run."""
    if isinstance(value, np.ndarray):
        return value.base is None
    if isinstance(value, list | tuple):
        return all(map(_is_data, value))
    if isinstance(value, dict):
        return all(map(_is_data, value.values()))
    return isinstance(value, int | float | str | None) or hasattr(value, "jumps")


class Snapshots:
    """A snapshot holds the FMUs' states, the memory, and the plain data of all that decides."""

    def __init__(self, events: Events, driver: Driver) -> None:
        stepper = self._stepper = driver.stepper
        self._deciders: list[object] = [
            *(driver, driver.scheme, driver.predictor, stepper.arrivals, *stepper.loops),
            *(events, events.timetable, *events.tickers),
            *(
                (driver.control, driver.coast, driver.jumps, driver.rounding)
                if isinstance(driver, AdaptiveDriver)
                else ()
            ),
            *filter(None, [getattr(driver.scheme, "acceleration", None)]),
        ]
        self._states: dict[int, list[ctypes.c_void_p]] = {}
        self._owners: weakref.WeakValueDictionary[int, Snapshot] = weakref.WeakValueDictionary()

    def take(self) -> Snapshot:
        for key in self._states.keys() - self._owners.keys():
            self._free(key)
        memory = self._stepper.memory
        decisions = [
            {
                name: value
                for name, value in getattr(each, "__dict__", {}).items()
                if _is_data(value)
            }
            for each in self._deciders
        ]
        rows = memory.rows[: int(memory.registers[Register.PENDING])].copy()
        time = memory.registers[Register.TIME]
        snapshot = Snapshot(time, memory.cells.copy(), rows, copy.deepcopy(decisions))
        self._owners[id(snapshot)] = snapshot
        self._states[id(snapshot)] = [each.capture() for each in self._stepper.instances]
        return snapshot

    def restore(self, snapshot: Snapshot) -> None:
        if self._owners.get(id(snapshot)) is not snapshot:
            raise InputError("That snapshot is of another simulation. Restore one of this one's.")
        for instance, state in zip(
            self._stepper.instances, self._states[id(snapshot)], strict=True
        ):
            instance.resume(state)
        memory = self._stepper.memory
        memory.cells[:], memory.rows[: len(snapshot._rows)] = snapshot._cells, snapshot._rows
        for decider, data in zip(self._deciders, copy.deepcopy(snapshot._decisions), strict=True):
            getattr(decider, "__dict__", {}).update(data)

    def _free(self, key: int) -> None:
        for instance, state in zip(self._stepper.instances, self._states.pop(key), strict=True):
            if instance.is_sound:
                instance.forget(state)

    def close(self) -> None:
        for key in list(self._states):
            self._free(key)
