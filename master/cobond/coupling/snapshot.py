"""Going back to an earlier point of a run."""

from __future__ import annotations

import ctypes
import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from cobond.coupling.state import Restorable
from cobond.errors import InputError
from cobond.importer.instances.base import Instance


@dataclass(frozen=True, eq=False)
class Snapshot:
    part_states: list[Any]


class Snapshots:
    """Takes the state of every FMU and every part. FMUs' states are freed with their snapshot."""

    def __init__(self, instances: Sequence[Instance], parts: Sequence[Restorable]) -> None:
        self._instances, self._parts = instances, parts
        self._fmu_states: dict[int, list[ctypes.c_void_p]] = {}
        self._alive: weakref.WeakValueDictionary[int, Snapshot] = weakref.WeakValueDictionary()

    def take(self) -> Snapshot:
        for key in self._fmu_states.keys() - self._alive.keys():
            self._free(key)
        snapshot = Snapshot([part.save_state() for part in self._parts])
        self._alive[id(snapshot)] = snapshot
        self._fmu_states[id(snapshot)] = [each.capture() for each in self._instances]
        return snapshot

    def restore(self, snapshot: Snapshot) -> None:
        if self._alive.get(id(snapshot)) is not snapshot:
            raise InputError("That snapshot is of another simulation. Restore one of this one's.")
        for instance, state in zip(self._instances, self._fmu_states[id(snapshot)], strict=True):
            instance.resume(state)
        for part, state in zip(self._parts, snapshot.part_states, strict=True):
            part.restore_state(state)

    def _free(self, key: int) -> None:
        for instance, state in zip(self._instances, self._fmu_states.pop(key), strict=True):
            if instance.is_sound:
                instance.forget(state)

    def close(self) -> None:
        for key in list(self._fmu_states):
            self._free(key)
