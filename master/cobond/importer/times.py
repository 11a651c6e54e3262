"""The times that an FMU is told: exact to the last bit, and in its own unit."""

from __future__ import annotations

import ctypes
import math
from collections.abc import Callable
from fractions import Fraction
from functools import partial
from typing import Any

from cobond.importer.description import Unit

_SECONDS = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9, "min": 60.0, "h": 3600.0, "d": 86400.0}
"""For the well-known units, whose definitions FMUs often leave out."""

_TIMES = {
    "fmi2SetupExperiment": (3, 5),
    "fmi3EnterInitializationMode": (3, 5),
    "fmi2SetTime": (1,),
    "fmi3SetTime": (1,),
    "fmi3ActivateModelPartition": (2,),
}
"""The positions of the arguments that are plain times."""
_RATES = ("fmi2GetDerivatives", "fmi3GetContinuousStateDerivatives")


def exact(time: float) -> Fraction:
    """The decimal number that a float stands for, so that three times 0.1 is 0.3."""
    return Fraction(repr(float(time)))


def ending_at(
    end: float, time: float, step: float, is_rigid: bool, side: float
) -> tuple[float, float]:
    """A step's start and length, changed by rounding only, so that their sum is `end`.

    Where no sum is, it misses towards `side`. A rigid step keeps its length.
    """
    kept = step if is_rigid else time
    adjusted = end - kept
    if kept + adjusted != end and (kept + adjusted < end) == (side > end):
        adjusted = math.nextafter(adjusted, side)
    return (adjusted, step) if is_rigid else (time, adjusted)


def seconds_in(unit: Unit | None) -> float | None:
    """The length of the unit of an FMU's independent variable, or None if it is no time."""
    if unit is None:
        return 1.0
    is_time = unit.exponents == (0, 0, 1, 0, 0, 0, 0, 0) and unit.factor > 0
    if is_time and unit.factor != 1:
        return unit.factor
    return _SECONDS.get(unit.name, 1.0 if is_time else None)


class OwnTimeUnit:
    """Puts functions that count in seconds in front of those of an FMU that does not."""

    def __init__(self, unit: float, is_rigid: bool) -> None:
        self._unit, self._is_rigid = unit, is_rigid
        self._callbacks: list[Any] = []

    def in_seconds(self, functions: dict[str, Any]) -> dict[str, Any]:
        functions = dict(functions)
        adapters: dict[str, Callable[..., Any]] = {
            **{name: partial(self._with_times, places) for name, places in _TIMES.items()},
            **dict.fromkeys(_RATES, self._read_rates),
            **dict.fromkeys(("fmi2DoStep", "fmi3DoStep"), self._do_step),
            "fmi2GetRealStatus": self._read_time,
            "fmi3UpdateDiscreteStates": self._read_time,
            "fmi2NewDiscreteStates": self._read_event_info,
            "fmi2SetRealInputDerivatives": self._set_input_derivatives,
            "fmi3InstantiateCoSimulation": self._instantiate,
        }
        for name in adapters.keys() & functions.keys():
            inner = functions[name]
            # As C functions, so that the kernel and the solver can call them too.
            kind = ctypes.CFUNCTYPE(inner.restype, *inner.argtypes)
            functions[name] = kind(partial(adapters[name], inner))
        return functions

    def _seconds(self, time: float) -> float:
        """Rounded up, so that the FMU has reached its own time when the master reaches this."""
        seconds = time * self._unit
        return math.nextafter(seconds, math.inf) if seconds / self._unit < time else seconds

    def _with_times(self, places: tuple[int, ...], inner: Any, *arguments: Any) -> Any:
        return inner(*(x / self._unit if n in places else x for n, x in enumerate(arguments)))

    def _do_step(self, inner: Any, instance: int, time: float, step: float, *rest: Any) -> Any:
        own = (time / self._unit, step / self._unit)
        own = ending_at((time + step) / self._unit, *own, self._is_rigid, -math.inf)
        is_fmi3 = len(rest) > 1
        return (partial(self._read_time, inner) if is_fmi3 else inner)(instance, *own, *rest)

    def _read_time(self, inner: Any, *arguments: Any) -> Any:
        """The last argument takes a time, which the FMU need not write."""
        time = ctypes.c_double(math.nan)
        status = inner(*arguments[:-1], ctypes.byref(time))
        if not math.isnan(time.value):
            arguments[-1][0] = self._seconds(time.value)
        return status

    def _read_event_info(self, inner: Any, instance: int, info: Any) -> Any:
        status = inner(instance, info)
        info[0].nextEventTime = self._seconds(info[0].nextEventTime)
        return status

    def _read_rates(self, inner: Any, instance: int, rates: Any, count: int) -> Any:
        status = inner(instance, rates, count)
        for n in range(count):
            rates[n] /= self._unit
        return status

    def _set_input_derivatives(
        self, inner: Any, instance: int, references: Any, count: int, orders: Any, values: Any
    ) -> Any:
        own = (values[n] * self._unit ** orders[n] for n in range(count))
        return inner(instance, references, count, orders, (ctypes.c_double * count)(*own))

    def _instantiate(self, inner: Any, *arguments: Any) -> Any:
        update = own = arguments[-1]
        if update:
            own = type(update)(lambda place, time, *rest: update(place, time * self._unit, *rest))
            self._callbacks.append(own)
        return inner(*arguments[:-1], own)
