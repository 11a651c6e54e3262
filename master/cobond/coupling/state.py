"""How each part of the master saves and restores its own state, for snapshots."""

from __future__ import annotations

import copy
import warnings
from collections.abc import Iterable, Sequence
from typing import Any, ClassVar, Protocol, TypeGuard


class Restorable(Protocol):
    def save_state(self) -> Any: ...

    def restore_state(self, state: Any) -> None:
        """The same state may be restored many times."""


class Stateful:
    """A part whose state is the attributes that it names in `state_fields`."""

    state_fields: ClassVar[tuple[str, ...]]

    def save_state(self) -> list[Any]:
        return copy.deepcopy([getattr(self, name) for name in self.state_fields])

    def restore_state(self, state: list[Any]) -> None:
        vars(self).update(zip(self.state_fields, copy.deepcopy(state), strict=True))


class WholeObject:
    """Saves every attribute of an exchangeable part that has no `save_state` of its own."""

    def __init__(self, part: object, shared: Iterable[object]) -> None:
        """The `shared` objects are referred to, and never copied."""
        self._part, self._shared = part, {id(each): each for each in (part, *shared)}

    def _attributes(self) -> dict[str, Any]:
        state: Any = object.__getstate__(self._part) or {}
        # With `__slots__`, the state is a pair of dictionaries.
        return {**(state[0] or {}), **state[1]} if isinstance(state, tuple) else dict(state)

    def _copy(self, attributes: dict[str, Any]) -> dict[str, Any]:
        return copy.deepcopy(attributes, dict(self._shared))

    def save_state(self) -> dict[str, Any]:
        attributes = self._attributes()
        for name, value in attributes.items():
            try:
                self._copy({name: value})
            except (TypeError, ValueError) as error:
                self._shared[id(value)] = value
                warnings.warn(
                    f"{type(self._part).__name__}.{name} cannot be copied ({error}), so a snapshot "
                    "or a new pass leaves it as it is. Give the class save_state and "
                    "restore_state.",
                    stacklevel=2,
                )
        return self._copy(attributes)

    def restore_state(self, state: dict[str, Any]) -> None:
        for name in self._attributes().keys() - state.keys():
            object.__delattr__(self._part, name)
        for name, value in self._copy(state).items():
            object.__setattr__(self._part, name, value)


def _is_restorable(part: object) -> TypeGuard[Restorable]:
    # Before Python 3.12, `isinstance` with a protocol takes a hundred times as long.
    return all(callable(getattr(part, name, None)) for name in ("save_state", "restore_state"))


def restorable(parts: Sequence[object], shared: Sequence[object]) -> list[Restorable]:
    """Those of these exchangeable parts that are not None. They may refer to each other."""
    return [
        part if _is_restorable(part) else WholeObject(part, [*parts, *shared])
        for part in parts
        if part is not None
    ]
