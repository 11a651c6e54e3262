"""Programs written against a release keep working."""

import json
import math
from pathlib import Path

import numpy as np
import pytest

import cobond
from cobond.coupling.acceleration import IqnIls
from cobond.coupling.control import PredictionControl
from cobond.coupling.parts import Band, Verdict
from cobond.coupling.predictors import FixedDegree
from cobond.coupling.schemes import Implicit
from compatibility import interface

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/interface.json"))


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
def test_all_that_a_release_offered_is_still_offered(release):
    current = interface.describe(json.loads((release / "modules.json").read_bytes()))
    released = json.loads((release / "interface.json").read_bytes())
    assert list(interface.breaks(released, current)) == []


def released(scenario, step=1, *, out=None): ...


@pytest.mark.parametrize(
    ("changed", "aspects"),
    [
        (lambda scenario, step=1, degree=0, *, out=None, new=None: 0, []),
        (lambda scenario=None, step=1, out=None: 0, []),
        (lambda scenario, step=1, *, folder=None: 0, ["keywords", "defaults"]),
        (lambda scenario, degree=0, step=1, *, out=None: 0, ["positional"]),
        (lambda scenario, step=1, *, new, out=None: 0, ["required"]),
        (lambda scenario, step=2, *, out=None: 0, ["defaults"]),
    ],
)
def test_only_a_change_that_can_break_a_caller_is_reported(changed, aspects):
    old, new = {"f": interface.signature(released)}, {"f": interface.signature(changed)}
    assert [line.split()[1] for line in interface.breaks(old, new)] == aspects
    assert list(interface.breaks(old, {})) == ["f is gone"]


def two_blocks():
    """Equal blocks at 303.15 K and 283.15 K, whose difference decays as exp(-t)."""
    scenario = cobond.Scenario({"experiment": {"stop_time": 2, "output_interval": 0.5}})
    scenario.add("hot", "HeatCapacity", parameters={"m": 1, "c": 2}, start={"T": "30 degC"})
    scenario.add("cold", "HeatCapacity", parameters={"m": 1, "c": 2}, start={"T": "10 degC"})
    scenario.add("wall", "ThermalResistance", parameters={"R_th": 1})
    scenario.bond("hot.heat", "wall.a")
    scenario.bond("cold.heat", "wall.b")
    return scenario


class PredictAndCorrect:
    name = "predict-and-correct"
    iterates = True

    def stages(self, graph):
        return [list(graph.feeders)]

    def attempt(self, step):
        step.sweep()
        assert step.predicted().shape == step.scales().shape == step.coupled().shape
        step.repeat(step.coupled())
        return True


class Halving:
    def begin(self, run):
        return (run.stop_time - run.start_time) / 1000

    def judge(self, attempt):
        _, step, error, order = attempt
        if error > 1e-6:
            return Verdict(False, step / 2)
        least = 1e-6 / 2**order
        return Verdict(True, step * (2 if error < least else 1), Band(least, 1e-6, math.inf))


class HighestDegree:
    def choose(self, errors):
        return len(errors) - 1


class FixedPoint:
    def begin(self, scales):
        pass

    def improve(self, guess, result):
        return result


@pytest.mark.parametrize(
    "parts",
    [
        lambda: {"scheme": PredictAndCorrect()},
        lambda: {"control": Halving()},
        lambda: {"predictor": HighestDegree()},
        lambda: {"scheme": "implicit", "acceleration": FixedPoint()},
        lambda: {
            "scheme": Implicit(IqnIls(20), 30),
            "control": PredictionControl(1e-5),
            "predictor": FixedDegree(2),
        },
    ],
    ids=["scheme", "control", "predictor", "acceleration", "built-in"],
)
def test_parts_written_for_the_protocols_of_0_1_0_still_run(parts):
    seen = {}

    class Observer:
        def observe(self, run):
            seen[run.time] = run["hot.T"]

    result = cobond.run(two_blocks(), tolerance=1e-5, observers=[Observer()], **parts())
    assert result["hot.T"] == pytest.approx(293.15 + 10 * np.exp(-result.time), abs=1e-3)
    assert seen[2] == result["hot.T"][-1]


def test_a_stepping_loop_written_for_0_1_0_still_runs():
    with cobond.Simulation(two_blocks(), tolerance=1e-5) as simulation:
        start = simulation.snapshot()
        simulation.advance(1)
        assert simulation.get("hot.T") == pytest.approx(293.15 + 10 / math.e, abs=1e-3)
        simulation.restore(start)
        simulation.set("wall.R_th", "2 K/W")
        while not simulation.finished:
            simulation.advance("500 ms")
    assert simulation.result["hot.T"][-1] == pytest.approx(293.15 + 10 / math.e, abs=1e-3)
