"""After a snapshot is restored, the run repeats exactly, whatever its parts hold."""

import threading
from collections import deque

import numpy as np
import pytest

import cobond
from cobond.coupling.acceleration import IqnIls
from cobond.coupling.control import PredictionControl
from cobond.coupling.parts import Verdict


class Smoothing:
    """Steers by the mean of its last twenty errors."""

    def __init__(self):
        self.errors = deque(maxlen=20)

    def begin(self, run):
        self.run = run
        return 1e-4

    def judge(self, attempt):
        assert self.run.time == attempt.time
        self.errors.append(attempt.error)
        return Verdict(True, attempt.step * (1.02 if np.mean(self.errors) < 1e-5 else 0.98))


class Slotted:
    __slots__ = ("count",)

    def begin(self, run):
        self.count = 0
        return 1e-3

    def judge(self, attempt):
        self.count += 1
        return Verdict(True, 1e-3 * (1 + self.count % 7))


class Extended(PredictionControl):
    """It gains its attribute only after the snapshot."""

    def judge(self, attempt):
        if attempt.time > 0.35:
            self.seen = getattr(self, "seen", set()) | {attempt.time}
        accepted, step, _ = super().judge(attempt)
        return Verdict(accepted, step * (0.9 if len(getattr(self, "seen", ())) % 7 else 1))


class Locked(Smoothing):
    def __init__(self):
        super().__init__()
        self.lock = threading.Lock()


class SelfSaving(Locked):
    def save_state(self):
        return list(self.errors)

    def restore_state(self, state):
        self.errors = deque(state, maxlen=20)


def assert_repeats(name="two_masses", **parts):
    with cobond.Simulation(name, **parts) as simulation:
        simulation.advance(0.3)
        snapshot, runs = simulation.snapshot(), []
        for duration in (0.4, 0.6, 0.4):
            simulation.advance(duration)
            runs.append(simulation.result.rows.copy())
            simulation.restore(snapshot)
    assert np.array_equal(runs[0], runs[2])
    assert runs[0][-1, 0] > 0.6


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("make", [Smoothing, Slotted, lambda: Extended(1e-5), SelfSaving])
def test_a_control_of_ones_own_repeats(make):
    assert_repeats(control=make())


def test_what_cannot_be_copied_is_named_and_the_rest_repeats():
    with pytest.warns(UserWarning, match=r"Locked\.lock cannot be copied"):
        assert_repeats(control=Locked())


def test_an_acceleration_is_restored_in_place():
    class Counting(IqnIls):
        steps = 0

        def begin(self, scales):
            self.steps += 1
            super().begin(scales)

    acceleration = Counting()
    with cobond.Simulation("two_masses", scheme="implicit", acceleration=acceleration) as sim:
        sim.advance(0.1)
        snapshot, steps = sim.snapshot(), acceleration.steps
        sim.advance(0.1)
        sim.restore(snapshot)
        assert acceleration.steps == steps
        sim.advance(0.1)
        assert acceleration.steps > steps
