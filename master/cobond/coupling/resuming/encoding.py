"""Values as JSON holds them. Decoding builds only the plain types that are listed here."""

from __future__ import annotations

import base64
from fractions import Fraction
from typing import Any

import numpy as np

_COLLECTIONS = {"tuple": tuple, "set": set, "frozenset": frozenset}


def as_json(value: Any) -> Any:
    """A variable's value, for reading and comparing."""
    if isinstance(value, tuple):
        return list(map(as_json, value))
    return value.hex() if isinstance(value, bytes) else value


def encoded(value: Any) -> Any:
    """In a form from which `decoded` makes an equal value."""
    if isinstance(value, np.ndarray):
        return {"array": [value.dtype.str, value.shape, encoded(value.tobytes())]}
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, bytes):
        return {"bytes": base64.b64encode(value).decode()}
    if isinstance(value, dict):
        return {"dict": [[encoded(key), encoded(item)] for key, item in value.items()]}
    if isinstance(value, Fraction):
        return {"fraction": str(value)}
    if type(value) in _COLLECTIONS.values():
        return {type(value).__name__: list(map(encoded, value))}
    if isinstance(value, list):
        return list(map(encoded, value))
    if value is None or isinstance(value, float | int | str):
        return value
    raise TypeError(f"A saved state cannot hold a {type(value).__name__}.")


def decoded(data: Any) -> Any:
    match data:
        case list():
            return list(map(decoded, data))
        case {"array": [kind, shape, content]}:
            return np.frombuffer(decoded(content), kind).reshape(shape).copy()
        case {"bytes": text}:
            return base64.b64decode(text)
        case {"dict": pairs}:
            return dict(decoded(pairs))
        case {"fraction": text}:
            return Fraction(text)
        case dict():
            ((kind, items),) = data.items()
            return _COLLECTIONS[kind](decoded(items))
    return data
