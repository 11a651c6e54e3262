"""Steps that the engine takes by itself are those that the Python parts would have taken."""

import copy
import math
import time

import numpy as np
import pytest

import cobond
from cobond.coupling.acceleration import IqnIls
from cobond.coupling.control import PredictionControl
from cobond.coupling.parts import Attempt, Band, Verdict
from cobond.coupling.stepping.adaptive import AdaptiveDriver
from cobond.coupling.stepping.executor import Executor
from cobond.engine.arithmetic import Arithmetic
from cobond.engine.memory import Register
from support import stickler, systems

SCENARIOS = {
    "curves": lambda: "motor_cart",
    "events": lambda: "bouncing_ball",
    "loop": lambda: "split_mass",
    "means": lambda: stickler.two_masses(3, "vrd"),
}


class Holding:
    """Keeps the step while the error is within a decade, with or without saying so."""

    def __init__(self, tells):
        self.tells, self.asked = tells, 0

    def begin(self, run):
        return None

    def judge(self, attempt):
        self.asked += 1
        factor = 0.5 if attempt.error > 1e-6 else 1.25 if attempt.error < 1e-7 else 1.0
        # On a coarse grid, rounding in END - TIME cannot make the two kinds of run drift apart.
        mantissa, exponent = math.frexp(attempt.step * factor)
        step = math.ldexp(round(64 * mantissa) / 64, exponent)
        return Verdict(factor >= 1, step, Band(1e-7, 1e-6, math.inf) if self.tells else None)


class Times:
    def __init__(self):
        self.seen = []

    def observe(self, run):
        self.seen.append(run.time)


@pytest.mark.parametrize("name", ["curves", "loop", "means"])
def test_a_band_changes_no_step_and_spares_most_questions(name):
    told, untold = Holding(True), Holding(False)
    options = {"stop_time": 1.0, "degree": 3, "tolerance": 1e-6}
    batched, asked = (cobond.run(SCENARIOS[name](), control=c, **options) for c in (told, untold))
    assert np.array_equal(batched.rows, asked.rows)
    assert batched.steps == asked.steps
    assert told.asked < untold.asked / 2


@pytest.mark.parametrize("name", SCENARIOS)
def test_observers_and_threads_change_no_step(name):
    times, options = Times(), {"stop_time": 1.0, "tolerance": 1e-4}
    plain = cobond.run(SCENARIOS[name](), **options)
    watched = cobond.run(SCENARIOS[name](), observers=[times], **options)
    threaded = cobond.run(SCENARIOS[name](), set={"master.threads": 2}, **options)
    assert np.array_equal(plain.rows, watched.rows)
    assert np.array_equal(plain.rows, threaded.rows)
    assert len(times.seen) == plain.steps + 1


@pytest.mark.parametrize("scheme", ["jacobi", "implicit"])
@pytest.mark.parametrize("name", ["motor_cart", "split_mass", "cart_balance", "hydraulic_lift"])
def test_the_engine_leaves_few_steps_to_python(name, scheme, monkeypatch):
    """These have rejections, an algebraic loop, a sampled controller and kinks."""
    stops = []

    def handle(executor, index, may_reject, handle=Executor._handle):
        stops.append(index)
        return handle(executor, index, may_reject)

    def decide(driver, outcome, decide=AdaptiveDriver._decide):
        stops.append(outcome)
        return decide(driver, outcome)

    monkeypatch.setattr(Executor, "_handle", handle)
    monkeypatch.setattr(AdaptiveDriver, "_decide", decide)
    result = cobond.run(name, tolerance=1e-8, scheme=scheme, threads=1, global_error="off")
    assert len(stops) < 40 + result.steps / 20


@pytest.mark.parametrize("name", ["motor_cart", "split_mass", "cart_balance"])
def test_the_engines_iteration_and_control_agree_with_the_python_parts(name):
    class Asked(PredictionControl):
        pass

    options = {"stop_time": 1.0, "scheme": "implicit", "acceleration": IqnIls()}
    for master in ({"step": 5e-3, "degree": 1}, {"tolerance": 1e-6}):
        own = {"control": Asked(1e-6)} if "tolerance" in master else {}
        slow = cobond.run(name, **options, **master, **own)
        fast = cobond.run(name, stop_time=1.0, scheme="implicit", **master)
        assert max(systems.error(fast[each], slow[each]) for each in fast) < 1e-5


def test_a_predictor_of_ones_own_is_asked_after_every_step():
    class Cubic:
        asked = 0

        def choose(self, errors):
            self.asked += 1
            return 3

    predictor = Cubic()
    result = cobond.run("two_masses", predictor=predictor, tolerance=1e-7)
    assert predictor.asked >= result.steps


@pytest.mark.parametrize("max_step", [0.2, 1e-3])
def test_no_step_is_accepted_unasked_that_the_control_would_have_rejected(max_step, monkeypatch):
    """A pulse makes the error rise steeply, whether or not the step is held at its longest."""
    control, verdicts = PredictionControl(1e-5), []

    def commit(engine, op, commit=Arithmetic.Commit):
        r = engine.r
        if r[Register.TIME] > 1:
            attempt = Attempt(r[Register.TIME], r[Register.STEP], r[Register.ERROR3], 4)
            verdicts.append(copy.copy(control).judge(attempt).accepted)
        commit(engine, op)

    monkeypatch.setattr(Arithmetic, "Commit", commit)
    scenario = systems.blank(10.0)
    scenario.add("area", systems.model("Integrator"))
    scenario.drive("area.u", formula="exp(-((t - 7) / 0.03) ** 2) + sin(t)")
    cobond.run(
        scenario, control=control, tolerance=1e-5, degree=3, max_step=max_step, engine="fmpy"
    )
    assert len(verdicts) > 100
    assert all(verdicts)


class Steady:
    def __init__(self, step, band=None):
        self.step, self.band = step, band

    def begin(self, run):
        return 1e-3

    def judge(self, attempt):
        return Verdict(True, self.step, self.band)


@pytest.mark.parametrize("degree", [0, 1, 3])
@pytest.mark.parametrize(
    "band", [(-1, 1, 9), (-math.inf, 1e300, math.inf), (0, 1, math.nan), (1, 0, 9), (0, 1, -1)]
)
def test_no_band_however_odd_changes_a_steady_controls_run(band, degree):
    plain, banded = (
        cobond.run("two_masses", control=Steady(1e-3, each), degree=degree, stop_time=0.2)
        for each in (None, Band(*band))
    )
    assert np.array_equal(plain.rows, banded.rows)


def test_a_step_that_is_no_number_is_refused():
    with pytest.raises(cobond.RunFailed, match="Steady asked for a step of NaN"):
        cobond.run("two_masses", control=Steady(math.nan))


def test_a_control_that_stalls_after_a_batch_is_not_taken_for_an_fmu():
    class Stalling(Holding):
        def judge(self, attempt):
            time.sleep(60 * (attempt.time > 0.1 and not 1e-7 <= attempt.error <= 1e-6))
            return super().judge(attempt)

    control = Stalling(tells=True)
    with pytest.raises(cobond.RunFailed, match=r"^two_masses: the timeout of 2 s ran out at"):
        cobond.run("two_masses", control=control, degree=3, timeout=2)


@pytest.mark.parametrize("master", [{"degree": 1}, {"control": "ecco"}])
def test_a_system_with_no_signal_to_follow_runs(master):
    scenario = systems.blank(1.0, record=[])
    scenario.add("counter", systems.model("Counter"))
    assert cobond.run(scenario, **master).time[-1] == 1.0
