"""What stepping with a tolerance and with a fixed step have in common."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from time import perf_counter

from cobond.coupling.parts import Observer, Predictor, Run, Scheme
from cobond.coupling.stepping.step_results import Cut
from cobond.coupling.stepping.stepper import Stepper
from cobond.engine.memory import Register
from cobond.errors import SimulationError

R = Register

_KEPT_STEPS = 4000
_SLICE = 0.05
"""Python looks in about this often, in seconds, so that Ctrl-C is answered."""
_MOST_REACH = 30
"""How many times longer than the last step the next may be, and still go on from its history."""


class Driver(ABC):
    def __init__(
        self,
        stepper: Stepper,
        scheme: Scheme,
        predictor: Predictor,
        observers: Sequence[Observer],
        view: Run,
    ) -> None:
        self.stepper, self.scheme, self.predictor = stepper, scheme, predictor
        self.observers, self.view = observers, view
        self.arrivals, self.timing, self.r = (
            stepper.arrivals,
            stepper.timing,
            stepper.memory.registers,
        )
        self.settings, self.labels = stepper.planner.settings, stepper.wiring.labels
        self.rejected = 0
        self.step_sizes: list[tuple[float, float]] = []
        self._stride = 1
        self._next_checkpoint = 1.0
        self._last_checkpoint = (0.0, perf_counter())
        self._last_cut = -1.0
        """The number of the last step that was cut short."""
        self._next_timing = 1.0
        self.r[R.DEGREE] = float(stepper.planner.degree)

    @abstractmethod
    def advance(self, limit: float) -> None:
        """Step up to `limit`, or until something needs attention."""

    @abstractmethod
    def warnings(self) -> list[str]: ...

    def outreaches_history(self, step: float) -> bool:
        """A polynomial through points that all but coincide is made of their rounding errors."""
        r = self.r
        # Steps that close in on an event get ever shorter, and only the history can reach it.
        is_closing_in = r[R.STEPS] == self._last_cut
        return bool(r[R.POINTS] > 1 and step > _MOST_REACH * r[R.AGE1] and not is_closing_in)

    def attempt(self, end: float, step: float) -> None:
        """Try a step, which may come to end sooner than asked."""
        r = self.r
        r[R.END], r[R.STEP] = end, step
        try:
            if self.scheme.attempt(self.stepper):
                return
            cut = self._unconverged()
        except Cut as raised:
            cut = raised
        self.retry(cut)

    def _unconverged(self) -> Cut:
        time, step = self.r[R.TIME], self.r[R.STEP]
        if step < self.timing.resolution or not self.arrivals.may_cut:
            raise SimulationError(
                f"The {self.scheme.name} scheme does not converge at t = {time:.9g} s, even with a "
                f"step of {step:.3g} s. Check that the algebraic loops have a solution."
            )
        return Cut(time + step / 4)

    def retry(self, cut: Cut) -> None:
        self.rejected += 1
        self._last_cut = self.r[R.STEPS] + 1
        self.arrivals.needs_attention = True
        if cut.is_crossing:
            self.attempt_crossing(cut.end)
        else:
            self.attempt(cut.end, cut.end - self.r[R.TIME])

    def attempt_crossing(self, end: float) -> None:
        """The step of an instant, in which members handle their events by themselves."""
        r, arrivals = self.r, self.arrivals
        r[R.END], r[R.STEP] = end, end - r[R.TIME]
        may_cut, arrivals.may_cut = arrivals.may_cut, False
        self.stepper.sweep()
        arrivals.may_cut, arrivals.needs_attention, arrivals.has_jumped = may_cut, True, True

    def cross(self, end: float) -> None:
        self.arrivals.is_foreseen = True
        self.attempt_crossing(end)
        self.stepper.accept()
        self.checkpoint()

    def note_step(self) -> None:
        """For the report: few enough, and spread over the run."""
        r = self.r
        if r[R.STEPS] >= len(self.step_sizes) * self._stride:
            self.step_sizes.append((r[R.TIME], r[R.STEP]))
            if len(self.step_sizes) >= _KEPT_STEPS:
                self.step_sizes, self._stride = self.step_sizes[::2], 2 * self._stride

    @property
    def steps_to_checkpoint(self) -> int:
        return int(self._next_checkpoint - self.r[R.STEPS])

    def checkpoint(self) -> None:
        """Do the chores, if they are due. None of them changes a result."""
        r, threads = self.r, self.stepper.threads
        if r[R.STEPS] < self._next_checkpoint:
            return
        for observer in self.observers:
            observer.observe(self.view)
        steps, now = r[R.STEPS], perf_counter()
        # Time the members at three early steps, and then ever more rarely.
        threads.is_timing = steps >= self._next_timing
        if threads.is_timing:
            self._next_timing = steps + 1 if steps < 3 else 8 * steps
        r[R.FORK] = float(threads.is_needed)
        self.stepper.rows.flush_if_stale()
        taken, seconds = steps - self._last_checkpoint[0], now - self._last_checkpoint[1]
        self._last_checkpoint = (steps, now)
        count = min(self._next_timing - steps, int(_SLICE * taken / (seconds + 1e-9)))
        self._next_checkpoint = steps + (
            1 if self.observers or threads.is_timing else max(count, 1)
        )
