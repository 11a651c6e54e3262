import pickle

import numpy as np
import pytest

import cobond
from cobond.coupling.parts import Verdict
from support import heating, stickler


@pytest.fixture
def block(tmp_path):
    return cobond.load(heating.write(tmp_path))


def test_every_public_name_exists():
    assert all(callable(getattr(cobond, name)) for name in cobond.__all__)


def test_a_system_built_in_code_gives_the_closed_form():
    from cobond_fmus.library import ThermalNode

    scenario = cobond.Scenario().add(
        "block", ThermalNode, parameters={"C_th": 2, "R_th": np.int64(2)}
    )
    result = cobond.run(scenario.drive("block.heat.Phi", "5 W"), stop_time=10, tolerance=1e-6)
    assert result["block.T"] == pytest.approx(heating.temperature(result.time), abs=1e-4)


def test_a_result_goes_to_pandas_and_plotly(block):
    result = cobond.run(block)
    frame = result.to_pandas()
    assert frame.loc[4.0, "block.T"] == pytest.approx(heating.temperature(4), abs=1e-4)
    assert frame.attrs["units"]["block.T"] == "K"
    assert list(result.plot("block.T").data[0].y) == list(result["block.T"])
    with pytest.raises(KeyError, match=r"Did you mean block\.T\?"):
        result["block.t"]


def test_options_do_not_change_the_scenario(block):
    cobond.run(block, stop_time=1, set={"block.heat.Phi": 0})
    assert cobond.run(block)["block.T"][-1] == pytest.approx(heating.temperature(10), abs=1e-4)
    with pytest.raises(cobond.InputError, match="Did you mean tolerance"):
        cobond.run(block, tolerence=1e-3)


def test_stop_when_ends_a_run_early(block):
    result = cobond.run(block, stop_when="block.T > 298.15", max_step=0.01)
    assert result.status == "done"
    assert result.time[-1] == pytest.approx(4 * np.log(2), abs=0.011)


def test_a_failure_carries_its_rows_even_to_another_process(block):
    with pytest.raises(cobond.SimulationError) as failure:
        cobond.run(block.drive("block.heat.Phi", formula="sqrt(5 - t)"), step=0.1)
    copy = pickle.loads(pickle.dumps(failure.value))
    assert (str(copy), copy.result.status) == (str(failure.value), "failed")
    assert 4 <= copy.result.time[-1] <= 5


def test_an_observer_sees_each_accepted_step(block):
    class Watch:
        def __init__(self):
            self.times = []

        def observe(self, run):
            self.times.append(run.time)

    watch = Watch()
    result = cobond.run(block, observers=[watch])
    assert len(watch.times) == result.steps + 1


def test_a_simulation_follows_the_inputs_that_it_is_given(block):
    with cobond.Simulation(block) as simulation:
        simulation.set("block.heat.Phi", "2000 mW")
        for _ in range(10):
            simulation.advance(0.1)
        assert simulation.time == 1
        assert simulation.get("block.T") == pytest.approx(heating.temperature(1, 2), abs=1e-5)
        simulation.advance("9 s")
        assert simulation.finished
    result = simulation.result
    assert result.time.tolist() == [0.5 * n for n in range(21)]
    assert result["block.T"] == pytest.approx(heating.temperature(result.time, 2), abs=1e-4)


def test_a_snapshot_repeats_exactly_and_takes_its_rows_back():
    with cobond.Simulation("motor_cart") as simulation:
        simulation.advance(0.5)
        snapshot = simulation.snapshot()
        simulation.advance(0.5)
        first = simulation.result.rows
        simulation.restore(snapshot)
        simulation.set("cart.k", 10)
        simulation.advance(0.7)
        simulation.restore(snapshot)
        assert simulation.advance(0.5) == 1
        assert np.array_equal(simulation.result.rows, first)


def test_a_simulation_refuses_what_cannot_take_effect():
    with cobond.Simulation("motor_cart") as simulation:
        for call, arguments, cause in (
            (simulation.set, ("cart.drive.F", 1), "connected"),
            (simulation.set, ("cart.drive.v", 1), "only inputs, tunable parameters and states"),
            (simulation.set, ("cart.M", -1), "must be above 0"),
            (simulation.get, ("cart.thta",), "Did you mean theta"),
            (simulation.advance, (-1,), "cannot go back"),
            (simulation.advance, (21,), "past the stop time"),
        ):
            with pytest.raises(cobond.InputError, match=cause):
                call(*arguments)
    with pytest.raises(cobond.InputError, match="closed"):
        simulation.advance(1)


@pytest.mark.parametrize(
    "how",
    [{}, {"backend": "python"}, {"set": {"components.mass.interface": "model-exchange"}}],
    ids=["native", "python", "exchange"],
)
def test_a_simulation_sets_a_state_and_several_names_at_once(how):
    swing = cobond.Scenario().add("mass", "Mass").add("link", "Spring", parameters={"k": 4})
    swing.bond("mass.flange", "link.b")
    with cobond.Simulation(swing, stop_time=2, tolerance=1e-7, **how) as simulation:
        simulation.advance(0.5)
        with pytest.raises(cobond.InputError, match="must be above 0"):
            simulation.set({"mass.v": 1, "mass.m": -1})
        assert simulation.get("mass.v") == 0
        simulation.set({"mass.v": "300 cm/s", "link.s": 1, "link.k": 9})
        assert simulation.get(["mass.v", "link.F", "mass.flange.F"]) == [3, 9, -9]
        simulation.advance(1)
        assert simulation.get("link.s") == pytest.approx(np.cos(3) + np.sin(3), abs=1e-5)


def test_a_users_own_scheme_and_control_take_over(block):
    class Backwards:
        name, iterates = "backwards", False

        def stages(self, graph):
            return [[name] for name in reversed(graph.feeders)]

        def attempt(self, step):
            step.sweep()
            return True

    class Steady:
        def begin(self, run):
            return 0.0625

        def judge(self, attempt):
            return Verdict(True, 0.0625)

    result = cobond.run(block, scheme=Backwards(), control=Steady())
    assert (result.summary["scheme"], result.steps) == ("backwards", 160)


def test_a_simulation_is_finished_when_an_fmu_ends_the_run():
    parts = {"pump": stickler.part(3, "vr", fault="terminate", fault_time=0.5)}
    with cobond.Simulation(stickler.scenario(parts), step=0.125) as simulation:
        simulation.advance(0.25)
        assert not simulation.finished
        assert simulation.advance(0.5) < 0.75
        assert simulation.finished
    assert "pump ended the run" in simulation.result.summary["message"]
