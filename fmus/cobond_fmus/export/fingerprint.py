"""A hash of all that a class declares, which is all that its FMU is made from."""

from __future__ import annotations

import numbers
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from cobond_fmus.export.store import digest
from cobond_fmus.language.component import Component
from cobond_fmus.language.units import Unit

_ATOMS = (str, float, int, type(None), Unit, bytes, range, numbers.Number)


def fingerprint(component: type[Component]) -> str:
    """It covers every attribute of the class, of its bases and of its parts' classes."""
    words: list[str] = []
    seen: dict[int, tuple[int, object]] = {}
    # Without recursion, since an expression may nest deeper than Python's stack.
    pending: list[Any] = [component]
    while pending:
        value = pending.pop()
        if isinstance(value, _ATOMS):
            words.append(repr(value))
        elif id(value) in seen:
            words.append(f"@{seen[id(value)][0]}")
        else:
            # Whether two equal tuples are one object differs between source and bytecode.
            if type(value) is not tuple:
                seen[id(value)] = len(seen), value
            name, contents = _opened(value)
            words.append(f"<{name} {len(contents)}>")
            pending += contents
    return digest("\n".join(words))


def _flat(pairs: Iterable[tuple[Any, Any]]) -> list[Any]:
    return [each for pair in pairs for each in pair]


def _opened(value: Any) -> tuple[str, list[Any]]:
    """What kind of thing it is, and what it holds."""
    kind = type(value)
    if isinstance(value, Sequence):
        return kind.__name__, list(value)
    if isinstance(value, Mapping):
        return kind.__name__, _flat(value.items())
    if isinstance(value, slice):
        return "slice", [value.start, value.stop, value.step]
    if isinstance(value, set | frozenset):
        return "set", sorted(value, key=repr)
    if isinstance(value, type):
        if _is_ours(value) or not any(map(_is_ours, value.__mro__)):
            return f"{value.__module__}.{value.__qualname__}", []
        # Step code is keyed by its files, and _origin holds all the globals of one.
        own = ((k, v) for k, v in vars(value).items() if k != "_origin" and k[-2:] != "__")
        return value.__name__, [value.__doc__, *value.__bases__, *_flat(own)]
    if _is_ours(kind):
        return kind.__name__, _flat(vars(value).items())
    if any(map(_is_ours, kind.__mro__)):
        return "derived", [kind, *_flat(vars(value).items())]
    # Methods, and such helpers as an open database. Declarations hold none of these.
    return kind.__name__, [value.tolist()] if kind.__module__ == "numpy" else []


def _is_ours(kind: type) -> bool:
    """The cache's key covers cobond's own source."""
    return kind.__module__.startswith("cobond_fmus.")
