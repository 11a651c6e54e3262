"""The calls that pythonfmu's and pythonfmu3's binaries make, made safe.

Those binaries turn any exception into Fatal, and can report Error only from a step of FMI 3. So a
fault is logged at once, remembered, and fails the next step.
"""

from __future__ import annotations

import atexit
import ctypes
import functools
import json
import math
import os
import sys
import traceback
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Protocol

from cobond_fmus.solvers import Failure

_OK, _WARNING, _ERROR = 0, 1, 3
_SETTABLE = ("parameter", "input", "state", "discrete", "slope", "tolerance", "start_time")
_CHECKED = ("parameter", "state", "discrete", "tolerance", "start_time")


class Behaviour(Protocol):
    """What an FMU does: integrate equations, or call a user's step code."""

    @property
    def fault(self) -> Exception | None:
        """Why some of the last `values` were undefined."""

    def set_up(self, start_time: float | None, tolerance: float | None) -> None: ...
    def set(self, reference: int, value: float) -> None: ...
    def values(self) -> list[float]: ...
    def begin(self) -> None: ...
    def step(self, time: float, size: float) -> None: ...
    def save(self) -> Any: ...
    def restore(self, saved: Any) -> None: ...


class _Result(NamedTuple):
    status: int
    terminateSimulation: bool = False


_DONE, _FAILED = _Result(_OK), _Result(_ERROR)


def keep_alive(*things: object) -> None:
    """Make up for a reference that the binaries release without owning it."""
    for thing in things:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(thing))


@functools.cache
def _release_at_exit(resources: str) -> None:
    """Finalise the binaries before exit, or they use their state after destroying it."""

    def release(path: Path) -> None:
        with suppress(OSError, AttributeError):
            ctypes.CDLL(str(path), os.RTLD_NOLOAD).finalizePythonInterpreter()

    for path in Path(resources).parent.glob("binaries/*/*.so"):
        atexit.register(release, path)


class Slave:
    """Comes before `Fmi3Slave` or `Fmi2Slave` among the bases of an FMU's class."""

    metadata: ClassVar[Mapping[str, Any]]
    make: ClassVar[Callable[[str], Behaviour]]
    statuses: ClassVar[Any]
    log: Callable[..., None]
    log_queue: list[Any]

    def __init__(self, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._fault = ""
        self._values: list[float] | None = None
        self._before_start: Any = None
        self._running = self._warned = False
        self._settable = {
            reference: role in _CHECKED
            for reference, (role, _) in enumerate(self.metadata["roles"])
            if role in _SETTABLE
        }
        try:
            self._behaviour = type(self).make(arguments["resources"])
        except BaseException as error:
            self._fail(error)
        _release_at_exit(arguments["resources"])
        # The binaries add this for every instance, and never remove it.
        if arguments["resources"] in sys.path:
            sys.path.remove(arguments["resources"])

    def _log(self, text: str, status: int) -> None:
        text = text.encode(errors="backslashreplace").decode()
        # An FMI 2 message is a printf format.
        self.log(
            text.replace("%", "%%") if self.metadata["fmi"] == 2 else text, self.statuses(status)
        )

    def _fail(self, error: BaseException) -> None:
        if not self._fault:
            self._fault = _described(error)
            if isinstance(error, ModuleNotFoundError):
                self._fault += f"\nThis FMU runs in {sys.prefix}. Install {error.name} there."
            self._log(self._fault, _ERROR)

    def _attempt(self, method: str, *arguments: Any) -> Any:
        """The behaviour's answer, or None after a fault."""
        if method != "save":
            self._values = None
        try:
            return None if self._fault else getattr(self._behaviour, method)(*arguments)
        except BaseException as error:
            self._fail(error)

    def setup_experiment(
        self, start_time: float, stop_time: float | None = None, tolerance: float | None = None
    ) -> None:
        self._attempt("set_up", start_time, tolerance if tolerance and tolerance > 0 else None)

    def exit_initialization_mode(self) -> None:
        if self.metadata["fmi"] == 3:
            self._before_start = self._attempt("save")
        self._attempt("begin")
        self._running = True

    def set_real(self, references: list[int], values: list[float]) -> None:
        self._values = None
        if self._fault:
            return
        try:
            for reference, value in zip(references, values, strict=True):
                if self._settable.get(reference) is False or self._check_value(reference, value):
                    self._behaviour.set(reference, value)
        except BaseException as error:
            self._fail(error)

    def _check_value(self, reference: int, value: float) -> bool:
        """Check a value. True if it is the behaviour's to take."""
        if reference not in self._settable:
            raise Failure(f"No variable that can be set has the value reference {reference}.")
        name, above, least, most = self.metadata["limits"][reference]
        if not (value > above and least <= value <= most and math.isfinite(value)):
            limits = {"above": above, "at least": least, "at most": most}
            needs = [f"{word} {limit:g}" for word, limit in limits.items() if math.isfinite(limit)]
            raise Failure(f"{name} cannot be {value:g}. Make it {' and '.join(needs) or 'finite'}.")
        role = self.metadata["roles"][reference][0]
        if role == "tolerance":
            self._behaviour.set_up(None, value)
        elif role == "start_time" and not self._running:
            self._behaviour.set_up(value, None)
        return role not in ("tolerance", "start_time")

    def get_real(self, references: list[int]) -> list[float]:
        try:
            values = self._values or self._evaluated()
            return [values[reference] for reference in references]
        except IndexError:
            self._fail(Failure(f"Not all of {references} are value references."))
        except BaseException as error:
            # During initialisation, values that are set later may still remove the fault.
            if self._running:
                self._fail(error)
        return [math.nan] * len(references)

    get_float64, set_float64 = get_real, set_real

    def _evaluated(self) -> list[float]:
        self._values = self._behaviour.values()
        if self._running and not self._warned and (fault := self._behaviour.fault):
            self._warned = True
            self._log(f"Some values are undefined.\n{_described(fault)}", _WARNING)
        return self._values

    def do_step(self, time: float, size: float) -> _Result:
        if self._fault:
            self._log(self._fault, _ERROR)
        elif not (self._running and size >= 0 and math.isfinite(time + size)):
            self._fail(
                Failure(
                    f"No step of {size:g} s can be taken before initialisation."
                    if not self._running
                    else f"No step of {size:g} s can be taken from t = {time:g} s."
                )
            )
        elif self._before_start is not None:
            self._start_at(time)
        self._attempt("step", time, size)
        self._check_outputs()
        if self._fault and self.metadata["fmi"] == 2:
            # The alternative, Discard, would pass for the model's wish to end the run.
            # The binary logs only if asked to, and frees these here and again with the instance.
            print(self._fault, file=sys.stderr)
            keep_alive(self, type(self), self.log_queue)
            self.log_queue.clear()
            raise _Fatal(self._fault.replace("%", "%%"))
        return _FAILED if self._fault else _DONE

    def _check_outputs(self) -> None:
        """Only a step can report an error, so it checks the outputs that will be read next."""
        try:
            if not self._fault:
                self._values = self._behaviour.values()
                if self._behaviour.fault and any(map(math.isnan, self._values)):
                    raise self._behaviour.fault
        except BaseException as error:
            self._fail(error)

    def _start_at(self, time: float) -> None:
        """pythonfmu3 drops the start time, so only the first step may reveal it."""
        saved, self._before_start = self._before_start, None
        present = self.get_real(list(range(len(self.metadata["roles"]))))
        if time != present[0]:
            self._attempt("restore", saved)
            self._attempt("set_up", time, None)
            for reference, (role, _) in enumerate(self.metadata["roles"]):
                if role in ("parameter", "input", "slope"):
                    self._attempt("set", reference, present[reference])
            self._attempt("begin")

    def _get_fmu_state(self) -> list[Any]:
        return [self._attempt("save"), self._fault, self._running, self._before_start]

    def _set_fmu_state(self, state: Any) -> None:
        try:
            saved, self._fault, self._running, self._before_start = state
        except (TypeError, ValueError):
            self._fail(Failure("The state to restore is damaged."))
        else:
            self._attempt("restore", saved)

    @staticmethod
    def _fmu_state_to_bytes(state: list[Any]) -> bytes:
        try:
            return json.dumps(state, default=lambda array: array.tolist()).encode()
        except (AttributeError, TypeError, ValueError):
            return b"null"

    @staticmethod
    def _fmu_state_from_bytes(data: bytes) -> Any:
        try:
            return json.loads(data)
        except (ValueError, RecursionError):
            return None


class _Fatal(Exception):
    def __repr__(self) -> str:
        return str(self).encode(errors="backslashreplace").decode()


def _described(error: BaseException) -> str:
    if isinstance(error, Failure):
        return str(error)
    if isinstance(error, KeyboardInterrupt):
        return "The step was interrupted."
    # Keep only the frames from the model's own code on.
    frames = traceback.TracebackException.from_exception(error)
    files = [Path(frame.filename) for frame in frames.stack]
    own = [
        n for n, file in enumerate(files) if file.name == "model.py" or "step_code" in file.parts
    ]
    del frames.stack[: min(own, default=0)]
    return "".join(frames.format()).rstrip()
