"""The adapter's library, and the structures of native/adapter.h, which explains them."""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Sequence
from ctypes import (
    POINTER,
    Structure,
    c_char_p,
    c_double,
    c_int32,
    c_size_t,
    c_uint32,
    c_uint64,
    c_void_p,
)
from pathlib import Path

from cobond_fmus.export.compiler import cached_library
from cobond_fmus.export.native.binary import solver_options

SOURCE = Path(__file__).with_name("native") / "adapter.c"

TYPES = (
    *("Float64", "Float32"),
    *(f"{sign}Int{bits}" for bits in (8, 16, 32, 64) for sign in ("", "U")),
    "Boolean",
)
CALLS = (
    *("SetTime", "SetContinuousStates", "GetContinuousStates", "GetContinuousStateDerivatives"),
    *("GetEventIndicators", "GetNominalsOfContinuousStates", "GetDirectionalDerivative"),
    *("CompletedIntegratorStep", "EnterEventMode", "UpdateDiscreteStates"),
    *("EnterContinuousTimeMode", "GetFMUState", "SetFMUState", "FreeFMUState"),
    *(way + kind for way in ("Get", "Set") for kind in TYPES),
)
_IN_FMI2 = {
    "ContinuousStateDerivatives": "Derivatives",
    "UpdateDiscrete": "NewDiscrete",
    "FMUState": "FMUstate",
    "Float64": "Real",
    "etInt32": "etInteger",
}

Log = ctypes.CFUNCTYPE(None, c_char_p)


@functools.cache
def function_names(fmi: int) -> tuple[str, ...]:
    """What this version of FMI calls each of `CALLS`."""
    names = [f"fmi{fmi}{call}" for call in CALLS]
    for new, old in _IN_FMI2.items() if fmi == 2 else ():
        names = [name.replace(new, old) for name in names]
    return tuple(names)


@functools.cache
def library() -> ctypes.CDLL:
    return ctypes.CDLL(str(cached_library("adapter", [SOURCE], solver_options())))


class Variables(Structure):
    _fields_ = (("references", POINTER(c_uint32)), ("count", c_size_t), ("size", c_size_t))

    @classmethod
    def of(cls, references: Sequence[int], size: int) -> Variables:
        return cls((c_uint32 * len(references))(*references), len(references), size)


class Settable(Structure):
    _fields_ = (("key", c_uint64), ("size", c_uint64), ("is_continuous", c_uint64))


class EventState(Structure):
    _fields_ = (
        ("next_time", c_double),
        *((name, c_int32) for name in ("in_continuous_time", "wants_event", "wants_end")),
    )


class Fmu(Structure):
    _fields_ = (
        ("component", c_void_p),
        ("fmi", c_int32),
        ("may_roll_back", c_int32),
        ("function", c_void_p * len(CALLS)),
        ("note", c_void_p),
        ("call_text", c_char_p * len(CALLS)),
        ("settables", POINTER(Settable)),
        ("settable_count", c_size_t),
        ("scratch", POINTER(c_double)),
        ("curved", Variables),
        ("callback", c_void_p),
        ("environment", c_void_p),
        ("states", Variables),
        ("derivatives", Variables),
        ("indicator_count", c_size_t),
        *((name, c_size_t) for name in ("first_input", "first_state", "first_indicator")),
        ("events", EventState),
        ("solver", c_void_p),
    )


class Transfer(Structure):
    _fields_ = (
        ("fmu", c_void_p),
        ("variables", Variables),
        ("first", c_size_t),
        ("is_set", c_int32),
    )


class Term(Structure):
    _fields_ = (("gain", c_double), ("signal", c_size_t))


class Sum(Structure):
    _fields_ = (("offset", c_double), ("first_term", c_size_t), ("term_count", c_size_t))


class Solver(Structure):
    _fields_ = (
        ("fmus", POINTER(c_void_p)),
        ("fmu_count", c_size_t),
        ("transfers", POINTER(Transfer)),
        ("transfer_count", c_size_t),
        ("signals", POINTER(c_double)),
        ("sums", POINTER(Sum)),
        ("terms", POINTER(Term)),
        *((name, c_void_p) for name in ("slopes", "colours")),
        ("slope_runs", c_int32),
        ("colour_count", c_int32),
        ("time_resolution", c_double),
        ("log", Log),
        ("failed_fmu", c_void_p),
        ("failed_call", c_int32),
        ("failed_status", c_int32),
        ("work", c_void_p),
    )
