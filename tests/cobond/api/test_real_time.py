"""Runs that are held to the wall clock. No test here needs the machine to be fast."""

from time import perf_counter

import numpy as np
import pytest

import cobond

SWING = {
    "experiment": {"start_time": 5, "stop_time": 6, "output_interval": 0.05},
    "components": {
        "mass": {"model": "Mass", "start": {"v": 1}},
        "spring": {"model": "Spring"},
    },
    "connections": {"bonds": [["mass.flange", "spring.b"]]},
    "inputs": {"spring.a.v": 0},
}


class Stopwatch:
    def __init__(self):
        self.readings = []

    def observe(self, run):
        self.readings.append((run.time - run.start_time, perf_counter()))


@pytest.mark.parametrize("settings", [{"step": 0.05}, {"tolerance": 1e-2}])
def test_no_step_ends_ahead_of_the_clock(settings):
    cobond.run(SWING, **settings)  # So that building the FMUs cannot pass for waiting.
    watch, began = Stopwatch(), perf_counter()
    result = cobond.run(SWING, real_time=2, observers=[watch], **settings)
    simulated, wall = np.transpose(watch.readings)
    assert simulated[-1] == pytest.approx(1)
    assert np.all(wall - began >= simulated / 2)
    assert np.diff(simulated).max() < 0.05 * (1 + 1e-6)
    assert result.passes == 1


def test_overruns_are_counted_and_change_no_row():
    result = cobond.run(SWING, step=0.01, real_time=1e12, protected=True)
    steps = result.summary["steps"]
    assert result.summary["real_time"]["overruns"] == steps >= 100
    assert f"{steps} of {steps} steps overran real time" in " ".join(result.warnings)
    np.testing.assert_array_equal(result["mass.x"], cobond.run(SWING, step=0.01)["mass.x"])


@pytest.mark.parametrize(
    "options",
    [{"real_time": 0}, {"real_time": np.nan}, {"global_error": "control"}, {"max_error": 1}],
)
def test_what_real_time_rules_out_is_refused(options):
    with pytest.raises(cobond.InputError, match=r"real.time"):
        cobond.run(SWING, **{"real_time": 1, **options})
